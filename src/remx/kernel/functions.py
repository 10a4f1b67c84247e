"""Transcendental functions as branch-free expressions, which vectorise.

Each is within a few units in the last place, and keeps NaN, infinities and signed zeros. They
bear the names of the C library's, which is called one lane at a time where there is no formula.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache, wraps

import numpy as np

from remx.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, DType
from remx.kernel.expr import Expr, call, fma, maximum, minimum, rarely, select

# ln 2 in two parts; the first times any exponent is exact.
_LN2 = {
    FLOAT32: (0.693359375, -2.12194440e-4),
    FLOAT64: (6.93147180369123816490e-01, 1.90821492927058770002e-10),
}


def _integer(dtype: DType) -> DType:
    return INT32 if dtype == FLOAT32 else INT64


def _polynomial(x: Expr, coefficients: Sequence[float]) -> Expr:
    """Horner's rule, from the constant coefficient up."""
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total


@cache
def _fit(function: Callable[[float], float], low: float, high: float, degree: int) -> list[float]:
    """The polynomial through Chebyshev's nodes, whose error is close to the least possible."""
    angles = (np.arange(degree + 1) + 0.5) * np.pi / (degree + 1)
    nodes = (low + high) / 2 + (high - low) / 2 * np.cos(angles)
    solution = np.linalg.solve(np.vander(nodes, increasing=True), [function(x) for x in nodes])
    return solution.astype(FLOAT32).tolist()


def _single_precision(formula: Callable[..., Expr]) -> Callable[..., Expr]:
    """Use a formula for float32, and the C library's function of that name for float64."""

    @wraps(formula)
    def function(*args: Expr) -> Expr:
        return formula(*args) if args[0].dtype == FLOAT32 else call(formula.__name__, *args)

    return function


def _in_double_precision(formula: Callable[..., Expr]) -> Callable[..., Expr]:
    """As `_single_precision`, for a plain formula that float64 makes accurate enough."""

    @wraps(formula)
    def function(*args: Expr) -> Expr:
        return formula(*(x.cast(FLOAT64) for x in args)).cast(FLOAT32)

    return _single_precision(function)


def _exp_remainder(r: float) -> float:
    return sum(r**k / math.factorial(k + 2) for k in range(12))


def _reduce_exponent(x: Expr, extra: int = 0) -> tuple[Expr, Expr]:
    """With `exp(x) = 2**n * (1 + e)`: an integer that ends in `n + extra`, biased, and `e`."""
    info = np.finfo(x.dtype)
    # Adding this leaves the nearest integer in the last bits.
    shift = 1.5 * 2.0**info.nmant + info.maxexp - 1 + extra
    shifted = fma(x, 1 / math.log(2), shift)
    n = shifted - shift
    high, low = _LN2[x.dtype]
    r = fma(n, -low, fma(n, -high, x))
    if x.dtype == FLOAT32:
        tail = _fit(_exp_remainder, -0.35, 0.35, 4)
    else:
        tail = [1 / math.factorial(k) for k in range(2, 14)]
    return shifted.bits_as(np.dtype(f"u{x.dtype.itemsize}")), fma(r * r, _polynomial(r, tail), r)


def _power_of_two(biased: Expr, dtype: DType) -> Expr:
    return (biased << np.finfo(dtype).nmant).bits_as(dtype)


def _underflows(x: Expr) -> Expr:
    info = np.finfo(x.dtype)
    return x < math.log(2) * (info.minexp - info.nmant - 1)


def exp(x: Expr) -> Expr:
    info = np.finfo(x.dtype)
    highest = math.log(2) * (info.maxexp + 1)
    # Arithmetic on subnormal numbers is slow, so what underflows is computed as exp(0).
    underflows = _underflows(x)
    n, e = _reduce_exponent(minimum(select(underflows, 0, x), highest), extra=info.maxexp - 1)
    half = n >> 1  # Two factors reach both the subnormal numbers and infinity.
    first = _power_of_two(half, x.dtype)
    return select(underflows, 0, fma(e, first, first) * _power_of_two(n - half, x.dtype))


def exp_of_nonpositive(x: Expr) -> Expr:
    """The same bits as `exp`. With no overflow to allow for, its second factor is a constant."""
    underflows = _underflows(x)
    n, e = _reduce_exponent(select(underflows, 0, x), extra=64)
    scale = _power_of_two(n, x.dtype)
    return select(underflows, 0, fma(e, scale, scale) * 2.0**-64)


def _bounded_expm1(x: Expr) -> Expr:
    """`exp(x) - 1` for arguments between -50 and 50."""
    n, e = _reduce_exponent(x)
    scale = _power_of_two(n, x.dtype)
    return fma(e, scale, scale - 1)


def expm1(x: Expr) -> Expr:
    return select(x > 40, exp(x), _bounded_expm1(maximum(x, -40)).apply("copysign", x))


def tanh(x: Expr) -> Expr:
    grown = _bounded_expm1(minimum(abs(x), 20) * 2)
    return (grown / (grown + 2)).apply("copysign", x)


def sigmoid(x: Expr) -> Expr:
    """`exp(-x)` need not be subnormal here, and may overflow a little early: one factor will do."""
    highest = math.log(2) * np.finfo(x.dtype).maxexp
    n, e = _reduce_exponent(minimum(maximum(-x, -50), highest))
    return 1 / fma(e + 1, _power_of_two(n, x.dtype), 1)


def log(x: Expr) -> Expr:
    info, bits = np.finfo(x.dtype), _integer(x.dtype)
    subnormal = x < float(info.tiny)
    normal = select(subnormal, x * 2.0**info.nmant, x).bits_as(bits)
    exponent = (normal - int(np.array(math.sqrt(0.5), x.dtype).view(bits))) >> info.nmant
    f = (normal - (exponent << info.nmant)).bits_as(x.dtype) - 1
    n = exponent.cast(INT32).cast(x.dtype) - select(subnormal, x.like(info.nmant), 0)
    s = f / (f + 2)  # log(1 + f) = 2 atanh(s) = f - s (f - series).
    terms = range(1, 5 if x.dtype == FLOAT32 else 11)
    series = s * s * _polynomial(s * s, [2 / (2 * k + 1) for k in terms])
    high, low = _LN2[x.dtype]
    finite = fma(n, high, fma(n, low, fma(s, series - f, f)))
    not_positive = select(x.equals(0), x.like(-math.inf), math.nan)
    return select(x > 0, select(x < math.inf, finite, x), not_positive)


def log1p(x: Expr) -> Expr:
    rounded = x + 1
    corrected = log(rounded) * (x / (rounded - 1))
    return select(rounded.equals(1) | x.equals(math.inf), x, corrected)


def softplus(x: Expr) -> Expr:
    return maximum(x, 0) + log1p(exp(-abs(x)))


@cache
def _log_erfc_over_x() -> list[float]:
    """A polynomial up to 4, weighted by how much an error in it changes `erf`."""
    x = 2 - 2 * np.cos(np.linspace(0, np.pi, 200)[1:])
    rest = np.array([math.erfc(each) for each in x])
    fitted = np.polynomial.polynomial.polyfit(x, np.log(rest) / x, 7, w=x * rest / (1 - rest))
    return fitted.astype(FLOAT32).tolist()


@_single_precision
def erf(x: Expr) -> Expr:
    size = minimum(abs(x), 4)
    return _bounded_expm1(size * _polynomial(size, _log_erfc_over_x())).apply("copysign", x)


def _erfinv_over_x(w: float) -> float:
    """`w` is `-log(1 - x**2)`."""
    from statistics import NormalDist

    x = math.sqrt(-math.expm1(-w))
    return -NormalDist().inv_cdf(math.exp(-w) / (1 + x) / 2) / math.sqrt(2) / x


def _erfinv_centre(offset: float) -> float:
    return _erfinv_over_x(offset + 2.5)


def _erfinv_tail(offset: float) -> float:
    return _erfinv_over_x((offset + 3.1) ** 2)


def erfinv(x: Expr) -> Expr:
    """For float32, by the change of variable in Giles, "Approximating the erfinv function"."""
    w = -log((1 - x) * (1 + x))
    centre = _polynomial(w - 2.5, _fit(_erfinv_centre, -2.5, 2.5, 9))
    tail = _polynomial(w.apply("sqrt") - 3.1, _fit(_erfinv_tail, -0.9, 0.9, 9))
    return x * select(w < 5, centre, select(w < math.inf, tail, w))


@_in_double_precision
def log2(x: Expr) -> Expr:
    return log(x) * (1 / math.log(2))


@_in_double_precision
def log10(x: Expr) -> Expr:
    return log(x) * (1 / math.log(10))


@_in_double_precision
def cbrt(x: Expr) -> Expr:
    return exp(log(abs(x)) * (1 / 3)).apply("copysign", x)


@_in_double_precision
def hypot(a: Expr, b: Expr) -> Expr:
    infinite = abs(a).equals(math.inf) | abs(b).equals(math.inf)
    return select(infinite, math.inf, fma(a, a, b * b).apply("sqrt"))


@_in_double_precision
def pow(base: Expr, exponent: Expr) -> Expr:
    whole, half = exponent.apply("rint").equals(exponent), exponent * 0.5
    size = exp(exponent * log(abs(base)))
    signed = select(whole & ~half.apply("rint").equals(half), size.apply("copysign", base), size)
    return rarely(size.is_nan() | ((base < 0) & ~whole), signed, "pow", base, exponent)


@_in_double_precision
def fmod(a: Expr, b: Expr) -> Expr:
    quotient = (a / b).apply("trunc")
    exact = (abs(quotient) < 2**24) & (abs(b) < math.inf)
    return rarely(~exact, fma(-quotient, b, a).apply("copysign", a), "fmod", a, b)


@_single_precision
def sinh(x: Expr) -> Expr:
    half = _bounded_expm1(minimum(abs(x), 96) * 0.5)  # sinh(2h) = 2 sinh(h) cosh(h).
    inverse = 1 / (half + 1)
    return (fma(half, inverse, half) * 0.5 * (half + 1 + inverse)).apply("copysign", x)


@_single_precision
def cosh(x: Expr) -> Expr:
    root = exp(abs(x) * 0.5)
    half = root * 0.5 * root
    return half + 0.25 / half


@_in_double_precision
def asinh(x: Expr) -> Expr:
    size = abs(x)
    large = log(size + fma(size, size, 1).apply("sqrt"))
    return select(size < 1e-4, x, large.apply("copysign", x))


@_in_double_precision
def acosh(x: Expr) -> Expr:
    return select(x < 1, math.nan, log(x + fma(x, x, -1).apply("sqrt")))


@_single_precision
def atanh(x: Expr) -> Expr:
    size = abs(x)
    return (log1p((size + size) / (1 - size)) * 0.5).apply("copysign", x)


def _quarter_turns(x: Expr) -> tuple[Expr, Expr, Expr]:
    """The multiple of a right angle nearest to `x`, and the sine and the cosine of the rest."""
    wide = x.cast(FLOAT64)
    turns = (wide * (2 / math.pi)).apply("rint")
    rest = fma(turns, -6.123233995736766e-17, fma(turns, -math.pi / 2, wide)).cast(FLOAT32)
    square = rest * rest
    odd = _polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in range(1, 5)])
    cosine = _polynomial(square, [(-1) ** k / math.factorial(2 * k) for k in range(6)])
    return turns.cast(INT32), select(x.equals(0), x, fma(rest * square, odd, rest)), cosine


def _wave(x: Expr, name: str, lead: int) -> Expr:
    turns, sine, cosine = _quarter_turns(x)
    value = select(((turns + lead) & 1).equals(0), sine, cosine)
    return rarely(~(abs(x) < 1e9), select(((turns + lead) & 2).equals(0), value, -value), name, x)


@_single_precision
def sin(x: Expr) -> Expr:
    return _wave(x, "sin", 0)


@_single_precision
def cos(x: Expr) -> Expr:
    return _wave(x, "cos", 1)


@_single_precision
def tan(x: Expr) -> Expr:
    turns, sine, cosine = _quarter_turns(x)
    even = (turns & 1).equals(0)
    return rarely(
        ~(abs(x) < 1e9), select(even, sine, -cosine) / select(even, cosine, sine), "tan", x
    )


def _atan_remainder(square: float) -> float:
    root = math.sqrt(square)
    return (math.atan(root) / root - 1) / square


def _angle(rise: Expr, run: Expr) -> Expr:
    """Of a point in the first quadrant, other than the origin."""
    steep = rise > run
    slope = select(steep, run, rise) / select(steep, rise, run)
    square = slope * slope
    angle = fma(slope * square, _polynomial(square, _fit(_atan_remainder, 0.0, 1.0, 8)), slope)
    return select(steep, math.pi / 2 - angle, angle)


@_single_precision
def atan(x: Expr) -> Expr:
    return _angle(abs(x), x.like(1)).apply("copysign", x)


@_single_precision
def atan2(rise: Expr, run: Expr) -> Expr:
    angle = _angle(abs(rise), abs(run))
    usual = select(run < 0, math.pi - angle, angle).apply("copysign", rise)
    return rarely(usual.is_nan(), usual, "atan2", rise, run)


@_single_precision
def asin(x: Expr) -> Expr:
    return _angle(abs(x), ((1 - x) * (1 + x)).apply("sqrt")).apply("copysign", x)


@_single_precision
def acos(x: Expr) -> Expr:
    angle = _angle(((1 - x) * (1 + x)).apply("sqrt"), abs(x))
    return select(x < 0, math.pi - angle, angle)
