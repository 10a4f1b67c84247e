"""Putting elements in order, and finding places in an order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.graph import Primitive, Spec
from remx.graph.dtypes import FLOAT32, INT64, is_float
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.views import move_axis

_SELECTION_PAYS = 4  # From this ratio of elements to wanted ones, selecting first is quicker.


def _stable_order(x: Any, descending: bool) -> Any:
    if not descending:
        return np.argsort(x, kind="stable")
    return x.shape[-1] - 1 - np.argsort(x[..., ::-1], kind="stable")[..., ::-1]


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
class SearchSorted(Primitive):
    """For each value, how many elements of a sorted vector are below it, or equal if `right`."""

    right: bool

    def infer(self, edges: Spec, values: Spec) -> Spec:
        return Spec(values.shape, INT64)

    def evaluate(self, edges: Any, values: Any) -> Any:
        return np.asarray(np.searchsorted(edges, values, "right" if self.right else "left"), INT64)

    def gradient(self, *_: Tensor) -> Sequence[Any]:
        return None, None


def argsort(x: Tensor, axis: int, descending: bool = False, count: int | None = None) -> Tensor:
    """See `ArgSort`."""
    return move_axis(Tensor(ArgSort(descending, count), (move_axis(x, axis, -1),)), -1, axis)


def search_sorted(edges: Tensor, values: Tensor, *, right: bool) -> Tensor:
    return Tensor(SearchSorted(right), (edges, values))
