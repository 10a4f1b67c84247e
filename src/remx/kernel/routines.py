"""Routines: kernels written as statements, for work that is sequential or irregular by nature.

A routine's Python function runs once, to record it: `with code.loop(...)` is a loop in the kernel,
and a Python `for` unrolls. Values are expressions; positions and sizes are int64.
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from remx.graph.dtypes import INT64, DType
from remx.kernel.expr import Expr, literal


class Statement(NamedTuple):
    """`register` is what it defines, `place` the array or variable that it concerns."""

    op: str
    values: tuple[Any, ...] = ()
    place: int = 0
    register: int = 0
    lanes: int = 1
    body: tuple[Statement, ...] = ()


def _expression(value: Any, dtype: DType) -> Expr:
    return value.cast(dtype) if isinstance(value, Expr) else literal(value, dtype)


class Code:
    """Records one routine. `task` numbers this run among those that go on in parallel."""

    def __init__(self, vector_bytes: int) -> None:
        self.statements: list[Statement] = []
        self._vector_bytes = vector_bytes
        self._numbers = itertools.count()
        self.task = self.define("task", INT64)

    def lanes(self, dtype: DType) -> int:
        """How many values of `dtype` fill a vector register."""
        return self._vector_bytes // dtype.itemsize

    def define(self, op: str, dtype: DType, *values: Expr, place: int = 0, lanes: int = 1) -> Expr:
        register = next(self._numbers)
        self.statements.append(Statement(op, values, place, register, lanes))
        return Expr("operand", dtype, detail=register)

    @contextmanager
    def _block(self) -> Iterator[None]:
        """What is recorded inside becomes the body of the latest statement."""
        outer, self.statements = self.statements, []
        yield
        outer[-1] = outer[-1]._replace(body=tuple(self.statements))
        self.statements = outer

    @contextmanager
    def loop(self, start: Any, stop: Any, step: Any = 1) -> Iterator[Expr]:
        """`for i in range(start, stop, step)`, where the step is positive."""
        counter = self.define("loop", INT64, *(_expression(v, INT64) for v in (start, stop, step)))
        with self._block():
            yield counter

    @contextmanager
    def when(self, condition: Expr) -> Iterator[None]:
        self.statements.append(Statement("when", (condition,)))
        with self._block():
            yield

    @contextmanager
    def forever(self) -> Iterator[Callable[[Expr], None]]:
        """Repeat the block. It is given a function that leaves it if a condition holds."""
        place = next(self._numbers)
        self.statements.append(Statement("forever", place=place))
        with self._block():
            yield lambda condition: self.statements.append(Statement("leave", (condition,), place))

    def variable(self, initial: Any, dtype: DType = INT64, lanes: int = 1) -> Variable:
        """`dtype` is that of a plain number; an expression keeps its own."""
        value = initial if isinstance(initial, Expr) else literal(initial, dtype)
        place = next(self._numbers)
        self.statements.append(Statement("variable", (value,), place, lanes=lanes))
        return Variable(self, place, value.dtype, lanes)

    def sum_lanes(self, vector: Expr) -> Expr:
        return self.define("sum", vector.dtype, vector)


class Variable:
    """Reading `value` gives what it holds at that point."""

    def __init__(self, code: Code, place: int, dtype: DType, lanes: int) -> None:
        self._code, self._place, self._dtype, self._lanes = code, place, dtype, lanes

    @property
    def value(self) -> Expr:
        return self._code.define("get", self._dtype, place=self._place)

    @value.setter
    def value(self, value: Any) -> None:
        values = (_expression(value, self._dtype),)
        self._code.statements.append(Statement("set", values, self._place, lanes=self._lanes))


class Memory:
    """An array argument, flat. An access outside it goes to scratch memory instead."""

    def __init__(self, code: Code, place: int, dtype: DType) -> None:
        self._code, self._place, self.dtype = code, place, dtype
        self.size = code.define("argument", INT64, place=place)

    def __getitem__(self, position: Any) -> Expr:
        return self.load(position)

    def __setitem__(self, position: Any, value: Any) -> None:
        self.store(position, value)

    def load(self, position: Any, lanes: int = 1) -> Expr:
        """Consecutive elements as one vector. Scalars in its formulas apply to every lane."""
        at = _expression(position, INT64)
        return self._code.define("load", self.dtype, at, place=self._place, lanes=lanes)

    def store(self, position: Any, value: Any, lanes: int = 1) -> None:
        values = _expression(position, INT64), _expression(value, self.dtype)
        self._code.statements.append(Statement("store", values, self._place, lanes=lanes))

    def prefetch(self, position: Any) -> None:
        at = (_expression(position, INT64),)
        self._code.statements.append(Statement("prefetch", at, self._place))
