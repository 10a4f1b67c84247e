"""Polynomials, as vectors of coefficients with the highest power first.

All but `polyval` and `vander` read the lengths of their arguments.
"""

from typing import Any

import numpy as onp

from mxnet.numpy import linalg
from mxnet.numpy._arguments import operands
from mxnet.numpy._dispatch import call, generated, operand
from mxnet.numpy._products import convolve, outer
from mxnet.numpy._shapes import concatenate, pad, ravel
from mxnet.numpy._sorting import trim_zeros
from remx.errors import MXNetValueError, ShapeError

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots", "vander",
]  # fmt: skip

vander = generated("vander", "_npi_vander")


def polyval(p: Any, x: Any) -> Any:
    """The values of the polynomial `p` at `x`."""
    return call("_npi_polyval", *operands(p, x))


def _vectors(*polynomials: Any) -> list[Any]:
    arrays = operands(*polynomials)
    if any(x.ndim > 1 for x in arrays):
        raise ShapeError("the coefficients of a polynomial must be a vector")
    return [ravel(x) for x in arrays]


def _padded(p: Any, before: int, after: int = 0) -> Any:
    return pad(p, ((before, after),), "constant")


def _aligned(a: Any, b: Any) -> list[Any]:
    a, b = _vectors(a, b)
    return [_padded(p, max(a.size, b.size) - p.size) for p in (a, b)]


def _trimmed(p: Any) -> Any:
    """Without leading zeros, but for the constant term."""
    return concatenate([trim_zeros(p[:-1], "f"), p[-1:]])


def polyadd(a1: Any, a2: Any) -> Any:
    """The sum of two polynomials."""
    a, b = _aligned(a1, a2)
    return a + b


def polysub(a1: Any, a2: Any) -> Any:
    """The difference of two polynomials."""
    a, b = _aligned(a1, a2)
    return a - b


def polymul(a1: Any, a2: Any) -> Any:
    """The product of two polynomials."""
    return convolve(*map(_trimmed, _vectors(a1, a2)))


def polydiv(u: Any, v: Any) -> tuple[Any, Any]:
    """The quotient and the remainder. Leading terms of the remainder up to 1e-8 are dropped."""
    rest, v = (p * 1.0 for p in _vectors(u, v))
    terms = []
    while rest.size >= v.size:
        terms.append(rest[:1] / v[0])
        rest = (rest - _padded(terms[-1] * v, 0, rest.size - v.size))[1:]
    rest = _padded(rest, 1)
    significant = _trimmed(rest * (abs(rest) > 1e-8))
    return concatenate(terms) if terms else rest[:1], rest[rest.size - significant.size :]


def _times(m: int) -> range:
    if m < 0:
        raise MXNetValueError(f"m is {m}; it must not be negative")
    return range(m)


def polyder(p: Any, m: int = 1) -> Any:
    """The `m`th derivative."""
    (p,) = _vectors(p)
    for _ in _times(m):
        p = p[:-1] * onp.arange(p.size - 1, 0, -1)
    return p


def polyint(p: Any, m: int = 1, k: Any = None) -> Any:
    """The `m`th antiderivative, with the constants of integration `k`: one, or one for each."""
    p, constants = _vectors(p, 0 if k is None else k)
    if constants.size != 1 and constants.size < m:
        raise MXNetValueError(f"k must hold one constant, or {m}")
    for step in _times(m):
        p = concatenate([p / onp.arange(p.size, 0, -1), constants[step % constants.size :][:1]])
    return p


def poly(seq_of_zeros: Any) -> Any:
    """The polynomial with these roots and a leading 1, or the characteristic one of a matrix."""
    zeros = operand(seq_of_zeros) * 1.0
    if zeros.ndim == 2:  # Faddeev and LeVerrier's recurrence needs no complex eigenvalues.
        matrix = zeros.astype("float64")
        identity = linalg.matrix_power(matrix, 0)
        terms, power = [operand(onp.ones(1))], identity
        for degree in range(1, matrix.shape[0] + 1):
            power = matrix @ power
            terms.append(ravel(power.trace() / -degree))
            power = power + terms[-1] * identity
        return concatenate(terms).astype(zeros.dtype)
    (zeros,) = _vectors(zeros)
    p = operand(onp.ones(1, zeros.dtype))
    for number in range(zeros.size):
        p = _padded(p, 0, 1) - zeros[number] * _padded(p, 1)
    return p


def roots(p: Any) -> Any:
    """The roots, which must be real."""
    whole = trim_zeros(_vectors(p)[0] * 1.0, "f")
    p = trim_zeros(whole)
    found = p[:0]
    if p.size > 1:
        shift = onp.eye(p.size - 2, p.size - 1, dtype=p.dtype)
        found = linalg.eigvals(concatenate([(-p[1:] / p[0])[None], operand(shift)]))
    return _padded(found, 0, whole.size - p.size)


def polyfit(
    x: Any, y: Any, deg: int, rcond: float | None = None, full: bool = False, w: Any = None,
    cov: bool | str = False,
) -> Any:  # fmt: skip
    """The polynomial of degree `deg` that fits the points best, with errors weighted by `w`.

    `full` adds the results of `linalg.lstsq` and `rcond`; `cov` adds the coefficients' covariance.
    """
    x, y = (each * 1.0 for each in operands(x, y))
    dtype, count = onp.result_type(x.dtype, y.dtype), len(_times(int(deg))) + 1
    rcond = x.size * float(onp.finfo(x.dtype).eps) if rcond is None else rcond
    powers, targets = vander(x.astype("float64"), count), y.astype("float64")
    if w is not None:
        w = operands(w, powers)[0]
        powers, targets = powers * w[:, None], (targets.T * w).T
    scale = linalg.norm(powers, axis=0)  # Columns of one length make a better conditioned system.
    powers = powers / scale
    scaled, residuals, rank, singular = linalg.lstsq(powers, targets, rcond)
    p = (scaled.T / scale).T.astype(dtype)
    if full:
        return p, residuals.astype(dtype), rank, singular.astype(dtype), rcond
    if not cov:
        return p
    if cov != "unscaled" and x.size <= count:
        raise MXNetValueError("a covariance needs more points than coefficients")
    spread = linalg.inv(powers.T @ powers) / outer(scale, scale)
    spread = spread if y.ndim == 1 else spread[..., None]
    return p, (spread if cov == "unscaled" else spread * residuals / (x.size - count)).astype(dtype)
