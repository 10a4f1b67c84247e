"""From a program to the steps of each stage, short of machine code."""

from collections import Counter
from collections.abc import Iterable, Iterator

from remx.compiler.schedule import Schedule, schedule
from remx.compiler.sweeps import Repeat, Sweep
from remx.cpu.bands import Banded, in_bands
from remx.cpu.irregular import Routed
from remx.cpu.launch import Launch
from remx.cpu.loops import loop_launches
from remx.cpu.routines import routine_launch
from remx.cpu.rules import target_rules
from remx.cpu.target import Target
from remx.cpu.tiles import tile_launch
from remx.graph import Program
from remx.kernel.kernels import Evaluation, Kernel
from remx.threads import thread_count

_MEMORY_COST = 28
type Step = Launch | Banded | Evaluation | Repeat


def lower(program: Program, target: Target) -> tuple[Schedule, list[list[Step]]]:
    planned = schedule(
        program,
        lambda stability: target_rules(target, stability),
        _MEMORY_COST,
        frugal=bool(program.gradients),
    )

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
    uses = Counter(buffer for stage in stages for step in stage for buffer in step.buffers)
    uses.update([*planned.outputs, *planned.gradients])
    return planned, [list(in_bands(stage, uses, thread_count())) for stage in stages]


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
