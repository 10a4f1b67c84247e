"""Opaque primitives between a plan's launches: on CuPy where it agrees, or else on the host."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from remx.compiler.evaluation import BoundEvaluation
from remx.cuda.arrays import DeviceArray
from remx.primitives.fourier import Signal, Spectrum
from remx.primitives.reductions import CumulativeSum
from remx.primitives.sorting import ArgSort, Sort

if TYPE_CHECKING:
    from remx.cuda.driver import Gpu

_ON_CUPY = (ArgSort, Sort, CumulativeSum, Spectrum, Signal)
_CUPY_DTYPES = ("float32", "float64", "int32", "int64")


def evaluate(step: BoundEvaluation, arrays: Sequence[DeviceArray], gpu: Gpu) -> None:
    if isinstance(step.primitive, _ON_CUPY) and all(
        dtype.name in _CUPY_DTYPES and 0 not in shape for _, shape, dtype, *_ in step.operands
    ):
        with gpu.computing():
            step(arrays, gpu.view)
        return
    written: list[tuple[int, np.ndarray]] = []

    def staged(array: DeviceArray, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
        reaches = [(size - 1) * stride for size, stride in zip(shape, strides)]
        start = sum(reach for reach in reaches if reach < 0)
        span = np.empty(sum(map(abs, reaches)) + dtype.itemsize, np.uint8)
        if wanted:
            wanted.pop()
            gpu.download(span, array.address + offset + start)
        else:
            written.append((array.address + offset + start, span))
        return np.ndarray(shape, dtype, span, -start, strides)

    wanted = [place for place in step.operands if 0 not in place[1]]  # Results are viewed last.
    step(arrays, staged)
    for address, span in written:
        gpu.upload(address, span)
