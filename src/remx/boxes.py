"""Keeping objects in step with their image: rows of class, left, top, right, bottom and more.

Coordinates are shares of the image's width and height.
"""

from collections.abc import Sequence

import numpy as np

from remx.errors import MXNetValueError


def parse_objects(label: np.ndarray) -> np.ndarray:
    """The rows of a label: header length, row length, the rest of the header, then the rows."""
    if label.size < 2 or not (2 <= label[0] <= label.size and 5 <= label[1] < np.inf):
        raise MXNetValueError(
            "a detection label starts with its header's length (2 or more) and the numbers per "
            f"object (5 or more), not with {label[:2].tolist()}"
        )
    rows, width = label[int(label[0]) :], int(label[1])
    if rows.size % width:
        raise MXNetValueError(f"{rows.size} label values are no whole objects of {width} each")
    return rows.reshape(-1, width)


def areas(objects: np.ndarray) -> np.ndarray:
    sides = objects[:, 3:5] - objects[:, 1:3]
    return np.maximum(sides, 0).prod(1)


def window(box: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The corners of a box of pixels (left, top, width, height) in an image of this shape."""
    left, top, width, height = box
    return np.array([left, top, left + width, top + height]) / np.tile(shape[1::-1], 2)


def overlaps(objects: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The area of each object that lies within the corners."""
    starts, ends = objects[:, 1:3], objects[:, 3:5]
    low, high = np.maximum(starts, corners[:2]), np.minimum(ends, corners[2:])
    return np.maximum(high - low, 0).prod(1)


def coverages(objects: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The share of each object that lies within the corners."""
    return overlaps(objects, corners) / np.maximum(areas(objects), 1e-12)


def reframed(objects: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """The objects of the image that a crop or a padding with these corners gives."""
    origin, size = np.tile(corners[:2], 2), np.tile(corners[2:] - corners[:2], 2)
    moved = objects.copy()
    moved[:, 1:5] = ((objects[:, 1:5] - origin) / size).clip(0, 1)
    return moved


def padded(objects: np.ndarray, canvas: Sequence[int], shape: Sequence[int]) -> np.ndarray:
    """The objects once the image lies at the `(left, top)` of a canvas of `(width, height)`."""
    return reframed(objects, window((-canvas[0], -canvas[1], *canvas[2:]), shape))


def mirrored(objects: np.ndarray) -> np.ndarray:
    moved = objects.copy()
    moved[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return moved
