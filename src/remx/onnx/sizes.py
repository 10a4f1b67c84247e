"""Symbolic sizes in ONNX: their values, and the conditions under which a trace holds."""

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import NamedTuple

import remx.primitives as P
from remx.graph import Binding, Dim, Size, SizeScope, Spec
from remx.graph.dtypes import INT64
from remx.onnx.calls import Applied, call, ints, lowers, zero_or_fail
from remx.primitives import Tensor
from remx.primitives.sources import SizeOf

_NUMBER = Spec((), INT64)
_COMPARISONS: dict[Callable[[int, int], bool], Callable[..., Tensor]] = {
    operator.eq: P.equal,
    operator.lt: operator.lt,
    operator.le: operator.le,
    operator.gt: operator.gt,
    operator.ge: operator.ge,
}


class Condition(NamedTuple):
    """`compare(size, 0)` was `expected` while tracing."""

    compare: Callable[[int, int], bool]
    size: Size
    expected: bool


class Axes(SizeScope):
    """A scope whose symbols are axes of the model's inputs."""

    def __init__(self) -> None:
        super().__init__()
        self.sources: dict[int, tuple[Tensor, int]] = {}

    def conditions(self) -> Iterator[Condition]:
        """The guards that some sizes would fail.

        That a size differed from a special value, such as 0 or 1, is no condition: the path taken
        then is the general one.
        """
        for (compare, _), (size, expected) in list(self.guards.items()):
            if compare is operator.eq:
                if expected:
                    yield Condition(compare, size, expected)
            elif any(compare(end, 0) is not expected for end in self._bounds(size)):
                yield Condition(compare, size, expected)

    def admits(self, values: Sequence[int]) -> bool:
        binding = Binding(self, values)
        return all(c.compare(binding(c.size), 0) is c.expected for c in self.conditions())

    def pinned(self) -> set[int]:
        """The symbols that can have just one value."""
        found = set()
        for compare, size, _ in self.conditions():
            atoms = {atom for monomial in size.terms for atom in monomial}
            if compare is operator.eq and len(atoms) == 1:
                found.add(self.atoms[atoms.pop()])
        return {symbol for symbol in found if isinstance(symbol, int)}

    def guarded(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """`outputs`, which fail to compute for sizes that they would be wrong for."""
        tests = [
            P.equal(_COMPARISONS[compare](P.constant(size, INT64), 0), expected)
            for compare, size, expected in self.conditions()
        ]
        if not tests:
            return list(outputs)
        problem = "the input sizes are outside those that the model was exported for"
        zero = zero_or_fail(reduce(operator.and_, tests), problem)
        return [call("Expand", y.spec, y, ints([1] * y.ndim) + zero) for y in outputs]

    def _bounds(self, size: Dim) -> tuple[Dim, Dim]:
        """Limits on a size, given only that each symbol is at least 1."""
        if type(size) is not Size:
            return size, size
        low = high = 0.0
        for atoms, factor in size.terms.items():
            leasts = [self._least(atom) for atom in atoms]
            if min(leasts, default=0) < 0:
                return -math.inf, math.inf
            ends = factor * math.prod(leasts), factor * (math.inf if atoms else 1)
            low, high = low + min(ends), high + max(ends)
        return low, high

    def _least(self, atom: int) -> float:
        definition = self.atoms[atom]
        if isinstance(definition, int):
            return 1
        dividend, divisor = self._bounds(definition[0])[0], self._bounds(definition[1])
        return dividend // divisor[1] if dividend >= 0 and divisor[0] > 0 else -math.inf


def _atom_value(scope: Axes, atom: int) -> Tensor:
    definition = scope.atoms[atom]
    if isinstance(definition, int):
        source, axis = scope.sources[definition]
        shape = call("Shape", Spec((source.ndim,), INT64), source)
        return call("Gather", _NUMBER, shape, P.constant(axis, INT64))
    dividend, divisor = (P.constant(size, INT64) for size in definition)
    return call("Div", _NUMBER, dividend - call("Mod", _NUMBER, dividend, divisor), divisor)


@lowers(SizeOf)
def _size(node: Applied) -> Tensor:
    size, terms = node.primitive.size, []
    for atoms, factor in size.terms.items():
        factors = [_atom_value(size.scope, atom) for atom in atoms]
        if factor != 1 or not atoms:
            factors.append(P.constant(factor, INT64))
        terms.append(reduce(operator.mul, factors))
    return reduce(operator.add, terms)
