"""Running a plan one kernel at a time, and the processor's peak to compare its products with."""

import ctypes
import time
import timeit
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from remx.compiler import plans
from remx.compiler.sweeps import Repeat
from remx.cpu import machine_code
from remx.cpu.accumulation import Accumulation
from remx.cpu.bands import Banded
from remx.cpu.builder import Builder, element_of
from remx.cpu.calls import Calls, list_calls
from remx.cpu.emitter import KERNEL_PARAMETERS
from remx.cpu.launch import Launch
from remx.cpu.plan import BoundPlan, Plan
from remx.cpu.plan_cache import Fixed
from remx.cpu.pool import current_pool
from remx.cpu.steps import Step, launches
from remx.cpu.target import Target
from remx.cpu.tiles import Tiles
from remx.graph.node import Origin
from remx.kernel.kernels import Buffer
from remx.memory import allocate
from remx.threads import thread_count

_CHAINS = 12  # Independent sums: enough to hide the latency of two units.
_TURNS, _TRIALS = 200_000, 7


class Kernel(NamedTuple):
    """What one step of a plan does, at the plan's sizes."""

    origins: list[Origin]
    summary: str
    bytes: int  # Of the buffers that it reads and writes.
    products: list[tuple[Tiles, int]]  # The multiply-adds of each of its tiles.

    def seconds_at_peak(self, target: Target) -> float:
        """How long one core would take over its products, if it did nothing but multiply."""
        return sum(count / peak(tiles, target) for tiles, count in self.products)


def _written(step: Any) -> list[Buffer]:
    if isinstance(step, Banded):
        return [buffer for launch in step.launches for buffer in launch.written]
    if isinstance(step, Launch):
        return list(step.written)
    return list(step.stacks) if isinstance(step, Repeat) else [x.buffer for x in step.results if x]


class TimedPlan(plans.BoundPlan):
    """A bound plan with a table of its own for each step."""

    def __init__(self, bound: BoundPlan) -> None:
        source, self._binding = bound.source, bound.binding
        plan = source.plan if isinstance(source, Fixed) else source
        assert isinstance(plan, Plan)
        needs, places = plan.place(self._binding)
        super().__init__(needs, allocate)
        self.target, self._origins = plan.target, plan.origins
        settings = places, plan.codes, self._binding, thread_count()
        self._steps = [
            [(self._described(step), Calls(list_calls([step], *settings))) for step in stage]
            for stage in plan.stages
        ]

    def _products(self, step: Step) -> Iterator[tuple[Tiles, int]]:
        if isinstance(step, Repeat):
            for parts, turns in ((step.once, 1), (step.each, self._binding(step.sweep.steps))):
                yield from ((tiles, n * turns) for x in parts for tiles, n in self._products(x))
        else:
            for launch in launches([step]):
                if isinstance(launch, Launch) and isinstance(launch.recipe, Tiles):
                    yield launch.recipe, self._binding(launch.products)

    def _described(self, step: Step) -> Kernel:
        origins = {x: None for buffer in _written(step) for x in self._origins.get(buffer, ())}
        size = sum(self._binding(x.size) * x.dtype.itemsize for x in set(step.buffers))
        return Kernel(list(origins), step.summary(), size, list(self._products(step)))

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        for _ in self.steps(stage, before, after):
            pass

    def steps(
        self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()
    ) -> Iterator[tuple[Kernel, int, int]]:
        """Run a stage. After each step, give it with its start and its end in nanoseconds."""
        arrays = (*before, allocate(self.sizes[2 + stage], plans.BYTE), *after)
        pool = current_pool(self.target)
        for kernel, table in self._steps[stage]:
            start = time.perf_counter_ns()
            table.run(arrays, pool)
            yield kernel, start, time.perf_counter_ns()


class _Multiplying(NamedTuple):
    """A tile's multiply-adds with no memory to wait for. The task number counts the turns."""

    accumulation: Accumulation
    dtypes: tuple[str, ...]  # Of the words and of the sums.
    width: int

    def generate(self, builder: Builder, name: str) -> None:
        word, element = map(element_of, self.dtypes)
        with builder.function(name, *KERNEL_PARAMETERS) as (memory, _, turns, _):
            places = range(0, _CHAINS * self.width, self.width)
            sums = [builder.variable(builder.load(memory, element, n, self.width)) for n in places]
            row = builder.load(memory, word, 0, self.width)
            with builder.loop(0, turns):
                for total in sums:
                    # Each sum is its own operand, so that no product can be moved out of the loop.
                    column = builder.reinterpret(total.value, word, self.width)
                    total.value = self.accumulation.add_products(builder, total.value, row, column)
            for place, total in zip(places, sums):
                builder.store(total.value, memory, place)


def peak(tiles: Tiles, target: Target) -> float:
    """The multiply-adds a second of one core, in whole vectors of these operands."""
    left, word = (int(dtype[1]) for dtype in tiles.dtypes[:2])
    width = target.vector_bytes // word
    rate = _steps_a_second(_Multiplying(tiles.accumulation, tiles.dtypes[1:], width), target)
    return rate * width * word // left


@cache
def _steps_a_second(recipe: _Multiplying, target: Target) -> float:
    code, memory = machine_code.load(recipe, target), np.zeros(_CHAINS * 64, np.uint8)
    pointer = ctypes.c_void_p
    run = ctypes.CFUNCTYPE(None, pointer, pointer, ctypes.c_int64, pointer)(code.address)
    times = timeit.repeat(lambda: run(memory.ctypes.data, 0, _TURNS, 0), repeat=_TRIALS, number=1)
    return _TURNS * _CHAINS / min(times)
