"""Factorisations, inverses and determinants of float32 and float64 matrices."""

from remx.errors import ShapeError
from remx.operators.linalg.shapes import square, square_to_square
from remx.operators.registry import operator
from remx.operators.tensor.classic import classic
from remx.primitives import Tensor, linalg
from remx.primitives.linalg import transposed

_TWO = ("output0", "output1")


@operator("_linalg_potrf", "linalg_potrf", constraints=square_to_square)
def potrf(A: Tensor, *, lower: bool = True) -> Tensor:
    """The Cholesky factor of a positive definite matrix: `A = L @ L.T`, or `A = U.T @ U`."""
    return linalg.cholesky(A) if lower else transposed(linalg.cholesky(transposed(A)))


@operator("_linalg_potri", "linalg_potri", constraints=square_to_square)
def potri(A: Tensor, *, lower: bool = True) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `A`."""
    undone = linalg.solve_triangular(A if lower else transposed(A), linalg.identity_like(A), True)
    return transposed(undone) @ undone


@operator("_linalg_gelqf", "linalg_gelqf", outputs=_TWO)
def gelqf(A: Tensor) -> tuple[Tensor, Tensor]:
    """`Q` with orthonormal rows and a lower triangular `L`, such that `A = L @ Q`."""
    if A.ndim < 2 or A.shape[-2] > A.shape[-1]:
        raise ShapeError(f"A has shape {A.shape}, expected matrices with no more rows than columns")
    q, r = linalg.qr(transposed(A))
    return transposed(q), transposed(r)


@operator("_linalg_syevd", outputs=_TWO, constraints=square_to_square)
def syevd(A: Tensor) -> tuple[Tensor, Tensor]:
    """The eigenvectors of a symmetric matrix as rows, and its eigenvalues in ascending order."""
    values, vectors = linalg.symmetric_eigen(A)
    return transposed(vectors), values


@operator("_linalg_inverse", "_npi_inv", "linalg_inverse", constraints=square_to_square)
def inverse(A: Tensor) -> Tensor:
    """The inverse of each matrix. A singular one is an error."""
    return linalg.inverse(A)


@operator("_linalg_det", "_npi_det", "linalg_det", outputs=("output0",), constraints=square)
def det(A: Tensor) -> Tensor:
    """The determinant of each matrix."""
    return classic(linalg.determinant(A))


@operator("_linalg_slogdet", "_npi_slogdet", "linalg_slogdet", outputs=_TWO, constraints=square)
def slogdet(A: Tensor) -> tuple[Tensor, ...]:
    """The sign of each determinant and the logarithm of its magnitude, which cannot overflow."""
    return tuple(map(classic, linalg.log_determinant(A)))
