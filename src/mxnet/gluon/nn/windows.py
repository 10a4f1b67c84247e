"""What convolution and pooling layers have in common: sizes for each axis, and a layout."""

from collections.abc import Sequence
from typing import Any

import numpy as np

type Sizes = int | Sequence[int]


class Windowed:
    """A layer that slides a window along `_axes`."""

    _axes: str

    def _per_axis(self, sizes: Any, argument: str) -> tuple[int, ...]:
        count = len(self._axes)
        result = (sizes,) * count if np.ndim(sizes) == 0 else tuple(sizes)
        if len(result) != count:
            raise AssertionError(f"{argument} must be a number or {count} numbers, got {sizes}")
        return result

    def _checked_layout(self, layout: str | None) -> str:
        first, last = f"NC{self._axes}", f"N{self._axes}C"
        if layout not in (None, first, last):
            raise AssertionError(f"layout must be '{first}' or '{last}', got {layout!r}")
        return layout or first
