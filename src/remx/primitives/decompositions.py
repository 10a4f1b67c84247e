"""LAPACK's routines for general matrices: solving, singular values and eigenvalues."""

from collections.abc import Sequence
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Primitive, Spec
from remx.primitives.linalg import (
    above_diagonal,
    failing_as,
    matrices,
    or_zeros,
    transposed,
)
from remx.primitives.tensor import Tensor, primitive


def over(numerator: Tensor, denominator: Tensor) -> Tensor:
    """A quotient that is 0, with no gradient, where the denominator is 0."""
    absent = P.equal(denominator, 0)
    return P.where(absent, 0, numerator / P.where(absent, 1, denominator))


def _on_diagonal(vectors: Tensor, elsewhere: Tensor) -> Tensor:
    return P.where(P.equal(above_diagonal(elsewhere), 0), vectors[..., None], elsewhere)


def _svd(a: Any, **options: Any) -> Any:
    if not np.isfinite(a).all():  # LAPACK may never return from an infinity.
        raise MXNetValueError("a matrix with NaN or an infinity has no singular values")
    with failing_as("the singular values of a matrix did not converge"):
        return np.linalg.svd(a, **options)


@primitive
class Solve(Primitive):
    """The `x` of `a @ x = b`."""

    def infer(self, a: Spec, b: Spec) -> Spec:
        if matrices(a).shape[:-1] != b.shape[:-1]:
            raise ShapeError(f"shapes {a.shape} and {b.shape} do not make a system of equations")
        return b

    def evaluate(self, a: Any, b: Any) -> Any:
        with failing_as("a matrix is singular, so the equations have no single solution"):
            return np.linalg.solve(a, b)

    def gradient(self, grad: Tensor, x: Tensor, a: Tensor, b: Tensor) -> Sequence[Any]:
        back = solve(transposed(a), grad)
        return -(back @ transposed(x)), back


@primitive
class SingularValues(Primitive):
    """The middle result of `SVD`, which is cheaper alone."""

    def infer(self, a: Spec) -> Spec:
        return SVD().infer(a)[1]

    def evaluate(self, a: Any) -> Any:
        return _svd(a, compute_uv=False)

    def gradient(self, grad: Tensor, _: Tensor, a: Tensor) -> Sequence[Any]:
        left, _, right = svd(a)
        return ((left * grad[..., None, :]) @ right,)


@primitive
class SVD(Primitive):
    """Orthonormal columns, descending singular values and orthonormal rows, as few as can be."""

    def infer(self, a: Spec) -> list[Spec]:
        *batch, rows, columns = matrices(a, square=False).shape
        count = min(rows, columns)
        ends = (rows, count), (count,), (count, columns)
        return [Spec((*batch, *end), a.dtype) for end in ends]

    def evaluate(self, a: Any) -> Any:
        return tuple(_svd(a, full_matrices=False))

    def gradient(self, grads: Sequence[Any], results: Sequence[Tensor], a: Tensor) -> Sequence[Any]:
        (left, values, right), (of_left, of_values, of_right) = results, or_zeros(grads, results)
        by_row, by_column = values[..., None], values[..., None, :]
        left_turns, right_turns = transposed(left) @ of_left, right @ transposed(of_right)
        u, v = (turns - transposed(turns) for turns in (left_turns, right_turns))
        mixing = 0.5 * (over(u + v, by_column - by_row) + over(u - v, by_column + by_row))
        inner = _on_diagonal(of_values, mixing) @ right
        if a.shape[-1] > a.shape[-2]:
            inner += over(of_right - transposed(right_turns) @ right, by_row)
        if a.shape[-2] > a.shape[-1]:
            return (left @ inner + over(of_left - left @ left_turns, by_column) @ right,)
        return (left @ inner,)


@primitive
class Eigen(Primitive):
    """Eigenvalues, which must be real, and eigenvectors as columns of length 1."""

    def infer(self, a: Spec) -> list[Spec]:
        return [Spec(matrices(a).shape[:-1], a.dtype), a]

    def evaluate(self, a: Any) -> Any:
        with failing_as("the eigenvalues of a matrix did not converge"):
            values, vectors = np.linalg.eig(a)
        # Rounding splits a double eigenvalue by about the root of the precision.
        noise = np.sqrt(np.finfo(a.dtype).eps) * abs(values).max(-1, keepdims=True, initial=0)
        if (abs(values.imag) > noise).any():
            raise MXNetValueError("a matrix has complex eigenvalues, which no dtype here can hold")
        vectors = vectors.real + vectors.imag
        return values.real.copy(), vectors / np.linalg.norm(vectors, axis=-2, keepdims=True)

    def gradient(self, grads: Sequence[Any], results: Sequence[Tensor], a: Tensor) -> Sequence[Any]:
        (values, vectors), (of_values, of_vectors) = results, or_zeros(grads, results)
        stretch = P.reduce_sum(vectors * of_vectors, -2, keepdims=True)
        turns = transposed(vectors) @ (of_vectors - vectors * stretch)
        middle = _on_diagonal(of_values, over(turns, values[..., None, :] - values[..., None]))
        return (solve(transposed(vectors), middle @ transposed(vectors)),)


def solve(a: Tensor, b: Tensor) -> Tensor:
    return Tensor(Solve(), P.unify(a, b))


def singular_values(a: Tensor) -> Tensor:
    return Tensor(SingularValues(), (a,))


def svd(a: Tensor) -> tuple[Tensor, ...]:
    return P.results(Tensor(SVD(), (a,)))


def eigen(a: Tensor) -> tuple[Tensor, ...]:
    return P.results(Tensor(Eigen(), (a,)))
