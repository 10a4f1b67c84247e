"""The element types."""

from typing import Any

import numpy as np

type DType = np.dtype[Any]

BOOL: DType = np.dtype("bool")
INT32: DType = np.dtype("int32")
INT64: DType = np.dtype("int64")
UINT32: DType = np.dtype("uint32")
UINT64: DType = np.dtype("uint64")
FLOAT16: DType = np.dtype("float16")
FLOAT32: DType = np.dtype("float32")
FLOAT64: DType = np.dtype("float64")


def is_float(dtype: DType) -> bool:
    return dtype.kind in "fV"  # bfloat16 is of kind V.


def is_narrow_float(dtype: DType) -> bool:
    """float16 and bfloat16 are for storage: sums and formulas are computed in float32."""
    return is_float(dtype) and dtype.itemsize < 4


def working_dtype(dtype: DType) -> DType:
    """The float type in which to compute on values of `dtype` without losing them."""
    if is_float(dtype):
        return FLOAT64 if dtype.itemsize == 8 else FLOAT32
    return FLOAT64 if dtype.itemsize >= 4 else FLOAT32


def extremes(dtype: DType) -> tuple[Any, Any]:
    """The lowest and the highest value."""
    if is_float(dtype):
        return -np.inf, np.inf
    if dtype == BOOL:
        return False, True
    return int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)


def largest_position(dtype: DType) -> int:
    """Up to where the dtype holds every whole number."""
    digits = {"e": 11, "f": 24, "d": 53}.get(dtype.char, 8)
    return 2**digits if is_float(dtype) else min(int(extremes(dtype)[1]), 2**62)


def convert(values: Any, dtype: DType) -> Any:
    """Cast an array. Floats go to integers by saturating at 32 bits or more, NaN as zero."""
    if dtype.kind not in "iu" or not is_float(values.dtype):
        return values.astype(dtype)
    wide = dtype if dtype.itemsize >= 4 else INT32
    low, high = extremes(wide)
    if values.size and not (float(values.min()) >= low and float(values.max()) < high):
        values = np.nan_to_num(values.astype(FLOAT64), posinf=np.inf, neginf=-np.inf)
        too_high = values >= high
        inside = np.where(too_high, 0, np.maximum(values, low)).astype(wide)
        values = np.where(too_high, wide.type(high), inside)
    return values.astype(wide).astype(dtype, copy=False)
