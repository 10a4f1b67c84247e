"""Count sketches and Fourier transforms: the parts of compact bilinear pooling."""

import remx.primitives as P
from remx.errors import ShapeError
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.operators.solver import Shapes, Solver
from remx.primitives import Tensor
from remx.primitives.fourier import Signal, Spectrum


@operator("_contrib_fft")
def fft(data: Tensor, *, compute_size: Count = 128) -> Tensor:
    """The Fourier transform along the last axis, as alternating real and imaginary parts."""
    if not data.ndim or not data.shape[-1]:
        raise ShapeError(f"data of shape {data.shape} holds no signal")
    return Tensor(Spectrum(), (P.widen(data),)).astype(data.dtype)


@operator("_contrib_ifft")
def ifft(data: Tensor, *, compute_size: Count = 128) -> Tensor:
    """The real part of the inverse of `fft`, multiplied by the length of the signal."""
    if not data.ndim or not data.shape[-1] or data.shape[-1] % 2:
        raise ShapeError(f"data of shape {data.shape} does not hold real and imaginary parts")
    return Tensor(Signal(), (P.widen(data),)).astype(data.dtype)


@operator("_contrib_count_sketch")
def count_sketch(
    data: Tensor, h: Tensor, s: Tensor, *, out_dim: Count, processing_batch_size: Count = 32
) -> Tensor:
    """Project the last axis to `out_dim` numbers: `out[..., h[i]] += s[i] * data[..., i]`."""
    signed = P.move_axis(data * P.stop_gradient(s).reshape(s.size), -1, 0)
    bins = P.require(h, (h >= 0) & (P.widen(h) < out_dim), f"h must be from 0 to {out_dim - 1}")
    empty = P.full((out_dim, *data.shape[:-1]), 0, data.dtype)
    return P.move_axis(P.scatter(empty, [bins.reshape(h.size)], signed, accumulate=True), 0, -1)


@count_sketch.constraints
def _(solver: Solver, shapes: Shapes) -> None:
    for hashes in (shapes.h, shapes.s):
        if hashes.sizes != (shapes.data[-1],):
            solver.equal(hashes, (1, shapes.data[-1]), "one number for each feature")
