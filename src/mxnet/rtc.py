"""Users' own CUDA kernels, compiled at run time and launched on NDArrays."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mxnet.context import Context, usable
from mxnet.ndarray import NDArray
from remx.cuda import devices
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError

_DTYPES = {
    "float": "float32", "double": "float64", "__half": "float16", "uint8_t": "uint8",
    "int": "int32", "int32_t": "int32", "int8_t": "int8", "char": "int8", "int64_t": "int64",
}  # fmt: skip
_ARGUMENT = re.compile(r"\s*(const\s+)?(\w+)\s*(\*)?\s*(\w+)?\s*")
_OLDEST_ARCHITECTURE = "80"


class _Parameter(NamedTuple):
    dtype: np.dtype[Any]
    is_array: bool
    is_const: bool


class CudaModule:
    """CUDA C++ `source`, compiled by NVRTC with `options`.

    Kernels must be `extern "C"`, or else be named in `exports`, as in "axpy<float>".
    """

    def __init__(
        self, source: str, options: Sequence[str] | str = (), exports: Sequence[str] | str = ()
    ) -> None:
        self._source = source
        self._options, self._exports = (
            [x] if isinstance(x, str) else list(x) for x in (options, exports)
        )
        self._images: dict[str, tuple[bytes, dict[str, str]]] = {}
        self._functions: dict[tuple[int, str], int] = {}
        self._image(devices.gpu(0).architecture if devices.count() else _OLDEST_ARCHITECTURE)

    def _image(self, architecture: str) -> tuple[bytes, dict[str, str]]:
        try:
            from remx.cuda import nvrtc
        except ImportError:
            raise MXNetError(f"CudaModule cannot be used: {devices.INSTALL}") from None
        if architecture not in self._images:
            chosen = any(option.startswith(("-arch", "--gpu-arch")) for option in self._options)
            options = self._options + [f"--gpu-architecture=sm_{architecture}"] * (not chosen)
            self._images[architecture] = nvrtc.build(self._source, options, self._exports)
        return self._images[architecture]

    def _function(self, gpu: Any, name: str) -> int:
        if (gpu.number, name) not in self._functions:
            image, symbols = self._image(gpu.architecture)
            self._functions[gpu.number, name] = gpu.function(image, symbols.get(name, name))
        return self._functions[gpu.number, name]

    def get_kernel(self, name: str, signature: str) -> CudaKernel:
        """The kernel `name`, whose parameters are as in "const float *x, float *y, float a"."""
        parameters = []
        for text in signature.split(",") if signature.strip() else ():
            match = _ARGUMENT.fullmatch(text)
            if match is None:
                raise MXNetValueError(f"{text!r} is not of the form '(const) type (*) (name)'")
            if match[2] not in _DTYPES:
                raise MXNetTypeError(f"the type in {text!r} is none of {', '.join(_DTYPES)}")
            parameters.append(
                _Parameter(np.dtype(_DTYPES[match[2]]), bool(match[3]), bool(match[1]))
            )
        return CudaKernel(self, name, parameters)


class CudaKernel:
    """What `CudaModule.get_kernel` gives."""

    def __init__(self, module: CudaModule, name: str, parameters: Sequence[_Parameter]) -> None:
        self._module, self._name, self._parameters = module, name, parameters

    def launch(
        self,
        args: Sequence[Any],
        ctx: Context,
        grid_dims: Sequence[int],
        block_dims: Sequence[int],
        shared_mem: int = 0,
    ) -> None:
        """Run on `ctx`, with an NDArray for each pointer and a number for each other parameter."""
        gpu = devices.gpu_of(usable(ctx))
        if gpu is None:
            raise MXNetValueError(f"{self._name} must be launched on a GPU, not on {ctx}")
        if len(grid_dims) != 3 or len(block_dims) != 3:
            raise MXNetValueError("grid_dims and block_dims must each have three sizes")
        if len(args) != len(self._parameters):
            raise MXNetTypeError(
                f"{self._name} takes {len(self._parameters)} arguments, not {len(args)}"
            )
        values = []
        for number, (given, (dtype, is_array, is_const)) in enumerate(zip(args, self._parameters)):
            if not is_array:
                values.append(np.array(given, dtype).reshape(()))
            elif (
                isinstance(given, NDArray)
                and not given._pattern
                and (given.context, given.dtype) == (ctx, dtype)
            ):
                data: Any = given._read_in_place() if is_const else given._write()
                values.append(np.array(data.address, np.uint64))
            else:
                raise MXNetTypeError(
                    f"argument {number} of {self._name} must be a dense {dtype} NDArray on {ctx}"
                )
        gpu.launch(
            self._module._function(gpu, self._name), grid_dims, block_dims, shared_mem, values
        )
