"""`ImageIter`: batches from records or image files, through augmenters written in Python."""

import os
import random
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet.image.augmenters import CreateAugmenter
from mxnet.image.functions import adopted, derived, imdecode
from mxnet.io import DataBatch, DataDesc, DataIter
from mxnet.recordio import MXIndexedRecordIO, MXRecordIO, unpack
from remx.errors import MXNetError, MXNetValueError, ShapeError
from remx.formats.text import read_image_list
from remx.memory import allocate
from remx.runtime import Array


def values_of(array: Any) -> np.ndarray:
    return array._read() if isinstance(array, Array) else np.asarray(array)


def chosen_steps(given: Any, create: Any, data_shape: Sequence[int], options: Any) -> Any:
    """The `given` augmenters, or else those that `create` makes from the options."""
    if given is None:
        return create(data_shape, **options)
    if options:
        warnings.warn(f"aug_list takes the place of {', '.join(options)}", stacklevel=3)
    return given


class ImageIter(DataIter):
    """Batches of `data_shape` (channels, height, width), with `label_width` labels of `dtype`.

    Images come from the records of `path_imgrec`, which need `path_imgidx` to be shuffled or cut
    into parts. Or they are files under `path_root`, named by the `.lst` file `path_imglist` or by
    `imglist`, a list of `[label, path]`. A list given with records replaces their labels.

    `aug_list` holds the augmenters; by default `CreateAugmenter` makes them from the remaining
    arguments. A short last batch is filled from the start ('pad'), dropped ('discard'), or
    begins the next pass ('roll_over').
    """

    seq: list[Any] | None

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: Any = None,
        path_imglist: Any = None,
        path_root: Any = None,
        path_imgidx: Any = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        if last_batch_handle not in ("pad", "discard", "roll_over"):
            raise MXNetValueError(
                f"last_batch_handle is {last_batch_handle!r}, not 'pad', 'discard' or 'roll_over'"
            )
        if batch_size < 1 or not 0 <= part_index < num_parts:
            raise MXNetValueError("batch_size must be positive, and part_index below num_parts")
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self._dtype = tuple(data_shape), label_width, dtype
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.imglist = _listed(path_imglist, imglist, dtype)
        self._open(path_imgrec, path_imgidx)
        if self.seq is not None:
            share = len(self.seq) // num_parts  # Equal shares keep distributed workers in step.
            self.seq = self.seq[part_index * share : (part_index + 1) * share]
        elif shuffle or num_parts > 1:
            raise MXNetValueError("shuffle and num_parts need path_imgidx")
        self.num_image = None if self.seq is None else len(self.seq)
        self.auglist = chosen_steps(aug_list, CreateAugmenter, data_shape, kwargs)
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data: Any = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label: Any = [DataDesc(label_name, label_shape, np.dtype(dtype).type)]
        self._left_over: list[tuple[Any, Any]] = []
        self.reset()

    def _open(self, path_imgrec: Any, path_imgidx: Any) -> None:
        self.imgrec: Any = None
        self.imgidx: list[Any] | None = None
        self.seq = None
        if path_imgrec and path_imgidx:
            self.imgrec = MXIndexedRecordIO(path_imgidx, path_imgrec, "r")
            self.imgidx = list(self.imgrec.keys)
            self.seq = list(self.imgidx if self.imglist is None else self.imglist)
        elif path_imgrec:
            self.imgrec = MXRecordIO(path_imgrec, "r")
        elif self.imglist is None:
            raise MXNetValueError("pass one of path_imgrec, path_imglist and imglist")
        else:
            self.seq = list(self.imglist)

    def reset(self) -> None:
        if self.shuffle and self.seq is not None:
            random.shuffle(self.seq)
        self._rewind()

    def hard_reset(self) -> None:
        """Start again, forgetting any samples that were to roll over."""
        self._left_over = []
        self.reset()

    def _rewind(self) -> None:
        self.cur, self._finished = 0, False
        if self.seq is None:
            self.imgrec.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """The label and the file of the next image. Raises StopIteration after the last."""
        if self.seq is None:
            if (record := self.imgrec.read()) is None:
                raise StopIteration
            header, content = unpack(record)
            key = header.id
        else:
            if self.cur >= len(self.seq):
                raise StopIteration
            key = self.seq[self.cur]
            self.cur += 1
            if self.imgrec is None:
                label, name = self.imglist[key]
                return label, self.read_image(name)
            header, content = unpack(self.imgrec.read_idx(key))
        return header.label if self.imglist is None else self.imglist[key][0], content

    def _prepared(self, image: Any, label: Any) -> tuple[Any, Any]:
        label = values_of(label)
        if label.size != self.label_width:
            raise ShapeError(f"an image has {label.size} labels; label_width is {self.label_width}")
        return self.augmentation_transform(image), label.reshape(self.provide_label[0][1][1:])

    def _gather(self, samples: list[tuple[Any, Any]]) -> None:
        """Add samples until there is a batch, or the pass ends."""
        while len(samples) < self.batch_size:
            try:
                label, content = self.next_sample()
            except StopIteration:
                return
            image = self.imdecode(content)
            self.check_valid_image([image])
            image, label = self._prepared(image, label)
            samples.append((self.postprocess_data(image), label))

    def next(self) -> DataBatch:
        if self._finished:
            raise StopIteration
        samples, self._left_over = self._left_over, []
        pad = self.batch_size - len(samples) if samples else 0
        self._gather(samples)
        if len(samples) < self.batch_size:
            pad = self.batch_size - len(samples)
            while samples and self.last_batch_handle == "pad" and len(samples) < self.batch_size:
                self._rewind()
                self._gather(samples)
            self._finished = True
            if len(samples) < self.batch_size:
                self._left_over = samples if self.last_batch_handle == "roll_over" else []
                raise StopIteration
        data = allocate((self.batch_size, *self.data_shape), np.dtype(np.float32))
        for place, (image, _) in enumerate(samples):
            if image.shape != self.data_shape:
                raise ShapeError(
                    f"an augmented image has shape {image.shape}; data_shape is {self.data_shape}"
                )
            data[place] = values_of(image)
        labels = np.array([label for _, label in samples], self._dtype)
        return DataBatch([adopted(data)], [adopted(labels)], pad)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise ValueError(f"data_shape must be (3, height, width), not {data_shape}")

    def check_valid_image(self, data: Sequence[Any]) -> None:
        if not data[0].shape:
            raise RuntimeError("the image has no pixels")

    def imdecode(self, s: bytes) -> Any:
        """The pixels of the sample that was read last."""
        try:
            return imdecode(s)
        except MXNetError as error:
            if self.seq is None:
                raise MXNetError(f"{self.imgrec.uri}: {error}") from None
            key = self.seq[self.cur - 1]
            name = f"{self.imgrec.uri}, key {key}" if self.imgrec else self.imglist[key][1]
            raise MXNetError(f"{name}: {error}") from None

    def read_image(self, fname: str) -> bytes:
        """The bytes of a file under `path_root`."""
        with open(os.path.join(self.path_root or "", fname), "rb") as file:
            return file.read()

    def augmentation_transform(self, data: Any) -> Any:
        for step in self.auglist:
            data = step(data)
        return data

    def postprocess_data(self, datum: Any) -> Any:
        """The image with its channels first."""
        return derived(datum, datum._read().transpose(2, 0, 1))


def _listed(path: Any, entries: Any, dtype: Any) -> Any:
    """Labels and file names by key, or None."""
    if path:
        return {
            entry.id: (entry.labels.astype(dtype), entry.path) for entry in read_image_list(path)
        }
    if entries is None:
        return None
    return {
        key: (np.hstack([values_of(label).ravel() for label in labels]).astype(dtype), name)
        for key, (*labels, name) in enumerate(entries)
    }
