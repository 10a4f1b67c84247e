"""How a module's gradients become updates: directly, or by way of a kvstore."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from mxnet import kvstore as kvs
from mxnet.kvstore.distributed import DistributedStore
from mxnet.kvstore.synchronous import SynchronousStore
from mxnet.model import Params
from mxnet.module.executor_group import DataParallelExecutorGroup
from mxnet.optimizer import Optimizer, Updater, get_updater


def choose_store(kvstore: Any, contexts: int) -> Any:
    """The store to use, or None: one context of one process has nothing to exchange."""
    if kvstore is None or isinstance(kvstore, kvs.KVStoreBase):
        return kvstore
    if not isinstance(kvstore, str):
        raise TypeError(f"kvstore must be a KVStore, its name or None, not {kvstore!r:.100}")
    store = kvs.create(kvstore)
    return None if contexts == 1 and store.num_workers == 1 else store


class Stepper:
    """An optimizer's place. Modules that share parameters share it, and so its states."""

    def __init__(self, store: Any, names: Sequence[str], contexts: int) -> None:
        self.store, self.contexts = store, contexts
        self._asynchronous = store is not None and "async" in store.type
        self.on_store = self._asynchronous or (
            store is not None
            and store.is_capable("optimizer")
            and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1") != "0"
        )
        self.numbers = {name: number for number, name in enumerate(names)}
        self.updater: Any = None
        self._loaded = False

    def indices(self, name: str) -> range:
        copies = 1 if self.on_store else self.contexts
        first = self.numbers.setdefault(name, len(self.numbers)) * copies
        return range(first, first + copies)

    def names_by_index(self) -> dict[int, str]:
        return {index: name for name in self.numbers for index in self.indices(name)}

    def start(self, optimizer: Optimizer, group: DataParallelExecutorGroup, params: Params) -> None:
        if self.on_store:
            self.store.set_optimizer(optimizer)
        else:
            self.updater = get_updater(optimizer)
        self.publish(params)
        known = getattr(self.store, "_specs", ())
        new: Any = {n: x for n, x in zip(group.param_names, group.param_arrays) if n not in known}
        if isinstance(self.store, DistributedStore):
            (self.store._attach if self.on_store else self.store._equalize)(new)
        elif self.store is not None:
            for name, arrays in new.items():
                self.store.broadcast(name, params[name], arrays)

    def unchanged(self, params: Params, bound: Params) -> set[str]:
        """Values to withhold from `publish`: they would undo other workers' later updates."""
        names = params.keys() & bound.keys() if self._asynchronous else ()
        return {
            name for name in names if np.array_equal(params[name].asnumpy(), bound[name].asnumpy())
        }

    def publish(self, params: Params) -> None:
        """Give new values to a store that updates, or else its next step would undo them."""
        if self.on_store and isinstance(self.store, kvs.KVStore):
            self.store._replace(
                {name: x for name, x in params.items() if name in self.store._specs}
            )

    @property
    def holder(self) -> Updater:
        """What holds the optimizer's states."""
        return self.store._optimizer_updater() if self.on_store else self.updater

    def get_states(self) -> bytes:
        return self.store._get_states() if self.on_store else self.updater.get_states()

    def load_states(self, states: bytes) -> None:
        (self.store._set_states if self.on_store else self.updater.set_states)(states)
        self._loaded = True
        if self._asynchronous:  # Another worker's push may precede this one's next step.
            self._rekey_states()
            self.store._barrier()

    def _rekey_states(self) -> None:
        """A store keeps states by name and an updater by index; a file may come from either."""
        states, self._loaded = self.holder.states, False
        for name, number in self.numbers.items():
            if self.on_store and number in states and len(states) <= len(self.numbers):
                states[name] = states.pop(number)
            elif not self.on_store and self.contexts == 1 and name in states:
                states[number] = states.pop(name)

    def plan(self, group: DataParallelExecutorGroup) -> tuple[list[Any], ...]:
        """The arguments of `step`, which hold for as long as the group keeps its arrays."""
        rows = zip(group.param_names, group.grad_arrays, group.param_arrays)
        trained: list[Any] = [row for row in rows if row[1][0] is not None]
        names, grads, weights = ([row[column] for row in trained] for column in range(3))
        calls = [
            (
                [self.indices(name)[k] for name in names],
                [x[k] for x in grads],
                [x[k] for x in weights],
            )
            for k in range(0 if self.on_store else self.contexts)
        ]
        return names, grads, weights, calls

    def step(
        self, names: list[str], grads: list[Any], weights: list[Any], calls: list[Any]
    ) -> None:
        if self._loaded:
            self._rekey_states()
        if isinstance(self.store, SynchronousStore) and not self.on_store:
            self.store._sum_in_place(dict(zip(names, grads)))
        elif self.store is not None and names:
            self.store.pushpull(names, grads, weights if self.on_store else grads)
        for call in calls:
            self.updater(*call)
