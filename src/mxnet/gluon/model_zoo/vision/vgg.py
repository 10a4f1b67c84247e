"""VGG, of Simonyan and Zisserman (2014)."""

from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.model_zoo.vision.parts import (
    Classifier,
    chain,
    hidden_layers,
    norm_relu,
    offer,
    with_weights,
)
from mxnet.initializer import Xavier

__all__ = [
    "VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19",
    "vgg19_bn",
]  # fmt: skip

_DEPTHS = {11: (1, 2), 13: (2, 2), 16: (2, 3), 19: (2, 4)}  # Of the early and the late stages.
vgg_spec = {
    total: ([early] * 2 + [late] * 3, [min(64 << stage, 512) for stage in range(5)])
    for total, (early, late) in _DEPTHS.items()
}


class VGG(Classifier):
    """Stage `i` has `layers[i]` convolutions of `filters[i]` channels, and halves the image."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if len(layers) != len(filters):
            raise AssertionError(f"{len(layers)} stages cannot have {len(filters)} widths")
        with self.name_scope():
            self.features = chain(_features(layers, filters, batch_norm))
            self.output = nn.Dense(classes, weight_initializer="normal")


def _features(depths: Sequence[int], widths: Sequence[int], normalize: bool) -> Iterator[nn.Block]:
    for depth, width in zip(depths, widths):
        for _ in range(depth):
            yield nn.Conv2D(width, 3, 1, 1, weight_initializer=Xavier("gaussian", "out", 2))
            yield from norm_relu() if normalize else [nn.Activation("relu")]
        yield nn.MaxPool2D(2, 2)
    yield from hidden_layers("normal")


def get_vgg(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> VGG:
    """Build the VGG of 11, 13, 16 or 19 layers."""
    name = f"vgg{num_layers}_bn" if kwargs.get("batch_norm") else f"vgg{num_layers}"
    return with_weights(VGG(*vgg_spec[num_layers], **kwargs), name, pretrained, ctx, root)


vgg11 = offer("vgg11", get_vgg, 11)
vgg11_bn = offer("vgg11_bn", get_vgg, 11, batch_norm=True)
vgg13 = offer("vgg13", get_vgg, 13)
vgg13_bn = offer("vgg13_bn", get_vgg, 13, batch_norm=True)
vgg16 = offer("vgg16", get_vgg, 16)
vgg16_bn = offer("vgg16_bn", get_vgg, 16, batch_norm=True)
vgg19 = offer("vgg19", get_vgg, 19)
vgg19_bn = offer("vgg19_bn", get_vgg, 19, batch_norm=True)
