"""Reading and writing RecordIO (`.rec`) files."""

import os
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from remx import images
from remx.errors import MXNetError
from remx.files import local_path
from remx.formats.recordio import IRHeader, RecordFile, pack, split, write_record
from remx.formats.text import Path, index_line, read_index

__all__ = [
    "IRHeader",
    "MXIndexedRecordIO",
    "MXRecordIO",
    "pack",
    "pack_img",
    "unpack",
    "unpack_img",
]


class MXRecordIO:
    """The records of the file `uri` in order, to read with `flag` 'r' or to write with 'w'.

    A reader can be pickled, and used in forked processes.
    """

    is_open = False

    def __init__(self, uri: Path, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f"flag must be 'r' or 'w', not {flag!r}")
        self.uri, self.flag, self.writable = local_path(uri), flag, flag == "w"
        self.open()

    def open(self) -> None:
        """Start at the beginning. A file for writing is emptied."""
        self.close()
        self._file: Any = open(self.uri, "wb") if self.writable else RecordFile(self.uri)  # noqa: SIM115
        self._position, self.pid, self.is_open = 0, os.getpid(), True

    def close(self) -> None:
        if self.is_open:
            self._file.close()
            self.is_open = False

    def reset(self) -> None:
        """Go back to the first record. A file for writing is emptied."""
        self.open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __del__(self) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable:
            raise MXNetError(f"{self.uri} is for writing, and only a reader can be pickled")
        return vars(self) if self.is_open else {**vars(self), "_file": None}

    def _check(self, writing: bool) -> None:
        if not self.is_open or writing != self.writable:
            raise MXNetError(f"{self.uri} is not open for {'writing' if writing else 'reading'}")
        if writing and self.pid != os.getpid():
            raise MXNetError(f"only the process that opened {self.uri} can write to it")

    def write(self, buf: bytes) -> None:
        """Append one record."""
        self._check(writing=True)
        self._position += write_record(self._file, buf)
        self._file.flush()  # A fork must inherit nothing that it would write a second time.

    def read(self) -> bytes | None:
        """The next record, or None after the last. A damaged record is an error."""
        self._check(writing=False)
        if self._file.ends_at(self._position):
            return None
        record, self._position = self._file.read(self._position)
        return record


class MXIndexedRecordIO(MXRecordIO):
    """Records with keys of `key_type`, whose offsets are in the text file `idx_path`.

    `keys` lists the keys, and `idx` maps them to offsets. Threads may share `read_idx`.
    """

    fidx: Any = None

    def __init__(
        self, idx_path: Path, uri: Path, flag: str, key_type: Callable[[Any], Any] = int
    ) -> None:
        self.idx_path, self.key_type = local_path(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        entries = [] if self.writable else list(read_index(self.idx_path, self.key_type))
        self.idx, self.keys = dict(entries), [key for key, _ in entries]
        if self.writable:
            self.fidx = open(self.idx_path, "wb")  # noqa: SIM115

    def close(self) -> None:
        super().close()
        if self.fidx is not None:
            self.fidx.close()

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next to be read."""
        self._check(writing=False)
        self._position = self.idx[idx]

    def tell(self) -> int:
        """The offset of the next record."""
        return self._position

    def read_idx(self, idx: Any) -> bytes:
        """The record with this key."""
        self._check(writing=False)
        record, self._position = self._file.read(self.idx[idx])
        return record

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Append a record under this key."""
        key, offset = self.key_type(idx), self._position
        self.write(buf)
        self.fidx.write(index_line(key, offset))
        self.fidx.flush()
        self.idx[key] = offset
        self.keys.append(key)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """The header of a record that `pack` made, and the bytes after it."""
    header, rest = split(s)
    return header, bytes(rest)


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """A record of a header and BGR or grey pixels. For '.png', `quality` is the compression."""
    return pack(header, images.encode(np.asarray(img), img_fmt, quality))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, np.ndarray]:
    """The header and the pixels: BGR for `iscolor` 1, grey for 0, and as stored for -1."""
    header, rest = split(s)
    pixels = images.decode(rest, iscolor)
    return header, pixels[..., 0] if pixels.shape[2] == 1 else pixels
