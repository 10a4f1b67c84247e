"""Plans: a program as machine code, and the tables that run it at given sizes."""

import hashlib
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

from remx.compiler import plans
from remx.cpu import machine_code
from remx.cpu.calls import CallList, Calls, NativeCall, list_calls
from remx.cpu.pool import current_pool
from remx.cpu.steps import launches, lower
from remx.cpu.target import Target
from remx.graph import Binding, Program
from remx.memory import allocate
from remx.threads import thread_count


class Plan(plans.Plan):
    def __init__(self, program: Program, target: Target) -> None:
        planned, stages = lower(program, target)
        super().__init__(program, planned, stages)
        self.target, self.origins = target, planned.origins
        self._preparing: CallList | None = None
        every = [launch for stage in stages for launch in launches(stage)]
        codes = machine_code.load_all([launch.recipe for launch in every], target)
        self.codes = dict(zip(map(id, every), codes))

    def listed(self, binding: Binding) -> tuple[plans.Needs, list[CallList]]:
        needs, places = self.place(binding)
        settings = places, self.codes, binding, thread_count()
        prepare, *passes = self.stages
        self._preparing = self._preparing or list_calls(prepare, *settings)  # It has no symbols.
        return needs, [self._preparing, *(list_calls(steps, *settings) for steps in passes)]

    def bind(self, binding: Binding) -> BoundPlan:
        return BoundPlan(*self.listed(binding), self, binding)


class Source(Hashable, Protocol):
    """What a bound plan came from. It keeps the machine code loaded."""

    target: Target

    def bind(self, binding: Binding) -> BoundPlan: ...


class BoundPlan(plans.BoundPlan):
    def __init__(
        self, needs: plans.Needs, stages: Sequence[CallList], source: Source, binding: Binding
    ) -> None:
        super().__init__(needs, allocate)
        self.source, self.binding, self._target = source, binding, source.target
        self._stages = [Calls(stage) for stage in stages]
        self.preparation = _preparation(needs, stages[0]) or source

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        arrays = (*before, allocate(self.sizes[2 + stage], plans.BYTE), *after)
        self._stages[stage].run(arrays, current_pool(self._target))


def _preparation(needs: plans.Needs, stage: CallList) -> Hashable:
    """Plans for different sizes mostly pack their weights alike, and can share them."""
    if needs.tables or any(type(call) is not NativeCall for call in stage.calls):
        return None
    return hashlib.sha256(repr([needs.sizes[0], stage]).encode()).digest()
