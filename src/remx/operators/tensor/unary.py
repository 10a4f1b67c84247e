"""Functions of each element of one array."""

import math
from collections.abc import Callable

import remx.primitives as P
from remx.graph.dtypes import BOOL, extremes, is_float
from remx.operators.attributes import Scalar
from remx.operators.registry import operator
from remx.operators.solver import same_shape
from remx.operators.tensor.classic import with_sparse
from remx.primitives import Tensor, Value


def _unary(names: tuple[str, ...], function: Callable[[Tensor], Tensor], what: str) -> None:
    def body(data: Tensor) -> Tensor:
        return function(data).astype(data.dtype)

    operator(*names, constraints=same_shape, doc=f"Give, for each element, {what}.")(body)


def _round_half_down(x: Tensor) -> Tensor:
    if not is_float(x.dtype):
        return x
    below, above = P.floor(x), P.ceil(x)
    return P.where(x - below <= above - x, below, above)


def reciprocal(x: Tensor) -> Tensor:
    return 1 / (x if is_float(x.dtype) else P.widen(x))


def softsign(x: Tensor) -> Tensor:
    wide = P.widen(x)
    return wide / (1 + abs(wide))


_ROWS: tuple[tuple[str, Callable[[Tensor], Tensor], str], ...] = (
    ("abs", P.absolute, "its absolute value"),
    ("negative", P.negative, "its negation"),
    ("sign", P.sign, "-1, 0 or 1, as it is negative, zero or positive"),
    ("relu", P.relu, "the greater of it and zero"),
    ("sigmoid", P.sigmoid, "`1 / (1 + exp(-x))`"),
    ("square", lambda x: x * x, "its square"),
    ("sqrt", P.sqrt, "its square root"),
    ("rsqrt", lambda x: 1 / P.sqrt(P.widen(x)), "one over its square root"),
    ("cbrt", P.cbrt, "its cube root"),
    ("exp", P.exp, "e raised to it"),
    ("expm1", P.expm1, "`exp(x) - 1`, accurately near zero"),
    ("log", P.log, "its natural logarithm"),
    ("log2", P.log2, "its logarithm to base 2"),
    ("log10", P.log10, "its logarithm to base 10"),
    ("log1p", P.log1p, "`log(1 + x)`, accurately near zero"),
    ("sin", P.sin, "the sine of that many radians"),
    ("cos", P.cos, "the cosine of that many radians"),
    ("tan", P.tan, "the tangent of that many radians"),
    ("arcsin", P.arcsin, "the angle from -pi/2 to pi/2 that has it as sine"),
    ("arccos", P.arccos, "the angle from 0 to pi that has it as cosine"),
    ("arctan", P.arctan, "the angle from -pi/2 to pi/2 that has it as tangent"),
    ("sinh", P.sinh, "its hyperbolic sine"),
    ("cosh", P.cosh, "its hyperbolic cosine"),
    ("tanh", P.tanh, "its hyperbolic tangent"),
    ("arcsinh", P.arcsinh, "its inverse hyperbolic sine"),
    ("arccosh", P.arccosh, "its inverse hyperbolic cosine"),
    ("arctanh", P.arctanh, "its inverse hyperbolic tangent"),
    ("degrees", lambda x: P.widen(x) * (180 / math.pi), "that many radians in degrees"),
    ("radians", lambda x: P.widen(x) * (math.pi / 180), "that many degrees in radians"),
    ("floor", P.floor, "the greatest whole number not above it"),
    ("ceil", P.ceil, "the least whole number not below it"),
    ("trunc", P.trunc, "its whole part"),
    ("fix", P.trunc, "the next whole number towards zero"),
    ("round", P.round_half_away, "the nearest whole number; halves go away from zero"),
    ("rint", _round_half_down, "the nearest whole number; halves go down"),
)
OF_ONE_ARRAY = {name: (function, what) for name, function, what in _ROWS}
for _name, _function, _what in _ROWS:
    _unary(with_sparse(_name), _function, _what)

_unary(("reciprocal",), reciprocal, "one over it")
_unary(("rcbrt",), lambda x: 1 / P.cbrt(P.widen(x)), "one over its cube root")
_unary(("softsign",), softsign, "`x / (1 + abs(x))`")
_unary(("logical_not",), lambda x: P.equal(x, 0), "1 if it is zero, and otherwise 0")
_unary(("erf", "_npx_erf"), P.erf, "the error function of it")
_unary(("erfinv", "_npx_erfinv"), P.erfinv, "the inverse of the error function")
_unary((*with_sparse("gamma"), "_npx_gamma"), P.gamma, "the gamma function of it")
_unary((*with_sparse("gammaln"), "_npx_gammaln"), P.gammaln, "`log(abs(gamma(x)))`")


def representable(bound: Value, x: Tensor) -> Value:
    """A bound moved into the range of the dtype of `x`, where a cast would wrap it around."""
    if is_float(x.dtype) or x.dtype == BOOL:
        return bound
    low, high = extremes(x.dtype)
    if isinstance(bound, Tensor):
        return P.minimum(P.maximum(bound, low), high)
    return min(max(bound, low), high)


@operator(*with_sparse("clip"), "_npi_clip", constraints=same_shape)
def clip(data: Tensor, *, a_min: Scalar, a_max: Scalar) -> Tensor:
    """Move each element into the range from `a_min` to `a_max`; those moved get no gradient."""
    return P.minimum(P.maximum(data, representable(a_min, data)), representable(a_max, data))


@operator("hard_sigmoid", constraints=same_shape)
def hard_sigmoid(data: Tensor, *, alpha: float = 0.2, beta: float = 0.5) -> Tensor:
    """Give `alpha * data + beta`, kept between 0 and 1."""
    line = P.widen(data) * alpha + beta
    return P.minimum(1, P.maximum(0, line)).astype(data.dtype)


@operator("smooth_l1", "_npx_smooth_l1", constraints=same_shape)
def smooth_l1(data: Tensor, *, scalar: float = 1.0) -> Tensor:
    """Give `(scalar * x)**2 / 2` within `1 / scalar**2` of zero, continued by straight lines."""
    x, curvature = P.widen(data), scalar * scalar
    edge = 1 / curvature if curvature else math.inf
    return P.where(abs(x) > edge, abs(x) - edge / 2, x * x * (curvature / 2)).astype(data.dtype)


@operator("_contrib_quadratic", constraints=same_shape)
def quadratic(data: Tensor, *, a: float = 0.0, b: float = 0.0, c: float = 0.0) -> Tensor:
    """Give `a * data**2 + b * data + c`."""
    x = P.widen(data)
    return ((x * a + b) * x + c).astype(data.dtype)


@operator("_contrib_div_sqrt_dim", constraints=same_shape)
def div_sqrt_dim(data: Tensor) -> Tensor:
    """Divide by the square root of the size of the last axis."""
    x = P.widen(data)
    size = x.shape[P.normalize_axis(-1, x.ndim)]
    return (x * (1 / P.sqrt(P.constant(size, x.dtype)))).astype(data.dtype)
