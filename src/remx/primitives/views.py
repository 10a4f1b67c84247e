"""Primitives that only change strides: reshape, transpose, broadcast and slice."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetIndexError, MXNetValueError, ShapeError
from remx.graph import Dim, Kind, Primitive, Shape, Spec, product, same
from remx.kernel.expr import Expr, Operand
from remx.kernel.index import ZERO, Index
from remx.primitives.tensor import Tensor, primitive


def normalize_axis(axis: int, ndim: int, name: str = "axis") -> int:
    if not -ndim <= axis < ndim:
        raise MXNetIndexError(f"{name} {axis} is out of range for an array of {ndim} dimensions")
    return axis % ndim


def normalize_axes(axes: int | Iterable[int] | None, ndim: int) -> tuple[int, ...]:
    """Axes counted from the front, in the order given. None means all."""
    if axes is None:
        return tuple(range(ndim))
    listed = tuple(axes) if isinstance(axes, Iterable) else (axes,)
    result = tuple(normalize_axis(axis, ndim) for axis in listed)
    if len(set(result)) != len(result):
        raise MXNetValueError(f"axes {listed} name an axis twice")
    return result


def inverse(permutation: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(permutation)), key=permutation.__getitem__))


def dense_strides(shape: Shape) -> Shape:
    strides, stride = [], 1
    for size in reversed(shape):
        strides.append(stride)
        stride = stride * size
    return tuple(reversed(strides))


def same_shape(a: Shape, b: Shape) -> bool:
    return len(a) == len(b) and all(map(same, a, b))


def matching_axes(before: Shape, after: Shape) -> Iterator[tuple[list[int], list[int]]]:
    """The least runs of axes that hold the same elements in two shapes. Size 1 is left out."""
    old = [axis for axis, size in enumerate(before) if size != 1]
    new = [axis for axis, size in enumerate(after) if size != 1]
    while old:
        old_run, new_run = [old.pop(0)], [new.pop(0)]
        old_size, new_size = before[old_run[0]], after[new_run[0]]
        while old_size != new_size:
            if old_size < new_size:
                old_run.append(old.pop(0))
                old_size = old_size * before[old_run[-1]]
            else:
                new_run.append(new.pop(0))
                new_size = new_size * after[new_run[-1]]
        yield old_run, new_run


@primitive
class Reshape(Primitive):
    kind = Kind.VIEW
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        if product(self.shape) != x.size:
            raise ShapeError(f"an array of shape {x.shape} cannot be reshaped to {self.shape}")
        return Spec(self.shape, x.dtype)

    def evaluate(self, x: Any) -> Any:
        return x.reshape(self.shape)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Sequence[Any]:
        return (reshape(grad, x.shape),)

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        source = [ZERO] * len(x.shape)
        for old, new in matching_axes(x.shape, self.shape):
            strides = dense_strides(tuple(self.shape[axis] for axis in new))
            rest = Index.combine(0, [index[axis] for axis in new], strides)
            for axis in old[:0:-1]:
                rest, source[axis] = divmod(rest, x.shape[axis])
            source[old[0]] = rest
        return x.at(tuple(source))


@primitive
class Transpose(Primitive):
    """Axis `i` of the result is axis `axes[i]` of the input."""

    kind = Kind.VIEW
    axes: tuple[int, ...]

    def infer(self, x: Spec) -> Spec:
        return Spec(tuple(x.shape[axis] for axis in self.axes), x.dtype)

    def evaluate(self, x: Any) -> Any:
        return x.transpose(self.axes)

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (transpose(grad, inverse(self.axes)),)

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        return x.at(tuple(index[axis] for axis in inverse(self.axes)))


def broadcast_index(index: tuple[Index, ...], shape: Shape) -> tuple[Index, ...]:
    """Where an operand of `shape` is read for the element at `index` of a broadcast result."""
    return tuple(
        [ZERO if size == 1 else i for i, size in zip(index[len(index) - len(shape) :], shape)]
    )


@primitive
class Broadcast(Primitive):
    kind = Kind.VIEW
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        pairs = zip(x.shape[::-1], self.shape[::-1])
        if len(x.shape) > len(self.shape) or any(a != 1 and a != b for a, b in pairs):
            raise ShapeError(f"shape {x.shape} cannot be broadcast to {self.shape}")
        return Spec(self.shape, x.dtype)

    def evaluate(self, x: Any) -> Any:
        return np.full(self.shape, x, x.dtype)

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (grad,)  # The transform sums every gradient down to its operand's shape.

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        return x.at(broadcast_index(index, x.shape))


@primitive
class Slice(Primitive):
    """Along each axis, `sizes` elements from `starts` on, `steps` apart."""

    kind = Kind.VIEW
    starts: Shape
    steps: tuple[int, ...]
    sizes: Shape

    def infer(self, x: Spec) -> Spec:
        for start, step, size, extent in zip(self.starts, self.steps, self.sizes, x.shape):
            if size and not (0 <= start < extent and 0 <= start + (size - 1) * step < extent):
                raise MXNetIndexError(f"a slice reaches outside an array of shape {x.shape}")
        return Spec(self.sizes, x.dtype)

    def evaluate(self, x: Any) -> Any:
        key = []
        for start, step, size in zip(self.starts, self.steps, self.sizes):
            stop = start + size * step
            key.append(slice(start, stop if stop >= 0 else None, step) if size else slice(0))
        return x[tuple(key)]

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Sequence[Any]:
        if grad.size == 0:
            return (None,)
        widths = []
        for start, step, size, extent in zip(self.starts, self.steps, self.sizes, x.shape):
            end = start + (size - 1) * step
            low, high = (start, end) if step > 0 else (end, start)
            widths.append((low, extent - 1 - high))
        forwards = flip(grad, [axis for axis, step in enumerate(self.steps) if step < 0])
        return (P.pad(forwards, widths, steps=[abs(step) for step in self.steps]),)

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        return x.at(
            tuple(i * step + start for i, step, start in zip(index, self.steps, self.starts))
        )


def reshape(x: Tensor, shape: Iterable[Dim]) -> Tensor:
    """One size may be -1, for whatever is left."""
    sizes = tuple(shape)
    unknown = [axis for axis, size in enumerate(sizes) if size < 0]
    if unknown:
        (axis, *_), known = unknown, -product(sizes)
        if len(unknown) > 1 or sizes[axis] != -1 or known == 0 or x.size % known:
            raise ShapeError(f"an array of shape {x.shape} cannot be reshaped to {sizes}")
        sizes = (*sizes[:axis], x.size // known, *sizes[axis + 1 :])
    return x if same_shape(sizes, x.shape) else Tensor(Reshape(sizes), (x,))


def transpose(x: Tensor, axes: Iterable[int]) -> Tensor:
    order = normalize_axes(axes, x.ndim)
    if len(order) != x.ndim:
        raise MXNetValueError(f"axes {order} do not list each of the {x.ndim} axes")
    return x if order == tuple(range(x.ndim)) else Tensor(Transpose(order), (x,))


def move_axis(x: Tensor, source: int, destination: int) -> Tensor:
    axes = list(range(x.ndim))
    moved = axes.pop(normalize_axis(source, x.ndim))
    axes.insert(normalize_axis(destination, x.ndim), moved)
    return transpose(x, axes)


def swap_axes(x: Tensor, a: int, b: int) -> Tensor:
    axes = list(range(x.ndim))
    a, b = normalize_axis(a, x.ndim), normalize_axis(b, x.ndim)
    axes[a], axes[b] = b, a
    return transpose(x, axes)


def expand_dims(x: Tensor, axis: int) -> Tensor:
    axis = normalize_axis(axis, x.ndim + 1)
    return reshape(x, (*x.shape[:axis], 1, *x.shape[axis:]))


def drop_axes(x: Tensor, axes: Iterable[int]) -> Tensor:
    """Remove axes of size 1."""
    dropped = normalize_axes(axes, x.ndim)
    return reshape(x, [size for axis, size in enumerate(x.shape) if axis not in dropped])


def along(vector: Tensor, axis: int, ndim: int) -> Tensor:
    """Shape a vector so that it broadcasts along one axis of `ndim`."""
    axis = normalize_axis(axis, ndim)
    return reshape(vector, [vector.size if i == axis else 1 for i in range(ndim)])


def broadcast_to(x: Tensor, shape: Iterable[Dim]) -> Tensor:
    sizes = tuple(shape)
    if any(size < 0 for size in sizes):
        raise ShapeError(f"shape {sizes} has a negative size")
    return x if same_shape(sizes, x.shape) else Tensor(Broadcast(sizes), (x,))


def resolve_slice(key: slice, extent: Dim) -> tuple[Dim, int, Dim]:
    """Python's rules for a slice, as its start, step and size. `extent` may be symbolic."""
    step = 1 if key.step is None else int(key.step)
    if step == 0:
        raise MXNetValueError("the step of a slice cannot be 0")
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def bound(given: Dim | None, default: Dim) -> Dim:
        if given is None:
            return default
        return max(given + extent, low) if given < 0 else min(given, high)

    start = bound(key.start, low if step > 0 else high)
    stop = bound(key.stop, high if step > 0 else low)
    span = stop - start if step > 0 else start - stop
    return start, step, max((span + abs(step) - 1) // abs(step), 0)


def basic_index(x: Tensor, key: Any) -> Tensor:
    keys = list(key) if isinstance(key, tuple) else [key]
    missing = x.ndim - sum(k is not None and k is not Ellipsis for k in keys)
    if missing < 0:
        raise MXNetIndexError(f"too many indices for an array of shape {x.shape}")
    at = next((i for i, k in enumerate(keys) if k is Ellipsis), len(keys))
    keys[at : at + 1] = [slice(None)] * missing
    ranges: list[tuple[Dim, int, Dim]] = []
    shape = []
    for k in keys:
        if k is None:
            shape.append(1)
            continue
        extent = x.shape[len(ranges)]
        if isinstance(k, slice):
            ranges.append(resolve_slice(k, extent))
            shape.append(ranges[-1][2])
        elif -extent <= k < extent:
            ranges.append((k + extent if k < 0 else k, 1, 1))
        else:
            raise MXNetIndexError(f"index {k} is out of range for axis {len(ranges)} of {x.shape}")
    if not all(step == 1 and same(size, n) for (_, step, size), n in zip(ranges, x.shape)):
        x = Tensor(Slice(*zip(*ranges)), (x,))
    return reshape(x, shape)


def slice_axis(x: Tensor, axis: int, start: Dim | None, stop: Dim | None, step: int = 1) -> Tensor:
    return x[(slice(None),) * normalize_axis(axis, x.ndim) + (slice(start, stop, step),)]


def flip(x: Tensor, axes: Iterable[int]) -> Tensor:
    flipped = normalize_axes(axes, x.ndim)
    return x[tuple(slice(None, None, -1 if axis in flipped else 1) for axis in range(x.ndim))]
