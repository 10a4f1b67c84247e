"""Operators that repeat, mirror or pad the elements of one array."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.operators.attributes import AtLeast, Ints
from remx.operators.registry import operator
from remx.operators.schema import Indices
from remx.operators.solver import Shapes, Solver, same_shape
from remx.primitives import Tensor
from remx.runtime import MODE

Sizes = Annotated[Ints, AtLeast(0)]


def _stretched(source: Sequence[Any], shape: Ints) -> list[Any]:
    if len(shape) != len(source):
        raise ShapeError(f"shape {shape} does not have a size for each axis of {tuple(source)}")
    return [old if new in (0, -1) else new for old, new in zip(source, shape)]


@operator("broadcast_to")
def broadcast_to(data: Tensor, *, shape: Ints = ()) -> Tensor:
    """Stretch axes of size 1 to `shape`, in which 0 or -1 keeps a size."""
    return P.broadcast_to(data, _stretched(data.shape, shape))


@broadcast_to.constraints
def _(solver: Solver, shapes: Shapes, *, shape: Ints) -> None:
    solver.equal(shapes.output, _stretched(shapes.data, shape))


def _stretch_axes(x: Tensor, axes: Ints, sizes: Sequence[Dim]) -> Tensor:
    if len(axes) != len(sizes):
        raise MXNetValueError(f"there are {len(axes)} axes to stretch, but {len(sizes)} sizes")
    new = dict(zip(P.normalize_axes(axes, x.ndim), sizes))
    return P.broadcast_to(x, [new.get(axis, size) for axis, size in enumerate(x.shape)])


@operator("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Tensor, *, axis: Ints = (), size: Sizes = ()) -> Tensor:
    """Stretch each axis in `axis` from size 1 to its `size`."""
    return _stretch_axes(data, axis, size)


@operator("broadcast_like")
def broadcast_like(
    lhs: Tensor, rhs: Indices, *, lhs_axes: Ints | None = None, rhs_axes: Ints | None = None
) -> Tensor:
    """Stretch `lhs` to the shape of `rhs`, or just its `lhs_axes` to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return _stretch_axes(lhs, tuple(range(lhs.ndim)), rhs.shape)
    if not lhs_axes or not rhs_axes:
        raise MXNetValueError("lhs_axes and rhs_axes must both name axes, or both be left out")
    return _stretch_axes(
        lhs, lhs_axes, [rhs.shape[P.normalize_axis(a, rhs.ndim)] for a in rhs_axes]
    )


@operator("tile", "_npi_tile")
def tile(data: Tensor, *, reps: Sizes) -> Tensor:
    """Repeat the whole array `reps` times along each axis; the two are aligned on the right."""
    if 0 in reps and not MODE.numpy_shape:
        raise MXNetValueError(f"reps is {reps}; it can hold a 0 only under NumPy's shape rules")
    rank = max(data.ndim, len(reps))
    pairs = list(zip((1,) * (rank - len(reps)) + reps, (1,) * (rank - data.ndim) + data.shape))
    spaced = data.reshape([n for _, size in pairs for n in (1, size)])
    copies = P.broadcast_to(spaced, [n for pair in pairs for n in pair])
    return copies.reshape([count * size for count, size in pairs])


@operator("repeat", "_np_repeat")
def repeat(data: Tensor, *, repeats: Annotated[int, AtLeast(0)], axis: int | None = None) -> Tensor:
    """Give each element `repeats` times in a row, along `axis` or in the flattened array."""
    x = data.reshape(data.size) if axis is None or not data.ndim else data
    at = P.normalize_axis(axis or 0, x.ndim)
    before, size, after = x.shape[:at], x.shape[at], x.shape[at + 1 :]
    copies = P.broadcast_to(P.expand_dims(x, at + 1), (*before, size, repeats, *after))
    return copies.reshape(*before, size * repeats, *after)


@operator("reverse", "flip", constraints=same_shape)
def reverse(data: Tensor, *, axis: Ints) -> Tensor:
    """Reverse the order of the elements along each axis in `axis`."""
    return P.flip(data, axis)


def pad_from_inside(x: Tensor, axis: int, before: int, after: int, mirror: bool) -> Tensor:
    """Extend one axis with copies of its ends, or with its mirror image about them."""
    size = x.shape[axis]
    if not before and not after:
        return x
    if size <= (max(before, after) if mirror else 0):
        raise ShapeError(f"axis {axis} of shape {x.shape} is too short to give that much padding")
    if mirror:
        low = P.flip(P.slice_axis(x, axis, 1, before + 1), [axis])
        high = P.flip(P.slice_axis(x, axis, size - 1 - after, size - 1), [axis])
    else:
        low = _stretch_axes(P.slice_axis(x, axis, 0, 1), (axis,), (before,))
        high = _stretch_axes(P.slice_axis(x, axis, size - 1, size), (axis,), (after,))
    return P.concatenate([low] * bool(before) + [x] + [high] * bool(after), axis)


@operator("Pad", "pad")
def pad(
    data: Tensor,
    *,
    mode: Literal["constant", "edge", "reflect"],
    pad_width: Sizes,
    constant_value: float = 0.0,
) -> Tensor:
    """Extend each axis with a constant, with copies of its edge, or with its mirror image.

    `pad_width` holds, for one axis after the other, how much goes before and how much after.
    """
    widths = list(zip(pad_width[::2], pad_width[1::2]))
    if mode == "constant":
        return P.pad(data, widths, constant_value)
    for axis, (before, after) in enumerate(widths):
        data = pad_from_inside(data, axis, before, after, mode == "reflect")
    return data


@pad.constraints
def _(solver: Solver, shapes: Shapes, *, pad_width: Ints) -> None:
    if len(pad_width) != 2 * len(shapes.data):
        raise ShapeError(f"pad_width needs two numbers for each axis of {shapes.data.sizes}")
    sizes = zip(shapes.data, pad_width[::2], pad_width[1::2])
    solver.equal(shapes.output, [size + before + after for size, before, after in sizes])
