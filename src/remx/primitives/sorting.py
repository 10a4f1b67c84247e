"""Putting elements in order, and finding places in an order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from remx.graph import Dim, Primitive, Shape, Spec
from remx.graph.dtypes import FLOAT32, INT32, INT64, is_float
from remx.primitives.arithmetic import is_nan, minimum
from remx.primitives.elementwise import where
from remx.primitives.indexing import gather, scatter
from remx.primitives.sources import full, positions, zeros_like
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.views import move_axis

_SELECTION_PAYS = 4  # From this ratio of elements to wanted ones, selecting first is quicker.
_PACKING_PAYS = 1024  # From this many elements, NumPy's vectorised, unstable sort is worth keys.


def _ascending_order(x: Any) -> Any:
    """A stable order. Values of 32 bits are sorted with their positions in one word each."""
    if x.dtype not in (FLOAT32, INT32) or x.size < _PACKING_PAYS or x.shape[-1] > 2**32:
        return np.argsort(x, kind="stable")
    if x.dtype == FLOAT32:
        bits = np.where(x == x, x + np.float32(0), np.float32("nan")).view(INT32)  # One zero, too.
        x = bits ^ ((bits >> 31) & 0x7FFFFFFF)
    words = x.astype(INT64, order="C")
    words <<= 32
    words |= np.arange(x.shape[-1], dtype=INT64, like=words)
    words.sort()
    words &= 0xFFFFFFFF
    return words


def _stable_order(x: Any, descending: bool) -> Any:
    if not descending:
        return _ascending_order(x)
    return x.shape[-1] - 1 - _ascending_order(x[..., ::-1])[..., ::-1]


def _leaders(x: Any, count: int, descending: bool) -> Any:
    """The positions of the `count` leading elements of each row, or None if a tie blurs them."""
    rank = x.shape[-1] - count if descending else count - 1
    bar = np.partition(x, rank)[..., rank, None]
    chosen = ~(x < bar) if descending else x <= bar
    if not (np.count_nonzero(chosen, -1) == count).all():
        return None
    return (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], count)


@primitive
class ArgSort(Primitive):
    """The positions that sort the last axis, or the first `count` of them.

    Equal elements keep their order, and NaN is greater than any number.
    """

    descending: bool
    count: int | None

    def infer(self, x: Spec) -> Spec:
        return Spec(x.shape if self.count is None else (*x.shape[:-1], self.count), INT64)

    def evaluate(self, x: Any) -> Any:
        if is_float(x.dtype) and x.dtype.itemsize < 4:
            x = x.astype(FLOAT32)
        if self.count and self.count * _SELECTION_PAYS <= x.shape[-1]:
            leaders = _leaders(x, self.count, self.descending)
            if leaders is not None:
                order = _stable_order(np.take_along_axis(x, leaders, -1), self.descending)
                return np.take_along_axis(leaders, order, -1).astype(INT64, copy=False)
        return _stable_order(x, self.descending)[..., : self.count].astype(INT64, copy=False)

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return (None,)


@primitive
class Sort(Primitive):
    """The last axis in the order of `ArgSort`."""

    descending: bool

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        narrow = is_float(x.dtype) and x.dtype.itemsize < 4
        ordered = np.sort(x.astype(FLOAT32)).astype(x.dtype) if narrow else np.sort(x)
        return ordered[..., ::-1] if self.descending else ordered

    def gradient(self, grad: Tensor, _: Tensor, x: Tensor) -> Sequence[Any]:
        grid = [positions(x.shape, axis) for axis in range(x.ndim - 1)]
        order = argsort(x, -1, self.descending)
        return (scatter(zeros_like(x), [*grid, order], grad, accumulate=True),)


@primitive
class LexSort(Primitive):
    """The stable order of the last axis by several keys, of which the last counts most."""

    def infer(self, *keys: Spec) -> Spec:
        return Spec(keys[0].shape, INT64)

    def evaluate(self, *keys: Any) -> Any:
        return np.lexsort(keys).astype(INT64, copy=False)

    def gradient(self, grad: Tensor, result: Tensor, *keys: Tensor) -> Sequence[Any]:
        return [None] * len(keys)


@primitive
class TruePositions(Primitive):
    """Where a vector of bools is true, which it is `count` times."""

    count: Dim

    def infer(self, flags: Spec) -> Spec:
        return Spec((self.count,), INT64)

    def evaluate(self, flags: Any) -> Any:
        return np.flatnonzero(flags).astype(INT64, copy=False)

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return (None,)


def argsort(x: Tensor, axis: int, descending: bool = False, count: int | None = None) -> Tensor:
    """See `ArgSort`."""
    return move_axis(Tensor(ArgSort(descending, count), (move_axis(x, axis, -1),)), -1, axis)


def count_leading(rows: Tensor, shape: Shape, holds: Callable[[Tensor], Tensor]) -> Tensor:
    """A binary search along the last axis of `rows` for each position of `shape`.

    `holds` tests an element for each position, and must hold for the start of a row alone.
    """
    length, found, steps = rows.shape[-1], full(shape, 0, INT64), list[int]()
    while length > sum(steps):
        steps.append(1 << len(steps))
    leading = [positions(shape, axis) for axis in range(rows.ndim - 1)]
    for step in reversed(steps):
        further = minimum(found + step, length)
        found = where(holds(gather(rows, *leading, further - 1)), further, found)
    return found


def search_sorted(edges: Tensor, values: Tensor, *, right: bool) -> Tensor:
    """For each value, how many elements of a sorted vector are below it, or equal if `right`."""

    def is_passed(edge: Tensor) -> Tensor:
        passed = edge <= values if right else edge < values
        if not is_float(values.dtype):
            return passed
        return passed | (is_nan(values) if right else is_nan(values) & ~is_nan(edge))

    return count_leading(edges, values.shape, is_passed)


def sort(x: Tensor, axis: int, descending: bool = False) -> Tensor:
    return move_axis(Tensor(Sort(descending), (move_axis(x, axis, -1),)), -1, axis)


def lexical_order(keys: Sequence[Tensor]) -> Tensor:
    """See `LexSort`."""
    return Tensor(LexSort(), keys)


def true_positions(flags: Tensor, count: Dim) -> Tensor:
    """The flat positions of the `count` elements that are not zero."""
    return Tensor(TruePositions(count), (flags.astype(bool).reshape(flags.size),))
