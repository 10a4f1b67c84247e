"""Products and convolutions in simpler primitives, for the back ends' rules."""

from collections.abc import Sequence

import remx.primitives as P
from remx.graph import Shape
from remx.primitives import Tensor


def summed(a: Tensor, b: Tensor, batch: int, depth: int) -> Tensor:
    """The product by broadcasting, for loop kernels, which read operands as they lie."""
    rows, columns = a.ndim - batch - depth, b.ndim - batch - depth
    left = a.reshape((*a.shape, *[1] * columns))
    right = b.reshape((*b.shape[:batch], *[1] * rows, *b.shape[batch:]))
    return P.reduce_sum(left * right, range(batch + rows, a.ndim))


def patches(
    padded: Tensor, kernel: Shape, strides: Sequence[int], dilations: Sequence[int], groups: int
) -> Tensor:
    """`[batch, *positions, group, *kernel, inputs]` from an image with its channels last."""
    grouped = padded.reshape(*padded.shape[:-1], groups, padded.shape[-1] // groups)
    windows = P.windows(grouped, range(1, 1 + len(kernel)), kernel, strides, dilations)
    return P.move_axis(windows, padded.ndim, -1)
