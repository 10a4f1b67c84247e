"""Where the time goes: Chrome traces and tables of operators, kernels and the user's own marks."""

import atexit
import json
import os
import time
import warnings
from functools import cache
from typing import TYPE_CHECKING, Any, Self

from mxnet.profiler._recorder import SORT_KEYS, Recorder, as_table
from remx.errors import MXNetValueError
from remx.files import local_path
from remx.settings import switch

if TYPE_CHECKING:
    from mxnet.profiler._probes import Probes

_DEFAULTS: dict[str, Any] = {
    "filename": "profile.json",
    "profile_all": False,
    "profile_symbolic": True,
    "profile_imperative": True,
    "profile_memory": True,
    "profile_api": True,
    "continuous_dump": True,
    "dump_period": 1.0,
    "aggregate_stats": False,
    "profile_process": "worker",
}
_SCOPES = {"global": "g", "process": "p", "thread": "t", "task": "t", "marker": "t"}
_records = Recorder()
_running = _paused = False


def _dump_what_is_left() -> None:
    if _records.events:
        _records.dump()


@cache
def _engine_probes() -> Probes:
    from mxnet.profiler._probes import Probes  # LLVM takes a while to load.

    atexit.register(_dump_what_is_left)
    return Probes(_records)


def _is_on() -> bool:
    return _running and not _paused


def _switch(running: bool, paused: bool, profile_process: str) -> None:
    global _running, _paused
    _choice("profile_process", profile_process, ("worker",))
    _running, _paused = running, paused
    if _is_on():
        _engine_probes().install()
    elif _engine_probes.cache_info().currsize:
        _engine_probes().remove()


def _choice(name: str, value: Any, choices: Any) -> None:
    if value not in choices:
        raise MXNetValueError(f"{name} is {value!r}; it must be one of {list(choices)}")


def set_config(**kwargs: Any) -> None:
    """Say what to record, and where. Whatever is left out goes back to its default.

    Args:
        filename: The Chrome trace, by default 'profile.json'.
        profile_symbolic: Record the kernels of bound symbols and hybridized blocks.
        profile_imperative: Record the operators that are called on arrays.
        profile_memory: Record how much memory the results of both hold.
        profile_all: All three, which is also the default.
        profile_api: There is no C interface, so this has nothing to record.
        continuous_dump: Move the events to the file every `dump_period` seconds.
        aggregate_stats: Keep totals for `dumps`. Off by default.
    """
    for name in kwargs:
        _choice("an option", name, _DEFAULTS)
    config, probes = _DEFAULTS | kwargs, _engine_probes()
    _choice("profile_process", config["profile_process"], ("worker",))
    filename, period = local_path(config["filename"]), float(config["dump_period"])
    if not os.path.isdir(os.path.dirname(filename) or ".") or os.path.isdir(filename):
        raise MXNetValueError(f"filename {filename!r} is not a file in a folder that exists")
    if filename != _records.filename:
        _dump_what_is_left()
    _records.filename, _records.aggregates = filename, bool(config["aggregate_stats"])
    _records.period = period if config["continuous_dump"] else None
    probes.graphs, probes.calls, probes.memory = (
        bool(config["profile_all"] or config[f"profile_{what}"])
        for what in ("symbolic", "imperative", "memory")
    )


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """'run' or 'stop'."""
    _choice("state", state, ("run", "stop"))
    _switch(state == "run", False, profile_process)


def pause(profile_process: str = "worker") -> None:
    """Record nothing until `resume`."""
    _switch(_running, True, profile_process)


def resume(profile_process: str = "worker") -> None:
    """Undo `pause`."""
    _switch(_running, False, profile_process)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Add what has been recorded to the trace. If `finished`, profiling stops too."""
    _switch(_running and not finished, _paused, profile_process)
    _records.dump()


def dumps(
    reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False
) -> str:
    """The totals under `aggregate_stats`, as a 'table' or as 'json'. `reset` then clears them.

    `sort_by` is 'total', 'avg', 'min', 'max' or 'count'.
    """
    _choice("format", format, ("table", "json"))
    _choice("sort_by", sort_by, SORT_KEYS)
    report = _records.totals(sort_by, ascending, reset)
    return json.dumps(report, indent=2) if format == "json" else as_table(report)


def profiler_set_config(mode: str = "symbolic", filename: str = "profile.json") -> None:
    """The old form of `set_config`. `mode` is 'symbolic' or 'all'."""
    warnings.warn("profiler_set_config is deprecated; use set_config", stacklevel=2)
    _choice("mode", mode, ("symbolic", "all"))
    set_config(filename=filename, profile_imperative=mode == "all", profile_memory=mode == "all")


def profiler_set_state(state: str = "stop") -> None:
    """The old name of `set_state`."""
    warnings.warn("profiler_set_state is deprecated; use set_state", stacklevel=2)
    set_state(state)


def dump_profile() -> None:
    """The old name of `dump`."""
    warnings.warn("dump_profile is deprecated; use dump", stacklevel=2)
    dump()


class _Named:
    name: str

    def __str__(self) -> str:
        return self.name


class Domain(_Named):
    """A group of the user's own tasks, frames, counters and markers."""

    def __init__(self, name: str) -> None:
        self.name = str(name)

    def new_task(self, name: str) -> Task:
        """A `Task` in this domain."""
        return Task(self, name)

    def new_frame(self, name: str) -> Frame:
        """A `Frame` in this domain."""
        return Frame(self, name)

    def new_counter(self, name: str, value: int | None = None) -> Counter:
        """A `Counter` in this domain."""
        return Counter(self, name, value)

    def new_marker(self, name: str) -> Marker:
        """A `Marker` in this domain."""
        return Marker(self, name)


class Task(_Named):
    """A stretch of time, from `start` to `stop` or around a `with` block."""

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, str(name)
        self._start: int | None = None

    def start(self) -> None:
        """Begin a stretch."""
        self._start = time.perf_counter_ns()

    def stop(self) -> None:
        """End the stretch, and record it."""
        start, self._start = self._start, None
        if start is not None and _is_on():
            _records.span(str(self.domain), self.name, start, time.perf_counter_ns())

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: Any) -> None:
        self.stop()


class Frame(Task):
    """A stretch of time that recurs, such as a training step."""


class Event(Task):
    """A stretch of time that is in no domain."""

    def __init__(self, name: str) -> None:
        super().__init__(Domain("event"), name)


class Counter(_Named):
    """A level that is plotted over time. It also takes `+=` and `-=`."""

    def __init__(self, domain: Domain, name: str, value: int | None = None) -> None:
        self.domain, self.name, self.value = domain, str(name), 0
        if value is not None:
            self.set_value(value)

    def set_value(self, value: int) -> None:
        """Set the level."""
        self.value = int(value)
        if _is_on():
            _records.count(str(self.domain), self.name, self.value)

    def increment(self, delta: int = 1) -> None:
        """Raise the level."""
        self.set_value(self.value + delta)

    def decrement(self, delta: int = 1) -> None:
        """Lower the level."""
        self.set_value(self.value - delta)

    def __iadd__(self, delta: int) -> Self:
        self.increment(delta)
        return self

    def __isub__(self, delta: int) -> Self:
        self.decrement(delta)
        return self


class Marker(_Named):
    """An instant."""

    def __init__(self, domain: Domain, name: str) -> None:
        self.domain, self.name = domain, str(name)

    def mark(self, scope: str = "process") -> None:
        """Draw a line now, across the 'thread', the 'process' or the 'global' trace."""
        _choice("scope", scope, _SCOPES)
        if _is_on():
            _records.add("i", str(self.domain), self.name, time.perf_counter_ns(), s=_SCOPES[scope])


if switch("MXNET_PROFILER_AUTOSTART", False):
    set_config(profile_imperative=switch("MXNET_PROFILER_MODE", False))
    set_state("run")
