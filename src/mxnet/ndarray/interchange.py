"""Sharing memory with other libraries, and pickling."""

import ctypes
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from mxnet.context import gpu
from mxnet.ndarray.conversion import checked_dtype
from remx.cuda import devices
from remx.errors import MXNetError, MXNetValueError
from remx.operators.sparse.arrays import sparse
from remx.operators.sparse.pattern import Pattern
from remx.runtime import MODE, Array
from remx.runtime.array import copied

if TYPE_CHECKING:
    from remx.formats.stored import StoredArray

A = TypeVar("A", bound=Array)
_DLPACK_CPU, _DLPACK_CUDA = (1, 0), 2


def to_stored(array: Array) -> StoredArray:
    """The array as a file holds it. The memory is borrowed."""
    from remx.formats.stored import StoredArray

    device, shape = array._device, array._spec.shape
    place = device.device_typeid, device.device_id
    if array._pattern:
        pattern, values = array._parts()  # type: ignore[attr-defined]
        return StoredArray(values, shape, pattern.stype, pattern.indices, pattern.indptr, place)
    return StoredArray(
        array._read(),
        shape,
        device=place,
        numpy_shape=MODE.numpy_shape or not shape,  # Only NumPy's conventions can say "0-d".
    )


def from_stored[A: Array](kind: type[A], stored: StoredArray) -> A:
    """The array of a file. It is on cpu(0), wherever it was saved from."""
    values = np.empty(0, np.float32) if stored.values is None else stored.values
    values = np.require(values, requirements=["C", "W"])
    if stored.indices is None:
        return kind._adopt(values)
    indptr = None if stored.indptr is None else stored.indptr.astype(np.int64)
    return sparse(Pattern(stored.shape, stored.indices.astype(np.int64), indptr, False), values)


def borrowed[A: Array](kind: type[A], data: np.ndarray) -> A:
    """An array on memory that its owner may change at any time."""
    checked_dtype(data.dtype)
    if not data.flags.c_contiguous:
        raise MXNetValueError("only C-contiguous memory can be shared; make a contiguous copy")
    if not (data.flags.writeable and data.flags.aligned):
        raise MXNetValueError("only writable, aligned memory can be shared; make a copy")
    array = kind._adopt(data.view())
    array._expose()
    return array


class _Capsule:
    """Offers NumPy a bare DLPack capsule through the protocol that it expects."""

    def __init__(self, capsule: Any) -> None:
        self.capsule = capsule

    def __dlpack__(self, **_: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU


class _Writable:
    """Describes an array's memory as writable, and keeps the array alive."""

    def __init__(self, data: np.ndarray) -> None:
        self.data = data
        self.__array_interface__ = {**data.__array_interface__, "data": (data.ctypes.data, False)}


def _capsule_device(capsule: Any) -> tuple[int, int]:
    """A DLTensor begins with its data's address, then its device's family and number."""
    pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    try:
        tensor = pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
    except ValueError:
        return _DLPACK_CPU  # NumPy says what is wrong with it.
    family, number = (ctypes.c_int32 * 2).from_address(tensor + ctypes.sizeof(ctypes.c_void_p))
    return family, number


def unpacked[A: Array](kind: type[A], dlpack: Any) -> A:
    """An array on the memory of a DLPack capsule, or of an object that can give one."""
    is_capsule = not hasattr(dlpack, "__dlpack__")
    family, number = _capsule_device(dlpack) if is_capsule else dlpack.__dlpack_device__()
    if family == _DLPACK_CUDA:
        shared: Any = devices.gpu(number).borrow(dlpack)
        checked_dtype(shared.dtype)
        array = kind._adopt(shared, gpu(number))
        array._expose()
        return array
    try:
        data = np.from_dlpack(_Capsule(dlpack) if is_capsule else dlpack)  # type: ignore[arg-type]
    except (ValueError, RuntimeError, BufferError) as error:
        raise MXNetError(f"this is no unused DLPack tensor in main memory: {error}") from None
    if not data.flags.writeable:
        # A capsule cannot say that it may be written to, so NumPy assumes that it may not.
        data = np.asarray(_Writable(data)) if is_capsule else copied(data)
    return borrowed(kind, data)


class Interchange(Array):
    def __dlpack__(self, **kwargs: Any) -> Any:
        data: Any = self._expose()
        if self._device._gpu is None:
            return data.__dlpack__(**kwargs)
        with data.gpu.computing():
            return data.gpu.view(data, data.shape, data.dtype, 0, None).__dlpack__(**kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_CPU if self._device._gpu is None else (_DLPACK_CUDA, self._device._gpu)

    def to_dlpack_for_read(self) -> Any:
        """A DLPack capsule on this array's memory."""
        return self.__dlpack__()

    def to_dlpack_for_write(self) -> Any:
        """A DLPack capsule through which this array's memory may be changed."""
        return self.__dlpack__()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (None,), self.__getstate__()

    def __getstate__(self) -> dict[str, Any]:
        from remx.formats.arrays import write_record

        return {"handle": bytearray(write_record(to_stored(self)))}

    def __setstate__(self, state: dict[str, Any]) -> None:
        from remx.formats.arrays import read_record

        if state["handle"] is not None:
            vars(self).update(vars(from_stored(type(self), read_record(state["handle"]))))
