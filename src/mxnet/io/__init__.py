"""Iterators over batches of data."""

from mxnet.io.arrays import NDArrayIter
from mxnet.io.base import DataBatch, DataDesc, DataIter
from mxnet.io.files import MXDataIter
from mxnet.io.libsvm import LibSVMIter
from mxnet.io.records import (
    ImageDetRecordIter,
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordUInt8Iter,
)
from mxnet.io.tables import CSVIter, MNISTIter
from mxnet.io.wrappers import PrefetchingIter, ResizeIter

ImageRecordIter_v1, ImageRecordUInt8Iter_v1 = ImageRecordIter, ImageRecordUInt8Iter

__all__ = [
    "CSVIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "MNISTIter",
    "MXDataIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "LibSVMIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
