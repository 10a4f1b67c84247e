"""SqueezeNet, of Iandola and others (2016)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo.vision.parts import (
    Classifier,
    chain,
    filled,
    offer,
    with_weights,
)

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# The first convolution's channels and size, then the squeezed widths between the poolings.
_PLANS = {
    "1.0": (96, 7, [(16, 16, 32), (32, 48, 48, 64), (64,)]),
    "1.1": (64, 3, [(16, 16), (32, 32), (48, 48, 64, 64)]),
}


class SqueezeNet(Classifier):
    """`version` is '1.0', or '1.1', which pools earlier and so computes less."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if version not in _PLANS:
            raise AssertionError(f"version must be '1.0' or '1.1', not {version!r}")
        with self.name_scope():
            self.features = chain(_features(*_PLANS[version]))
            self.output = chain([*_conv_relu(classes, 1), nn.AvgPool2D(13), nn.Flatten()])


def _conv_relu(channels: int, size: int) -> list[nn.Block]:
    return [nn.Conv2D(channels, size, padding=size // 2), nn.Activation("relu")]


def _features(channels: int, size: int, stages: Sequence[Sequence[int]]) -> Iterator[nn.Block]:
    yield from (nn.Conv2D(channels, size, 2), nn.Activation("relu"))
    for widths in stages:
        yield nn.MaxPool2D(3, 2, ceil_mode=True)
        for width in widths:
            squeeze = chain(_conv_relu(width, 1))
            expansions = [chain(_conv_relu(4 * width, kernel)) for kernel in (1, 3)]
            yield chain([squeeze, filled(HybridConcurrent(1, prefix=""), expansions)])
    yield nn.Dropout(0.5)


def get_squeezenet(
    version: str,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> SqueezeNet:
    """Build SqueezeNet '1.0' or '1.1'."""
    net = SqueezeNet(version, **kwargs)
    return with_weights(net, f"squeezenet{version}", pretrained, ctx, root)


squeezenet1_0 = offer("squeezenet1.0", get_squeezenet, "1.0")
squeezenet1_1 = offer("squeezenet1.1", get_squeezenet, "1.1")
