"""`SequentialModule`: modules in a chain."""

import copy
import logging
from collections import Counter
from typing import Any, Self

from mxnet.io import DataDesc
from mxnet.model import Params
from mxnet.module.base_module import DEFAULT_INITIALIZER, DEFAULT_RATE, BaseModule, UsageError


class SequentialModule(BaseModule):
    """Each module's outputs are the data of the next. One symbol in one `Module` is faster."""

    META_TAKE_LABELS, META_AUTO_WIRING = "take_labels", "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._metas: list[dict[str, bool]] = []

    def add(self, module: BaseModule, **kwargs: bool) -> Self:
        """Append a module. It gets the labels if `take_labels`.

        With `auto_wiring` its data is the previous outputs in order, whatever their names.
        """
        if unknown := kwargs.keys() - {self.META_TAKE_LABELS, self.META_AUTO_WIRING}:
            raise UsageError(f"{min(unknown)!r} is neither 'take_labels' nor 'auto_wiring'")
        self._modules.append(module)
        self._metas.append(kwargs)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def _labelled(self) -> list[BaseModule]:
        return [x for x, meta in zip(self._modules, self._metas) if meta.get(self.META_TAKE_LABELS)]

    data_names = property(lambda self: self._modules[0].data_names if self._modules else [])
    output_names = property(lambda self: self._modules[-1].output_names if self._modules else [])
    data_shapes = property(lambda self: self._modules[0].data_shapes)
    label_shapes = property(lambda self: self._labelled[0].label_shapes if self._labelled else None)
    output_shapes = property(lambda self: self._modules[-1].output_shapes)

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
        if shared_module is not None or not self._modules:
            raise UsageError("a SequentialModule needs a module or more, and cannot share another")
        for number, (module, meta) in enumerate(zip(self._modules, self._metas)):
            if meta.get(self.META_AUTO_WIRING):
                if len(module.data_names) != len(data_shapes):
                    raise UsageError(f"{data_shapes} cannot be wired to {module.data_names}")
                data_shapes = [
                    (name, desc[1]) for name, desc in zip(module.data_names, data_shapes)
                ]
            module.bind(
                data_shapes=data_shapes,
                label_shapes=label_shapes if meta.get(self.META_TAKE_LABELS) else None,
                for_training=for_training,
                inputs_need_grad=inputs_need_grad or (for_training and number > 0),
                force_rebind=force_rebind,
                grad_req=grad_req,
            )
            data_shapes = module.output_shapes
        self.binded, self.for_training, self.inputs_need_grad = True, for_training, inputs_need_grad

    def get_params(self) -> tuple[Params, Params]:
        self._require()
        args, aux = zip(*[module.get_params() for module in self._modules])
        return {k: v for d in args for k, v in d.items()}, {k: v for d in aux for k, v in d.items()}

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
        self._require(params=False)
        for module in self._modules:
            module.init_params(
                initializer, arg_params, aux_params, allow_missing, force_init, allow_extra
            )
        uses = Counter(name for x in self._modules for params in x.get_params() for name in params)
        if repeated := [name for name, count in uses.items() if count > 1]:
            raise UsageError(f"several modules have parameters named {repeated}")
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_RATE,
        force_init: bool = False,
    ) -> None:
        self._require()
        if not self._skips(self.optimizer_initialized, force_init, "init_optimizer"):
            for module in self._modules:
                module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
            self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require()
        self._modules[0].forward(data_batch, is_train)
        for previous, module in zip(self._modules, self._modules[1:]):
            batch = copy.copy(data_batch)
            batch.data = previous.get_outputs()
            batch.provide_data = [
                DataDesc(name, x.shape, x.dtype) for name, x in zip(module.data_names, batch.data)
            ]
            module.forward(batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require()
        for module in self._modules[:0:-1]:
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        self._require(optimizer=True)
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        for module in self._labelled:
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        for module in self._modules:
            module.install_monitor(mon)
