"""`Module`: one symbol, on one context or several."""

import logging
import warnings
from collections.abc import Sequence
from typing import Any, Self

from mxnet import ndarray as nd
from mxnet import optimizer as opt
from mxnet.base import _as_list
from mxnet.context import cpu
from mxnet.initializer import InitDesc
from mxnet.io import DataDesc
from mxnet.model import Params, Prefix, _epoch_file, load_checkpoint, save_checkpoint
from mxnet.module._stepper import Stepper, choose_store
from mxnet.module.base_module import (
    DEFAULT_INITIALIZER,
    DEFAULT_RATE,
    BaseModule,
    RowIds,
    UsageError,
)
from mxnet.module.executor_group import DataParallelExecutorGroup, arrays_of, describe
from mxnet.symbol import Symbol
from remx.errors import MXNetError, MXNetValueError, ShapeError
from remx.files import atomic_write, read_bytes


def _names(given: Any) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def _shapes_in(batch: Any, role: str, axes: Sequence[int]) -> list[tuple[int, ...]]:
    """The shapes of a batch's arrays; for a list of batches, as if they were joined."""
    arrays = arrays_of(batch, role)
    if not isinstance(batch, list):
        return [x.shape for x in arrays]
    return [
        tuple(sum(n) if i == axis else n[0] for i, n in enumerate(zip(*[x.shape for x in parts])))
        for parts, axis in zip(arrays, axes)
    ]


class Module(BaseModule):
    """Trains and runs a symbol. Its arguments are parameters, but for data, labels and states.

    Args:
        context: One context, or a list among which each batch is divided by `work_load_list`.
        fixed_param_names: Parameters that are not trained.
        state_names: Inputs that start at zero and are changed by `set_states`.
        group2ctxs: The context of each `ctx_group`, or a list of them: one for each of `context`.
        compression_params: How a kvstore compresses gradients; see `set_gradient_compression`.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Any = ("data",),
        label_names: Any = ("softmax_label",),
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Any = None,
        state_names: Any = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, self._context = symbol, list(_as_list(cpu() if context is None else context))
        self._work_load_list = list(work_load_list or [1] * len(self._context))
        if not 0 < len(self._context) == len(self._work_load_list):
            raise UsageError("there must be at least one context, and a work load for each")
        self._group2ctxs, self._compression_params = group2ctxs, compression_params
        self._data_names, self._label_names = _names(data_names), _names(label_names)
        self._state_names, self._fixed_param_names = _names(state_names), _names(fixed_param_names)
        arguments = symbol.list_arguments()
        for role in ("data", "label", "state", "fixed_param"):
            for name in sorted(set(getattr(self, f"_{role}_names")).difference(arguments)):
                likely = [
                    x for x in arguments if not x.endswith(("weight", "bias", "gamma", "beta"))
                ]
                problem = f"{role}_names has {name!r}, which the symbol lacks; it has {likely}"
                if role != "label":
                    raise MXNetValueError(problem)
                warnings.warn(problem, stacklevel=2)
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in arguments if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        self._arg_params: Any = None  # Copies, brought up to date by `get_params` if dirty.
        self._aux_params: Any = None
        self._params_dirty = False
        self._exec_group: Any = None
        self._grad_req: Any = None
        self._stepper: Any = None
        self._step_plan: Any = None
        self._dropped_labels: Any = None  # Their descriptions, while batches come without labels.
        self._preload_opt_states: str | None = None

    @classmethod
    def load(
        cls, prefix: Prefix, epoch: int, load_optimizer_states: bool = False, **kwargs: Any
    ) -> Self:
        """The module of a checkpoint, still unbound. `kwargs` are the constructor's."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        module = cls(symbol, **kwargs)
        module._arg_params, module._aux_params = arg_params, aux_params
        module.params_initialized = True
        if load_optimizer_states:
            module._preload_opt_states = _epoch_file(prefix, epoch, "states")
        return module

    def save_checkpoint(
        self,
        prefix: Prefix,
        epoch: int,
        save_optimizer_states: bool = False,
        remove_amp_cast: bool = True,
    ) -> None:
        """Write `prefix-symbol.json`, `prefix-0000.params` and perhaps `prefix-0000.states`."""
        if save_optimizer_states:
            self.save_optimizer_states(_epoch_file(prefix, epoch, "states"))
        save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def _group(self) -> DataParallelExecutorGroup:
        self._require(params=False)
        return self._exec_group

    @property
    def data_shapes(self) -> Any:
        return self._group.data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._group.label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._group.get_output_shapes()

    # Other libraries read these.
    _data_shapes = property(lambda self: self._exec_group and self.data_shapes)
    _label_shapes = property(lambda self: self._exec_group and self.label_shapes)
    _kvstore = property(lambda self: self._stepper and self._stepper.store)
    _updater = property(lambda self: self._stepper and self._stepper.updater)
    _update_on_kvstore = property(lambda self: self._stepper and self._stepper.on_store)
    _optimizer = property(lambda self: self._stepper and self._stepper.holder.optimizer)

    @property
    def _total_exec_bytes(self) -> int:
        """The memory of the executors' outputs. Intermediate values live in a shared arena."""
        outputs = [x for executor in self._group.execs for x in executor.outputs]
        return sum(x._data.nbytes for x in outputs)

    def _checked(self, data_shapes: Any, label_shapes: Any) -> tuple[Any, Any]:
        data, labels = describe(data_shapes), describe(label_shapes)
        if {desc.name for desc in data} != set(self._data_names):
            raise MXNetValueError(f"the data {data} does not match data_names, {self._data_names}")
        if labels and {desc.name for desc in labels} != set(self._label_names):
            problem = f"the labels {labels} do not match label_names, {self._label_names}"
            warnings.warn(problem, stacklevel=3)
        return data, labels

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
        if self._skips(self.binded, force_rebind, "bind", "force_rebind"):
            return
        if inputs_need_grad and not for_training:
            raise UsageError("inputs_need_grad needs for_training")
        if shared_module is not None:
            shared_module._require()
        elif self.binded and self.params_initialized:
            self.get_params()
        group = DataParallelExecutorGroup(
            self._symbol,
            self._context,
            self._work_load_list,
            *self._checked(data_shapes, label_shapes),
            self._param_names,
            for_training,
            inputs_need_grad,
            None if shared_module is None else shared_module._exec_group,
            self.logger,
            self._fixed_param_names,
            grad_req,
            self._state_names,
            self._group2ctxs,
        )
        if shared_module is not None:
            self._arg_params, self._aux_params = (
                shared_module._arg_params,
                shared_module._aux_params,
            )
            self.params_initialized = self._params_dirty = True
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        elif self.params_initialized:
            group.set_params(self._arg_params, self._aux_params, allow_extra=True)
            absent = {*self._param_names, *self._aux_names} - {*self._arg_params, *self._aux_params}
            if absent := {name for name in absent if not name.endswith("label")}:
                warnings.warn(f"{sorted(absent)} were not loaded, and are zero", stacklevel=2)
        else:
            self._arg_params, self._aux_params = {}, {}
            group.get_params(self._arg_params, self._aux_params)
        self._exec_group, self._grad_req, self._step_plan = group, grad_req, None
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Take inputs of other shapes. `forward` does this by itself."""
        self._group.reshape(*self._checked(data_shapes, label_shapes))

    def get_params(self) -> tuple[Params, Params]:
        if not self.params_initialized:
            self._require()
        if self._params_dirty:
            self._sync_params_from_devices()
        return self._arg_params, self._aux_params

    def _sync_params_from_devices(self) -> None:
        for name, array in self._arg_params.items() if self._update_on_kvstore else ():
            if array.stype == "row_sparse":  # The contexts have only the rows they last needed.
                self._pull_rows(name, nd.arange(array.shape[0], dtype="int64"))
        self._exec_group.get_params(self._arg_params, self._aux_params)
        self._params_dirty = False

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self._skips(self.params_initialized, force_init, "init_params"):
            return
        group, attributes = self._group, self._symbol.attr_dict() if initializer else {}
        executor = group._default_execs[0]
        values: list[Params] = []
        for given, names, bound in (
            (arg_params, self._param_names, executor.arg_dict),
            (aux_params, self._aux_names, executor.aux_dict),
        ):
            values.append(chosen := {})
            for name in sorted(names):
                if given is not None and name in given:
                    if given[name].shape != bound[name].shape:
                        shapes = f"{given[name].shape}, but was bound with {bound[name].shape}"
                        raise ShapeError(f"{name!r} has shape {shapes}")
                    chosen[name] = given[name]
                elif not allow_missing and (given is not None or initializer is None):
                    raise MXNetError(f"no value is given for {name!r}; pass one, or allow_missing")
                elif initializer is not None:
                    chosen[name] = bound[name].copyto(cpu())
                    initializer(InitDesc(name, attributes.get(name)), chosen[name])
        self._assign(values[0], values[1], allow_extra)

    def _assign(self, arg_params: Any, aux_params: Any, allow_extra: bool) -> None:
        group, stepper, given = self._group, self._stepper, arg_params or {}
        bound = group._default_execs[0].arg_dict
        withheld = stepper.unchanged(given, bound) if stepper else set()
        group.set_params(arg_params, aux_params, allow_extra)
        if stepper is not None:
            stepper.publish({name: bound[name] for name in (bound.keys() & given) - withheld})
        self.params_initialized = True
        self._sync_params_from_devices()

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy values into the parameters.

        With `allow_missing`, those not named stay as they are. An unknown name may then be a
        misspelling, and so is an error unless `allow_extra`.
        """
        if not allow_missing:
            super().set_params(arg_params, aux_params, False, force_init, allow_extra)
        elif not self._skips(self.params_initialized, force_init, "set_params"):
            self._assign(arg_params, aux_params, allow_extra)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:
        self._require()
        if self._skips(self.optimizer_initialized, force_init, "init_optimizer"):
            return
        self._sync_params_from_devices()
        store = choose_store(kvstore, len(self._context))
        if store is not None and self._compression_params:
            store.set_gradient_compression(self._compression_params)
        stepper = Stepper(store, self._param_names, len(self._context))
        made = self._make_optimizer(optimizer, dict(optimizer_params or ()), stepper)
        stepper.start(made, self._exec_group, self._arg_params)
        self._params_dirty = store is not None  # They may now be those of another worker.
        if self._preload_opt_states is not None:
            stepper.load_states(read_bytes(self._preload_opt_states))
        self._stepper, self._step_plan, self._preload_opt_states = stepper, None, None
        self.optimizer_initialized = True

    def _make_optimizer(self, optimizer: Any, options: dict[str, Any], stepper: Stepper) -> Any:
        summed = stepper.store is not None and "async" not in stepper.store.type
        workers = stepper.store.num_workers if summed else 1
        scale, names = 1 / (self._exec_group.batch_size * workers), stepper.names_by_index()
        if isinstance(optimizer, str):
            options = {"rescale_grad": scale, "sym": self.symbol, "param_idx2name": names} | options
            return opt.create(optimizer, **options)
        if not isinstance(optimizer, opt.Optimizer):
            raise UsageError(f"optimizer must be an Optimizer or its name, not {optimizer!r:.100}")
        if optimizer.rescale_grad != scale:
            problem = f"rescale_grad is {optimizer.rescale_grad}, not one over the batch size"
            warnings.warn(f"the optimizer's {problem}, {scale}", stacklevel=3)
        optimizer.idx2name = optimizer.idx2name or names
        return optimizer

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use the optimizer of another module, with its states."""
        shared_module._require(optimizer=True)
        self._stepper, self._step_plan = shared_module._stepper, None
        self.optimizer_initialized = True

    def save_optimizer_states(self, fname: Prefix) -> None:
        self._require(optimizer=True)
        states = self._stepper.get_states()
        with atomic_write(fname) as file:
            file.write(states)

    def load_optimizer_states(self, fname: Prefix) -> None:
        self._require(optimizer=True)
        self._stepper.load_states(read_bytes(fname))

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require()
        group = self._exec_group
        shapes = _shapes_in(data_batch, "data", group.data_layouts)
        labels = _shapes_in(data_batch, "label", group.label_layouts)
        pairs = *zip(shapes, group.data_shapes), *zip(labels, group.label_shapes or ())
        if any(shape != desc[1] for shape, desc in pairs) or (labels and self._dropped_labels):
            self._follow(shapes, labels)
        group.forward(data_batch, is_train)
        if self._aux_names and (self.for_training if is_train is None else is_train):
            self._params_dirty = True

    def _follow(self, data: Sequence[Any], labels: Sequence[Any]) -> None:
        def resized(descs: Any, shapes: Sequence[Any]) -> list[DataDesc]:
            return [DataDesc(x.name, shape, x.dtype, x.layout) for x, shape in zip(descs, shapes)]

        known = self.label_shapes or self._dropped_labels or ()
        self.reshape(resized(self.data_shapes, data), resized(known, labels))
        self._dropped_labels = None if labels else known

    def backward(self, out_grads: Any = None) -> None:
        self._require()
        self._exec_group.backward(out_grads)

    def update(self) -> None:
        self._require(optimizer=True)
        if self._step_plan is None:
            self._step_plan = self._stepper.plan(self._exec_group)
        self._params_dirty = True
        self._stepper.step(*self._step_plan)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._group.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._group.install_monitor(mon)

    def prepare(self, data_batch: Any, sparse_row_id_fn: RowIds = None) -> None:
        self._require(params=False)
        if sparse_row_id_fn is not None and self._update_on_kvstore:  # Or else all rows are here.
            for name, rows in sparse_row_id_fn(data_batch).items():
                self._pull_rows(name, rows)

    def _pull_rows(self, name: str, rows: Any) -> None:
        arrays = self._exec_group.param_arrays[self._param_names.index(name)]
        if arrays[0].stype == "row_sparse":
            self._kvstore.row_sparse_pull(name, arrays, row_ids=rows)
