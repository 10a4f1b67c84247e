"""The table of operators. Each `rows_*.py` beside this file adds its list `ROWS`.

    Row("dot", lambda d: [d.normal(d.n, d.m), d.normal(d.m, 2)], np.dot)

`test_table.py` takes every row through values, gradients, inference and the compiler.
"""

import importlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from remx.operators import find

FLOATS = ("float64", "float32", "float16")
NUMBERS = (*FLOATS, "int32", "int64", "uint8")


class Draw:
    """Seeded inputs in `dtype`. The sizes `n` and `m` vary; `n` is also tried at 0."""

    def __init__(self, n, m, dtype="float64"):
        self.n, self.m, self.dtype = n, m, np.dtype(dtype)
        self.rng = np.random.default_rng([n, m])

    def uniform(self, *shape, low=0.0, high=1.0):
        return self.rng.uniform(low, high, shape).astype(self.dtype)

    def positive(self, *shape):
        floating = self.dtype.kind == "f"
        return self.uniform(*shape, low=0.5, high=2) if floating else self.normal(*shape) % 4 + 1

    def normal(self, *shape):
        if self.dtype.kind == "f":
            return self.rng.standard_normal(shape).astype(self.dtype)
        return self.integers(*shape, low=-6 if self.dtype.kind == "i" else 0, high=7)

    def integers(self, *shape, low=0, high, dtype=None):
        """Whole numbers below `high`. By default they are floats, as MXNet's indices are."""
        return self.rng.integers(low, max(high, low + 1), shape).astype(dtype or self.dtype)


@dataclass
class Row:
    """One use of an operator.

    inputs: From a `Draw` to the list of arrays.
    reference: From the arrays (floats as float64) to the result, or a list or tuple of them,
        followed by the new value of each input in `updated`. It is None only beside a `check`.
    check: `check(results, *arrays)` asserts what a reference cannot, as for random results.
    order: Up to which order finite differences test the gradient.
    wrt: The inputs to differentiate; by default the floats that are neither indices nor state.
    gradient: `gradient(heads, *arrays)` lists the gradients for `wrt`, where they are not the
        derivative. It replaces the finite differences.
    empty: Whether the operator takes `n` = 0.
    tolerance: A factor on the tolerance of each dtype, for an ill-conditioned result.
    large: `n` and `m` for a benchmark, where growing both alike does not suit.
    """

    name: str
    inputs: Callable
    reference: Callable | None
    attributes: dict = field(default_factory=dict)
    dtypes: tuple = ("float64", "float32")
    check: Callable | None = None
    order: int = 2
    wrt: tuple | None = None
    gradient: Callable | None = None
    updated: tuple = ()
    training: bool = False
    empty: bool = True
    tolerance: float = 1
    large: tuple | None = None

    @property
    def operator(self):
        return find(self.name)

    def arrays(self, n=3, m=4, dtype="float64"):
        return [np.asarray(x) for x in self.inputs(Draw(n, m, dtype))]

    def large_arrays(self, elements=1 << 20, dtype="float32"):
        """Inputs for which they or the results have about this many elements, if they grow."""
        if self.large:
            return self.arrays(*self.large, dtype)
        first, second = (self._elements(self.arrays(size, size, dtype)) for size in (32, 64))
        size, power = 64, round(math.log2(second / first))
        while power and (size / 64) ** power * second * 2 ** (power / 2) < elements:
            size *= 2
        return self.arrays(size, size, dtype)

    def _elements(self, arrays):
        """In the largest of the inputs and results."""
        operator, shapes = self.operator, [x.shape for x in arrays]
        if not operator.is_dynamic:
            attributes = operator.parse(self.attributes)
            unknown = [None] * len(operator.output_names(attributes))
            shapes += operator.infer_shapes(shapes, unknown, attributes)[1]
        return max(1, *map(math.prod, shapes))

    def differentiated(self, arrays):
        if self.wrt is not None:
            return list(self.wrt)
        slots = self.operator.input_slots(self.operator.parse(self.attributes), len(arrays))
        return [
            number
            for number, (slot, x) in enumerate(zip(slots, arrays))
            if x.dtype.kind == "f" and not (slot.own_dtype or slot.mutable)
        ]


def all_rows():
    files = sorted(Path(__file__).parent.glob("rows_*.py"))
    return [row for file in files for row in importlib.import_module(f"operators.{file.stem}").ROWS]
