"""`Tensor`: a node with the notation of an array."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar, dataclass_transform

import numpy as np

import remx.primitives as P
from remx.graph import Dim, Kind, Node, Primitive, Spec

T = TypeVar("T")


@dataclass_transform(frozen_default=True)
def primitive[T](cls: type[T]) -> type[T]:
    """Make a subclass of Primitive a frozen dataclass of its attributes."""
    return dataclass(frozen=True)(cls)


class Tensor(Node):
    """A value being traced. `==` compares identity: use `equal` for the elements."""

    __slots__ = ()
    __array_ufunc__ = None

    def astype(self, dtype: Any) -> Tensor:
        return P.cast(self, np.dtype(dtype))

    def reshape(self, *shape: Any) -> Tensor:
        """Takes sizes or one sequence of them; one size may be -1."""
        given = shape[0] if len(shape) == 1 and isinstance(shape[0], Sequence) else shape
        return P.reshape(self, given)

    def transpose(self, *axes: Any) -> Tensor:
        given = axes[0] if len(axes) == 1 and isinstance(axes[0], Sequence) else axes
        return P.transpose(self, given or range(self.ndim)[::-1])

    def __getitem__(self, key: Any) -> Tensor:
        """NumPy's basic indexing: integers, slices, None and an ellipsis."""
        return P.basic_index(self, key)

    def __bool__(self) -> bool:
        raise TypeError("a Tensor has no value while it is traced")

    def __neg__(self) -> Tensor:
        return P.negative(self)

    def __abs__(self) -> Tensor:
        return P.absolute(self)

    def __invert__(self) -> Tensor:
        return P.invert(self)

    def __add__(self, other: Value) -> Tensor:
        return P.add(self, other)

    def __radd__(self, other: Value) -> Tensor:
        return P.add(other, self)

    def __sub__(self, other: Value) -> Tensor:
        return P.subtract(self, other)

    def __rsub__(self, other: Value) -> Tensor:
        return P.subtract(other, self)

    def __mul__(self, other: Value) -> Tensor:
        return P.multiply(self, other)

    def __rmul__(self, other: Value) -> Tensor:
        return P.multiply(other, self)

    def __truediv__(self, other: Value) -> Tensor:
        return P.divide(self, other)

    def __rtruediv__(self, other: Value) -> Tensor:
        return P.divide(other, self)

    def __floordiv__(self, other: Value) -> Tensor:
        return P.floor_divide(self, other)

    def __mod__(self, other: Value) -> Tensor:
        return P.remainder(self, other)

    def __pow__(self, other: Value) -> Tensor:
        return P.power(self, other)

    def __rpow__(self, other: Value) -> Tensor:
        return P.power(other, self)

    def __matmul__(self, other: Tensor) -> Tensor:
        return P.matmul(self, other)

    def __and__(self, other: Value) -> Tensor:
        return P.bitwise_and(self, other)

    def __or__(self, other: Value) -> Tensor:
        return P.bitwise_or(self, other)

    def __xor__(self, other: Value) -> Tensor:
        return P.bitwise_xor(self, other)

    def __lt__(self, other: Value) -> Tensor:
        return P.less(self, other)

    def __le__(self, other: Value) -> Tensor:
        return P.less_equal(self, other)

    def __gt__(self, other: Value) -> Tensor:
        return P.less(other, self)

    def __ge__(self, other: Value) -> Tensor:
        return P.less_equal(other, self)


class Weak(Tensor):
    """A number that arrives at run time. Like a Python float, it takes its partner's dtype."""

    __slots__ = ()


type Value = Tensor | float | Dim


class Input(Primitive):
    """A value from outside the graph. No two are equal."""

    kind = Kind.INPUT

    def __init__(self, spec: Spec) -> None:
        self.spec = spec

    def infer(self) -> Spec:
        return self.spec

    def evaluate(self) -> Any:
        raise LookupError("the graph uses a tensor of another trace")

    def __repr__(self) -> str:
        return "Input()"


def placeholder(spec: Spec) -> Tensor:
    return Tensor(Input(spec))


@primitive
class Item(Primitive):
    """One result of a primitive that has several."""

    position: int

    def infer(self, results: list[Spec]) -> Spec:
        return results[self.position]

    def evaluate(self, results: Sequence[Any]) -> Any:
        return results[self.position]


def results(node: Tensor) -> tuple[Tensor, ...]:
    """The results of a primitive that has several."""
    return tuple(Tensor(Item(position), (node,)) for position in range(len(node.spec)))
