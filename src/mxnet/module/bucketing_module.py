"""`BucketingModule`: a symbol for each size of input, with one set of parameters."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from numbers import Integral
from typing import Any, Self

from mxnet import ndarray as nd
from mxnet.model import Params, Prefix, _epoch_file, load_params
from mxnet.module.base_module import (
    DEFAULT_INITIALIZER,
    DEFAULT_RATE,
    BaseModule,
    RowIds,
    UsageError,
)
from mxnet.module.module import Module
from mxnet.name import NameManager


class BucketingModule(BaseModule):
    """Runs each batch on the module of its `bucket_key`.

    `sym_gen(key)` gives `(symbol, data_names, label_names)`. The symbol of `default_bucket_key`
    must have all the parameters. The other arguments are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Any = None,
        logger: Any = logging,
        context: Any = None,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Any = None,
        state_names: Any = None,
        group2ctxs: Any = None,
        compression_params: Any = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None or not callable(sym_gen):
            raise UsageError("a BucketingModule needs sym_gen and default_bucket_key")
        self._sym_gen, self._default_bucket_key = sym_gen, default_bucket_key
        self._options = (
            logger,
            context,
            work_load_list,
            fixed_param_names,
            state_names,
            group2ctxs,
            compression_params,
        )
        self._default = self._curr_module = self._make_module(default_bucket_key)
        self._buckets: dict[Any, Module] = {}
        self._curr_bucket_key = default_bucket_key
        self._params_dirty = False
        self._monitor: Any = None

    def _call_sym_gen(self, key: Any) -> Any:
        with NameManager():  # Automatic names must be the same in every bucket.
            return self._sym_gen(key)

    def _make_module(self, key: Any) -> Module:
        symbol, data_names, label_names = self._call_sym_gen(key)
        return Module(symbol, data_names, label_names, *self._options)

    @classmethod
    def load(
        cls,
        prefix: Prefix,
        epoch: int,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        **kwargs: Any,
    ) -> Self:
        """A module with the parameters of a checkpoint, still unbound."""
        return cls.load_dict(
            None, sym_gen, default_bucket_key, *load_params(prefix, epoch), **kwargs
        )

    @classmethod
    def load_dict(
        cls,
        sym_dict: Mapping[Any, Any] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Params | None = None,
        aux_params: Params | None = None,
        **kwargs: Any,
    ) -> Self:
        """A module with these parameters, and the symbols of `sym_dict` where it has one."""

        def generate(key: Any) -> Any:
            symbol, *names = sym_gen(key)
            return (sym_dict or {}).get(key, symbol), *names

        if arg_params is None or aux_params is None:
            raise UsageError("load_dict needs arg_params and aux_params")
        module = cls(sym_gen and generate, default_bucket_key, **kwargs)
        module._default._arg_params, module._default._aux_params = (
            dict(arg_params),
            dict(aux_params),
        )
        module.params_initialized = module._default.params_initialized = True
        return module

    def save_checkpoint(self, prefix: Prefix, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write the parameters, each bucket's `prefix-key-symbol.json`, and `prefix.buckets`."""
        self.save_params(_epoch_file(prefix, epoch))
        for key, module in self._buckets.items():
            module.symbol.save(f"{os.fspath(prefix)}-{key}-symbol.json", remove_amp_cast)
        if all(isinstance(key, Integral) for key in self._buckets):
            nd.save(f"{os.fspath(prefix)}.buckets", nd.array(list(self._buckets), dtype="int32"))

    symbol = property(lambda self: self._curr_module.symbol)
    data_names = property(lambda self: self._curr_module.data_names)
    output_names = property(lambda self: self._curr_module.output_names)
    data_shapes = property(lambda self: self._curr_module.data_shapes)
    label_shapes = property(lambda self: self._curr_module.label_shapes)
    output_shapes = property(lambda self: self._curr_module.output_shapes)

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
        """Bind the default bucket. The others are bound when they first come up."""
        if self._skips(self.binded, force_rebind, "bind", "force_rebind"):
            return
        if self.params_initialized:
            self.get_params()
        shared = getattr(shared_module, "_default", shared_module)
        settings = for_training, inputs_need_grad, True, shared, grad_req
        self._default.bind(data_shapes, label_shapes, *settings)
        self._curr_module, self._curr_bucket_key = self._default, self._default_bucket_key
        self._buckets = {self._default_bucket_key: self._default}
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad
        self.params_initialized = self._default.params_initialized

    def switch_bucket(self, bucket_key: Any, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the current one. The shapes are needed the first time."""
        if bucket_key not in self._buckets:
            self._require()
            module, default = self._make_module(bucket_key), self._default
            known = {*default._param_names, *default._aux_names}
            if extra := {*module._param_names, *module._aux_names} - known:
                raise UsageError(
                    f"bucket {bucket_key!r} has {min(extra)!r}, but the default has not"
                )
            settings = self.for_training, self.inputs_need_grad, False, default, default._grad_req
            module.bind(data_shapes, label_shapes, *settings)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        self._curr_module, self._curr_bucket_key = self._buckets[bucket_key], bucket_key

    def _switch_to(self, batch: Any) -> None:
        first = batch[0] if isinstance(batch, list) else batch
        key = self._default_bucket_key if first.bucket_key is None else first.bucket_key
        self.switch_bucket(key, first.provide_data, first.provide_label)

    def get_params(self) -> tuple[Params, Params]:
        if self._params_dirty or any(module._params_dirty for module in self._buckets.values()):
            self._default._sync_params_from_devices()
            self._params_dirty = False
            for module in self._buckets.values():
                module._params_dirty = False
        return self._default.get_params()

    def init_params(
        self,
        initializer: Any = DEFAULT_INITIALIZER,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        flags = allow_missing, force_init, allow_extra
        self._default.init_params(initializer, arg_params, aux_params, *flags)
        self.params_initialized = True

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        self._default.set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:
        self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
        for module in self._buckets.values():
            module.borrow_optimizer(self._default)
        self.optimizer_initialized = True

    def prepare(self, data_batch: Any, sparse_row_id_fn: RowIds = None) -> None:
        current = self._curr_module, self._curr_bucket_key
        self._switch_to(data_batch)
        self._curr_module.prepare(data_batch, sparse_row_id_fn)
        self._curr_module, self._curr_bucket_key = current

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._switch_to(data_batch)
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        self._curr_module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require(params=False)
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)
