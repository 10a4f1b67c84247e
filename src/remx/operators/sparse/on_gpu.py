"""Rows of a dense table that is on a GPU. Only indices and the rows touched cross to it."""

from typing import Any, NamedTuple

import numpy as np

import remx.primitives as P
from remx.cuda.arrays import DeviceArray
from remx.primitives import Tensor
from remx.runtime import Array, Function


class _Place(NamedTuple):
    gpu: int

    @property
    def _gpu(self) -> int:
        return self.gpu


def _weighted_sums(
    table: Tensor, rows: Tensor, owners: Tensor, weights: Tensor, starts: Tensor
) -> list[Tensor]:
    terms = P.gather(table, rows) * P.along(weights, 0, table.ndim)
    zeros = P.full((starts.size - 1, *table.shape[1:]), 0, terms.dtype)
    return [P.scatter(zeros, [owners], terms, accumulate=True)]


_gather = Function(lambda table, rows: [P.gather(table, rows)])
_scatter = Function(
    lambda table, rows, packed: [P.scatter(table, [rows], packed, accumulate=False)]
)
_sum_rows = Function(_weighted_sums)


def _run(function: Function, table: DeviceArray, *others: np.ndarray) -> Any:
    place = _Place(table.gpu.number)
    return function.run([Array._adopt(x, place) for x in (table, *others)])[0][0]._data  # type: ignore[arg-type]


def gather(table: DeviceArray, rows: np.ndarray) -> np.ndarray:
    return np.asarray(_run(_gather, table, rows.reshape(-1)))


def scatter(table: DeviceArray, rows: np.ndarray, packed: np.ndarray) -> None:
    table[...] = _run(_scatter, table, rows, packed)


def sum_rows(starts: np.ndarray, rows: np.ndarray, weights: np.ndarray, table: DeviceArray) -> Any:
    owners = np.repeat(np.arange(starts.size - 1), np.diff(starts))
    used = slice(starts[0], starts[-1])
    return _run(_sum_rows, table, rows[used], owners, weights[used], starts)
