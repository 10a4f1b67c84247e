"""Decoding images. These are no graph operators, as the shape of the result is in the bytes."""

from collections.abc import Sequence
from typing import Any


def _cvimdecode(buf: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """See `image.imdecode`."""
    from mxnet import image

    return image.imdecode(buf, flag, to_rgb, out)


def _cvimread(filename: Any, flag: int = 1, to_rgb: bool = True, out: Any = None) -> Any:
    """See `image.imread`."""
    from mxnet import image

    return image.imread(filename, flag, to_rgb, out)


def imdecode(
    str_img: bytes,
    clip_rect: Sequence[int] = (0, 0, 0, 0),
    out: Any = None,
    index: int = 0,
    channels: int = 3,
    mean: Any = None,
) -> Any:
    """An image as float32 RGB or grey `(channels, height, width)`, less `mean`.

    `clip_rect` crops it to `(x0, y0, x1, y1)`. If `out` is a batch, it goes to place `index`.
    """
    from mxnet import image

    if channels not in (1, 3):
        raise ValueError(f"channels must be 1 or 3, not {channels}")
    pixels = image.imdecode(str_img, int(channels == 3))
    if any(clip_rect):
        left, top, right, bottom = clip_rect
        pixels = image.fixed_crop(pixels, left, top, right - left, bottom - top)
    planes = image.color_normalize(pixels.transpose((2, 0, 1)), mean)
    if out is None:
        return planes
    out[index if out.ndim == 4 else slice(None)] = planes
    return out
