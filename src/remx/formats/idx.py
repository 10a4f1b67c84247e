"""The IDX files of unsigned bytes in which MNIST and its relatives come, gzipped or not."""

import gzip
import math
import os
import zlib
from io import BufferedIOBase

import numpy as np

from remx.errors import MXNetValueError
from remx.files import local_path
from remx.formats.recordio import UnreadableFileError
from remx.formats.text import Path

_CHUNK_BYTES = 1 << 20


def read_idx(path: Path, ndim: int) -> np.ndarray:
    try:
        with open(local_path(path), "rb") as file:
            is_packed = file.peek(2).startswith(b"\x1f\x8b")
            return _read(gzip.GzipFile(fileobj=file) if is_packed else file, path, ndim)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MXNetValueError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise UnreadableFileError(error.errno, error.strerror, os.fspath(path)) from None


def _read(file: BufferedIOBase, path: Path, ndim: int) -> np.ndarray:
    header = file.read(4 + 4 * ndim)
    if header[:4] != bytes([0, 0, 8, ndim]) or len(header) < 4 + 4 * ndim:
        raise MXNetValueError(f"{path} is no IDX file of bytes with {ndim} axes")
    shape = np.frombuffer(header, ">u4", ndim, 4).tolist()
    size, values = math.prod(shape), bytearray()
    while len(values) <= size and (chunk := file.read(_CHUNK_BYTES)):
        values += chunk
    if len(values) != size:
        count = "more" if len(values) > size else f"only {len(values)}"
        raise MXNetValueError(f"{path} has {count} values for the shape {shape}")
    return np.frombuffer(values, np.uint8).reshape(shape)
