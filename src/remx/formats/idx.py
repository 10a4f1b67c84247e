"""The IDX files of unsigned bytes in which MNIST and its relatives come, gzipped or not."""

from __future__ import annotations

import gzip
import math
import os
import zlib

import numpy as np

from remx.errors import MXNetValueError
from remx.files import local_path
from remx.formats.recordio import UnreadableFileError
from remx.formats.text import Path


def read_idx(path: Path, ndim: int) -> np.ndarray:
    try:
        with open(local_path(path), "rb") as file:
            content = file.read()
        if content.startswith(b"\x1f\x8b"):
            content = gzip.decompress(content)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise MXNetValueError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise UnreadableFileError(error.errno, error.strerror, os.fspath(path)) from None
    start = 4 + 4 * ndim
    if content[:4] != bytes([0, 0, 8, ndim]) or len(content) < start:
        raise MXNetValueError(f"{path} is no IDX file of bytes with {ndim} axes")
    shape = np.frombuffer(content, ">u4", ndim, 4).tolist()
    if len(content) - start != math.prod(shape):
        raise MXNetValueError(f"{path} has {len(content) - start} values for the shape {shape}")
    return np.frombuffer(content, np.uint8, offset=start).reshape(shape).copy()
