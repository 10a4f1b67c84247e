"""Linear algebra on the last two axes, with gradients."""

from collections.abc import Sequence
from typing import Any

from mxnet.numpy._arguments import exact, operands
from mxnet.numpy._dispatch import call, is_number
from remx.errors import MXNetValueError

__all__ = [
    "cholesky", "cond", "det", "eig", "eigh", "eigvals", "eigvalsh", "inv", "lstsq",
    "matrix_power", "matrix_rank", "multi_dot", "norm", "pinv", "qr", "slogdet", "solve", "svd",
    "tensorinv", "tensorsolve",
]  # fmt: skip

_NAMED_NORMS = {"fro": 1, "f": 1, "nuc": 2}


def _norm_attributes(order: Any, otherwise: int) -> dict[str, Any]:
    if order in _NAMED_NORMS:
        return {"ord": 2, "flag": _NAMED_NORMS[order]}
    return {"ord": order, "flag": otherwise}


def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    """The norm of vectors along one axis, or of matrices along two.

    `ord` is a number, 'inf', '-inf', or for matrices 'fro' or 'nuc'. By default the result is
    the root of the sum of squares.
    """
    axis = (axis,) if is_number(axis) else axis
    if ord is None:
        how = {"ord": 2, "flag": -2 if axis is None else 1}
    elif ord in _NAMED_NORMS and axis is not None and len(axis) != 2:
        raise MXNetValueError(f"a vector has no norm {ord!r}")
    else:
        how = _norm_attributes(ord, 0 if axis is not None and len(axis) == 2 else -1)
    return call("_npi_norm", x, axis=axis, keepdims=keepdims, **how)


def cond(x: Any, p: Any = None) -> Any:
    """The norm `p` of each matrix times that of its inverse: infinite if it has none."""
    return call("_npi_cond", x, **_norm_attributes(2 if p is None else p, 0))


def cholesky(a: Any) -> Any:
    """The lower triangular `L` of `a = L @ L.T`, for a positive definite `a`."""
    return call("_npi_cholesky", a)


def qr(a: Any, mode: str = "reduced") -> Any:
    """`Q` and `R` of `a = Q @ R`. In the `mode` 'complete' `Q` is square, and in 'r' left out."""
    if mode not in ("reduced", "complete", "r"):
        raise MXNetValueError(f"mode is {mode!r}; it must be 'reduced', 'complete' or 'r'")
    q, r = call("_npi_qr", a, complete=mode == "complete")
    return r if mode == "r" else (q, r)


def svd(a: Any, *, compute_uv: bool = True) -> Any:
    """`U`, `S` and `V` of `a = (U * S) @ V`, as NumPy gives them with `full_matrices=False`."""
    return tuple(call("_npi_svd", a)) if compute_uv else call("_npi_svdvals", a)


def eig(a: Any) -> tuple[Any, ...]:
    """The eigenvalues, which must be real, and the eigenvectors as columns."""
    return tuple(call("_npi_eig", a))


def eigvals(a: Any) -> Any:
    """The eigenvalues, which must be real."""
    return call("_npi_eigvals", a)


def eigh(a: Any, UPLO: str = "L") -> tuple[Any, ...]:
    """Ascending eigenvalues, and eigenvectors as columns, from one triangle of a symmetric `a`."""
    return tuple(call("_npi_eigh", a, UPLO=UPLO.upper()))


def eigvalsh(a: Any, UPLO: str = "L") -> Any:
    """Ascending eigenvalues, from the lower or the upper triangle of a symmetric `a`."""
    return call("_npi_eigvalsh", a, UPLO=UPLO.upper())


def inv(a: Any) -> Any:
    """The inverse of each matrix. A singular one is an error."""
    return call("_npi_inv", a)


def det(a: Any) -> Any:
    """The determinant of each matrix."""
    return call("_npi_det", a)


def slogdet(a: Any) -> tuple[Any, ...]:
    """The sign of each determinant, and the logarithm of its magnitude."""
    return tuple(call("_npi_slogdet", a))


def solve(a: Any, b: Any) -> Any:
    """The `x` of `a @ x = b`. `b` holds vectors if it has one axis, or one fewer than `a`."""
    return call("_npi_solve", *operands(a, b))


def tensorinv(a: Any, ind: int = 2) -> Any:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    return call("_npi_tensorinv", a, ind=ind)


def tensorsolve(a: Any, b: Any, axes: Any = None) -> Any:
    """The `x` of `tensordot(a, x, x.ndim) = b`, once `axes` of `a` have been moved to the end."""
    return call("_npi_tensorsolve", *operands(a, b), a_axes=() if axes is None else axes)


def pinv(a: Any, rcond: Any = 1e-15, hermitian: bool = False) -> Any:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    if is_number(rcond):
        return call("_npi_pinv_scalar_rcond", a, rcond=rcond, hermitian=hermitian)
    return call("_npi_pinv", a, exact(rcond), hermitian=hermitian)


def lstsq(a: Any, b: Any, rcond: Any = None) -> tuple[Any, ...]:
    """The least `x` that minimises `|b - a @ x|`; the squared residuals; rank; singular values.

    The residuals are empty unless the columns are independent and fewer than the rows.
    """
    return tuple(call("_npi_lstsq", *operands(a, b), rcond=-1 if rcond == "warn" else rcond))


def matrix_rank(A: Any, tol: Any = None, hermitian: bool = False) -> Any:
    """How many singular values are above `tol`, which by default is the rounding error."""
    return call("_npi_matrix_rank", A, *([] if tol is None else [exact(tol)]), hermitian=hermitian)


def matrix_power(a: Any, n: int) -> Any:
    """The product of `n` copies of each square matrix, or of `-n` of its inverse."""
    return call("_npi_matrix_power", a, n=n)


def multi_dot(arrays: Sequence[Any], *, out: Any = None) -> Any:
    """Multiply a chain of matrices in the cheapest order. Either end may be a vector."""
    return call("_npi_multi_dot", *operands(*arrays), out=out)
