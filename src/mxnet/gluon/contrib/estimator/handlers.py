"""The handlers that update, measure, validate, log and stop."""

import math
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

from mxnet.base import _as_list
from mxnet.gluon.contrib.estimator.events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    EventHandler,
    TrainBegin,
    TrainEnd,
    list_of,
    list_of_metrics,
)
from mxnet.metric import EvalMetric, Loss

_RISING = ("acc", "f1", "mcc", "pcc", "pearson")  # In the names of metrics where more is better.


def _samples(losses: Any) -> int:
    return sum(loss.shape[0] for loss in _as_list(losses))


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)


class Counting(TrainBegin, BatchEnd, EpochEnd):
    """Counts the batches and epochs that the present `fit` has finished."""

    current_batch = current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch = self.current_epoch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_batch += 1

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        self.current_epoch += 1


class Watching:
    """Keeps the `best` value of the metric `monitor`."""

    def _watch(self, monitor: Any, mode: str) -> None:
        if not isinstance(monitor, EvalMetric):
            raise ValueError(f"monitor must be one of the Estimator's metrics, not {monitor!r}")
        if mode not in ("auto", "min", "max"):
            raise ValueError(f"mode must be 'auto', 'min' or 'max', not {mode!r}")
        rising = any(word in monitor.name.lower() for word in _RISING)
        self.monitor: Any = monitor
        self._sign = 1 if mode == "max" or (mode == "auto" and rising) else -1

    def _start_from(self, value: float | None) -> None:
        self.best = -self._sign * math.inf if value is None else value

    def _has_improved(self, margin: float = 0) -> bool:
        name, value = self.monitor.get()
        if math.isnan(value):
            warnings.warn(f"{name} has no value: is it updated?", RuntimeWarning, stacklevel=2)
        if improved := self._sign * (value - self.best) > margin:
            self.best = value
        return improved


class StoppingHandler(Counting):
    """Stops after `max_epoch` epochs or `max_batch` batches, or sooner if `fit` says so."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = self._own_limits = max_epoch, max_batch
        self.stop_training = False

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self.stop_training = False
        self.max_epoch, self.max_batch = (
            min(filter(None, limits), default=None)
            for limits in zip(self._own_limits, (estimator.max_epoch, estimator.max_batch))
        )

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        super().batch_end(estimator)
        self.stop_training |= self.current_batch == self.max_batch
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        super().epoch_end(estimator)
        self.stop_training |= self.current_epoch == self.max_epoch
        return self.stop_training


class EarlyStoppingHandler(Watching, Counting, TrainEnd):
    """Stops when `monitor` has not improved by `min_delta` for `patience` epochs.

    `mode` is 'min', 'max', or 'auto' to judge by the metric's name. `baseline` is the first value
    to beat.
    """

    def __init__(
        self,
        monitor: Any,
        min_delta: float = 0,
        patience: int = 0,
        mode: str = "auto",
        baseline: float | None = None,
    ) -> None:
        self._watch(monitor, mode)
        self.min_delta, self.patience, self.baseline = abs(min_delta), patience, baseline
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().train_begin(estimator)
        self._start_from(self.baseline)
        self.wait, self.stopped_epoch, self.stop_training = 0, 0, False

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        if self._has_improved(self.min_delta):
            self.wait = 0
        elif self.monitor.num_inst:  # A validation metric has no value before it is first due.
            self.wait += 1
            if self.wait >= self.patience:
                self.stopped_epoch, self.stop_training = self.current_epoch, True
        super().epoch_end(estimator)
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            estimator.logger.info(
                "[Epoch %d] Stopped early: %s is not improving",
                self.stopped_epoch,
                self.monitor.name,
            )


class GradientUpdateHandler(BatchEnd):
    """Has the trainer take a step after each batch."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        estimator.trainer.step(_samples(kwargs["loss"]))


class MetricHandler(EpochBegin, BatchEnd):
    """Updates `metrics` after each batch, and resets them before each epoch."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = list_of_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.update(kwargs["label"], kwargs["loss" if isinstance(metric, Loss) else "pred"])


class ValidationHandler(Counting):
    """Calls `eval_fn`, such as `Estimator.evaluate`, every so many epochs or batches."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.priority = val_data, eval_fn, priority
        self.epoch_period, self.batch_period = epoch_period, batch_period
        self.event_handlers = list_of(EventHandler, event_handlers)

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().batch_end(estimator)
        if is_due(self.current_batch, self.batch_period):
            self._validate(estimator.batch_axis)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        super().epoch_end(estimator)
        if is_due(self.current_epoch, self.epoch_period):
            self._validate(estimator.batch_axis)

    def _validate(self, axis: int) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=axis, event_handlers=self.event_handlers)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Writes `metrics` to `estimator.logger` each 'epoch', or also every `log_interval` batches."""

    def __init__(
        self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf
    ) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, int) and log_interval > 0):
            raise ValueError(f"log_interval must be 'epoch' or a count, not {log_interval!r}")
        self.log_interval, self.priority = log_interval, priority
        self.metrics = list_of_metrics(metrics)
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.log_interval_time = 0.0

    def _values(self) -> str:
        return ", ".join("{}: {:.4f}".format(*metric.get()) for metric in self.metrics)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.train_start = perf_counter()
        self.current_epoch = self.processed_samples = 0
        trainer, log = estimator.trainer, estimator.logger.info
        log(
            "Training with %s at the rate %g",
            type(trainer.optimizer).__name__,
            trainer.learning_rate,
        )
        if estimator.max_epoch:
            log("Train for %d epochs.", estimator.max_epoch)
        else:
            log("Train for %d batches.", estimator.max_batch)

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = perf_counter() - self.train_start
        estimator.logger.info(
            "Trained %d epochs in %.0fs. %s", self.current_epoch, seconds, self._values()
        )

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start = perf_counter()
        if any(metric.name.startswith("validation") for metric in self.metrics) and not any(
            metric.name.startswith("training") for metric in self.metrics
        ):
            estimator.logger.info("Validation Begin")
        else:
            rate = estimator.trainer.learning_rate
            estimator.logger.info("[Epoch %d] Begin at the rate %g", self.current_epoch, rate)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = perf_counter() - self.epoch_start
        estimator.logger.info(
            "[Epoch %d] Finished in %.3fs, %s", self.current_epoch, seconds, self._values()
        )
        self.current_epoch += 1
        self.batch_index = 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_start = perf_counter()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if isinstance(self.log_interval, int):
            self.log_interval_time += perf_counter() - self.batch_start
            self.processed_samples += _samples(kwargs["loss"])
            if is_due(self.batch_index, self.log_interval):
                estimator.logger.info(
                    "[Epoch %d][Batch %d][Samples %d] time/interval: %.3fs %s",
                    self.current_epoch, self.batch_index, self.processed_samples,
                    self.log_interval_time, self._values(),
                )  # fmt: skip
                self.log_interval_time = 0.0
        self.batch_index += 1
