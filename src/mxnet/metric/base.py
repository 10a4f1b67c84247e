"""`EvalMetric`, metrics made of others or of a function, and the choice of one by name."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy

from mxnet import registry
from mxnet.ndarray import NDArray
from remx.graph.dtypes import is_float

type Names = Sequence[str] | None


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> Any:
    """Give back `labels` and `preds` if their lengths agree, or with `shape` their shapes.

    With `wrap`, each that is a single array comes back in a list.
    """
    if wrap and not shape:
        labels, preds = as_list(labels), as_list(preds)
    ours, theirs = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if ours != theirs:
        what = "shapes" if shape else "lengths"
        raise ValueError(f"labels and predictions have different {what}: {ours} and {theirs}")
    return (as_list(labels), as_list(preds)) if wrap else (labels, preds)


def as_list(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, NDArray | numpy.ndarray) else arrays


def values(array: Any) -> numpy.ndarray:
    """The values of an array, to be read at once. They are not copied."""
    return array._read() if type(array) is NDArray else numpy.asarray(array)


def precise(x: numpy.ndarray) -> numpy.ndarray:
    """`x` in a dtype in which sums and differences neither overflow nor wrap."""
    if not is_float(x.dtype):
        return x.astype(numpy.float64)
    return x.astype(numpy.float32) if x.itemsize < 4 else x


def pairs(labels: Any, preds: Any) -> Iterator[tuple[numpy.ndarray, numpy.ndarray]]:
    labels, preds = check_label_shapes(labels, preds, wrap=True)
    return zip(map(values, labels), map(values, preds))


def ratio(total: Any, count: Any) -> Any:
    quotient = total / count if count else math.nan
    return quotient.item() if isinstance(quotient, numpy.generic) else quotient


def _selected(arrays: Mapping[str, Any], names: Names) -> dict[str, Any]:
    return dict(arrays) if names is None else {name: arrays[name] for name in names}


def _name_value_pairs(names: Any, results: Any) -> list[tuple[str, Any]]:
    return list(zip(*(x if isinstance(x, list) else [x] for x in (names, results))))


class EvalMetric:
    """The base of all metrics. A subclass's `update` adds to `sum_metric` and `num_inst`.

    With `has_global_stats=True` it also adds to `global_sum_metric` and `global_num_inst`, which
    outlast `reset_local`.

    Args:
        name: What the result is called.
        output_names: The outputs that `update_dict` uses; all by default.
        label_names: The labels that `update_dict` uses; all by default.
        kwargs: The subclass's own arguments, for `get_config`.
    """

    def __init__(
        self, name: Any, output_names: Names = None, label_names: Names = None, **kwargs: Any
    ) -> None:
        self.name, self.output_names, self.label_names = str(name), output_names, label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def get_config(self) -> dict[str, Any]:
        """A dict from which `create` makes an equal metric."""
        own = {"metric": type(self).__name__, "name": self.name}
        names = {"output_names": self.output_names, "label_names": self.label_names}
        return self._kwargs | own | names

    def update(self, labels: Any, preds: Any) -> None:
        """Take in one batch: a list of label arrays, and a list of predictions for them."""
        raise NotImplementedError(f"{type(self).__name__} must define update")

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """`update`, from dicts of named arrays."""
        chosen = _selected(label, self.label_names), _selected(pred, self.output_names)
        self.update(*(list(arrays.values()) for arrays in chosen))

    def _add(self, total: Any, count: int) -> None:
        total = float(total) if isinstance(total, numpy.generic) else total
        self.sum_metric += total
        self.global_sum_metric += total
        self.num_inst += count
        self.global_num_inst += count

    def reset(self) -> None:
        """Forget every batch."""
        self.sum_metric: Any = 0.0
        self.global_sum_metric: Any = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        """Forget the batches so far for `get`, but not for `get_global`."""
        self.sum_metric, self.num_inst = 0.0, 0

    def _result(self, total: Any, count: int) -> Any:
        return ratio(total, count)

    def get(self) -> tuple[Any, Any]:
        """The name and the value, which is NaN before the first batch."""
        return self.name, self._result(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        """`get`, over all the batches since `reset`."""
        if not self._has_global_stats:
            return self.get()
        return self.name, self._result(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        """`get`, as a list of (name, value) pairs."""
        return _name_value_pairs(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        """`get_global`, as a list of (name, value) pairs."""
        if not self._has_global_stats:
            return self.get_name_value()
        return _name_value_pairs(*self.get_global())


class PooledMetric(EvalMetric):
    """A score of statistics that batches can be merged into.

    With `average='macro'` the result is the mean of the batches' scores, and with 'micro' the
    score of all batches together.
    """

    _local: Any
    _global: Any

    def __init__(self, name: str, output_names: Names, label_names: Names, average: str) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"average is {average!r}; it may be 'macro' or 'micro'")
        self.average = average
        extra = {} if average == "macro" else {"average": average}
        super().__init__(name, output_names, label_names, has_global_stats=True, **extra)

    def _take(self, batch: Any) -> None:
        """`batch` has a `count` and a `score`, and merges with its like by `+`."""
        if self.average == "macro":
            self._add(batch.score, 1)
            return
        self._local = local = batch if self._local is None else self._local + batch
        self._global = whole = batch if self._global is None else self._global + batch
        self.sum_metric, self.num_inst = local.score * local.count, local.count
        self.global_sum_metric, self.global_num_inst = whole.score * whole.count, whole.count

    def reset(self) -> None:
        super().reset()
        self._local = self._global = None

    def reset_local(self) -> None:
        super().reset_local()
        self._local = None


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> Any:
    """Make a metric from a name, a config, a function `(label, pred)`, or a list of those."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(each, *args, **kwargs) for each in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics, updated together. Its names and values are lists."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self.metrics += map(create, metrics or ())

    def add(self, metric: Any) -> None:
        """Append a metric, given as to `create`."""
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        if not -len(self.metrics) <= index < len(self.metrics):
            raise ValueError(f"there is no metric {index} among {len(self.metrics)}")
        return self.metrics[index]

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        chosen = _selected(labels, self.label_names), _selected(preds, self.output_names)
        for metric in self.metrics:
            metric.update_dict(*chosen)

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[Any, Any]:
        return _joined([metric.get() for metric in self.metrics])

    def get_global(self) -> tuple[Any, Any]:
        return _joined([metric.get_global() for metric in self.metrics])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"metrics": [each.get_config() for each in self.metrics]}


def _joined(results: list[tuple[Any, Any]]) -> tuple[list[str], list[Any]]:
    listed = [(n, v) if isinstance(n, str) else (list(n), list(v)) for n, v in results]
    flat = [pair for result in listed for pair in _name_value_pairs(*result)]
    return [name for name, _ in flat], [value for _, value in flat]


@register
class CustomMetric(EvalMetric):
    """A metric from `feval(label, pred)` over NumPy arrays, which gives a value or (sum, count).

    With `allow_extra_outputs`, predictions beyond the last label are passed over.
    """

    def __init__(
        self,
        feval: Callable[..., Any],
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: Names = None,
        label_names: Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in name else name
        super().__init__(name, output_names, label_names, has_global_stats=True)
        self._feval, self._allow_extra_outputs = feval, allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        if self._allow_extra_outputs:
            labels, preds = as_list(labels), as_list(preds)[: len(as_list(labels))]
        for label, pred in pairs(labels, preds):
            result = self._feval(label.copy(), pred.copy())
            self._add(*(result if isinstance(result, tuple) else (result, 1)))

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("a CustomMetric has no config, as it holds a function")


def np(
    numpy_feval: Callable[..., Any], name: str | None = None, allow_extra_outputs: bool = False
) -> CustomMetric:
    """The `CustomMetric` of a function over NumPy arrays."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
