"""Shapes, arrays and matrices for tests, drawn from NumPy's global random state."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import mxnet as mx
from mxnet.test_utils.comparison import as_numpy

__all__ = [
    "assign_each", "assign_each2", "collapse_sum_like", "create_2d_tensor", "create_vector",
    "get_identity_mat", "get_identity_mat_batch", "new_matrix_with_real_eigvals_2d",
    "new_matrix_with_real_eigvals_nd", "new_orthonormal_matrix_2d",
    "new_sym_matrix_with_real_eigvals_2d", "new_sym_matrix_with_real_eigvals_nd", "np_reduce",
    "rand_coord_2d", "rand_shape_2d", "rand_shape_3d", "rand_shape_nd", "random_arrays",
    "random_sample", "random_uniform_arrays",
]  # fmt: skip


def _sizes(limits: Sequence[int], allow_zero_size: bool) -> tuple[int, ...]:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, most + 1)) for most in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """Two random sizes, up to and including the given ones."""
    return _sizes((dim0, dim1), allow_zero_size)


def rand_shape_3d(
    dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False
) -> tuple[int, ...]:
    """Three random sizes, up to and including the given ones."""
    return _sizes((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> tuple[int, ...]:
    """`num_dim` random sizes, up to and including `dim`."""
    return _sizes([dim] * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """A random point of the grid, below the upper bounds."""
    x, y = np.random.randint((x_low, y_low), (x_high, y_high), dtype=np.int64)
    return int(x), int(y)


def random_arrays(*shapes: Sequence[int]) -> Any:
    """Standard normal float32 NumPy arrays: one for one shape, else a list."""
    arrays = [np.asarray(np.random.standard_normal(shape), np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(
    *shapes: Sequence[int], low: float = 0.0, high: float = 1.0, dtype: Any = np.float32
) -> list[np.ndarray]:
    """A list of NumPy arrays that are uniform between `low` and `high`."""
    return [np.asarray(np.random.uniform(low, high, shape)).astype(dtype) for shape in shapes]


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """`k` members of the population, none of them twice."""
    if not 0 <= k <= len(population):
        raise ValueError(f"{k} members cannot be chosen from {len(population)}")
    return [population[i] for i in np.random.permutation(len(population))[:k]]


def _each(function: Callable[..., Any], *arrays: Any) -> np.ndarray:
    values = [as_numpy(x) for x in arrays]
    mapped = [function(*items) for items in zip(*(x.flat for x in values), strict=True)]
    return np.array(mapped, np.float64).reshape(values[0].shape)


def assign_each(the_input: Any, function: Callable[[Any], Any] | None) -> np.ndarray:
    """`function` of each element, as float64; a copy if there is no function."""
    return as_numpy(the_input).copy() if function is None else _each(function, the_input)


def assign_each2(input1: Any, input2: Any, function: Callable[..., Any] | None) -> np.ndarray:
    """`function` of each pair of elements; a copy of `input1` if there is no function."""
    return as_numpy(input1).copy() if function is None else _each(function, input1, input2)


def np_reduce(dat: Any, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce over several axes, or all, with a function that takes one axis at a time."""
    axes = range(dat.ndim) if axis is None else [int(a) % dat.ndim for a in np.atleast_1d(axis)]
    for each in sorted(axes, reverse=True):
        dat = numpy_reduce_func(dat, axis=each)
    return np.expand_dims(dat, tuple(axes)) if keepdims else dat


def collapse_sum_like(a: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Sum over the axes along which `shape` was broadcast to the shape of `a`."""
    if a.size == 0:
        return np.zeros(shape, a.dtype)
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(tuple(axis for axis in range(a.ndim) if padded[axis] == 1)).reshape(shape)


def create_vector(size: int, dtype: Any = np.int64) -> Any:
    """The NDArray 0, 1, 2 and so on."""
    return mx.nd.arange(0, size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """An NDArray in which each element is the number of its row."""
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def get_identity_mat(size: int) -> Any:
    """The identity matrix as an NDArray."""
    return mx.nd.eye(size)


def get_identity_mat_batch(size: int) -> Any:
    """A batch of two identity matrices."""
    return mx.nd.stack(*[get_identity_mat(size)] * 2)


def new_orthonormal_matrix_2d(n: int) -> np.ndarray:
    """A random orthogonal matrix."""
    return np.linalg.qr(np.random.standard_normal((n, n)))[0]


def _spread_eigenvalues(n: int) -> np.ndarray:
    """Values from 1 to 10 that keep their distance, so that the eigenvectors are well defined."""
    slots = np.random.permutation(n) + np.random.uniform(0.25, 0.75, n)
    return 1 + 9 * slots / max(n, 1)


def new_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A well-conditioned matrix, not symmetric, with small real eigenvalues."""
    stretched = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n)
    basis = stretched @ new_orthonormal_matrix_2d(n)
    return basis * _spread_eigenvalues(n) @ np.linalg.inv(basis)


def new_sym_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """A symmetric matrix with small, distinct eigenvalues of either sign."""
    basis = new_orthonormal_matrix_2d(n)
    matrix = basis * (_spread_eigenvalues(n) * np.random.choice([-1, 1], n)) @ basis.T
    return (matrix + matrix.T) / 2


def _batch_of(make: Callable[[int], np.ndarray], shape: Sequence[int]) -> np.ndarray:
    return np.array([make(shape[-1]) for _ in np.ndindex(*shape[:-2])]).reshape(shape)


def new_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    """A batch from `new_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Sequence[int]) -> np.ndarray:
    """A batch from `new_sym_matrix_with_real_eigvals_2d`."""
    return _batch_of(new_sym_matrix_with_real_eigvals_2d, shape)
