"""Functions that combine the elements along some axes."""

import math
from typing import Any

from mxnet.numpy._dispatch import Function, call, deliver, generated, is_number, labelled, operand
from mxnet.numpy._dispatch import plain as plain_number
from mxnet.numpy._elementwise import where

__all__ = [
    "all", "alltrue", "amax", "amin", "any", "argmax", "argmin", "cumprod", "cumsum", "diff",
    "ediff1d", "max", "mean", "min", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmin",
    "nanprod", "nansum", "prod", "product", "ptp", "sometrue", "std", "sum", "trace", "trapezoid",
    "trapz", "unwrap", "var",
]  # fmt: skip

sum = generated("sum", "_np_sum")
max = amax = generated("max", "_np_max")
min = amin = generated("min", "_np_min")
all = alltrue = generated("all", "_np_all", "a")
any = sometrue = generated("any", "_np_any", "a")
cumsum = generated("cumsum", "_np_cumsum")
cumprod = generated("cumprod", "_npi_cumprod")
trace = generated("trace", "_np_trace", "a")


def prod(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False,
    initial: Any = None,
) -> Any:  # fmt: skip
    """The product along `axis`, or of all elements. Integers and bools give 64 bits."""
    return call("_np_prod", a, axis=axis, dtype=dtype, keepdims=keepdims, initial=initial, out=out)


product = prod


def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """The mean along `axis`, or of all elements. Integers and bools give float32."""
    return call("_npi_mean", a, axis=axis, dtype=dtype, keepdims=keepdims, out=out)


def _spread(name: str, what: str) -> Function:
    def function(
        a: Any, axis: Any = None, dtype: Any = None, out: Any = None, ddof: float = 0,
        keepdims: bool = False,
    ) -> Any:  # fmt: skip
        how = {"axis": axis, "dtype": dtype, "ddof": ddof, "keepdims": keepdims}
        return call(f"_npi_{name}", a, **how, out=out)

    return labelled(function, name, f"The {what} along `axis`, dividing by the count less `ddof`.")


def _position(name: str, word: str) -> Function:
    def function(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        return call(f"_npi_{name}", a, axis=axis, keepdims=keepdims, out=out)

    return labelled(function, name, f"The position of the first {word} element, or NaN, as int64.")


std, var = _spread("std", "standard deviation"), _spread("var", "variance")
argmax, argmin = _position("argmax", "greatest"), _position("argmin", "least")


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """The greatest element less the least."""
    return deliver(max(a, axis, keepdims) - min(a, axis, keepdims), out)


def _without_nan(a: Any, neutral: float) -> Any:
    a = operand(a)
    return call("_npi_where_lscalar", call("_npi_isnan", a), a, scalar=neutral)


def _nan_total(name: str, function: Function, neutral: int) -> Function:
    def skipping(a: Any, axis: Any = None, dtype: Any = None, out: Any = None, **more: Any) -> Any:
        return function(_without_nan(a, neutral), axis=axis, dtype=dtype, out=out, **more)

    return labelled(skipping, f"nan{name}", f"`{name}`, with each NaN counted as {neutral}.")


def _nan_extreme(name: str, function: Function, neutral: float) -> Function:
    def skipping(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
        only_nan = all(call("_npi_isnan", a), axis, keepdims)
        found = function(_without_nan(a, neutral), axis, keepdims)
        return call("_npi_where_lscalar", only_nan, found, scalar=math.nan, out=out)

    return labelled(skipping, f"nan{name}", f"`{name}` of all but the NaNs, if there is another.")


nansum, nanprod = _nan_total("sum", sum, 0), _nan_total("prod", prod, 1)
nancumsum, nancumprod = _nan_total("cumsum", cumsum, 0), _nan_total("cumprod", cumprod, 1)
nanmax, nanmin = _nan_extreme("max", max, -math.inf), _nan_extreme("min", min, math.inf)


def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    """The mean of all but the NaNs."""
    count = sum(~call("_npi_isnan", a), axis, keepdims=keepdims)
    return call("_npi_true_divide", nansum(a, axis, dtype, keepdims=keepdims), count, out=out)


def _along(x: Any, axis: int, part: slice) -> Any:
    every = slice(None)
    return x[(*[every] * axis, part) if axis >= 0 else (..., part, *[every] * (-1 - axis))]


def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """The differences of neighbours along `axis`, `n` times over, after extending its ends."""
    if n and (prepend is not None or append is not None):
        a = operand(a)
        edge = call("_npi_full_like", _along(a, axis, slice(1)), fill_value=0)
        parts = [edge + x if is_number(x) else x for x in (prepend, a, append) if x is not None]
        a = call("_npi_concatenate", *parts, axis=axis)
    return call("_npi_diff", a, n=n, axis=axis)


def ediff1d(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    """The differences of neighbours in the flattened array, between `to_begin` and `to_end`."""
    arrays, ends = [ary], dict[str, Any]()
    for name, end in (("to_begin", to_begin), ("to_end", to_end)):
        if is_number(end):
            ends[f"{name}_scalar"] = plain_number(end)
        elif end is not None:
            ends[f"{name}_arr_given"] = True
            arrays.append(end)
    return call("_npi_ediff1d", *arrays, **ends)


def trapz(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    """The integral along `axis` by the trapezoidal rule, at the points `x` or `dx` apart."""
    y = call("_np_moveaxis", y, source=axis, destination=-1)
    if x is not None:
        x = operand(x)
        dx = diff(x if x.ndim == 1 else call("_np_moveaxis", x, source=axis, destination=-1))
    return sum((y[..., 1:] + y[..., :-1]) * dx / 2, -1)


trapezoid = trapz


def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: float = 2 * math.pi) -> Any:
    """Add multiples of `period` so that no step along `axis` is larger than `discont`."""
    p, half = operand(p) * 1.0, period / 2
    steps = diff(p, axis=axis)
    wrapped = (steps + half) % period - half
    wrapped = where((wrapped == -half) & (steps > 0), half, wrapped)
    change = where(abs(steps) < (half if discont is None else discont), 0, wrapped - steps)
    rest = _along(p, axis, slice(1, None)) + cumsum(change, axis)
    return call("_npi_concatenate", _along(p, axis, slice(1)), rest, axis=axis)
