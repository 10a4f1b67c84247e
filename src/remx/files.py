"""Users' paths, and writing a file so that a failure leaves the previous one whole."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO

from remx.errors import MXNetValueError

_COPY_COMMANDS = {
    "s3": "`aws s3 cp`", "hdfs": "`hdfs dfs -get` or `-put`", "viewfs": "`hdfs dfs -get` or `-put`",
    "http": "mx.gluon.utils.download", "https": "mx.gluon.utils.download",
}  # fmt: skip


def local_path(path: str | os.PathLike[str]) -> str:
    """A path or a `file://` address as a path. Addresses on other machines are refused."""
    text = os.fsdecode(path)
    scheme, colon, _ = text.partition(":/")  # pathlib folds the two slashes into one.
    if colon and (command := _COPY_COMMANDS.get(scheme.lower())):
        raise MXNetValueError(
            f"{text} is not a local path: copy the file with {command}, or mount its store"
        )
    return text.removeprefix("file://")


@contextmanager
def atomic_write(path: str | os.PathLike[str], *, durable: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without error.

    A `durable` file reaches the disk first, so that it also survives a power cut.
    """
    path = local_path(path)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device cannot be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            shutil.copymode(target, partial)
        os.replace(partial, target)
    except OSError as error:
        if error.filename == partial:
            error.filename = path
        raise
    finally:
        with suppress(OSError):
            os.unlink(partial)


def read_bytes(path: str | os.PathLike[str]) -> bytes:
    with open(local_path(path), "rb") as file:
        return file.read()
