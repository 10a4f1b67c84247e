"""Decoding, resizing, cropping and rotating. Sizes are `(width, height)`.

`interp` is 0 nearest, 1 linear, 2 cubic, 3 area, 4 Lanczos, 9 the best for the sizes, 10 random.
"""

import importlib
import numbers
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import ndarray as nd
from mxnet.context import cpu
from mxnet.ndarray import NDArray
from mxnet.util import is_np_array
from remx import images
from remx.errors import MXNetError, MXNetTypeError, ShapeError
from remx.files import read_bytes
from remx.images import Box, scale_down
from remx.runtime import MODE, Array
from remx.runtime.array import copied

__all__ = [
    "center_crop", "color_normalize", "copyMakeBorder", "fixed_crop", "imdecode", "imread",
    "imresize", "imrotate", "random_crop", "random_rotate", "random_size_crop", "resize_short",
    "scale_down",
]  # fmt: skip
_CPU = cpu()


def pixels_of(src: Any) -> np.ndarray:
    """The memory of an image, to be read at once."""
    if not isinstance(src, Array):
        raise MXNetTypeError(f"expected an image as an NDArray, not {type(src).__name__}")
    pixels = src._read()
    if pixels.ndim not in (2, 3):
        raise ShapeError(f"an image has the shape (height, width, channels), not {pixels.shape}")
    return pixels


def adopted(values: np.ndarray) -> Any:
    """An array of the kind in use, on memory that nobody else holds."""
    kind = importlib.import_module("mxnet.numpy").ndarray if is_np_array() else NDArray
    return kind._adopt(values, _CPU)


def derived(src: Any, values: np.ndarray) -> Any:
    """An array like `src` of values that are new, or a view of its own."""
    if not values.flags.c_contiguous or np.may_share_memory(values, src._data):
        values = copied(values)
    return type(src)._adopt(values, src._device)


def _delivered(result: Any, out: Any) -> Any:
    if out is None:
        return result
    if out.shape != result.shape:
        raise ShapeError(f"out has the shape {out.shape}, and the image {result.shape}")
    out[:] = result
    return out


def imdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """The uint8 pixels of an image file's bytes: grey for `flag` 0, else RGB or BGR."""
    if isinstance(buf, Array | np.ndarray):
        buf = np.ascontiguousarray(buf._read() if isinstance(buf, Array) else buf, np.uint8)
    elif not isinstance(buf, bytes | bytearray | memoryview):
        raise ValueError(f"buf must be bytes or an array of them, not {type(buf).__name__}")
    return _delivered(adopted(images.decode(buf, int(flag), to_rgb)), out)


def imread(filename: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """`imdecode` of a file."""
    try:
        return imdecode(read_bytes(filename), flag, to_rgb, out)
    except (OSError, MXNetError) as error:
        raise MXNetError(f"{filename}: {getattr(error, 'strerror', error)}") from None


def imresize(src: Any, w: int, h: int, interp: int = 1, out: Any = None) -> Any:
    """The image at width `w` and height `h`."""
    return _delivered(derived(src, images.resize(pixels_of(src), w, h, interp)), out)


def copyMakeBorder(
    src: Any, top: int, bot: int, left: int, right: int, *args: Any, **kw: Any
) -> Any:
    """The image with a border of OpenCV's `type`, which by default is filled with `values`."""
    widened = nd._internal._cvcopyMakeBorder(src, top, bot, left, right, *args, **kw)
    return widened if type(widened) is type(src) else widened.as_np_ndarray()


def resize_short(src: Any, size: int, interp: int = 2) -> Any:
    """The image with its shorter side at `size`, in the same proportions."""
    return derived(src, images.resize_short(pixels_of(src), size, interp))


def fixed_crop(
    src: Any, x0: int, y0: int, w: int, h: int, size: Sequence[int] | None = None, interp: int = 2
) -> Any:
    """The `w` by `h` pixels from column `x0` and row `y0` on, resized to `size` if given."""
    box = int(x0), int(y0), int(w), int(h)
    width, height = (w, h) if size is None else size
    if MODE.recording and (width, height) == (w, h):
        return images.crop(src, box).copy()
    return derived(src, images.resize(images.crop(pixels_of(src), box), width, height, interp))


def random_crop(src: Any, size: Sequence[int], interp: int = 2) -> tuple[Any, Box]:
    """A crop at a random place, and its `(x, y, width, height)`. A small image is enlarged."""
    box = images.placed_box(src.shape, size, random)
    return fixed_crop(src, *box, size, interp), box


def center_crop(src: Any, size: Sequence[int], interp: int = 2) -> tuple[Any, Box]:
    """The middle of the image, and its `(x, y, width, height)`. A small image is enlarged."""
    box = images.placed_box(src.shape, size)
    return fixed_crop(src, *box, size, interp), box


def sized_box(shape: Sequence[int], size: Sequence[int], area: Any, ratio: Sequence[float]) -> Box:
    areas: Any = (area, 1.0) if isinstance(area, numbers.Real) else area
    return images.random_box(shape, areas, ratio, random) or images.placed_box(shape, size)


def random_size_crop(
    src: Any,
    size: Sequence[int],
    area: Any,
    ratio: Sequence[float],
    interp: int = 2,
    *,
    min_area: float | None = None,
) -> tuple[Any, Box]:
    """A random crop resized to `size`, and its `(x, y, width, height)`.

    `area` is the range of its share of the image, or the least share. `ratio` is the range of its
    width over its height. If ten tries find none, the result is that of `center_crop`.
    """
    box = sized_box(src.shape, size, area if min_area is None else min_area, ratio)
    return fixed_crop(src, *box, size, interp), box


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """`(src - mean) / std`, of which either may be None."""
    if isinstance(src, NDArray):
        src = src if np.dtype(src.dtype).kind == "f" else src.astype("float32")
        mean, std = (
            derived(src, np.array(x, src.dtype)) if isinstance(x, np.ndarray | list | tuple) else x
            for x in (mean, std)
        )
    centred = src if mean is None else src - mean
    return centred if std is None else centred / std


def imrotate(src: Any, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """Rotate float32 `(channels, height, width)` anticlockwise; a batch may have an angle each.

    `zoom_in` enlarges until no padding shows, and `zoom_out` shrinks until nothing is cut off.
    """
    if zoom_in and zoom_out:
        raise ValueError("pass either zoom_in or zoom_out, not both")
    if src.dtype != np.float32:
        raise TypeError(f"only float32 images can be rotated, not {np.dtype(src.dtype)}")
    if src.ndim not in (3, 4):
        raise ValueError(f"expected an image or a batch, with 3 or 4 axes, not shape {src.shape}")
    if src.ndim == 3 and not isinstance(rotation_degrees, numbers.Real):
        raise TypeError("one image takes one angle, as a number")
    batch = src.as_nd_ndarray().reshape((-1, *src.shape[-3:]))
    count, _, height, width = batch.shape
    degrees = rotation_degrees._read() if isinstance(rotation_degrees, Array) else rotation_degrees
    if np.shape(degrees) not in ((), (count,)):
        raise ValueError(f"there are {count} images, but angles of shape {np.shape(degrees)}")
    angles = np.radians(np.full(count, degrees, np.float64))[:, None, None]
    cos, sin = np.cos(angles), np.sin(angles)
    growth = abs(cos) + abs(sin) * max(width / height, height / width)
    scale = growth ** (bool(zoom_out) - bool(zoom_in))
    x, y = np.arange(width) - (width - 1) / 2, np.arange(height)[:, None] - (height - 1) / 2
    across = (x * cos - y * sin) * scale * 2 / max(width - 1, 1)
    down = (x * sin + y * cos) * scale * 2 / max(height - 1, 1)
    grid = nd.array(np.stack([across, down], 1), src.context)
    rotated = nd.BilinearSampler(batch, grid).reshape(src.shape)
    return rotated if type(src) is NDArray else rotated.as_np_ndarray()


def random_rotate(
    src: Any, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False
) -> Any:
    """`imrotate` of each image by an angle between the limits, drawn from `numpy.random`."""
    low, high = angle_limits
    angles = np.random.uniform(low, high, src.shape[0] if src.ndim == 4 else None)
    return imrotate(src, angles, zoom_in, zoom_out)
