"""Shared memory in which a worker leaves a batch's arrays, so that they need not cross a pipe."""

import io
import os
import pickle
import tempfile
import weakref
from typing import Any

import numpy as np

from remx.memory import allocate
from remx.runtime import Array

_SMALLEST = 1 << 14  # Bytes. Less than this is as quick to pickle.


class Shelf:
    """A nameless file in memory, made before a fork. It holds one answer at a time.

    It vanishes with its last process, and does not count against the size of /dev/shm.
    """

    def __init__(self) -> None:
        if hasattr(os, "memfd_create"):
            self._descriptor = os.memfd_create("batches")
        else:
            self._descriptor, path = tempfile.mkstemp()
            os.unlink(path)
        weakref.finalize(self, os.close, self._descriptor)

    def _rewound(self, mode: str) -> Any:
        os.lseek(self._descriptor, 0, os.SEEK_SET)
        return open(self._descriptor, mode, closefd=False)

    def dumps(self, answer: Any) -> bytes:
        """A pickle of `answer` less its large arrays, which go on the shelf."""
        message = io.BytesIO()
        with self._rewound("wb") as shelf:
            _Pickler(message, shelf).dump(answer)
        return message.getvalue()

    def loads(self, message: bytes) -> Any:
        with self._rewound("rb") as shelf:
            return _Unpickler(io.BytesIO(message), shelf).load()


class _Pickler(pickle.Pickler):
    def __init__(self, message: io.BytesIO, shelf: Any) -> None:
        super().__init__(message, pickle.HIGHEST_PROTOCOL)
        self._shelf = shelf

    def persistent_id(self, item: Any) -> Any:
        if isinstance(item, Array) and getattr(item, "stype", "default") == "default":
            values, wrapping = item._read(), (type(item), item._device)
        elif type(item) is np.ndarray and item.dtype.kind in "biuf" and item.nbytes >= _SMALLEST:
            values, wrapping = item, None
        else:
            return None
        self._shelf.write(values.ravel().view(np.uint8))
        return values.shape, values.dtype, wrapping


class _Unpickler(pickle.Unpickler):
    def __init__(self, message: io.BytesIO, shelf: Any) -> None:
        super().__init__(message)
        self._shelf = shelf

    def persistent_load(self, description: Any) -> Any:
        shape, dtype, wrapping = description
        values = allocate(shape, dtype)
        self._shelf.readinto(values.ravel().view(np.uint8))
        return values if wrapping is None else wrapping[0]._adopt(values, wrapping[1])
