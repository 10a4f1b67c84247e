"""Making arrays."""

from collections.abc import Iterable
from contextlib import suppress
from operator import index
from typing import Any

import numpy as np

from mxnet.context import Context, usable
from mxnet.ndarray.conversion import checked_dtype, checked_stype, numpy_values
from mxnet.ndarray.dispatch import placed
from mxnet.ndarray.interchange import borrowed, unpacked
from mxnet.ndarray.ndarray import NDArray, call_operator
from remx.errors import MXNetTypeError, ShapeError
from remx.graph import Spec
from remx.graph.dtypes import is_float
from remx.memory import allocate, fill_new
from remx.operators.sparse.arrays import sparse_zeros
from remx.runtime import MODE


def checked_shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(index, shape)) if isinstance(shape, Iterable) else (index(shape),)
    except TypeError:
        raise MXNetTypeError(f"shape is {shape!r:.100}; it must be integers") from None
    if sizes and min(sizes) < 0:
        raise ShapeError(f"shape {sizes} has a negative size")
    return sizes if sizes or MODE.numpy_shape else (1,)


def empty(
    shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None
) -> NDArray:
    """An array whose values are yet to be written. `dtype` is float32 by default."""
    device = usable(ctx)
    if stype is not None and checked_stype(stype) != "default":
        return sparse_zeros(stype, Spec(checked_shape(shape), checked_dtype(dtype)), device)
    spec = Spec(checked_shape(shape), checked_dtype(dtype))
    try:
        return placed(NDArray._allocated(spec, device), device)
    except ValueError as error:
        raise ShapeError(f"no array can have shape {spec.shape!r:.200}: {error}") from None


def full(
    shape: Any,
    val: Any,
    ctx: Context | None = None,
    dtype: Any = np.float32,
    out: NDArray | None = None,
) -> NDArray:
    """An array filled with `val`."""
    if out is None:
        out = empty(shape, ctx, dtype)
    elif shape is not None and checked_shape(shape) != out.shape:
        raise ShapeError(f"`out` has shape {out.shape}, the result {shape}")
    out[...] = val
    return out


def _filled(
    value: int, shape: Any, ctx: Any, dtype: Any, out: Any = None, name: str | None = None
) -> NDArray:
    if out is not None:
        return full(shape, value, out=out)
    result = empty(shape, ctx, dtype)
    if not MODE.numpy_shape and (not result._data.size or (type(shape) is tuple and not shape)):
        raise ShapeError(f"shape {shape} counts as unknown, except under mx.np_shape()")
    fill_new(result._data, value)
    return result


def zeros(
    shape: Any,
    ctx: Context | None = None,
    dtype: Any = None,
    stype: str | None = None,
    **kwargs: Any,
) -> NDArray:
    """An array of zeros, float32 by default."""
    if stype not in (None, "default") and kwargs.get("out") is None:
        return empty(shape, ctx, dtype, stype)
    return _filled(0, shape, ctx, dtype, **kwargs)


def ones(shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> NDArray:
    """An array of ones, float32 by default."""
    return _filled(1, shape, ctx, dtype, **kwargs)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """A copy of an NDArray, a NumPy array or nested lists.

    `dtype` defaults to that of an NDArray, and to float32 for anything else.
    """
    device = usable(ctx)
    if isinstance(source_array, NDArray):
        source = source_array if dtype is None else source_array.astype(dtype, copy=False)
        return source.copyto(device)
    if hasattr(source_array, "tocsr"):  # A SciPy sparse matrix.
        from mxnet.ndarray import sparse

        return sparse.array(source_array, ctx, dtype)
    dtype = checked_dtype(dtype)
    values = numpy_values(source_array, None if is_float(dtype) else dtype)
    data = allocate(values.shape, dtype)
    MODE.quietly(np.copyto, data, values, "unsafe")
    return placed(NDArray._adopt(data), device)


def arange(
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Context | None = None,
    dtype: Any = np.float32,
) -> NDArray:
    """The numbers from `start` up to `stop`, or from 0 up to `start`, each `repeat` times."""
    if infer_range:
        raise ValueError("infer_range needs a graph to infer from; use it with mx.sym.arange")
    bounds = {"start": start, "stop": stop, "step": step}
    return call_operator("_arange", **bounds, repeat=repeat, ctx=ctx, dtype=checked_dtype(dtype))


def linspace(
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Context | None = None,
    dtype: Any = np.float32,
) -> NDArray:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last if `endpoint`."""
    bounds = {"start": start, "stop": stop, "num": num, "endpoint": endpoint}
    return call_operator("_linspace", **bounds, ctx=ctx, dtype=checked_dtype(dtype))


def eye(
    N: int, M: int = 0, k: int = 0, ctx: Context | None = None, dtype: Any = None, **kwargs: Any
) -> NDArray:
    """`N` rows and `M` columns (`N` if 0), with ones on the diagonal `k` places to the right."""
    return call_operator("_eye", N=N, M=M, k=k, ctx=ctx, dtype=checked_dtype(dtype), **kwargs)


def from_numpy(
    ndarray: np.ndarray, zero_copy: bool = True, array_cls: type[NDArray] = NDArray
) -> NDArray:
    """An array with the dtype of a NumPy array, and its memory too if `zero_copy`.

    The new array takes the memory over: the NumPy array becomes read-only.
    """
    if not zero_copy:
        return array(ndarray, dtype=ndarray.dtype)
    was_writeable = ndarray.flags.writeable
    with suppress(ValueError):  # It may have been handed over before.
        ndarray.flags.writeable = True
    try:
        result, was_writeable = borrowed(array_cls, ndarray), False
    finally:
        ndarray.flags.writeable = was_writeable
    return result


def from_dlpack(dlpack: Any) -> NDArray:
    """An array on the memory of a DLPack capsule, or of a tensor that has `__dlpack__`."""
    return unpacked(NDArray, dlpack)
