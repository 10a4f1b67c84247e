"""One GPU through CuPy: its memory, its stream and its kernels. All work goes on that stream."""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any

import cupy
import numpy as np
from cupy.cuda import driver, runtime

from remx.cuda import libraries, nvrtc
from remx.cuda.arrays import DeviceArray
from remx.cuda.rules import Convolution, Gemm
from remx.errors import MXNetError
from remx.graph.dtypes import DType
from remx.memory import OutOfMemoryError

_STAGED_BYTES = 1 << 16
_FAULTS = (runtime.CUDARuntimeError, driver.CUDADriverError)


class Gpu:
    """Inside `with gpu:` it is this thread's current device, and no other thread uses it."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._lock = threading.RLock()
        self._outer: list[int] = []
        self._functions: dict[str, int] = {}
        self._abandoned = False
        with self:
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self._pool = cupy.cuda.MemoryPool()
            self.architecture = cupy.cuda.Device(number).compute_capability

    def __enter__(self) -> None:
        if self._abandoned:
            raise MXNetError("an array on a GPU cannot be used in a forked process")
        self._lock.acquire()
        self._outer.append(runtime.getDevice())
        runtime.setDevice(self.number)  # This also gives a new thread the device's context.

    def __exit__(self, _: Any, error: BaseException | None, __: Any) -> None:
        outer = self._outer.pop()
        self._lock.release()
        if outer != self.number:
            runtime.setDevice(outer)
        if isinstance(error, cupy.cuda.memory.OutOfMemoryError):
            raise OutOfMemoryError(f"gpu({self.number}) is out of memory: {error}") from None
        if isinstance(error, _FAULTS):
            raise MXNetError(f"gpu({self.number}) failed: {error}") from error

    def abandon(self) -> None:
        self._abandoned = True

    # Memory. Blocks are reused without waiting, which the single stream makes safe.

    def allocate(self, shape: tuple[int, ...], dtype: DType) -> DeviceArray:
        size = math.prod(shape) * dtype.itemsize
        if size >= 1 << 62:
            raise OutOfMemoryError(f"no memory for an array of shape {shape} and dtype {dtype}")
        with self:
            memory = self._pool.malloc(size)
        return DeviceArray(self, memory, memory.ptr, shape, dtype)

    def pinned(self, shape: tuple[int, ...], dtype: DType) -> np.ndarray:
        """Host memory that the device reads at full speed."""
        with self:
            memory = cupy.cuda.alloc_pinned_memory(math.prod(shape) * dtype.itemsize)
        return np.ndarray(shape, dtype, memory)

    def release_idle(self) -> None:
        with self:
            self._pool.free_all_blocks()

    def memory_info(self) -> tuple[int, int]:
        with self:
            return runtime.memGetInfo()

    def upload(self, address: int, values: np.ndarray) -> None:
        """The caller may change `values` at once: CUDA has staged a small copy, or we wait."""
        small = values.nbytes <= _STAGED_BYTES
        source = values.copy() if small else values  # A copy is not pinned.
        with self:
            self._copy(address, source.ctypes.data, source.nbytes, runtime.memcpyHostToDevice)
            if not small:
                self.stream.synchronize()

    def download(self, values: np.ndarray, address: int) -> None:
        with self:
            self._copy(values.ctypes.data, address, values.nbytes, runtime.memcpyDeviceToHost)
            self.stream.synchronize()

    def copy(self, target: DeviceArray, source: DeviceArray) -> None:
        if source.gpu is not self:
            source.gpu.synchronize()
        with self:
            self._copy(target.address, source.address, source.nbytes, runtime.memcpyDefault)
            if source.gpu is not self:
                self.stream.synchronize()

    def _copy(self, target: int, source: int, size: int, kind: int) -> None:
        runtime.memcpyAsync(target, source, size, kind, self.stream.ptr)

    def fill(self, target: DeviceArray, element: bytes) -> None:
        if len(set(element)) == 1:
            with self:
                runtime.memsetAsync(target.address, element[0], target.nbytes, self.stream.ptr)
            return
        bits = np.frombuffer(element, f"u{len(element)}")
        with self.computing():
            self.view(target, (target.size,), bits.dtype, 0, None).fill(bits[0])

    def synchronize(self) -> None:
        with self:
            self.stream.synchronize()

    # CuPy's arrays

    @contextmanager
    def computing(self) -> Iterator[None]:
        """CuPy's own functions run on our stream inside this."""
        with self, self.stream:
            yield

    def view(self, array: DeviceArray, shape: Any, dtype: DType, offset: int, strides: Any) -> Any:
        """A CuPy array on the same memory. The offset and the strides count bytes."""
        pointer = array.memory + (array.address - array.memory.ptr + offset)
        return cupy.ndarray(shape, dtype, pointer, strides and tuple(strides))

    def borrow(self, tensor: Any) -> DeviceArray:
        """The memory of a DLPack tensor on this GPU."""
        with self.computing():
            array = cupy.from_dlpack(tensor)
        if not array.flags.c_contiguous:
            raise MXNetError("only C-contiguous memory can be shared; make a contiguous copy")
        return DeviceArray(self, array.data, array.data.ptr, array.shape, array.dtype)

    # Kernels

    def load(self, sources: Sequence[str]) -> list[int]:
        """The function that each source defines. They stay loaded."""
        missing = [source for source in dict.fromkeys(sources) if source not in self._functions]
        images = nvrtc.compile_all(missing, self.architecture)
        for source, image in zip(missing, images):
            self._functions[source] = self.function(image, nvrtc.ENTRY)
        return [self._functions[source] for source in sources]

    def function(self, image: bytes, symbol: str) -> int:
        with self:
            return driver.moduleGetFunction(driver.moduleLoadData(image), symbol)

    def launch(
        self,
        function: int,
        grid: Sequence[int],
        block: Sequence[int],
        shared: int,
        values: Sequence[np.ndarray],
    ) -> None:
        pointers = np.array([value.ctypes.data for value in values], np.uint64)
        with self:
            driver.launchKernel(
                function, *grid, *block, shared, self.stream.ptr, pointers.ctypes.data, 0
            )

    def launcher(self, function: int, blocks: int, threads: int, arguments: int) -> Any:
        """A function and its arguments. `arguments` is the address of a pointer to each one."""
        return driver.launchKernel, (
            function,
            blocks,
            1,
            1,
            threads,
            1,
            1,
            0,
            self.stream.ptr,
            arguments,
            0,
        )

    def capture(self, launch: Callable[[], None]) -> Callable[[], None]:
        """What `launch` would put on the stream, as a CUDA graph."""
        self.stream.begin_capture()
        try:
            launch()
        finally:
            graph = self.stream.end_capture()
        return lambda: graph.launch(self.stream)

    # Libraries. Each gives a function of the operands', the result's and a workspace's addresses.

    def gemm(self, gemm: Gemm) -> tuple[Callable[..., None], int]:
        return self._blas.prepare(gemm), 0

    def convolution(self, convolution: Convolution) -> tuple[Callable[..., None], int]:
        with self:
            return self._dnn.prepare(convolution)

    @cached_property
    def _blas(self) -> libraries.Blas:
        with self:
            return libraries.Blas(self.stream.ptr, self.allocate)

    @cached_property
    def _dnn(self) -> libraries.Dnn:
        return libraries.Dnn(self.stream.ptr)
