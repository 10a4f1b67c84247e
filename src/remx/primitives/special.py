"""Rare elementwise functions, which NumPy and SciPy compute."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from remx.graph import Primitive, Spec
from remx.graph.dtypes import FLOAT64, INT32
from remx.primitives.elementwise import Elementwise
from remx.primitives.movement import pad
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.views import flip, normalize_axis

gcd = Elementwise("gcd", np.gcd, None, None)
spacing = Elementwise("spacing", np.spacing, None, None)
_exponent = Elementwise(
    "exponent", lambda x: np.frexp(x)[1].astype(x.dtype), None, None, floating=True
)


def binary_exponent(x: Tensor) -> Tensor:
    return _exponent(x).astype(INT32)


def _bessel(order: int) -> Callable[[Tensor], Tensor]:
    def evaluate(x: Any) -> Any:
        from scipy import special

        function = (special.i0, special.i1)[order] if order < 2 else partial(special.iv, order)
        return function(x.astype(FLOAT64)).astype(x.dtype)

    def derivative(grad: Tensor, _: Tensor, x: Tensor) -> Tensor:
        return grad * (_bessel(abs(order - 1))(x) + _bessel(order + 1)(x)) / 2

    return Elementwise(f"bessel_i{order}", evaluate, derivative, None, floating=True)


bessel_i0 = _bessel(0)


@primitive
class Recurrence(Primitive):
    """`y[i] = factors[i] * y[i - 1] + terms[i]` along an axis, starting from zero."""

    axis: int

    def infer(self, factors: Spec, terms: Spec) -> Spec:
        return terms

    def evaluate(self, factors: Any, terms: Any) -> Any:
        a, y = (np.moveaxis(x, self.axis, 0).copy() for x in (factors, terms))
        span = 1
        while span < len(y):  # Each pass doubles how far back an element has looked.
            y[span:] += a[span:] * y[:-span]
            a[span:] = a[span:] * a[:-span]
            span *= 2
        return np.moveaxis(y, 0, self.axis)

    def gradient(self, grad: Tensor, y: Tensor, factors: Tensor, _: Tensor) -> Sequence[Any]:
        back = _backwards(factors, grad, self.axis)
        return back * _delayed(y, self.axis, 0), back


@primitive
class CumulativeProduct(Primitive):
    axis: int

    def infer(self, x: Spec) -> Spec:
        return x

    def evaluate(self, x: Any) -> Any:
        return np.cumprod(x, self.axis, x.dtype)

    def gradient(self, grad: Tensor, y: Tensor, x: Tensor) -> Sequence[Any]:
        return (_backwards(x, grad, self.axis) * _delayed(y, self.axis, 1),)


def _delayed(x: Tensor, axis: int, fill: int) -> Tensor:
    return pad(x, [(1, -1) if a == axis else (0, 0) for a in range(x.ndim)], fill)


def _backwards(factors: Tensor, terms: Tensor, axis: int) -> Tensor:
    """`y[i] = factors[i + 1] * y[i + 1] + terms[i]`, which divides by no factor: one may be 0."""
    operands = _delayed(flip(factors, [axis]), axis, 0), flip(terms, [axis])
    return flip(Tensor(Recurrence(axis), operands), [axis])


def cumulative_product(x: Tensor, axis: int) -> Tensor:
    return Tensor(CumulativeProduct(normalize_axis(axis, x.ndim)), (x,))
