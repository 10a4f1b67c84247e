"""Products of matrices."""

from typing import Literal

import remx.primitives as P
from remx.errors import ShapeError
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.operators.tensor.classic import reduced, reduced_shape, refuse_sparse, with_sparse
from remx.primitives import Tensor

StorageType = Literal["csr", "default", "row_sparse"]


@operator(*with_sparse("dot"))
def dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Tensor:
    """Sum the products over the last axis of `lhs` and the first of `rhs`.

    `transpose_a` uses the first axis of `lhs` instead, and `transpose_b` the last of `rhs`.
    """
    left = P.move_axis(lhs, 0, -1) if transpose_a else lhs
    right = P.move_axis(rhs, -1, 0) if transpose_b else rhs
    return reduced(P.contract(left, right))


@dot.constraints
def _(solver: Solver, shapes: Shapes, *, transpose_a: bool, transpose_b: bool) -> None:
    rows = shapes.lhs[1:] if transpose_a else shapes.lhs[:-1]
    columns = shapes.rhs[:-1] if transpose_b else shapes.rhs[1:]
    solver.equal(shapes.output, reduced_shape((*rows, *columns)))


@operator("batch_dot", "_npx_batch_dot")
def batch_dot(
    lhs: Tensor,
    rhs: Tensor,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    forward_stype: StorageType | None = None,
) -> Tensor:
    """Multiply the matrices on the last two axes, for each position on the axes before them."""
    refuse_sparse(forward_stype)
    left = P.swap_axes(lhs, -1, -2) if transpose_a else lhs
    right = P.swap_axes(rhs, -1, -2) if transpose_b else rhs
    return P.contract(left, right, batch=lhs.ndim - 2)


@batch_dot.constraints
def _(solver: Solver, shapes: Shapes, *, transpose_a: bool, transpose_b: bool) -> None:
    lhs, rhs = shapes.lhs, shapes.rhs
    if len(lhs) != len(rhs) or len(lhs) < 3:
        raise ShapeError(f"shapes {lhs.sizes} and {rhs.sizes} must have one rank, of 3 or more")
    if any(size is UNKNOWN for size in (*lhs[1:], *rhs[1:])):
        return  # As in MXNet, only the batch size may be left open.
    rows, columns = lhs[-1 if transpose_a else -2], rhs[-2 if transpose_b else -1]
    solver.equal(shapes.output, (*lhs[:-2], rows, columns))


@operator("khatri_rao", counted_by="num_args")
def khatri_rao(*args: Tensor, num_args: Count) -> Tensor:
    """Give the matrix whose every column is the Kronecker product of that column of each input."""
    result, *others = args
    if any(x.ndim != 2 or x.shape[1] != result.shape[-1] for x in args):
        listed = ", ".join(str(x.shape) for x in args)
        raise ShapeError(f"expected matrices with equally many columns, got shapes {listed}")
    for x in others:
        result = (result[:, None] * x).reshape(result.shape[0] * x.shape[0], x.shape[1])
    return result
