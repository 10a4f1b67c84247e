"""What is timed. Every contestant draws the same weights and inputs from one seed."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from benchmarks import networks
from benchmarks.layers import Conv, Layer, Shape, normal, with_weights

SEED = 0
MOMENTUM = 0.9
LEARNING_RATES = {"adam": 0.001, "momentum": 0.001}


@dataclass(frozen=True)
class Sizes:
    """The sizes that the user chose. Each workload has its own default for the others."""

    batch: int | None = None
    image: int | None = None
    rows: int | None = None
    columns: int | None = None
    width: int | None = None
    length: int | None = None

    def images(self, batch: int, channels: int, side: int) -> Shape:
        return (self.batch or batch, channels, self.image or side, self.image or side)

    def sequences(self, batch: int, length: int, features: int) -> Shape:
        return (self.batch or batch, self.length or length, features)

    def matrix(self, rows: int = 4096, columns: int = 1024) -> tuple[int, int]:
        return (self.rows or rows, self.columns or columns)


@dataclass
class Workload:
    inputs: list[np.ndarray]
    flops: int | None = field(default=None, kw_only=True)


@dataclass
class Formula(Workload):
    """`function(F, *inputs)`, where `F` has MXNet's operators under MXNet's names.

    "gradients" gives the sum of the result and its gradient for each input. "eager" runs one
    operator at a time, with no graph. With `numpy`, `F` is `mx.np` rather than `mx.nd`.
    """

    function: Callable[..., Any]
    mode: Literal["graph", "gradients", "eager"] = "graph"
    numpy: bool = False


@dataclass
class Inference(Workload):
    layers: list[Layer]


@dataclass
class Training(Workload):
    """One step on the mean softmax cross-entropy. The result is the loss before the update."""

    layers: list[Layer]
    labels: np.ndarray
    optimizer: Literal["adam", "momentum"]


def formula(function: Callable[..., Any], *shapes: Shape, **options: Any) -> Formula:
    rng = np.random.default_rng(SEED)
    return Formula([normal(rng, shape) for shape in shapes], function, **options)


def inference(layers: Sequence[Layer], shape: Shape, flops: int | None = None) -> Inference:
    rng = np.random.default_rng(SEED)
    return Inference([normal(rng, shape)], with_weights(layers, shape, rng)[0], flops=flops)


def training(
    layers: Sequence[Layer], shape: Shape, optimizer: Literal["adam", "momentum"]
) -> Training:
    rng = np.random.default_rng(SEED)
    drawn, (batch, classes) = with_weights(layers, shape, rng)
    return Training([normal(rng, shape)], drawn, rng.integers(classes, size=batch), optimizer)


def pointwise_chain(F: Any, a: Any, b: Any) -> Any:
    return F.tanh(a * b + 0.5) * F.sigmoid(b) + F.relu(a - b) * 2


def thousand_operators(F: Any, x: Any, a: Any, b: Any) -> Any:
    gain = F.sigmoid(a)  # Below 1, so that rounding errors die out rather than grow.
    for _ in range(333):
        x = F.relu(x * gain) + b
    return x


def mixed_dtypes(sizes: Sizes) -> Formula:
    rng, shape = np.random.default_rng(SEED), sizes.matrix()
    inputs = [rng.integers(-128, 128, shape, dtype=np.int8), normal(rng, shape[1:])]
    return Formula(inputs, lambda F, table, row: table + row, numpy=True)


def gemm(sizes: Sizes) -> Formula:
    rows, columns = sizes.matrix(2048, 2048)
    shapes = (rows, columns), (columns, columns)
    return formula(lambda F, a, b: F.dot(a, b), *shapes, flops=2 * rows * columns**2)


def convolution(sizes: Sizes) -> Inference:
    batch, channels, height, width = shape = sizes.images(16, 128, 56)
    flops = 2 * batch * height * width * 9 * channels**2  # Of the direct algorithm.
    return inference([Conv(channels, 3, padding=1)], shape, flops)


WORKLOADS: dict[str, Callable[[Sizes], Workload]] = {
    "pointwise": lambda s: formula(pointwise_chain, s.matrix(), s.matrix()),
    "pointwise-grad": lambda s: formula(pointwise_chain, s.matrix(), s.matrix(), mode="gradients"),
    "mixed-dtypes": mixed_dtypes,
    "roll": lambda s: formula(lambda F, x: F.roll(x, (3, 5), (0, 1)), s.matrix(), numpy=True),
    "norm": lambda s: formula(lambda F, x: F.norm(x, axis=0), s.matrix()),
    "softmax": lambda s: formula(lambda F, x: F.softmax(x, axis=-1), s.matrix()),
    "eager": lambda s: formula(thousand_operators, (8, 8), (8, 8), (8, 8), mode="eager"),
    "gemm": gemm,
    "conv3x3": convolution,
    "mlp-step": lambda s: training(networks.mlp(), (s.batch or 64, 784), "adam"),
    "lenet-step": lambda s: training(networks.lenet(), s.images(64, 1, 28), "momentum"),
    "resnet18-step": lambda s: training(
        networks.thumbnail_resnet18(), s.images(32, 3, 32), "momentum"
    ),
    "lstm-step": lambda s: training(networks.lstm_classifier(), s.sequences(32, 50, 128), "adam"),
    "encoder-step": lambda s: training(
        networks.encoder_classifier(), s.sequences(16, 64, 256), "adam"
    ),
    "bert": lambda s: inference(networks.encoder(6, 768), s.sequences(1, 128, 768)),
    "resnet50": lambda s: inference(networks.resnet50(), s.images(1, 3, 224)),
    "mobilenetv2": lambda s: inference(networks.mobilenet_v2(), s.images(1, 3, 224)),
}

GPU_WORKLOADS: dict[str, Callable[[Sizes], Workload]] = {
    "copy": lambda s: formula(lambda F, x: F.identity(x), s.matrix(1 << 17)),
    "pointwise-large": lambda s: formula(pointwise_chain, s.matrix(1 << 17), s.matrix(1 << 17)),
    "resnet50-step": lambda s: training(networks.resnet50(), s.images(64, 3, 224), "momentum"),
}
"""Those that take a GPU's size to be of interest."""
