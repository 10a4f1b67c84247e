"""Inception v3, of Szegedy and others (2015)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.contrib.nn import HybridConcurrent
from mxnet.gluon.model_zoo.vision.parts import (
    MODELS,
    Classifier,
    chain,
    filled,
    norm_relu,
    with_weights,
)

__all__ = ["Inception3", "inception_v3"]

_ROW, _COLUMN = (1, 7), (7, 1)


class Inception3(Classifier):
    """Modules of parallel branches, for images of 299 x 299 pixels."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features())
            self.output = nn.Dense(classes)


def _unit(channels: int, size: Any = 1, stride: int = 1, padded: bool = True) -> nn.Block:
    """Convolve, normalize and rectify. With a stride, or if not `padded`, the image shrinks."""
    sizes = size if isinstance(size, tuple) else (size, size)
    padding = [side // 2 if padded and stride == 1 else 0 for side in sizes]
    convolution = nn.Conv2D(channels, sizes, stride, padding, use_bias=False)
    return chain([convolution, *norm_relu(epsilon=1e-3)])


def _branch(*units: tuple[Any, ...]) -> nn.Block:
    return chain(_unit(*unit) for unit in units)


def _pooled(channels: int) -> nn.Block:
    return chain([nn.AvgPool2D(3, 1, 1), _unit(channels)])


def _joined(prefix: str, branches: Iterator[nn.Block]) -> nn.Block:
    return filled(HybridConcurrent(1, prefix=prefix), branches)


def _square(pooled_channels: int) -> Iterator[nn.Block]:
    yield _branch((64,))
    yield _branch((48,), (64, 5))
    yield _branch((64,), (96, 3), (96, 3))
    yield _pooled(pooled_channels)


def _factored(width: int) -> Iterator[nn.Block]:
    yield _branch((192,))
    yield _branch((width,), (width, _ROW), (192, _COLUMN))
    yield _branch((width,), (width, _COLUMN), (width, _ROW), (width, _COLUMN), (192, _ROW))
    yield _pooled(192)


def _forked() -> Iterator[nn.Block]:
    yield _branch((320,))
    for trunk in [(384,)], [(448,), (384, 3)]:
        forks = (_branch((384, size)) for size in ((1, 3), (3, 1)))
        yield chain([_branch(*trunk), _joined("", forks)])
    yield _pooled(192)


def _shrinking(*branches: Sequence[tuple[Any, ...]]) -> Iterator[nn.Block]:
    yield from (_branch(*units) for units in branches)
    yield chain([nn.MaxPool2D(3, 2)])


def _features() -> Iterator[nn.Block]:
    yield from (_unit(32, 3, 2), _unit(32, 3, padded=False), _unit(64, 3), nn.MaxPool2D(3, 2))
    yield from (_unit(80), _unit(192, 3, padded=False), nn.MaxPool2D(3, 2))
    for number, channels in enumerate((32, 64, 64), 1):
        yield _joined(f"A{number}_", _square(channels))
    yield _joined("B_", _shrinking([(384, 3, 2)], [(64,), (96, 3), (96, 3, 2)]))
    for number, width in enumerate((128, 160, 160, 192), 1):
        yield _joined(f"C{number}_", _factored(width))
    deep = [(192,), (192, _ROW), (192, _COLUMN), (192, 3, 2)]
    yield _joined("D_", _shrinking([(192,), (320, 3, 2)], deep))
    yield from (_joined("E1_", _forked()), _joined("E2_", _forked()))
    yield from (nn.AvgPool2D(8), nn.Dropout(0.5))


def make_aux(classes: int) -> nn.HybridSequential:
    """The auxiliary classifier, which reads the output of module C4 during training."""
    layers = [nn.AvgPool2D(5, 3), _unit(128), _unit(768, 5, padded=False)]
    return chain([*layers, nn.Flatten(), nn.Dense(classes)])


def inception_v3(
    pretrained: bool = False, ctx: Contexts = None, root: Path | None = None, **kwargs: Any
) -> Inception3:
    """Build Inception v3."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, root)


MODELS["inceptionv3"] = inception_v3
