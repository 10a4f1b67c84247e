"""Sparse arrays, and moving values between storage types."""

from collections.abc import Sequence
from functools import reduce
from typing import Any, ClassVar, NoReturn

import numpy as np

from remx.errors import MXNetError
from remx.graph import Spec
from remx.graph.dtypes import DType, convert
from remx.memory import allocate
from remx.operators.sparse.keys import locate
from remx.operators.sparse.pattern import CSR, DENSE, Pattern, check_shape
from remx.operators.sparse.rows import gather, scatter, sum_rows
from remx.runtime import MODE, Array, Function
from remx.runtime.array import copied

KINDS: dict[str, Any] = {}  # The class of each storage type. A front end puts its own here.
_add = Function(lambda total, *terms: (sum((x.astype(total.dtype) for x in terms), total),))


class SparseArray(Array):
    """A pattern, and a dense array of the values that it lists.

    Code that knows only dense arrays still works: `_data` is a dense copy, and `_assign` takes one.
    """

    _pattern: Pattern
    _values: Array
    _dense_kind: ClassVar[type[Array]] = Array

    @property
    def _data(self) -> np.ndarray:
        pattern, values = self._parts()
        dense = zeros(*self._spec)
        scatter(pattern.flattened(dense), pattern.keys, values)
        return dense

    @_data.setter
    def _data(self, data: np.ndarray) -> None:
        """Dense code gives a result the class of an input. It is dense, so it takes that class."""
        assert self._pattern is None, "a sparse array is changed through `_assign`"
        self.__class__ = self._dense_kind  # type: ignore[assignment]
        self._data = data

    def _parts(self) -> tuple[Pattern, np.ndarray]:
        """A canonical pattern and its values, to be read at once. Repeated entries add up."""
        if self._storage is not None and (failure := self._failure()):
            failure.raise_once()
        pattern, values = self._pattern, self._values._read()
        if pattern.canonical or pattern.tidied is None:
            return pattern, values
        tidy, groups = pattern.tidied
        return tidy, sum_rows(groups.starts, groups.order, None, values)

    def _hold(self, pattern: Pattern, values: np.ndarray) -> None:
        """Take new contents of this shape, which nobody else holds."""
        self._pattern, self._storage = pattern, None
        self._values = Array._adopt(as_dtype(np.asarray(values), self._spec.dtype))

    def _assign(self, data: np.ndarray) -> None:
        self._hold(*compressed(as_dtype(np.asarray(data), self._spec.dtype), self._pattern.stype))

    def _write(self) -> NoReturn:
        raise MXNetError("a sparse array has no dense memory to write to or share; use tostype")

    def _stamp(self) -> object:
        return self._pattern, self._values._stamp()

    def _plus(self, other: Array) -> Array:
        return total((self, other))

    def _take(self, source: Array) -> None:
        assign(self, source)


KINDS.update(row_sparse=SparseArray, csr=SparseArray)


def storage_of(x: Array) -> str:
    return DENSE if x._pattern is None else x._pattern.stype


def zeros(shape: tuple[int, ...], dtype: DType) -> np.ndarray:
    data = allocate(shape, dtype)
    data.fill(0)
    return data


def as_dtype(values: np.ndarray, dtype: DType) -> np.ndarray:
    return values if values.dtype == dtype else MODE.quietly(convert, values, dtype)


def dense(data: np.ndarray, device: Any = None) -> Any:
    return KINDS[CSR]._dense_kind._adopt(data, device)


def sparse(pattern: Pattern, values: np.ndarray, device: Any = None) -> Any:
    """An array that takes over `values`."""
    array = object.__new__(KINDS[pattern.stype])
    array._spec = Spec(pattern.shape, values.dtype)
    array._hold(pattern, values)
    if device is not None:
        array._device = device
    return array


def sparse_zeros(stype: str, spec: Spec, device: Any = None) -> Any:
    pattern = Pattern.empty(stype, spec.shape)
    return sparse(pattern, np.empty(pattern.values_shape, spec.dtype), device)


def compressed(data: np.ndarray, stype: str) -> tuple[Pattern, np.ndarray]:
    """The elements, or the rows, that are not zero."""
    check_shape(stype, data.shape)
    stored = data != 0
    keys = np.flatnonzero(stored if stype == CSR else stored.any(tuple(range(1, data.ndim))))
    pattern = Pattern.of_keys(stype, data.shape, keys)
    return pattern, gather(pattern.flattened(data), keys)


def converted(x: Any, stype: str) -> Any:
    """`x` itself if it has that storage type, and otherwise a new array."""
    if storage_of(x) == stype:
        return x
    if stype == DENSE:
        return dense(x._read(), x._device)
    if x._pattern is None:
        return sparse(*compressed(x._read(), stype), x._device)
    pattern, values = x._parts()
    check_shape(stype, pattern.shape)
    if stype == CSR:
        rows, columns = np.nonzero(values)
        result = Pattern.of_elements(pattern.shape, pattern.indices[rows], columns.copy())
        return sparse(result, values[rows, columns], x._device)
    kept = np.flatnonzero(np.diff(pattern.starts))
    block = zeros((kept.size, pattern.shape[1]), values.dtype)
    block[locate(kept, pattern.rows), pattern.indices] = values
    return sparse(Pattern(pattern.shape, kept), block, x._device)


def duplicate(x: Any) -> Any:
    if x._pattern is None:
        return dense(copied(x._read()), x._device)
    x._parts()  # Raises what is wrong with it.
    return sparse(x._pattern, copied(x._values._data), x._device)


def assign(target: Any, source: Any, owned: bool = False) -> None:
    """Give `target` the values of `source`, whose memory it may take if that is `owned`."""
    value = converted(source, storage_of(target))
    if value is source and not owned:
        value = duplicate(source)
    if target._pattern is None:
        target._assign(value._data)
    else:
        target._hold(value._pattern, value._values._data)


def rows_at(x: Any, rows: np.ndarray) -> np.ndarray:
    """Some rows of a dense or a row_sparse array, in new memory."""
    if x._pattern is None:
        return gather(x._read_in_place(), rows)
    pattern, values = x._parts()
    return gather(values, rows if pattern.is_full else locate(pattern.indices, rows))


def values_at(x: Any, wanted: Pattern) -> np.ndarray:
    """What `x` has at the places that a pattern lists, to be read at once."""
    if storage_of(x) != wanted.stype:
        return gather(wanted.flattened(x._read()), wanted.keys)
    pattern, values = x._parts()
    if pattern.equals(wanted):
        return values
    return gather(values, wanted.keys if pattern.is_full else locate(pattern.keys, wanted.keys))


def writable_rows(x: Any, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Memory of a dense or row_sparse array, and the places in it of some ascending rows.

    A row_sparse array grows by those that it lacks.
    """
    if x._pattern is None:
        return x._write(), rows
    pattern, values = x._parts()
    if pattern is not x._pattern:
        x._hold(pattern, values)
    places = rows if pattern.is_full else locate(pattern.indices, rows)
    if places is not rows and places.min(initial=0) < 0:
        grown = pattern.joined(Pattern(pattern.shape, rows))
        x._hold(grown, values_at(x, grown))
        places = locate(grown.indices, rows)
    return x._values._write(), places


def total(terms: Sequence[Any]) -> Any:
    """The sum of two or more terms, which is sparse if all have the same sparse type."""
    first = terms[0]
    if first._pattern is None or len(set(map(storage_of, terms))) > 1:
        return _add.run(terms, kind=KINDS[CSR]._dense_kind)[0][0]
    pattern = reduce(Pattern.joined, [x._parts()[0] for x in terms])
    # NumPy adds them: their number changes with every batch, which would mean a new trace.
    sums = MODE.quietly(reduce, np.add, [values_at(x, pattern) for x in terms])
    return sparse(pattern, as_dtype(sums, first._spec.dtype), first._device)
