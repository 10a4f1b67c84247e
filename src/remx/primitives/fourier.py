"""Fourier transforms along the last axis. A spectrum alternates real and imaginary parts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.graph import Primitive, Spec
from remx.primitives.tensor import Tensor, primitive


@primitive
class Spectrum(Primitive):
    """The transform of real signals."""

    def infer(self, x: Spec) -> Spec:
        return Spec((*x.shape[:-1], 2 * x.shape[-1]), x.dtype)

    def evaluate(self, x: Any) -> Any:
        spectrum = np.ascontiguousarray(np.fft.fft(x))
        return spectrum.view(spectrum.real.dtype).astype(x.dtype, copy=False)

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (Tensor(Signal(), (grad,)),)


@primitive
class Signal(Primitive):
    """The adjoint of `Spectrum`: the real part of the inverse, not divided by the length."""

    def infer(self, x: Spec) -> Spec:
        return Spec((*x.shape[:-1], x.shape[-1] // 2), x.dtype)

    def evaluate(self, x: Any) -> Any:
        return np.fft.ifft(x[..., ::2] + 1j * x[..., 1::2], norm="forward").real.astype(x.dtype)

    def gradient(self, grad: Tensor, *_: Tensor) -> Sequence[Any]:
        return (Tensor(Spectrum(), (grad,)),)
