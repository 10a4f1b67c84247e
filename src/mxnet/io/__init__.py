"""Iterators over batches of data."""

from mxnet.io.arrays import NDArrayIter
from mxnet.io.base import DataBatch, DataDesc, DataIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]
