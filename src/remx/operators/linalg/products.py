"""Matrix products and triangular systems: the third level of BLAS."""

from collections.abc import Callable

import remx.primitives as P
from remx.errors import ShapeError
from remx.operators.linalg.shapes import square
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor
from remx.primitives.linalg import solve_triangular, transposed, triangle


def _scaled(x: Tensor, factor: float) -> Tensor:
    return x if factor == 1 else x * factor


@operator("_linalg_gemm2", "linalg_gemm2")
def gemm2(
    A: Tensor,
    B: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    axis: int = -2,
) -> Tensor:
    """`alpha * A @ B`, with either matrix transposed if asked. The rows are on `axis`."""
    if A.ndim < 2 or A.ndim != B.ndim or P.normalize_axis(axis, A.ndim) == A.ndim - 1:
        raise ShapeError(
            f"shapes {A.shape} and {B.shape} are not matrices with rows on axis {axis}"
        )
    a, b = P.move_axis(A, axis, -2), P.move_axis(B, axis, -2)
    a, b = transposed(a) if transpose_a else a, transposed(b) if transpose_b else b
    return P.move_axis(_scaled(P.contract(a, b, batch=a.ndim - 2), alpha), -2, axis)


@operator("_linalg_gemm", "linalg_gemm")
def gemm(
    A: Tensor,
    B: Tensor,
    C: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: float = 1,
    beta: float = 1,
    axis: int = -2,
) -> Tensor:
    """`gemm2` of `A` and `B`, plus `beta * C`. If `beta` is 0, `C` is not read."""
    result = gemm2(A, B, transpose_a=transpose_a, transpose_b=transpose_b, alpha=alpha, axis=axis)
    return result + _scaled(C, beta) if beta else result


@gemm.constraints
def _(solver: Solver, shapes: Shapes, *, transpose_a: bool, transpose_b: bool, axis: int) -> None:
    solver.equal(shapes.output, shapes.C)
    expected = [*shapes.A[:-1], shapes.B[axis if transpose_b else -1]]
    expected[P.normalize_axis(axis, len(expected))] = shapes.A[-1 if transpose_a else axis]
    solver.equal(shapes.C, expected, "the shape of the product")


@operator("_linalg_syrk", "linalg_syrk")
def syrk(A: Tensor, *, transpose: bool = False, alpha: float = 1) -> Tensor:
    """`alpha * A @ A.T`, or `alpha * A.T @ A` if `transpose`."""
    return gemm2(A, A, transpose_a=transpose, transpose_b=not transpose, alpha=alpha)


def _triangular_shapes(solver: Solver, shapes: Shapes, *, rightside: bool) -> None:
    solver.equal(shapes.output, shapes.B)
    with solver.attempt():
        side = shapes.B[-1 if rightside else -2]
        solver.equal(shapes.A, (*shapes.B[:-2], side, side), "square matrices that fit B")
    square(solver, shapes)
    sides = (UNKNOWN, shapes.A[-1]) if rightside else (shapes.A[-1], UNKNOWN)
    solver.equal(shapes.B, (*shapes.A[:-2], *sides))


def _from_the_left(
    apply: Callable[[Tensor, Tensor, bool], Tensor],
    a: Tensor,
    b: Tensor,
    transpose: bool,
    rightside: bool,
    lower: bool,
) -> Tensor:
    """Turn each variant of a triangular operation into `apply(a, b, lower)`."""
    if transpose != rightside:
        a, lower = transposed(a), not lower
    return transposed(apply(a, transposed(b), lower)) if rightside else apply(a, b, lower)


@operator("_linalg_trmm", "linalg_trmm", constraints=_triangular_shapes)
def trmm(
    A: Tensor,
    B: Tensor,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1,
) -> Tensor:
    """`alpha * T @ B`, or `alpha * B @ T` if `rightside`.

    `T` is the lower or upper triangle of `A`, transposed if asked.
    """
    product = _from_the_left(
        lambda a, b, low: triangle(a, low) @ b, A, B, transpose, rightside, lower
    )
    return _scaled(product, alpha)


@operator("_linalg_trsm", "linalg_trsm", constraints=_triangular_shapes)
def trsm(
    A: Tensor,
    B: Tensor,
    *,
    transpose: bool = False,
    rightside: bool = False,
    lower: bool = True,
    alpha: float = 1,
) -> Tensor:
    """The `X` of `T @ X = alpha * B`, or of `X @ T = alpha * B` if `rightside`.

    `T` is the lower or upper triangle of `A`, transposed if asked.
    """
    return _scaled(_from_the_left(solve_triangular, A, B, transpose, rightside, lower), alpha)
