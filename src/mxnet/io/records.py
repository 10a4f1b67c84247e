"""Batches of images from RecordIO files, decoded and augmented ahead on threads."""

import os
import warnings
from random import Random
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.context import cpu, cpu_pinned
from mxnet.io.augmentation import ImageOptions
from mxnet.io.detection import DetectionOptions
from mxnet.io.files import Ints, Loading, MXDataIter, option_class
from remx import boxes, images
from remx.errors import MXNetError, MXNetValueError, ShapeError
from remx.formats.recordio import RecordFile, split
from remx.formats.text import files_at, read_image_list, read_index
from remx.memory import allocate

_DECODING_FLAGS = {1: 0, 3: 1, 4: -1}
_LEVELS = np.arange(256, dtype=np.float32)


class _Samples:
    """Turns records into rows of a batch. Any number of threads may do so at once."""

    label_width: int

    def __init__(self, options: Any) -> None:
        self.options, self.channels = options, options.data_shape[0]
        self.bgr = not options.changes_colors
        paths = files_at(options.path_imgrec)
        self.files = [RecordFile(path) for path in paths if not path.endswith((".idx", ".lst"))]
        if options.path_imgidx:
            options.require("path_imgrec", len(self.files) == 1, "one file, as it has an index")
            found = [sorted(offset for _, offset in read_index(options.path_imgidx, str))]
        else:
            found = [list(file.offsets()) for file in self.files]
        numbers = np.repeat(np.arange(len(found)), [len(offsets) for offsets in found])
        self.all_places = np.column_stack([numbers, np.concatenate([[], *found])]).astype(np.int64)
        self.places = self.all_places[options.part(len(numbers))]
        self.listed = None
        if options.path_imglist:
            self.listed = {
                entry.id: entry.labels for entry in read_image_list(options.path_imglist)
            }
        mean, deviation = (
            np.array([getattr(options, f"{name}_{c}") for c in "rgba"[: self.channels]], np.float32)
            for name in ("mean", "std")
        )
        self.mean = mean[:, None]
        self.gain = options.scale / np.where(deviation == 0, np.float32(1), deviation)[:, None]
        self.mean_image: np.ndarray | None = None
        self.tables = self.normalized(_LEVELS - self.mean, 1, 0)

    def normalized(self, centred: np.ndarray, contrast: float, light: float) -> np.ndarray:
        """The final values, from those less the mean with a row for each channel."""
        dtype = self.options.dtype
        if dtype == np.int8:
            return np.rint(centred).clip(-128, 127).astype(dtype)
        if dtype == np.uint8:
            return np.tile(_LEVELS, (self.channels, 1)).astype(dtype)
        return ((centred * contrast + light) * self.gain).astype(dtype, copy=False)

    def store(
        self, pixels: np.ndarray, out: np.ndarray, contrast: float = 1, light: float = 0
    ) -> None:
        if self.mean_image is not None:
            centred = self.planes(pixels) - self.mean_image
            values = self.normalized(centred.reshape(self.channels, -1), contrast, light)
            out[...] = values.reshape(out.shape)
        elif contrast == 1 and light == 0:
            images.look_up_planes(pixels, self.tables, out, self.bgr)
        else:
            tables = self.normalized(_LEVELS - self.mean, contrast, light)
            images.look_up_planes(pixels, tables, out, self.bgr)

    def planes(self, pixels: np.ndarray) -> np.ndarray:
        planes = np.empty((self.channels, *pixels.shape[:2]), np.float32)
        images.look_up_planes(pixels, np.tile(_LEVELS, (self.channels, 1)), planes, self.bgr)
        return planes

    def read(self, row: int) -> tuple[int, np.ndarray, np.ndarray]:
        """The id, the labels and the pixels of a sample."""
        number, offset = self.places[row].tolist()
        record, _ = self.files[number].read(offset)
        header, content = split(record)
        if self.listed is not None and header.id not in self.listed:
            raise MXNetValueError(f"its id {header.id} is not in {self.options.path_imglist}")
        label = np.atleast_1d(header.label) if self.listed is None else self.listed[header.id]
        if self.options.label_width > 0 and len(label) != self.options.label_width:
            raise ShapeError(
                f"it has {len(label)} labels; label_width is {self.options.label_width}"
            )
        pixels = images.decode(content, _DECODING_FLAGS[self.channels], not self.bgr)
        if pixels.shape[2] != self.channels or pixels.dtype != np.uint8:
            raise ShapeError(f"it has {pixels.shape[2]} {pixels.dtype} channels, not 4 of uint8")
        return header.id, label, pixels

    def fill(
        self, rows: list[int], seed: int, data: np.ndarray, labels: np.ndarray, ids: np.ndarray
    ) -> None:
        """Each sample has a seed of its own, so the result is the same on any number of threads."""
        for place, row in enumerate(rows):
            try:
                ids[place], label, pixels = self.read(row)
                labels[place] = self.convert(pixels, label, Random(seed + place), data[place])
            except MXNetValueError as error:
                number, offset = self.places[row]
                where = f"{self.files[number].path}: the record at byte {offset}"
                raise type(error)(f"{where}: {error}") from None

    def convert(self, pixels: np.ndarray, label: np.ndarray, draws: Random, out: np.ndarray) -> Any:
        """Write the final image to `out`, and give the final label."""
        raise NotImplementedError

    def augmented(self, pixels: np.ndarray, label: np.ndarray, draws: Random) -> np.ndarray:
        raise NotImplementedError

    def load_mean_image(self, path: str) -> None:
        """Load the file, after making it from these images if it is not there."""
        shape = self.options.data_shape
        if not os.path.exists(path):
            total = np.zeros(shape)
            for row in range(len(self.places)):
                _, label, pixels = self.read(row)
                pixels = self.augmented(pixels, label, Random(row))
                total[:, : len(pixels), : pixels.shape[1]] += self.planes(pixels)
            nd.save(path, {"mean_img": nd.array(total / len(self.places), cpu())})
        loaded = nd.load(path)
        arrays = list(loaded.values() if isinstance(loaded, dict) else loaded)
        if [array.shape for array in arrays] != [shape]:
            raise ShapeError(f"{path} must hold one array of data_shape {shape}")
        if self.options.dtype != np.uint8:
            self.mean_image = arrays[0].asnumpy().astype(np.float32)


class _Images(_Samples):
    def __init__(self, options: ImageOptions) -> None:
        super().__init__(options)
        self.label_width = options.label_width

    def augmented(self, pixels: np.ndarray, label: np.ndarray, draws: Random) -> np.ndarray:
        return self.options.augment(pixels, draws)

    def convert(self, pixels: np.ndarray, label: np.ndarray, draws: Random, out: np.ndarray) -> Any:
        options = self.options
        pixels = options.augment(pixels, draws)
        contrast = 1 + draws.uniform(-1, 1) * options.max_random_contrast
        light = draws.uniform(-1, 1) * options.max_random_illumination
        if not (options.mirror or (options.rand_mirror and draws.random() < 0.5)):
            self.store(pixels, out, contrast, light)
        elif self.mean_image is None:
            self.store(images.flip(pixels), out, contrast, light)
        else:  # The mean image is that of unmirrored images.
            self.store(pixels, out[..., ::-1], contrast, light)
        return label


class _Scenes(_Samples):
    def __init__(self, options: DetectionOptions) -> None:
        super().__init__(options)
        if self.listed is None:  # All parts must agree on the width.
            widths = [self.files[n].label_count(offset) for n, offset in self.all_places.tolist()]
        else:
            widths = [len(label) for label in self.listed.values()]
        widest, wanted = max(widths, default=0), options.label_pad_width
        options.require("label_pad_width", not 0 < wanted < widest, f"at least {widest}")
        self.label_width = 4 + max(widest, wanted)

    def augmented(self, pixels: np.ndarray, label: np.ndarray, draws: Random) -> np.ndarray:
        return self.options.augment(pixels, boxes.parse_objects(label), draws)[0]

    def convert(self, pixels: np.ndarray, label: np.ndarray, draws: Random, out: np.ndarray) -> Any:
        pixels, objects = self.options.augment(pixels, boxes.parse_objects(label), draws)
        height, width, channels = pixels.shape
        if (height, width) != out.shape[1:]:
            pixels = images.place(pixels, (0, 0, out.shape[2], out.shape[1]), 0)
        self.store(pixels, out)
        values = [*label[: int(label[0])], *objects.flat]
        filling = [self.options.label_pad_value] * (self.label_width - 4 - len(values))
        return [channels, height, width, len(values), *values, *filling]


def _cores() -> int:
    return os.process_cpu_count() or 1


class _RecordIter(MXDataIter):
    _Samples: Any

    def _open(self) -> tuple[int, Ints, Ints, Any]:
        options = self._options
        images.stop_inner_threads()
        self._samples = samples = self._Samples(options)
        if options.mean_img and len(samples.places):
            samples.load_mean_image(options.mean_img)
        centres = options.mean_img or samples.mean.any()
        scales = options.max_random_contrast or options.max_random_illumination
        scales = scales or (samples.gain != 1).any()
        if options.dtype.itemsize == 1 and (scales or (centres and options.dtype == np.uint8)):
            message = "uint8 images are not normalised, and int8 images only lose their mean"
            warnings.warn(message, stacklevel=3)
        self._threads = min(options.preprocess_threads, _cores())
        self._read_ahead = max(options.prefetch_buffer, 0)
        self._pool: Any = None
        self._pid = os.getpid()
        return len(samples.places), options.data_shape, (samples.label_width,), np.float32

    def _order(self, number: int) -> np.ndarray:
        options = self._options
        if not options.shuffle:
            return super()._order(number)
        seeds = [options.seed % 2**32, options.shuffle_chunk_seed % 2**32, number]
        return np.random.default_rng(seeds).permutation(self._count)

    def _abandon(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None and self._pid == os.getpid():
            pool.shutdown(wait=False, cancel_futures=True)

    def iter_next(self) -> bool:
        if self._pool is not None and self._pid != os.getpid():  # Its threads were left behind.
            raise MXNetError("call reset() before reading from this iterator in a forked process")
        return super().iter_next()

    def _load(self, rows: np.ndarray, start: int) -> Loading:
        options, count = self._options, len(rows)
        if self._pool is None:
            from concurrent.futures import ThreadPoolExecutor

            self._pool, self._pid = ThreadPoolExecutor(self._threads, "records"), os.getpid()
        batch = (
            allocate((count, *options.data_shape), options.dtype),
            np.empty((count, self._samples.label_width), np.float32),
            np.empty(count, np.uint64),
        )
        seed = (options.seed if options.seed_aug is None else options.seed_aug) % 2**32
        seed = seed << 96 | options.part_index << 72 | self._pass << 40 | start
        step, fill = -(-count // self._threads), self._samples.fill
        tasks = [
            self._pool.submit(
                fill, rows[n : n + step].tolist(), seed + n, *(x[n : n + step] for x in batch)
            )
            for n in range(0, count, step)
        ]

        def wait() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            for task in tasks:
                task.result()
            return batch

        return wait


class ImageRecordIter(_RecordIter):
    """Batches of RGB images of `data_shape` (channels, height, width) from `path_imgrec`.

    Each image goes through these steps, of which all but the crop are off by default:

    1. `resize` sets the shorter side. Every resizing uses `inter_method`.
    2. One warp: `rotate` or `max_rotate_angle`, `max_shear_ratio`, `min_` and `max_random_scale`,
       `min_` and `max_aspect_ratio`, `min_` and `max_img_size`. Then `pad`, with `fill_value`.
    3. A crop, in the centre unless `rand_crop`. Its size is that of `data_shape`, or between
       `min_` and `max_crop_size`; with `random_resized_crop` it follows `min_` and
       `max_random_area` and the aspect ratios.
    4. `brightness`, `contrast`, `saturation`, `random_h`, `random_s`, `random_l`, `pca_noise`.
    5. `mirror` or `rand_mirror`.
    6. `((x - mean) * contrast + illumination) * scale / std`, from `mean_r`... or the file
       `mean_img`, `max_random_contrast`, `max_random_illumination` and `std_r`...

    `path_imgidx` saves a scan of the file, and `path_imglist` replaces the labels, of which an
    image has `label_width`. `shuffle` draws from `seed`, and the steps from `seed_aug` or `seed`.
    Also takes `batch_size`, `round_batch`, `dtype`, `num_parts`, `part_index`,
    `preprocess_threads` and `prefetch_buffer`.
    """

    _Options, _Samples = ImageOptions, _Images

    def _open(self) -> tuple[int, Ints, Ints, Any]:
        device = self._options.device_id
        self._context = cpu() if device < 0 else cpu_pinned(device)
        return super()._open()


@option_class
class _UInt8Options(ImageOptions):
    dtype: Any = "uint8"


@option_class
class _Int8Options(ImageOptions):
    dtype: Any = "int8"


class ImageRecordUInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype='uint8'`: the pixels are not normalised."""

    _Options = _UInt8Options


class ImageRecordInt8Iter(ImageRecordIter):
    """`ImageRecordIter` with `dtype='int8'`: the pixels less the mean, saturated."""

    _Options = _Int8Options


class ImageDetRecordIter(_RecordIter):
    """Batches of images and their objects. It reads and normalises like `ImageRecordIter`.

    A label is the image's channels, height and width, the length of the rest, and the record's
    label with its boxes moved to suit. `label_pad_value` fills it to the longest in the file,
    or to `label_pad_width`. `DetectionOptions` lists the arguments for colours, mirroring,
    padding and cropping, which apply in that order, and `resize_mode` comes last.
    """

    _Options, _Samples = DetectionOptions, _Scenes
