"""LAPACK's factorisations, on the last two axes. Their gradients are primitives again."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Primitive, Spec
from remx.graph.dtypes import FLOAT32, FLOAT64
from remx.primitives.tensor import Tensor, primitive


def transposed(a: Tensor) -> Tensor:
    return P.swap_axes(a, -1, -2)


def above_diagonal(a: Tensor) -> Tensor:
    """How far each position of a matrix is to the right of the diagonal."""
    return P.positions(a.shape, -1) - P.positions(a.shape, -2)


def triangle(a: Tensor, lower: bool) -> Tensor:
    return P.where(above_diagonal(a) <= 0 if lower else above_diagonal(a) >= 0, a, 0)


def identity_like(a: Tensor) -> Tensor:
    return P.broadcast_to(P.equal(above_diagonal(a), 0).astype(a.dtype), a.shape)


def mirror_lower(a: Tensor) -> Tensor:
    return P.where(above_diagonal(a) <= 0, a, transposed(a))


def or_zeros(grads: Sequence[Tensor | None], results: Sequence[Tensor]) -> list[Tensor]:
    return [P.zeros_like(result) if g is None else g for g, result in zip(grads, results)]


def matrices(a: Spec, square: bool = True) -> Spec:
    if a.dtype not in (FLOAT32, FLOAT64):
        raise MXNetTypeError(f"matrices must be float32 or float64, not {a.dtype}")
    if len(a.shape) < 2 or (square and a.shape[-1] != a.shape[-2]):
        raise ShapeError(f"shape {a.shape} does not end in a {'square ' * square}matrix")
    return a


@contextmanager
def failing_as(message: str) -> Iterator[None]:
    try:
        yield
    except np.linalg.LinAlgError:
        raise MXNetValueError(message) from None


@primitive
class Cholesky(Primitive):
    """The lower factor of a symmetric matrix, of which only the lower triangle is read."""

    def infer(self, a: Spec) -> Spec:
        return matrices(a)

    def evaluate(self, a: Any) -> Any:
        with failing_as("the Cholesky factorisation failed: a matrix is not positive definite"):
            return np.linalg.cholesky(a)

    def gradient(self, grad: Tensor, factor: Tensor, a: Tensor) -> Sequence[Any]:
        upper = transposed(factor)
        half = solve_triangular(upper, mirror_lower(upper @ triangle(grad, True)), lower=False)
        return (0.5 * solve_triangular(upper, transposed(half), lower=False),)


@primitive
class SolveTriangular(Primitive):
    """The `x` of `a @ x = b`, reading one triangle of `a`. A zero pivot gives infinities."""

    is_lower: bool

    def infer(self, a: Spec, b: Spec) -> Spec:
        if matrices(a).shape[:-1] != b.shape[:-1]:
            raise ShapeError(f"shapes {a.shape} and {b.shape} do not make a system of equations")
        return b

    def evaluate(self, a: Any, b: Any) -> Any:
        x, size = np.array(b, order="C"), a.shape[-1]
        if not x.size:
            return x
        if a.size > size**3:  # More matrices than rows: loop over the rows, in all at once.
            for row in range(size) if self.is_lower else reversed(range(size)):
                done = slice(row) if self.is_lower else slice(row + 1, None)
                x[..., row, :] -= (a[..., row, None, done] @ x[..., done, :])[..., 0, :]
                x[..., row, :] /= a[..., row, row, None]
            return x
        from scipy.linalg import get_blas_funcs

        solve = get_blas_funcs("trsm", dtype=a.dtype)
        for index in np.ndindex(a.shape[:-2]):  # Transposed, the matrices are in Fortran's order.
            x[index] = solve(1, a[index].T, x[index].T, side=1, lower=not self.is_lower).T
        return x

    def gradient(self, grad: Tensor, x: Tensor, a: Tensor, b: Tensor) -> Sequence[Any]:
        back = solve_triangular(transposed(a), grad, not self.is_lower)
        return triangle(-(back @ transposed(x)), self.is_lower), back


@primitive
class Inverse(Primitive):
    def infer(self, a: Spec) -> Spec:
        return matrices(a)

    def evaluate(self, a: Any) -> Any:
        with failing_as("a matrix is singular, so it has no inverse"):
            return np.linalg.inv(a)

    def gradient(self, grad: Tensor, result: Tensor, a: Tensor) -> Sequence[Any]:
        return (-(transposed(result) @ grad @ transposed(result)),)


@primitive
class Determinant(Primitive):
    def infer(self, a: Spec) -> Spec:
        return Spec(matrices(a).shape[:-2], a.dtype)

    def evaluate(self, a: Any) -> Any:
        return np.asarray(np.linalg.det(a))

    def gradient(self, grad: Tensor, _: Tensor, a: Tensor) -> Sequence[Any]:
        return (grad[..., None, None] * Tensor(Cofactors(), (a,)),)


@primitive
class Cofactors(Primitive):
    """The gradient of the determinant, which a singular matrix has too."""

    def infer(self, a: Spec) -> Spec:
        return a

    def evaluate(self, a: Any) -> Any:
        try:
            return np.linalg.det(a)[..., None, None] * np.linalg.inv(a).swapaxes(-1, -2)
        except np.linalg.LinAlgError:
            with failing_as("the singular values of a matrix did not converge"):
                left, values, right = np.linalg.svd(a)
        others = np.where(np.eye(a.shape[-1], dtype=bool), 1, values[..., None, :]).prod(-1)
        sign = np.sign(np.linalg.det(left @ right))[..., None, None]
        return (sign * left * others[..., None, :] @ right).astype(a.dtype)

    def gradient(self, grad: Tensor, result: Tensor, a: Tensor) -> Sequence[Any]:
        back = transposed(inverse(a))
        trace = P.reduce_sum(grad * result, (-1, -2), keepdims=True)
        return (trace * back - back @ transposed(grad) @ result,)


@primitive
class LogDeterminant(Primitive):
    """The determinant's sign, and the logarithm of its magnitude."""

    def infer(self, a: Spec) -> list[Spec]:
        return [Spec(matrices(a).shape[:-2], a.dtype)] * 2

    def evaluate(self, a: Any) -> Any:
        return tuple(map(np.asarray, np.linalg.slogdet(a)))

    def gradient(self, grads: Sequence[Any], results: Sequence[Tensor], a: Tensor) -> Sequence[Any]:
        if grads[1] is None:
            return (None,)
        singular = P.equal(results[0], 0)[..., None, None]  # Such a matrix gets no gradient.
        back = transposed(inverse(P.where(singular, identity_like(a), a)))
        return (P.where(singular, 0, grads[1][..., None, None] * back),)


@primitive
class SymmetricEigen(Primitive):
    """Ascending eigenvalues, and eigenvectors as columns whose largest entry is positive."""

    def infer(self, a: Spec) -> list[Spec]:
        return [Spec(matrices(a).shape[:-1], a.dtype), a]

    def evaluate(self, a: Any) -> Any:
        with failing_as("the eigenvalues of a matrix did not converge"):
            values, vectors = np.linalg.eigh(a)
        if vectors.size:
            largest = np.take_along_axis(vectors, abs(vectors).argmax(-2, keepdims=True), -2)
            vectors *= np.sign(largest)
        return values, vectors

    def gradient(self, grads: Sequence[Any], results: Sequence[Tensor], a: Tensor) -> Sequence[Any]:
        (values, vectors), (of_values, of_vectors) = results, or_zeros(grads, results)
        gaps, turns = values[..., None, :] - values[..., None], transposed(vectors) @ of_vectors
        tied = P.equal(gaps, 0)
        mixing = P.where(tied, 0, (turns - transposed(turns)) / P.where(tied, 1, 2 * gaps))
        middle = P.where(P.equal(above_diagonal(a), 0), of_values[..., None], mixing)
        return (vectors @ middle @ transposed(vectors),)


@primitive
class QR(Primitive):
    """Orthonormal columns and a square upper factor, of a matrix that is no wider than tall."""

    def infer(self, a: Spec) -> list[Spec]:
        *batch, _, columns = matrices(a, square=False).shape
        return [a, Spec((*batch, columns, columns), a.dtype)]

    def evaluate(self, a: Any) -> Any:
        with failing_as("the QR factorisation of a matrix failed"):
            return tuple(np.linalg.qr(a))

    def gradient(self, grads: Sequence[Any], results: Sequence[Tensor], a: Tensor) -> Sequence[Any]:
        (q, r), (of_q, of_r) = results, or_zeros(grads, results)
        middle = mirror_lower(r @ transposed(triangle(of_r, False)) - transposed(of_q) @ q)
        return (transposed(solve_triangular(r, transposed(of_q + q @ middle), lower=False)),)


def cholesky(a: Tensor) -> Tensor:
    return Tensor(Cholesky(), (a,))


def solve_triangular(a: Tensor, b: Tensor, lower: bool) -> Tensor:
    return Tensor(SolveTriangular(lower), P.unify(a, b))


def inverse(a: Tensor) -> Tensor:
    return Tensor(Inverse(), (a,))


def determinant(a: Tensor) -> Tensor:
    return Tensor(Determinant(), (a,))


def log_determinant(a: Tensor) -> tuple[Tensor, ...]:
    return P.results(Tensor(LogDeterminant(), (a,)))


def symmetric_eigen(a: Tensor) -> tuple[Tensor, ...]:
    return P.results(Tensor(SymmetricEigen(), (a,)))


def qr(a: Tensor) -> tuple[Tensor, ...]:
    return P.results(Tensor(QR(), (a,)))
