"""The tables that the native scheduler runs: a stage's steps at given sizes."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from remx.compiler.evaluation import BoundEvaluation
from remx.compiler.plans import Place
from remx.compiler.sweeps import unrolled
from remx.cpu.bands import Banded
from remx.cpu.launch import Launch, Split
from remx.cpu.machine_code import Code
from remx.cpu.pool import Pool
from remx.cpu.scheduler import STEP_WORDS
from remx.cpu.steps import Step
from remx.graph import Binding
from remx.kernel.kernels import Buffer

_WORTH_WAKING = 150_000  # Cycles.
_LONGEST_CALL = 250_000_000  # Then Python gets a turn, so that Ctrl-C is heard.


class NativeCall(NamedTuple):
    """Steps that run in one call. They lie between two words of a list, or two addresses."""

    start: int
    end: int
    parallel: bool


class CallList(NamedTuple):
    """A stage as data: the `heads` of all its steps, then their `arguments`."""

    calls: list[NativeCall | BoundEvaluation]
    heads: list[int | Code]
    arguments: list[int | Code]


class Calls:
    """A list made ready to run: its native calls point into this object's table."""

    def __init__(self, listed: CallList) -> None:
        count = len(listed.heads)
        self._table = np.array(listed.heads + listed.arguments, np.int64)
        address = self._table.ctypes.data
        self._table[2:count:STEP_WORDS] = address + 8 * (count + self._table[2:count:STEP_WORDS])
        self.calls = [
            NativeCall(address + 8 * call.start, address + 8 * call.end, call.parallel)
            if type(call) is NativeCall
            else call
            for call in listed.calls
        ]

    def run(self, arrays: tuple[Any, ...], pool: Pool) -> None:
        for call in self.calls:
            if type(call) is NativeCall:
                pool.run(call.start, call.end, arrays, call.parallel)
            else:
                call(arrays)  # type: ignore[operator]


def list_calls(
    steps: Iterable[Step],
    places: dict[Buffer, Place],
    codes: dict[int, Code],
    binding: Binding,
    threads: int,
) -> CallList:
    listed = calls, heads, arguments = CallList([], [], [])
    splits: dict[int, tuple[Split, list[int]]] = {}
    start = work = shared_work = 0

    def end_call() -> None:
        nonlocal start, work, shared_work
        if start < len(heads):
            calls.append(NativeCall(start, len(heads), shared_work >= _WORTH_WAKING))
        start, work, shared_work = len(heads), 0, 0

    for step, own in unrolled(steps, places, binding):
        if isinstance(step, Launch):
            if id(step) not in splits:
                split = step.split(binding, threads, (1, 1))
                splits[id(step)] = split, [*map(binding, step.parameters), *split.parameters]
            (tasks, _, cycles), parameters = splits[id(step)]
            words = [number for buffer in step.buffers for number in own[buffer]] + parameters
        elif isinstance(step, Banded):
            tasks, words, cycles = step.arguments(binding, own, codes)
        else:
            end_call()
            calls.append(BoundEvaluation.of(step, binding, own))
            continue
        heads += [codes[id(step)], tasks, len(arguments)]
        arguments += words
        work, shared_work = work + cycles, shared_work + cycles * (tasks > 1)
        if work > _LONGEST_CALL:
            end_call()
    end_call()
    return listed
