"""Arithmetic, comparisons, rounding and logic."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from remx.graph.dtypes import BOOL, is_float
from remx.kernel import expr, functions
from remx.kernel.expr import Expr, select
from remx.primitives.elementwise import Elementwise, where


def _lower_add(a: Expr, b: Expr) -> Expr:
    return a | b if a.dtype == BOOL else a + b


def _evaluate_subtract(a: Any, b: Any) -> Any:
    return a ^ b if a.dtype == BOOL else a - b


def _evaluate_negative(x: Any) -> Any:
    return x.copy() if x.dtype == BOOL else -x


def _lower_divide(a: Expr, b: Expr) -> Expr:
    if is_float(a.dtype):
        return a / b
    # The processor traps on a zero divisor, and on the lowest integer over -1.
    negates = b.equals(-1) if a.dtype.kind == "i" else b.equals(0)
    quotient = a / select(b.equals(0) | negates, 1, b)
    return select(b.equals(0), 0, select(negates, -a, quotient))


def _evaluate_divide(a: Any, b: Any) -> Any:
    if is_float(a.dtype):
        return np.divide(a, b)
    return a & b if a.dtype == BOOL else (a - np.fmod(a, b)) // b


def _lower_fmod(a: Expr, b: Expr) -> Expr:
    if is_float(a.dtype):
        return functions.fmod(a, b)
    return select(b.equals(0), 0, a - _lower_divide(a, b) * b)


def _wraps(rest: Expr, b: Expr) -> Expr:
    """Whether truncated division, which left `rest`, went the other way than floor division."""
    return ~rest.equals(0) & ((rest < 0) ^ (b < 0))


def _lower_remainder(a: Expr, b: Expr) -> Expr:
    rest = _lower_fmod(a, b)
    moved = select(_wraps(rest, b), rest + b, rest)
    return moved.apply("copysign", b) if is_float(a.dtype) else moved


def _lower_floor_divide(a: Expr, b: Expr) -> Expr:
    rest = _lower_fmod(a, b)
    step = _wraps(rest, b).cast(a.dtype)
    if not is_float(a.dtype):
        return _lower_divide(a, b) - step
    return select(b.equals(0), a / b, ((a - rest) / b - step).apply("rint"))


def _keeping_dtype(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(a, b).astype(a.dtype, copy=False)  # NumPy widens bools.


add = Elementwise("add", np.add, lambda g, y, a, b: (g, g), _lower_add)
subtract = Elementwise(
    "subtract", _evaluate_subtract, lambda g, y, a, b: (g, -g), Expr.__sub__, on_floats=np.subtract
)
multiply = Elementwise("multiply", np.multiply, lambda g, y, a, b: (g * b, g * a), Expr.__mul__)
negative = Elementwise(
    "negative", _evaluate_negative, lambda g, y, x: -g, Expr.__neg__, on_floats=np.negative
)
multiply_add = Elementwise(
    "multiply_add", lambda a, b, c: a * b + c, lambda g, y, a, b, c: (g * b, g * a, g), expr.fma
)
# Integer division truncates, as in C, and gives 0 for a divisor of 0, as in NumPy.
divide = Elementwise(
    "divide",
    _evaluate_divide,
    lambda g, y, a, b: (g / b, -g * y / b),
    _lower_divide,
    cost=4,
    on_floats=np.divide,
)
floor_divide = Elementwise(
    "floor_divide", _keeping_dtype(np.floor_divide), None, _lower_floor_divide, cost=40
)
remainder = Elementwise(
    "remainder",
    _keeping_dtype(np.remainder),
    lambda g, y, a, b: (g, -g * floor_divide(a, b)),
    _lower_remainder,
    cost=40,
)
fmod = Elementwise(
    "fmod", _keeping_dtype(np.fmod), lambda g, y, a, b: (g, -g * trunc(a / b)), _lower_fmod, cost=40
)

# At a tie the first operand gets the gradient, as in MXNet.
maximum = Elementwise(
    "maximum",
    np.maximum,
    lambda g, y, a, b: (where(a < b, 0, g), where(a < b, g, 0)),
    expr.maximum,
)
minimum = Elementwise(
    "minimum",
    np.minimum,
    lambda g, y, a, b: (where(a > b, 0, g), where(a > b, g, 0)),
    expr.minimum,
)
relu = Elementwise(
    "relu",
    lambda x: np.maximum(x, x.dtype.type(0)),
    lambda g, y, x: where(y > 0, g, y),  # Otherwise y is 0, or a NaN that must not vanish.
    lambda x: expr.maximum(x, 0),
    on_floats=partial(np.maximum, np.zeros((), np.float32)),
)
absolute = Elementwise("absolute", np.absolute, lambda g, y, x: g * sign(x), abs)
sign: Elementwise = Elementwise(
    "sign",
    lambda x: x.copy() if x.dtype == BOOL else np.sign(x),
    None,
    lambda x: select(x > 0, 1, select(x < 0, -1, abs(x))),
)
copysign = Elementwise(
    "copysign",
    np.copysign,
    lambda g, y, a, b: (g * sign(a) * sign(y), None),
    lambda a, b: a.apply("copysign", b),
    floating=True,
)


def _rounding(name: str, function: Callable[[Any], Any]) -> Elementwise:
    """A way of rounding, which leaves integers alone."""
    return Elementwise(
        name,
        lambda x: function(x) if is_float(x.dtype) else x.copy(),
        None,
        lambda x: x.apply(name) if is_float(x.dtype) else x,
    )


def _round_half_away(x: Any) -> Any:
    whole = np.trunc(x)
    return np.where(abs(x - whole) >= 0.5, whole + np.sign(x), whole)


floor = _rounding("floor", np.floor)
ceil = _rounding("ceil", np.ceil)
trunc: Elementwise = _rounding("trunc", np.trunc)
rint = _rounding("rint", np.rint)  # Halves go to the even neighbour.
round_half_away = _rounding("round", _round_half_away)

equal = Elementwise("equal", np.equal, None, Expr.equals, predicate=True)
not_equal = Elementwise(
    "not_equal", np.not_equal, None, lambda a, b: a.compare("ne", b), predicate=True
)
less = Elementwise("less", np.less, None, Expr.__lt__, predicate=True)
less_equal = Elementwise("less_equal", np.less_equal, None, Expr.__le__, predicate=True)
is_nan = Elementwise("is_nan", np.isnan, None, Expr.is_nan, predicate=True)

bitwise_and = Elementwise("bitwise_and", np.bitwise_and, None, Expr.__and__)
bitwise_or = Elementwise("bitwise_or", np.bitwise_or, None, Expr.__or__)
bitwise_xor = Elementwise("bitwise_xor", np.bitwise_xor, None, Expr.__xor__)
invert = Elementwise("invert", np.invert, None, Expr.__invert__)
