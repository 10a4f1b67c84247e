"""Operators that rearrange the elements of one array."""

from collections.abc import Sequence
from typing import Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, product
from remx.operators.attributes import Count, Ints
from remx.operators.numpy.promotion import numpy_operator
from remx.operators.registry import operator
from remx.operators.schema import Attributes, Indices
from remx.operators.solver import same_shape
from remx.operators.tensor import reshaping, slicing
from remx.operators.tensor.repeating import Sizes
from remx.primitives import Tensor


@numpy_operator("_np_copy", constraints=same_shape)
def copy(a: Tensor) -> Tensor:
    """Give a copy."""
    return a


@numpy_operator("_np_reshape")
def reshape(a: Tensor, *, newshape: Ints, order: Literal["C", "F"] = "C") -> Tensor:
    """Give the elements a new shape, in which one size may be -1 for whatever is left."""
    if any(size < -1 for size in newshape):
        raise ShapeError(f"shape {newshape} has a negative size")
    if order == "F":
        return a.transpose().reshape(newshape[::-1]).transpose()
    return a.reshape(newshape)


def _decoded(source: Sequence[Dim], codes: Ints) -> list[Dim]:
    sizes: list[Dim] = []
    axes, remaining = iter(source), iter(codes)
    for code in remaining:
        if code >= -1:
            sizes.append(code)
            next(axes, None)
        elif code == -2:
            sizes.append(next(axes))
        elif code == -3:
            if next(axes) != 1:
                raise ShapeError("the code -3 drops only an axis of size 1")
        elif code == -4:
            sizes += axes
        elif code == -5:
            sizes.append(next(axes) * next(axes))
        elif code == -6:
            sizes += reshaping.reshaped([next(axes)], (-4, next(remaining), next(remaining)))
        else:
            raise MXNetValueError(f"{code} is neither a size nor one of the codes -1 to -6")
    return sizes


@numpy_operator("_npx_reshape", "_npi_reshape")
def reshape_with_codes(
    a: Tensor, *, newshape: Ints, reverse: bool = False, order: Literal["C"] = "C"
) -> Tensor:
    """Give the elements a new shape, in which some numbers refer to the axes of `a`.

    -1 takes what is left over, -2 keeps an axis, -3 drops one of size 1, -4 keeps all further
    axes, -5 merges two, and -6 splits one into the next two sizes. `reverse` reads from the right.
    """
    step = -1 if reverse else 1
    try:
        return a.reshape(_decoded(a.shape[::step], newshape[::step])[::step])
    except StopIteration:
        raise ShapeError(f"shape {a.shape} has too few axes for {newshape}") from None


@numpy_operator("_np_squeeze")
def squeeze(a: Tensor, *, axis: Ints | None = None) -> Tensor:
    """Remove the axes named, which must have size 1, or by default all that have."""
    if not a.ndim and axis in ((0,), (-1,)):
        return a
    return a.reshape(reshaping.squeezed(a.shape, axis))


@numpy_operator("_np_transpose")
def transpose(a: Tensor, *, axes: Ints | None = None) -> Tensor:
    """Put the axes in the order `axes`, or by default in reverse."""
    return a.transpose() if axes is None else P.transpose(a, axes)


@numpy_operator("_np_moveaxis")
def moveaxis(a: Tensor, *, source: Ints, destination: Ints) -> Tensor:
    """Move some axes to new places. The others keep their order."""
    if len(source) != len(destination):
        raise MXNetValueError(f"source {source} and destination {destination} differ in length")
    moved = dict(zip(P.normalize_axes(destination, a.ndim), P.normalize_axes(source, a.ndim)))
    others = (axis for axis in range(a.ndim) if axis not in moved.values())
    return P.transpose(a, [moved[i] if i in moved else next(others) for i in range(a.ndim)])


@numpy_operator("_np_roll", constraints=same_shape)
def roll(data: Tensor, *, shift: Ints, axis: Ints | None = None) -> Tensor:
    """Rotate the elements along each `axis` by its `shift`, or the array as if it were flat."""
    if axis is None:
        return P.roll(data.reshape(data.size), [sum(shift)]).reshape(data.shape)
    if len(shift) != len(axis) and 1 not in (len(shift), len(axis)):
        raise MXNetValueError(f"shift {shift} and axis {axis} differ in length")
    shifts = [0] * data.ndim
    for number in range(max(len(shift), len(axis)) if shift and axis else 0):
        shifts[P.normalize_axis(axis[number % len(axis)], data.ndim)] += shift[number % len(shift)]
    return P.roll(data, shifts)


@numpy_operator("_npi_flip", constraints=same_shape)
def flip(data: Tensor, *, axis: Ints | None = None) -> Tensor:
    """Reverse the order of the elements along `axis`, or along every axis."""
    return P.flip(data, P.normalize_axes(axis, data.ndim))


@numpy_operator("_npi_rot90")
def rot90(data: Tensor, *, k: int = 1, axes: Ints | None = (0, 1)) -> Tensor:
    """Turn by `k` quarters, from the first of two `axes` towards the second."""
    plane = P.normalize_axes((0, 1) if axes is None else axes, data.ndim)
    if len(plane) != 2:
        raise MXNetValueError(f"axes is {axes}, expected two")
    flipped = P.flip(data, [(), plane[1:], plane, plane[:1]][k % 4])
    return P.swap_axes(flipped, *plane) if k % 2 else flipped


@numpy_operator("_npi_broadcast_to")
def broadcast_to(array: Tensor, *, shape: Ints) -> Tensor:
    """Stretch axes of size 1, and new leading ones, to `shape`, in which -2 keeps a size."""
    own: Sequence[Any] = (*[-2] * (len(shape) - array.ndim), *array.shape)
    if len(own) != len(shape):
        raise ShapeError(f"an array of shape {array.shape} cannot be broadcast to {shape}")
    return P.broadcast_to(array, [old if new == -2 else new for old, new in zip(own, shape)])


def one_for_each(attributes: Attributes) -> list[str]:
    return [f"output{number}" for number in range(attributes["num_args"])]


@operator("_npi_broadcast_arrays", counted_by="num_args", outputs=one_for_each)
def broadcast_arrays(*args: Indices, num_args: Count) -> list[Tensor]:
    """Stretch all the arrays to one shape."""
    shape = P.broadcast_shapes(*(x.shape for x in args))
    return [P.broadcast_to(x, shape) for x in args]


def at_least(x: Tensor, rank: int) -> Tensor:
    """NumPy's `atleast_1d`, `atleast_2d` and `atleast_3d`."""
    if x.ndim >= rank:
        return x
    sizes = (*[1] * (min(rank, 2) - x.ndim), *x.shape)
    return x.reshape(*sizes, 1) if rank == 3 else x.reshape(sizes)


def _each_keeps_its_dtype(inputs: list[Any], outputs: list[Any]) -> None:
    outputs[:] = inputs


def _at_least(rank: int) -> None:
    def body(*arys: Indices, num_args: Count) -> list[Tensor]:
        return [at_least(x, rank) for x in arys]

    doc = f"Give each array with axes of size 1 added until it has {rank}."
    register = operator(
        f"_np_atleast_{rank}d", counted_by="num_args", outputs=one_for_each, doc=doc
    )
    register(body).dtypes(_each_keeps_its_dtype)


broadcast_arrays.dtypes(_each_keeps_its_dtype)
for _rank in (1, 2, 3):
    _at_least(_rank)


@numpy_operator("_npi_resize")
def resize(a: Tensor, *, new_shape: Sizes) -> Tensor:
    """Fill a new shape with the elements in order, over and over. No elements give zeros."""
    if a.size == 0:
        return P.full(new_shape, 0, a.dtype)
    total = product(new_shape)
    copies = P.broadcast_to(a.reshape(a.size), (-(-total // a.size), a.size))
    return copies.reshape(copies.size)[:total].reshape(new_shape)


@numpy_operator("_np_diagonal")
def diagonal(data: Tensor, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """Read a diagonal off two axes. It becomes the last axis."""
    return slicing.diagonal(data, offset, axis1, axis2)


@numpy_operator("_np_diagflat")
def diagflat(data: Tensor, *, k: int = 0) -> Tensor:
    """Make a matrix with the flattened array on its `k`th diagonal."""
    return slicing.diagonal_matrix(data.reshape(data.size), k)


@numpy_operator("_np_diag")
def diag(data: Tensor, *, k: int = 0) -> Tensor:
    """Make a matrix with a vector on its `k`th diagonal, or read that diagonal off a matrix."""
    if data.ndim not in (1, 2):
        raise ShapeError(f"data has shape {data.shape}, expected a vector or a matrix")
    return diagflat(data, k=k) if data.ndim == 1 else diagonal(data, offset=k)


def _diagonal_numbers(data: Tensor) -> Tensor:
    if not data.ndim:
        raise ShapeError("an array with no axes has no triangle")
    shape = data.shape[-2:] if data.ndim > 1 else data.shape * 2
    return P.positions(shape, 1) - P.positions(shape, 0)


@numpy_operator("_npi_tril")
def tril(data: Tensor, *, k: int = 0) -> Tensor:
    """Zero what lies above the `k`th diagonal of the last two axes."""
    return P.where(_diagonal_numbers(data) <= k, data, 0)


@numpy_operator("_npi_triu")
def triu(data: Tensor, *, k: int = 0) -> Tensor:
    """Zero what lies below the `k`th diagonal of the last two axes."""
    return P.where(_diagonal_numbers(data) >= k, data, 0)
