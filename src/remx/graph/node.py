"""Nodes: one application of a primitive each."""

from abc import ABC, abstractmethod
from collections.abc import Container, Iterable, Sequence
from contextvars import ContextVar
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from remx.graph.sizes import Dim, Shape, product


class Spec(NamedTuple):
    """What is known of an array before it exists."""

    shape: Shape
    dtype: np.dtype[Any]

    @property
    def size(self) -> Dim:
        return product(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"


class Kind(Enum):
    """How a primitive may be fused."""

    INPUT = auto()
    ELEMENTWISE = auto()  # A function of its operands at the same, broadcast, position.
    VIEW = auto()  # The same memory under other strides.
    REINDEX = auto()  # Any other function of a position: it may read operands anywhere.
    REDUCE = auto()
    CONTRACT = auto()  # A sum of products, which a back end gives kernels of its own.
    ASSEMBLE = auto()  # Operands placed side by side in one buffer.
    OPAQUE = auto()  # Evaluated with NumPy in either tier.


class Primitive(ABC):
    """An operation with its rules. Subclasses are frozen dataclasses, so equal ones merge."""

    kind: ClassVar[Kind] = Kind.OPAQUE
    has_routine: ClassVar[bool] = False  # It is opaque, but quicker in a plan than in NumPy.
    sets_layout: ClassVar[bool] = False  # What follows should keep the result's order in memory.

    def memory_order(self, ndim: int) -> tuple[int, ...] | None:
        """The result's axes from the outermost in memory; None to follow the main operand."""
        return tuple(range(ndim)) if self.kind in (Kind.OPAQUE, Kind.CONTRACT) else None

    @abstractmethod
    def infer(self, *args: Any, **kwargs: Any) -> Any:
        """From the operands' specs, give the result's, or a list of specs for several results."""

    @abstractmethod
    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the result from NumPy arrays, which must stay unchanged."""

    def gradient(self, *args: Any, **kwargs: Any) -> Sequence[Any]:
        """From `(grad, result, *operands)`, give each operand's gradient, or None for zero.

        With several results, `grad` and `result` are tuples, and a zero gradient is None.
        """
        raise NotImplementedError(f"{type(self).__name__} has no gradient")

    def lower(self, *args: Any, **kwargs: Any) -> Any:
        """Give one element as a kernel expression.

        Elementwise primitives take their operands' values; others take `(index, *operands)`.
        """
        raise NotImplementedError(f"{type(self).__name__} has no lowering")

    def work(self, result: Spec, *operands: Spec) -> Dim:
        """Roughly how many elements NumPy would touch, which decides the tier."""
        return max(spec.size for spec in (result, *operands))


class Origin(NamedTuple):
    """The user's operator that a node was made for, as the profiler shows it."""

    operator: str
    name: str


ORIGIN: ContextVar[Origin | None] = ContextVar("origin", default=None)


class made_for:
    """Nodes that are made in this block have this origin."""

    __slots__ = ("_origin", "_token")

    def __init__(self, origin: Origin | None) -> None:
        self._origin = origin

    def __enter__(self) -> None:
        self._token = ORIGIN.set(self._origin)

    def __exit__(self, *_: Any) -> None:
        ORIGIN.reset(self._token)


class Node:
    """A primitive applied to other nodes. Nodes never change, and compare by identity."""

    __slots__ = ("inputs", "origin", "primitive", "spec")

    def __init__(self, primitive: Primitive, inputs: Sequence[Any] = ()) -> None:
        self.primitive, self.origin = primitive, ORIGIN.get()
        self.inputs: tuple[Any, ...] = tuple(inputs)
        self.spec = primitive.infer(*[node.spec for node in inputs])

    __match_args__ = ("primitive", "inputs")

    @property
    def shape(self) -> Shape:
        return self.spec.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.spec.dtype

    @property
    def ndim(self) -> int:
        return len(self.spec.shape)

    @property
    def size(self) -> Dim:
        return product(self.spec.shape)

    def __repr__(self) -> str:
        return f"<{self.primitive}: {self.spec}>"


N = TypeVar("N", bound=Node)


def topological_order[N: Node](roots: Iterable[N], known: Container[N] = ()) -> list[N]:
    """The roots and all that they depend on, each after its inputs, stopping at `known` nodes."""
    order: list[N] = []
    seen: set[N] = set()
    stack: list[tuple[Any, Any]] = [(None, iter(roots))]
    while stack:
        for node in stack[-1][1]:
            if node not in seen and node not in known:
                seen.add(node)
                stack.append((node, iter(node.inputs)))
                break
        else:
            order.append(stack.pop()[0])
    return order[:-1]


def describe(roots: Sequence[Node]) -> str:
    """The graph as text, a line for each node."""
    numbers = {node: number for number, node in enumerate(topological_order(roots))}
    lines = [
        f"%{number}: {node.spec} = {node.primitive} "
        + " ".join(f"%{numbers[x]}" for x in node.inputs)
        for node, number in numbers.items()
    ]
    return "\n".join([*lines, "return " + " ".join(f"%{numbers[root]}" for root in roots)])
