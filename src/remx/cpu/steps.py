"""From a program to the steps of each stage, short of machine code."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from remx.compiler.schedule import Schedule, schedule
from remx.cpu.bands import Banded, in_bands
from remx.cpu.irregular import Routed
from remx.cpu.launch import Launch
from remx.cpu.loops import loop_launches
from remx.cpu.pool import thread_count
from remx.cpu.routines import routine_launch
from remx.cpu.rules import target_rules
from remx.cpu.sweeps import Repeat, Sweep
from remx.cpu.target import Target
from remx.cpu.tiles import tile_launch
from remx.graph import Program
from remx.kernel.kernels import Buffer, Evaluation, Kernel

Step: TypeAlias = Launch | Banded | Evaluation | Repeat


def lower(program: Program, target: Target) -> tuple[Schedule, list[list[Step]]]:
    planned = schedule(program, lambda stability: target_rules(target, stability))

    def lowered(step: Kernel | Evaluation) -> Iterable[Step]:
        if isinstance(step, Kernel):
            return [tile_launch(step)] if step.contraction else loop_launches(step, target)
        if isinstance(step.primitive, Routed):
            return [routine_launch(step, target)]
        if isinstance(step.primitive, Sweep):
            body, stages = lower(step.primitive.body, target)
            planned.tables |= body.tables
            return [Repeat.of(step, body, stages)]
        return [step]

    stages = [[part for step in stage for part in lowered(step)] for stage in planned.steps]
    uses = Counter(buffer for stage in stages for step in stage for buffer in touched(step))
    uses.update([*planned.outputs, *planned.gradients])
    return planned, [list(in_bands(stage, uses, thread_count())) for stage in stages]


def touched(step: Step) -> Sequence[Buffer]:
    if isinstance(step, Launch | Banded):
        return step.buffers
    if isinstance(step, Evaluation):
        return [view.buffer for view in (*step.operands, *step.results) if view]
    edges = {*step.body.inputs, *step.body.outputs}
    inner = [b for part in (*step.once, *step.each) for b in touched(part) if b not in edges]
    return [*(view.buffer for view in step.operands), *step.stacks, *inner]


def launches(steps: Iterable[Step]) -> Iterator[Launch | Banded]:
    """Everything that has a recipe."""
    for step in steps:
        if isinstance(step, Launch):
            yield step
        elif isinstance(step, Banded):
            yield step
            yield from step.launches
        elif isinstance(step, Repeat):
            yield from launches((*step.once, *step.each))


def describe(step: Step) -> str:
    """One line on what a step does."""
    if isinstance(step, Launch):
        return step.summary()
    if isinstance(step, Banded):
        return f"by {step.size} of {step.units}: " + "; ".join(map(describe, step.launches))
    if isinstance(step, Evaluation):
        return f"NumPy: {step.primitive}"
    return f"{step.sweep.steps} times: " + "; ".join(map(describe, step.each))
