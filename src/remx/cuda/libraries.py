"""Matrix products through cuBLAS, and convolutions through cuDNN's graph interface."""

import ctypes
from collections.abc import Callable
from ctypes import c_int, c_longlong, c_size_t, c_void_p
from typing import Any

import numpy as np

from remx.cuda.rules import Convolution, Gemm, Matrix
from remx.errors import MXNetError

# From library_types.h and cublas_api.h.
_DATA_TYPES = {"float32": 0, "float64": 1, "float16": 2, "bfloat16": 14}
_COMPUTE_32F, _COMPUTE_64F, _COMPUTE_32F_FAST_TF32 = 68, 70, 77
_DEFAULT_ALGORITHM = -1
_DISALLOW_REDUCED_PRECISION_REDUCTION = 16
_BLAS_WORKSPACE = 32 << 20  # What NVIDIA recommends for Hopper. Graphs need one of our own.
_MOST_DNN_WORKSPACE = 1 << 30


class Blas:
    """CuPy's own binding refuses calls while a stream is being captured."""

    def __init__(self, stream: int, allocate: Callable[..., Any]) -> None:
        from cuda.pathfinder import load_nvidia_dynamic_lib

        library = ctypes.CDLL(load_nvidia_dynamic_lib("cublas").abs_path)
        self._handle = handle = c_void_p()
        self._workspace = allocate((_BLAS_WORKSPACE,), np.dtype(np.uint8))
        _check(library.cublasCreate_v2(ctypes.byref(handle)))
        _check(library.cublasSetStream_v2(handle, c_void_p(stream)))
        _check(library.cublasSetMathMode(handle, _DISALLOW_REDUCED_PRECISION_REDUCTION))
        workspace = c_void_p(self._workspace.address), c_size_t(_BLAS_WORKSPACE)
        _check(library.cublasSetWorkspace_v2(handle, *workspace))
        matrix = c_void_p, c_int, c_int, c_longlong
        self._gemm = library.cublasGemmStridedBatchedEx
        self._gemm.argtypes = (
            c_void_p, *[c_int] * 5, c_void_p, *matrix, *matrix, c_void_p, *matrix, *[c_int] * 3,
        )  # fmt: skip

    def prepare(self, gemm: Gemm) -> Callable[..., None]:
        """cuBLAS stores by columns, so it is asked for the transpose: `b.T @ a.T`."""
        code, double = _DATA_TYPES[gemm.dtype.name], gemm.dtype.itemsize == 8
        number = ctypes.c_double if double else ctypes.c_float
        one, zero = ctypes.byref(number(1)), ctypes.byref(number(0))
        compute = _COMPUTE_64F if double else _COMPUTE_32F_FAST_TF32 if gemm.tf32 else _COMPUTE_32F
        head = (
            self._handle,
            gemm.b.by_columns,
            gemm.a.by_columns,
            gemm.columns,
            gemm.rows,
            gemm.depth,
        )
        result = Matrix(False, gemm.columns, gemm.rows * gemm.columns)
        left, right, out = ((code, m.leading, m.batch_stride) for m in (gemm.a, gemm.b, result))
        tail = gemm.batch, compute, _DEFAULT_ALGORITHM

        def run(a: int, b: int, c: int, _: int) -> None:
            _check(self._gemm(*head, one, b, *right, a, *left, zero, c, *out, *tail))

        return run


def _check(status: int) -> None:
    if status:
        raise MXNetError(f"cuBLAS failed with status {status}")


class Dnn:
    """Engines come from cuDNN's heuristics, never from timing, so that runs repeat."""

    def __init__(self, stream: int) -> None:
        import cudnn

        self._handle = cudnn.create_handle()
        cudnn.set_stream(self._handle, stream)
        self._prepared: dict[Convolution, tuple[Callable[..., None], int]] = {}

    def prepare(self, convolution: Convolution) -> tuple[Callable[..., None], int]:
        """The function that runs it, and the bytes of workspace that it needs."""
        if convolution not in self._prepared:
            self._prepared[convolution] = self._build(convolution)
        return self._prepared[convolution]

    def _build(self, convolution: Convolution) -> tuple[Callable[..., None], int]:
        import cudnn

        types, notes = cudnn.data_type, cudnn.numerical_note
        name = convolution.dtype.name
        stored = {"float32": types.FLOAT, "float16": types.HALF, "bfloat16": types.BFLOAT16}[name]
        graph = cudnn.pygraph(
            handle=self._handle, io_data_type=stored, compute_data_type=types.FLOAT
        )
        *given, (shape, strides) = convolution.layouts()
        a, b = (graph.tensor(dim=dim, stride=stride, data_type=stored) for dim, stride in given)
        geometry = convolution.geometry
        operation = {
            "output": graph.conv_fprop,
            "image": graph.conv_dgrad,
            "weight": graph.conv_wgrad,
        }
        result = operation[convolution.wanted](
            a,
            b,
            padding=[low for low, _ in geometry.padding],
            stride=list(geometry.strides),
            dilation=list(geometry.dilations),
        )
        result.set_output(True).set_dim(shape).set_stride(strides).set_data_type(stored)
        refused = [notes.REDUCED_PRECISION_REDUCTION]
        if not convolution.tf32:
            refused += [notes.DOWN_CONVERT_INPUTS, *[notes.TENSOR_CORE] * (name == "float32")]
        if convolution.deterministic:
            refused.append(notes.NONDETERMINISTIC)
        try:
            graph.validate()
            graph.build_operation_graph()
            graph.create_execution_plans([cudnn.heur_mode.A, cudnn.heur_mode.FALLBACK])
            graph.deselect_numeric_notes(refused)
            graph.deselect_workspace_greater_than(_MOST_DNN_WORKSPACE)
            graph.check_support()
            graph.build_plans()
        except (cudnn.cudnnGraphNotSupportedError, RuntimeError) as error:
            raise MXNetError(f"cuDNN has no engine for {convolution}: {error}") from None

        def run(first: int, second: int, third: int, workspace: int) -> None:
            graph.execute({a: first, b: second, result: third}, workspace, handle=self._handle)

        return run, graph.get_workspace_size()
