"""Operators that give the same elements another shape, or another order of axes."""

from collections.abc import Sequence
from typing import Any

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Shape, product
from remx.operators.attributes import Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import UNKNOWN, ShapeOf, Shapes, Solver
from remx.operators.tensor.classic import classic_shape, reduced_shape, refuse_empty
from remx.primitives import Tensor


def _decoded(source: Sequence[Any], codes: Sequence[int]) -> list[Any]:
    """The sizes that the codes of `Reshape` stand for, with None for the one that is left over."""
    sizes: list[Any] = []
    axis, remaining = 0, iter(codes)
    for code in remaining:
        if code > 0 or code == -1:
            sizes.append(code if code > 0 else None)
        elif code == 0:
            sizes.append(source[axis])
        elif code == -2:
            sizes += source[axis:]
            axis = len(source) - 1
        elif code == -3:
            sizes.append(source[axis] * source[axis + 1])
            axis += 1
        elif code == -4:
            sizes += _factors(source[axis], next(remaining, 0), next(remaining, 0))
        else:
            raise MXNetValueError(f"{code} is neither a size nor one of the codes 0 to -4")
        axis += 1
    return sizes


def _factors(size: Any, first: int, second: int) -> tuple[Any, Any]:
    if first == second == -1 or not all(n > 0 or n == -1 for n in (first, second)):
        raise MXNetValueError("the code -4 must be followed by two sizes, of which one may be -1")
    parts = (size // second if first == -1 else first, size // first if second == -1 else second)
    if size is not UNKNOWN and parts[0] * parts[1] != size:
        raise ShapeError(f"an axis of size {size} cannot be split into {first} by {second}")
    return parts


def _completed(sizes: Sequence[Any], total: Any, source: Sequence[Any]) -> Shape:
    """Replace a None by the size that makes `total` elements."""
    others = product(size for size in sizes if size is not None)
    open_axes = sum(size is None for size in sizes)
    if open_axes > 1:
        raise MXNetValueError("only one size can be -1")
    if total is UNKNOWN or others is UNKNOWN:
        return tuple(UNKNOWN if size is None else size for size in sizes)
    rest = total // others if open_axes and others != 0 else 0 if open_axes else 1
    if rest * others != total:
        asked = tuple(-1 if size is None else size for size in sizes)
        raise ShapeError(f"an array of shape {tuple(source)} cannot be reshaped to {asked}")
    return tuple(rest if size is None else size for size in sizes)


def reshaped(source: Sequence[Any], codes: Sequence[int], reverse: bool = False) -> Shape:
    """The shape that `Reshape` gives to an array of shape `source`."""
    order = -1 if reverse else 1
    try:
        sizes = _decoded(tuple(source)[::order], codes[::order])[::order]
    except IndexError:
        raise ShapeError(f"shape {tuple(source)} has too few axes for {tuple(codes)}") from None
    return _completed(sizes, product(source), source)


def _codes(shape: Ints, target_shape: Ints, keep_highest: bool) -> Ints:
    if shape or not target_shape:
        return shape
    codes = tuple(size or -1 for size in target_shape)
    return (0, *codes[1:]) if keep_highest else codes


def _same_size(solver: Solver, source: ShapeOf, result: ShapeOf) -> None:
    """Find the one unknown size of `source` from the number of elements of `result`."""
    if result.is_known and sum(size is UNKNOWN for size in source) == 1:
        sizes = [None if size is UNKNOWN else size for size in source]
        solver.equal(source, _completed(sizes, product(result), result))


@operator("Reshape", "reshape")
def reshape(
    data: Tensor,
    *,
    shape: Ints = (),
    reverse: bool = False,
    target_shape: Ints = (),
    keep_highest: bool = False,
) -> Tensor:
    """Give the elements a new `shape`, in which some numbers refer to the axes of `data`.

    0 keeps an axis, -1 takes what is left over, -2 keeps all further axes, -3 merges two, and -4
    splits one into the next two sizes. With `reverse`, both shapes are read from the right.
    `target_shape` is an older form: 0 takes what is left, and `keep_highest` keeps the first axis.
    """
    codes = _codes(shape, target_shape, keep_highest)
    return data.reshape(classic_shape(reshaped(data.shape, codes, reverse)))


@reshape.constraints
def _(
    solver: Solver,
    shapes: Shapes,
    *,
    shape: Ints,
    reverse: bool,
    target_shape: Ints,
    keep_highest: bool,
) -> None:
    if codes := _codes(shape, target_shape, keep_highest):
        solver.equal(shapes.output, classic_shape(reshaped(shapes.data, codes, reverse)))
    _same_size(solver, shapes.data, shapes.output)


def _axis_range(begin: int | None, end: int | None, ndim: int) -> slice:
    first, last = begin or 0, ndim if end is None else end
    first, last = (n + ndim if n < 0 else n for n in (first, last))
    if not 0 <= first <= last <= ndim:
        raise MXNetValueError(f"{begin} to {end} is not a range of {ndim} axes")
    return slice(first, last)


@operator("reshape_like", "_npx_reshape_like")
def reshape_like(
    lhs: Tensor,
    rhs: Indices,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Tensor:
    """Reshape `lhs` to the shape of `rhs`, or just a range of its axes to a range of those."""
    sizes = list(lhs.shape)
    sizes[_axis_range(lhs_begin, lhs_end, lhs.ndim)] = rhs.shape[
        _axis_range(rhs_begin, rhs_end, rhs.ndim)
    ]
    return lhs.reshape(sizes)


@operator("Flatten", "flatten", "_npx_batch_flatten")
def flatten(data: Tensor) -> Tensor:
    """Keep the first axis, and merge all the others into a second."""
    return data.reshape(data.shape[0], product(data.shape[1:]))


@flatten.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    solver.equal(shapes.output, (shapes.data[0], product(shapes.data[1:])))
    solver.equal(shapes.data, (shapes.output[0], *shapes.data[1:]))


@operator("expand_dims", "_npi_expand_dims")
def expand_dims(data: Tensor, *, axis: int) -> Tensor:
    """Insert an axis of size 1, which becomes axis `axis` of the result."""
    return P.expand_dims(data, axis)


@expand_dims.constraints
def _(solver: Solver, shapes: Shapes, *, axis: int) -> None:
    with solver.attempt():
        at = P.normalize_axis(axis, len(shapes.data) + 1)
        solver.equal(shapes.output, (*shapes.data[:at], 1, *shapes.data[at:]))
    at = P.normalize_axis(axis, len(shapes.output))
    solver.equal(shapes.data, (*shapes.output[:at], *shapes.output[at + 1 :]))


def squeezed(shape: Sequence[Any], axes: Ints | None) -> Shape:
    if axes is None:
        return tuple(size for size in shape if size != 1)
    dropped = P.normalize_axes(axes, len(shape))
    if any(shape[axis] is not UNKNOWN and shape[axis] != 1 for axis in dropped):
        raise ShapeError(f"the axes {axes} of shape {tuple(shape)} are not all of size 1")
    return tuple(size for axis, size in enumerate(shape) if axis not in dropped)


@operator("squeeze")
def squeeze(data: Tensor, *, axis: Ints | None = None) -> Tensor:
    """Remove the axes named, which must have size 1, or by default all that have."""
    return data.reshape(reduced_shape(squeezed(data.shape, axis)))


@squeeze.constraints
def _(solver: Solver, shapes: Shapes, *, axis: Ints | None) -> None:
    if axis is not None:
        solver.equal(shapes.output, reduced_shape(squeezed(shapes.data, axis)))


def _rank(shapes: Shapes) -> int:
    return len(shapes.output if shapes.data.sizes is None else shapes.data)


def _permutes(solver: Solver, shapes: Shapes, axes: Sequence[int]) -> None:
    order = P.normalize_axes(axes, len(axes))
    solver.rank(shapes.data, len(order), f"one axis for each of {tuple(axes)}")
    solver.equal(shapes.output, [shapes.data[axis] for axis in order])
    solver.equal(shapes.data, [shapes.output[axis] for axis in P.inverse(order)])


@operator("transpose")
def transpose(data: Tensor, *, axes: Ints = ()) -> Tensor:
    """Put the axes in the order `axes`, or by default in reverse."""
    return data.transpose(axes)


@transpose.constraints
def _(solver: Solver, shapes: Shapes, *, axes: Ints) -> None:
    _permutes(solver, shapes, axes or range(_rank(shapes))[::-1])


@operator("SwapAxis", "swapaxes", "_npi_swapaxes")
def swap_axes(data: Tensor, *, dim1: int = 0, dim2: int = 0) -> Tensor:
    """Exchange two axes."""
    return P.swap_axes(data, dim1, dim2)


@swap_axes.constraints
def _(solver: Solver, shapes: Shapes, *, dim1: int, dim2: int) -> None:
    order = list(range(_rank(shapes)))
    a, b = (P.normalize_axis(axis, len(order)) for axis in (dim1, dim2))
    order[a], order[b] = b, a
    _permutes(solver, shapes, order)


def _image_shape(data: Tensor) -> Shape:
    if data.ndim != 4:
        raise ShapeError(f"data has shape {data.shape}, expected 4 axes")
    return refuse_empty(data, "data").shape


@operator("depth_to_space")
def depth_to_space(data: Tensor, *, block_size: Count) -> Tensor:
    """Spread the channels of NCHW images over squares of `block_size` pixels a side."""
    (n, c, h, w), b = _image_shape(data), block_size
    if c % (b * b):
        raise ShapeError(f"{c} channels do not fill blocks of {b} by {b}")
    blocks = data.reshape(n, b, b, c // (b * b), h, w).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(n, c // (b * b), h * b, w * b)


@operator("space_to_depth")
def space_to_depth(data: Tensor, *, block_size: Count) -> Tensor:
    """Gather squares of `block_size` pixels a side into channels, undoing `depth_to_space`."""
    (n, c, h, w), b = _image_shape(data), block_size
    if h % b or w % b:
        raise ShapeError(f"an image of {h} by {w} is not made of blocks of {b} by {b}")
    blocks = data.reshape(n, c, h // b, b, w // b, b).transpose(0, 3, 5, 1, 2, 4)
    return blocks.reshape(n, c * b * b, h // b, w // b)
