"""Functions of each element. Small float arrays take the short path of `mx.nd`."""

import builtins
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as onp

from mxnet._wrappers import Binary
from mxnet.ndarray.arithmetic import forward_method, unary_method
from mxnet.ndarray.conversion import checked_dtype
from mxnet.numpy._dispatch import (
    Function,
    Kinds,
    call,
    generated,
    is_number,
    is_symbol,
    labelled,
    operand,
    plain,
)
from remx.errors import MXNetTypeError
from remx.operators import OPERATORS, find

_UNARY = (
    "absolute", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctanh", "bitwise_not",
    "cbrt", "ceil", "cos", "cosh", "degrees", "exp", "expm1", "fix", "floor", "i0", "isfinite",
    "isinf", "isnan", "isneginf", "isposinf", "log", "log10", "log1p", "log2", "logical_not",
    "negative", "radians", "reciprocal", "rint", "sign", "signbit", "sin", "sinh", "spacing",
    "sqrt", "square", "tan", "tanh", "trunc",
)  # fmt: skip
_MIRRORED = {"less": "greater", "less_equal": "greater_equal"}
_MIRRORED |= {right: left for left, right in _MIRRORED.items()}
_ALIASES = {
    "abs": "absolute", "fabs": "absolute", "invert": "bitwise_not", "deg2rad": "radians",
    "rad2deg": "degrees", "divide": "true_divide", "remainder": "mod",
}  # fmt: skip


def _entry(name: str) -> Binary:
    reflected = f"r{name}" if f"_npi_r{name}_scalar" in OPERATORS else _MIRRORED.get(name, name)
    names = f"_npi_{name}", f"_npi_{name}", f"_npi_{name}_scalar", f"_npi_{reflected}_scalar"
    return Binary(*names, getattr(onp, name), name)


BINARY = {
    name: _entry(name)
    for name in (
        "add", "subtract", "multiply", "true_divide", "floor_divide", "mod", "fmod", "power",
        "hypot", "arctan2", "copysign", "ldexp", "heaviside", "logaddexp", "gcd", "lcm", "maximum",
        "minimum", "fmax", "fmin", "bitwise_and", "bitwise_or", "bitwise_xor", "equal",
        "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and", "logical_or",
        "logical_xor",
    )
}  # fmt: skip


def _with_number(operator_name: str, x: Any, number: Any, out: Any) -> Any:
    scalar = number if type(number) is float else plain(number)
    if type(scalar) is int and "bitwise" in operator_name and isinstance(number, bool | onp.bool_):
        return call(operator_name.removesuffix("_scalar"), x, onp.bool_(number), out=out)
    return call(operator_name, x, scalar=scalar, is_int=type(scalar) is int, out=out)


def operate(on_arrays: str, with_scalar: str, x: Any, other: Any, into: Any = None) -> Any:
    """`x`, which is an array or a symbol, with any other operand."""
    out = into and into[0]
    if is_number(other):
        return _with_number(with_scalar, x, other, out)
    return call(on_arrays, x, other, out=out)


_UFUNC_DEFAULTS = {
    "where": True, "subok": True, "dtype": None, "order": "K", "casting": "same_kind",
}  # fmt: skip


def _refuse(name: str, options: dict[str, Any]) -> None:
    """The further arguments of NumPy's ufuncs may only have their defaults."""
    for key, value in options.items():
        if key not in _UFUNC_DEFAULTS:
            raise TypeError(f"{name}() got an unexpected keyword argument {key!r}")
        if key == "dtype" and value is not None:
            checked_dtype(value)
        if key == "casting" and value not in ("no", "equiv", "safe", "same_kind", "unsafe"):
            raise TypeError(f"{value!r} is not a rule for casting")
        default = _UFUNC_DEFAULTS[key]
        if not (value is default or (isinstance(value, str) and value == default)):
            raise NotImplementedError(f"{name}() supports only {key}={default!r}")


def _binary(name: str, entry: Binary) -> Function:
    on_array = forward_method(entry, operate)

    def function(x1: Any, x2: Any, out: Any = None, **options: Any) -> Any:
        if options:
            _refuse(name, options)
        if out is None and type(x1) is Kinds.array:
            return on_array(x1, x2)
        if not is_number(x1):
            return operate(entry.broadcasting, entry.with_scalar, x1, x2, (out,))
        if is_number(x2) and out is None:
            return entry.on_numbers(x1, x2)
        return _with_number(entry.reflected, x2, x1, out)

    return labelled(function, name, find(entry.broadcasting).doc)


def _unary(name: str) -> Function:
    operator_name, on_number = f"_npi_{name}", getattr(onp, name)
    on_array = unary_method(operator_name)

    def function(x: Any, out: Any = None, **options: Any) -> Any:
        if options:
            _refuse(name, options)
        if out is None:
            if type(x) is Kinds.array:
                return on_array(x)
            if is_number(x):
                return on_number(x)
        elif name.startswith("is") and getattr(out, "dtype", bool) != onp.dtype(bool):
            raise MXNetTypeError(f"{name}: out must be of dtype bool, not {onp.dtype(out.dtype)}")
        return call(operator_name, x, out=out)

    return labelled(function, name, find(operator_name).doc)


UFUNCS = {name: _unary(name) for name in _UNARY}
UFUNCS |= {name: _binary(name, entry) for name, entry in BINARY.items()}
UFUNCS |= {alias: UFUNCS[name] for alias, name in _ALIASES.items()}
globals().update(UFUNCS)
if TYPE_CHECKING:
    from mxnet._stubs.numpy._elementwise import *  # noqa: F403

__all__ = [
    "allclose", "around", "array_equal", "array_equiv", "clip", "divmod", "float_power", "frexp",
    "isclose", "modf", "nan_to_num", "piecewise", "positive", "real", "round", "round_", "select",
    "where",
]  # fmt: skip
__all__ += UFUNCS

isclose = generated("isclose", "_npi_isclose")
positive = generated("positive", "_np_copy", "x")
real = generated("real", "_np_copy", "val")


def around(x: Any, decimals: int = 0, out: Any = None) -> Any:
    """Round to a number of decimals, which may be negative. Halves go to the even neighbour."""
    if is_number(x) and out is None:
        return onp.around(x, decimals)
    return call("_npi_around", x, decimals=decimals, out=out)


round = round_ = around


def nan_to_num(
    x: Any, copy: bool = True, nan: float = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    """Replace NaN and the infinities, in `x` itself unless `copy`."""
    if is_number(x):
        return onp.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf)
    x = operand(x)
    out = None if copy or is_symbol(x) else x
    return call("_npi_nan_to_num", x, copy=copy, nan=nan, posinf=posinf, neginf=neginf, out=out)


def clip(a: Any, a_min: Any = None, a_max: Any = None, out: Any = None) -> Any:
    """Move each element into a range. A bound is a number, an array, or None for no bound."""
    if a_min is None and a_max is None:
        raise ValueError("clip needs a_min, a_max or both")
    if is_number(a) and builtins.all(x is None or is_number(x) for x in (a_min, a_max)):
        return onp.clip(a, a_min, a_max)
    if is_number(a_min) and is_number(a_max):
        bounds = {"a_min": plain(a_min), "a_max": plain(a_max)}
        return call("_npi_clip", _beside(operand(a), *bounds.values()), **bounds, out=out)
    if a_max is None:
        return UFUNCS["maximum"](a, a_min, out)
    return UFUNCS["minimum"](a if a_min is None else UFUNCS["maximum"](a, a_min), a_max, out)


def _beside(x: Any, *numbers: Any) -> Any:
    """`x`, as floats if it holds integers and one of `numbers` is not whole."""
    if builtins.all(float(number).is_integer() for number in numbers):
        return x
    dtype = x._known_dtype() if is_symbol(x) else x._spec.dtype
    # Floats are the rule, and need no node that MXNet would not know.
    return x if dtype is None or dtype.kind in "fV" else call("_npi_cast", x, dtype="float32")


def where(condition: Any, x: Any = None, y: Any = None) -> Any:
    """Take from `x` where `condition` holds, else from `y`. With neither, this is `nonzero`."""
    if x is None and y is None:
        return operand(condition).nonzero()
    if x is None or y is None:
        raise ValueError("where needs both x and y, or neither")
    if is_number(condition):
        return x if condition else y
    if is_number(x) and is_number(y):
        return call("_npi_where_scalar2", condition, x=plain(x), y=plain(y))
    if is_number(x):
        return call("_npi_where_lscalar", condition, _beside(operand(y), x), scalar=plain(x))
    if is_number(y):
        return call("_npi_where_rscalar", condition, _beside(operand(x), y), scalar=plain(y))
    return call("_npi_where", condition, x, y)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    """For each element, the choice of the first condition that holds, or else `default`."""
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("select needs one or more conditions, and as many choices")
    result = default
    for condition, choice in reversed(list(zip(condlist, choicelist))):
        result = where(operand(condition), operand(choice), result)
    return result


def piecewise(x: Any, condlist: Any, funclist: Sequence[Any], *args: Any, **kwargs: Any) -> Any:
    """Apply each function, or put each number, where its condition holds; one more for the rest."""
    x = operand(x)
    several = isinstance(condlist, list | tuple) and (not is_number(condlist[0]) or not x.ndim)
    masks = [operand(mask).astype(bool) for mask in (condlist if several else [condlist])]
    if len(funclist) == len(masks) + 1:
        masks.append(~call("_np_any", call("_npi_stack", *masks), axis=0))
    if len(funclist) != len(masks):
        raise ValueError(f"{len(masks)} conditions need as many functions, or one more")
    result = call("_npi_full_like", x, fill_value=0)
    for mask, piece in zip(masks, funclist):
        result[mask] = piece(x[mask], *args, **kwargs) if callable(piece) else piece
    return result


def divmod(x1: Any, x2: Any) -> tuple[Any, Any]:
    """`x1 // x2` and `x1 % x2`."""
    return UFUNCS["floor_divide"](x1, x2), UFUNCS["mod"](x1, x2)


def float_power(x1: Any, x2: Any, out: Any = None) -> Any:
    """`x1 ** x2` in float64."""
    base, exponent = (x if is_number(x) else operand(x).astype("float64") for x in (x1, x2))
    return UFUNCS["power"](base, exponent, out)


def modf(x: Any) -> tuple[Any, Any]:
    """The fraction and the whole part of each element, both with its sign."""
    x = operand(x) * 1.0
    whole = UFUNCS["trunc"](x)
    return UFUNCS["copysign"](where(UFUNCS["isinf"](x), 0, x - whole), x), whole


def frexp(x: Any) -> tuple[Any, Any]:
    """The mantissa, from 0.5 up to 1 in size, and the exponent of 2 of each element."""
    exponent = call("_npi_binary_exponent", x)
    return UFUNCS["ldexp"](operand(x), -exponent), exponent


def _verdict(flags: Any) -> Any:
    everywhere = call("_np_all", flags)
    return everywhere if is_symbol(flags) else bool(everywhere)


def allclose(
    a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Any:
    """Whether `isclose` holds everywhere."""
    return _verdict(isclose(a, b, rtol, atol, equal_nan))


def array_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    """Whether two arrays have the same shape and the same elements."""
    a, b = operand(a1), operand(a2)
    if a.shape != b.shape:
        return False
    return _verdict((a == b) | ((a != a) & (b != b)) if equal_nan else a == b)


def array_equiv(a1: Any, a2: Any) -> Any:
    """Whether two arrays broadcast together, and then have the same elements."""
    a, b = operand(a1), operand(a2)
    sizes = zip(a.shape[::-1], b.shape[::-1])
    return builtins.all(m == n or 1 in (m, n) for m, n in sizes) and _verdict(a == b)
