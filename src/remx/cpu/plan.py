"""Plans: a program as machine code, and the tables that run it at given sizes."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.compiler.arena import Arena
from remx.compiler.schedule import Schedule, Stage
from remx.cpu import machine_code
from remx.cpu.calls import Calls, NativeCall
from remx.cpu.launch import Launch
from remx.cpu.pool import current_pool
from remx.cpu.steps import Step, describe, launches, lower, touched
from remx.cpu.target import Target, host_target
from remx.graph import Binding, Program, Spec, topological_order
from remx.kernel.kernels import Buffer
from remx.memory import allocate
from remx.settings import switch

_BYTE = np.dtype(np.uint8)


def compile_program(program: Program) -> Plan | None:
    """None if the processor, or a dtype of the program, is one that only NumPy serves."""
    target = host_target()
    nodes = topological_order([*program.outputs, *program.gradients])
    if target is None or any(
        isinstance(node.spec, Spec) and node.dtype.kind not in "fiubV" for node in nodes
    ):
        return None
    return Plan(program, target)


class Plan:
    """Kernels find their buffers in one tuple of arrays, laid out as:

    inputs, tables, outputs, the prepared arena, the saved arena, the stage's own arena, and for
    the backward pass the heads and the gradients.
    """

    def __init__(self, program: Program, target: Target) -> None:
        self.target = target
        planned, self.stages = lower(program, target)
        if switch("MXNET_FUSION_VERBOSE", False):
            for stage, steps in zip(Stage, self.stages):
                for step in steps:
                    print(f"{stage.name.lower()}: {describe(step)}", file=sys.stderr)
        self.codes = {
            id(launch): machine_code.load(launch.recipe, target)
            for stage in self.stages
            for launch in launches(stage)
        }
        self.outputs = [output.spec for output in program.outputs]
        self.gradients = [gradient.spec for gradient in program.gradients]
        self.tables = list(planned.tables.values())
        before = [*planned.inputs, *planned.tables, *planned.outputs]
        self.slots = {buffer: slot for slot, buffer in enumerate(before)}
        after = [*planned.heads, *planned.gradients]
        self.slots |= {buffer: len(before) + 3 + n for n, buffer in enumerate(after)}
        self.first_arena = len(before)

        uses = [[touched(step) for step in stage] for stage in self.stages]
        prepare, forward, backward = (
            {b for used in stage for b in used if b not in self.slots} for stage in uses
        )
        prepared, saved = prepare & (forward | backward), (forward & backward) - prepare
        self.arenas = [
            Arena(uses[Stage.PREPARE], prepared, keep=prepared),
            Arena(uses[Stage.FORWARD], saved, keep=saved),
            *(
                Arena(used, own - prepared - saved, set())
                for used, own in zip(uses, (prepare, forward, backward))
            ),
        ]
        read_ahead = {buffer for used in uses[Stage.PREPARE] for buffer in used}
        self.prepares = [
            number for number, buffer in enumerate(planned.inputs) if buffer in read_ahead
        ]
        self.is_prepared = bool(self.stages[Stage.PREPARE])
        self.overwritable = _overwritable(self.stages[Stage.FORWARD], planned)

    def bind(self, binding: Binding) -> BoundPlan:
        return BoundPlan(self, binding)


def _overwritable(steps: Sequence[Step], planned: Schedule) -> list[set[int]]:
    """For each output, the inputs whose memory it may take: nothing reads them afterwards."""
    last_use = {buffer: number for number, step in enumerate(steps) for buffer in touched(step)}
    inputs = {buffer: number for number, buffer in enumerate(planned.inputs)}
    writers: dict[Buffer, list[int]] = {}
    for number, step in enumerate(steps):
        for buffer in step.written if isinstance(step, Launch) else ():
            writers.setdefault(buffer, []).append(number)
    result = []
    for output in planned.outputs:
        numbers = writers.get(output, [])
        writer = steps[numbers[0]] if len(numbers) == 1 else None
        candidates = writer.replaceable if isinstance(writer, Launch) else ()
        result.append({inputs[b] for b in candidates if b in inputs and last_use[b] == numbers[0]})
    return result


class BoundPlan:
    """A plan at given sizes. It never changes, so any number of threads may run it at once."""

    def __init__(self, plan: Plan, binding: Binding) -> None:
        self.plan, self.overwritable = plan, plan.overwritable
        self.prepares = plan.prepares if plan.is_prepared else None
        self._outputs, self._gradients = (
            [(binding.shape(shape), dtype) for shape, dtype in specs]
            for specs in (plan.outputs, plan.gradients)
        )
        places = {buffer: (slot, 0) for buffer, slot in plan.slots.items()}
        self._sizes = []
        for number, arena in enumerate(plan.arenas):
            offsets, size = arena.place(binding)
            self._sizes.append((size,))
            slot = plan.first_arena + min(number, 2)
            places |= {buffer: (slot, offset) for buffer, offset in offsets.items()}
        threads = current_pool(plan.target).threads
        self._stages = [Calls(steps, places, plan.codes, binding, threads) for steps in plan.stages]

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        arrays = (*before, allocate(self._sizes[2 + stage], _BYTE), *after)
        pool = current_pool(self.plan.target)
        for call in self._stages[stage].calls:
            if type(call) is NativeCall:
                pool.run(call.start, call.end, arrays, call.parallel)
            else:
                call(arrays)

    def prepare(self, inputs: list[np.ndarray]) -> np.ndarray:
        prepared = allocate(self._sizes[0], _BYTE)
        self._run(0, [*inputs, *self.plan.tables, *[None] * len(self._outputs), prepared, None])
        return prepared

    def forward(
        self, inputs: list[np.ndarray], into: Sequence[Any] | None = None, prepared: Any = None
    ) -> tuple[list[np.ndarray], Any]:
        """Give the outputs, and a frame for the backward pass."""
        outputs = _destinations(self._outputs, into)
        saved = allocate(self._sizes[1], _BYTE) if self._gradients else None
        frame = [*inputs, *self.plan.tables, *outputs, prepared, saved]
        self._run(1, frame)
        return outputs, frame

    def backward(
        self, frame: Any, heads: list[np.ndarray], into: Sequence[Any] | None = None
    ) -> list[np.ndarray]:
        gradients = _destinations(self._gradients, into)
        self._run(2, frame, heads + gradients)
        return gradients


def _destinations(specs: list[tuple[Any, Any]], into: Sequence[Any] | None) -> list[np.ndarray]:
    if into is None:
        return [allocate(*spec) for spec in specs]
    return [allocate(*spec) if given is None else given for spec, given in zip(specs, into)]
