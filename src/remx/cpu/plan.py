"""Plans: a program as machine code, and the tables that run it at given sizes."""

from collections.abc import Sequence
from typing import Any

from remx.compiler import plans
from remx.cpu import machine_code
from remx.cpu.calls import Calls, NativeCall
from remx.cpu.pool import current_pool
from remx.cpu.steps import launches, lower
from remx.cpu.target import Target, host_target
from remx.graph import Binding, Program, Spec, topological_order
from remx.memory import allocate


def compile_program(program: Program) -> Plan | None:
    """None if the processor, or a dtype of the program, is one that only NumPy serves."""
    target = host_target()
    nodes = topological_order([*program.outputs, *program.gradients])
    if target is None or any(
        isinstance(node.spec, Spec) and node.dtype.kind not in "fiubV" for node in nodes
    ):
        return None
    return Plan(program, target)


class Plan(plans.Plan):
    def __init__(self, program: Program, target: Target) -> None:
        planned, stages = lower(program, target)
        super().__init__(program, planned, stages)
        self.target, self.origins = target, planned.origins
        self.codes = {
            id(launch): machine_code.load(launch.recipe, target)
            for stage in self.stages
            for launch in launches(stage)
        }

    def bind(self, binding: Binding) -> BoundPlan:
        return BoundPlan(self, binding)


class BoundPlan(plans.BoundPlan):
    def __init__(self, plan: Plan, binding: Binding) -> None:
        super().__init__(plan, binding, allocate)
        self._target, threads = plan.target, current_pool(plan.target).threads
        self._stages = [
            Calls(steps, self.places, plan.codes, binding, threads) for steps in plan.stages
        ]
        self.binding = binding
        del self.places

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        arrays = (*before, allocate(self.sizes[2 + stage], plans.BYTE), *after)
        pool = current_pool(self._target)
        for call in self._stages[stage].calls:
            if type(call) is NativeCall:
                pool.run(call.start, call.end, arrays, call.parallel)
            else:
                call(arrays)
