"""What the plans of all back ends share: where each buffer lives, and the order of the stages."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from remx.compiler.arena import Arena
from remx.compiler.schedule import Schedule, Stage
from remx.graph import Binding, Program
from remx.kernel.kernels import Buffer
from remx.settings import switch

type Place = tuple[int, int]  # A slot in the tuple of arrays, and a byte offset.
BYTE = np.dtype(np.uint8)


class Step(Protocol):
    @property
    def buffers(self) -> Sequence[Buffer]:
        """All that it reads or writes."""

    @property
    def summary(self) -> Callable[[], str]:
        """Gives one line on what it does."""


class Needs(NamedTuple):
    """The memory that a plan takes and gives, at given sizes."""

    outputs: list[tuple[Any, Any]]  # Shapes and dtypes.
    gradients: list[tuple[Any, Any]]
    sizes: list[int]  # Of the prepared arena, the saved one, and each stage's own.
    tables: list[Any]
    prepares: list[int] | None  # The inputs that the first stage reads, if it has steps.
    overwritable: list[set[int]]


class Plan(ABC):
    """Kernels find their buffers in one tuple of arrays, laid out as:

    inputs, tables, outputs, the prepared arena, the saved arena, the stage's own arena, and for
    the backward pass the heads and the gradients.
    """

    def __init__(self, program: Program, planned: Schedule, stages: Sequence[Sequence[Any]]):
        self.stages = stages
        if switch("MXNET_FUSION_VERBOSE", False):
            for stage, steps in zip(Stage, stages):
                for step in steps:
                    print(f"{stage.name.lower()}: {step.summary()}", file=sys.stderr)
        self.outputs = [output.spec for output in program.outputs]
        self.gradients = [gradient.spec for gradient in program.gradients]
        self.tables: list[Any] = list(planned.tables.values())
        before = [*planned.inputs, *planned.tables, *planned.outputs]
        self.slots = {buffer: slot for slot, buffer in enumerate(before)}
        after = [*planned.heads, *planned.gradients]
        self.slots |= {buffer: len(before) + 3 + n for n, buffer in enumerate(after)}
        self.first_arena = len(before)

        uses = [[step.buffers for step in stage] for stage in stages]
        prepare, forward, backward = (
            {b for used in stage for b in used if b not in self.slots} for stage in uses
        )
        prepared, saved = prepare & (forward | backward), (forward & backward) - prepare
        self.arenas = [
            Arena(uses[Stage.PREPARE], prepared, keep=prepared),
            Arena(uses[Stage.FORWARD], saved, keep=saved),
            Arena(uses[Stage.PREPARE], prepare - prepared),
            Arena(uses[Stage.FORWARD], forward - prepared - saved),
            Arena(uses[Stage.BACKWARD], backward - prepared - saved, bequeathed=saved),
        ]
        read_ahead = {buffer for used in uses[Stage.PREPARE] for buffer in used}
        numbers = [number for number, buffer in enumerate(planned.inputs) if buffer in read_ahead]
        self.prepares = numbers if stages[Stage.PREPARE] else None
        self.overwritable = _overwritable(stages[Stage.FORWARD], planned)

    def place(self, binding: Binding) -> tuple[Needs, dict[Buffer, Place]]:
        places = {buffer: (slot, 0) for buffer, slot in self.slots.items()}
        sizes, saved = [], dict[Buffer, int]()
        for number, arena in enumerate(self.arenas):
            offsets, size, inherited = arena.place(binding, saved)
            sizes.append(size)
            slot = self.first_arena + min(number, 2)
            places |= {buffer: (slot, offset) for buffer, offset in offsets.items()}
            places |= {b: (self.first_arena + 1, offset) for b, offset in inherited.items()}
            saved = offsets if number == 1 else saved
        sizes[-2:] = [max(sizes[-2:])] * 2  # The two passes then take turns with one block.
        outputs, gradients = (
            [(binding.shape(shape), dtype) for shape, dtype in specs]
            for specs in (self.outputs, self.gradients)
        )
        needs = Needs(outputs, gradients, sizes, self.tables, self.prepares, self.overwritable)
        return needs, places

    @abstractmethod
    def bind(self, binding: Binding) -> BoundPlan: ...


def _overwritable(steps: Sequence[Any], planned: Schedule) -> list[set[int]]:
    """For each output, the inputs whose memory it may take: nothing reads them afterwards.

    A step that allows this lists what it writes in `written`, and such inputs in `replaceable`.
    """
    last_use = {buffer: number for number, step in enumerate(steps) for buffer in step.buffers}
    inputs = {buffer: number for number, buffer in enumerate(planned.inputs)}
    writers: dict[Buffer, list[int]] = {}
    for number, step in enumerate(steps):
        for buffer in getattr(step, "written", ()):
            writers.setdefault(buffer, []).append(number)
    result = []
    for output in planned.outputs:
        numbers = writers.get(output, [])
        candidates = getattr(steps[numbers[0]], "replaceable", ()) if len(numbers) == 1 else ()
        result.append({inputs[b] for b in candidates if b in inputs and last_use[b] == numbers[0]})
    return result


class BoundPlan(ABC):
    """A plan at given sizes. Any number of threads may run it at once."""

    gpu: Any = None
    preparation: Hashable  # Plans that have the same one prepare the same bytes.

    def __init__(self, needs: Needs, allocate: Callable[..., Any]) -> None:
        self._outputs, self._gradients, sizes, self._tables, self.prepares, self.overwritable = (
            needs
        )
        self.sizes, self._allocate = [(size,) for size in sizes], allocate

    @abstractmethod
    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        """Run a stage on the arrays that come before its own arena, and those after it."""

    def prepare(self, inputs: list[Any]) -> Any:
        prepared = self._allocate(self.sizes[0], BYTE)
        self._run(0, [*inputs, *self._tables, *[None] * len(self._outputs), prepared, None])
        return prepared

    def forward(
        self, inputs: list[Any], into: Sequence[Any] | None = None, prepared: Any = None
    ) -> tuple[list[Any], Any]:
        """Give the outputs, and a frame for the backward pass."""
        outputs = self._destinations(self._outputs, into)
        saved = self._allocate(self.sizes[1], BYTE) if self._gradients else None
        frame = [*inputs, *self._tables, *outputs, prepared, saved]
        self._run(1, frame)
        return outputs, frame

    def backward(
        self, frame: Any, heads: list[Any], into: Sequence[Any] | None = None
    ) -> list[Any]:
        gradients = self._destinations(self._gradients, into)
        self._run(2, frame, heads + gradients)
        return gradients

    def _destinations(self, specs: list[tuple[Any, Any]], into: Sequence[Any] | None) -> list[Any]:
        allocate = self._allocate
        if into is None:
            return [allocate(*spec) for spec in specs]
        return [allocate(*spec) if given is None else given for spec, given in zip(specs, into)]
