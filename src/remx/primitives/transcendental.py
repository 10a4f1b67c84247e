"""Roots, powers, exponentials, trigonometry and special functions."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np

from remx.graph.dtypes import is_float, working_dtype
from remx.kernel import functions
from remx.kernel.expr import Expr, call
from remx.primitives.arithmetic import equal
from remx.primitives.elementwise import Elementwise, unify, where
from remx.primitives.sources import constant_value, ones_like
from remx.primitives.tensor import Tensor, Value

_VECTOR_COST, _LIBRARY_COST = 20, 200


def _function(
    name: str,
    evaluate: Callable[..., Any],
    derivative: Callable[..., Any] | None,
    lower: Callable[..., Expr] | str | None,
    cost: int = _VECTOR_COST,
) -> Elementwise:
    """A function of floats. A lowering given by name is that function of the C library."""
    if isinstance(lower, str):
        lower, cost = partial(call, lower), _LIBRARY_COST
    return Elementwise(name, evaluate, derivative, lower, floating=True, cost=cost)


def _special(name: str, *leading: int) -> Callable[[Any], Any]:
    def evaluate(x: Any) -> Any:
        import scipy.special

        return np.asarray(getattr(scipy.special, name)(*leading, x.astype("float64")), x.dtype)

    return evaluate


def _evaluate_exp(x: Any) -> Any:
    """NumPy's own float32 `exp` is up to 2.5 units in the last place off, and misses e itself."""
    return np.exp(x, dtype="float64").astype(x.dtype, copy=False)


def _evaluate_digamma(x: Any) -> Any:
    """At a pole it is the limit from the left, as in MXNet. SciPy gives NaN at all but one."""
    return np.where((x <= 0) & (x == np.floor(x)), x.dtype.type(np.inf), _special("digamma")(x))


def _evaluate_sigmoid(x: Any) -> Any:
    one = working_dtype(x.dtype).type(1)
    return (one / (np.exp(-x, dtype=one.dtype) + one)).astype(x.dtype, copy=False)


def _power_gradients(g: Tensor, y: Tensor, base: Tensor, exponent: Tensor) -> tuple[Tensor, ...]:
    number = constant_value(exponent)
    lowered = where(equal(exponent, 0), 1, exponent - 1) if number is None else (number or 2) - 1
    logarithm = log(where(equal(base, 0), 1, base)).astype(y.dtype)
    return g * exponent * power(base, lowered), g * y * logarithm


@cache
def _polygamma(order: int) -> Elementwise:
    return _function(
        f"polygamma{order}",
        _special("polygamma", order),
        lambda g, y, x: g * _polygamma(order + 1)(x),
        None,
    )


sqrt = _function("sqrt", np.sqrt, lambda g, y, x: g / (2 * y), lambda x: x.apply("sqrt"), cost=6)
cbrt = _function("cbrt", np.cbrt, lambda g, y, x: g / (3 * y * y), functions.cbrt)
exp = _function("exp", _evaluate_exp, lambda g, y, x: g * y, functions.exp)
expm1 = _function("expm1", np.expm1, lambda g, y, x: g * exp(x), functions.expm1)
log = _function("log", np.log, lambda g, y, x: g / x, functions.log)
log1p = _function("log1p", np.log1p, lambda g, y, x: g / (1 + x), functions.log1p)
log2 = _function("log2", np.log2, lambda g, y, x: g / (x * math.log(2)), functions.log2)
log10 = _function("log10", np.log10, lambda g, y, x: g / (x * math.log(10)), functions.log10)
sigmoid = _function(
    "sigmoid", _evaluate_sigmoid, lambda g, y, x: g * y * (1 - y), functions.sigmoid
)
softplus = _function(
    "softplus",
    lambda x: np.logaddexp(x, x.dtype.type(0)),
    lambda g, y, x: g * sigmoid(x),
    functions.softplus,
    cost=2 * _VECTOR_COST,
)
sin = _function("sin", np.sin, lambda g, y, x: g * cos(x), functions.sin)
cos: Elementwise = _function("cos", np.cos, lambda g, y, x: -g * sin(x), functions.cos)
tan = _function("tan", np.tan, lambda g, y, x: g * (1 + y * y), functions.tan)
arcsin = _function("arcsin", np.arcsin, lambda g, y, x: g / sqrt((1 - x) * (1 + x)), functions.asin)
arccos = _function(
    "arccos", np.arccos, lambda g, y, x: -g / sqrt((1 - x) * (1 + x)), functions.acos
)
arctan = _function("arctan", np.arctan, lambda g, y, x: g / (1 + x * x), functions.atan)
sinh = _function("sinh", np.sinh, lambda g, y, x: g * cosh(x), functions.sinh)
cosh: Elementwise = _function("cosh", np.cosh, lambda g, y, x: g * sinh(x), functions.cosh)
tanh = _function("tanh", np.tanh, lambda g, y, x: g * (1 - y * y), functions.tanh)
arcsinh = _function("arcsinh", np.arcsinh, lambda g, y, x: g / hypot(x, 1), functions.asinh)
arccosh = _function(
    "arccosh", np.arccosh, lambda g, y, x: g / (sqrt(x - 1) * sqrt(x + 1)), functions.acosh
)
arctanh = _function("arctanh", np.arctanh, lambda g, y, x: g / ((1 - x) * (1 + x)), functions.atanh)
hypot: Elementwise = _function(
    "hypot", np.hypot, lambda g, y, a, b: (g * a / y, g * b / y), functions.hypot
)
arctan2 = _function(
    "arctan2",
    np.arctan2,
    lambda g, y, a, b: (g * b / (a * a + b * b), -g * a / (a * a + b * b)),
    functions.atan2,
)
erf = _function(
    "erf",
    _special("erf"),
    lambda g, y, x: g * exp(-x * x) * (2 / math.sqrt(math.pi)),
    functions.erf,
)
_erfinv = _function(
    "erfinv", _special("erfinv"), lambda g, y, x: g * exp(y * y) * (math.sqrt(math.pi) / 2), None
)
gamma = _function("gamma", _special("gamma"), lambda g, y, x: g * y * digamma(x), "tgamma")
gammaln = _function("gammaln", _special("gammaln"), lambda g, y, x: g * digamma(x), "lgamma")
digamma: Elementwise = _function(
    "digamma", _evaluate_digamma, lambda g, y, x: g * _polygamma(1)(x), None
)
_power = _function("power", np.power, _power_gradients, functions.pow)


_single_erfinv = _function("single_erfinv", _erfinv.function, _erfinv.derivative, functions.erfinv)


def erfinv(x: Tensor) -> Tensor:
    """There is no kernel for float64."""
    return (_erfinv if working_dtype(x.dtype).itemsize == 8 else _single_erfinv)(x)


def _evaluate_integer_power(base: Any, exponent: Any) -> Any:
    """Exact, wrapping around. A negative exponent gives the truncated quotient."""
    negative = exponent < 0
    raised = np.power(base, np.where(negative, exponent % 2, exponent).astype(base.dtype))
    return np.where(negative & (abs(base) != 1), 0, raised).astype(base.dtype)


_integer_power = Elementwise("integer_power", _evaluate_integer_power, _power_gradients, None)


def power(base: Value, exponent: Value) -> Tensor:
    if type(base) is Tensor and type(exponent) in (int, float):
        if exponent in (0, 1):
            return base if exponent else ones_like(base)
        if exponent in (2, 3, 4) and (exponent == 2 or base.dtype.itemsize > 2):
            square = base * base
            return square if exponent == 2 else square * (base if exponent == 3 else square)
        if exponent in (0.5, -1) and is_float(base.dtype):
            return sqrt(base) if exponent == 0.5 else 1 / base
    return (_power if is_float(unify(base, exponent)[0].dtype) else _integer_power)(base, exponent)
