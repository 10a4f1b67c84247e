"""What the Estimator does with one batch."""

from typing import Any

from mxnet import autograd
from mxnet.gluon.utils import split_and_load

__all__ = ["BatchProcessor"]

type Outcome = tuple[list[Any], list[Any], list[Any], list[Any]]


class BatchProcessor:
    """Handles batches of `(data, label)`. Subclass it for other inputs or outputs.

    Both methods give the data, labels, predictions and losses, each with an item for each context.
    """

    def _get_data_and_label(self, batch: Any, ctx: Any, batch_axis: int = 0) -> tuple[Any, Any]:
        return split_and_load(batch[0], ctx, batch_axis), split_and_load(batch[1], ctx, batch_axis)

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> Outcome:
        """Run the validation network and loss."""
        parts = self._get_data_and_label(val_batch, estimator.context, batch_axis)
        return _forward(estimator.val_net, estimator.val_loss, *parts)

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> Outcome:
        """Compute the gradients. A `GradientUpdateHandler` applies them."""
        parts = self._get_data_and_label(train_batch, estimator.context, batch_axis)
        with autograd.record():
            outcome = _forward(estimator.net, estimator.loss, *parts)
        autograd.backward(outcome[-1])
        return outcome


def _forward(net: Any, loss: Any, data: list[Any], labels: list[Any]) -> Outcome:
    predictions = list(map(net, data))
    return data, labels, predictions, list(map(loss, predictions, labels))
