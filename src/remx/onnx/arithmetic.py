"""Elementwise primitives, sizes and random numbers in ONNX."""

import math
from collections.abc import Callable
from functools import partial

from onnx.helper import np_dtype_to_tensor_dtype

import remx.primitives as P
from remx.graph import Spec
from remx.graph.dtypes import BOOL, FLOAT32, INT32, is_float
from remx.onnx.calls import Applied, call, carrier, ints, lowers, zero_or_fail
from remx.primitives import Tensor
from remx.primitives.elementwise import Cast, Where
from remx.primitives.indexing import Check
from remx.primitives.random import Uniform

_DIRECT = {
    "add": "Add", "subtract": "Sub", "multiply": "Mul", "negative": "Neg", "absolute": "Abs",
    "sign": "Sign", "maximum": "Max", "minimum": "Min", "equal": "Equal", "less": "Less",
    "less_equal": "LessOrEqual", "sqrt": "Sqrt", "exp": "Exp", "log": "Log", "sigmoid": "Sigmoid",
    "softplus": "Softplus", "sin": "Sin", "cos": "Cos", "tan": "Tan", "arcsin": "Asin",
    "arccos": "Acos", "arctan": "Atan", "sinh": "Sinh", "cosh": "Cosh", "tanh": "Tanh",
    "arcsinh": "Asinh", "arccosh": "Acosh", "arctanh": "Atanh", "erf": "Erf", "power": "Pow",
}  # fmt: skip
_ROUNDINGS = {"floor": "Floor", "ceil": "Ceil", "rint": "Round"}
_LOGIC = {"bitwise_and": "And", "bitwise_or": "Or", "bitwise_xor": "Xor", "invert": "Not"}


def _direct(op_type: str, node: Tensor, *operands: Tensor, **attributes: int) -> Tensor:
    wide = carrier(operands[0].dtype)
    spec = Spec(node.shape, BOOL if getattr(node.primitive, "predicate", False) else wide)
    return call(op_type, spec, *[x.astype(wide) for x in operands], **attributes).astype(node.dtype)


def _rounding(op_type: str, node: Tensor, x: Tensor) -> Tensor:
    return call(op_type, node.spec, x) if is_float(x.dtype) else x


def _logic(op_type: str, node: Tensor, *operands: Tensor) -> Tensor:
    return call(op_type if node.dtype == BOOL else f"Bitwise{op_type}", node.spec, *operands)


for _rule, _table in ((_direct, _DIRECT), (_rounding, _ROUNDINGS), (_logic, _LOGIC)):
    for _name, _op_type in _table.items():
        lowers(_name)(partial(_rule, _op_type))  # type: ignore[arg-type]


def _is_negative(x: Tensor) -> Tensor:
    """The sign bit, which is set for -0.0 too."""
    return (x < 0) | (1 / x < 0)


def _expm1(x: Tensor) -> Tensor:
    grown = P.exp(x)  # Near 0, the rounding error of `grown` cancels in this quotient.
    near = P.where(P.equal(grown, 1), x, (grown - 1) * x / P.log(grown))
    return P.where(abs(x) < 0.5, near, grown - 1)


def _log1p(x: Tensor) -> Tensor:
    moved = 1 + x
    near = P.where(P.equal(moved, 1), x, P.log(moved) * x / (moved - 1))
    return P.where(abs(x) < 0.5, near, P.log(moved))


def _hypot(a: Tensor, b: Tensor) -> Tensor:
    large, small = P.maximum(abs(a), abs(b)), P.minimum(abs(a), abs(b))
    ratio = P.where(P.equal(large, small), 1, small / large)
    return large * P.sqrt(1 + ratio * ratio)


def _arctan2(y: Tensor, x: Tensor) -> Tensor:
    angle = P.arctan(P.where(P.equal(y, 0), 0, abs(y / x)))
    return P.copysign(P.where(_is_negative(x), math.pi - angle, angle), y)


def _round_half_away(x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return x
    whole = P.trunc(x)
    return P.where(abs(x - whole) >= 0.5, whole + P.sign(x), whole)


def _wraps(rest: Tensor, b: Tensor) -> Tensor:
    return P.not_equal(rest, 0) & ((rest < 0) ^ (b < 0))


def _remainder(a: Tensor, b: Tensor) -> Tensor:
    rest = P.fmod(a, b)
    return P.where(_wraps(rest, b), rest + b, rest)


def _floor_divide(a: Tensor, b: Tensor) -> Tensor:
    rest = P.fmod(a, b)
    step = _wraps(rest, b).astype(a.dtype)
    if not is_float(a.dtype):
        return a / b - step
    return P.where(P.equal(b, 0), a / b, P.rint((a - rest) / b - step))


_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "multiply_add": lambda a, b, c: a * b + c,
    "not_equal": lambda a, b: ~P.equal(a, b),
    "trunc": lambda x: P.where(x < 0, P.ceil(x), P.floor(x)) if is_float(x.dtype) else x,
    "round": _round_half_away,
    "copysign": lambda a, b: abs(a) * P.where(_is_negative(b), -1, P.constant(1, a.dtype)),
    "remainder": _remainder,
    "floor_divide": _floor_divide,
    "cbrt": lambda x: P.sign(x) * abs(x) ** (1 / 3),
    "expm1": _expm1,
    "log1p": _log1p,
    "log2": lambda x: P.log(x) / math.log(2),
    "log10": lambda x: P.log(x) / math.log(10),
    "hypot": _hypot,
    "arctan2": _arctan2,
}
for _name, _formula in _FORMULAS.items():
    lowers(_name)(partial(lambda formula, _, *operands: formula(*operands), _formula))


@lowers("relu")
def _relu(node: Applied, x: Tensor) -> Tensor:
    return call("Relu", node.spec, x) if is_float(x.dtype) else P.maximum(x, 0)


@lowers("is_nan")
def _is_nan(node: Applied, x: Tensor) -> Tensor:
    return call("IsNaN", node.spec, x) if is_float(x.dtype) else P.zeros_like(node)


@lowers("divide")
def _divide(node: Applied, a: Tensor, b: Tensor) -> Tensor:
    if is_float(a.dtype) or (P.constant_value(b) or 0) > 0:
        return _direct("Div", node, a, b)
    # A processor traps on a zero divisor, and on the lowest integer over -1.
    special = P.equal(b, 0) | P.equal(b, -1) if a.dtype.kind == "i" else P.equal(b, 0)
    return P.where(special, a * b, _direct("Div", node, a, P.where(special, 1, b)))


@lowers("integer_power")
def _integer_power(node: Applied, base: Tensor, exponent: Tensor) -> Tensor:
    vanishes = (exponent < 0) & P.not_equal(abs(base), 1)
    return P.where(vanishes, 0, _direct("Pow", node, base, abs(exponent)))


@lowers("fmod")
def _fmod(node: Applied, a: Tensor, b: Tensor) -> Tensor:
    if is_float(a.dtype):
        return call("Mod", node.spec, a, b, fmod=1)
    return P.where(P.equal(b, 0), 0, a - a / b * b)


@lowers(Cast)
def _cast(node: Applied, x: Tensor) -> Tensor:
    if is_float(x.dtype) and node.dtype.kind in "iu" and node.dtype.itemsize < 4:
        x = x.astype(INT32)  # So that it wraps around.
    return call("Cast", node.spec, x, to=np_dtype_to_tensor_dtype(node.dtype))


@lowers(Where)
def _where(node: Applied, condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    wide = carrier(node.dtype)
    chosen = call("Where", Spec(node.shape, wide), condition, a.astype(wide), b.astype(wide))
    return chosen.astype(node.dtype)


@lowers(Check)
def _check(node: Applied, holds: Tensor) -> Tensor:
    return zero_or_fail(holds, node.primitive.message).astype(BOOL)


@lowers(Uniform)
def _uniform(node: Applied, *_: Tensor) -> Tensor:
    like = call("ConstantOfShape", Spec(node.shape, FLOAT32), ints(node.shape))
    return call("RandomUniformLike", node.spec, like, dtype=np_dtype_to_tensor_dtype(node.dtype))
