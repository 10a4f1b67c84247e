"""Timed stand-ins for the engine's entry points. They are in place only while profiling."""

import copy
import itertools
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter_ns as now
from typing import Any

from mxnet import operator
from mxnet.ndarray import creation
from mxnet.ndarray.shortcuts import Shortcuts
from mxnet.profiler._recorder import Recorder
from remx.cpu.plan import BoundPlan
from remx.cpu.timing import TimedPlan
from remx.graph.node import Origin
from remx.operators.graph import GraphFunction
from remx.runtime import Function
from remx.runtime.call import Call
from remx.runtime.interpreter import _Pass

_MOST_NAMED = 8


class _Place(threading.local):
    in_graph = False
    custom: str | None = None  # The custom operator whose code is running.


def kernel_name(origins: Sequence[Origin]) -> str:
    """The kinds of operator that were fused. A kernel for none of them moves data."""
    kinds = list(dict.fromkeys(origin.operator for origin in origins)) or ["(copy)"]
    return "+".join(kinds[:_MOST_NAMED] + ["..."] * (len(kinds) > _MOST_NAMED))


def _function_name(function: Function) -> str:
    if isinstance(function.origin, tuple):
        return str(function.origin[0].name)
    body = function.body  # An unnamed helper goes by its module, such as "optimizer.fused".
    name = getattr(body, "__name__", "body")
    is_unnamed = name in ("body", "<lambda>")
    return str(body.__module__).partition(".")[2] or name if is_unnamed else name


class Probes:
    """`graphs`, `calls` and `memory` say what is recorded."""

    def __init__(self, recorder: Recorder) -> None:
        self.graphs, self.calls, self.memory = True, True, False
        self._recorder, self._place = recorder, _Place()
        self._replaced: list[tuple[Any, str, Any]] = []
        self._timed = weakref.WeakKeyDictionary[BoundPlan, TimedPlan]()
        self._held = Counter[str]()

    def install(self) -> None:
        for owner, name, probe in () if self._replaced else self._probes():
            self._replaced.append((owner, name, vars(owner).get(name)))
            setattr(owner, name, _around(probe, getattr(owner, name)))

    def remove(self) -> None:
        while self._replaced:
            owner, name, original = self._replaced.pop()
            if original is None:
                delattr(owner, name)
            else:
                setattr(owner, name, original)

    def _probes(self) -> list[tuple[Any, str, Callable[..., Any]]]:
        return [
            (Function, "run", self._run),
            (Call, "pull_back", self._pull_back),
            (BoundPlan, "_run", self._kernels),
            (_Pass, "_run", self._instructions),
            (Shortcuts, "__getitem__", lambda *_: None),  # Tiny arrays go through the engine too.
            (creation, "_filled", self._filled),
            (operator, "_user_code", self._user_code),
        ]

    @contextmanager
    def _call(self, name: str, is_graph: bool = False) -> Iterator[None]:
        place, start = self._place, now()
        outer, place.in_graph = place.in_graph, is_graph and self.graphs
        try:
            yield
        finally:
            place.in_graph = outer
        if is_graph:
            if self.graphs:
                self._recorder.span("graph", name, start, now())
        elif self.calls and place.custom:
            self._recorder.span("Custom Operator", f"{place.custom}::{name}", start, now())
        elif self.calls:
            self._recorder.span("operator", name, start, now())

    def _run(self, run: Any, function: Function, *args: Any, **kwargs: Any) -> Any:
        kwargs.pop("later", None)  # A deferred call would be charged to whatever reads its result.
        is_graph = isinstance(function, GraphFunction)
        with self._call("forward" if is_graph else _function_name(function), is_graph):
            outputs, call = run(function, *args, **kwargs)
        given = [*args[0], *(args[2] or ())] if len(args) > 2 else ()
        for output in outputs if self.memory else ():
            if not any(output is x for x in given):
                self._hold(output)
        return outputs, call

    def _pull_back(self, pull_back: Any, call: Call, *args: Any) -> Any:
        is_graph = isinstance(call.function, GraphFunction)
        name = "backward" if is_graph else f"_backward_{_function_name(call.function)}"
        with self._call(name, is_graph):
            return pull_back(call, *args)

    def _filled(self, filled: Any, value: int, *args: Any, **kwargs: Any) -> Any:
        with self._call("_ones" if value else "_zeros"):
            result = filled(value, *args, **kwargs)
        if self.memory and kwargs.get("out") is None:
            self._hold(result)
        return result

    def _hold(self, array: Any) -> None:
        """Count an array's memory until it is freed, which shows at the next allocation."""
        if not array._pattern:
            name, size = f"Memory: {array._device}", array._data.nbytes
            self._held[name] += size
            weakref.finalize(array._data, self._held.subtract, {name: size}).atexit = False
            self._recorder.count("Device Storage", name, self._held[name])

    def _kernels(self, run: Any, bound: BoundPlan, stage: int, *arrays: Any) -> None:
        if not self._place.in_graph:
            return run(bound, stage, *arrays)
        if bound not in self._timed:
            self._timed[bound] = TimedPlan(bound)
        for kernel, start, end in self._timed[bound].steps(stage, *arrays):
            names = list(dict.fromkeys(origin.name for origin in kernel.origins))
            category = "operator" if stage else "preparing weights"
            name = kernel_name(kernel.origins)
            self._recorder.span(category, name, start, end, nodes=names, kernel=kernel.summary)
        return None

    def _instructions(self, run: Any, whole: _Pass, values: list[Any]) -> Any:
        """Interpret a graph one operator at a time."""
        if not self._place.in_graph:
            return run(whole, values)
        part = copy.copy(whole)
        part.results = []
        pairs = zip(whole.origins, whole.instructions)
        for origin, own in itertools.groupby(pairs, key=lambda pair: pair[0]):
            part.instructions, start = [instruction for _, instruction in own], now()
            run(part, values)
            if origin:
                self._recorder.span("operator", origin.operator, start, now(), nodes=[origin.name])
        part.instructions, part.results = [], whole.results
        return run(part, values)

    @contextmanager
    def _user_code(self, user_code: Any, name: str, method: str, *args: Any) -> Iterator[None]:
        place, start = self._place, now()
        label = {"forward": name, "backward": f"_backward_{name}"}.get(method)
        outer, place.custom = place.custom, label or place.custom
        try:
            with user_code(name, method, *args):
                yield
        finally:
            place.custom = outer
        if label:
            self._recorder.span("Custom Operator", f"{label}::pure_python", start, now())


def _around(probe: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    """A plain function, so that it binds as a method does."""
    return lambda *args, **kwargs: probe(original, *args, **kwargs)
