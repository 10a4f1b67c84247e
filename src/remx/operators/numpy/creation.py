"""Arrays made from numbers and shapes alone. The front ends place them on `ctx`."""

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph.dtypes import FLOAT32, FLOAT64, INT32, INT64
from remx.operators.attributes import Ints, Scalar
from remx.operators.numpy.promotion import numpy_operator
from remx.operators.solver import same_shape
from remx.operators.tensor import creation
from remx.operators.tensor.creation import Length, Number
from remx.operators.tensor.repeating import Sizes
from remx.primitives import Tensor


@numpy_operator("_npi_zeros")
def zeros(*, shape: Ints = (), ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
    """Make an array of zeros."""
    return P.full(shape, 0, dtype)


@numpy_operator("_npi_ones")
def ones(*, shape: Ints = (), ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
    """Make an array of ones."""
    return P.full(shape, 1, dtype)


@numpy_operator("_npi_full_like", constraints=same_shape)
def full_like(
    a: Tensor, *, fill_value: Scalar, ctx: str = "", dtype: np.dtype | None = None
) -> Tensor:
    """Fill the shape of `a` with one number, by default in the dtype of `a`."""
    return P.full(a.shape, fill_value, a.dtype if dtype is None else dtype)


@numpy_operator("_npi_constant")
def constant(*, values: tuple[Number, ...], sizes: Sizes, dtype: np.dtype = FLOAT32) -> Tensor:
    """Make the array of shape `sizes` that holds `values`."""
    return P.constant(np.array(values, dtype), dtype).reshape(sizes)


@numpy_operator("_npi_arange")
def arange(
    *,
    start: Number,
    stop: Number | None = None,
    step: Number = 1,
    ctx: str = "",
    dtype: np.dtype = FLOAT32,
) -> Tensor:
    """Count from `start` up to, but without, `stop`; with no `stop`, from 0 up to `start`."""
    return creation.arange(start=start, stop=stop, step=step, dtype=dtype)


@numpy_operator("_npi_logspace")
def logspace(
    *,
    start: float,
    stop: float,
    num: Length = 50,
    endpoint: bool = True,
    base: float = 10.0,
    ctx: str = "",
    dtype: np.dtype = FLOAT32,
) -> Tensor:
    """Raise `base` to `num` evenly spaced powers from `start` to `stop`."""
    powers = creation.linspace(start=start, stop=stop, num=num, endpoint=endpoint, dtype=FLOAT64)
    return P.power(base, powers).astype(dtype)


@numpy_operator("_npi_eye")
def eye(
    *, N: Length, M: Length | None = None, k: int = 0, ctx: str = "", dtype: np.dtype = FLOAT32
) -> Tensor:
    """Make `N` rows of `M` columns (`N` if None), with ones on the `k`th diagonal."""
    return P.full((N, 0), 0, dtype) if M == 0 else creation.eye(N=N, M=M or 0, k=k, dtype=dtype)


@numpy_operator("_npi_identity")
def identity(*, shape: Sizes, ctx: str = "", dtype: np.dtype = FLOAT32) -> Tensor:
    """Make a matrix of this shape, with ones on its main diagonal."""
    if len(shape) != 2:
        raise ShapeError(f"shape is {shape}, expected two sizes")
    return eye(N=shape[0], M=shape[1], dtype=dtype)


@numpy_operator("_npi_indices")
def indices(*, dimensions: Sizes, dtype: np.dtype = INT32, ctx: str = "") -> Tensor:
    """Give, for each axis of a grid, every element's position along it."""
    if not dimensions:
        return P.full((0,), 0, dtype)
    grids = [P.positions(dimensions, axis) for axis in range(len(dimensions))]
    return P.stack([P.broadcast_to(grid, dimensions).astype(dtype) for grid in grids])


@numpy_operator("_npi_diag_indices_from", gives=INT64)
def diag_indices_from(data: Tensor) -> Tensor:
    """Give the indices of the main diagonal, one row for each axis."""
    if data.ndim < 2 or any(size != data.shape[0] for size in data.shape):
        raise MXNetValueError(f"shape {data.shape} is not two or more axes of one size")
    return P.broadcast_to(P.iota(data.shape[0]), (data.ndim, data.shape[0]))
