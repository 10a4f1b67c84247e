"""AlexNet, in the one-tower form of Krizhevsky (2014)."""

from collections.abc import Iterator
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.model_zoo.vision.parts import (
    MODELS,
    Classifier,
    chain,
    hidden_layers,
    with_weights,
)

__all__ = ["AlexNet", "alexnet"]


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(_features())
            self.output = nn.Dense(classes)


def _features() -> Iterator[nn.Block]:
    yield nn.Conv2D(64, 11, 4, 2, activation="relu")
    for widths, size in ((192,), 5), ((384, 256, 256), 3):
        yield nn.MaxPool2D(3, 2)
        yield from (nn.Conv2D(width, size, 1, size // 2, activation="relu") for width in widths)
    yield from (nn.MaxPool2D(3, 2), nn.Flatten(), *hidden_layers())


def alexnet(
    pretrained: bool = False, ctx: Contexts = None, root: Path | None = None, **kwargs: Any
) -> AlexNet:
    """Build AlexNet."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, root)


MODELS["alexnet"] = alexnet
