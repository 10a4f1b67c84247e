"""Which elements a sparse array stores."""

from functools import cached_property

import numpy as np

from remx.errors import MXNetError, ShapeError
from remx.graph.dtypes import INT64
from remx.operators.sparse.keys import (
    Groups,
    fits_a_table,
    group,
    integers,
    ranked,
    run_numbers,
    union,
)
from remx.operators.sparse.rows import gather, scatter

DENSE, ROW_SPARSE, CSR = STORAGE_TYPES = ("default", "row_sparse", "csr")  # In MXNet's numbering.


class Pattern:
    """Rows, or with `indptr` the columns of each row. It never changes, so arrays share it.

    Only a `canonical` pattern may reach a routine: its indices are inside the shape, distinct and
    ascending. `tidied` gives one, and checks a pattern from outside once.
    """

    def __init__(
        self,
        shape: tuple[int, ...],
        indices: np.ndarray,
        indptr: np.ndarray | None = None,
        canonical: bool = True,
    ) -> None:
        self.shape, self.indices, self.indptr, self.canonical = shape, indices, indptr, canonical
        self.stype, self.count = ROW_SPARSE if indptr is None else CSR, indices.size

    @staticmethod
    def empty(stype: str, shape: tuple[int, ...]) -> Pattern:
        check_shape(stype, shape)
        indptr = np.zeros(shape[0] + 1, INT64) if stype == CSR else None
        return Pattern(shape, integers(0), indptr)

    @staticmethod
    def of_keys(stype: str, shape: tuple[int, ...], keys: np.ndarray) -> Pattern:
        if stype == ROW_SPARSE:
            return Pattern(shape, keys)
        rows, columns = np.divmod(keys, max(shape[1], 1))
        return Pattern.of_elements(shape, rows, columns)

    @staticmethod
    def of_elements(shape: tuple[int, ...], rows: np.ndarray, columns: np.ndarray) -> Pattern:
        """From the coordinates of distinct elements in row-major order."""
        return Pattern(shape, columns, starts_of(np.bincount(rows, minlength=shape[0])))

    @property
    def starts(self) -> np.ndarray:
        assert self.indptr is not None
        return self.indptr

    @property
    def values_shape(self) -> tuple[int, ...]:
        return (self.count,) if self.stype == CSR else (self.count, *self.shape[1:])

    @property
    def is_full(self) -> bool:
        """Whether its keys are all that there can be."""
        return self.count == self.limit

    @property
    def limit(self) -> int:
        return self.shape[0] * self.shape[1] if self.stype == CSR else self.shape[0]

    @cached_property
    def rows(self) -> np.ndarray:
        """The row of each stored value."""
        return run_numbers(self.starts) if self.stype == CSR else self.indices

    @cached_property
    def keys(self) -> np.ndarray:
        """For each stored value, its position in `flattened(dense array)`."""
        return self.rows * self.shape[1] + self.indices if self.stype == CSR else self.indices

    def flattened(self, dense: np.ndarray) -> np.ndarray:
        return dense.reshape(-1) if self.stype == CSR else dense

    @cached_property
    def by_column(self) -> Groups:
        return group(self.indices, self.shape[1])

    @cached_property
    def rows_by_column(self) -> np.ndarray:
        return gather(self.rows, self.by_column.order)

    @cached_property
    def used_columns(self) -> tuple[np.ndarray, np.ndarray]:
        """The columns in use, and for each stored value the place of its own among them."""
        if fits_a_table(self.count, self.shape[1]):
            return ranked(self.indices, self.shape[1])
        (columns, starts, order), ranks = self.by_column, integers(self.count)
        scatter(ranks, order, run_numbers(starts))
        return columns, ranks

    def equals(self, other: Pattern) -> bool:
        return self is other or (
            self.count == other.count and np.array_equal(self.keys, other.keys)
        )

    def joined(self, other: Pattern) -> Pattern:
        """What either of two patterns of one type and shape stores."""
        if not other.count or self.is_full or self.equals(other):
            return self
        if not self.count or other.is_full:
            return other
        return Pattern.of_keys(self.stype, self.shape, union(self.keys, other.keys))

    @cached_property
    def tidied(self) -> tuple[Pattern, Groups] | None:
        """None if it is canonical, or else its canonical form and how the values gather there."""
        self.check_bounds()
        if self.is_ascending():
            self.canonical = True
            return None
        groups = group(self.keys, self.limit)
        return Pattern.of_keys(self.stype, self.shape, groups.keys), groups

    def check_extent(self) -> None:
        """The checks that take no pass over the indices."""
        if self.stype == CSR:
            if self.starts.size != self.shape[0] + 1:
                raise MXNetError(f"indptr has {self.starts.size} entries for {self.shape[0]} rows")
            if self.starts[0] != 0 or self.starts[-1] != self.count:
                raise MXNetError(f"indptr must go from 0 to the number of values, {self.count}")

    def check_bounds(self) -> None:
        self.check_extent()
        if self.stype == CSR:
            if (self.starts[1:] < self.starts[:-1]).any():
                raise MXNetError("indptr must never decrease")
            check_indices(self.indices, self.shape[1], "column index")
        else:
            check_indices(self.indices, self.shape[0], "row index")

    def is_ascending(self) -> bool:
        rises = np.ones(self.count + 1, bool)
        np.greater(self.indices[1:], self.indices[:-1], out=rises[1:-1])
        if self.stype == CSR:
            rises[self.starts] = True
        return bool(rises.all())

    def sliced(self, first: int, last: int) -> Pattern:
        """Rows `first` to `last` of a canonical csr pattern."""
        starts = self.starts[first : last + 1]
        indices = self.indices[starts.item(0) : starts.item(-1)]
        return Pattern((last - first, self.shape[1]), indices, starts - starts[0])

    def taken(self, rows: np.ndarray) -> tuple[Pattern, np.ndarray]:
        """Some rows of a canonical csr pattern, and the positions of their values."""
        firsts = self.starts[rows]
        starts = starts_of(self.starts[rows + 1] - firsts)
        places = np.arange(starts[-1]) + gather(firsts - starts[:-1], run_numbers(starts))
        return Pattern((rows.size, self.shape[1]), gather(self.indices, places), starts), places


def starts_of(lengths: np.ndarray) -> np.ndarray:
    starts = np.zeros(lengths.size + 1, INT64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def check_shape(stype: str, shape: tuple[int, ...]) -> None:
    if not shape or (stype == CSR and len(shape) != 2):
        needs = "two axes" if stype == CSR else "at least one axis"
        raise ShapeError(f"a {stype} array has {needs}; it cannot have shape {shape}")
    if (shape[0] * shape[1] if stype == CSR else shape[0]) >= 2**63 - 1:
        raise ShapeError(f"a {stype} array of shape {shape} is too large for 64-bit positions")


def check_indices(indices: np.ndarray, limit: int, meaning: str) -> None:
    for index in (indices.min(), indices.max()) if indices.size else ():
        if not 0 <= index < limit:
            raise MXNetError(f"{meaning} {index} is outside [0, {limit})")


def checked_indices(values: np.ndarray, limit: int, meaning: str) -> np.ndarray:
    """Numbers of any dtype and shape as flat int64 indices below `limit`."""
    with np.errstate(invalid="ignore"):
        indices = values.reshape(-1).astype(INT64)
    check_indices(indices, limit, meaning)
    if values.dtype.kind == "f" and np.isnan(values).any():
        raise MXNetError(f"a {meaning} is NaN")
    return indices
