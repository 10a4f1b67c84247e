"""The entries of the tape. An array's `_source` is a step and the number of its output."""

import itertools
from collections.abc import Sequence
from typing import Any

from remx.graph import Spec
from remx.runtime.array import Array

CONSTANT = ()  # The source of a recorded result that depends on no variable.
_serials = itertools.count()


class Step:
    """Something that was done while recording."""

    is_variable = False
    alive = True  # False once a backward pass has let go of what it saved.
    sources: Sequence[tuple[Step, int]] = ()  # Of those inputs that need a gradient.

    def __init__(self, results: Sequence[Spec]) -> None:
        self.results = results
        self.serial = next(_serials)

    def pull_back(
        self, heads: Sequence[Array | None], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        """From the gradient of each result (None for zero), give one for each source.

        Each is the matching array of `into`, overwritten, or else a new array of class `kind`.
        """
        raise NotImplementedError

    def pull_back_recorded(self, heads: Sequence[Array | None], kind: type[Array]) -> list[Any]:
        """The same on the tape, so that it can be differentiated again."""
        raise NotImplementedError

    def release(self) -> None:
        self.alive, self.sources = False, ()


class Variable(Step):
    """An array whose gradient is written to `grad`, or added to it."""

    is_variable = True

    def __init__(self, spec: Spec, grad: Array, accumulate: bool) -> None:
        super().__init__((spec,))
        self.grad, self.accumulate = grad, accumulate
        self.fresh = False  # Set by each backward pass that reaches it.
