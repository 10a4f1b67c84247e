"""Operators that read or write at positions held in an array."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, Shape, product
from remx.graph.dtypes import FLOAT32, INT64, DType
from remx.operators.attributes import AtLeast, Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, Shapes, Solver, like_first
from remx.operators.tensor.classic import (
    DTypes,
    classic,
    classic_shape,
    link_dtypes,
    reduced,
    reduced_shape,
)
from remx.operators.tensor.creation import Number, as_declared, settled
from remx.primitives import Tensor
from remx.primitives.sorting import argsort


def _inside(indices: Tensor, extent: Dim | None) -> Tensor:
    """int64 indices, of which one below 0, or from any `extent` on, is an error."""
    whole = indices.astype(INT64)
    fits = whole >= 0 if extent is None else (whole >= 0) & (whole < extent)
    return P.require(whole, fits, "an index is out of range")


def placed(indices: Tensor, extent: Dim, mode: str) -> Tensor:
    """int64 indices inside an axis: those outside are clipped or wrapped, or raise an error."""
    if mode == "raise":
        return _inside(indices, extent)
    whole = indices.astype(INT64)
    return whole % extent if mode == "wrap" else P.minimum(P.maximum(whole, 0), extent - 1)


@operator("take")
def take(
    a: Tensor, indices: Indices, *, axis: int = 0, mode: Literal["clip", "raise", "wrap"] = "clip"
) -> Tensor:
    """Give the slices of `a` at `indices` along `axis`. `mode` treats indices that lie outside."""
    axis = P.normalize_axis(axis, a.ndim)
    return P.take(a, indices if mode == "clip" else placed(indices, a.shape[axis], mode), axis)


@take.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    axis = P.normalize_axis(axis, len(shapes.a))
    solver.equal(shapes.output, (*shapes.a[:axis], *shapes.indices, *shapes.a[axis + 1 :]))


@operator("Embedding", "_npx_embedding", "_sparse_Embedding")
def embedding(
    data: Indices,
    weight: Tensor,
    *,
    input_dim: Count,
    output_dim: Count,
    dtype: np.dtype = FLOAT32,
    sparse_grad: bool = False,
) -> Tensor:
    """Replace each index by that row of `weight`, which is of `dtype` unless it has its own.

    An index outside the table is clipped, but with `sparse_grad` it is an error.
    """
    return P.gather(weight, _inside(data, input_dim) if sparse_grad else data)


@embedding.constraints
def _(solver: Solver, shapes: Shapes, *, input_dim: int, output_dim: int) -> None:
    solver.equal(shapes.weight, (input_dim, output_dim), "(input_dim, output_dim)")
    solver.equal(shapes.output, (*shapes.data, output_dim))


@embedding.dtypes
def _(inputs: DTypes, outputs: DTypes, *, dtype: DType) -> None:
    link_dtypes((inputs, 1), (outputs, 0))
    if outputs[0] is None:
        inputs[1] = outputs[0] = dtype


def pick_along(x: Tensor, index: Tensor, axis: int) -> Tensor:
    """One element of each row along `axis`, where `index` is int64, inside, and has size 1."""
    # A comparison fuses with its neighbours, which the scatter in the gradient of a gather cannot.
    chosen = P.equal(P.positions(x.shape, axis), index)
    value = P.take_along_axis(x, index, axis)
    return P.custom_gradient(value, [x], lambda grad, _: [P.where(chosen, grad, 0)])


def _without(shape: Sequence[Any], axis: int, keepdims: bool) -> Shape:
    axis = P.normalize_axis(axis, len(shape))
    return (*shape[:axis], *[1] * keepdims, *shape[axis + 1 :])


@operator("pick", "_npx_pick", "choose_element_0index")
def pick(
    data: Tensor,
    index: Indices,
    *,
    axis: int | None = -1,
    keepdims: bool = False,
    mode: Literal["clip", "wrap"] = "clip",
) -> Tensor:
    """Give one element of each row along `axis`, at the position that `index` holds for the row."""
    if axis is None:
        raise MXNetValueError("axis cannot be None")
    axis = P.normalize_axis(axis, data.ndim)
    rows = _without(data.shape, axis, True)
    if index.size != product(rows):
        raise ShapeError(f"index has shape {index.shape}, expected one for each row: {rows}")
    result = pick_along(data, placed(index.reshape(rows), data.shape[axis], mode), axis)
    return result if keepdims else reduced(P.drop_axes(result, [axis]))


@pick.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int | None, keepdims: bool) -> None:
    if axis is not None:
        solver.equal(shapes.output, reduced_shape(_without(shapes.data, axis, keepdims)))
        if shapes.index.sizes is None:
            solver.equal(shapes.index, reduced_shape(_without(shapes.data, axis, False)))


@operator("batch_take")
def batch_take(a: Tensor, indices: Indices) -> Tensor:
    """Give `a[i, indices[i]]` for each row `i`, clipping the indices."""
    if a.ndim < 2:
        raise ShapeError(f"a has shape {a.shape}, expected two axes or more")
    return pick(a, indices).reshape(indices.shape)


@operator("fill_element_0index", constraints=like_first)
def fill_element(lhs: Tensor, mhs: Tensor, rhs: Indices) -> Tensor:
    """Give the matrix `lhs` with `mhs[i]` at column `rhs[i]` of each row `i`."""
    if lhs.ndim != 2 or not mhs.shape == rhs.shape == lhs.shape[:1]:
        raise ShapeError(f"shapes {mhs.shape} and {rhs.shape} are not a column of {lhs.shape}")
    columns = P.checked_indices(rhs, lhs.shape[1])
    return P.where(P.equal(P.positions(lhs.shape, 1), columns[:, None]), mhs[:, None], lhs)


def is_hot(indices: Tensor, depth: Dim) -> Tensor:
    return P.equal(indices.astype(INT64)[..., None], P.iota(depth))


@operator("one_hot", "_npx_one_hot")
def one_hot(
    indices: Indices,
    *,
    depth: Annotated[int, AtLeast(0)],
    on_value: Number = 1,
    off_value: Number = 0,
    dtype: np.dtype = FLOAT32,
) -> Tensor:
    """Add an axis of `depth` that holds `on_value` at each index, and `off_value` elsewhere."""
    return P.where(is_hot(indices, depth), P.constant(on_value, dtype), off_value)


@one_hot.constraints
def _(solver: Solver, shapes: Shapes, *, depth: int) -> None:
    solver.equal(shapes.output, (*shapes.indices, depth))


@operator("_onehot_encode")
def onehot_encode(lhs: Indices, rhs: Tensor) -> Tensor:
    """Give the one-hot rows for the indices `lhs`, in the shape and dtype of the matrix `rhs`."""
    if rhs.ndim != 2 or lhs.shape != rhs.shape[:1]:
        raise ShapeError(f"shape {lhs.shape} is not one index for each row of {rhs.shape}")
    return is_hot(lhs, rhs.shape[1]).astype(rhs.dtype)


def _coordinates(indices: Tensor, shape: Shape) -> list[Tensor]:
    """The first axis of `indices` as one checked index for each leading axis of `shape`."""
    if not indices.ndim or not 0 < indices.shape[0] <= len(shape):
        raise ShapeError(f"indices of shape {indices.shape} do not address the axes of {shape}")
    return [P.checked_indices(indices[axis], shape[axis]) for axis in range(indices.shape[0])]


@operator("gather_nd", "_npi_gather_nd", "_npx_gather_nd")
def gather_nd(data: Tensor, indices: Indices) -> Tensor:
    """Give `data[indices[0], indices[1], ...]`. An index that lies outside is an error."""
    return classic(P.gather(data, *_coordinates(indices, data.shape)))


def _scattered(x: Tensor, indices: Tensor, values: Tensor, accumulate: bool) -> Tensor:
    coordinates = _coordinates(indices, x.shape)
    selected = (*indices.shape[1:], *x.shape[len(coordinates) :])
    if values.shape not in (selected, classic_shape(selected)):
        raise ShapeError(f"the values have shape {values.shape}, the indices select {selected}")
    return P.scatter(x, coordinates, values.reshape(selected), accumulate=accumulate)


@operator("scatter_nd", constraints=as_declared)
def scatter_nd(data: Tensor, indices: Indices, *, shape: Ints) -> Tensor:
    """Write `data` into zeros of `shape` where `gather_nd` would read. The last write wins."""
    return _scattered(P.full(settled(shape), 0, data.dtype), indices, data, False)


@operator("_backward_gather_nd", constraints=as_declared)
def scatter_add_nd(data: Tensor, indices: Indices, *, shape: Ints) -> Tensor:
    """Add `data` to zeros of `shape` where `gather_nd` would read."""
    return _scattered(P.full(settled(shape), 0, data.dtype), indices, data, True)


@operator("_scatter_set_nd", "_npi_scatter_set_nd")
def scatter_set_nd(lhs: Tensor, rhs: Tensor, indices: Indices, *, shape: Ints) -> Tensor:
    """Give `lhs`, of `shape`, with `rhs` written where `gather_nd` would read."""
    return _scattered(lhs, indices, rhs, False)


@scatter_set_nd.constraints
def _(solver: Solver, shapes: Shapes, *, shape: Ints) -> None:
    solver.equal(shapes.lhs, shape, "the argument `shape`")
    solver.equal(shapes.output, shape)


@operator("_contrib_index_copy")
def index_copy(old_tensor: Tensor, index_vector: Indices, new_tensor: Tensor) -> Tensor:
    """Give `old_tensor` with the rows of `new_tensor` at the positions in `index_vector`."""
    return _scattered(old_tensor, index_vector[None], new_tensor, False)


@index_copy.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.output, shapes.old_tensor)
    solver.rank(shapes.index_vector, 1)


@operator("_contrib_boolean_mask", "_npi_boolean_mask")
def boolean_mask(data: Tensor, index: Indices, *, axis: int = 0, _count: int = 0) -> Tensor:
    """Keep the slices along `axis` for which the vector `index` is not zero."""
    return P.take(data, argsort(P.equal(index, 0), 0)[:_count], axis)


@boolean_mask.measure
def _(data: np.ndarray, index: np.ndarray) -> dict[str, int]:
    return {"_count": int(np.count_nonzero(index))}


@boolean_mask.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    axis = P.normalize_axis(axis, len(shapes.data))
    solver.equal(shapes.index, (shapes.data[axis],), f"one flag for each slice along axis {axis}")
    solver.equal(shapes.output, (*shapes.data[:axis], UNKNOWN, *shapes.data[axis + 1 :]))


def _strides(shape: Ints | None) -> Shape:
    if not shape or any(size < 1 for size in shape[1:]):
        raise MXNetValueError(f"shape is {shape}; all sizes but the first must be known")
    return P.dense_strides(shape)


def _below(index: Tensor, limit: int) -> Tensor:
    return _inside(index, limit if limit > 0 else None)  # The first size may be unknown.


@operator("_ravel_multi_index", "ravel_multi_index")
def ravel_multi_index(data: Tensor, *, shape: Ints | None = None) -> Tensor:
    """Turn the indices `data[0], data[1], ...` into positions in a flattened array of `shape`."""
    strides = _strides(shape)
    if not data.ndim or data.shape[0] != len(strides):
        raise ShapeError(f"data has shape {data.shape}, expected one row for each axis of {shape}")
    terms = [_below(data[axis], size) * strides[axis] for axis, size in enumerate(shape or ())]
    return classic(sum(terms[1:], terms[0]).astype(data.dtype))


@operator("_unravel_index", "unravel_index")
def unravel_index(data: Tensor, *, shape: Ints | None = None) -> Tensor:
    """Turn positions in a flattened array of `shape` into indices, stacked on a new first axis."""
    strides = _strides(shape)
    rest, indices = _below(data, product(shape or ())), []
    for stride in strides:
        indices.append(rest // stride)
        rest %= stride
    return P.stack(indices).astype(data.dtype)
