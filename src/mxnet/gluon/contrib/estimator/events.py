"""The moments of training. A handler derives from the class of each one that it acts at.

Handlers run in the order of their `priority`, lowest first, which is 0 if they have none.
"""

from typing import Any

from mxnet.metric import CompositeEvalMetric, EvalMetric


class EventHandler:
    """The base of all handlers."""


class TrainBegin(EventHandler):
    """Acts before training."""

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once by each `fit`."""


class TrainEnd(EventHandler):
    """Acts after training."""

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called once by each `fit`."""


class EpochBegin(EventHandler):
    """Acts before each epoch."""

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Also called at the start of `evaluate`."""


class EpochEnd(EventHandler):
    """Acts after each epoch."""

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Return True to stop training."""


class BatchBegin(EventHandler):
    """Acts before each batch."""

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Gets the keyword `batch`."""


class BatchEnd(EventHandler):
    """Acts after each batch."""

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Gets the keywords `batch`, `pred`, `label` and `loss`. Return True to stop training."""


def list_of(kind: type, given: Any) -> list[Any]:
    """None, one `kind` or several, as a new list."""
    items = [] if given is None else list(given) if isinstance(given, list | tuple) else [given]
    for item in items:
        if not isinstance(item, kind):
            raise ValueError(f"Expected a {kind.__name__} or a list of them, got {item!r}")
    return items


def list_of_metrics(given: Any) -> list[Any]:
    """Like `list_of`, with composite metrics taken apart."""
    metrics, pending = [], list_of(EvalMetric, given)
    while pending:
        if isinstance(metric := pending.pop(0), CompositeEvalMetric):
            pending[:0] = metric.metrics
        else:
            metrics.append(metric)
    return metrics
