"""NumPy's linear algebra, on the last two axes. Integers are taken as floats."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Literal

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim, product
from remx.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64, working_dtype
from remx.operators.attributes import Count, Ints
from remx.operators.numpy.promotion import floating, numpy_operator
from remx.operators.registry import operator
from remx.operators.tensor.classic import DTypes, numbered
from remx.primitives import Tensor, decompositions, linalg
from remx.primitives.decompositions import over
from remx.primitives.linalg import mirror_lower, transposed


def in_floats(body: Callable[..., Any]) -> Callable[..., Any]:
    """Compute in float32 or float64, and give the float results in the inputs' float type."""

    @wraps(body)
    def widened(*inputs: Tensor | None, **attributes: Any) -> Any:
        dtype = floating(*(x.dtype for x in inputs if x is not None))
        wide = working_dtype(dtype)
        results = body(*(x if x is None else x.astype(wide) for x in inputs), **attributes)
        if isinstance(results, Tensor):
            return results.astype(dtype) if results.dtype == wide else results
        return [x.astype(dtype) if x.dtype == wide else x for x in results]

    return widened


def _symmetric(a: Tensor, triangle: str) -> Tensor:
    linalg.matrices(a.spec)
    return mirror_lower(a if triangle == "L" else transposed(a))


@numpy_operator("_npi_cholesky", gives=floating)
@in_floats
def cholesky(A: Tensor) -> Tensor:
    """The lower triangular `L` of `A = L @ L.T`, for a positive definite `A`."""
    return linalg.cholesky(A)


@numpy_operator("_npi_svd", outputs=numbered(3), gives=floating)
@in_floats
def svd(A: Tensor) -> tuple[Tensor, ...]:
    """`U`, the descending singular values `S`, and `V`, such that `A = (U * S) @ V`."""
    return decompositions.svd(A)


@numpy_operator("_npi_svdvals", gives=floating)
@in_floats
def singular_values(A: Tensor) -> Tensor:
    """The singular values, in descending order."""
    return decompositions.singular_values(A)


@numpy_operator("_npi_eig", outputs=numbered(2), gives=floating)
@in_floats
def eig(A: Tensor) -> tuple[Tensor, ...]:
    """The eigenvalues, which must be real, and the eigenvectors as columns."""
    return decompositions.eigen(A)


@numpy_operator("_npi_eigvals", gives=floating)
def eigvals(A: Tensor) -> Tensor:
    """The eigenvalues, which must be real."""
    return eig(A)[0]


@numpy_operator("_npi_eigh", outputs=numbered(2), gives=floating)
@in_floats
def eigh(A: Tensor, *, UPLO: Literal["L", "U"] = "L") -> tuple[Tensor, ...]:
    """Ascending eigenvalues, and eigenvectors as columns, from one triangle of a symmetric `A`."""
    return linalg.symmetric_eigen(_symmetric(A, UPLO))


@numpy_operator("_npi_eigvalsh", gives=floating)
def eigvalsh(A: Tensor, *, UPLO: Literal["L", "U"] = "L") -> Tensor:
    """Ascending eigenvalues, from the lower or the upper triangle of a symmetric `A`."""
    return eigh(A, UPLO=UPLO)[0]


@numpy_operator("_npi_qr", outputs=numbered(2), gives=floating)
@in_floats
def qr(A: Tensor, *, complete: bool = False) -> tuple[Tensor, ...]:
    """`Q` with orthonormal columns, square if `complete`, and a triangular `R`: `A = Q @ R`."""
    rows, columns = linalg.matrices(A.spec, square=False).shape[-2:]
    if rows < columns:
        q, r = linalg.qr(A[..., :rows])
        return q, P.concatenate([r, transposed(q) @ A[..., rows:]], -1)
    q, r = linalg.qr(A)
    if not complete or rows == columns:
        return q, r
    batch, extra = [(0, 0)] * (A.ndim - 2), (0, rows - columns)
    rest = linalg.qr(P.pad(P.stop_gradient(A), [*batch, (0, 0), extra]))[0][..., columns:]
    # Any basis of what is left would do; the gradient is of the one that turns least.
    rest = P.custom_gradient(rest, [q], lambda grad, rest: [-(rest @ transposed(grad) @ q)])
    return P.concatenate([q, rest], -1), P.pad(r, [*batch, extra, (0, 0)])


@numpy_operator("_npi_solve", gives=floating)
@in_floats
def solve(A: Tensor, B: Tensor) -> Tensor:
    """The `x` of `A @ x = B`. `B` holds vectors if it has one axis, or one fewer than `A`."""
    linalg.matrices(A.spec)
    if not B.ndim:
        raise ShapeError("B must have an axis")
    vectors = B.ndim in (1, A.ndim - 1)
    B = B[..., None] if vectors else B
    batch = P.broadcast_shapes(A.shape[:-2], B.shape[:-2])
    x = decompositions.solve(*(P.broadcast_to(x, (*batch, *x.shape[-2:])) for x in (A, B)))
    return x[..., 0] if vectors else x


def _as_square(a: Tensor, leading: int) -> Tensor:
    rows, columns = product(a.shape[:leading]), product(a.shape[leading:])
    if rows != columns:
        raise ShapeError(f"shape {a.shape} is not square when split after {leading} axes")
    return a.reshape(rows, columns)


@numpy_operator("_npi_tensorinv", gives=floating)
@in_floats
def tensorinv(a: Tensor, *, ind: Count = 2) -> Tensor:
    """The inverse of `a` as a matrix whose rows are its first `ind` axes."""
    return linalg.inverse(_as_square(a, ind)).reshape((*a.shape[ind:], *a.shape[:ind]))


@numpy_operator("_npi_tensorsolve", gives=floating)
@in_floats
def tensorsolve(a: Tensor, b: Tensor, *, a_axes: Ints = ()) -> Tensor:
    """The `x` of `tensordot(a, x, x.ndim) = b`, once `a_axes` have been moved to the end."""
    last = P.normalize_axes(a_axes, a.ndim)
    a = a.transpose([*(axis for axis in range(a.ndim) if axis not in last), *last])
    shape = a.shape[b.ndim - a.ndim :]  # With equally many axes, NumPy takes all of them.
    if b.size != product(shape) or a.size != b.size * b.size:
        raise ShapeError(f"shapes {a.shape} and {b.shape} do not make a square system")
    return decompositions.solve(a.reshape(b.size, b.size), b.reshape(b.size, 1)).reshape(shape)


def _significant(values: Any, ratio: Any) -> Any:
    """Which of the descending singular values are above `ratio` times the first."""
    return values > ratio * values[..., :1]


def _pseudo_inverse(a: Tensor, ratio: Any, hermitian: bool = False) -> tuple[Tensor, Tensor]:
    """The inverse and the rank."""
    a = _symmetric(a, "L") if hermitian else a
    left, values, right = decompositions.svd(P.stop_gradient(a))
    kept = _significant(values, ratio)

    def triple(first: Tensor, middle: Tensor, last: Tensor) -> Tensor:
        """By way of the smaller square matrix."""
        return first @ (middle @ last) if a.shape[-2] >= a.shape[-1] else first @ middle @ last

    # Golub and Pereyra's rule holds where singular values tie, unlike that of the factors.
    def rule(grad: Tensor, x: Tensor) -> list[Tensor]:
        back, turned = transposed(x), transposed(grad)
        outside_range, outside_domain = triple(turned, x, back), triple(back, x, turned)
        return [
            (outside_range - triple(a, x, outside_range))
            + (outside_domain - triple(outside_domain, x, a))
            - triple(back, grad, back)
        ]

    inverse = over(transposed(right), P.where(kept, values, 0)[..., None, :]) @ transposed(left)
    return P.custom_gradient(inverse, [a], rule), P.reduce_sum(kept.astype(INT32), -1)


@numpy_operator("_npi_pinv", gives=lambda *dtypes: floating(dtypes[0]))
def pinv(A: Tensor, rcond: Tensor, *, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    wide = A.astype(working_dtype(floating(A.dtype)))
    ratio = P.broadcast_to(P.stop_gradient(rcond).astype(wide.dtype), A.shape[:-2])[..., None]
    return _pseudo_inverse(wide, ratio, hermitian)[0].astype(floating(A.dtype))


@numpy_operator("_npi_pinv_scalar_rcond", gives=floating)
def pinv_by_number(A: Tensor, *, rcond: float = 1e-15, hermitian: bool = False) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the greatest count as zero."""
    return pinv(A, P.constant(rcond, FLOAT64), hermitian=hermitian)


def _cutoff(rcond: float | None, dtype: Any, longest: Dim) -> Any:
    precision = float(np.finfo(dtype).eps)
    if rcond is None:
        return (longest if type(longest) is int else P.constant(longest, dtype)) * precision
    return rcond if rcond >= 0 else precision


@operator("_npi_lstsq", outputs=numbered(4))
@in_floats
def lstsq(
    A: Tensor, B: Tensor, *, rcond: float | None = None, _overdetermined: bool = False
) -> list[Tensor]:
    """The least `x` that minimises `|B - A @ x|`; the squared residuals; rank; singular values."""
    if A.ndim != 2 or B.ndim not in (1, 2) or A.shape[0] != B.shape[0]:
        raise ShapeError(f"shapes {A.shape} and {B.shape} do not make a system of equations")
    inverse, rank = _pseudo_inverse(A, _cutoff(rcond, A.dtype, max(A.shape)))
    columns = B if B.ndim == 2 else B[:, None]
    x = inverse @ columns
    errors = columns - A @ x
    residuals = P.reduce_sum(errors * errors, 0)[: None if _overdetermined else 0]
    return [x if B.ndim == 2 else x[:, 0], residuals, rank, decompositions.singular_values(A)]


@lstsq.measure
def _(A: np.ndarray, B: np.ndarray, *, rcond: float | None) -> dict[str, bool]:
    if A.ndim != 2 or A.shape[0] <= A.shape[1] or not np.isfinite(A).all():
        return {}
    dtype = working_dtype(floating(A.dtype, B.dtype))
    values = np.linalg.svd(A.astype(dtype), compute_uv=False)
    kept = _significant(values, _cutoff(rcond, dtype, len(A)))
    return {"_overdetermined": bool(kept.all())}


@lstsq.dtypes
def _(inputs: list[Any], outputs: DTypes) -> None:
    if all(dtype is not None for dtype in inputs):
        outputs[:] = [floating(*inputs)] * 4
    outputs[2] = INT32


@numpy_operator("_npi_matrix_rank", gives=INT64)
def matrix_rank(A: Tensor, tol: Tensor | None = None, *, hermitian: bool = False) -> Tensor:
    """How many singular values are above `tol`, which by default is the rounding error."""
    if A.ndim < 2:
        return (P.reduce_sum(P.not_equal(A, 0).astype(INT64)) > 0).astype(INT64)
    a = A.astype(working_dtype(floating(A.dtype)))
    values = decompositions.singular_values(_symmetric(a, "L") if hermitian else a)
    if tol is None:
        kept = _significant(values, _cutoff(None, a.dtype, max(a.shape[-2:])))
    else:
        kept = values > tol.astype(a.dtype)[..., None]
    return P.reduce_sum(kept.astype(INT64), -1)


@operator("_npi_matrix_power")
def matrix_power(A: Tensor, *, n: int) -> Tensor:
    """The product of `n` copies of each square matrix, or of `-n` of its inverse."""
    linalg.matrices(A.astype(FLOAT32).spec)
    square = in_floats(linalg.inverse)(A) if n < 0 else A
    result = None
    for bit in reversed(f"{abs(n):b}"):
        if bit == "1":
            result = square if result is None else result @ square
        square = square @ square
    return linalg.identity_like(A) if result is None else result


@matrix_power.dtypes
def _(inputs: list[Any], outputs: list[Any], *, n: int) -> None:
    if inputs[0] is not None:
        outputs[0] = floating(*inputs) if n < 0 else inputs[0]


def _root(total: Tensor, degree: float) -> Tensor:
    """Its gradient at 0 is 0, which is a subgradient of every norm."""
    zero = P.equal(total, 0)
    safe = P.where(zero, 1, total)
    root = P.sqrt(safe) if degree == 2 else safe ** (1 / degree)
    return P.where(zero, 0 if degree > 0 else np.inf, root)


def _vector_norm(x: Tensor, order: float, axes: Ints) -> Tensor:
    if order == np.inf and any(x.shape[axis] == 0 for axis in axes):
        order = 1
    if abs(order) == np.inf:
        return (P.reduce_max if order > 0 else P.reduce_min)(abs(x), axes)
    if order in (0, 1):
        return P.reduce_sum(abs(x) if order else P.not_equal(x, 0).astype(x.dtype), axes)
    if order == 2:
        return _root(P.reduce_sum(x * x, axes), 2)
    zero = P.equal(x, 0)
    powers = P.where(zero, 0 if order > 0 else np.inf, P.where(zero, 1, abs(x)) ** order)
    return _root(P.reduce_sum(powers, axes), order)


def _matrix_norm(x: Tensor, order: float, nuclear: bool) -> Tensor:
    if nuclear or abs(order) == 2:
        sizes = decompositions.singular_values(x)
    elif abs(order) in (1, np.inf):
        sizes = P.reduce_sum(abs(x), -2 if abs(order) == 1 else -1)
    else:
        raise MXNetValueError(f"a matrix has no norm of order {order}")
    if nuclear or (order > 0 and sizes.shape[-1] == 0):
        return P.reduce_sum(sizes, -1)
    return (P.reduce_max if order > 0 else P.reduce_min)(sizes, -1)


@numpy_operator("_npi_norm", hidden=4, gives=floating)
@in_floats
def norm(
    data: Tensor,
    *,
    ord: float = 2,
    axis: Ints | None = None,
    keepdims: bool = False,
    flag: Literal[-2, -1, 0, 1, 2] = -1,
) -> Tensor:
    """The norm of order `ord` of vectors along one axis, or of matrices along two.

    A `flag` of 1 asks for Frobenius' norm, 2 for the nuclear norm, and -2 for the length of all.
    """
    axes = tuple(P.normalize_axes(axis, data.ndim))
    if flag != -2 and len(axes) not in ((2,) if flag == 2 or (flag == 1 and not axis) else (1, 2)):
        raise ShapeError(f"this norm is not defined over {len(axes)} axes")
    if flag in (-2, 1) or len(axes) == 1:
        result = _vector_norm(data, 2 if flag in (-2, 1) else ord, axes)
    else:
        others = [i for i in range(data.ndim) if i not in axes]
        result = _matrix_norm(data.transpose([*others, *axes]), ord, flag == 2)
    kept = [1 if i in axes else size for i, size in enumerate(data.shape)]
    return result.reshape(kept) if keepdims else result


@numpy_operator("_npi_cond", gives=floating)
@in_floats
def cond(A: Tensor, *, ord: float = 2, flag: Literal[0, 1, 2] = 0) -> Tensor:
    """The norm of each matrix times that of its inverse: infinite if it has none."""
    if A.ndim < 2 or 0 in A.shape[-2:]:
        raise ShapeError(f"shape {A.shape} does not end in a matrix with elements")
    if not flag and abs(ord) == 2:
        values = decompositions.singular_values(A)
        singular, ratio = P.equal(values[..., -1], 0), over(values[..., 0], values[..., -1])
        if ord < 0:
            return P.where(
                P.equal(values[..., 0], 0), np.inf, over(values[..., -1], values[..., 0])
            )
        return P.where(singular, np.inf, ratio)
    singular = P.equal(linalg.log_determinant(P.stop_gradient(A))[0], 0)
    safe = P.where(singular[..., None, None], linalg.identity_like(A), A)
    own, other = (norm(x, ord=ord, axis=(-2, -1), flag=flag) for x in (safe, linalg.inverse(safe)))
    return P.where(singular, np.inf, own * other)
