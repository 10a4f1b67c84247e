"""Rewriting primitives into calls of cuBLAS and cuDNN, and into atomic updates."""

from typing import Any, Literal, NamedTuple

import remx.primitives as P
from remx.autodiff import gradients
from remx.compiler.contractions import patches, summed
from remx.compiler.layout import dense
from remx.compiler.rewriting import Rules
from remx.compiler.simplify import SIMPLIFY
from remx.compiler.sweeps import sweep_rule
from remx.graph import Dim, Primitive, Shape, Spec, product
from remx.graph.dtypes import FLOAT64, INT64, DType, is_float, working_dtype
from remx.primitives import Geometry, Tensor
from remx.primitives.contraction import Contract, multiply_matrices
from remx.primitives.convolution import Convolve, ConvolveBack, Correlate
from remx.primitives.indexing import Gather, Scatter
from remx.primitives.tensor import Item
from remx.settings import switch

_MOST_ELEMENTS = 2**31 - 1  # The libraries count in 32 bits.


def _allows_tf32(dtype: DType) -> bool:
    return dtype.name == "float32" and switch("MXNET_CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION", False)


class Matrix(NamedTuple):
    """How a stack of matrices lies in memory, in elements."""

    by_columns: bool
    leading: Dim
    batch_stride: Dim


class Gemm(NamedTuple):
    batch: Dim
    rows: Dim
    depth: Dim
    columns: Dim
    a: Matrix
    b: Matrix
    dtype: DType
    tf32: bool


@P.primitive
class Product(Primitive):
    """`[batch, rows, depth]` times `[batch, depth, columns]`."""

    tf32: bool

    def infer(self, a: Spec, b: Spec) -> Spec:
        return Spec((*a.shape[:2], b.shape[2]), a.dtype)

    def evaluate(self, a: Any, b: Any) -> Any:
        return multiply_matrices(a, b)


@P.primitive
class Convolution(Primitive):
    """One of a convolution's three arrays from the other two, all with their channels last.

    The operands come in cuDNN's order: (image, weight), (output, weight) or (image, output). The
    shapes here have their channels second.
    """

    sets_layout = True
    wanted: Literal["output", "image", "weight"]
    geometry: Geometry
    shapes: tuple[Shape, Shape, Shape]  # Of the operands and the result.
    dtype: DType
    tf32: bool
    deterministic: bool

    def infer(self, *_: Spec) -> Spec:
        batch, channels, *space = self.shapes[2]
        return Spec((batch, *space, channels), self.dtype)

    def evaluate(self, a: Any, b: Any) -> Any:
        a, b = (x.transpose(0, -1, *range(1, x.ndim - 1)) for x in (a, b))
        adjoint = ConvolveBack if self.wanted == "image" else Correlate
        plain = (
            Convolve(self.geometry)
            if self.wanted == "output"
            else adjoint(self.geometry, self.shapes[2])
        )
        return plain.evaluate(a, b).transpose(0, *range(2, a.ndim), 1)

    def layouts(self) -> list[tuple[list[int], list[int]]]:
        """The shape and the strides of each operand, and of the result."""
        found = []
        for batch, channels, *space in self.shapes:
            strides = [channels * product(space[axis:]) for axis in range(len(space) + 1)]
            found.append(([batch, channels, *space], [strides[0], 1, *strides[1:]]))
        return found


@P.primitive
class Atomic(Primitive):
    """`Scatter` of rows by one vector of indices, combining with an atomic function of CUDA's."""

    function: Literal["atomicAdd", "atomicMax"]

    def infer(self, x: Spec, *_: Spec) -> Spec:
        return x

    def evaluate(self, x: Any, values: Any, indices: Any) -> Any:
        return Scatter(self.function == "atomicAdd").evaluate(x, values, indices)


def target_rules(aligned: bool) -> Rules:
    """cuDNN is used only if all buffers are `aligned`."""
    rules = Rules(SIMPLIFY)
    rules(Item)(sweep_rule())
    rules(Contract)(_product)
    rules(Scatter)(_scatter)

    @rules(Convolve, ConvolveBack, Correlate)
    def convolution(node: Tensor) -> Tensor:
        geometry, (a, b) = node.primitive.geometry, node.inputs  # type: ignore[attr-defined]
        weight = node.shape if type(node.primitive) is Correlate else b.shape
        suits = (
            aligned
            and is_float(node.dtype)
            and node.dtype != FLOAT64
            and node.ndim <= 5
            and not (geometry.groups > 1 and weight[1] == 1)  # Depthwise ones fuse, as formulas.
            and all(x.size <= _MOST_ELEMENTS for x in (a, b, node))
        )
        return _by_cudnn(node, geometry) if suits else _by_patches(node, geometry)

    return rules


def _product(node: Tensor) -> Tensor:
    assert isinstance(node.primitive, Contract)
    (a, b), batch, depth = node.inputs, node.primitive.batch, node.primitive.depth
    members, steps = product(b.shape[:batch]), product(b.shape[batch : batch + depth])
    rows, columns = product(a.shape[batch : a.ndim - depth]), product(b.shape[batch + depth :])
    sizes = members, rows, steps, columns
    if not is_float(a.dtype) or steps == 1 or any(size > _MOST_ELEMENTS for size in sizes):
        return summed(a, b, batch, depth)
    matrices = a.reshape(members, rows, steps), b.reshape(members, steps, columns)
    return Tensor(Product(_allows_tf32(a.dtype)), matrices).reshape(node.shape)


def _by_cudnn(node: Tensor, geometry: Geometry) -> Tensor:
    (a, b), kind = node.inputs, type(node.primitive)
    if node.ndim == 3:  # cuDNN has no convolution along one axis.
        strides, dilations, padding, groups = geometry
        flat = Geometry((1, *strides), (1, *dilations), ((0, 0), *padding), groups)
        shape = (*node.shape[:2], 1, node.shape[2])
        return Tensor(_like(node, flat, shape), (a[:, :, None], b[:, :, None])).reshape(node.shape)
    if any(low != high for low, high in geometry.padding):
        plain = geometry._replace(padding=((0, 0),) * len(geometry.padding))
        if kind is ConvolveBack:
            padded = Tensor(ConvolveBack(plain, geometry.padded(node.shape)), (a, b))
            return padded[geometry.interior(node.shape)]
        return Tensor(
            _like(node, plain, node.shape), (P.pad(a, [(0, 0), (0, 0), *geometry.padding]), b)
        )
    call = Convolution(
        "output" if kind is Convolve else "image" if kind is ConvolveBack else "weight",
        geometry,
        (a.shape, b.shape, node.shape),
        node.dtype,
        _allows_tf32(node.dtype),
        switch("MXNET_ENFORCE_DETERMINISM", False),
    )
    return P.move_axis(Tensor(call, [dense(P.move_axis(x, 1, -1)) for x in (a, b)]), -1, 1)


def _like(node: Tensor, geometry: Geometry, shape: Shape) -> Primitive:
    kind: Any = type(node.primitive)
    return kind(geometry) if kind is Convolve else kind(geometry, shape)


def _by_patches(node: Tensor, geometry: Geometry) -> Tensor:
    """The convolution as a product of windows, or an adjoint as the gradient of that."""
    (a, b), kind, groups = node.inputs, type(node.primitive), geometry.groups
    unknown = P.placeholder(node.spec)
    image, weight = (
        (a, b) if kind is Convolve else (unknown, b) if kind is ConvolveBack else (a, unknown)
    )
    rank, (filters, inputs, *kernel) = image.ndim - 2, weight.shape
    padded = P.pad(P.move_axis(image, 1, -1), [(0, 0), *geometry.padding, (0, 0)])
    windows = patches(padded, tuple(kernel), geometry.strides, geometry.dilations, groups)
    bank = P.move_axis(weight.reshape(groups, filters // groups, inputs, *kernel), 2, -1)
    if inputs == 1:
        terms = P.move_axis(windows[..., None], -1, rank + 2)
        terms = P.widen(terms) if is_float(a.dtype) else terms
        result = P.reduce_sum(terms * bank.astype(terms.dtype), range(rank + 3, terms.ndim)).astype(
            a.dtype
        )
    else:
        by_group = P.contract(
            P.move_axis(windows, rank + 1, 0), P.move_axis(bank, 1, -1), 1, rank + 1
        )
        result = P.move_axis(by_group, 0, rank + 1)
    output = P.move_axis(result.reshape(*result.shape[: rank + 1], filters), -1, 1)
    if kind is Convolve:
        return output
    return gradients([output], [a if kind is ConvolveBack else b], [unknown])[0]


def _scatter(node: Tensor) -> Tensor:
    assert isinstance(node.primitive, Scatter)
    x, values, indices = node.inputs
    if node.primitive.accumulate:
        wide = working_dtype(x.dtype) if is_float(x.dtype) else INT64
        return Tensor(Atomic("atomicAdd"), (x.astype(wide), values.astype(wide), indices)).astype(
            x.dtype
        )
    nobody, writers = P.full((x.shape[0], 1), -1, INT64), P.iota(indices.shape[0], 1)
    last = Tensor(Atomic("atomicMax"), (nobody, writers, indices))
    return P.where(last < 0, x, Tensor(Gather(), (values, P.maximum(last[:, 0], 0))))
