"""Finding the one NumPy function to which an operator on small float arrays comes down."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetError
from remx.graph import Spec
from remx.graph.dtypes import FLOAT32, FLOAT64, DType
from remx.operators import OPERATORS
from remx.runtime.caches import remember
from remx.runtime.tiers import forced_tier

SMALL = 0 if forced_tier() == "compile" else 16384  # From here on a kernel may be worth calling.
LARGEST_NUMBER = 2.0**53  # A larger integer would be rounded, or refused by NumPy.
_MOST_SPECS = 512


class Shortcuts(dict[Spec, Any]):
    """For a spec of the inputs, the NumPy function that equals an operator, or None.

    `operands` is the order in which the caller will pass the function its operands: 0 and 1 are the
    arrays, and "scalar" is the attribute of that name.
    """

    def __init__(self, name: str, *operands: int | str) -> None:
        self.name, self.operands = name, operands

    def __missing__(self, spec: Spec) -> Callable[..., Any] | None:
        # NumPy gives no array for 0-d operands.
        fits = spec.shape and 0 < spec.size < SMALL and spec.dtype in (FLOAT32, FLOAT64)
        function = _sole_function(self.name, self.operands, spec.dtype) if fits else None
        return remember(self, spec, function, _MOST_SPECS)


@cache
def _sole_function(
    name: str, operands: tuple[int | str, ...], dtype: DType
) -> Callable[..., Any] | None:
    if name not in OPERATORS:
        return None
    operator, spec = OPERATORS[name], Spec((2, 3), dtype)
    arrays = [P.placeholder(spec) for operand in operands if operand != "scalar"]
    number = P.placeholder(Spec((), FLOAT64))
    scalar = {"scalar": P.Weak(number.primitive)} if "scalar" in operands else {}
    try:
        with P.Trace() as trace:
            attributes = operator.parse(dict.fromkeys(scalar, 1.0)) | scalar
            result, *others = operator.apply(arrays, attributes)
    except MXNetError:
        return None
    if others or trace.updates or type(result.primitive) is not P.Elementwise:
        return None
    expected = [
        arrays[operand] if isinstance(operand, int) else scalar[operand].astype(dtype)
        for operand in operands
    ]
    found = [(x.primitive, x.inputs) for x in result.inputs]
    if result.spec != spec or found != [(x.primitive, x.inputs) for x in expected]:
        return None
    function = result.primitive.on_floats
    if type(function) is np.ufunc or not scalar:
        return function
    return lambda a, b: function(np.asarray(a, dtype), np.asarray(b, dtype))
