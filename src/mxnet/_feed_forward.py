"""`FeedForward`: MXNet's first training interface, as a front for `Module`."""

import logging
import warnings
from typing import Any, Self

import numpy as np

import mxnet
from mxnet import io, metric
from mxnet.base import _as_list
from mxnet.callback import LogValidationMetricsCallback
from mxnet.context import cpu
from mxnet.initializer import Uniform
from mxnet.ndarray import NDArray

_UNIFORM, _LOG_VALIDATION = Uniform(0.01), LogValidationMetricsCallback()


class FeedForward:
    """A symbol with its parameters, trained and run on iterators or NumPy arrays. Prefer `Module`.

    Args:
        symbol: The network, or a function from a bucket's key to it.
        epoch_size: The batches in an epoch; by default one pass over the data.
        numpy_batch_size: The batch size for data that comes as arrays.
        allow_extra_params: Drop the given parameters that the symbol does not have.
        kwargs: For the optimizer.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = _UNIFORM,
        numpy_batch_size: int = 128,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        warnings.warn("FeedForward is deprecated: use mx.mod.Module", DeprecationWarning, 2)
        is_symbol = isinstance(symbol, mxnet.symbol.Symbol)
        self.symbol: Any = symbol if is_symbol else None
        self.sym_gen: Any = None if is_symbol else symbol
        self.ctx = list(_as_list(ctx or cpu()))
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.initializer, self.kwargs = optimizer, initializer, kwargs
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params
        self.arg_params, self.aux_params = arg_params, aux_params
        self._predictor: tuple[Any, Any] | None = None  # A module, and what it was made for.

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_predictor": None}

    def _batches(self, X: Any, y: Any, training: bool) -> Any:
        if not isinstance(X, np.ndarray | NDArray):
            if not hasattr(X, "provide_data"):
                raise TypeError(f"X must be a data iterator or an array, not {type(X).__name__}")
            return X
        if y is None and training:
            raise ValueError("y is needed to train on an array")
        y = np.zeros(len(X), np.float32) if y is None else y
        if len(X) != len(y):
            raise ValueError(f"X has {len(X)} samples, but y has {len(y)}")
        y = y.reshape(-1) if y.shape[1:] == (1,) else y
        size, ending = min(len(X), self.numpy_batch_size), "roll_over" if training else "pad"
        return io.NDArrayIter(X, y, size, shuffle=training, last_batch_handle=ending)

    def _module(self, batches: Any, contexts: Any, **options: Any) -> Any:
        data = [desc[0] for desc in batches.provide_data]
        if self.sym_gen is not None:
            self.symbol = self.sym_gen(batches.default_bucket_key)
        known = {*self.symbol.list_arguments(), *self.symbol.list_auxiliary_states()}
        extra = {*(self.arg_params or ()), *(self.aux_params or ())} - known
        if extra and not self.allow_extra_params:
            raise ValueError(f"the symbol has no {min(extra)!r}; pass allow_extra_params=True")
        labels = [desc[0] for desc in batches.provide_label or () if desc[0] in known]
        labels = labels or [name for name in sorted(known) if name.endswith("label")]
        if self.sym_gen is None:
            return mxnet.module.Module(self.symbol, data, labels, context=contexts, **options)
        return mxnet.module.BucketingModule(
            lambda key: (self.sym_gen(key), data, labels),
            batches.default_bucket_key,
            context=contexts,
            **options,
        )

    def _inference_module(self, batches: Any) -> Any:
        purpose = (
            self.symbol,
            [(desc[0], getattr(desc, "dtype", 0)) for desc in batches.provide_data],
        )
        if self._predictor is None or self._predictor[1] != purpose:
            module = self._module(batches, self.ctx[0])
            module.bind(batches.provide_data, for_training=False)
            self._predictor = module, purpose
        self._predictor[0].set_params(self.arg_params or {}, self.aux_params or {})
        return self._predictor[0]

    def predict(
        self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True
    ) -> Any:
        """The outputs as NumPy arrays; with `return_data`, also the data and the labels."""
        batches, rows = self._batches(X, None, training=False), []
        module = self._inference_module(batches)
        for outputs, _, batch in module.iter_predict(batches, num_batch, reset):
            inputs = (batch.data, batch.label or ()) if return_data else ()
            trimmed = [[x[: len(x) - (batch.pad or 0)] for x in group] for group in inputs]
            rows.append([[x.asnumpy() for x in group] for group in (outputs, *trimmed)])
        groups = [[np.concatenate(parts) for parts in zip(*group)] for group in zip(*rows)]
        results = [group[0] if len(group) == 1 else group for group in groups]
        return tuple(results) if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """The value of a metric on the batches of `X`."""
        batches, measure = self._batches(X, None, training=False), metric.create(eval_metric)
        module = self._inference_module(batches)
        module.score(batches, measure, num_batch, batch_end_callback, reset=reset)
        return measure.get()[1]

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        monitor: Any = None,
        eval_end_callback: Any = _LOG_VALIDATION,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train, as `Module.fit` does. `eval_data` is an iterator or a pair of arrays."""
        batches = self._batches(X, y, training=True)
        if isinstance(eval_data, tuple | list):
            data, labels = (x if isinstance(x, NDArray) else np.asarray(x) for x in eval_data)
            eval_data = self._batches(data, labels, training=False)
        options = {"logger": logger or logging, "work_load_list": work_load_list}
        module = self._module(batches, self.ctx, **options)
        if self.epoch_size is not None:
            batches = io.ResizeIter(batches, self.epoch_size, reset_internal=False)

        def keep(epoch: int, symbol: Any, arg_params: Any, aux_params: Any) -> None:
            self.arg_params, self.aux_params = arg_params, aux_params

        module.fit(
            batches,
            eval_data,
            eval_metric,
            [keep, *_as_list(epoch_end_callback or [])],
            batch_end_callback,
            kvstore,
            self.optimizer,
            self.kwargs,
            eval_end_callback,
            eval_batch_end_callback,
            self.initializer,
            self.arg_params,
            self.aux_params,
            allow_missing=True,
            begin_epoch=self.begin_epoch,
            num_epoch=self.num_epoch,
            monitor=monitor,
        )

    def save(self, prefix: str, epoch: Any = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default numbered `num_epoch`."""
        number = self.num_epoch if epoch is None else epoch
        if number is None:
            raise ValueError("pass the epoch: this model has no num_epoch")
        params = self.arg_params or {}, self.aux_params or {}
        mxnet.model.save_checkpoint(prefix, number, self.symbol, *params, remove_amp_cast)

    @classmethod
    def load(cls, prefix: str, epoch: int, ctx: Any = None, **kwargs: Any) -> Self:
        """The model of a checkpoint, whose training goes on from `epoch`."""
        symbol, args, aux = mxnet.model.load_checkpoint(prefix, epoch)
        return cls(symbol, ctx, arg_params=args, aux_params=aux, begin_epoch=epoch, **kwargs)

    @classmethod
    def create(
        cls,
        symbol: Any,
        X: Any,
        y: Any = None,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = _UNIFORM,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        eval_end_callback: Any = _LOG_VALIDATION,
        eval_batch_end_callback: Any = None,
        **kwargs: Any,
    ) -> Self:
        """Make a model and `fit` it."""
        model = cls(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        callbacks = epoch_end_callback, batch_end_callback
        evaluation = eval_end_callback, eval_batch_end_callback
        model.fit(
            X,
            y,
            eval_data,
            eval_metric,
            *callbacks,
            kvstore,
            logger,
            work_load_list,
            None,
            *evaluation,
        )
        return model
