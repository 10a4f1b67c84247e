"""ONNX's elementwise operators, reductions and products."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph.dtypes import BOOL, INT64, extremes
from remx.operators.attributes import parse_dtype
from remx.operators.layers.activation import leaky_relu
from remx.operators.onnx.table import choice, defines
from remx.operators.registry import find
from remx.primitives import Tensor
from remx.primitives.sorting import argsort

_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Abs": P.absolute, "Acos": P.arccos, "Acosh": P.arccosh, "Asin": P.arcsin, "Asinh": P.arcsinh,
    "Atan": P.arctan, "Atanh": P.arctanh, "Ceil": P.ceil, "Cos": P.cos, "Cosh": P.cosh,
    "Erf": P.erf, "Exp": P.exp, "Floor": P.floor, "Log": P.log, "Neg": P.negative, "Relu": P.relu,
    "Round": P.rint, "Sigmoid": P.sigmoid, "Sign": P.sign, "Sin": P.sin, "Sinh": P.sinh,
    "Softplus": P.softplus, "Sqrt": P.sqrt, "Tan": P.tan, "Tanh": P.tanh, "IsNaN": P.is_nan,
    "Add": P.add, "Sub": P.subtract, "Mul": P.multiply, "Div": P.divide, "Where": P.where,
    "Equal": P.equal, "Less": P.less, "LessOrEqual": P.less_equal, "Not": P.invert,
    "And": P.bitwise_and, "Or": P.bitwise_or, "Xor": P.bitwise_xor, "BitwiseNot": P.invert,
    "BitwiseAnd": P.bitwise_and, "BitwiseOr": P.bitwise_or, "BitwiseXor": P.bitwise_xor,
    "Log1p": P.log1p, "Expm1": P.expm1,
    "Greater": lambda a, b: a > b,
    "GreaterOrEqual": lambda a, b: a >= b,
    "Identity": lambda x: x,
    "Reciprocal": lambda x: 1 / x,
    "Softsign": lambda x: x / (1 + abs(x)),
    "Mish": lambda x: x * P.tanh(P.softplus(x)),
    "HardSwish": lambda x: x * P.minimum(P.relu(x / 6 + 0.5), 1),
    "PRelu": lambda x, slope: P.where(x < 0, x * slope, x),
    "Max": lambda *xs: reduce(P.maximum, xs),
    "Min": lambda *xs: reduce(P.minimum, xs),
    "Sum": lambda *xs: reduce(P.add, xs),
    "Mean": lambda *xs: reduce(P.add, xs) / len(xs),
}  # fmt: skip
for _op_type, _formula in _FORMULAS.items():
    defines(_op_type)(_formula)


@defines("Cast")
def _cast(x: Tensor, *, to: str, saturate: int = 1, round_mode: str = "up") -> Tensor:
    """The last two attributes concern 8-bit floats, which are refused as dtypes."""
    return x.astype(parse_dtype(to))


@defines("CastLike")
def _cast_like(x: Tensor, like: Tensor, *, saturate: int = 1, round_mode: str = "up") -> Tensor:
    return x.astype(like.dtype)


def _per_channel(x: Tensor, vector: Tensor, axis: int) -> Tensor:
    return vector.reshape(()) if vector.size == 1 else P.along(vector, axis, x.ndim)


@defines("QuantizeLinear")
def _quantize(x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Tensor:
    zero = P.constant(0, "uint8") if zero is None else zero
    steps = P.widen(P.rint(x / _per_channel(x, scale, axis)))
    steps += _per_channel(x, zero, axis).astype(steps.dtype)
    return _clip(steps, *extremes(zero.dtype)).astype(zero.dtype)


@defines("DequantizeLinear")
def _dequantize(x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Tensor:
    steps = x.astype(INT64) - (0 if zero is None else _per_channel(x, zero, axis).astype(INT64))
    return steps.astype(scale.dtype) * _per_channel(x, scale, axis)


@defines("Pow")
def _power(base: Tensor, exponent: Tensor) -> Tensor:
    number = None if exponent.ndim else P.constant_value(exponent)
    if number is not None and base.dtype.kind == "f":
        return base**number
    common = np.result_type(base.dtype, exponent.dtype)
    return (base.astype(common) ** exponent.astype(common)).astype(base.dtype)


@defines("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: int = 0) -> Tensor:
    return P.fmod(a, b) if fmod else P.remainder(a, b)


@defines("IsInf")
def _is_inf(x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Tensor:
    wanted = [math.inf] * detect_positive + [-math.inf] * detect_negative
    return reduce(P.bitwise_or, [P.equal(x, end) for end in wanted], P.full(x.shape, False, BOOL))


@defines("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else P.maximum(x, min)
    return x if max is None else P.minimum(x, max)


@defines("HardSigmoid")
def _hard_sigmoid(x: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    return _clip(x * alpha + beta, 0, 1)


@defines("LeakyRelu")
def _leaky(x: Tensor, *, alpha: float = 0.01) -> Tensor:
    return leaky_relu(x, slope=alpha)


@defines("Elu")
def _elu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return leaky_relu(x, act_type="elu", slope=alpha)


@defines("Selu")
def _selu(
    x: Tensor, *, alpha: float = 1.67326319217681885, gamma: float = 1.05070102214813232
) -> Tensor:
    return gamma * _elu(x, alpha=alpha)


@defines("Celu")
def _celu(x: Tensor, *, alpha: float = 1) -> Tensor:
    return P.where(x > 0, x, alpha * P.expm1(x / alpha))


@defines("ThresholdedRelu")
def _thresholded(x: Tensor, *, alpha: float = 1) -> Tensor:
    return P.where(x > alpha, x, 0)


@defines("Swish")
def _swish(x: Tensor, *, alpha: float = 1) -> Tensor:
    return x * P.sigmoid(alpha * x)


@defines("Gelu")
def _gelu(x: Tensor, *, approximate: str = "none") -> Tensor:
    if choice("approximate", approximate, {"none": False, "tanh": True}):
        return 0.5 * x * (1 + P.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))
    return leaky_relu(x, act_type="gelu")


def _extreme(reduce: Callable[..., Tensor], end: int, x: Tensor, *axes: Any) -> Tensor:
    """Over no elements, it is the dtype's other `end`."""
    if x.size:
        return reduce(x, *axes)
    return P.full(P.reduce_sum(x, *axes).shape, extremes(x.dtype)[end], x.dtype)


def _log_sum_exp(x: Tensor, axes: Any, keepdims: bool) -> Tensor:
    x = P.widen(x)
    peak = _extreme(P.reduce_max, 0, x, axes, True)
    peak = P.stop_gradient(P.where(abs(peak) < math.inf, peak, 0))
    total = P.reduce_sum(P.exp(x - peak), axes, keepdims)
    return P.log(total) + peak.reshape(total.shape)


def _reduction(
    combine: Callable[..., Tensor],
    x: Tensor,
    axes: Any = None,
    *,
    keepdims: int = 1,
    noop_with_empty_axes: int = 0,
) -> Tensor:
    return combine(x, axes or (() if noop_with_empty_axes else None), keepdims).astype(x.dtype)


_REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "Sum": P.reduce_sum,
    "Mean": P.mean,
    "Max": partial(_extreme, P.reduce_max, 0),
    "Min": partial(_extreme, P.reduce_min, 1),
    "Prod": P.reduce_prod,
    "L1": lambda x, *rest: P.reduce_sum(abs(x), *rest),
    "L2": lambda x, *rest: P.sqrt(P.reduce_sum(P.widen(x) ** 2, *rest)),
    "SumSquare": lambda x, *rest: P.reduce_sum(x * x, *rest),
    "LogSum": lambda x, *rest: P.log(P.reduce_sum(x, *rest)),
    "LogSumExp": _log_sum_exp,
}
for _op_type, _formula in _REDUCTIONS.items():
    defines(f"Reduce{_op_type}", known=["axes"])(partial(_reduction, _formula))


def _position(
    find_first: Callable[..., Tensor],
    x: Tensor,
    *,
    axis: int = 0,
    keepdims: int = 1,
    select_last_index: int = 0,
) -> Tensor:
    if select_last_index:
        return x.shape[axis] - 1 - find_first(P.flip(x, [axis]), axis, keepdims)
    return find_first(x, axis, keepdims)


defines("ArgMax")(partial(_position, P.argmax))
defines("ArgMin")(partial(_position, P.argmin))


@defines("CumSum", known=["axis"])
def _cumulative_sum(x: Tensor, axis: Any, *, exclusive: int = 0, reverse: int = 0) -> Tensor:
    axis = P.normalize_axis(int(np.ravel(axis)[0]), x.ndim)
    flipped = [axis] * reverse
    x = P.pad(
        P.flip(x, flipped),
        [(exclusive * (a == axis), -exclusive * (a == axis)) for a in range(x.ndim)],
    )
    return P.flip(P.cumulative_sum(x, axis), flipped)


@defines("TopK", known=["k"])
def _top_k(x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Tensor]:
    """Unsorted results may come in any order, so also in this one."""
    count = min(int(np.ravel(k)[0]), x.shape[axis])
    order = argsort(x, axis, bool(largest), count).astype(INT64)
    return [P.take_along_axis(x, order, axis), order]


@defines("MatMul")
def _matmul(a: Tensor, b: Tensor) -> Tensor:
    product = P.matmul(a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b)
    return P.drop_axes(product, [-2] * (a.ndim == 1) + [-1] * (b.ndim == 1))


@defines("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
) -> Tensor:
    product = (P.swap_axes(a, -1, -2) if transA else a) @ (b.transpose() if transB else b) * alpha
    return product if c is None else product + c * beta


@defines("Einsum")
def _einsum(*operands: Tensor, equation: str) -> Tensor:
    return find("_npi_einsum")(*operands, num_args=len(operands), subscripts=equation)
