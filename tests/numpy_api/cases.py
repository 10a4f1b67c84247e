"""The table that compares `mx.np` with NumPy. Each `cases_*.py` beside this file adds `CASES`.

Case("roll", lambda np, x: np.roll(x, 2, -1), least_rank=1)

`test_against_numpy.py` calls the function with NumPy, with arrays and with symbols, over dtypes,
shapes and NaN, and checks its gradient by finite differences.
"""

import importlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

FLOATS = ("float32", "float64", "float16")
INTEGERS = ("int32", "int64", "int8", "uint8")
NUMBERS = (*FLOATS, *INTEGERS)
EVERY = (*NUMBERS, "bool")
SHAPES = ((3, 4), (2, 3, 4), (5,), (), (0,), (3, 0), (0, 2, 3))


@dataclass
class Case:
    """`function(np, *arrays)` gets as many arrays of one shape as it has further parameters.

    empty: Whether it takes arrays with no elements.
    nan: Whether it takes NaN and the infinities.
    smooth: Whether finite differences test the gradient.
    traced: Whether a hybridized `forward` compiles it.
    """

    name: str
    function: Callable
    dtypes: tuple = NUMBERS
    least_rank: int = 0
    most_rank: int = 3
    empty: bool = True
    nan: bool = True
    smooth: bool = True
    traced: bool = True

    @property
    def arity(self):
        return self.function.__code__.co_argcount - 1

    @property
    def shapes(self):
        ranked = [shape for shape in SHAPES if self.least_rank <= len(shape) <= self.most_rank]
        return [shape for shape in ranked if self.empty or 0 not in shape]


def all_cases():
    files = sorted(Path(__file__).parent.glob("cases_*.py"))
    return [case for f in files for case in importlib.import_module(f"numpy_api.{f.stem}").CASES]
