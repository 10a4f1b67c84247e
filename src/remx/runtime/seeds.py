"""The random state: a seed for each device, and a count of the calls that drew from it."""

import hashlib
import itertools
import os
from collections.abc import Hashable, Iterator

import numpy as np

_seed = int.from_bytes(os.urandom(8), "little")
_streams: dict[Hashable, tuple[str, Iterator[int]]] = {}


def seed(value: int, device: Hashable | None = None) -> None:
    """Seed one device, or all of them, in which case each gets a sequence of its own."""
    global _seed
    if device is None:
        _seed = int(value)
        _streams.clear()
    else:
        _streams[device] = str(int(value)), itertools.count()


def next_key(device: Hashable) -> np.ndarray:
    """The key for one call."""
    name, calls = _streams.get(device) or _streams.setdefault(
        device, (f"{_seed} {device}", itertools.count())
    )
    digest = hashlib.blake2b(f"{name} {next(calls)}".encode(), digest_size=16).digest()
    return np.frombuffer(digest, np.uint64)
