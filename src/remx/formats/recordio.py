"""RecordIO: a row of byte strings, and the header that image records start with.

A record is stored as one or more parts: the magic word, `kind << 29 | length`, the bytes, and
zeros up to a multiple of 4. It is cut wherever it holds the magic word on such a multiple.
"""

import numbers
import os
import struct
import threading
import weakref
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from remx.errors import MXNetError, MXNetValueError
from remx.files import local_path

_MAGIC = struct.pack("<I", 0xCED7230A)
_PART = struct.Struct("<4sI")
_HEADER = struct.Struct("<IfQQ")
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_LENGTH_BITS = 29
_seeking = threading.Lock()


class UnreadableFileError(MXNetError, OSError):
    """A file cannot be opened."""


def write_record(file: BinaryIO, payload: Any) -> int:
    """Append a record, and give the number of bytes that it takes."""
    size = memoryview(payload).nbytes
    if size >> _LENGTH_BITS:
        raise MXNetValueError(f"a record must be under 512 MiB, and this one has {size:,} bytes")
    content, parts, start = bytes(payload), [], 0
    found = content.find(_MAGIC)
    while found >= 0:
        if found % 4 == 0:
            parts.append(content[start:found])
            start = found + 4
        found = content.find(_MAGIC, found + 4)
    kinds = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
    pieces: list[bytes] = []
    for kind, part in zip(kinds, [*parts, content[start:]]):
        pieces += _PART.pack(_MAGIC, kind << _LENGTH_BITS | len(part)), part
    return file.write(b"".join([*pieces, bytes(-size % 4)]))


class RecordFile:
    """Reads records by offset. It keeps no position, so threads and forks can share it."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = local_path(path)
        try:
            self._file = open(self.path, "rb", buffering=0)  # noqa: SIM115
        except OSError as error:
            raise UnreadableFileError(error.errno, error.strerror, self.path) from None
        self.close = weakref.finalize(self, self._file.close)
        self._size = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.path,)

    def _bytes(self, offset: int, count: int) -> bytes:
        if hasattr(os, "pread"):
            return os.pread(self._file.fileno(), count, offset)
        with _seeking:  # Windows, which has no fork either.
            self._file.seek(offset)
            return self._file.read(count)

    def _reaches(self, end: int) -> bool:
        if end > self._size:  # It may have grown.
            self._size = os.fstat(self._file.fileno()).st_size
        return end <= self._size

    def ends_at(self, offset: int) -> bool:
        return not self._reaches(offset + 1) and offset == self._size

    def _damaged(self, offset: int, problem: str) -> MXNetError:
        return MXNetError(f"{self.path}: the record at byte {offset} is damaged: {problem}")

    def _parts(self, start: int) -> tuple[list[tuple[int, int]], int]:
        """The offset and length of each part's bytes, and where the next record starts."""
        parts: list[tuple[int, int]] = []
        offset, kind = start, _FIRST
        while kind in (_FIRST, _MIDDLE):
            head = self._bytes(offset, _PART.size)
            if len(head) < _PART.size:
                raise self._damaged(start, "the file ends too soon")
            magic, word = _PART.unpack(head)
            kind, length = divmod(word, 1 << _LENGTH_BITS)
            if magic != _MAGIC:
                raise self._damaged(start, f"RecordIO's magic number is not at byte {offset}")
            if kind not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self._damaged(start, "its parts are out of order")
            parts.append((offset + _PART.size, length))
            offset += _PART.size + length + -length % 4
            if not self._reaches(offset):
                raise self._damaged(start, f"the file ends within its {length:,} bytes")
        return parts, offset

    def read(self, offset: int) -> tuple[bytes, int]:
        """The record at `offset`, and where the next one starts."""
        parts, end = self._parts(offset)
        pieces = [self._bytes(*part) for part in parts]
        if len(pieces[-1]) < parts[-1][1]:
            raise self._damaged(offset, "the file has been cut short")
        return _MAGIC.join(pieces), end

    def label_count(self, offset: int) -> int:
        """How many labels an image record has, without reading its image."""
        return int.from_bytes(self._bytes(offset + _PART.size, 4), "little") or 1

    def offsets(self) -> Iterator[int]:
        offset = 0
        while not self.ends_at(offset):
            yield offset
            offset = self._parts(offset)[1]


class IRHeader(NamedTuple):
    """What precedes an image. `flag` counts the labels if they are an array, and is else 0."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, s: Any) -> bytes:
    """A record of an `IRHeader`, whose `flag` is set to suit its label, and the bytes `s`."""
    _, label, first_id, second_id = header
    labels = np.asarray(() if isinstance(label, numbers.Number) else label, "<f4")
    single = label if isinstance(label, numbers.Number) else 0
    try:
        start = _HEADER.pack(labels.size, single, first_id, second_id)
    except (struct.error, OverflowError) as error:
        raise MXNetValueError(f"the header {header} cannot be stored: {error}") from None
    return b"".join([start, labels.tobytes(), s])


def split(record: Any) -> tuple[IRHeader, memoryview]:
    """The header of an image record, and a view of the rest."""
    view = memoryview(record)
    flag = int.from_bytes(view[:4], "little")
    end = _HEADER.size + 4 * flag
    if len(view) < end:
        raise MXNetValueError(f"a record of {len(view)} bytes is too short for its image header")
    _, label, first_id, second_id = _HEADER.unpack_from(view)
    if flag:
        label = np.frombuffer(view, "<f4", flag, _HEADER.size).copy()
    return IRHeader(flag, label, first_id, second_id), view[end:]
