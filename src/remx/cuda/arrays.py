"""Blocks of device memory with a shape, and moving values between them and the host."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from remx.graph.dtypes import DType
from remx.memory import allocate

if TYPE_CHECKING:
    from remx.cuda.driver import Gpu


class DeviceArray:
    """C-contiguous, with those of a NumPy array's attributes that need no arithmetic.

    NumPy reads one through a copy on the host. `memory` keeps the block alive.
    """

    __slots__ = ("address", "dtype", "gpu", "memory", "shape")
    __array_ufunc__ = None

    def __init__(
        self, gpu: Gpu, memory: Any, address: int, shape: tuple[int, ...], dtype: DType
    ) -> None:
        self.gpu, self.memory, self.address, self.shape, self.dtype = (
            gpu,
            memory,
            address,
            shape,
            dtype,
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def part(self, start: int, shape: tuple[int, ...]) -> DeviceArray:
        """A view of the elements from the flat position `start` on."""
        assert 0 <= start <= self.size - math.prod(shape)
        address = self.address + start * self.dtype.itemsize
        return DeviceArray(self.gpu, self.memory, address, shape, self.dtype)

    def reshape(self, *shape: Any) -> DeviceArray:
        return self.part(0, np.broadcast_to(False, self.shape).reshape(*shape).shape)

    def copy(self) -> DeviceArray:
        return _copy(self, self.gpu)

    def fill(self, value: Any) -> None:
        if self.size:
            self.gpu.fill(self, np.array(value, self.dtype).tobytes())

    def __setitem__(self, key: Any, values: Any) -> None:
        """Overwrite all elements with values that broadcast to them."""
        assert key is Ellipsis
        if type(values) is not DeviceArray:
            if np.size(values) == 1:
                self.fill(np.reshape(values, ()))
            elif self.size:
                whole = np.broadcast_to(values, self.shape)
                self.gpu.upload(self.address, np.ascontiguousarray(whole, self.dtype))
        elif self.size:
            assert (values.shape, values.dtype) == (self.shape, self.dtype)
            overlaps = 0 < abs(values.address - self.address) < self.nbytes
            self.gpu.copy(self, values.copy() if overlaps else values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        values = allocate(self.shape, self.dtype)
        if values.size:
            self.gpu.download(values, self.address)
        return values if dtype is None else values.astype(dtype, copy=False)


def _copy(values: Any, gpu: Gpu) -> DeviceArray:
    copy = gpu.allocate(values.shape, values.dtype)
    if type(values) is DeviceArray or not values.size:
        copy[...] = values
    else:
        gpu.upload(copy.address, np.ascontiguousarray(values))
    return copy


def is_resident(values: Any, gpu: Gpu | None) -> bool:
    """Whether the memory is on that GPU, or on the host for None."""
    return (values.gpu if type(values) is DeviceArray else None) is gpu


def resident(values: Any, gpu: Gpu | None) -> Any:
    """The values themselves if they are there, and otherwise a copy."""
    if is_resident(values, gpu):
        return values
    return np.asarray(values) if gpu is None else _copy(values, gpu)
