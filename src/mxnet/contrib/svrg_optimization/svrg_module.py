"""`SVRGModule`: training with gradients that a snapshot of the weights corrects."""

import logging
from collections.abc import Iterator, Sequence
from typing import Any

from mxnet.contrib.svrg_optimization.svrg_optimizer import FULL, _SVRGOptimizer
from mxnet.kvstore.base import total
from mxnet.model import Params
from mxnet.module import Module
from mxnet.module._stepper import Stepper
from mxnet.module.base_module import UsageError
from mxnet.symbol import Symbol


class SVRGModule(Module):
    """A `Module` whose step takes `g(weights) - g(snapshot) + the snapshot's mean gradient`.

    `fit` takes a new snapshot every `update_freq` epochs. In a loop of your own, call
    `update_full_grads`; until then the steps are plain ones.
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
        update_freq: int | None = None,
    ) -> None:
        if not isinstance(update_freq, int):
            raise TypeError(f"update_freq must be a number of epochs, not {update_freq!r}")
        if update_freq < 1:
            raise ValueError(f"update_freq is {update_freq}; it must be at least 1")
        shared = symbol, data_names, label_names, logger, context, work_load_list
        super().__init__(*shared, fixed_param_names, state_names, group2ctxs, compression_params)
        self._mod_aux = Module(*shared, fixed_param_names, state_names, group2ctxs)
        self.update_freq = update_freq
        self._param_dict: list[Params] = []  # Each context's share of the mean gradient.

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
        shapes, fresh = (data_shapes, label_shapes), force_rebind or not self.binded
        super().bind(*shapes, for_training, inputs_need_grad, force_rebind, shared_module, grad_req)
        if for_training and fresh:
            self._mod_aux.bind(*shapes, force_rebind=True, grad_req=grad_req)

    def _make_optimizer(self, optimizer: Any, options: dict[str, Any], stepper: Stepper) -> Any:
        made = super()._make_optimizer(optimizer, options, stepper)
        if stepper.store is not None:
            if "async" in stepper.store.type:
                raise UsageError("full gradients are sums over the workers: use 'dist_sync'")
            for name in self._param_names:
                if name + FULL not in getattr(stepper.store, "_specs", ()):
                    stepper.store.init(name + FULL, self._arg_params[name].zeros_like())
        return _SVRGOptimizer(made) if stepper.on_store else made

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._param_dict and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, True)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        if self._param_dict:
            self._mod_aux.backward(out_grads)

    def _snapshot_grads(self) -> Iterator[tuple[str, list[Any], list[Any]]]:
        """Each trained parameter's name, its gradients, and those of its snapshot."""
        groups = self._exec_group.grad_arrays, self._mod_aux._exec_group.grad_arrays
        return (row for row in zip(self._param_names, *groups) if row[1][0] is not None)

    def update(self) -> None:
        for name, grads, snapshots in self._snapshot_grads() if self._param_dict else ():
            for grad, snapshot, means in zip(grads, snapshots, self._param_dict):
                grad += means[name] - snapshot
        super().update()

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the weights, and find its mean gradient over all batches."""
        self._mod_aux.set_params(*self.get_params())
        train_data.reset()
        sums: Params = {}
        batches = 0
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            batches += 1
            for name, _, grads in self._snapshot_grads():
                sums[name] = total(grads, self._context[0]) + sums.get(name, 0)
        train_data.reset()
        if not batches:
            raise UsageError("train_data gave no batch")
        shares = batches * len(self._context)
        if self._kvstore is not None and self._kvstore.num_workers > 1:
            self._kvstore.pushpull([name + FULL for name in sums], list(sums.values()))
            shares *= self._kvstore.num_workers
        self._param_dict = [
            {name: (value / shares).as_in_context(ctx) for name, value in sums.items()}
            for ctx in self._context
        ]

    def _start_epoch(self, epoch: int, train_data: Any) -> None:
        if epoch % self.update_freq == 0 or not self._param_dict:
            self.update_full_grads(train_data)
