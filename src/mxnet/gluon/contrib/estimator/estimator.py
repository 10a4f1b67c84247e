"""`Estimator`: the loops of training and validation."""

import copy
import logging
import sys
import warnings
from collections.abc import Callable
from typing import Any

from mxnet.context import Context, cpu, gpu, num_gpus
from mxnet.gluon.contrib.estimator.batch_processor import BatchProcessor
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
from mxnet.gluon.contrib.estimator.handlers import (
    GradientUpdateHandler,
    LoggingHandler,
    MetricHandler,
    StoppingHandler,
    ValidationHandler,
)
from mxnet.gluon.data import DataLoader
from mxnet.gluon.loss import Loss, SoftmaxCrossEntropyLoss
from mxnet.gluon.trainer import Trainer
from mxnet.metric import Accuracy
from mxnet.metric import Loss as LossMetric

__all__ = ["Estimator"]

_EVENTS = TrainBegin, EpochBegin, BatchBegin, BatchEnd, EpochEnd, TrainEnd


class Estimator:
    """Trains `net` to lower `loss`.

    Args:
        train_metrics: A metric for the loss is added. Accuracy by default, for a softmax loss.
        val_metrics: Copies of the training metrics by default.
        initializer: For the parameters that have no values yet.
        trainer: SGD at the rate 0.001 by default.
        context: Each batch is split among these. The first GPU by default, or else the CPU.
        val_net: Runs in place of `net` in validation. It should share its parameters.
        val_loss: Takes the place of `loss` in validation.
        batch_processor: Decides what is done with a batch.
    """

    def __init__(
        self,
        net: Any,
        loss: Any,
        train_metrics: Any = None,
        val_metrics: Any = None,
        initializer: Any = None,
        trainer: Any = None,
        context: Any = None,
        val_net: Any = None,
        val_loss: Any = None,
        batch_processor: Any = None,
    ) -> None:
        self.net, self.val_net = net, net if val_net is None else val_net
        self.loss = _checked(Loss, loss, "loss")
        self.val_loss = _checked(Loss, loss if val_loss is None else val_loss, "val_loss")
        processor = batch_processor or BatchProcessor()
        self.batch_processor = _checked(BatchProcessor, processor, "batch_processor")
        self.logger = logging.Logger("Estimator", logging.INFO)
        self.logger.addHandler(logging.StreamHandler(sys.stdout))
        self.context = list_of(Context, context) or [gpu() if num_gpus() else cpu()]
        for ctx in self.context:
            if ctx.device_type == "gpu" and ctx.device_id >= num_gpus():
                raise AssertionError(f"There is no {ctx}: this machine has {num_gpus()} GPUs")
        self._choose_metrics(list_of_metrics(train_metrics), list_of_metrics(val_metrics))
        self._initialize(initializer)
        if trainer is None:
            warnings.warn("No trainer specified: using SGD at the rate 0.001", stacklevel=2)
            trainer = Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001})
        self.trainer = _checked(Trainer, trainer, "trainer")

    def _choose_metrics(self, training: list[Any], validation: list[Any]) -> None:
        if not training and isinstance(self.loss, SoftmaxCrossEntropyLoss):
            training.append(Accuracy())
        if not any(isinstance(metric, LossMetric) for metric in training):
            training.append(LossMetric(self.loss.name.rstrip("0123456789")))
        self.train_metrics, self.val_metrics = training, validation or copy.deepcopy(training)
        for metrics, use in (self.train_metrics, "training"), (self.val_metrics, "validation"):
            for metric in metrics:
                bare = metric.name.removeprefix("training ").removeprefix("validation ")
                metric.name = f"{use} {bare}"

    def _initialize(self, initializer: Any) -> None:
        params = self.net.collect_params().values()
        pending = [param for param in params if param._data is None and not param._deferred_init]
        if initializer is not None and not pending:
            warnings.warn(
                "Network already fully initialized, so `initializer` is not used. To start afresh, "
                "call net.initialize(initializer, force_reinit=True)",
                stacklevel=3,
            )
        options = {} if initializer is None else {"default_init": initializer}
        for param in pending:
            param.initialize(ctx=self.context, **options)

    def fit(
        self,
        train_data: DataLoader,
        val_data: DataLoader | None = None,
        epochs: int | None = None,
        event_handlers: Any = None,
        batches: int | None = None,
        batch_axis: int = 0,
    ) -> None:
        """Train for `epochs` epochs or for `batches` batches.

        Handlers that update, measure, validate and log are added, unless one of the class is given.
        """
        _checked(DataLoader, train_data, "train_data")
        if bool(epochs) == bool(batches) or (epochs or batches or 0) < 0:
            raise ValueError("Give a positive number for either `epochs` or `batches`, not both")
        self.max_epoch, self.max_batch, self.batch_axis = epochs, batches, batch_axis
        handlers = self._prepare_default_handlers(val_data, event_handlers)
        first, *each_epoch, last = self._categorize_handlers(handlers)
        for handler in first:
            handler.train_begin(self)
        while not self._epoch(train_data, self.batch_processor.fit_batch, batch_axis, *each_epoch):
            pass
        for handler in last:
            handler.train_end(self)

    def evaluate(
        self, val_data: DataLoader, batch_axis: int = 0, event_handlers: Any = None
    ) -> None:
        """Measure `val_metrics` on the data."""
        _checked(DataLoader, val_data, "val_data")
        defaults = [MetricHandler(self.val_metrics), LoggingHandler(metrics=self.val_metrics)]
        for metric in self.val_metrics:
            metric.reset()
        handlers = self._completed(event_handlers, defaults)
        _, *each_epoch, _ = self._categorize_handlers(handlers)
        self._epoch(val_data, self.batch_processor.evaluate_batch, batch_axis, *each_epoch)

    def _epoch(
        self, data: DataLoader, process: Callable[..., Any], batch_axis: int, *handlers: list[Any]
    ) -> bool:
        """Pass over the data once, and say whether a handler asks to stop."""
        before_epoch, before_batch, after_batch, after_epoch = handlers
        for handler in before_epoch:
            handler.epoch_begin(self)
        stop = None
        for batch in data:
            for handler in before_batch:
                handler.batch_begin(self, batch=batch)
            _, label, pred, loss = process(self, batch, batch_axis)
            results = {"batch": batch, "pred": pred, "label": label, "loss": loss}
            answers = [handler.batch_end(self, **results) for handler in after_batch]
            if stop := any(answers):
                break
        if stop is None:
            raise ValueError("The DataLoader gave no batch")
        answers = [handler.epoch_end(self) for handler in after_epoch]
        return stop or any(answers)

    def _prepare_default_handlers(self, val_data: Any, event_handlers: Any) -> list[Any]:
        defaults: list[Any] = [GradientUpdateHandler(), MetricHandler(self.train_metrics)]
        if val_data is not None:
            defaults.append(ValidationHandler(val_data, self.evaluate))
        defaults.append(LoggingHandler(metrics=self.train_metrics))
        # It comes last among equals, to see the limits that resuming from a checkpoint leaves.
        handlers = [*list_of(EventHandler, event_handlers), StoppingHandler()]
        return self._completed(handlers, defaults)

    def _completed(self, given: Any, defaults: list[Any]) -> list[Any]:
        """The given handlers, and the defaults whose place none of them takes, in running order."""
        handlers = list_of(EventHandler, given)
        added = [new for new in defaults if not any(isinstance(h, type(new)) for h in handlers)]
        if any(isinstance(handler, MetricHandler) for handler in added):
            self._require_updated_metrics(handlers)
        return sorted(handlers + added, key=lambda handler: getattr(handler, "priority", 0))

    def _require_updated_metrics(self, handlers: list[Any]) -> None:
        known = self.train_metrics + self.val_metrics
        for handler in handlers:
            for metric in [*getattr(handler, "metrics", ()), getattr(handler, "monitor", None)]:
                if metric is not None and metric not in known:
                    raise ValueError(
                        f"{type(handler).__name__} reads {metric!r}, which nothing updates: take "
                        "it from estimator.train_metrics or estimator.val_metrics"
                    )

    def _categorize_handlers(self, event_handlers: list[Any]) -> list[list[Any]]:
        return [[h for h in event_handlers if isinstance(h, event)] for event in _EVENTS]


def _checked(kind: type, value: Any, argument: str) -> Any:
    if not isinstance(value, kind):
        raise ValueError(f"{argument} must be a Gluon {kind.__name__}, not {type(value).__name__}")
    return value
