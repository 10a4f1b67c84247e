"""Plans on a GPU: runs of launches, which become CUDA graphs once their addresses recur."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from remx.compiler import plans
from remx.compiler.evaluation import BoundEvaluation, bound
from remx.compiler.sweeps import unrolled
from remx.cuda.arrays import DeviceArray, resident
from remx.cuda.grids import THREADS, Launch
from remx.cuda.opaque import evaluate
from remx.cuda.rules import Gemm
from remx.cuda.steps import ALIGNMENT, LibraryCall, launches, lower
from remx.graph import Binding, Program
from remx.kernel.kernels import Buffer, Evaluation

if TYPE_CHECKING:
    from remx.cuda.driver import Gpu

_WORTH_A_GRAPH = 3  # Launches.
_MOST_GRAPHS = 16


class Plan(plans.Plan):
    def __init__(self, program: Program, gpu: Gpu) -> None:
        super().__init__(program, *lower(program))
        self.gpu = gpu
        self.tables = [resident(table, gpu) for table in self.tables]
        sources = [launch.source for stage in self.stages for launch in launches(stage)]
        self.functions = dict(zip(sources, gpu.load(sources)))

    def bind(self, binding: Binding) -> BoundPlan:
        return BoundPlan(self, binding)


class _Run:
    """Launches with no Python between them. All their arguments are words of one table."""

    def __init__(
        self, steps: Iterable[tuple[Any, dict[Buffer, plans.Place]]], plan: Plan, binding: Binding
    ) -> None:
        self._gpu = gpu = plan.gpu
        words: list[int] = []
        pointers: list[tuple[int, int, int]] = []  # The word, the slot and the byte offset.
        starts, self._workspace = [], 0
        for step, places in steps:
            starts.append((step, len(words)))
            if isinstance(step, Launch):
                located, numbers = [places[b] for b in step.buffers], binding.shape(step.parameters)
            else:
                located, numbers = [], ()
                for view in step.views:
                    slot, offset = places[view.buffer]
                    located.append(
                        (slot, offset + binding(view.offset) * view.buffer.dtype.itemsize)
                    )
                located.append((-1, 0))
            pointers += [(len(words) + n, *place) for n, place in enumerate(located)]
            words += [0] * len(located) + list(numbers)
        self._table = np.array(words, np.int64)
        self._words, slots, self._offsets = np.array(pointers, np.int64).T.copy()
        self._slots = sorted(set(slots.tolist()) - {-1})
        self._sources = np.where(slots < 0, -1, np.searchsorted(self._slots, slots))
        self._pointers = self._table.ctypes.data + 8 * np.arange(len(words), dtype=np.int64)
        self._calls: list[tuple[Callable[..., None], tuple[Any, ...]]] = []
        for step, start in starts:
            if isinstance(step, Launch):
                function, arguments = (
                    plan.functions[step.source],
                    self._pointers.ctypes.data + 8 * start,
                )
                self._calls.append(gpu.launcher(function, binding(step.blocks), THREADS, arguments))
            else:
                self._calls.append(
                    (_call_library, (self._library(step, binding), self._table[start : start + 4]))
                )
        self._graphs: dict[tuple[int, ...], Callable[[], None] | None] = {}
        self._filled_for: tuple[int, ...] = ()

    def _library(self, step: LibraryCall, binding: Binding) -> Callable[..., None]:
        call = bound(step.call, binding)
        function, workspace = (
            self._gpu.gemm(call) if isinstance(call, Gemm) else self._gpu.convolution(call)
        )
        self._workspace = max(self._workspace, workspace)
        return function

    def __call__(self, arrays: Sequence[Any]) -> None:
        gpu, graphs = self._gpu, self._graphs
        workspace = gpu.allocate((self._workspace,), plans.BYTE) if self._workspace else None
        addresses = (
            *[arrays[slot].address for slot in self._slots],
            workspace.address if workspace else 0,
        )
        with gpu:
            if graph := graphs.get(addresses):
                graph()
                return
            if addresses != self._filled_for:
                self._table[self._words] = np.array(addresses)[self._sources] + self._offsets
                self._filled_for = addresses
            if addresses in graphs:
                graph = graphs[addresses] = gpu.capture(self._launch)
                graph()
                return
            self._launch()
            if len(self._calls) >= _WORTH_A_GRAPH:
                if len(graphs) >= _MOST_GRAPHS:
                    del graphs[next(iter(graphs))]
                graphs[addresses] = None

    def _launch(self) -> None:
        for function, arguments in self._calls:
            function(*arguments)


def _call_library(function: Callable[..., None], addresses: np.ndarray) -> None:
    function(*addresses.tolist())


class BoundPlan(plans.BoundPlan):
    """It takes arrays from anywhere, and copies those that are not aligned on its GPU."""

    def __init__(self, plan: Plan, binding: Binding) -> None:
        needs, places = plan.place(binding)
        super().__init__(needs, plan.gpu.allocate)
        self.gpu, self.preparation = plan.gpu, plan
        self._stages: list[list[Any]] = []
        for stage in plan.stages:
            self._stages.append(calls := list[Any]())
            steps = unrolled(stage, places, binding)
            for is_opaque, run in itertools.groupby(steps, lambda x: isinstance(x[0], Evaluation)):
                if is_opaque:
                    calls += [BoundEvaluation.of(step, binding, own) for step, own in run]
                else:
                    calls.append(_Run(run, plan, binding))

    def _run(self, stage: int, before: Sequence[Any], after: Sequence[Any] = ()) -> None:
        size = self.sizes[2 + stage]
        arrays = (*before, self._allocate(size, plans.BYTE) if size[0] else _NOTHING, *after)
        for call in self._stages[stage]:
            if type(call) is _Run:
                call(arrays)
            else:
                evaluate(call, arrays, self.gpu)

    def _usable(self, array: Any) -> bool:
        return (
            type(array) is DeviceArray and array.gpu is self.gpu and not array.address % ALIGNMENT
        )

    def _placed(self, arrays: list[Any]) -> list[Any]:
        gpu = self.gpu
        return [
            x
            if self._usable(x)
            else x.copy()
            if getattr(x, "gpu", None) is gpu
            else resident(x, gpu)
            for x in arrays
        ]

    def _destinations(self, specs: list[tuple[Any, Any]], into: Sequence[Any] | None) -> list[Any]:
        return super()._destinations(specs, into and [x if self._usable(x) else None for x in into])

    def prepare(self, inputs: list[Any]) -> Any:
        return super().prepare(self._placed(inputs))

    def forward(
        self, inputs: list[Any], into: Sequence[Any] | None = None, prepared: Any = None
    ) -> tuple[list[Any], Any]:
        return super().forward(self._placed(inputs), into, prepared)

    def backward(
        self, frame: Any, heads: list[Any], into: Sequence[Any] | None = None
    ) -> list[Any]:
        return super().backward(frame, self._placed(heads), into)


_NOTHING = DeviceArray(None, None, 0, (0,), plans.BYTE)  # type: ignore[arg-type]
