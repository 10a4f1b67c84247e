"""ResNet, of He and others: version 1 (2015), and version 2 (2016), which activates first."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.model_zoo.vision.parts import (
    Classifier,
    chain,
    norm_relu,
    offer,
    stem,
    with_weights,
)

__all__ = [
    "BasicBlockV1", "BasicBlockV2", "BottleneckV1", "BottleneckV2", "ResNetV1", "ResNetV2",
    "get_resnet", "resnet18_v1", "resnet18_v2", "resnet34_v1", "resnet34_v2", "resnet50_v1",
    "resnet50_v2", "resnet101_v1", "resnet101_v2", "resnet152_v1", "resnet152_v2",
]  # fmt: skip


def _conv(channels: int, size: int, stride: int = 1, in_channels: int = 0) -> nn.Block:
    return nn.Conv2D(channels, size, stride, size // 2, use_bias=False, in_channels=in_channels)


class _UnitV1(nn.HybridBlock):
    """`relu(body(x) + x)`. With `downsample`, the shortcut is convolved to the body's shape."""

    _shortcut_first = False  # It decides the order of an exported graph's arguments.

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain([*self._layers(channels, stride, in_channels), nn.BatchNorm()])
        self.downsample = None
        if downsample:
            self.downsample = chain([_conv(channels, 1, stride, in_channels), nn.BatchNorm()])

    def _layers(self, channels: int, stride: int, in_channels: int) -> Iterator[nn.Block]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        body, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        total = shortcut + body if self._shortcut_first else body + shortcut
        return F.Activation(total, act_type="relu")


class BasicBlockV1(_UnitV1):
    """A residual unit of two 3 x 3 convolutions."""

    _shortcut_first = True

    def _layers(self, channels: int, stride: int, in_channels: int) -> Iterator[nn.Block]:
        yield from (_conv(channels, 3, stride, in_channels), *norm_relu())
        yield _conv(channels, 3, 1, channels)


class BottleneckV1(_UnitV1):
    """A residual unit that narrows to a quarter of `channels` around its 3 x 3 convolution."""

    def _layers(self, channels: int, stride: int, in_channels: int) -> Iterator[nn.Block]:
        narrow = channels // 4
        yield from (nn.Conv2D(narrow, 1, stride), *norm_relu())
        yield from (_conv(narrow, 3, 1, narrow), *norm_relu())
        yield nn.Conv2D(channels, 1)


class _UnitV2(nn.HybridBlock):
    """Adds to its input the result of `bn1`, ReLU, `conv1`, `bn2`, ReLU, `conv2` and so on."""

    def __init__(
        self,
        channels: int,
        stride: int,
        downsample: bool = False,
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        convolutions = self._convolutions(channels, stride, in_channels)
        self._depth = len(convolutions)
        for number, convolution in enumerate(convolutions, 1):
            setattr(self, f"bn{number}", nn.BatchNorm())
            setattr(self, f"conv{number}", convolution)
        self.downsample = _conv(channels, 1, stride, in_channels) if downsample else None

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Block]:
        raise NotImplementedError

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        shortcut = x
        for number in range(1, self._depth + 1):
            active = F.Activation(getattr(self, f"bn{number}")(x), act_type="relu")
            if number == 1 and self.downsample is not None:
                shortcut = self.downsample(active)
            x = getattr(self, f"conv{number}")(active)
        return x + shortcut


class BasicBlockV2(_UnitV2):
    """A residual unit of two 3 x 3 convolutions, each after its activation."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Block]:
        return [_conv(channels, 3, stride, in_channels), _conv(channels, 3, 1, channels)]


class BottleneckV2(_UnitV2):
    """A bottleneck unit with each convolution after its activation."""

    def _convolutions(self, channels: int, stride: int, in_channels: int) -> list[nn.Block]:
        narrow = channels // 4
        return [_conv(narrow, 1), _conv(narrow, 3, stride, narrow), _conv(channels, 1)]


class _ResNet(Classifier):
    """Stage `i` has `layers[i]` units of the class `block`, with `channels[i + 1]` channels.

    With `thumbnail`, for small images, the first layer does not shrink them.
    """

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(channels) != len(layers) + 1:
            raise AssertionError(f"{len(layers)} stages need {len(layers) + 1} numbers of channels")

        def units(depth: int, before: int, width: int, stride: int) -> Iterator[nn.Block]:
            yield block(width, stride, width != before, in_channels=before, prefix="")
            for _ in range(depth - 1):
                yield block(width, 1, False, in_channels=width, prefix="")

        def trunk() -> Iterator[nn.Block]:
            yield from [_conv(channels[0], 3)] if thumbnail else stem(channels[0])
            for stage, sizes in enumerate(zip(layers, channels, channels[1:]), 1):
                yield chain(units(*sizes, min(stage, 2)), f"stage{stage}_")

        with self.name_scope():
            self.features = chain(self._around(trunk()))
            self.output = nn.Dense(classes, in_units=channels[-1])

    def _around(self, trunk: Iterator[nn.Block]) -> list[nn.Block]:
        raise NotImplementedError


class ResNetV1(_ResNet):
    """A residual network of `BasicBlockV1` or `BottleneckV1` units."""

    def _around(self, trunk: Iterator[nn.Block]) -> list[nn.Block]:
        return [*trunk, nn.GlobalAvgPool2D()]


class ResNetV2(_ResNet):
    """A residual network of `BasicBlockV2` or `BottleneckV2` units."""

    def _around(self, trunk: Iterator[nn.Block]) -> list[nn.Block]:
        whiten = nn.BatchNorm(center=False, scale=False)
        return [whiten, *trunk, *norm_relu(), nn.GlobalAvgPool2D(), nn.Flatten()]


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2] * 4, _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
resnet_net_versions = [ResNetV1, ResNetV2]
resnet_block_versions = [
    {"basic_block": basic, "bottle_neck": bottleneck}
    for basic, bottleneck in ((BasicBlockV1, BottleneckV1), (BasicBlockV2, BottleneckV2))
]


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> Classifier:
    """Build version 1 or 2 of the ResNet of 18, 34, 50, 101 or 152 layers."""
    if version not in (1, 2) or num_layers not in resnet_spec:
        raise AssertionError(
            f"There is no ResNet of version {version} with {num_layers} layers: the versions are "
            f"1 and 2, and the depths {list(resnet_spec)}"
        )
    kind, *sizes = resnet_spec[num_layers]
    family: Any = resnet_net_versions[version - 1]
    net = family(resnet_block_versions[version - 1][kind], *sizes, **kwargs)
    return with_weights(net, f"resnet{num_layers}_v{version}", pretrained, ctx, root)


resnet18_v1 = offer("resnet18_v1", get_resnet, 1, 18)
resnet34_v1 = offer("resnet34_v1", get_resnet, 1, 34)
resnet50_v1 = offer("resnet50_v1", get_resnet, 1, 50)
resnet101_v1 = offer("resnet101_v1", get_resnet, 1, 101)
resnet152_v1 = offer("resnet152_v1", get_resnet, 1, 152)
resnet18_v2 = offer("resnet18_v2", get_resnet, 2, 18)
resnet34_v2 = offer("resnet34_v2", get_resnet, 2, 34)
resnet50_v2 = offer("resnet50_v2", get_resnet, 2, 50)
resnet101_v2 = offer("resnet101_v2", get_resnet, 2, 101)
resnet152_v2 = offer("resnet152_v2", get_resnet, 2, 152)
