"""The classes of sparse arrays."""

import math
import warnings
from collections.abc import Callable
from operator import index
from typing import Any, NoReturn

import numpy as np

from mxnet._wrappers import BINARY
from mxnet.base import NotSupportedForSparseNDArray, numeric_types
from mxnet.context import Context
from mxnet.ndarray.arithmetic import operate
from mxnet.ndarray.conversion import checked_dtype, numpy_values
from mxnet.ndarray.dispatch import apply, on_tape
from mxnet.ndarray.ndarray import NDArray
from mxnet.ndarray.views import Reshaping
from remx.errors import MXNetError, MXNetIndexError, MXNetTypeError, MXNetValueError, ShapeError
from remx.operators.sparse.arrays import (
    KINDS,
    SparseArray,
    as_dtype,
    assign,
    sparse,
    sparse_zeros,
)
from remx.operators.sparse.dispatch import COPIES
from remx.operators.sparse.pattern import CSR, ROW_SPARSE
from remx.operators.sparse.selection import row_range
from remx.runtime import MODE
from remx.runtime.array import copied

_SAME_SHAPE = {"add": "elemwise_add", "subtract": "elemwise_sub", "multiply": "elemwise_mul"}


def combine(name: str, lhs: Any, rhs: Any, into: Any = None) -> Any:
    """Apply the function `name` of `BINARY` in the form that keeps the most sparsity."""
    on_arrays, _, with_scalar, *_ = BINARY[name]
    if not isinstance(lhs, NDArray):
        return operate(on_arrays, BINARY[name].reflected, rhs, lhs)
    if isinstance(rhs, NDArray) and lhs.shape == rhs.shape and lhs.dtype == rhs.dtype:
        on_arrays = _SAME_SHAPE.get(name, on_arrays)
    return operate(on_arrays, with_scalar, lhs, rhs, into)


def _methods(name: str) -> tuple[Callable[[Any, Any], Any], ...]:
    """Python's operator, and its reflected and in-place forms."""
    return (
        lambda x, other: combine(name, x, other),
        lambda x, other: combine(name, other, x),
        lambda x, other: combine(name, x, other, (x,)),
    )


def _equality(name: str) -> Callable[[Any, Any], Any]:
    comparable = (NDArray, np.ndarray, list, tuple, *numeric_types)
    return lambda x, y: combine(name, x, y) if isinstance(y, comparable) else NotImplemented


class BaseSparseNDArray(SparseArray, NDArray):
    """What `CSRNDArray` and `RowSparseNDArray` have in common."""

    _dense_kind = NDArray
    _num_aux: int

    def __init__(self, handle: None = None) -> None:
        """An array with no contents, for a pickle to fill."""
        if handle is not None:
            raise TypeError("a sparse array is made with mx.nd.sparse.array(values)")

    __add__, __radd__, __iadd__ = _methods("add")
    __sub__, __rsub__, __isub__ = _methods("subtract")
    __mul__, __rmul__, __imul__ = _methods("multiply")
    __truediv__, __rtruediv__, __itruediv__ = __div__, __rdiv__, __idiv__ = _methods("divide")
    __mod__, __rmod__, __imod__ = _methods("modulo")
    __pow__, __rpow__ = _methods("power")[:2]
    __lt__, __le__ = _methods("lesser")[0], _methods("lesser_equal")[0]
    __gt__, __ge__ = _methods("greater")[0], _methods("greater_equal")[0]
    __eq__, __ne__ = _equality("equal"), _equality("not_equal")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __neg__(self) -> Any:
        return apply("negative", self)

    def __abs__(self) -> Any:
        return apply("abs", self)

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self._device}>"

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError("the truth of an NDArray of several elements is ambiguous")
        return super().__bool__()

    def asscalar(self) -> Any:
        """The only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"an array of shape {self.shape} is not a scalar")
        return super().asscalar()

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def data(self) -> NDArray:
        """A copy of the stored values."""
        return self._part(self._values._read())

    @property
    def indices(self) -> NDArray:
        """A copy of the stored rows' numbers or, for csr, of the stored values' columns."""
        return self._part(self._pattern.indices)

    def _part(self, values: np.ndarray) -> NDArray:
        return NDArray._adopt(copied(values), self._device)

    def wait_to_read(self) -> None:
        """Raise the error that computing this array met, if there was one."""
        if failure := self._failure():
            failure.raise_once()

    def check_format(self, full_check: bool = True) -> None:
        """Raise unless the parts fit together and, with `full_check`, the indices are valid.

        Valid indices are inside the shape, distinct and ascending.
        """
        self._pattern.check_extent()
        if full_check:
            self._pattern.check_bounds()
            if not self._pattern.is_ascending():
                raise MXNetError(f"the indices of a {self.stype} array must strictly ascend")

    def asnumpy(self) -> np.ndarray:
        """The values as a dense NumPy array."""
        return self._read()

    def astype(self, dtype: Any, copy: bool = True) -> Any:
        """A copy in another dtype. With `copy=False`, the array itself if it has that dtype."""
        dtype = checked_dtype(dtype)
        if dtype == self._spec.dtype:
            return self.copy() if copy else self
        if MODE.recording and on_tape(self):
            return apply("Cast", self, dtype=dtype).tostype(self.stype)
        pattern, values = self._parts()
        return sparse(pattern, as_dtype(values, dtype), self._device)

    def _copied_to(self, device: Context) -> Any:
        return COPIES((self,), device=device)[0]

    def copyto(self, other: Any) -> Any:
        """Copy the values into an array of any storage type, or to a new one on a context."""
        if not isinstance(other, NDArray) or other is self:
            return super().copyto(other)
        return COPIES((self,), into=(other,))[0]

    def detach(self) -> Any:
        """An array on the same stored values, through which no gradient flows."""
        twin = sparse(self._pattern, self._values._data, self._device)
        twin._values = self._values._view(self._values._data)
        return twin

    def __setitem__(self, key: Any, value: Any) -> None:
        """Only `x[:] = value` can be assigned, from an array or a number."""
        if key is not Ellipsis and not (isinstance(key, slice) and key == slice(None)):
            raise MXNetValueError(f"a {self.stype} array can only be assigned whole: x[:] = value")
        if value is self:
            warnings.warn("an array is being assigned to itself", RuntimeWarning, stacklevel=2)
        elif isinstance(value, NDArray):
            value.copyto(self)
        elif isinstance(value, numeric_types) and value == 0:
            assign(self, sparse_zeros(self.stype, self._spec), owned=True)
        else:
            values = numpy_values(value, self._spec.dtype)
            if values.shape not in ((), self.shape):
                raise ShapeError(f"values of shape {values.shape} do not fit shape {self.shape}")
            self._assign(np.ascontiguousarray(np.broadcast_to(values, self.shape)))

    def reshape(self, *shape: Any, **kwargs: Any) -> NoReturn:
        """Not available: convert the array with `tostype('default')` first."""
        raise NotSupportedForSparseNDArray(self.reshape, None, *shape)

    def _reshaped(self, name: str, *given: tuple[str, Any]) -> Any:
        return apply(name, self, **dict(given))

    def broadcast_to(self, shape: Any) -> Any:
        """A dense array of this shape, with the axes of size 1 repeated."""
        return Reshaping.broadcast_to(self.tostype("default"), shape)


class CSRNDArray(BaseSparseNDArray):
    """A matrix in compressed sparse rows. Make one with `csr_matrix`.

    Row `i` has the values `data[indptr[i]:indptr[i + 1]]`, in the columns that `indices` gives.
    """

    stype, _num_aux = CSR, 2

    @property
    def indptr(self) -> NDArray:
        """A copy of the positions at which the rows start, and of the number of stored values."""
        return self._part(self._pattern.starts)

    def __getitem__(self, key: Any) -> Any:
        """A copy of one row, as a matrix, or of a range of rows."""
        rows = len(self)
        if isinstance(key, slice):
            if key.step not in (None, 1):
                raise MXNetValueError("a csr array can only be sliced with a step of 1")
            if key == slice(None):
                return self
            first, last, _ = key.indices(rows)
        elif isinstance(key, int | np.integer):
            if not -rows <= key < rows:
                raise MXNetIndexError(f"row {key} is outside an array of {rows} rows")
            first = index(key) % rows
            last = first + 1
        else:
            raise MXNetValueError("a csr array is indexed by a row or a slice; see slice and take")
        if MODE.recording and on_tape(self):
            return apply("slice", self, begin=(first,), end=(last,))
        return row_range(self, first, max(first, last))

    def asscipy(self) -> Any:
        """A copy as a `scipy.sparse.csr_matrix`."""
        from scipy.sparse import csr_matrix

        self._parts()  # SciPy would trust invalid indices.
        parts = self._values._read(), self._pattern.indices, self._pattern.indptr
        return csr_matrix(parts, shape=self.shape, copy=True)


class RowSparseNDArray(BaseSparseNDArray):
    """An array that stores some of its rows: `data[i]` is row `indices[i]`, and the rest are zero.

    Make one with `row_sparse_array`.
    """

    stype, _num_aux = ROW_SPARSE, 1

    def __getitem__(self, key: Any) -> Any:
        """Only `x[:]`, which is the array itself."""
        if not (isinstance(key, slice) and key == slice(None)):
            raise MXNetTypeError("a row_sparse array cannot be indexed; pick rows with retain")
        return self

    def retain(self, indices: NDArray) -> RowSparseNDArray:
        """A copy with only the rows listed."""
        return apply("_sparse_retain", self, indices)


KINDS.update({CSR: CSRNDArray, ROW_SPARSE: RowSparseNDArray})
CSRNDArray.__module__ = RowSparseNDArray.__module__ = "mxnet.ndarray.sparse"  # As pickles say.
