"""`Trainer`: applies an optimizer to parameters after a backward pass."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet import autograd
from mxnet import kvstore as kvs
from mxnet import optimizer as opt
from mxnet.context import Context
from mxnet.gluon._parameter import Parameter
from mxnet.gluon._parameter_dict import ParameterDict, Path
from mxnet.kvstore.distributed import DistributedStore
from mxnet.kvstore.synchronous import SynchronousStore
from mxnet.ndarray import zeros
from remx.files import atomic_write, read_bytes

__all__ = ["Trainer"]


class Trainer:
    """Updates `params` by an optimizer, given as an object or by name with `optimizer_params`.

    With several contexts, `kvstore` sums the gradients, compressed as `compression_params` says.
    `update_on_kvstore` chooses whether the store also runs the optimizer, once for all contexts;
    it defaults to the environment variable MXNET_UPDATE_ON_KVSTORE, or else to True.

    A distributed `kvstore` also sums over the workers, which all start from the values of worker 0.
    """

    def __init__(
        self,
        params: ParameterDict | Mapping[str, Parameter] | Sequence[Parameter],
        optimizer: Any,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: dict[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if isinstance(params, ParameterDict | Mapping):
            params = [params[name] for name in sorted(params)]
        if not isinstance(params, list | tuple) or not all(
            isinstance(param, Parameter) for param in params
        ):
            raise ValueError(
                "Trainer needs a list or a dictionary of Parameters, such as net.collect_params()"
            )
        self._params: list[Parameter] = list(dict.fromkeys(params))
        self._param2idx = {param.name: index for index, param in enumerate(self._params)}
        self._contexts = self._check_contexts()
        self._compression_params = compression_params
        self._kvstore_params: dict[str, Any] = {
            "kvstore": kvstore,
            "update_on_kvstore": update_on_kvstore,
        }
        if not isinstance(optimizer, opt.Optimizer):
            optimizer = opt.create(optimizer, **(optimizer_params or {}))
        elif optimizer_params:
            raise AssertionError("optimizer_params must be None if optimizer is an Optimizer")
        self._adopt_optimizer(optimizer)
        self._scale = optimizer.rescale_grad
        self._updaters = [opt.get_updater(optimizer) for _ in self._contexts]
        self._reset_kvstore()
        for param in self._params:
            param._set_trainer(self)
        self._start_alike(kvstore)

    def _start_alike(self, store: Any) -> None:
        """The first gradients precede the first step, so workers should be equal before them."""
        if isinstance(store, str) and store.lower().startswith(("dist", "horovod")):
            store = self._kvstore_params["kvstore"] = kvs.create(store)
        if isinstance(store, DistributedStore):
            store._equalize({i: p._data for i, p in enumerate(self._params) if p._data is not None})

    def _adopt_optimizer(self, optimizer: Any) -> None:
        self._optimizer = optimizer
        optimizer.param_dict = dict(enumerate(self._params))

    def _check_contexts(self) -> list[Context]:
        contexts = self._params[0].list_ctx() if self._params else []
        for param in self._params:
            if param.list_ctx() != contexts:
                raise AssertionError(
                    f"All parameters must be on the same contexts, but '{param.name}' is on "
                    f"{param.list_ctx()} and '{self._params[0].name}' on {contexts}"
                )
        return contexts

    def _reset_kvstore(self) -> None:
        self._kv_initialized = False
        self._kvstore: Any = None
        self._update_on_kvstore: bool | None = None
        self._distributed: bool | None = None
        self._params_to_init = list(self._params)

    def _values_replaced(self, param: Parameter) -> None:
        """A store that runs the optimizer holds weights of its own, which are now out of date."""
        if self._update_on_kvstore and param not in self._params_to_init:
            index, store = self._param2idx[param.name], self._kvstore
            if isinstance(store, SynchronousStore) and store._specs[index] == param._data[0]._spec:
                store._replace({index: param._data[0]})
                return
            if self._distributed:
                raise RuntimeError(
                    f"Parameter '{param.name}' cannot be replaced while a distributed kvstore "
                    "updates it. Set it before the first step, or pass update_on_kvstore=False"
                )
            for other in self._params:
                if other is not param:
                    other._pull_all_rows()
            self._reset_kvstore()

    def _row_sparse_pull(self, param: Parameter, out: Any, row_id: Any) -> None:
        if self._params_to_init:
            self._init_params()
        self._kvstore.row_sparse_pull(self._param2idx[param.name], out=out, row_ids=row_id)

    def _pull_all_rows(self, param: Parameter) -> None:
        if self._kvstore is not None and param not in self._params_to_init:
            self._kvstore.pull(self._param2idx[param.name], param._data, ignore_sparse=False)

    def _init_kvstore(self) -> None:
        store, on_store = self._kvstore_params["kvstore"], self._kvstore_params["update_on_kvstore"]
        sparse_weights = any(param._stype != "default" for param in self._params)
        if sparse_weights:  # The store keeps their rows, and hands out those that a batch needs.
            if store is None or on_store is False:
                raise ValueError("row_sparse parameters need a kvstore, and update_on_kvstore=True")
            on_store = True
        elif isinstance(store, DistributedStore):
            if "async" in store.type and on_store is False:
                raise ValueError(f"the {store.type!r} kvstore needs update_on_kvstore=True")
            on_store = True if "async" in store.type else on_store
        elif on_store is None and any(param._grad_stype != "default" for param in self._params):
            on_store = False  # Pulling whole weights would cost more than the update.
        if isinstance(store, str):
            needed = (
                sparse_weights
                or len(self._contexts) > 1
                or store not in ("local", "device", "nccl")
            )
            store = kvs.create(store) if needed else None
        if store is not None:
            capable = store.is_capable(kvs.KVStoreBase.OPTIMIZER)
            if on_store is None:
                on_store = capable and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1") != "0"
            elif on_store and not capable:
                raise ValueError(
                    f"{type(store).__name__} cannot run an optimizer: pass update_on_kvstore=False"
                )
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            self._distributed = "dist" in store.type or isinstance(store, DistributedStore)
            if on_store:
                store.set_optimizer(self._optimizer)
                if isinstance(store, kvs.KVStore) and not self._distributed:
                    store._set_updater(self._updaters[0])  # Its states outlive the store.
            self._kvstore, self._update_on_kvstore = store, on_store
        self._kv_initialized = True

    def _init_params(self) -> None:
        """Tell the store of the parameters that have got their values since the last step."""
        if not self._kv_initialized:
            self._init_kvstore()
        if self._kvstore is None:
            self._params_to_init = []
            return
        waiting = set(self._params_to_init)
        ready = {i: p for i, p in enumerate(self._params) if p in waiting and p._data is not None}
        if isinstance(self._kvstore, DistributedStore) and ready:
            share = self._kvstore._attach if self._update_on_kvstore else self._kvstore._equalize
            share({index: param._data for index, param in ready.items()})
        else:
            for index, param in ready.items():
                if param._grad_stype == "default" or self._update_on_kvstore:
                    self._kvstore.broadcast(index, param._data[0], param._data)
                else:  # The store only ever holds the sum of its gradients.
                    first, *others = param._data
                    self._kvstore.init(
                        index, zeros(first.shape, None, first.dtype, param._grad_stype)
                    )
                    with autograd.pause():
                        for other in others:
                            first.copyto(other)
        self._params_to_init = [param for param in self._params_to_init if param._data is None]

    @property
    def optimizer(self) -> Any:
        """The optimizer."""
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        """The optimizer's current learning rate."""
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        """Change the optimizer's learning rate."""
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Sum the gradients over the contexts, divide them by `batch_size`, and update.

        A gradient that no backward pass has written since the last step is an error, unless
        `ignore_stale_grad`, in which case its parameter is skipped.
        """
        self._check_and_rescale_grad(self._scale / batch_size)
        if self._params_to_init:
            self._init_params()
        if self._kvstore is not None:  # Refuse before the sums overwrite the gradients.
            self._fresh_indices(ignore_stale_grad)
        if ignore_stale_grad:
            self._share_freshness()
        self._allreduce_grads()
        self._update(ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """The first half of `step`: sum the gradients, so that they can be changed or read."""
        self._require_local_updates("allreduce_grads")
        self._share_freshness()
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """The second half of `step`, after `allreduce_grads`."""
        self._require_local_updates("update")
        self._check_and_rescale_grad(self._scale / batch_size)
        self._update(ignore_stale_grad)

    def _require_local_updates(self, method: str) -> None:
        if self._params_to_init:
            self._init_params()
        if self._update_on_kvstore:
            raise AssertionError(f"{method}() needs a Trainer with update_on_kvstore=False")

    def _check_and_rescale_grad(self, scale: float) -> None:
        has_own_optimizer = self._distributed and not isinstance(self._kvstore, DistributedStore)
        if has_own_optimizer and self._update_on_kvstore and scale != self._optimizer.rescale_grad:
            raise UserWarning(
                "The batch size cannot change while a distributed kvstore runs the optimizer: "
                "pass update_on_kvstore=False"
            )
        self._optimizer.rescale_grad = scale

    def _share_freshness(self) -> None:
        """A parameter that any worker has used is updated on all. The others contribute zeros."""
        if isinstance(self._kvstore, SynchronousStore):
            own = self._fresh_indices(ignore_stale_grad=True)
            for index in self._kvstore._anywhere(own).difference(own):
                self._params[index].zero_grad()
                for array in self._params[index]._data:
                    array._fresh_grad = True

    def _allreduce_grads(self) -> None:
        if self._kvstore is None or self._update_on_kvstore:
            return
        grads: Any = {i: p._grad for i, p in enumerate(self._params) if p._grad is not None}
        if isinstance(self._kvstore, SynchronousStore):
            self._kvstore._sum_in_place(grads)
        else:
            for index, arrays in grads.items():
                self._kvstore.pushpull(index, arrays, priority=-index)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        params = self._params
        indices = [index for index, param in enumerate(params) if param._grad_req != "null"]
        if len(indices) < len(params):
            params = [params[index] for index in indices]
        try:
            variables = [x._source[0] for param in params for x in param._data]
            all_fresh = all([variable.fresh for variable in variables])  # noqa: C419
        except TypeError:  # A parameter has no values yet.
            all_fresh = False
        if not all_fresh:
            indices = self._fresh_indices(ignore_stale_grad)
            params = [self._params[index] for index in indices]
            variables = [x._source[0] for param in params for x in param._data]

        if self._update_on_kvstore and isinstance(self._kvstore, kvs.KVStore):
            self._kvstore.pushpull(indices, [p._grad for p in params], [p._data for p in params])
        elif self._update_on_kvstore:  # A store of the user's need not take lists of keys.
            for index, param in zip(indices, params):
                self._kvstore.pushpull(index, param._grad, out=param._data, priority=-index)
        elif params:
            if len(variables) != len(params) * len(self._updaters):
                raise RuntimeError("The parameters changed contexts: create a new Trainer")
            for slot, updater in enumerate(self._updaters):
                grads = [param._grad[slot] for param in params]
                updater(indices, grads, [param._data[slot] for param in params])
        for variable in variables:
            variable.fresh = False

    def _fresh_indices(self, ignore_stale_grad: bool) -> list[int]:
        numbered = enumerate(self._params)
        return [index for index, param in numbered if self._is_fresh(param, ignore_stale_grad)]

    @staticmethod
    def _is_fresh(param: Parameter, ignore_stale_grad: bool) -> bool:
        if param._grad_req == "null" or (param._data is None and ignore_stale_grad):
            return False
        stale = [x for x in param._check_and_get(param._data, list) if not x._fresh_grad]
        if not stale:
            return True
        if not ignore_stale_grad:
            raise UserWarning(
                f"Gradient of Parameter `{param.name}` on context {stale[0].context} has not been "
                "updated by backward since the last step. If this step used only part of the "
                "network on purpose, pass ignore_stale_grad=True"
            )
        return len(stale) < len(param._data)

    def save_states(self, fname: Path) -> None:
        """Write the optimizer and its states, such as momenta, to a file."""
        self._init_params()
        if self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname, dump_optimizer=True)
            return
        states = self._updaters[0].get_states(dump_optimizer=True)
        with atomic_write(fname) as file:
            file.write(states)

    def load_states(self, fname: Path) -> None:
        """Read what `save_states` wrote. `lr_mult` and `wd_mult` stay those of the parameters."""
        self._init_params()
        if self._update_on_kvstore:
            self._kvstore.load_optimizer_states(fname)
            self._adopt_optimizer(self._kvstore._updater.optimizer)
            return
        states = read_bytes(fname)
        for updater in self._updaters:
            updater.set_states(states)
            updater.optimizer = self._updaters[0].optimizer
        self._adopt_optimizer(self._updaters[0].optimizer)
