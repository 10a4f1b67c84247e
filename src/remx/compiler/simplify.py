"""Rewrites that help on any target, and leave the numbers as they are."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.compiler.rewriting import Rules
from remx.graph import Kind, Primitive, Spec, product
from remx.graph.dtypes import INT32, INT64, extremes, is_float
from remx.kernel import functions
from remx.primitives import Elementwise, Tensor
from remx.primitives.elementwise import Cast, Where
from remx.primitives.gradients import CustomGradient
from remx.primitives.indexing import Scatter
from remx.primitives.movement import Assemble, Overlay, Windows
from remx.primitives.reductions import ArgReduce, Reduce
from remx.primitives.sources import Constant
from remx.primitives.views import Broadcast, Reshape, Slice, Transpose

SIMPLIFY = Rules()
_MOST_LAYERS = 32  # Of an Overlay, each of which is unrolled.
_exp_of_nonpositive = Elementwise(
    "exp_of_nonpositive", P.exp.function, None, functions.exp_of_nonpositive, cost=P.exp.cost
)


@P.primitive
class Evaluated(Primitive):
    """A primitive that is left to NumPy although it has a lowering."""

    inner: Primitive

    def infer(self, *operands: Spec) -> Any:
        return self.inner.infer(*operands)

    def evaluate(self, *operands: Any) -> Any:
        return self.inner.evaluate(*operands)


def _filling(x: Tensor) -> Tensor | None:
    """The constant that fills a rewritten tensor, if one does."""
    source = x.inputs[0] if type(x.primitive) is Broadcast else x
    return source if type(source.primitive) is Constant else None


@SIMPLIFY(CustomGradient)
def drop_gradient_rule(node: Tensor) -> Tensor:
    return node.inputs[0]


@SIMPLIFY(Primitive)
def fill_empty(node: Tensor) -> Tensor | None:
    """No kernel ever meets an empty array."""
    primitive = node.primitive
    if primitive.kind is Kind.OPAQUE or _filling(node) is not None:
        return None
    if 0 in node.shape:
        return P.full(node.shape, 0, node.dtype)
    if primitive.kind in (Kind.REDUCE, Kind.CONTRACT) and any(0 in x.shape for x in node.inputs):
        value = primitive.identity(node.dtype) if isinstance(primitive, Reduce) else 0
        return P.full(node.shape, value, node.dtype)
    return None


@SIMPLIFY(Reshape, Transpose, Slice, Windows, Broadcast)
def view_of_constant(node: Tensor) -> Tensor | None:
    value = _filling(node.inputs[0])
    return None if value is None or value is _filling(node) else P.broadcast_to(value, node.shape)


@SIMPLIFY(Broadcast)
def merge_broadcasts(node: Tensor) -> Tensor | None:
    (x,) = node.inputs
    return P.broadcast_to(x.inputs[0], node.shape) if type(x.primitive) is Broadcast else None


@SIMPLIFY(Reshape)
def merge_reshapes(node: Tensor) -> Tensor | None:
    (x,) = node.inputs
    return P.reshape(x.inputs[0], node.shape) if type(x.primitive) is Reshape else None


@SIMPLIFY(Transpose)
def merge_transposes(node: Tensor) -> Tensor | None:
    match node:
        case Tensor(Transpose(outer), [Tensor(Transpose(inner), [x])]):
            return P.transpose(x, [inner[axis] for axis in outer])
    return None


@SIMPLIFY(Elementwise, Cast, Where)
def broadcast_last(node: Tensor) -> Tensor | None:
    """Compute on the small arrays, and repeat the result."""
    if not any(type(x.primitive) is Broadcast for x in node.inputs):
        return None
    operands = [x.inputs[0] if type(x.primitive) is Broadcast else x for x in node.inputs]
    return P.broadcast_to(Tensor(node.primitive, operands), node.shape)


@SIMPLIFY(Elementwise, Cast, Where)
def fold_constants(node: Tensor) -> Tensor | None:
    if not all(type(x.primitive) is Constant for x in node.inputs):
        return None
    with np.errstate(all="ignore"):
        value = node.primitive.evaluate(*[x.primitive.evaluate() for x in node.inputs])
    return P.constant(value, node.dtype)


@SIMPLIFY(Elementwise)
def drop_factor_of_one(node: Tensor) -> Tensor | None:
    if node.primitive is P.multiply or node.primitive is P.divide:
        a, b = node.inputs
        if type(b.primitive) is Constant and b.primitive.value == 1:
            return a
        if (
            node.primitive is P.multiply
            and type(a.primitive) is Constant
            and a.primitive.value == 1
        ):
            return b
    return None


@SIMPLIFY(Elementwise)
def exp_below_the_maximum(node: Tensor) -> Tensor | None:
    match node:
        case Tensor(P.exp, [Tensor(P.subtract, [x, Tensor(Reduce("max"), [y])])]) if x is y:
            return _exp_of_nonpositive(*node.inputs)
    return None


@SIMPLIFY(Cast)
def merge_casts(node: Tensor) -> Tensor | None:
    """A widening cast loses nothing, so the next one can start from its operand."""
    (x,) = node.inputs
    if type(x.primitive) is Cast:
        (source,) = x.inputs
        if source.dtype.kind == x.dtype.kind and source.dtype.itemsize < x.dtype.itemsize:
            return source.astype(node.dtype)
    return None


@SIMPLIFY(Reduce)
def reduce_nothing(node: Tensor) -> Tensor | None:
    (x,) = node.inputs
    return P.reshape(x, node.shape) if x.size == node.size else None


@SIMPLIFY(ArgReduce)
def first_position_of_extreme(node: Tensor) -> Tensor:
    assert isinstance(node.primitive, ArgReduce)
    (x,), axes = node.inputs, node.primitive.axes
    extreme = Tensor(Reduce(node.primitive.operation, axes), (x,))
    found = P.equal(x, extreme) | P.is_nan(x) if is_float(x.dtype) else P.equal(x, extreme)
    places = P.iota(*[size if axis in axes else 1 for axis, size in enumerate(x.shape)])
    dtype = INT32 if places.size < 2**31 else INT64
    candidates = P.where(found, places.astype(dtype), extremes(dtype)[1])
    return P.reduce_min(candidates, axes, keepdims=True).astype(INT64)


@SIMPLIFY(Assemble)
def drop_empty_parts(node: Tensor) -> Tensor | None:
    assert isinstance(node.primitive, Assemble)
    kept = [(start, x) for start, x in zip(node.primitive.starts, node.inputs) if 0 not in x.shape]
    if len(kept) == 1:
        return P.reshape(kept[0][1], node.shape)
    if len(kept) == len(node.inputs):
        return None
    starts, parts = zip(*kept)
    return Tensor(Assemble(starts, node.primitive.steps, node.shape), parts)


@SIMPLIFY(Overlay)
def overlay_axis_by_axis(node: Tensor) -> Tensor | None:
    """Large windows would unroll to too much code."""
    overlay = node.primitive
    assert isinstance(overlay, Overlay)
    if product(overlay.layers()) <= _MOST_LAYERS:
        return None
    if len(overlay.windows.axes) == 1:
        return Tensor(Evaluated(overlay), node.inputs)
    (x,) = node.inputs
    for axis, *settings in reversed(list(overlay.windows.geometry())):
        shape = (*x.shape[:axis], node.shape[axis], *x.shape[axis + 1 : -1])
        x = Tensor(Overlay(Windows((axis,), *((value,) for value in settings)), shape), (x,))
    return x


@SIMPLIFY(Scatter)
def scatter_rows(node: Tensor) -> Tensor | None:
    """Back ends meet only the rows of a matrix, chosen by one vector of indices."""
    x, values, *indices = node.inputs
    if values.size == 0:
        return x
    if x.ndim == 2 and [index.ndim for index in indices] == [1]:
        return None
    leading, trailing = x.shape[: len(indices)], x.shape[len(indices) :]
    terms = [index * stride for index, stride in zip(indices, P.dense_strides(leading))]
    flat = P.broadcast_to(sum(terms[1:], terms[0]), values.shape[: values.ndim - len(trailing)])
    width = product(trailing)
    rows = x.reshape(product(leading), width), values.reshape(flat.size, width)
    return Tensor(node.primitive, (*rows, flat.reshape(flat.size))).reshape(x.shape)
