"""Compressed gradients on their way: each value is -1, 0 or 1 times a threshold."""

from collections.abc import Sequence

import numpy as np

from mxnet.kvstore.transport import Transport
from remx.graph.dtypes import DType
from remx.operators.sparse.arrays import as_dtype


def packed(values: np.ndarray) -> np.ndarray:
    """Along the last axis, a row of bits for the positive values and one for the negative."""
    return np.packbits(np.stack([values > 0, values < 0], axis=-2), axis=-1)


def unpacked(bits: np.ndarray, count: int) -> np.ndarray:
    flags = np.unpackbits(bits, axis=-1, count=count).view(np.int8)
    return flags[..., 0, :] - flags[..., 1, :]


def scaled(counts: np.ndarray, threshold: float, dtype: DType) -> np.ndarray:
    return as_dtype(counts * np.asarray(threshold, "f8" if dtype.itemsize == 8 else "f4"), dtype)


def summed(
    transport: Transport, sources: Sequence[np.ndarray], threshold: float
) -> list[np.ndarray]:
    """Each worker receives one share of everyone's bits, and hands round its counts of them."""
    if not sources:
        return []
    workers, ends = transport.size, np.cumsum([source.size for source in sources])
    share = -(-int(ends[-1]) // workers)
    signs = np.zeros(workers * share, np.int8)
    for source, part in zip(sources, np.split(signs, ends)):
        np.subtract(source > 0, source < 0, out=part.reshape(source.shape), dtype=np.int8)
    received = unpacked(transport.all_to_all(packed(signs.reshape(workers, share))), share)
    own = received.sum(axis=0, dtype=np.min_scalar_type(-workers - 1))
    counts = np.split(transport.concatenate(own, [share] * workers), ends)
    return [scaled(n, threshold, x.dtype).reshape(x.shape) for x, n in zip(sources, counts)]
