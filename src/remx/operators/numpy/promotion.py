"""The dtype of a result in `mx.np`. Every rule is here."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from remx.errors import MXNetTypeError
from remx.graph.dtypes import BOOL, FLOAT32, FLOAT64, INT64, UINT64, DType, is_float
from remx.operators.registry import Operator, operator
from remx.operators.solver import Undetermined
from remx.operators.tensor.classic import DTypes
from remx.primitives import Tensor


class WrongDType(MXNetTypeError, Undetermined):
    """An error for an array. Shape inference, which assumes float32, passes over it."""


def _promote_pair(a: DType, b: DType) -> DType:
    if a == b:
        return a
    if is_float(a) and is_float(b):
        return FLOAT32 if a.itemsize == b.itemsize else a if a.itemsize > b.itemsize else b
    if is_float(a) or is_float(b):
        return a if is_float(a) else b
    return np.promote_types(a, b)


def promote(*dtypes: DType) -> DType:
    """The more precise of floats; a float over any integer or bool; otherwise as in NumPy."""
    return reduce(_promote_pair, dtypes)


def floating(*dtypes: DType) -> DType:
    """For a result that has fractions: as `promote`, but integers and bools give float32."""
    common = promote(*dtypes)
    return common if is_float(common) else FLOAT32


def numeric(*dtypes: DType) -> DType:
    """As `promote`, for a function that takes no bools: they count as int8."""
    common = promote(*dtypes)
    return np.dtype("int8") if common == BOOL else common


def accumulating(dtype: DType) -> DType:
    """For a sum or a product: integers and bools grow to 64 bits."""
    return dtype if is_float(dtype) else UINT64 if dtype.kind == "u" else INT64


def with_number(dtype: DType, is_int: bool) -> DType:
    """An array keeps its dtype beside a Python number, unless the number is of a higher kind."""
    if is_int:
        return INT64 if dtype == BOOL else dtype
    return floating(dtype)


def comparing(*dtypes: DType) -> DType:
    """The dtype in which to compare, where no integer is rounded to a narrow float."""
    mixed = len({is_float(dtype) for dtype in dtypes if dtype != BOOL}) > 1
    return FLOAT64 if mixed else promote(*dtypes)


def promoted(tensors: Sequence[Tensor], rule: Callable[..., DType] = promote) -> list[Tensor]:
    """Cast to one dtype. The casts fuse, and each gradient comes back in its input's dtype."""
    dtype = rule(*(x.dtype for x in tensors))
    return [x.astype(dtype) for x in tensors]


def first(*dtypes: DType) -> DType:
    return dtypes[0]


def numpy_operator(
    *names: str, gives: Callable[..., DType] | DType = promote, **options: Any
) -> Callable[[Callable[..., Any]], Operator]:
    """`operator`, with the results' dtype: one dtype, or a function of the inputs' dtypes.

    A `dtype` attribute that is given holds over it, and an `is_int` attribute makes the input
    meet a number first.
    """

    def rule(inputs: DTypes, outputs: DTypes, **attributes: Any) -> None:
        known = [dtype for dtype in inputs if dtype is not None]
        result = attributes.get("dtype")
        if result is None and isinstance(gives, np.dtype):
            result = gives
        elif result is None and len(known) == len(inputs):
            if "is_int" in attributes:
                known = [with_number(known[0], attributes["is_int"])]
            result = gives(*known) if known and callable(gives) else FLOAT32
        if result is not None:
            outputs[:] = [result] * len(outputs)

    def register(body: Callable[..., Any]) -> Operator:
        made = operator(*names, **options)(body)
        made.dtypes(rule)
        return made

    return register
