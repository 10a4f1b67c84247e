"""`ImageDetIter`: batches of images and their objects."""

import logging
import random
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from mxnet.image.augmenters import statistics
from mxnet.image.detection_augmenters import CreateDetAugmenter
from mxnet.image.iterator import ImageIter, chosen_steps, values_of
from mxnet.io import DataDesc
from remx import boxes, images


class ImageDetIter(ImageIter):
    """An `ImageIter` whose labels have a row for each object, and rows of -1 after them.

    A stored label is the length of its header, the length of a row, the rest of the header, and
    the rows. Boxes with no area are dropped. `CreateDetAugmenter` takes the other arguments.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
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
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        steps = chosen_steps(aug_list, CreateDetAugmenter, data_shape, kwargs)
        super().__init__(
            batch_size, data_shape, 1, path_imgrec, path_imglist, path_root, path_imgidx, shuffle,
            part_index, num_parts, steps, imglist, data_name, label_name, "float32",
            last_batch_handle,
        )  # fmt: skip
        shapes = [self._parse_label(label).shape for label, _ in self._remaining()]
        if len({width for _, width in shapes}) > 1:
            raise ValueError("the labels differ in how many numbers an object has")
        self.label_shape: tuple[int, ...] = max(shapes, default=(0, 5))
        self.reshape(label_shape=self.label_shape)
        self._rewind()

    def _remaining(self) -> Iterator[tuple[Any, bytes]]:
        return iter(self.next_sample, None)

    def _parse_label(self, label: Any) -> np.ndarray:
        objects = boxes.parse_objects(values_of(label).ravel())
        return objects[boxes.areas(objects) > 0]

    def _prepared(self, image: Any, label: Any) -> tuple[Any, Any]:
        image, objects = self.augmentation_transform(image, self._parse_label(label))
        rows = np.full(self.label_shape, -1, np.float32)
        rows[: len(objects)] = objects
        return image, rows

    def augmentation_transform(self, data: Any, label: Any) -> Any:  # type: ignore[override]
        for step in self.auglist:
            data, label = step(data, label)
        return data, label

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        rows, width = self.label_shape
        if len(label_shape) != 2 or label_shape[0] < rows or label_shape[1] != width:
            raise ValueError(f"label_shape must be ({rows} or more, {width}), not {label_shape}")

    def reshape(self, data_shape: Any = None, label_shape: Any = None) -> None:
        """Change the shape of an image, which the augmenters must then give, or of a label."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            name = self.provide_label[0][0]
            self.provide_label = [DataDesc(name, (self.batch_size, *label_shape))]

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and `it` room for the same number of objects, and return `it`."""
        shape = max(self.label_shape, it.label_shape)
        for each in self, it:
            each.reshape(label_shape=shape)
        if verbose:
            logging.info("Both iterators now have labels of shape %s", shape)
        return it

    def draw_next(
        self,
        color: Any = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray]:
        """The remaining images as uint8 BGR, with boxes in the RGB `color` or a random one.

        `mean` and `std` undo the normalisation, and `id2labels` names the classes. With `waitKey`
        each is shown for that many milliseconds, which takes an OpenCV built with windows.
        """
        cv2, (mean, std) = images.opencv(), statistics(mean, std)
        for label, content in self._remaining():
            image, rows = self.augmentation_transform(
                self.imdecode(content), self._parse_label(label)
            )
            pixels = values_of(image) * values_of(1 if std is None else std)
            pixels = pixels + values_of(0 if mean is None else mean)
            canvas = (pixels.clip(0, 255) if clip else pixels)[..., ::-1].astype(
                np.uint8, order="C"
            )
            for row in rows:
                left, top, right, bottom = map(int, row[1:5] * np.tile(canvas.shape[1::-1], 2))
                ink = [random.randrange(256) for _ in range(3)] if color is None else color[::-1]
                cv2.rectangle(canvas, (left, top), (right, bottom), ink, thickness)
                if name := (id2labels or {}).get(int(row[0])):
                    cv2.putText(
                        canvas, name, (left + 5, top + 15), cv2.FONT_HERSHEY_SIMPLEX, 0.5, ink
                    )
            if waitKey is not None:
                cv2.imshow(window_name, canvas)
                cv2.waitKey(waitKey)
            yield canvas
