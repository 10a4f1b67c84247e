"""Plans: a program as machine code, and the tables that run it at given sizes."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.compiler.arena import Arena
from remx.compiler.schedule import Schedule, Stage, schedule
from remx.cpu import machine_code
from remx.cpu.launch import Launch
from remx.cpu.loops import loop_launches
from remx.cpu.pool import current_pool
from remx.cpu.rules import target_rules
from remx.cpu.scheduler import STEP_WORDS
from remx.cpu.target import Target, host_target
from remx.cpu.tiles import tile_launch
from remx.graph import Binding, Program, Size, Spec, topological_order
from remx.kernel.kernels import Buffer, Evaluation, Kernel, View
from remx.memory import allocate

_BYTE = np.dtype(np.uint8)
_WORTH_WAKING = 150_000  # Cycles.
_LONGEST_CALL = 1_000_000_000  # Then Python gets a turn, so that Ctrl-C is heard.
Step = Launch | Evaluation


def compile_program(program: Program) -> Plan | None:
    """None if the processor, or a dtype of the program, is one that only NumPy serves."""
    target = host_target()
    nodes = topological_order([*program.outputs, *program.gradients])
    if target is None or any(
        isinstance(node.spec, Spec) and node.dtype.kind not in "fiub" for node in nodes
    ):
        return None
    return Plan(program, target)


def lower(program: Program, target: Target) -> tuple[Schedule, list[list[Step]]]:
    """The steps of each stage, short of machine code."""
    planned = schedule(program, lambda stability: target_rules(target, stability))

    def launches(step: Kernel | Evaluation) -> Iterable[Step]:
        if isinstance(step, Evaluation):
            return [step]
        return [tile_launch(step)] if step.contraction else loop_launches(step, target)

    return planned, [[part for step in stage for part in launches(step)] for stage in planned.steps]


def _touched(step: Step) -> Sequence[Buffer]:
    if isinstance(step, Launch):
        return step.buffers
    return [view.buffer for view in (*step.operands, *step.results) if view]


class Plan:
    """Kernels find their buffers in one tuple of arrays, laid out as:

    inputs, tables, outputs, the prepared arena, the saved arena, the stage's own arena, and for
    the backward pass the heads and the gradients.
    """

    def __init__(self, program: Program, target: Target) -> None:
        self.target = target
        planned, self.stages = lower(program, target)
        self.codes = {
            id(step): machine_code.load(step.recipe, target)
            for stage in self.stages
            for step in stage
            if isinstance(step, Launch)
        }
        self.outputs = [output.spec for output in program.outputs]
        self.gradients = [gradient.spec for gradient in program.gradients]
        self.tables = list(planned.tables.values())
        before = [*planned.inputs, *planned.tables, *planned.outputs]
        self.slots = {buffer: slot for slot, buffer in enumerate(before)}
        after = [*planned.heads, *planned.gradients]
        self.slots |= {buffer: len(before) + 3 + n for n, buffer in enumerate(after)}
        self.first_arena = len(before)

        uses = [[_touched(step) for step in stage] for stage in self.stages]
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
    last_use = {buffer: number for number, step in enumerate(steps) for buffer in _touched(step)}
    inputs = {buffer: number for number, buffer in enumerate(planned.inputs)}
    writers: dict[Buffer, list[int]] = {}
    for number, step in enumerate(steps):
        for buffer in step.written if isinstance(step, Launch) else ():
            writers.setdefault(buffer, []).append(number)
    result = []
    for output in planned.outputs:
        numbers = writers.get(output, [])
        step = steps[numbers[0]] if len(numbers) == 1 else None
        candidates = step.replaceable if isinstance(step, Launch) else ()
        result.append({inputs[b] for b in candidates if b in inputs and last_use[b] == numbers[0]})
    return result


class _Native(NamedTuple):
    """Steps that run in one call, between two addresses."""

    start: int
    end: int
    parallel: bool


class BoundPlan:
    """A plan at given sizes. It never changes, so any number of threads may run it at once."""

    def __init__(self, plan: Plan, binding: Binding) -> None:
        self.plan, self.overwritable = plan, plan.overwritable
        self.prepares = plan.prepares if plan.is_prepared else None
        self._binding = binding
        self._outputs, self._gradients = (
            [(binding.shape(shape), dtype) for shape, dtype in specs]
            for specs in (plan.outputs, plan.gradients)
        )
        self._places = {buffer: (slot, 0) for buffer, slot in plan.slots.items()}
        self._sizes = []
        for number, arena in enumerate(plan.arenas):
            offsets, size = arena.place(binding)
            self._sizes.append((size,))
            slot = plan.first_arena + min(number, 2)
            self._places |= {buffer: (slot, offset) for buffer, offset in offsets.items()}
        self._tables: list[np.ndarray] = []  # The calls hold addresses inside them.
        self._stages = [self._calls(steps) for steps in plan.stages]

    def _calls(self, steps: Sequence[Step]) -> list[Any]:
        threads, binding, places = (
            current_pool(self.plan.target).threads,
            self._binding,
            self._places,
        )
        runs: list[Any] = []  # An evaluation, or the first step, the end and the work of a run.
        heads: list[int] = []
        arguments: list[int] = []
        for step in steps:
            if isinstance(step, Evaluation):
                runs.append(_BoundEvaluation(step, binding, places))
                continue
            split = step.split(binding, threads)
            if not runs or not isinstance(runs[-1], list) or runs[-1][2] > _LONGEST_CALL:
                runs.append([len(heads), 0, 0, 0])
            heads += [self.plan.codes[id(step)].address, split.tasks, len(arguments)]
            arguments += [number for buffer in step.buffers for number in places[buffer]]
            arguments += [*map(binding, step.parameters), *split.parameters]
            run = runs[-1]
            run[1:] = len(heads), run[2] + split.work, run[3] + split.work * (split.tasks > 1)
        table = np.array(heads + arguments, np.int64)
        address = table.ctypes.data
        table[2 : len(heads) : STEP_WORDS] = address + 8 * (
            len(heads) + table[2 : len(heads) : STEP_WORDS]
        )
        self._tables.append(table)
        return [
            _Native(address + 8 * run[0], address + 8 * run[1], run[3] >= _WORTH_WAKING)
            if isinstance(run, list)
            else run
            for run in runs
        ]

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        arrays = (*before, allocate(self._sizes[2 + stage], _BYTE), *after)
        pool = current_pool(self.plan.target)
        for call in self._stages[stage]:
            if type(call) is _Native:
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


def _bound(value: Any, binding: Binding) -> Any:
    """A primitive, or one of its attributes, with integers for its symbolic sizes."""
    if type(value) is Size:
        return binding(value)
    if isinstance(value, tuple):
        items = [_bound(item, binding) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else tuple(items)
    if dataclasses.is_dataclass(value) and not isinstance(value, type | Program):
        fields = {
            field.name: _bound(getattr(value, field.name), binding)
            for field in dataclasses.fields(value)
        }
        return dataclasses.replace(value, **fields)
    return value


class _BoundEvaluation:
    def __init__(
        self, step: Evaluation, binding: Binding, places: dict[Buffer, tuple[int, int]]
    ) -> None:
        def locate(view: View) -> tuple[Any, ...]:
            dtype, shape = view.buffer.dtype, binding.shape(view.shape)
            slot, offset = places[view.buffer]
            strides = [binding(stride) * dtype.itemsize for stride in view.strides]
            return slot, shape, dtype, offset + binding(view.offset) * dtype.itemsize, strides

        self._primitive, self._several = _bound(step.primitive, binding), step.several
        self._operands = [locate(view) for view in step.operands]
        self._results = [view and locate(view) for view in step.results]

    def __call__(self, arrays: Sequence[Any]) -> None:
        def view(slot: int, shape: Any, dtype: Any, offset: int, strides: Any) -> np.ndarray:
            return (
                np.empty(shape, dtype)
                if 0 in shape
                else np.ndarray(shape, dtype, arrays[slot], offset, strides)
            )

        with np.errstate(all="ignore"):
            results = self._primitive.evaluate(*[view(*place) for place in self._operands])
            for place, result in zip(self._results, results if self._several else [results]):
                if place:
                    view(*place)[...] = np.reshape(result, place[1])
