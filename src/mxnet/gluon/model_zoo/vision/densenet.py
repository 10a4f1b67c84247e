"""DenseNet, of Huang and others (2016)."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.contrib.nn import HybridConcurrent, Identity
from mxnet.gluon.model_zoo.vision.parts import (
    Classifier,
    chain,
    filled,
    norm_relu,
    offer,
    stem,
    with_weights,
)

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]

_SIZES = {121: (32, 24, 16), 161: (48, 36, 24), 169: (32, 32, 32), 201: (32, 48, 32)}
densenet_spec = {
    total: (2 * growth, growth, [6, 12, *late]) for total, (growth, *late) in _SIZES.items()
}


class DenseNet(Classifier):
    """Stage `i` has `block_config[i]` layers, each adding `growth_rate` channels to its input.

    Inside a layer there are `bn_size` times as many.
    """

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            layers, width = stem(num_init_features), num_init_features
            for stage, depth in enumerate(block_config, 1):
                if stage > 1:
                    width //= 2
                    layers.append(chain([*_norm_conv(width, 1), nn.AvgPool2D(2, 2)]))
                units = (_growing_unit(growth_rate, bn_size, dropout) for _ in range(depth))
                layers.append(chain(units, f"stage{stage}_"))
                width += depth * growth_rate
            self.features = chain([*layers, *norm_relu(), nn.AvgPool2D(7), nn.Flatten()])
            self.output = nn.Dense(classes)


def _norm_conv(channels: int, size: int) -> list[nn.Block]:
    return [*norm_relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


def _growing_unit(growth: int, widening: int, dropout: float) -> nn.Block:
    new = chain([*_norm_conv(widening * growth, 1), *_norm_conv(growth, 3)])
    if dropout:
        new.add(nn.Dropout(dropout))
    return filled(HybridConcurrent(1, prefix=""), [Identity(), new])


def get_densenet(
    num_layers: int,
    pretrained: bool = False,
    ctx: Contexts = None,
    root: Path | None = None,
    **kwargs: Any,
) -> DenseNet:
    """Build the DenseNet of 121, 161, 169 or 201 layers."""
    net = DenseNet(*densenet_spec[num_layers], **kwargs)
    return with_weights(net, f"densenet{num_layers}", pretrained, ctx, root)


densenet121 = offer("densenet121", get_densenet, 121)
densenet161 = offer("densenet161", get_densenet, 161)
densenet169 = offer("densenet169", get_densenet, 169)
densenet201 = offer("densenet201", get_densenet, 201)
