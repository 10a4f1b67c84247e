"""The `ndarray` class."""

from collections.abc import Callable
from operator import index
from typing import Any

import numpy as onp

from mxnet._fluent import FLUENT_METHODS
from mxnet.context import Context
from mxnet.ndarray import NDArray
from mxnet.ndarray.arithmetic import forward_method, in_place_method, reflected_method
from mxnet.ndarray.views import view_of
from mxnet.numpy import _protocols
from mxnet.numpy._dispatch import Kinds, as_symbol, is_number, is_symbol, is_tensor
from mxnet.numpy._elementwise import BINARY, UFUNCS, operate
from mxnet.numpy._methods import COMPARISONS, OPERATORS, Methods, unpacked
from mxnet.util import np_shape
from remx.errors import ShapeError
from remx.runtime import MODE


class ndarray(Methods, NDArray):  # type: ignore[misc]
    """An array that follows NumPy, and that autograd can differentiate. Make one with `array`.

    A selection or a reshaping is a view if it is contiguous, and otherwise a copy.
    """

    __module__ = "mxnet.numpy"
    __hash__ = object.__hash__
    __array_ufunc__ = _protocols.array_ufunc
    __array_function__ = _protocols.array_function

    @property
    def dtype(self) -> Any:
        return self._spec[1]

    @property
    def itemsize(self) -> int:
        return self._data.itemsize

    @property
    def nbytes(self) -> int:
        return self._data.nbytes

    @property
    def device(self) -> Context:
        """MXNet 2.0's name for `ctx`."""
        return self._device

    @property
    def grad(self) -> Any:
        """The array that receives this one's gradient, or None if there is none."""
        grad = super().grad
        return None if grad is None else grad.as_np_ndarray()

    def as_in_ctx(self, ctx: Context) -> ndarray:
        """The array itself if it is on `ctx`, and otherwise a copy there."""
        return self.as_in_context(ctx)

    def to_device(self, device: Context) -> ndarray:
        """MXNet 2.0's name for `as_in_ctx`."""
        return self.as_in_context(device)

    def as_nd_ndarray(self) -> Any:
        """A classic NDArray on the same memory, at the same place on the tape."""
        return self._as_kind(NDArray)

    def copy(self, order: str = "C") -> ndarray:
        """A copy on the same context."""
        if order != "C":
            raise NotImplementedError(f"order is {order!r}, but arrays are laid out in C order")
        return self._copied_to(self._device)

    def reshape(self, *shape: Any, order: str = "C") -> Any:
        """A view of the same elements in another shape, in which one size may be -1."""
        if order != "C" or not shape:
            return super().reshape(*shape, order=order)
        try:
            return view_of(self, self._data.reshape(unpacked(shape)))
        except ValueError as error:
            raise ShapeError(str(error)) from None

    def item(self, *args: Any) -> Any:
        """The only element, or the one at an index, as a Python number."""
        return self._read().item(*args)

    def tolist(self) -> Any:
        """The elements as Python numbers in nested lists."""
        return self._read().tolist()

    def fill(self, value: Any) -> None:
        """Write one number everywhere."""
        self[...] = value

    def __getitem__(self, key: Any) -> Any:
        if is_symbol(*key) if type(key) is tuple else is_symbol(key):
            return as_symbol(self)[key]
        if MODE.numpy_shape:
            return super().__getitem__(key)
        with np_shape():
            return super().__getitem__(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        with np_shape():
            super().__setitem__(key, value)

    def __contains__(self, value: Any) -> bool:
        return bool((self == value).any())

    def __index__(self) -> int:
        return index(self._read())

    def _elsewhere(self) -> str:
        return "" if self._device.device_type == "cpu" else str(self._device)

    def __repr__(self) -> str:
        values = self._read()
        text = onp.array2string(values, separator=", ", prefix="array(")
        notes = [f"shape={values.shape}"] if not values.size and values.ndim > 1 else []
        notes += [f"dtype={values.dtype}"] if values.dtype not in (onp.float32, bool) else []
        notes += [f"ctx={self._device}"] if self._elsewhere() else []
        return f"array({', '.join([text, *notes])})"

    def __str__(self) -> str:
        return f"{self._read()} @{self._device}" if self._elsewhere() else str(self._read())

    def __format__(self, spec: str) -> str:
        return format(self._read(), spec) if spec or not self.ndim else str(self)


def _from_the_right(name: str) -> Callable[[Any, Any], Any]:
    with_number = reflected_method(BINARY[name], operate)
    return lambda x, other: with_number(x, other) if is_number(other) else UFUNCS[name](other, x)


def _equality(name: str) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        known = (
            is_number(other) or is_tensor(other) or isinstance(other, list | tuple | onp.ndarray)
        )
        return UFUNCS[name](self, other) if known else NotImplemented

    return method


def _classic(name: str) -> Callable[..., Any]:
    """Methods such as `relu`, which NumPy lacks, still give an array of this class."""

    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        result = getattr(NDArray, name)(self, *args, **kwargs)
        return (
            [x.as_np_ndarray() for x in result] if type(result) is list else result.as_np_ndarray()
        )

    return method


for _short, _name in OPERATORS.items():
    setattr(ndarray, f"__{_short}__", forward_method(BINARY[_name], operate))
    setattr(ndarray, f"__r{_short}__", _from_the_right(_name))
    setattr(ndarray, f"__i{_short}__", in_place_method(BINARY[_name], operate))
for _short, _name in (("radd", "add"), ("rmul", "mul")):
    setattr(ndarray, f"__{_short}__", getattr(ndarray, f"__{_name}__"))
for _short in ("eq", "ne"):
    setattr(ndarray, f"__{_short}__", _equality(COMPARISONS[_short]))
for _name in set(FLUENT_METHODS) - set(dir(Methods)):
    setattr(ndarray, _name, _classic(_name))
Kinds.array = ndarray
