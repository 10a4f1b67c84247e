"""Scalar expressions: what a kernel computes at one position."""

from typing import Any, Protocol

import numpy as np

from remx.graph import Dim, Shape, Size
from remx.graph.dtypes import BOOL, FLOAT32, INT32, INT64, DType, extremes, is_float
from remx.kernel.index import Index


class Expr:
    """An operation on other expressions. `detail` holds what is not an expression.

    | op | detail |
    | --- | --- |
    | constant | the value |
    | size | a size that arrives at run time |
    | position | an Index |
    | within | an Index and the extent that it must lie in |
    | load | a buffer and an Index; the one argument, if any, says whether to read at all |
    | call, rarely | the name of a function of the C library |
    """

    __slots__ = ("args", "detail", "dtype", "op")
    __array_ufunc__ = None

    def __init__(self, op: str, dtype: DType, args: tuple[Expr, ...] = (), detail: Any = None):
        self.op, self.dtype, self.args, self.detail = op, dtype, args, detail

    def like(self, value: Expr | float) -> Expr:
        return value if isinstance(value, Expr) else literal(value, self.dtype)

    def apply(self, op: str, *others: Expr | float) -> Expr:
        return Expr(op, self.dtype, (self, *map(self.like, others)))

    def compare(self, op: str, other: Expr | float) -> Expr:
        return Expr(op, BOOL, (self, self.like(other)))

    def equals(self, other: Expr | float) -> Expr:
        return self.compare("eq", other)

    def is_nan(self) -> Expr:
        return self.compare("ne", self)

    def cast(self, dtype: DType) -> Expr:
        """Convert the value. A float that no integer of `dtype` can hold gives any integer."""
        return self if dtype == self.dtype else Expr("cast", dtype, (self,))

    def bits_as(self, dtype: DType) -> Expr:
        return Expr("bitcast", dtype, (self,))

    def __add__(self, other: Expr | float) -> Expr:
        return self.apply("add", other)

    def __sub__(self, other: Expr | float) -> Expr:
        return self.apply("sub", other)

    def __rsub__(self, other: float) -> Expr:
        return self.like(other) - self

    def __mul__(self, other: Expr | float) -> Expr:
        return self.apply("mul", other)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, other: Expr | float) -> Expr:
        """Integers are truncated, and the caller keeps away divisors of 0 and -1."""
        return self.apply("div", other)

    def __rtruediv__(self, other: float) -> Expr:
        return self.like(other) / self

    def __neg__(self) -> Expr:
        return self.apply("neg")

    def __abs__(self) -> Expr:
        return self.apply("fabs") if is_float(self.dtype) else select(self < 0, -self, self)

    def __and__(self, other: Expr | int) -> Expr:
        return self.apply("and", other)

    def __or__(self, other: Expr | int) -> Expr:
        return self.apply("or", other)

    def __xor__(self, other: Expr | int) -> Expr:
        return self.apply("xor", other)

    def __invert__(self) -> Expr:
        return self ^ -1

    def __lshift__(self, count: int) -> Expr:
        return self.apply("shl", count)

    def __rshift__(self, count: int) -> Expr:
        return self.apply("shr", count)

    def __lt__(self, other: Expr | float) -> Expr:
        return self.compare("lt", other)

    def __le__(self, other: Expr | float) -> Expr:
        return self.compare("le", other)

    def __gt__(self, other: Expr | float) -> Expr:
        return self.like(other) < self

    def __ge__(self, other: Expr | float) -> Expr:
        return self.like(other) <= self


class Operand(Protocol):
    """An array that a lowering reads."""

    @property
    def shape(self) -> Shape: ...

    def at(self, index: Any, when: Expr | None = None) -> Expr:
        """The element at `index`. Where `when` is false nothing is read and any value results."""
        ...


def literal(value: Any, dtype: DType) -> Expr:
    if type(value) is Size:
        return Expr("size", INT64, detail=value).cast(dtype)
    return Expr("constant", dtype, detail=np.array(value).astype(dtype).item())


def position(index: Index) -> Expr:
    if not index.strides:
        return literal(index.offset, INT64)
    return Expr("position", INT64, detail=index)


def within(index: Index, extent: Dim) -> Expr:
    return Expr("within", BOOL, detail=(index, extent))


def both(a: Expr | None, b: Expr | None) -> Expr | None:
    """The conjunction of two conditions, of which None always holds."""
    return b if a is None else a if b is None else a & b


def select(condition: Expr | None, a: Any, b: Any) -> Expr:
    if condition is None:
        return a
    model = a if isinstance(a, Expr) else b
    return Expr("select", model.dtype, (condition, model.like(a), model.like(b)))


def fma(a: Expr, b: Expr | float, c: Expr | float) -> Expr:
    """`a * b + c`, rounded once."""
    return a.apply("fma", b, c) if is_float(a.dtype) else a * b + c


def call(name: str, *args: Expr) -> Expr:
    return Expr("call", args[0].dtype, args, name)


def rarely(condition: Expr, usual: Expr, name: str, *args: Expr) -> Expr:
    """`usual`, or where the condition holds the C library's answer (at no cost elsewhere)."""
    return Expr("rarely", usual.dtype, (condition, usual, *args), name)


def _is_number(value: Expr) -> bool:
    return not is_float(value.dtype) or (value.op == "constant" and value.detail == value.detail)


def maximum(a: Expr, b: Expr | float) -> Expr:
    """The greater, or NaN if either is."""
    b = a.like(b)
    greater = select(b > a, b, a)
    return greater if _is_number(b) else select(b.is_nan(), b, greater)


def minimum(a: Expr, b: Expr | float) -> Expr:
    """The lesser, or NaN if either is."""
    b = a.like(b)
    lesser = select(b < a, b, a)
    return lesser if _is_number(b) else select(b.is_nan(), b, lesser)


def _bounds(value: Expr) -> tuple[float, float]:
    """The range of a float that `maximum` and `minimum` have clamped, unless it is NaN."""
    if value.op == "rint":
        low, high = _bounds(value.args[0])
        return low - 1, high + 1
    if value.op == "select" and value.args[0].op == "lt" and value.args[1].op == "constant":
        (less, more), limit, x = value.args[0].args, *value.args[1:]
        low, high = _bounds(x)
        if less is x and more is limit:
            return limit.detail, max(high, limit.detail)
        if less is limit and more is x:
            return min(low, limit.detail), limit.detail
    return -np.inf, np.inf


def convert(value: Expr, dtype: DType) -> Expr:
    """The kernels' twin of `graph.dtypes.convert`."""
    if dtype.kind not in "iu" or not is_float(value.dtype):
        return value.cast(dtype)
    wide = dtype if dtype.itemsize >= 4 else INT32
    low, high = extremes(wide)
    least, most = _bounds(value)
    if (
        value.op == "rint"
        and value.dtype == FLOAT32
        and dtype.itemsize < 4
        and max(-least, most) < 2**22
    ):
        # Adding this rounds, and leaves the whole number in the low bits.
        bits = (value.args[0] + 1.5 * 2**23).bits_as(INT32)
        return select(value.args[0].is_nan(), 0, bits).cast(dtype)
    if low <= least and most < high:
        return select(value.is_nan(), 0, value).cast(wide).cast(dtype)
    inside = select(value.is_nan(), 0, maximum(value, float(low))).cast(wide)
    return select(value >= float(high), high, inside).cast(dtype)
