"""A stand-in for `remx.cuda.driver.Gpu` that runs the generated source on the host.

Every kernel is also compiled by the real NVRTC. Each block of memory ends at a guard page.
"""

import ctypes
import itertools
import math
import mmap
import shutil
import subprocess
import threading
from contextlib import nullcontext
from pathlib import Path

import numpy as np

from remx.cuda import nvrtc
from remx.cuda.arrays import DeviceArray
from remx.memory import OutOfMemoryError
from remx.primitives.contraction import multiply_matrices

ARCHITECTURES = ("80", "90")
CAPACITY = 1 << 32
COMPILER = ["g++", "-std=c++17", "-fPIC", "-w", "-fno-strict-aliasing", "-fsanitize=alignment",
            "-fsanitize-undefined-trap-on-error"]  # fmt: skip
_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int


def at(address, shape, dtype, strides=None):
    """A NumPy array on memory that someone else keeps alive."""
    one = np.frombuffer((ctypes.c_char * dtype.itemsize).from_address(address), np.uint8)
    if strides is None:
        strides = np.empty(shape, dtype).strides
    bits = np.lib.stride_tricks.as_strided(one.view(f"u{dtype.itemsize}"), shape, strides)
    return bits.view(dtype)


class Kernels:
    def __init__(self, folder):
        self.folder, self.functions, self.numbers = Path(folder), {}, itertools.count()
        header = shutil.copy(Path(__file__).with_name("emulation.h"), self.folder)
        subprocess.run([*COMPILER, "-x", "c++-header", header], check=True)

    def load(self, sources):
        missing = [source for source in dict.fromkeys(sources) if source not in self.functions]
        if missing:
            for architecture in ARCHITECTURES:
                nvrtc.compile_all(missing, architecture)
            library = self._build(missing)
            self.functions |= {source: library[f"run{n}"] for n, source in enumerate(missing)}
        return [self.functions[source] for source in sources]

    def _build(self, sources):
        parts = ['#include "emulation.h"']
        for number, source in enumerate(sources):
            barriers = int("__syncthreads" in source)
            inner = source.replace('extern "C"', "")
            parts += [
                f"namespace n{number} {{ {inner} }}",
                f'extern "C" void run{number}(unsigned blocks, unsigned threads, void **given) {{',
                f"launch([] {{ call(n{number}::kernel); }}, {barriers}, blocks, threads, given);",
                "}",
            ]
        path = self.folder / f"kernels{next(self.numbers)}.cpp"
        path.write_text("\n".join(parts))
        subprocess.run([*COMPILER, "-shared", path, "-o", path.with_suffix(".so")], check=True)
        return ctypes.PyDLL(path.with_suffix(".so"))


class EmulatedGpu:
    def __init__(self, number, kernels):
        self.number, self.load, self._lock = number, kernels.load, threading.RLock()

    def __enter__(self):
        self._lock.acquire()

    def __exit__(self, *_):
        self._lock.release()

    def allocate(self, shape, dtype):
        size = -(-math.prod(shape) * dtype.itemsize // 16) * 16
        if size > CAPACITY:
            raise OutOfMemoryError(f"gpu({self.number}) is out of memory")
        usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)
        memory[usable - size : usable] = 0xFF  # NaN, wherever it is read before it is written.
        assert _protect(memory.ctypes.data + usable, mmap.PAGESIZE, 0) == 0
        return DeviceArray(self, memory, memory.ctypes.data + usable - size, shape, dtype)

    def pinned(self, shape, dtype):
        return np.empty(shape, dtype)

    def upload(self, address, values):
        assert values.flags.c_contiguous
        ctypes.memmove(address, values.ctypes.data, values.nbytes)

    def download(self, values, address):
        ctypes.memmove(values.ctypes.data, address, values.nbytes)

    def copy(self, target, source):
        ctypes.memmove(target.address, source.address, source.nbytes)

    def fill(self, target, element):
        ctypes.memmove(target.address, element * target.size, target.nbytes)

    def synchronize(self):
        pass

    release_idle = abandon = synchronize

    def memory_info(self):
        return CAPACITY, CAPACITY

    def computing(self):
        return nullcontext()

    def view(self, array, shape, dtype, offset, strides):
        return at(array.address + offset, shape, dtype, strides)

    def launcher(self, function, blocks, threads, arguments):
        assert 0 < blocks < 2**31
        return function, (blocks, threads, ctypes.c_void_p(arguments))

    def capture(self, launch):
        """Nothing is recorded: a run is launched again, from the table that it then holds."""
        run, table = launch.__self__, launch.__self__._table.copy()

        def replay():
            before = run._table.copy()
            run._table[...] = table
            launch()
            run._table[...] = before

        return replay

    def gemm(self, gemm):
        def matrices(address, rows, columns, matrix):
            assert matrix.leading >= (rows if matrix.by_columns else columns)
            steps = (1, matrix.leading) if matrix.by_columns else (matrix.leading, 1)
            strides = [step * gemm.dtype.itemsize for step in (matrix.batch_stride, *steps)]
            return at(address, (gemm.batch, rows, columns), gemm.dtype, strides)

        def run(a, b, c, _):
            left = matrices(a, gemm.rows, gemm.depth, gemm.a)
            with np.errstate(all="ignore"):
                result = multiply_matrices(left, matrices(b, gemm.depth, gemm.columns, gemm.b))
            at(c, result.shape, gemm.dtype)[...] = result

        return run, 0

    def convolution(self, convolution):
        def run(*addresses):
            assert not any(address % 16 for address in addresses)
            a, b, result = (
                np.moveaxis(
                    at(
                        address,
                        shape,
                        convolution.dtype,
                        [s * convolution.dtype.itemsize for s in strides],
                    ),
                    1,
                    -1,
                )
                for address, (shape, strides) in zip(addresses, convolution.layouts())
            )
            with np.errstate(all="ignore"):
                result[...] = convolution.evaluate(a, b)

        return run, 16
