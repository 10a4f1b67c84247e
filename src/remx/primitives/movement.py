"""Primitives that move elements: padding, joining, rolling and sliding windows."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from remx.errors import ShapeError
from remx.graph import Dim, Kind, Primitive, Shape, Spec, same
from remx.kernel.expr import Expr, Operand, both, position, select, within
from remx.kernel.index import Index
from remx.primitives.elementwise import unify, where
from remx.primitives.reductions import reduce_sum
from remx.primitives.sources import full
from remx.primitives.tensor import Tensor, Value, primitive
from remx.primitives.views import Slice, broadcast_to, expand_dims, normalize_axis


@primitive
class Pad(Primitive):
    """The first operand placed at `starts`, `steps` apart, in an array full of the second."""

    kind = Kind.REINDEX
    starts: Shape
    steps: tuple[int, ...]
    shape: Shape

    def infer(self, x: Spec, fill: Spec) -> Spec:
        return Spec(self.shape, x.dtype)

    def evaluate(self, x: Any, fill: Any) -> Any:
        result = np.full(self.shape, fill, x.dtype)
        Slice(self.starts, self.steps, x.shape).evaluate(result)[...] = x
        return result

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor, fill: Tensor) -> Sequence[Any]:
        inside = Tensor(self, (full(x.shape, True, bool), full((), False, bool)))
        interior = Tensor(Slice(self.starts, self.steps, x.shape), (grad,))
        return interior, reduce_sum(where(inside, 0, grad))

    def lower(self, index: tuple[Index, ...], x: Operand, fill: Operand) -> Expr:
        source, inside = [], None
        for i, start, step, size, extent in zip(
            index, self.starts, self.steps, x.shape, self.shape
        ):
            i -= start
            if not same(size, extent):
                inside = both(inside, within(i, (size - 1) * step + 1))
            if step > 1:
                i, gap = divmod(i, step)
                inside = both(inside, within(gap, 1))
            source.append(i)
        return select(inside, x.at(tuple(source), inside), fill.at(()))


@primitive
class Assemble(Primitive):
    """Operands that together fill an array, each placed at its `starts`, `steps` apart."""

    kind = Kind.ASSEMBLE
    starts: tuple[Shape, ...]
    steps: tuple[int, ...]
    shape: Shape

    def regions(self, parts: Iterable[Any]) -> Iterator[Slice]:
        return (Slice(start, self.steps, part.shape) for start, part in zip(self.starts, parts))

    def infer(self, *parts: Spec) -> Spec:
        return Spec(self.shape, parts[0].dtype)

    def evaluate(self, *parts: Any) -> Any:
        result = np.empty(self.shape, parts[0].dtype)
        for region, part in zip(self.regions(parts), parts):
            region.evaluate(result)[...] = part
        return result

    def gradient(self, grad: Tensor, result: Tensor, *parts: Tensor) -> Sequence[Any]:
        return [Tensor(region, (grad,)) for region in self.regions(parts)]


@primitive
class Windows(Primitive):
    """Sliding windows over some axes.

    Those axes come to count the windows, and the positions inside a window follow as new axes.
    """

    kind = Kind.VIEW
    axes: tuple[int, ...]
    sizes: Shape
    strides: tuple[int, ...]
    dilations: tuple[int, ...]

    def geometry(self) -> Iterator[tuple[int, Dim, int, int]]:
        return zip(self.axes, self.sizes, self.strides, self.dilations)

    def infer(self, x: Spec) -> Spec:
        shape = list(x.shape)
        for axis, size, stride, dilation in self.geometry():
            reach = (size - 1) * dilation + 1
            if reach > shape[axis]:
                raise ShapeError(f"a window of {reach} does not fit axis {axis} of {x.shape}")
            shape[axis] = (shape[axis] - reach) // stride + 1
        return Spec((*shape, *self.sizes), x.dtype)

    def evaluate(self, x: Any) -> Any:
        strides = list(x.strides)
        for axis, _, stride, dilation in self.geometry():
            strides[axis] *= stride
            strides.append(x.strides[axis] * dilation)
        shape = self.infer(Spec(x.shape, x.dtype)).shape
        return np.lib.stride_tricks.as_strided(x, shape, strides)

    def gradient(self, grad: Tensor, result: Tensor, x: Tensor) -> Sequence[Any]:
        return (Tensor(Overlay(self, x.shape), (grad,)),)

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        source = list(index[: len(x.shape)])
        for (axis, _, stride, dilation), tap in zip(self.geometry(), index[len(x.shape) :]):
            source[axis] = Index.combine(0, (source[axis], tap), (stride, dilation))
        return x.at(tuple(source))


@primitive
class Overlay(Primitive):
    """The adjoint of `Windows`: each element is the sum of what the windows over it hold."""

    kind = Kind.REINDEX
    windows: Windows
    shape: Shape

    def infer(self, x: Spec) -> Spec:
        return Spec(self.shape, x.dtype)

    def evaluate(self, x: Any) -> Any:
        result = np.zeros(self.shape, x.dtype)
        target = self.windows.evaluate(result)
        for tap in np.ndindex(self.windows.sizes):
            target[(..., *tap)] += x[(..., *tap)]
        return result

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (Tensor(self.windows, (grad,)),)

    def layers(self) -> list[Dim]:
        """Along each axis, how many windows may cover one element."""
        return [
            -(-size // stride) if dilation == 1 else size
            for _, size, stride, dilation in self.windows.geometry()
        ]

    def lower(self, index: tuple[Index, ...], x: Operand) -> Expr:
        terms = []
        for layers in itertools.product(*map(range, self.layers())):
            source, taps, covered = list(index), [], None
            for (axis, size, stride, dilation), layer in zip(self.windows.geometry(), layers):
                if dilation == 1:
                    window, tap = divmod(index[axis], stride)
                    window, tap = window - layer, tap + layer * stride
                    if (layer + 1) * stride > size:
                        covered = both(covered, within(tap, size))
                else:
                    start = index[axis] - layer * dilation
                    (window, gap), tap = divmod(start, stride), Index({}, layer)
                    covered = both(covered, (position(start) >= 0) & within(gap, 1))
                covered = both(covered, within(window, x.shape[axis]))
                source[axis] = window
                taps.append(tap)
            terms.append(select(covered, x.at((*source, *taps), covered), 0))
        return sum(terms[1:], terms[0])

    def work(self, result: Spec, *operands: Spec) -> Dim:
        return result.size * math.prod(self.layers())


def pad(
    x: Tensor, widths: Sequence[tuple[Dim, Dim]], value: Value = 0, steps: Sequence[int] = ()
) -> Tensor:
    """Put `value` before and after each axis, and between elements that end up `steps` apart.

    A negative width cuts elements off.
    """
    steps = tuple(steps) or (1,) * x.ndim
    starts = tuple(max(low, 0) for low, _ in widths)
    shape = tuple(
        start + max((size - 1) * step + 1, 0) + max(high, 0)
        for start, size, step, (_, high) in zip(starts, x.shape, steps, widths, strict=True)
    )
    if not all(map(same, shape, x.shape)):
        x, fill = unify(x, value)
        x = (
            broadcast_to(fill, shape)
            if x.size == 0
            else Tensor(Pad(starts, steps, shape), (x, fill))
        )
    return x[tuple(slice(max(-low, 0), high if high < 0 else None) for low, high in widths)]


def concatenate(parts: Sequence[Tensor], axis: int) -> Tensor:
    first = unify(*parts)[0]
    axis = normalize_axis(axis, first.ndim)
    before, after = first.shape[:axis], first.shape[axis + 1 :]
    starts, total = [], 0
    for part in parts:
        if part.ndim != first.ndim or (part.shape[:axis], part.shape[axis + 1 :]) != (
            before,
            after,
        ):
            raise ShapeError(
                f"shapes {first.shape} and {part.shape} cannot be joined on axis {axis}"
            )
        starts.append(tuple(total if i == axis else 0 for i in range(first.ndim)))
        total = total + part.shape[axis]
    if len(parts) == 1:
        return first
    return Tensor(Assemble(tuple(starts), (1,) * first.ndim, (*before, total, *after)), parts)


def stack(parts: Sequence[Tensor], axis: int = 0) -> Tensor:
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def roll(x: Tensor, shifts: Sequence[Dim]) -> Tensor:
    """Rotate each axis by its shift. Every block is copied once, straight to its place."""
    if x.size == 0:
        return x
    choices = []
    for shift, size in zip(shifts, x.shape, strict=True):
        shift %= size
        moved = [(slice(size - shift, None), 0)] if shift else []
        choices.append([(slice(size - shift), shift), *moved])
    blocks = [tuple(zip(*block)) for block in itertools.product(*choices)]
    if len(blocks) == 1:
        return x
    placement = Assemble(tuple(starts for _, starts in blocks), (1,) * x.ndim, x.shape)
    return Tensor(placement, [x[key] for key, _ in blocks])


def windows(
    x: Tensor,
    axes: Iterable[int],
    sizes: Shape,
    strides: Iterable[int],
    dilations: Iterable[int] = (),
) -> Tensor:
    """See `Windows`."""
    spacing = tuple(dilations) or (1,) * len(sizes)
    return Tensor(Windows(tuple(axes), tuple(sizes), tuple(strides), spacing), (x,))
