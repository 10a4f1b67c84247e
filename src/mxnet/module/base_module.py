"""`BaseModule`: the loops for training, scoring and prediction, over steps that subclasses give."""

import itertools
import logging
import time
from collections.abc import Callable, Iterator
from typing import Any

from mxnet import metric
from mxnet import ndarray as nd
from mxnet.base import MXNetError, _as_list
from mxnet.initializer import Uniform
from mxnet.io import DataBatch
from mxnet.model import BatchEndParam, Params, Prefix, _read_params, _write_params
from mxnet.ndarray import NDArray

DEFAULT_INITIALIZER = Uniform(0.01)
DEFAULT_RATE = (("learning_rate", 0.01),)
type RowIds = Callable[[Any], Params] | None


class UsageError(MXNetError, AssertionError):
    """A module is asked for something that it is not set up for. MXNet asserts this."""


def _call_each(callbacks: Any, *arguments: Any) -> None:
    for callback in () if callbacks is None else _as_list(callbacks):
        callback(*arguments)


class BaseModule:
    """A computation with parameters. The order of use is `bind`, `init_params`, `init_optimizer`.

    `fit` does all three. Shapes are lists of `DataDesc` or of `(name, shape)`. Where a method
    takes `merge_multi_context=False`, it gives a list with each context's array in place of one.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.params_initialized = self.optimizer_initialized = False
        self.for_training = self.inputs_need_grad = False
        self._symbol: Any = None

    def _require(self, params: bool = True, optimizer: bool = False) -> None:
        if not self.binded:
            raise UsageError("the module is not bound; call bind first")
        if params and not self.params_initialized:
            raise UsageError("the module has no parameters yet; call init_params or set_params")
        if optimizer and not self.optimizer_initialized:
            raise UsageError("the module has no optimizer; call init_optimizer first")

    def _skips(self, done: bool, force: bool, method: str, flag: str = "force_init") -> bool:
        if done and not force:
            self.logger.warning("%s was called before; pass %s=True to repeat it", method, flag)
        return done and not force

    def forward_backward(self, data_batch: Any) -> None:
        """A training pass: compute the outputs and the gradients."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def _measure(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [part.label for part in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _infer(self, data: Any, count: int | None, reset: bool, row_ids: RowIds) -> Iterator[Any]:
        """Each batch, once its outputs are computed."""
        self._require()
        if reset:
            data.reset()
        for batch in itertools.islice(data, None if count is None or count < 0 else count):
            self.prepare(batch, sparse_row_id_fn=row_ids)
            self.forward(batch, is_train=False)
            yield batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: RowIds = None,
    ) -> list[tuple[str, float]]:
        """The names and values of a metric over `num_batch` batches, or all. Padding counts."""
        eval_metric, nbatch = metric.create(eval_metric), -1
        eval_metric.reset()
        for nbatch, eval_batch in enumerate(
            self._infer(eval_data, num_batch, reset, sparse_row_id_fn)
        ):
            self._measure(eval_metric, eval_batch)
            if batch_end_callback is not None:
                _call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        _call_each(score_end_callback, BatchEndParam(epoch, nbatch + 1, eval_metric, locals()))
        return eval_metric.get_name_value()

    def iter_predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        reset: bool = True,
        sparse_row_id_fn: RowIds = None,
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """For each batch: its outputs without the padding, its number, and the batch.

        The next batch overwrites the outputs, so copy what you keep.
        """
        for number, batch in enumerate(self._infer(eval_data, num_batch, reset, sparse_row_id_fn)):
            pad = getattr(batch, "pad", None) or 0
            yield [x[: len(x) - pad] if pad else x for x in self.get_outputs()], number, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: RowIds = None,
    ) -> Any:
        """The outputs for an iterator's batches, joined, or the first output for one array.

        A single output comes without a list unless `always_output_list`. Without `merge_batches`
        there is a list of outputs for each batch.
        """
        if hasattr(eval_data, "shape"):
            array = eval_data if isinstance(eval_data, NDArray) else nd.array(eval_data)
            self.forward(DataBatch([array]), is_train=False)
            return self.get_outputs()[0].copy()
        steps = self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)
        batches = [[x.copy() for x in outputs] for outputs, _, _ in steps]
        if not (batches and merge_batches):
            return batches
        if len(set(map(len, batches))) > 1:
            raise UsageError(
                "the batches differ in their number of outputs: pass merge_batches=False"
            )
        merged = [nd.concatenate(list(parts)) for parts in zip(*batches)]
        return merged if always_output_list or len(merged) > 1 else merged[0]

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: RowIds = None,
    ) -> None:
        """Set the module up as far as needed, and train from `begin_epoch` up to `num_epoch`.

        `epoch_end_callback` gets `(epoch, symbol, arg_params, aux_params)`, and the other callbacks
        a `BatchEndParam`; each may be a list. After every epoch `eval_data` is scored with
        `validation_metric`, or else `eval_metric`.
        """
        if num_epoch is None:
            raise UsageError("fit needs num_epoch")
        self.bind(
            data_shapes=train_data.provide_data,
            label_shapes=train_data.provide_label,
            for_training=True,
            force_rebind=force_rebind,
        )
        if monitor is not None:
            self.install_monitor(monitor)
        self.init_params(
            initializer=initializer,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
        )
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        validation_metric = eval_metric if validation_metric is None else validation_metric
        eval_metric = metric.create(eval_metric)
        for epoch in range(begin_epoch, num_epoch):
            started, nbatch = time.perf_counter(), -1
            self._start_epoch(epoch, train_data)
            eval_metric.reset()
            for nbatch, data_batch in enumerate(train_data):
                if sparse_row_id_fn is not None:
                    self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
                if monitor is not None:
                    monitor.tic()
                self.forward_backward(data_batch)
                self.update()
                self._measure(eval_metric, data_batch)
                if monitor is not None:
                    monitor.toc_print()
                if batch_end_callback is not None:
                    _call_each(
                        batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals())
                    )
            if nbatch < 0:
                raise UsageError("train_data gave no batch; if it was used before, reset it")
            for reading in eval_metric.get_global_name_value():
                self.logger.info("Epoch[%d] Train-%s=%f", epoch, *reading)
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.perf_counter() - started)
            arg_params, aux_params = self.get_params()
            self.set_params(arg_params, aux_params)  # The contexts' statistics have drifted apart.
            _call_each(epoch_end_callback, epoch, self.symbol, arg_params, aux_params)
            if eval_data is not None:
                for reading in self.score(
                    eval_data,
                    validation_metric,
                    batch_end_callback=eval_batch_end_callback,
                    score_end_callback=eval_end_callback,
                    epoch=epoch,
                    sparse_row_id_fn=sparse_row_id_fn,
                ):
                    self.logger.info("Epoch[%d] Validation-%s=%f", epoch, *reading)
            train_data.reset()

    def _start_epoch(self, epoch: int, train_data: Any) -> None:
        """What a subclass does before the first batch of each epoch of `fit`."""

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters. With `allow_missing`, the others stay as they are."""
        self.init_params(
            initializer=None,
            arg_params=arg_params,
            aux_params=aux_params,
            allow_missing=allow_missing,
            force_init=force_init,
            allow_extra=allow_extra,
        )

    def save_params(self, fname: Prefix) -> None:
        """Write the parameters in the form of a checkpoint's."""
        _write_params(fname, *self.get_params())

    def load_params(self, fname: Prefix) -> None:
        """Read what `save_params` wrote."""
        self.set_params(*_read_params(fname))

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """The inputs that neither come with a batch nor are trained. By default there are none."""
        self._require()
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Copy `states` into the states, or fill them with `value`."""
        self._require()
        if states or value:
            raise UsageError("this module has no states")

    def prepare(self, data_batch: Any, sparse_row_id_fn: RowIds = None) -> None:
        """Get ready for a batch. The function names the rows of sparse parameters that it needs."""

    @property
    def symbol(self) -> Any:
        """The symbol in use, or None if there is none."""
        return self._symbol

    @property
    def data_names(self) -> Any:
        raise NotImplementedError

    @property
    def output_names(self) -> Any:
        raise NotImplementedError

    @property
    def data_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def label_shapes(self) -> Any:
        raise NotImplementedError

    @property
    def output_shapes(self) -> Any:
        raise NotImplementedError

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        """Make the arrays for inputs of these shapes, with the parameters of `shared_module`.

        `grad_req` is 'write', 'add' or 'null', or a list or dict of them for the arguments.
        """
        raise NotImplementedError

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Fill the parameters from the dicts, or with `initializer` where a dict is None.

        With `allow_missing` the initializer also fills those that a dict lacks.
        """
        raise NotImplementedError

    def get_params(self) -> tuple[Any, Any]:
        """The arguments and the auxiliary states, by name. A later call may overwrite them."""
        raise NotImplementedError

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer. One given by name divides gradients by the batch size."""
        raise NotImplementedError

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Compute the outputs; for training if the module is bound for it, unless told."""
        raise NotImplementedError

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients, from those of the outputs unless these are losses."""
        raise NotImplementedError

    def update(self) -> None:
        """Take one step of the optimizer."""
        raise NotImplementedError

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        """The outputs of the last forward pass. The next may overwrite them."""
        raise NotImplementedError

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        """The gradients of the data, in a module bound with `inputs_need_grad`."""
        raise NotImplementedError

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Add the last outputs to a metric. If `pre_sliced`, each context has its own labels."""
        raise NotImplementedError

    def install_monitor(self, mon: Any) -> None:
        """Have a `Monitor` watch every executor."""
        raise NotImplementedError
