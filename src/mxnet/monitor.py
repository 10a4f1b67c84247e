"""Watching the values inside executors while a model trains."""

import logging
import math
import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from mxnet.base import _as_list, py_str

if TYPE_CHECKING:
    from mxnet.executor import Executor
    from mxnet.ndarray import NDArray


def _root_mean_square(x: Any) -> Any:
    return x.norm() / math.sqrt(x.size)


class Monitor:
    """Gathers a statistic of the outputs of operators, and of the arguments and states.

    Args:
        interval: Gather in one batch out of this many.
        stat_func: From an array to an array or a list of them. By default the root mean square.
        pattern: Only names that start with a match of this regular expression are watched.
        sort: Report in the order of the names.
        monitor_all: Watch the inputs of operators too.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[Any], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.sort, self.monitor_all = interval, sort, monitor_all
        self.stat_func = stat_func or _root_mean_square
        self.re_prog = re.compile(pattern)
        self.activated = False
        self.step = 0
        self.exes: list[Executor] = []
        self.queue: list[tuple[int, str, Any]] = []

    def stat_helper(self, name: bytes, array: NDArray) -> None:
        """The callback that executors are given."""
        if self.activated:
            self._gather(py_str(name), array)

    def install(self, exe: Executor) -> None:
        """Watch one more executor."""
        exe.set_monitor_callback(self.stat_helper, self.monitor_all)
        self.exes.append(exe)

    def tic(self) -> None:
        """Call before each batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call after each batch. Gives the batch's number, a name and the statistic as text."""
        if not self.activated:
            return []
        for exe in self.exes:
            for name, array in (exe.arg_dict | exe.aux_dict).items():
                self._gather(name, array)
        gathered, self.queue, self.activated = self.queue, [], False
        if self.sort:
            gathered.sort(key=lambda row: row[1])
        return [(step, name, _as_text(statistic)) for step, name, statistic in gathered]

    def toc_print(self) -> None:
        """Log what `toc` gives."""
        for step, name, text in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, text)

    def _gather(self, name: str, array: NDArray) -> None:
        if self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))


def _as_text(statistic: Any) -> str:
    values = (x.asscalar() if x.shape in ((), (1,)) else x.asnumpy() for x in _as_list(statistic))
    return "".join(f"{value!s}\t" for value in values)
