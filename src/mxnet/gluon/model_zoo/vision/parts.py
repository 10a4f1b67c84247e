"""What the classifiers share.

Saved weights are found by their path in the tree of blocks or by their automatic name, so both the
nesting of a model's layers and the order in which they are created are part of its file format.
"""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from mxnet.context import cpu
from mxnet.gluon import nn
from mxnet.gluon._parameter import Contexts
from mxnet.gluon._parameter_dict import Path
from mxnet.gluon.model_zoo.model_store import get_model_file

Net = TypeVar("Net", bound=nn.HybridBlock)

MODELS: dict[str, Callable[..., Any]] = {}


class Classifier(nn.HybridBlock):
    """`features`, then `output`. Replace `output` to train for other classes."""

    features: nn.HybridSequential
    output: nn.HybridBlock

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(layers: Iterable[nn.Block], prefix: str | None = "") -> nn.HybridSequential:
    """Layers in a row. Those that a generator creates are named after `prefix`."""
    return filled(nn.HybridSequential(prefix=prefix), layers)


def filled(container: Any, layers: Iterable[nn.Block]) -> Any:
    with container.name_scope():
        container.add(*layers)
    return container


def norm_relu(**options: Any) -> list[nn.Block]:
    return [nn.BatchNorm(**options), nn.Activation("relu")]


def stem(channels: int) -> list[nn.Block]:
    """The first layers of ResNet and DenseNet, which shrink the image four times."""
    return [nn.Conv2D(channels, 7, 2, 3, use_bias=False), *norm_relu(), nn.MaxPool2D(3, 2, 1)]


def hidden_layers(weight_initializer: Any = None) -> list[nn.Block]:
    """The two wide layers that end AlexNet and VGG."""
    layers: list[nn.Block] = []
    for _ in range(2):
        layers += [nn.Dense(4096, "relu", weight_initializer=weight_initializer), nn.Dropout(0.5)]
    return layers


def with_weights[Net: nn.HybridBlock](
    net: Net, name: str, pretrained: bool, ctx: Contexts, root: Path | None
) -> Net:
    if pretrained:
        net.load_parameters(get_model_file(name, root), ctx=ctx or cpu())
    return net


def offer[Net: nn.HybridBlock](
    name: str, build: Callable[..., Net], *sizes: Any, **fixed: Any
) -> Callable[..., Net]:
    """The constructor of one member of a family, which `get_model` knows as `name`."""

    def construct(**kwargs: Any) -> Net:
        return build(*sizes, **(kwargs | fixed))

    construct.__name__ = construct.__qualname__ = name.replace(".", "_").replace("tv2_", "t_v2_")
    construct.__module__ = build.__module__
    construct.__doc__ = f"Build {name}. The arguments are those of `{build.__name__}`."
    MODELS[name] = construct
    return construct
