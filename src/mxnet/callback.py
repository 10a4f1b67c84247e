"""Callbacks for `Module.fit`. Log lines keep MXNet's form, since tools parse them."""

import logging
import math
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import mxnet

if TYPE_CHECKING:
    from mxnet.model import BatchEndParam


def _every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    def at_epoch_end(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            save(iter_no + 1, sym, arg, aux)

    return at_epoch_end


def module_checkpoint(
    mod: Any, prefix: str, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """An epoch-end callback that has `mod` save a checkpoint after every `period` epochs."""
    options = {"save_optimizer_states": True} if save_optimizer_states else {}
    return _every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, **options))


def do_checkpoint(prefix: str, period: int = 1) -> Callable[..., None]:
    """An epoch-end callback that saves the symbol and parameters after every `period` epochs."""
    return _every(period, lambda *saved: mxnet.model.save_checkpoint(prefix, *saved))


def _readings(param: BatchEndParam, then_reset: bool = False) -> list[tuple[str, float]]:
    if param.eval_metric is None:
        return []
    readings = param.eval_metric.get_name_value()
    if then_reset:
        param.eval_metric.reset_local()
    return readings


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """A batch-end callback that logs the metric every `period` batches."""

    def at_batch_end(param: BatchEndParam) -> None:
        for reading in () if param.nbatch % period else _readings(param, auto_reset):
            logging.info("Iter[%d] Batch[%d] Train-%s=%f", param.epoch, param.nbatch, *reading)

    return at_batch_end


class Speedometer:
    """Logs samples a second and the metric every `frequent` batches.

    With `auto_reset` the metric covers only the batches since the last line.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0

    def __call__(self, param: BatchEndParam) -> None:
        count, now = param.nbatch, time.perf_counter()
        continuing = self.init and count >= self.last_count
        self.init, self.last_count = True, count
        if continuing and count % self.frequent:
            return
        elapsed, self.tic = now - self.tic, now
        if not continuing:
            return
        speed = self.frequent * self.batch_size / elapsed if elapsed else math.inf
        where = f"Iter[{param.epoch}] Batch [{count}]"
        if param.eval_metric is not None:
            first = count - self.frequent if self.auto_reset else 0
            where = f"Epoch[{param.epoch}] Batch [{first}-{count}]"
        values = "".join(f"\t{name}={x:f}" for name, x in _readings(param, self.auto_reset))
        logging.info("%s\tSpeed: %.2f samples/sec%s", where, speed, values)


class ProgressBar:
    """Logs a bar of `length` characters, for an epoch of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        bar = ("=" * round(self.bar_len * param.nbatch / self.total)).ljust(self.bar_len, "-")
        logging.info("[%s] %d%%\r", bar, math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """Logs the metric at the end of an evaluation."""

    def __call__(self, param: BatchEndParam) -> None:
        for reading in _readings(param):
            logging.info("Epoch[%d] Validation-%s=%f", param.epoch, *reading)
