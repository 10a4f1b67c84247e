"""Making arrays. The dtype is float32 unless it is given, or comes with a NumPy array."""

from typing import Any

import numpy as onp

from mxnet.ndarray import creation, interchange
from mxnet.ndarray.conversion import checked_dtype
from mxnet.numpy._dispatch import (
    BUILDING,
    Function,
    Kinds,
    adopted,
    as_symbol,
    call,
    is_number,
    is_symbol,
    is_tensor,
    labelled,
    listed,
    operand,
    place,
    plain,
)
from mxnet.util import np_shape
from remx.errors import MXNetError
from remx.memory import fill_new
from remx.runtime import Array

__all__ = [
    "arange", "array", "asarray", "diag_indices_from", "empty", "empty_like", "eye", "from_dlpack",
    "full", "full_like", "genfromtxt", "identity", "indices", "linspace", "logspace", "meshgrid",
    "ones", "ones_like", "tri", "zeros", "zeros_like",
]  # fmt: skip


class UnsupportedOrder(MXNetError, NotImplementedError):
    pass


def check_order(order: str | None, like_an_array: bool = False) -> None:
    """'K' and 'A' ask for the layout of another array, which is C order too."""
    if order not in (("C", "K", "A", None) if like_an_array else ("C", None)):
        raise UnsupportedOrder(f"order is {order!r}, but every array is laid out in C order")


def _sizes(shape: Any) -> tuple[int, ...]:
    with np_shape():
        return creation.checked_shape(shape)


def _own(classic: Any) -> Any:
    classic.__class__ = Kinds.array
    return classic


def array(object: Any, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """A copy of an array, with its dtype, or of numbers in nested lists, as float32."""
    if is_symbol(object):
        return call("_np_copy", object) if dtype is None else object.astype(dtype)
    if dtype is None and isinstance(object, onp.ndarray):
        dtype = object.dtype
    ctx = place(ctx, device)
    if ctx is None and isinstance(object, Array):
        ctx = object._device
    made = _own(creation.array(object, ctx, dtype))
    return as_symbol(made) if BUILDING.graph else made


def asarray(obj: Any, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """`array`, with no copy of an array that is already as asked."""
    if not is_tensor(obj):
        return array(obj, dtype, ctx, device=device)
    x, ctx = obj.as_np_ndarray(), place(ctx, device)
    x = x if dtype is None else x.astype(dtype, copy=False)
    return x if ctx is None else x.as_in_ctx(ctx)


def from_dlpack(x: Any) -> Any:
    """An array on the memory of a tensor that has `__dlpack__`, or of a DLPack capsule."""
    return interchange.unpacked(Kinds.array, x)


def genfromtxt(*args: Any, ctx: Any = None, device: Any = None, **kwargs: Any) -> Any:
    """Read a table of numbers from text, with the arguments of `numpy.genfromtxt`."""
    return adopted(onp.genfromtxt(*args, **kwargs), place(ctx, device))


def _filled(name: str, value: int | None, doc: str) -> Function:
    def function(
        shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None, *, device: Any = None
    ) -> Any:
        check_order(order)
        sizes, dtype, ctx = _sizes(shape), checked_dtype(dtype), place(ctx, device)
        if BUILDING.graph:
            return call("_npi_ones" if value else "_npi_zeros", shape=sizes, dtype=dtype, ctx=ctx)
        with np_shape():
            result = _own(creation.empty(sizes, ctx, dtype))
        if value is not None:
            fill_new(result._data, value)
        return result

    return labelled(function, name, doc)


empty = _filled("empty", None, "An array whose values are yet to be written.")
zeros = _filled("zeros", 0, "An array of zeros.")
ones = _filled("ones", 1, "An array of ones.")


def full(
    shape: Any, fill_value: Any, dtype: Any = None, order: str = "C", ctx: Any = None,
    out: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """An array filled with a number, or with an array that broadcasts to `shape`."""
    check_order(order)
    where = {"shape": _sizes(shape), "ctx": place(ctx, device), "out": out}
    if not is_number(fill_value):
        values = operand(fill_value)
        return call("_npi_broadcast_to", values if dtype is None else values.astype(dtype), **where)
    if dtype is None and isinstance(fill_value, bool | onp.bool_):
        dtype = bool
    return call("_npi_full", value=plain(fill_value), dtype=checked_dtype(dtype), **where)


def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """`fill_value` in the shape of `a`, and by default in its dtype."""
    check_order(order, like_an_array=True)
    if not is_number(fill_value):
        return full(a.shape, fill_value, dtype or a.dtype, "C", ctx, out, device=device)
    how = {"dtype": dtype, "ctx": place(ctx, device), "out": out}
    return call("_npi_full_like", a, fill_value=plain(fill_value), **how)


def _filled_like(name: str, value: int) -> Function:
    def function(
        a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None,
        *, device: Any = None,
    ) -> Any:  # fmt: skip
        return full_like(a, value, dtype, order, ctx, out, device=device)

    return labelled(function, f"{name}_like", f"The shape of `a`, filled with {name}.")


zeros_like, ones_like = _filled_like("zeros", 0), _filled_like("ones", 1)


def empty_like(
    prototype: Any, dtype: Any = None, order: str = "C", subok: bool = False, shape: Any = None
) -> Any:
    """An array with the shape and dtype of `prototype`, unless others are given."""
    if shape is None:
        return zeros_like(prototype, dtype, order)
    nothing = call("_np_reshape", zeros_like(prototype, dtype, order), newshape=-1)[:0]
    return call("_npi_resize", nothing, new_shape=_sizes(shape))


def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, ctx: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """The numbers `step` apart from `start` to before `stop`, or from 0 to before `start`."""
    if stop is None:
        start, stop = 0, start
    bounds: Any = zip(("start", "stop", "step"), (start, stop, 1 if step is None else step))
    numbers = {name: x.item() if is_tensor(x) else x for name, x in bounds}
    if numbers["step"] == 0:
        raise ZeroDivisionError("the step of a range cannot be 0")
    return call("_npi_arange", **numbers, dtype=checked_dtype(dtype), ctx=place(ctx, device))


def _check_spacing(start: Any, stop: Any, axis: int) -> None:
    if not (is_number(start) and is_number(stop)) or axis not in (0, -1):
        raise NotImplementedError("start and stop must be numbers, so the result has one axis")


def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False,
    dtype: Any = None, axis: int = 0, ctx: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """`num` evenly spaced numbers from `start` to `stop`, and with `retstep` their distance."""
    _check_spacing(start, stop, axis)
    bounds = {"start": start, "stop": stop, "num": num, "endpoint": endpoint}
    values = call("_npi_linspace", **bounds, dtype=checked_dtype(dtype), ctx=place(ctx, device))
    intervals = num - bool(endpoint)
    return (values, (stop - start) / intervals if intervals > 0 else onp.nan) if retstep else values


def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10.0,
    dtype: Any = None, axis: int = 0, ctx: Any = None, *, device: Any = None,
) -> Any:  # fmt: skip
    """`base` raised to `num` evenly spaced powers from `start` to `stop`."""
    _check_spacing(start, stop, axis)
    bounds = {"start": start, "stop": stop, "num": num, "endpoint": endpoint, "base": base}
    return call("_npi_logspace", **bounds, dtype=checked_dtype(dtype), ctx=place(ctx, device))


def eye(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, order: str = "C", ctx: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """`N` rows and `M` columns, with ones on the diagonal `k` places to the right."""
    check_order(order)
    return call("_npi_eye", N=N, M=M, k=k, dtype=checked_dtype(dtype), ctx=place(ctx, device))


def identity(n: int, dtype: Any = None, ctx: Any = None, *, device: Any = None) -> Any:
    """The identity matrix of `n` rows."""
    return call("_npi_identity", shape=(n, n), dtype=checked_dtype(dtype), ctx=place(ctx, device))


def tri(
    N: int, M: int | None = None, k: int = 0, dtype: Any = None, ctx: Any = None,
    *, device: Any = None,
) -> Any:  # fmt: skip
    """Ones on and below the `k`th diagonal, and zeros above it."""
    return call("_npi_tril", ones((N, N if M is None else M), dtype, ctx=ctx, device=device), k=k)


def indices(dimensions: Any, dtype: Any = "int32", ctx: Any = None, *, device: Any = None) -> Any:
    """For each axis of a grid, every element's position along it."""
    dtype = checked_dtype("int32" if dtype is None else dtype)
    return call("_npi_indices", dimensions=dimensions, dtype=dtype, ctx=place(ctx, device))


def diag_indices_from(arr: Any) -> Any:
    """The indices of the main diagonal of `arr`, one for each axis."""
    rows = call("_npi_diag_indices_from", arr)
    return rows if is_symbol(rows) else tuple(rows)


def meshgrid(*xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Any]:
    """Spread each vector along its own axis of a grid. With 'xy' the first two axes swap."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f"indexing is {indexing!r}; it must be 'xy' or 'ij'")
    axes = list(range(len(xi)))
    if indexing == "xy" and len(xi) > 1:
        axes[:2] = 1, 0
    grids = [
        call("_np_reshape", x, newshape=tuple(-1 if i == axis else 1 for i in range(len(xi))))
        for x, axis in zip(xi, axes)
    ]
    return grids if sparse or not grids else listed(call("_npi_broadcast_arrays", *grids))
