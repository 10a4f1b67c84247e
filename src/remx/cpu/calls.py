"""The tables that the native scheduler runs: a stage's steps at given sizes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from remx.compiler.evaluation import BoundEvaluation
from remx.compiler.plans import Place
from remx.compiler.sweeps import unrolled
from remx.cpu.bands import Banded
from remx.cpu.launch import Launch, Split
from remx.cpu.machine_code import Code
from remx.cpu.scheduler import STEP_WORDS
from remx.cpu.steps import Step
from remx.graph import Binding
from remx.kernel.kernels import Buffer

_WORTH_WAKING = 150_000  # Cycles.
_LONGEST_CALL = 250_000_000  # Then Python gets a turn, so that Ctrl-C is heard.


@dataclass(slots=True)
class NativeCall:
    """Steps that run in one call. They lie between two addresses, once the table is made."""

    start: int
    end: int = 0
    work: int = 0
    shared_work: int = 0
    parallel: bool = False


class Calls:
    """`calls` lists native calls and evaluations. The former point into this object's table."""

    def __init__(
        self,
        steps: Iterable[Step],
        places: dict[Buffer, Place],
        codes: dict[int, Code],
        binding: Binding,
        threads: int,
    ) -> None:
        self.calls: list[Any] = []
        self._codes, self._binding, self._threads = codes, binding, threads
        self._splits: dict[int, tuple[Split, list[int]]] = {}
        self._heads: list[int] = []
        self._arguments: list[int] = []
        self._add(steps, places)
        count = len(self._heads)
        self._table = np.array(self._heads + self._arguments, np.int64)
        del self._heads, self._arguments, self._splits
        address = self._table.ctypes.data
        self._table[2:count:STEP_WORDS] = address + 8 * (count + self._table[2:count:STEP_WORDS])
        for call in self.calls:
            if isinstance(call, NativeCall):
                call.start, call.end = address + 8 * call.start, address + 8 * call.end
                call.parallel = call.shared_work >= _WORTH_WAKING

    def _add(self, steps: Iterable[Step], places: dict[Buffer, Place]) -> None:
        for step, own in unrolled(steps, places, self._binding):
            if isinstance(step, Launch):
                self._launch(step, own)
            elif isinstance(step, Banded):
                self._append(step, *step.arguments(self._binding, own, self._address))
            else:
                self.calls.append(BoundEvaluation(step, self._binding, own))

    def _launch(self, launch: Launch, places: dict[Buffer, Place]) -> None:
        if id(launch) not in self._splits:
            split = launch.split(self._binding, self._threads, (1, 1))
            self._splits[id(launch)] = (
                split,
                [*map(self._binding, launch.parameters), *split.parameters],
            )
        split, parameters = self._splits[id(launch)]
        located = [number for buffer in launch.buffers for number in places[buffer]]
        self._append(launch, split.tasks, located + parameters, split.work)

    def _address(self, step: Launch | Banded) -> int:
        return self._codes[id(step)].address

    def _append(self, step: Launch | Banded, tasks: int, arguments: list[int], work: int) -> None:
        call = self.calls[-1] if self.calls else None
        if not isinstance(call, NativeCall) or call.work > _LONGEST_CALL:
            self.calls.append(call := NativeCall(len(self._heads)))
        self._heads += [self._address(step), tasks, len(self._arguments)]
        self._arguments += arguments
        call.end = len(self._heads)
        call.work += work
        call.shared_work += work * (tasks > 1)
