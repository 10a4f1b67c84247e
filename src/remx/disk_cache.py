"""Machine code on disk. Whatever is wrong with the cache costs time, and nothing else."""

import hashlib
import itertools
import os
from contextlib import suppress
from pathlib import Path

from remx.files import atomic_write

_MOST_BYTES = 256 << 20
_WRITES_PER_SWEEP = 256
_SUFFIX = ".kernel"
_writes = itertools.count()


def folder() -> Path:
    chosen = os.environ.get("REMX_CACHE_DIR")
    if chosen:
        return Path(chosen)
    import platformdirs

    return platformdirs.user_cache_path("remx")


def _checksum(key: str, image: bytes) -> bytes:
    return hashlib.sha256(key.encode() + image).digest()


def read(key: str) -> bytes | None:
    try:
        with open(folder() / f"{key}{_SUFFIX}", "rb") as file:
            # In a shared folder, someone else's file would run their code as ours.
            if hasattr(os, "geteuid") and os.fstat(file.fileno()).st_uid != os.geteuid():
                return None
            checksum, image = file.read(32), file.read()
    except OSError:
        return None
    return image if checksum == _checksum(key, image) else None


def write(key: str, image: bytes) -> None:
    with suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic_write(folder() / f"{key}{_SUFFIX}", durable=False) as file:
            file.write(_checksum(key, image) + image)
        if next(_writes) % _WRITES_PER_SWEEP == 0:
            _sweep()


def _sweep() -> None:
    """Remove the oldest kernels beyond the size limit."""
    entries = [
        (entry.stat(), entry.path) for entry in os.scandir(folder()) if entry.name.endswith(_SUFFIX)
    ]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        total += status.st_size
        if total > _MOST_BYTES:
            os.unlink(path)
