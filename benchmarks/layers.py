"""Layers described for no framework in particular, and their seeded weights."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

Shape = tuple[int, ...]
BATCH_NORM_EPSILON = 1e-5
BATCH_NORM_MOMENTUM = 0.9
LAYER_NORM_EPSILON = 1e-5


@dataclass(eq=False)
class Layer:
    """`weights` has Gluon's names and layouts, and is empty until `with_weights` fills it."""

    weights: dict[str, np.ndarray] = field(default_factory=dict, kw_only=True)


@dataclass(eq=False)
class Conv(Layer):
    channels: int
    kernel: int
    stride: int = 1
    padding: int = 0
    groups: int = 1
    bias: bool = False

    @property
    def in_channels(self) -> int:
        return self.weights["weight"].shape[1] * self.groups


@dataclass(eq=False)
class Dense(Layer):
    units: int


class TokenDense(Dense):
    """Applied to each token of a (batch, length, features) input."""


@dataclass(eq=False)
class Attention(Layer):
    """Self-attention with no weights. Each token holds its queries, then keys, then values."""

    heads: int
    head_size: int


@dataclass(eq=False)
class LSTM(Layer):
    """From (batch, length, features) to the output of the last step."""

    units: int

    @property
    def in_units(self) -> int:
        return self.weights["l0_i2h_weight"].shape[1]


class LayerNorm(Layer):
    pass


class Gelu(Layer):
    """The exact one, with the error function."""


class TokenAverage(Layer):
    pass


class BatchNorm(Layer):
    pass


class Relu(Layer):
    pass


class Relu6(Layer):
    pass


@dataclass(eq=False)
class MaxPool(Layer):
    kernel: int
    stride: int
    padding: int = 0


class GlobalAverage(Layer):
    """The mean over each image, which keeps two axes of size 1."""


class Flatten(Layer):
    """One row for each sample, in (channel, height, width) order."""


@dataclass(eq=False)
class Residual(Layer):
    """`body(x) + shortcut(x)`, where an empty shortcut is `x` itself."""

    body: Sequence[Layer]
    shortcut: Sequence[Layer] = ()


def normal(rng: np.random.Generator, shape: Shape, scale: float = 1.0) -> np.ndarray:
    values = rng.standard_normal(shape, dtype=np.float32)
    values *= scale
    return values


def with_weights(
    layers: Sequence[Layer], shape: Shape, rng: np.random.Generator
) -> tuple[list[Layer], Shape]:
    """Copies of `layers` with weights for an input of `shape`, and the output's shape."""
    drawn: list[Layer] = []
    for layer in layers:
        if isinstance(layer, Residual):
            shortcut, _ = with_weights(layer.shortcut, shape, rng)
            body, shape = with_weights(layer.body, shape, rng)
            drawn.append(Residual(body, shortcut))
        else:
            drawn.append(replace(layer, weights=_draw(layer, shape, rng)))
            shape = _output_shape(layer, shape)
    return drawn, shape


def leaves(layers: Sequence[Layer]) -> Iterator[Layer]:
    for layer in layers:
        if isinstance(layer, Residual):
            yield from leaves([*layer.body, *layer.shortcut])
        else:
            yield layer


def _draw(layer: Layer, shape: Shape, rng: np.random.Generator) -> dict[str, np.ndarray]:
    inputs = shape[-1] if len(shape) == 3 else shape[1]

    def filters(shape: Shape, bias: bool) -> dict[str, np.ndarray]:
        weight = normal(rng, shape, math.sqrt(2 / math.prod(shape[1:])))
        return {"weight": weight} | ({"bias": normal(rng, shape[:1], 0.1)} if bias else {})

    match layer:
        case Conv(channels, kernel):
            return filters((channels, inputs // layer.groups, kernel, kernel), layer.bias)
        case Dense(units):
            return filters((units, inputs), bias=True)
        case LSTM(units):
            return {
                f"l0_{source}_{name}": values / 2
                for source, width in (("i2h", inputs), ("h2h", units))
                for name, values in filters((4 * units, width), bias=True).items()
            }
        case LayerNorm():
            return {"gamma": 1 + normal(rng, (inputs,), 0.1), "beta": normal(rng, (inputs,), 0.1)}
        case BatchNorm():
            return {
                "gamma": rng.uniform(0.5, 1.0, inputs).astype(np.float32),
                "beta": normal(rng, (inputs,), 0.1),
                "running_mean": normal(rng, (inputs,), 0.1),
                "running_var": rng.uniform(0.5, 1.0, inputs).astype(np.float32),
            }
    return {}


def _output_shape(layer: Layer, shape: Shape) -> Shape:
    batch, channels, *image = shape
    match layer:
        case Conv() | MaxPool():
            sizes = [(n + 2 * layer.padding - layer.kernel) // layer.stride + 1 for n in image]
            if min(sizes) < 1:
                raise ValueError("the image is too small for this network")
            return (batch, layer.channels if isinstance(layer, Conv) else channels, *sizes)
        case Dense(units):
            return (*shape[:-1], units)
        case LSTM(units):
            return (batch, units)
        case Attention(heads, head_size):
            return (*shape[:-1], heads * head_size)
        case TokenAverage():
            return (batch, shape[-1])
        case GlobalAverage():
            return (batch, channels, 1, 1)
        case Flatten():
            return (batch, math.prod(shape[1:]))
    return shape
