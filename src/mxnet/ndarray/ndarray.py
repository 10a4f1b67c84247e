"""The NDArray class."""

from typing import TYPE_CHECKING, Any

import numpy as np

from mxnet._on_demand import from_package
from mxnet._wrappers import Wrappers
from mxnet.context import DEFAULT, Context
from mxnet.ndarray.arithmetic import Arithmetic
from mxnet.ndarray.conversion import Conversion
from mxnet.ndarray.dispatch import caller
from mxnet.ndarray.gradients import Gradients
from mxnet.ndarray.handles import by_handle
from mxnet.ndarray.indexing import Indexing
from mxnet.ndarray.interchange import Interchange
from mxnet.ndarray.views import Reshaping
from remx.graph import Spec
from remx.runtime import wait_for_all

py_slice = slice  # For code in which the operator `slice` hides the built-in.
_STORAGE_TYPE_ID_TO_STR = {-1: "undefined", 0: "default", 1: "row_sparse", 2: "csr"}
_STORAGE_TYPE_STR_TO_ID = {name: code for code, name in _STORAGE_TYPE_ID_TO_STR.items()}


class NDArray(Arithmetic, Indexing, Reshaping, Conversion, Gradients, Interchange):
    """A dense array of numbers on a context. Make one with `array`, `zeros` and the like.

    Most functions of `mx.nd` are also methods: `x.sum(axis=0)` is `mx.nd.sum(x, axis=0)`.
    """

    _device = DEFAULT
    stype = "default"
    writable = True

    def __init__(self, handle: Any = None, writable: bool = True) -> None:
        """A copy of what a monitor's callback was given, or an empty array for a pickle to fill."""
        self._data = np.empty(0, np.float32) if handle is None else by_handle(handle)._read().copy()
        self.writable = writable
        self._spec = Spec(self._data.shape, self._data.dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._spec[0]

    @property
    def ndim(self) -> int:
        return len(self._spec[0])

    @property
    def size(self) -> int:
        return self._spec.size

    @property
    def dtype(self) -> Any:
        """The type of the elements, as a NumPy scalar type such as `numpy.float32`."""
        return self._spec[1].type

    @property
    def context(self) -> Context:
        return self._device

    ctx = context

    def wait_to_read(self) -> None:
        """Wait for the values. An error in computing them is raised here."""
        self._wait()

    def split_v2(self, *args: Any, **kwargs: Any) -> Any:
        """Split along an axis into a number of equal parts, or at a tuple of positions."""
        return wrappers.split_v2(self, *args, **kwargs)

    def __repr__(self) -> str:
        sizes = "x".join(map(str, self.shape))
        return f"\n{self._read()}\n<{type(self).__name__} {sizes} @{self._device}>"

    if TYPE_CHECKING:  # The package adds the methods of `_fluent`.

        def __getattr__(self, name: str) -> Any: ...


def waitall() -> None:
    """Wait for all computations, and raise the first error that has not been raised yet."""
    wait_for_all()


call_operator = caller(NDArray)
wrappers = Wrappers(NDArray, call_operator, broadcasting=True)


__getattr__ = from_package(__name__)
