"""Optimizer states as pickles that MXNet can read, loaded without running code from them."""

import io
import pickle
import pickletools
import sys
from collections import OrderedDict
from functools import reduce
from typing import Any

import numpy as np

from mxnet.lr_scheduler import LRScheduler
from mxnet.ndarray import NDArray
from mxnet.optimizer.base import Optimizer
from remx.errors import MXNetValueError

_CLASSES = (NDArray, Optimizer, LRScheduler)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """NumPy's scalars become Python's, as NumPy 1 cannot read those of NumPy 2."""
        if isinstance(value, np.number | np.bool_):
            return type(value.item()), (value.item(),)
        return NotImplemented


def dumps(value: Any) -> bytes:
    file = io.BytesIO()
    _Pickler(file, protocol=4).dump(value)
    return file.getvalue()


class _NumericDType:
    """Stands in for a pickled dtype, whose own state could make NumPy read bytes as pointers."""

    def __init__(self, code: str, *_: Any) -> None:
        self.dtype = np.dtype(code)
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds NumPy values of dtype {self.dtype}")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


def _as_bytes(data: str | bytes, encoding: str = "latin1") -> bytes:
    """Python 2's strings, and bytes under the old protocols, arrive as Latin-1 text."""
    return data.encode("latin1") if isinstance(data, str) else data


def _scalar(dtype: _NumericDType, data: str | bytes) -> Any:
    return np.frombuffer(_as_bytes(data), dtype.dtype).item()


class _NumericArray(np.ndarray):
    def __setstate__(self, state: Any) -> None:
        version, shape, dtype, fortran, data = state
        values = np.frombuffer(_as_bytes(data), dtype.dtype).reshape(shape)  # Checks the shape.
        super().__setstate__((version, values.shape, dtype.dtype, fortran, _as_bytes(data)))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)


def _instance(cls: type, *_: Any) -> Any:
    return object.__new__(cls)


# What plain data is rebuilt with, by the last part of the module's name and the name in it.
_BUILDERS: dict[tuple[str, str], Any] = {
    **{("builtins", t.__name__): t for t in (bool, int, float, set, frozenset, object)},
    ("builtins", "bytearray"): lambda data=b"", encoding="": bytearray(memoryview(_as_bytes(data))),
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): _as_bytes,
    ("copyreg", "_reconstructor"): _instance,
    ("numpy", "dtype"): _NumericDType,
    ("numpy", "ndarray"): None,
    ("multiarray", "scalar"): _scalar,
    ("multiarray", "_reconstruct"): lambda *_: _NumericArray(0),
}
_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = _PYTHON_2_MODULES.get(module, module).rpartition(".")[2], name
        if key in _BUILDERS:
            return _BUILDERS[key]
        # Nothing is imported, and no module's __getattr__ runs.
        found = reduce(_member, name.split("."), sys.modules.get(module))
        if isinstance(found, type) and issubclass(found, _CLASSES):
            return found
        raise pickle.UnpicklingError(
            f"it refers to {module}.{name}, which is not an array, or an Optimizer or LRScheduler "
            "class that this program has imported"
        )


def _member(owner: Any, name: str) -> Any:
    return getattr(owner, "__dict__", {}).get(name)


def _check_sizes(data: bytes) -> None:
    """The unpickler allocates whatever a length or a memo index claims, before it reads on."""
    for opcode, argument, _ in pickletools.genops(data):  # It refuses lengths past the end.
        if (opcode.name.endswith("PUT") or opcode.name == "FRAME") and (argument or 0) > len(data):
            raise pickle.UnpicklingError(f"it claims a size of {argument} in {len(data)} bytes")


def loads(data: bytes) -> tuple[dict[Any, Any], Optimizer | None]:
    """The states, and the optimizer if it was saved with them."""
    try:
        _check_sizes(data)
        loaded = _Unpickler(io.BytesIO(data), encoding="latin1").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise MXNetValueError(f"cannot load the optimizer states: {error}") from error
    match loaded:
        case dict():
            return loaded, None
        case (dict() as states, Optimizer() as optimizer):
            is_version_2 = hasattr(optimizer, "use_fused_step")
            if is_version_2 and optimizer.multi_precision and optimizer._master_position:
                raise MXNetValueError("cannot load MXNet 2.0's multi-precision SGD or NAG states")
            return states, optimizer
    raise MXNetValueError(f"expected optimizer states, but found a {type(loaded).__name__}")
