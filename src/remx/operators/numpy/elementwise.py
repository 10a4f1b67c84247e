"""Functions of each element of one, two or three arrays."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT32, DType, is_float, working_dtype
from remx.operators.attributes import Scalar
from remx.operators.numpy.promotion import (
    WrongDType,
    comparing,
    floating,
    numeric,
    numpy_operator,
    promote,
    promoted,
    with_number,
)
from remx.operators.schema import Indices
from remx.operators.solver import same_shape
from remx.operators.tensor.binary import Binary, broadcasts, exactly, modulo, truth
from remx.operators.tensor.creation import Number
from remx.operators.tensor.reductions import is_finite
from remx.operators.tensor.unary import OF_ONE_ARRAY, representable
from remx.primitives import Tensor, Value
from remx.primitives.special import bessel_i0, binary_exponent, gcd, spacing


def _operand_dtype(rule: Any, *dtypes: DType) -> DType:
    """Integers that give a float32 are not rounded to it on their way in."""
    if rule is BOOL:
        return comparing(*dtypes)
    common = promote(*dtypes)
    return working_dtype(common) if rule is floating and not is_float(common) else rule(*dtypes)


def _result(y: Tensor, rule: Any, *dtypes: DType) -> Tensor:
    return y.astype(rule if isinstance(rule, np.dtype) else rule(*dtypes))


def _unary(name: str, function: Callable[..., Tensor], what: str, rule: Any = promote) -> None:
    def body(x: Tensor) -> Tensor:
        return _result(function(x), rule, x.dtype)

    names = [f"_npi_{alias}" for alias in name.split()]
    doc = f"Give, for each element, {what}."
    numpy_operator(*names, gives=rule, constraints=same_shape, doc=doc)(body)


def _whole(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*operands: Value) -> Tensor:
        tensors = P.unify(*operands)
        if is_float(tensors[0].dtype):
            raise WrongDType(f"the operands must be integers or bools, not {tensors[0].dtype}")
        return function(*tensors)

    return checked


def _signed(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def checked(*operands: Value) -> Tensor:
        if P.unify(*operands)[0].dtype == BOOL:
            raise WrongDType("bools cannot be subtracted or negated; use `^` or `~`")
        return function(*operands)

    return checked


def _is_negative(x: Tensor) -> Tensor:
    return P.copysign(P.ones_like(x), x) < 0


for _name in (
    "sqrt", "cbrt", "exp", "expm1", "log", "log2", "log10", "log1p", "sin", "cos", "tan", "arcsin",
    "arccos", "arctan", "sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "degrees",
    "radians",
):  # fmt: skip
    _unary(_name, *OF_ONE_ARRAY[_name], floating)
for _name in ("sign", "square", "floor", "ceil", "trunc", "fix"):
    _unary(_name, *OF_ONE_ARRAY[_name])
_unary("absolute abs", *OF_ONE_ARRAY["abs"])
_unary("negative", _signed(P.negative), "its negation")
_unary("reciprocal", lambda x: 1 / x, "one over it")
_unary("rint", P.rint, "the nearest whole number; halves go to the even one")
_unary("bitwise_not", _whole(P.invert), "the number with every bit flipped")
_unary("i0", bessel_i0, "the modified Bessel function of order zero", floating)
_unary("spacing", lambda x: spacing(x.astype(floating(x.dtype))), "the gap to the next", floating)
_unary("binary_exponent", binary_exponent, "the exponent that `frexp` gives", INT32)
_unary("logical_not", lambda x: P.equal(x, 0), "whether it is zero", BOOL)
_unary("signbit", _is_negative, "whether its sign bit is set", BOOL)
_unary("isnan", P.is_nan, "whether it is NaN", BOOL)
_unary("isfinite", is_finite, "whether it is neither infinite nor NaN", BOOL)
_unary("isinf", lambda x: P.equal(abs(P.widen(x)), np.inf), "whether it is infinite", BOOL)
_unary("isposinf", lambda x: P.equal(P.widen(x), np.inf), "whether it is plus infinity", BOOL)
_unary("isneginf", lambda x: P.equal(P.widen(x), -np.inf), "whether it is minus infinity", BOOL)


@numpy_operator("_npx_relu", constraints=same_shape)
def relu(data: Tensor) -> Tensor:
    """Give the greater of each element and zero."""
    return P.relu(data)


@numpy_operator("_npx_sigmoid", gives=floating, constraints=same_shape)
def sigmoid(data: Tensor) -> Tensor:
    """Give `1 / (1 + exp(-x))` for each element."""
    return P.sigmoid(data).astype(floating(data.dtype))


def _of_arrays(name: str, function: Binary, formula: str, rule: Any = promote) -> None:
    def body(lhs: Tensor, rhs: Tensor) -> Tensor:
        dtype = _operand_dtype(rule, lhs.dtype, rhs.dtype)
        return _result(function(lhs.astype(dtype), rhs.astype(dtype)), rule, lhs.dtype, rhs.dtype)

    doc = f"Give {formula.format('x1', 'x2')}, element by element, with broadcasting."
    numpy_operator(f"_npi_{name}", gives=rule, constraints=broadcasts, doc=doc)(body)


def _with_scalar(name: str, function: Binary, formula: str, rule: Any = promote) -> None:
    def body(data: Tensor, *, scalar: Scalar = 1, is_int: bool = True) -> Tensor:
        if rule is BOOL:
            return exactly(function)(data, scalar)
        dtype = with_number(data.dtype, is_int)
        return _result(function(data.astype(_operand_dtype(rule, dtype)), scalar), rule, dtype)

    doc = f"Give {formula} for each element. `is_int` says whether the number is an integer."
    numpy_operator(f"_npi_{name}_scalar", gives=rule, constraints=same_shape, doc=doc)(body)


def _binary(
    name: str, function: Binary, formula: str, rule: Any = promote, *, reflected: bool = False
) -> None:
    _of_arrays(name, function, formula, rule)
    _with_scalar(name, function, formula.format("data", "scalar"), rule)
    if reflected:
        swapped = formula.format("scalar", "data")
        _with_scalar(f"r{name}", lambda x, number: function(number, x), swapped, rule)


def _lcm(a: Tensor, b: Tensor) -> Tensor:
    return abs(a // gcd(a, b) * b)


def _ldexp(mantissa: Value, exponent: Value) -> Tensor:
    a, b = P.unify(mantissa, exponent)
    # Two halves, since the power alone may overflow where the product does not.
    half = P.floor(b.astype(FLOAT64) / 2)
    return a.astype(FLOAT64) * P.power(2.0, half) * P.power(2.0, b.astype(FLOAT64) - half)


def _heaviside(x: Value, at_zero: Value) -> Tensor:
    x, at_zero = P.unify(x, at_zero)
    return P.where(P.equal(x, 0), at_zero, P.maximum(P.sign(x), 0))


def _log_add_exp(a: Value, b: Value) -> Tensor:
    a, b = map(P.widen, P.unify(a, b))
    high, tie = P.maximum(a, b), P.equal(a, b)
    gap = P.where(tie, 0, P.minimum(a, b) - high)
    return P.where(tie, a / 2 + b / 2, high) + P.softplus(gap)


def _ignoring_nan(function: Binary) -> Binary:
    def extreme(a: Value, b: Value) -> Tensor:
        a, b = P.unify(a, b)
        return P.where(P.is_nan(a), b, P.where(P.is_nan(b), a, function(a, b)))

    return extreme


_binary("add", P.add, "`{} + {}`")
_binary("subtract", _signed(P.subtract), "`{} - {}`", reflected=True)
_binary("multiply", P.multiply, "`{} * {}`")
_binary("true_divide", P.divide, "`{} / {}`", floating, reflected=True)
_binary("floor_divide", P.floor_divide, "`{} // {}`", numeric, reflected=True)
_binary("mod", modulo, "`{} % {}`, with the sign of the divisor", numeric, reflected=True)
_binary("fmod", P.fmod, "the remainder of `{} / {}`, with the first sign", numeric, reflected=True)
_of_arrays("power", P.power, "`{} ** {}`", numeric)
_with_scalar("rpower", lambda x, number: P.power(number, x), "`scalar ** data`", numeric)
_binary("hypot", P.hypot, "`sqrt({}**2 + {}**2)`", floating)
_binary("arctan2", P.arctan2, "the angle whose tangent is `{} / {}`", floating, reflected=True)
_binary("copysign", P.copysign, "`{}` with the sign of `{}`", floating, reflected=True)
_binary("ldexp", _ldexp, "`{} * 2**{}`", floating, reflected=True)
_binary("heaviside", _heaviside, "the step of `{}`, which is `{}` at 0", floating, reflected=True)
_binary("logaddexp", _log_add_exp, "`log(exp({}) + exp({}))`", floating)
_binary("gcd", _whole(gcd), "the greatest common divisor of `{}` and `{}`", numeric)
_binary("lcm", _whole(_lcm), "the least common multiple of `{}` and `{}`", numeric)
_binary("bitwise_and", _whole(P.bitwise_and), "`{} & {}`")
_binary("bitwise_or", _whole(P.bitwise_or), "`{} | {}`")
_binary("bitwise_xor", _whole(P.bitwise_xor), "`{} ^ {}`")
_binary("fmax", _ignoring_nan(P.maximum), "the greater of `{}` and `{}`, passing over a NaN")
_binary("fmin", _ignoring_nan(P.minimum), "the lesser of `{}` and `{}`, passing over a NaN")
_binary("equal", P.equal, "`{} == {}`", BOOL)
_binary("not_equal", P.not_equal, "`{} != {}`", BOOL)
_binary("less", P.less, "`{} < {}`", BOOL)
_binary("less_equal", P.less_equal, "`{} <= {}`", BOOL)
_binary("greater", lambda a, b: P.less(b, a), "`{} > {}`", BOOL)
_binary("greater_equal", lambda a, b: P.less_equal(b, a), "`{} >= {}`", BOOL)
_binary("logical_and", lambda a, b: truth(a) & truth(b), "`{} and {}`", BOOL)
_binary("logical_or", lambda a, b: truth(a) | truth(b), "`{} or {}`", BOOL)
_binary("logical_xor", lambda a, b: truth(a) ^ truth(b), "`bool({}) != bool({})`", BOOL)


def _extreme(name: str, function: Binary, word: str) -> None:
    formula = f"the {word} of `{{}}` and `{{}}`, or NaN if either is"
    _of_arrays(name, function, formula)
    _with_scalar(
        name,
        lambda x, bound: function(x, representable(bound, x)),
        formula.format("data", "scalar"),
    )


_extreme("maximum", P.maximum, "greater")
_extreme("minimum", P.minimum, "lesser")


@numpy_operator("_npi_power_scalar", constraints=same_shape)
def power_scalar(data: Tensor, *, scalar: Number = 1, is_int: bool = True) -> Tensor:
    """Give `data ** scalar`. The exponent is part of the graph, so a square is a product."""
    return P.power(data.astype(with_number(data.dtype, is_int)), scalar)


@numpy_operator("_npi_around", constraints=same_shape)
def around(x: Tensor, *, decimals: int = 0) -> Tensor:
    """Round to a number of decimals, which may be negative. Halves go to the even neighbour."""
    if decimals == 0 or (decimals > 0 and not is_float(x.dtype)):
        return P.rint(x)
    wide, scale = P.widen(x), 10.0 ** min(abs(decimals), 308)
    rounded = P.rint(wide * scale) / scale if decimals > 0 else P.rint(wide / scale) * scale
    return P.where(is_finite(rounded), rounded.astype(x.dtype), x)


@numpy_operator("_npi_nan_to_num", constraints=same_shape)
def nan_to_num(
    data: Tensor,
    *,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
) -> Tensor:
    """Replace NaN and the infinities, these by default with the extreme finite numbers."""
    if not is_float(data.dtype):
        return data
    largest = float(np.finfo(data.dtype if data.dtype.kind == "f" else FLOAT32).max)
    result = P.where(P.equal(data, math.inf), largest if posinf is None else posinf, data)
    result = P.where(P.equal(data, -math.inf), -largest if neginf is None else neginf, result)
    return P.where(P.is_nan(data), nan, result)


@numpy_operator("_npi_where", gives=lambda _, x, y: promote(x, y), constraints=broadcasts)
def where(condition: Indices, x: Tensor, y: Tensor) -> Tensor:
    """Take from `x` where `condition` is not zero, and elsewhere from `y`."""
    return P.where(condition, *promoted([x, y]))


@numpy_operator("_npi_where_lscalar", gives=lambda _, x: x, constraints=broadcasts)
def where_left_scalar(condition: Indices, x: Tensor, *, scalar: Scalar = 0) -> Tensor:
    """Give `scalar` where `condition` is not zero, and elsewhere `x`."""
    return P.where(condition, scalar, x)


@numpy_operator("_npi_where_rscalar", gives=lambda _, y: y, constraints=broadcasts)
def where_right_scalar(condition: Indices, y: Tensor, *, scalar: Scalar = 0) -> Tensor:
    """Give `y` where `condition` is not zero, and elsewhere `scalar`."""
    return P.where(condition, y, scalar)


@numpy_operator("_npi_where_scalar2", gives=FLOAT32, constraints=same_shape)
def where_scalars(condition: Indices, *, x: Scalar = 0, y: Scalar = 0) -> Tensor:
    """Give the number `x` where `condition` is not zero, and elsewhere `y`, in float32."""
    return P.where(condition, P.constant(x, FLOAT32), y)


@numpy_operator("_npi_isclose", gives=BOOL, constraints=broadcasts)
def isclose(
    a: Tensor, b: Tensor, *, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Give whether `abs(a - b) <= atol + rtol * abs(b)`, for each element."""
    x, y = map(P.widen, promoted([a, b], comparing))
    close = P.equal(x, y) | ((abs(x - y) <= abs(y) * rtol + atol) & is_finite(y))
    return close | (P.is_nan(x) & P.is_nan(y)) if equal_nan else close


@numpy_operator("_npx_constraint_check", gives=BOOL)
def constraint_check(input: Tensor, *, msg: str = "Constraint violated.") -> Tensor:
    """Give True if no element is zero. Otherwise, reading the result raises `msg`."""
    return P.require(P.constant(True, BOOL), truth(input), msg, MXNetValueError)
