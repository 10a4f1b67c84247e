"""Copies of an array: on another context, in another dtype, or as NumPy and Python values."""

import warnings
from typing import Any, Self

import numpy as np

from mxnet.context import Context, usable
from mxnet.ndarray.dispatch import apply, check_overwritable, placed
from mxnet.ndarray.shortcuts import SMALL
from remx.cuda.devices import opened as gpus
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph.dtypes import FLOAT32, DType, convert
from remx.operators import find
from remx.operators.attributes import parse_dtype
from remx.operators.eager import invoke
from remx.operators.sparse.pattern import STORAGE_TYPES
from remx.runtime import MODE, Array, Function, pending_failures
from remx.runtime.array import copied

COPY = Function(lambda x: (x,))
# NumPy has no bfloat16 of its own, so MXNet hands over the bits in a record.
_BFLOAT16_BITS = np.dtype([("bfloat16", "<u2")])
_dtypes: dict[Any, DType] = {None: FLOAT32}


def checked_dtype(dtype: Any) -> DType:
    """The dtype that a `dtype` argument means. None is float32."""
    try:
        return _dtypes[dtype]
    except KeyError, TypeError:
        pass
    if isinstance(dtype, Array):  # NumPy 1 took an array for its dtype, which Sockeye counts on.
        return dtype._spec.dtype
    try:
        parsed = parse_dtype(dtype)
    except ValueError as wanted:
        raise MXNetTypeError(f"dtype is {dtype!r:.100}; it must be {wanted}") from None
    if isinstance(dtype, str | type | np.dtype):
        _dtypes[dtype] = parsed
    return parsed


def checked_stype(stype: str) -> str:
    if stype not in STORAGE_TYPES:
        raise MXNetValueError(f"stype is {stype!r}; it must be one of {STORAGE_TYPES}")
    return stype


def numpy_values(source: Any, dtype: DType | None = None) -> np.ndarray:
    """Numbers from outside as a NumPy array, which may be `source` itself."""
    try:
        values = np.asarray(source)
        if values.dtype.kind in "OSU" and source is not None:
            values = np.asarray(source, np.float64 if dtype is None else dtype)
    except (TypeError, ValueError, OverflowError) as error:
        raise MXNetTypeError(
            f"the values must be a rectangular array of numbers: {error}"
        ) from None
    if values.dtype.kind not in "biufV":
        raise MXNetTypeError(f"the values must be real numbers, not {source!r:.100}")
    if values.dtype.names and values.dtype == _BFLOAT16_BITS:
        values = values.view(parse_dtype("bfloat16"))
    if dtype is None or values.dtype == dtype:
        return values
    return np.asarray(MODE.quietly(convert, values, dtype))


class Conversion(Array):
    _is_numpy = False

    def asnumpy(self) -> np.ndarray:
        """A copy of the values. An error in computing them is raised here.

        bfloat16 comes as records of its bits; `numpy.asarray(x)` gives numbers.
        """
        data = self._read()
        if not gpus or data is self._data:
            data = data.copy() if data.size < SMALL else copied(data)
        return data.view(_BFLOAT16_BITS) if data.dtype.kind == "V" else data

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self._data.size != 1:
            raise ValueError(f"an array of shape {self._spec.shape} is not a scalar")
        return self._read().flat[0]

    def __bool__(self) -> bool:
        if self._data.size > 1:
            raise ValueError("the truth of an NDArray of several elements is ambiguous")
        return self._data.size == 1 and bool(self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False and self._device._gpu is not None:
            raise ValueError(f"an array on {self._device} cannot be read without a copy")
        data = self._expose() if copy is False else copied(self._read())
        return data if dtype is None else data.astype(dtype, copy=False)

    def astype(self, dtype: Any, copy: bool = True) -> Self:
        """A copy in another dtype. With `copy=False`, the array itself if it has that dtype."""
        dtype = checked_dtype(dtype)
        return self if not copy and dtype == self._spec.dtype else apply("Cast", self, dtype=dtype)

    def copy(self) -> Self:
        """A copy on the same context."""
        return self._copied_to(self._device)

    def _copied_to(self, device: Context) -> Self:
        if MODE.recording:
            result = invoke(find("_copy"), (self,), {}, None, None, device._results)[0]
        elif (self._data.size < SMALL or self._device._gpu != device._gpu) and not pending_failures:
            data = self._data.copy() if self._device._gpu == device._gpu else self._data
            result = self._adopt(data, device)
        else:
            (result,) = COPY((self,), device=device._results)
        return placed(result, device)

    def copyto(self, other: Any) -> Any:
        """Copy the values into an array of the same shape, or to a new one on a context."""
        if isinstance(other, Context):
            return self._copied_to(usable(other))
        if not isinstance(other, Array):
            raise TypeError(f"copyto needs an NDArray or a Context, not {type(other).__name__}")
        if other is self:
            warnings.warn("an array is being copied to itself", RuntimeWarning, stacklevel=2)
            return other
        if other._spec.shape != self._spec.shape:
            raise ShapeError(
                f"an array of shape {self._spec.shape} cannot be copied to one of shape "
                f"{other._spec.shape}"
            )
        if MODE.recording:
            check_overwritable(other)
        source = self.astype(other._spec.dtype, copy=False)
        is_large = self._data.size >= SMALL and self._device._gpu is None is other._device._gpu
        if MODE.recording or pending_failures or other._pattern or is_large:
            COPY((source,), into=(other,), device=other._device)
        else:
            other._write()[...] = source._data
        return other

    def as_in_context(self, context: Context) -> Self:
        """The array itself if it is on `context`, and otherwise a copy there."""
        return self if self._device == context else self._copied_to(usable(context))

    def as_np_ndarray(self) -> Any:
        """An `mx.np.ndarray` on the same memory, at the same place on the tape."""
        from mxnet.numpy import ndarray

        if getattr(self, "stype", "default") != "default":
            raise MXNetValueError("only a dense array can become an mx.np.ndarray")
        return self._as_kind(ndarray)

    def _as_kind(self, kind: type) -> Any:
        twin = self._view(self._data)
        twin.__class__, twin._source = kind, self._source
        return twin

    def as_nd_ndarray(self) -> Self:
        """The array itself."""
        return self

    def tostype(self, stype: str) -> Self:
        """A copy with the storage type `stype`."""
        return apply("cast_storage", self, stype=checked_stype(stype))
