"""What has been measured: events for a Chrome trace, and running totals."""

import json
import os
import threading
import time
from dataclasses import dataclass
from typing import Any

from remx.files import atomic_write
from remx.text import printable

_HEAD, _TAIL = b'{"displayTimeUnit": "ms", "traceEvents": [\n', b"\n]}\n"
SORT_KEYS = ("total", "avg", "min", "max", "count")


@dataclass
class Statistic:
    count: int = 0
    total: float = 0
    min: float = float("inf")
    max: float = -float("inf")

    def add(self, value: float) -> None:
        self.count, self.total = self.count + 1, self.total + value
        self.min, self.max = min(self.min, value), max(self.max, value)

    @property
    def avg(self) -> float:
        return self.total / self.count


class Recorder:
    """Times come in nanoseconds of `perf_counter_ns`. Any thread may record."""

    def __init__(self) -> None:
        self.filename, self.aggregates = "profile.json", False
        self.period: float | None = None  # The seconds between dumps, if they are continuous.
        self.events: list[dict[str, Any]] = []
        self._statistics: dict[str, dict[str, dict[str, Statistic]]] = {"Time": {}, "Memory": {}}
        self._lock = threading.RLock()
        self._continued: tuple[str, int] | None = None  # The file that dumps add to, and its size.
        self._last_dump, self._process = time.monotonic(), os.getpid()

    def add(self, phase: str, category: str, name: str, at: int, **more: Any) -> None:
        if os.getpid() != self._process:
            return  # A forked worker must not write into its parent's trace.
        event = {"name": name, "cat": category, "ph": phase, "ts": at / 1e3, **more}
        with self._lock:
            self.events.append(event | {"pid": self._process, "tid": threading.get_native_id()})
            if self.period is not None and time.monotonic() - self._last_dump > self.period:
                self.dump()

    def span(self, category: str, name: str, start: int, end: int, **details: Any) -> None:
        self.add("X", category, name, start, dur=(end - start) / 1e3, args=details)
        self._aggregate("Time", category, name, (end - start) / 1e6)

    def count(self, category: str, name: str, value: float) -> None:
        self.add("C", category, name, time.perf_counter_ns(), args={name: value})
        self._aggregate("Memory", category, name, value / 1e3)

    def _aggregate(self, kind: str, category: str, name: str, value: float) -> None:
        if self.aggregates and os.getpid() == self._process:
            with self._lock:
                names = self._statistics[kind].setdefault(category, {})
                names.setdefault(name, Statistic()).add(value)

    def dump(self) -> None:
        """Move the events to the file, which is whole JSON after every dump."""
        if os.getpid() != self._process:
            return
        with self._lock:
            self._last_dump = time.monotonic()
            path, count = os.path.abspath(self.filename), len(self.events)
            text = ",\n".join(map(json.dumps, self.events[:count])).encode()
            size = os.path.getsize(path) if os.path.isfile(path) else 0
            if self._continued != (path, size):
                with atomic_write(path) as file:
                    file.write(_HEAD + text + _TAIL)
            elif text:
                with open(path, "r+b") as file:
                    file.seek(size - len(_TAIL))
                    file.write(b",\n" * (size > len(_HEAD + _TAIL)) + text + _TAIL)
            del self.events[:count]
            self._continued = path, os.path.getsize(path)

    def totals(self, sort_by: str, ascending: bool, reset: bool) -> dict[str, Any]:
        """By kind, category and name. A level has no total, so that sorts it by its mean."""
        report: dict[str, Any] = {"Time": {}, "Memory": {}, "Unit": {"Time": "ms", "Memory": "kB"}}
        with self._lock:
            for kind, categories in self._statistics.items():
                keys = ["count", *["total"] * (kind == "Time"), "min", "max", "avg"]
                key = sort_by if sort_by in keys else "avg"
                for category, names in list(categories.items()):
                    order = sorted(
                        names, key=lambda n: getattr(names[n], key), reverse=not ascending
                    )
                    report[kind][category] = {
                        name: {k.title(): getattr(names[name], k) for k in keys} for name in order
                    }
                if reset:
                    categories.clear()
        return report


def as_table(report: dict[str, Any]) -> str:
    lines = ["Profile Statistics"]
    for kind, unit in report["Unit"].items():
        for category, rows in report[kind].items():
            names = [printable(name) for name in (category, *rows)]
            width, keys = max(map(len, names)), next(iter(rows.values()))
            heads = [key if key == "Count" else f"{key} ({unit})" for key in keys]
            lines += ["", names[0].ljust(width) + "".join(f"{head:>14}" for head in heads)]
            lines.append("-" * len(lines[-1]))
            for name, row in zip(names[1:], rows.values()):
                count, *figures = row.values()
                lines.append(f"{name:{width}}{count:14}" + "".join(f"{x:14.4f}" for x in figures))
    return "\n".join(lines) + "\n"
