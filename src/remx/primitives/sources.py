"""Values that come from no other array."""

from typing import Any

import numpy as np

import remx.primitives as P
from remx.graph import Dim, Kind, Primitive, Shape, Size, Spec
from remx.graph.dtypes import INT64, DType, convert
from remx.kernel import expr
from remx.kernel.index import Index
from remx.primitives.tensor import Tensor, primitive


@primitive
class Constant(Primitive):
    """One number, kept as its bytes so that NaN equals NaN and -0.0 differs from 0.0."""

    kind = Kind.ELEMENTWISE
    bits: bytes
    dtype: DType

    @property
    def value(self) -> Any:
        return self.evaluate().item()

    def infer(self) -> Spec:
        return Spec((), self.dtype)

    def evaluate(self) -> Any:
        return np.ndarray((), self.dtype, self.bits)

    def lower(self) -> expr.Expr:
        return expr.Expr("constant", self.dtype, detail=self.value)

    def __repr__(self) -> str:
        return f"Constant({self.value})"


@primitive
class SizeOf(Primitive):
    """A symbolic size as a number."""

    kind = Kind.ELEMENTWISE
    size: Dim

    def infer(self) -> Spec:
        return Spec((), INT64)

    def evaluate(self) -> Any:
        return np.array(self.size, INT64)

    def lower(self) -> expr.Expr:
        return expr.literal(self.size, INT64)


class Table(Primitive):
    """An array of numbers that is fixed while tracing."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def infer(self) -> Spec:
        return Spec(self.values.shape, self.values.dtype)

    def evaluate(self) -> Any:
        return self.values

    def __repr__(self) -> str:
        return "Table()"


@primitive
class Iota(Primitive):
    """0, 1, 2 and so on, in C order."""

    kind = Kind.REINDEX
    shape: Shape

    def infer(self) -> Spec:
        return Spec(self.shape, INT64)

    def evaluate(self) -> Any:
        return np.arange(self.infer().size, dtype=INT64).reshape(self.shape)

    def lower(self, index: tuple[Index, ...]) -> expr.Expr:
        return expr.position(Index.combine(0, index, P.dense_strides(self.shape)))


def constant(value: Any, dtype: Any) -> Tensor:
    """A number, a size or a NumPy array as a tensor."""
    dtype = np.dtype(dtype)
    if isinstance(value, Tensor):
        return value.astype(dtype)
    if type(value) is Size:
        return Tensor(SizeOf(value)).astype(dtype)
    if isinstance(value, int) and not -(2**63) <= value < 2**64:
        value = float(value)
    with np.errstate(all="ignore"):
        values = convert(np.asarray(value), dtype)
    return Tensor(Table(values) if values.ndim else Constant(values.tobytes(), dtype))


def constant_value(x: Tensor) -> Any:
    """The number that fills `x`, or None if that is not known while tracing."""
    while x.primitive.kind is Kind.VIEW:
        x = x.inputs[0]
    return x.primitive.value if isinstance(x.primitive, Constant) else None


def full(shape: Shape, value: Any, dtype: Any) -> Tensor:
    return P.broadcast_to(constant(value, dtype), shape)


def zeros_like(x: Tensor) -> Tensor:
    return full(x.shape, 0, x.dtype)


def ones_like(x: Tensor) -> Tensor:
    return full(x.shape, 1, x.dtype)


def iota(*shape: Dim) -> Tensor:
    """The int64 numbers from 0 up, in this shape."""
    return Tensor(Iota(shape))


def positions(shape: Shape, axis: int) -> Tensor:
    """Each element's index along `axis`, in a shape that broadcasts to `shape`."""
    axis %= len(shape)
    return iota(*(size if i == axis else 1 for i, size in enumerate(shape)))
