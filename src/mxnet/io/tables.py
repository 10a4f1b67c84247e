"""Batches from CSV files and from MNIST's files."""

import math
from typing import Any

import numpy as np

from mxnet.io.files import Ints, Loading, MXDataIter, Options, PartOptions, option_class
from remx.errors import MXNetValueError


@option_class
class CSVOptions(Options):
    data_csv: str
    data_shape: Ints
    label_csv: str = "NULL"
    label_shape: Ints = (1,)


def _table(path: str, shape: Ints, dtype: np.dtype[Any]) -> np.ndarray:
    """The file's rows, parsed once into a temporary file, as they need not fit in memory."""
    from tempfile import TemporaryFile

    from remx.formats.text import files_at, read_csv

    with TemporaryFile() as parsed:
        for name in files_at(path):
            for rows in read_csv(name, math.prod(shape), dtype):
                parsed.write(rows.tobytes())
        if not parsed.tell():
            raise MXNetValueError(f"{path} holds no rows")
        parsed.flush()
        return np.asarray(np.memmap(parsed, dtype, "r")).reshape(-1, *shape)


class CSVIter(MXDataIter):
    """Batches of the lines of `data_csv`, each reshaped to `data_shape`.

    Labels come likewise from `label_csv` and `label_shape`, or are 0. Either path may be a
    directory. Also takes `batch_size`, `round_batch` and `dtype`.
    """

    _Options = CSVOptions

    def _open(self) -> tuple[int, Ints, Ints, Any]:
        options = self._options
        for name in "data_shape", "label_shape":
            options.require(name, min(getattr(options, name), default=1) > 0, "positive")
        self._data = _table(options.data_csv, options.data_shape, options.dtype)
        count = len(self._data)
        if options.label_csv == "NULL":
            self._label = np.broadcast_to(options.dtype.type(0), (count, *options.label_shape))
        else:
            self._label = _table(options.label_csv, options.label_shape, options.dtype)
        if len(self._label) != count:
            raise MXNetValueError(
                f"{options.data_csv} has {count} rows, but {options.label_csv} {len(self._label)}"
            )
        return count, options.data_shape, options.label_shape, options.dtype.type

    def _load(self, rows: np.ndarray, start: int) -> Loading:
        return lambda: (self._data[rows], np.ascontiguousarray(self._label[rows]), rows)


@option_class
class MNISTOptions(PartOptions):
    image: str = "./train-images-idx3-ubyte"
    label: str = "./train-labels-idx1-ubyte"
    batch_size: int = 128
    shuffle: bool = True
    flat: bool = False
    silent: bool = False


class MNISTIter(MXDataIter):
    """Batches of the IDX files `image` and `label`, with the pixels divided by 256.

    Images have the shape `(1, height, width)`, or one axis if `flat`. `shuffle` draws one order
    from `seed` for all passes. A short last batch is left out. Also takes `batch_size`, `dtype`,
    `num_parts` and `part_index`.
    """

    _Options = MNISTOptions

    def _open(self) -> tuple[int, Ints, Ints, Any]:
        from remx.formats.idx import read_idx

        options = self._options
        pixels, self._label = read_idx(options.image, 3), read_idx(options.label, 1)
        if len(pixels) != len(self._label):
            raise MXNetValueError(f"there are {len(pixels)} images and {len(self._label)} labels")
        shape = (math.prod(pixels.shape[1:]),) if options.flat else (1, *pixels.shape[1:])
        self._pixels = pixels.reshape(len(pixels), *shape)
        self._chosen = np.arange(len(pixels))[options.part(len(pixels))]
        if options.shuffle:
            np.random.default_rng(options.seed % 2**32).shuffle(self._chosen)
        count = len(self._chosen)
        options.require("batch_size", self.batch_size <= count, f"at most the {count} images")
        return count - count % self.batch_size, shape, (), np.float32

    def _load(self, rows: np.ndarray, start: int) -> Loading:
        rows = self._chosen[rows]
        data = np.divide(self._pixels[rows], 256, dtype=np.float32)
        data = data.astype(self._options.dtype, copy=False)
        return lambda: (data, self._label[rows].astype(np.float32), rows)
