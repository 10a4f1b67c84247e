"""`x[key]` and `x[key] = value`, by NumPy's rules. Only a contiguous selection is a view."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

import remx.primitives as P
from mxnet.base import numeric_types
from mxnet.ndarray.conversion import COPY, numpy_values
from mxnet.ndarray.dispatch import apply, check_overwritable, on_tape
from mxnet.ndarray.shortcuts import SMALL
from mxnet.ndarray.views import derived, inherit_failure, view_of
from remx.errors import MXNetIndexError, ShapeError
from remx.graph.dtypes import INT64, convert
from remx.runtime import MODE, Array, Function
from remx.runtime.array import copied, part_of


def _scatter(x: P.Tensor, positions: P.Tensor, values: P.Tensor) -> tuple[P.Tensor]:
    written = P.scatter(x.reshape(-1), [positions], values.astype(x.dtype), accumulate=False)
    return (written.reshape(x.shape),)


_SCATTER = Function(_scatter)
_SPREAD = Function(lambda x, model: (P.broadcast_to(x.astype(model.dtype), model.shape),))
_EVERYTHING = slice(None)


def _numpy_key(key: Any) -> tuple[tuple[Any, ...], bool]:
    """The key as NumPy takes it, and whether it holds arrays.

    It always has an ellipsis, so that NumPy gives an array even for a single element.
    """
    parts, advanced, complete = [], False, False
    for part in key if type(key) is tuple else (key,):
        if type(part) is int or part is None or isinstance(part, np.integer):
            pass
        elif type(part) is slice:
            if isinstance(part.start, Array) or isinstance(part.stop, Array):
                bounds = (b._read().item() if isinstance(b, Array) else b for b in _bounds(part))
                part = slice(*[None if bound is None else int(bound) for bound in bounds])
        elif part is Ellipsis:
            complete = True
        elif isinstance(part, Array | np.ndarray | list | tuple | range | bool | np.bool_):
            part, advanced = _index_array(part), True
        else:
            raise MXNetIndexError(
                "an index must be an integer, a slice, None, an ellipsis or an array, "
                f"not {type(part).__name__}"
            )
        parts.append(part)
    return tuple(parts) if complete else (*parts, Ellipsis), advanced


def _bounds(key: slice) -> tuple[Any, Any, Any]:
    return key.start, key.stop, key.step


def _index_array(part: Any) -> np.ndarray:
    values = part._read() if isinstance(part, Array) else np.asarray(part)
    if values.dtype.kind == "f":
        if np.isnan(values).any():
            raise MXNetIndexError("an index is NaN")
        return convert(values, INT64)
    return values


def _select(data: np.ndarray, key: tuple[Any, ...]) -> np.ndarray:
    try:
        return data[key]
    except IndexError as error:
        raise MXNetIndexError(f"{error} (the shape is {data.shape})") from None


def _flat_positions(shape: tuple[int, ...], key: tuple[Any, ...]) -> np.ndarray:
    """Where each selected element lies in the flattened array."""
    total = np.array(_select(np.broadcast_to(np.int64(0), shape), key), order="C")
    for grid, stride in zip(np.indices(shape, INT64, sparse=True), P.dense_strides(shape)):
        total += np.broadcast_to(grid * stride, shape)[key]
    return total


def _run_of(shape: tuple[int, ...], key: Any) -> tuple[tuple[int, ...], int | None]:
    """The shape that a basic key selects and, if that is contiguous, its flat position."""
    layout = np.lib.stride_tricks.as_strided(np.empty(1, bool), shape, P.dense_strides(shape))
    selected = _select(layout, key)
    start = selected.ctypes.data - layout.ctypes.data if selected.size else 0
    return selected.shape, start if selected.flags.c_contiguous else None


def _visible(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if shape or MODE.numpy_shape else (1,)


def _fitted(shape: tuple[int, ...], target: tuple[int, ...]) -> tuple[int, ...]:
    """The shape in which values are broadcast to `target`: without surplus leading 1s."""
    fitted = shape
    while len(fitted) > len(target) and fitted[0] == 1:
        fitted = fitted[1:]
    pairs = zip(fitted[::-1], target[::-1])
    if len(fitted) > len(target) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ShapeError(f"values of shape {shape} cannot be assigned to shape {target}")
    return fitted


class Indexing(Array):
    def __len__(self) -> int:
        if not self._spec.shape:
            raise TypeError("an array with no axes has no length")
        return self._spec.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> Self:
        """An integer that uses up the last axis leaves shape (1,), unless shapes follow NumPy."""
        if key is Ellipsis or (type(key) is slice and _bounds(key) == (None, None, None)):
            return self
        key, advanced = _numpy_key(key)
        recorded = MODE.recording and on_tape(self)
        on_gpu = self._device._gpu is not None
        if advanced and (recorded or on_gpu):
            return self._taken(key)
        if on_gpu:
            shape, start = _run_of(self._spec.shape, key)
            if start is None:
                return self._sliced(key, shape)
            return view_of(self, part_of(self._data, start, _visible(shape)), start)
        selected = _select(self._data, key)
        if not selected.ndim:
            selected = selected.reshape(_visible(()))
        if advanced:
            # With nothing but 0-d arrays in the key, NumPy may give a view.
            fresh = selected.flags.c_contiguous and not np.may_share_memory(selected, self._data)
            return derived(self, selected if fresh else copied(selected))
        if selected.flags.c_contiguous:
            return view_of(self, selected, None if selected.size else 0)
        return self._sliced(key, selected.shape) if recorded else derived(self, copied(selected))

    @staticmethod
    def _basic_indexing_slice_is_contiguous(key: Any, shape: tuple[int, ...]) -> bool:
        """Whether `key` would give a view of an array of this shape."""
        return _run_of(shape, key)[1] is not None

    def _taken(self, key: tuple[Any, ...]) -> Self:
        """Advanced indexing as the operator `take`, which the tape can differentiate."""
        rows, shape = key[0], self._spec.shape
        if len(key) == 2 and isinstance(rows, np.ndarray) and rows.ndim and rows.dtype != bool:
            data, positions = self, _flat_positions(shape[:1], key)
        else:
            data, positions = view_of(self, self._data.reshape(-1)), _flat_positions(shape, key)
        indices = self._adopt(positions.reshape(_visible(positions.shape)), self._device)
        return apply("take", data, indices)

    def _sliced(self, key: tuple[Any, ...], shape: tuple[int, ...]) -> Self:
        """Basic indexing as the operator `slice`, which the tape can differentiate."""
        parts = [part for part in key if part is not None]
        at = next(i for i, part in enumerate(parts) if part is Ellipsis)
        parts[at : at + 1] = [_EVERYTHING] * (len(self._spec.shape) - len(parts) + 1)
        bounds = []
        for part, size in zip(parts, self._spec.shape):
            span = range(size)[part if type(part) is slice else slice(part, part + 1 or None)]
            stop = span[-1] + (1 if span.step > 0 else -1)
            bounds.append((span.start, stop if stop >= 0 else None, span.step))
        begin, end, step = zip(*bounds)
        result = apply("slice", self, begin=begin, end=end, step=step)
        if result._spec.shape == shape:
            return result
        return view_of(result, result._data.reshape(shape))

    def __setitem__(self, key: Any, value: Any) -> None:
        """Write a number, or values that broadcast to the selection, in this array's dtype."""
        key, advanced = _numpy_key(key)
        whole = not advanced and all(part is Ellipsis or part == _EVERYTHING for part in key)
        is_array = isinstance(value, Array)
        if MODE.recording and (on_tape(self) or (is_array and on_tape(value))):
            # Loading a variable with data from outside is no step of a computation.
            loading = whole and not is_array and not isinstance(value, numeric_types)
            if not (loading and self._source[0].is_variable):
                check_overwritable(self)
                self._assign_by_kernel(key, value, whole)
                return
        if self._device._gpu is not None:
            self._assign_on_gpu(key, advanced, value)
            return
        if is_array and whole and value._spec == self._spec and value._data.size >= SMALL:
            COPY((value,), into=(self,), device=self._device)
            return
        values = numpy_values(value._data if is_array else value, self._spec.dtype)
        data = self._write()
        try:
            data[key] = values
        except IndexError, ValueError:
            _fitted(values.shape, _select(data, key).shape)
            raise
        if is_array and value._storage is not None:
            inherit_failure(self, value)

    def _assign_on_gpu(self, key: tuple[Any, ...], advanced: bool, value: Any) -> None:
        shape, start = ((), None) if advanced else _run_of(self._spec.shape, key)
        if start is not None and not isinstance(value, Array):
            values = numpy_values(value, self._spec.dtype)
            values = values.reshape(_fitted(values.shape, shape))
            part_of(self._write(), start, shape)[...] = values
            return
        target = self
        if start is not None and shape != self._spec.shape:
            target = self._view(part_of(self._data, start, shape))
        recording, MODE.recording = MODE.recording, False
        try:
            target._assign_by_kernel(key, value, start is not None)
        finally:
            MODE.recording = recording

    def _assign_by_kernel(self, key: tuple[Any, ...], value: Any, whole: bool) -> None:
        if not isinstance(value, Array):
            value = self._adopt(copied(numpy_values(value, self._spec.dtype)), self._device)
        positions = None if whole else _flat_positions(self._spec.shape, key)
        shape = _fitted(value._spec.shape, (self._spec if positions is None else positions).shape)
        if shape != value._spec.shape:
            value = view_of(value, value._data.reshape(shape))
        if positions is None:
            _SPREAD((value, self), into=(self,), device=self._device)
        else:
            _SCATTER((self, self._adopt(positions), value), into=(self,))

    def slice_assign(
        self, rhs: Any, begin: Sequence[Any], end: Sequence[Any], step: Sequence[Any]
    ) -> Self:
        """Write `rhs` to the block that has these bounds on each axis, and give this array."""
        self[tuple(map(slice, begin, end, step or [None] * len(begin)))] = rhs
        return self

    def slice_assign_scalar(
        self, value: float, begin: Sequence[Any], end: Sequence[Any], step: Sequence[Any]
    ) -> Self:
        """`slice_assign` for a number."""
        return self.slice_assign(value, begin, end, step)
