"""Matrix products, and everything of their form."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.errors import ShapeError
from remx.graph import Dim, Kind, Primitive, Spec, product
from remx.graph.dtypes import FLOAT32, is_float
from remx.primitives.elementwise import broadcast_shapes, unify
from remx.primitives.tensor import Tensor, primitive
from remx.primitives.views import Transpose, broadcast_to

PRODUCTS_PER_ELEMENT = 8  # What BLAS multiplies in the time of one elementwise step.


def multiply_matrices(a: Any, b: Any) -> Any:
    """`np.matmul`, with narrow floats accumulated in float32."""
    if is_float(a.dtype) and a.dtype.itemsize < 4:
        return np.matmul(a.astype(FLOAT32), b.astype(FLOAT32)).astype(a.dtype)
    return np.matmul(a, b)


@primitive
class Contract(Primitive):
    """`a[batch, rows, depth]` times `b[batch, depth, columns]`, giving `[batch, rows, columns]`.

    Each name stands for any number of axes; `batch` and `depth` say how many.
    """

    kind = Kind.CONTRACT
    batch: int
    depth: int

    def infer(self, a: Spec, b: Spec) -> Spec:
        kept, start = len(a.shape) - self.depth, self.batch + self.depth
        if (*a.shape[: self.batch], *a.shape[kept:]) != b.shape[:start] or kept < self.batch:
            raise ShapeError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
        return Spec((*a.shape[:kept], *b.shape[start:]), a.dtype)

    def evaluate(self, a: Any, b: Any) -> Any:
        if a.ndim == b.ndim == self.batch + 2 and self.depth == 1:
            return multiply_matrices(a, b)
        kept, start = a.ndim - self.depth, self.batch + self.depth
        batch, depth = a.shape[: self.batch], product(a.shape[kept:])
        left = a.reshape(*batch, product(a.shape[self.batch : kept]), depth)
        right = b.reshape(*batch, depth, product(b.shape[start:]))
        return multiply_matrices(left, right).reshape((*a.shape[:kept], *b.shape[start:]))

    def gradient(self, grad: Tensor, result: Tensor, a: Tensor, b: Tensor) -> Sequence[Any]:
        rows, columns = (x.ndim - self.batch - self.depth for x in (a, b))
        of_a = contract(grad, self.exchanged(b, self.depth), self.batch, columns)
        if not (isinstance(b.primitive, Transpose) and b.primitive.axes[-1] == self.batch):
            return of_a, contract(self.exchanged(a, rows), grad, self.batch, rows)
        # A weight that is used transposed gets its gradient in the order in which it is stored.
        return of_a, self.exchanged(
            contract(self.exchanged(grad, rows), a, self.batch, rows), columns
        )

    def exchanged(self, x: Tensor, first: int) -> Tensor:
        """Transpose the matrices, whose first side has `first` axes."""
        middle = self.batch + first
        return x.transpose((*range(self.batch), *range(middle, x.ndim), *range(self.batch, middle)))

    def work(self, result: Spec, *operands: Spec) -> Dim:
        depth = product(operands[1].shape[self.batch : self.batch + self.depth])
        return result.size + result.size * depth // PRODUCTS_PER_ELEMENT


def contract(a: Tensor, b: Tensor, batch: int = 0, depth: int = 1) -> Tensor:
    """See `Contract`. With no batch axes this is NumPy's `tensordot(a, b, depth)`."""
    return Tensor(Contract(batch, depth), unify(a, b))


def matmul(a: Tensor, b: Tensor) -> Tensor:
    """NumPy's `matmul`, for operands of two axes or more."""
    if min(a.ndim, b.ndim) < 2:
        raise ShapeError(f"shapes {a.shape} and {b.shape} are not both matrices")
    if b.ndim == 2:
        return contract(a, b)
    batch = broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast_to(x, (*batch, *x.shape[-2:])) for x in (a, b))
    return contract(a, b, len(batch))
