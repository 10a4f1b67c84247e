"""MobileNet, of Howard and others (2017), and MobileNetV2, of Sandler and others (2018)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.model_zoo.vision.parts import (
    Classifier,
    chain,
    offer,
    with_weights,
)

__all__ = [
    "MobileNet", "MobileNetV2", "get_mobilenet", "get_mobilenet_v2", "mobilenet0_5",
    "mobilenet0_25", "mobilenet0_75", "mobilenet1_0", "mobilenet_v2_0_5", "mobilenet_v2_0_25",
    "mobilenet_v2_0_75", "mobilenet_v2_1_0",
]  # fmt: skip

# Each stage's channels, its number of units, and the stride of its first unit.
_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_STAGES_V2 = [(16, 1, 1), (24, 2, 2), (32, 3, 2), (64, 4, 2), (96, 3, 1), (160, 3, 2), (320, 1, 1)]


def _units(stages: Sequence[tuple[int, int, int]], scale: float) -> Iterator[tuple[int, int, int]]:
    """The input channels, output channels and stride of each unit."""
    before = 32
    for width, count, stride in stages:
        for unit in range(count):
            yield int(before * scale), int(width * scale), 1 if unit else stride
            before = width


def _conv_norm(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Block]:
    convolution = nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False)
    return [convolution, nn.BatchNorm()]


class RELU6(nn.HybridBlock):
    """Clips to the range from 0 to 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(nn.HybridBlock):
    """Widens `t` times, filters each channel, and narrows. The input is added if it fits."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = (in_channels, stride) == (channels, 1)
        wide = t * in_channels
        with self.name_scope():
            layers = [*_conv_norm(wide), RELU6(), *_conv_norm(wide, 3, stride, wide), RELU6()]
            self.out = chain([*layers, *_conv_norm(channels)], prefix=None)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Depthwise separable convolutions. `multiplier` scales the number of channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers = [*_conv_norm(int(32 * multiplier), 3, 2), nn.Activation("relu")]
            for before, after, stride in _units(_STAGES, multiplier):
                layers += [*_conv_norm(before, 3, stride, before), nn.Activation("relu")]
                layers += [*_conv_norm(after), nn.Activation("relu")]
            self.features = chain([*layers, nn.GlobalAvgPool2D(), nn.Flatten()])
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Inverted residual units. `multiplier` scales the number of channels."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        def features() -> Iterator[nn.Block]:
            yield from (*_conv_norm(int(32 * multiplier), 3, 2), RELU6())
            for index, (before, after, stride) in enumerate(_units(_STAGES_V2, multiplier)):
                yield LinearBottleneck(before, after, 6 if index else 1, stride)
            yield from (*_conv_norm(int(1280 * max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())

        def output() -> Iterator[nn.Block]:
            yield from (nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())

        with self.name_scope():
            self.features = chain(features(), "features_")
            self.output = chain(output(), "output_")


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> MobileNet:
    """Build a MobileNet. Weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    net = MobileNet(multiplier, **kwargs)
    return with_weights(net, f"mobilenet{float(multiplier)}", pretrained, ctx, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> MobileNetV2:
    """Build a MobileNetV2. Weights are published for the multipliers 0.25, 0.5, 0.75 and 1."""
    net = MobileNetV2(multiplier, **kwargs)
    return with_weights(net, f"mobilenetv2_{float(multiplier)}", pretrained, ctx, root)


mobilenet0_25 = offer("mobilenet0.25", get_mobilenet, 0.25)
mobilenet_v2_0_25 = offer("mobilenetv2_0.25", get_mobilenet_v2, 0.25)
mobilenet0_5 = offer("mobilenet0.5", get_mobilenet, 0.5)
mobilenet_v2_0_5 = offer("mobilenetv2_0.5", get_mobilenet_v2, 0.5)
mobilenet0_75 = offer("mobilenet0.75", get_mobilenet, 0.75)
mobilenet_v2_0_75 = offer("mobilenetv2_0.75", get_mobilenet_v2, 0.75)
mobilenet1_0 = offer("mobilenet1.0", get_mobilenet, 1.0)
mobilenet_v2_1_0 = offer("mobilenetv2_1.0", get_mobilenet_v2, 1.0)
