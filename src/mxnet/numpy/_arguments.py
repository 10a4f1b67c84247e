"""Python's numbers and lists as operands, without the rounding to float32 where it would show."""

from typing import Any

import numpy as onp

from mxnet.numpy._dispatch import adopted, is_tensor, operand
from remx.graph.dtypes import FLOAT64
from remx.runtime import Array


def exact(value: Any) -> Any:
    """As `operand`, but Python's floats are float64: for values that are only compared."""
    return value if is_tensor(value) else adopted(onp.asarray(value))


def operands(*values: Any) -> list[Any]:
    """As `operand`, but Python's floats are float64 beside an array that is."""
    precise = any(isinstance(x, Array) and x._spec.dtype == FLOAT64 for x in values)
    return [exact(x) if precise else operand(x) for x in values]
