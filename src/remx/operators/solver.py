"""Constraints on the shapes around one operator, which fill in unknown sizes in any direction."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any

from remx.errors import ShapeError
from remx.graph import Dim

PartialShape = tuple[Dim | None, ...] | None  # None: the size, or the rank, is unknown.


class Undetermined(Exception):
    """A constraint needs something that is not known yet. It is tried again later."""


class _Unknown:
    """A size that is not known. Arithmetic on it gives itself; a question about it gives up."""

    def _absorb(self, *_: Any) -> _Unknown:
        return self

    def _give_up(self, *_: Any) -> Any:
        raise Undetermined

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __index__ = _give_up

    def __repr__(self) -> str:
        return "?"


UNKNOWN: Any = _Unknown()


class ShapeOf(Sequence[Any]):
    """The shape of one input or output, as a sequence in which a size may be UNKNOWN."""

    def __init__(self, name: str, shape: PartialShape) -> None:
        self.name = name
        self.sizes = shape and tuple(UNKNOWN if size is None else size for size in shape)

    @property
    def partial(self) -> PartialShape:
        return self.sizes and tuple(None if size is UNKNOWN else size for size in self.sizes)

    @property
    def is_known(self) -> bool:
        return self.sizes is not None and not any(size is UNKNOWN for size in self.sizes)

    def _ranked(self) -> tuple[Any, ...]:
        if self.sizes is None:
            raise Undetermined
        return self.sizes

    def __len__(self) -> int:
        return len(self._ranked())

    def __iter__(self) -> Iterator[Any]:
        return iter(self._ranked())

    def __getitem__(self, key: Any) -> Any:
        try:
            return self._ranked()[key]
        except IndexError:
            raise ShapeError(f"{self.name} has shape {self.sizes}, with too few axes") from None


class Shapes:
    """The shapes around an operator: by the name of an input, and as `inputs` and `outputs`.

    An optional input that is absent is None, which `Solver.equal` passes over.
    """

    def __init__(self, inputs: list[ShapeOf], outputs: list[ShapeOf]) -> None:
        self.inputs, self.outputs = inputs, outputs
        self.output = outputs[0] if outputs else ShapeOf("output", None)

    def __getattr__(self, name: str) -> Any:
        return next((shape for shape in self.inputs if shape.name == name), None)


class Solver:
    """What a constraint function is handed."""

    def equal(self, a: ShapeOf | None, b: Sequence[Any] | None, meaning: str = "") -> None:
        """Require two shapes to be equal, and let each learn what the other knows."""
        if a is None or b is None:
            return
        mine, theirs = a.sizes, b.sizes if isinstance(b, ShapeOf) else tuple(b)
        merged = theirs if mine is None else mine
        if mine is not None and theirs is not None:
            pairs = list(zip(mine, theirs))
            known = (x is UNKNOWN or y is UNKNOWN or x == y for x, y in pairs)
            if len(mine) != len(theirs) or not all(known):
                reason = meaning or (f"the shape of {b.name}" if isinstance(b, ShapeOf) else "")
                because = f", that is {reason}" if reason else ""
                raise ShapeError(f"{a.name} has shape {mine}, expected {theirs}{because}")
            merged = tuple(y if x is UNKNOWN else x for x, y in pairs)
        a.sizes = merged
        if isinstance(b, ShapeOf):
            b.sizes = merged

    def rank(self, shape: ShapeOf | None, rank: int, meaning: str = "") -> None:
        self.equal(shape, (UNKNOWN,) * rank, meaning or f"{rank} axes")

    def attempt(self) -> AbstractContextManager[None]:
        """A block that is left, and no more, when it needs something unknown."""
        return suppress(Undetermined)


def same_shape(solver: Solver, shapes: Shapes) -> None:
    """The constraint of an elementwise operator: every input and output has one shape."""
    first, *others = *shapes.inputs, *shapes.outputs
    for other in others * 2:
        solver.equal(other, first)


def like_first(solver: Solver, shapes: Shapes) -> None:
    """The first output has the shape of the first input."""
    solver.equal(shapes.output, shapes.inputs[0])
