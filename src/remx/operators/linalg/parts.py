"""Between matrices and their diagonals or triangles."""

import math

import remx.primitives as P
from remx.errors import ShapeError
from remx.graph import Dim
from remx.graph.dtypes import INT64
from remx.operators.linalg.shapes import square
from remx.operators.registry import operator
from remx.operators.tensor.classic import reduced
from remx.primitives import Tensor


def _length_of_diagonal(a: Tensor, offset: int) -> Dim:
    if offset and abs(offset) >= a.shape[-1]:
        raise ShapeError(f"matrices of shape {a.shape} have no diagonal at offset {offset}")
    return a.shape[-1] - abs(offset)


def _flattened(a: Tensor) -> Tensor:
    return a.reshape(*a.shape[:-2], a.shape[-2] * a.shape[-1])


def _length_of_vectors(a: Tensor) -> Dim:
    if not a.ndim:
        raise ShapeError("A is a scalar, expected vectors")
    return a.shape[-1]


@operator("_linalg_extractdiag", "linalg_extractdiag", constraints=square)
def extractdiag(A: Tensor, *, offset: int = 0) -> Tensor:
    """The diagonal of each square matrix, or the one `offset` places above it."""
    size, length = A.shape[-1], _length_of_diagonal(A, offset)
    start = offset if offset >= 0 else -offset * size
    return _flattened(A)[..., start :: int(size) + 1][..., :length]


@operator("_linalg_makediag", "linalg_makediag")
def makediag(A: Tensor, *, offset: int = 0) -> Tensor:
    """Square matrices with the vectors of `A` on the diagonal, or `offset` places above it."""
    size = _length_of_vectors(A) + abs(offset)
    by_row = P.pad(A, [*[(0, 0)] * (A.ndim - 1), (max(-offset, 0), max(offset, 0))])
    return P.where(P.equal(P.iota(size) - P.iota(size, 1), offset), by_row[..., None], 0)


@operator("_linalg_sumlogdiag", "linalg_sumlogdiag", constraints=square)
def sumlogdiag(A: Tensor) -> Tensor:
    """The sum of the logarithms of each square matrix's diagonal."""
    return reduced(P.reduce_sum(P.log(extractdiag(A)), -1))


def _packing(size: Dim, offset: int, lower: bool) -> tuple[Tensor, Tensor]:
    """For a matrix: whether each element is in the triangle, and its place when packed."""
    row, column = P.iota(size, 1) + min(offset, 0), P.iota(size) - max(offset, 0)
    if offset < 0 or (offset == 0 and lower):
        return column <= row, row * (row + 1) // 2 + column
    return column >= row, column * (column + 1) // 2 + row


@operator("_linalg_extracttrian", "linalg_extracttrian", constraints=square)
def extracttrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """A triangle of each square matrix: a lower one row by row, an upper one column by column.

    It starts `offset` places above the diagonal, or below if negative; at 0, `lower` decides.
    """
    side, size = _length_of_diagonal(A, offset), A.shape[-1]
    count = side * (side + 1) // 2
    inside, place = _packing(size, offset, lower)
    nowhere = P.full((count + 1,), 0, INT64)  # The last place takes all that is outside.
    sources = P.scatter(
        nowhere, [P.where(inside, place, count)], P.iota(size, size), accumulate=False
    )
    return P.take(_flattened(A), sources[:count], -1)


@operator("_linalg_maketrian", "linalg_maketrian")
def maketrian(A: Tensor, *, offset: int = 0, lower: bool = True) -> Tensor:
    """Square matrices that are zero but for the triangle that `extracttrian` would read."""
    count = int(_length_of_vectors(A))
    side = math.isqrt(2 * count)
    if side * (side + 1) // 2 != count:
        raise ShapeError(f"{count} numbers do not fill a triangle")
    inside, place = _packing(side + abs(offset), offset, lower)
    return P.where(inside, P.take(A, place, -1), 0)
