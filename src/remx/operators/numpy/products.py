"""NumPy's products of vectors, matrices and tensors."""

from itertools import pairwise
from typing import Literal

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import BOOL, FLOAT32, is_float
from remx.operators.attributes import Count, Ints
from remx.operators.numpy.einsum import summed_product
from remx.operators.numpy.promotion import first, numpy_operator, promoted
from remx.operators.solver import Shapes, Solver
from remx.primitives import Tensor


@numpy_operator("_npi_tensordot")
def tensordot(a: Tensor, b: Tensor, *, a_axes_summed: Ints, b_axes_summed: Ints) -> Tensor:
    """Sum products over pairs of axes. The other axes of `a` follow, then those of `b`."""
    of_a, of_b = P.normalize_axes(a_axes_summed, a.ndim), P.normalize_axes(b_axes_summed, b.ndim)
    if [a.shape[axis] for axis in of_a] != [b.shape[axis] for axis in of_b]:
        raise ShapeError(
            f"axes {tuple(of_a)} of shape {a.shape} do not match axes {tuple(of_b)} of {b.shape}"
        )
    paired, left = dict(zip(of_b, of_a)), range(a.ndim)
    right = [paired.get(axis, a.ndim + axis) for axis in range(b.ndim)]
    return summed_product([a, b], [left, right], [i for i in (*left, *right) if i not in of_a])


@numpy_operator("_npi_tensordot_int_axes")
def tensordot_ends(a: Tensor, b: Tensor, *, axes: int) -> Tensor:
    """Sum products over the last `axes` axes of `a` and the first of `b`."""
    if not 0 <= axes <= min(a.ndim, b.ndim):
        raise ShapeError(f"shapes {a.shape} and {b.shape} do not both have {axes} axes to sum")
    return tensordot(a, b, a_axes_summed=range(-axes, 0), b_axes_summed=range(axes))


@numpy_operator("_np_dot")
def dot(a: Tensor, b: Tensor) -> Tensor:
    """Sum products over the last axis of `a` and the last but one of `b`, or its only one."""
    if not a.ndim or not b.ndim:
        return tensordot_ends(a, b, axes=0)
    return tensordot(a, b, a_axes_summed=(-1,), b_axes_summed=(max(b.ndim - 2, 0),))


@dot.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    """A weight learns from the data how long its summed axis is."""
    a, b = shapes.a, shapes.b
    if len(a) and len(b) and not (a.is_known and b.is_known):
        axis = max(len(b) - 2, 0)
        solver.equal(b, (*b[:axis], a[-1], *b[axis + 1 :]))
        solver.equal(a, (*a[:-1], b[axis]))


@numpy_operator("_npi_inner")
def inner(a: Tensor, b: Tensor) -> Tensor:
    """Sum products over the last axis of both arrays."""
    last = (-1,) if a.ndim and b.ndim else ()
    return tensordot(a, b, a_axes_summed=last, b_axes_summed=last)


@numpy_operator("_npi_matmul")
def matmul(a: Tensor, b: Tensor) -> Tensor:
    """Multiply matrices, whose leading axes broadcast. A vector is a row or a column."""
    if not a.ndim or not b.ndim:
        raise ShapeError(f"shapes {a.shape} and {b.shape} must have an axis each; scale with *")
    if a.ndim == 1 or b.ndim <= 2:
        return dot(a, b)
    if a.shape[-1] != b.shape[-2]:
        raise ShapeError(f"shapes {a.shape} and {b.shape} cannot be multiplied")
    a, b = promoted([a, b])
    return (a.astype(FLOAT32) @ b.astype(FLOAT32)).astype(BOOL) if a.dtype == BOOL else a @ b


@numpy_operator("_npi_multi_dot", counted_by="num_args")
def multi_dot(*data: Tensor, num_args: Count) -> Tensor:
    """Multiply a chain of matrices in the cheapest order. Either end may be a vector."""
    shapes = ", ".join(str(x.shape) for x in data)
    ends = {data[0].ndim, data[-1].ndim}
    if len(data) < 2 or not ends <= {1, 2} or any(x.ndim != 2 for x in data[1:-1]):
        raise ShapeError(f"shapes {shapes} are not two matrices or more")
    if any(a.shape[-1] != b.shape[0] for a, b in pairwise(data)):
        raise ShapeError(f"shapes {shapes} cannot be multiplied")
    labels = [[number, number + 1] for number in range(len(data))]
    labels[0], labels[-1] = labels[0][-data[0].ndim :], labels[-1][: data[-1].ndim]
    return summed_product(data, labels, [*labels[0][:-1], *labels[-1][1:]])


@numpy_operator("_npi_kron")
def kron(a: Tensor, b: Tensor) -> Tensor:
    """The Kronecker product: a block of `b` scaled by each element of `a`."""
    rank = max(a.ndim, b.ndim)
    of_a, of_b = (
        range(2 * (rank - a.ndim), 2 * rank, 2),
        range(2 * (rank - b.ndim) + 1, 2 * rank, 2),
    )
    blocks = summed_product([a, b], [of_a, of_b], sorted([*of_a, *of_b]))
    padded = [(1,) * (rank - x.ndim) + x.shape for x in (a, b)]
    return blocks.reshape([outer * inner for outer, inner in zip(*padded)])


@numpy_operator("_npi_cross")
def cross(a: Tensor, b: Tensor, *, axisa: int = -1, axisb: int = -1, axisc: int = -1) -> Tensor:
    """The cross product of vectors of 2 or 3 elements. Two of 2 give its one element."""
    a, b = promoted([P.move_axis(a, axisa, -1), P.move_axis(b, axisb, -1)])
    if not all(x.shape[-1] == 2 or x.shape[-1] == 3 for x in (a, b)):
        raise ShapeError(f"vectors have {a.shape[-1]} and {b.shape[-1]} elements, not 2 or 3")
    u, v = (
        [x[..., i] if i < x.shape[-1] else P.constant(0, x.dtype) for i in range(3)] for x in (a, b)
    )
    if a.shape[-1] == b.shape[-1] == 2:
        return u[0] * v[1] - u[1] * v[0]
    return P.stack([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@numpy_operator("_npi_correlate")
def correlate(
    a: Tensor, v: Tensor, *, mode: Literal["full", "same", "valid"] = "valid", flip: bool = False
) -> Tensor:
    """Slide one vector along another and sum the products. With `flip` it is a convolution."""
    if a.ndim > 1 or v.ndim > 1 or not a.size or not v.size:
        raise ShapeError(f"shapes {a.shape} and {v.shape} must be of vectors that are not empty")
    a, v = promoted([a.reshape(a.size), v.reshape(v.size)])
    swapped = v.size > a.size
    signal, taps = (v, a) if swapped else (a, v)
    reach = taps.size - 1
    margins = {"full": (reach, reach), "same": (reach - reach // 2, reach // 2), "valid": (0, 0)}
    windows = P.windows(P.pad(signal, [margins[mode]]), [0], (taps.size,), [1])
    taps = P.flip(taps, [0]) if flip else taps
    wide = P.widen if is_float(a.dtype) or a.dtype == BOOL else lambda x: x
    terms = wide(windows) * wide(taps)
    if mode != "valid":  # The padding must not meet an infinity.
        read = P.positions(terms.shape, 0) + P.positions(terms.shape, 1) - margins[mode][0]
        terms = P.where((read >= 0) & (read < signal.size), terms, 0)
    sums = P.reduce_sum(terms, 1).astype(a.dtype)
    return P.flip(sums, [0]) if swapped and not flip else sums


@numpy_operator("_npi_polyval")
def polyval(p: Tensor, x: Tensor) -> Tensor:
    """The values at `x` of the polynomial with the coefficients `p`, highest power first."""
    if not p.ndim:
        raise ShapeError("the coefficients must have an axis")
    p, x = promoted([p, x])
    dtype = x.dtype
    if is_float(dtype):
        p, x = P.widen(p), P.widen(x)
    shape = P.broadcast_shapes(p.shape[1:], x.shape)
    total = P.broadcast_to(p[0], shape) if p.shape[0] else P.full(shape, 0, x.dtype)
    for power in range(1, p.shape[0]):
        total = total * x + p[power]
    return total.astype(dtype)


@numpy_operator("_npi_vander", gives=first)
def vander(x: Tensor, *, N: int | None = None, increasing: bool = False) -> Tensor:
    """A row of `N` powers, from the highest down unless `increasing`, for each element."""
    if x.ndim != 1 or (N or 0) < 0:
        raise MXNetValueError(f"x of shape {x.shape} must be a vector, and N={N} not negative")
    count = int(x.size) if N is None else N
    powers, factor = P.ones_like(x)[:, None], x[:, None]
    while powers.shape[1] < count:  # Each round doubles the columns.
        powers = P.concatenate([powers, powers[:, : count - powers.shape[1]] * factor], 1)
        factor = factor * factor
    return powers[:, :count] if increasing else P.flip(powers[:, :count], [1])
