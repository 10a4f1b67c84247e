"""Inserting and deleting slices, interpolation, and windows."""

from typing import Any

import numpy as onp

from mxnet.numpy._arguments import exact, operands
from mxnet.numpy._dispatch import Function, call, is_number, is_tensor, labelled
from remx.errors import MXNetIndexError
from remx.operators import find

__all__ = ["blackman", "delete", "hamming", "hanning", "insert", "interp"]


def _bounds(part: slice) -> dict[str, Any]:
    return {"start": part.start, "stop": part.stop, "step": 1 if part.step is None else part.step}


def insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """A copy with `values` before the position `obj`, or before each of a slice or a vector."""
    inputs, how = (
        ([arr], {"val": values, "axis": axis})
        if isinstance(values, float) or (isinstance(values, int) and abs(values) <= 2**53)
        else ([arr, exact(values)], {"axis": axis})
    )
    if isinstance(obj, slice):
        return call("_npi_insert_slice", *inputs, **_bounds(obj), **how)
    if is_number(obj):
        return call("_npi_insert_scalar", *inputs, int_ind=obj, **how)
    return call("_npi_insert_tensor", *inputs, exact(obj), **how)


def delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    """A copy without the position `obj`, or those of a slice, a list, an array or a mask.

    In an `mx.np` array of positions, one that is negative or too large deletes nothing.
    """
    if isinstance(obj, slice):
        return call("_npi_delete", arr, **_bounds(obj), axis=axis)
    if is_number(obj):
        return call("_npi_delete", arr, int_ind=obj, axis=axis)
    if is_tensor(obj) or (listed := onp.asarray(obj)).dtype == bool:
        return call("_npi_delete", arr, obj, axis=axis)
    if listed.size and listed.dtype.kind not in "iu":
        raise MXNetIndexError(f"obj has dtype {listed.dtype}; it must hold integers or bools")
    return call("_npi_delete", arr, indices=listed.ravel(), axis=axis)


def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    """The values at `x` of straight lines between the points `(xp, fp)`, with `xp` rising.

    Outside, they are `left` and `right`, by default the nearest of `fp`, or repeat with `period`.
    """
    given = {"left": left, "right": right, "period": period}
    numbers = {name: float(value) for name, value in given.items() if value is not None}
    return call("_npi_interp", *operands(x, xp, fp), **numbers)


def _window(name: str) -> Function:
    def function(M: int, dtype: Any = "float32", ctx: Any = None, *, device: Any = None) -> Any:
        return call(f"_npi_{name}", M=M, dtype=dtype, ctx=ctx, device=device)

    return labelled(function, name, find(f"_npi_{name}").doc)


hanning, hamming, blackman = map(_window, ("hanning", "hamming", "blackman"))
