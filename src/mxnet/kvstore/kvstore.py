"""The store for the devices of one process."""

import os
from collections.abc import Callable, Mapping
from itertools import cycle
from numbers import Integral
from typing import Any

import numpy as np

import remx.primitives as P
from mxnet import autograd
from mxnet.kvstore.base import KVStoreBase, as_list, check_capability, total
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater, get_updater
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError, ShapeError
from remx.files import atomic_write, read_bytes
from remx.graph import Spec
from remx.operators.sparse.arrays import assign
from remx.operators.sparse.selection import distinct_rows, retained
from remx.primitives import Tensor
from remx.runtime import Function

type Key = int | str
type Groups = dict[Key, list[NDArray]]


@Function
def _quantize(grad: Tensor, residual: Tensor, threshold: Tensor) -> list[Tensor]:
    """Round to 0 or plus or minus `threshold`, and carry the difference over to the next call."""
    owed = residual + grad
    sent = P.where(abs(owed) >= threshold, P.sign(owed) * threshold, 0)
    P.update(residual, owed - sent)
    return [sent]


class KVStore(KVStoreBase):
    """Arrays under keys, which are all integers or all strings. Make one with `create`.

    Methods take a key with an array or a list of arrays, one for each device; or a list of keys
    with a list of those. Work is done at the call, so `priority` changes nothing.
    """

    rank, num_workers = 0, 1

    def __init__(self, name: str = "local") -> None:
        self._name = name
        self._specs: dict[Key, Spec] = {}
        self._values: dict[Key, NDArray] = {}
        self._updater: Callable[..., None] | None = None
        self._threshold: float | None = None
        self._residuals: dict[tuple[Key, int], NDArray] = {}

    @property
    def type(self) -> str:
        return self._name

    @staticmethod
    def is_capable(capability: str) -> bool:
        check_capability(capability)
        return True

    def _grouped(self, key: Any, value: Any) -> Groups:
        keys, values = (key, value) if isinstance(key, list | tuple) else ([key], [value])
        if not isinstance(values, list | tuple) or len(keys) != len(values):
            raise MXNetValueError(f"{len(keys)} keys need a list of as many values")
        groups: Groups = {}
        for each, arrays in zip(keys, map(as_list, values)):
            first = next(iter(self._specs), keys[0])
            if not isinstance(each, str if isinstance(first, str) else Integral):
                raise MXNetTypeError(f"keys must be all integers or all strings; got {each!r}")
            if not arrays or not all(isinstance(array, NDArray) for array in arrays):
                raise MXNetTypeError(f"key {each!r} needs an NDArray or a list of them")
            groups.setdefault(each if isinstance(each, str) else int(each), []).extend(arrays)
        return groups

    def _matched(self, key: Any, value: Any) -> Groups:
        """Group arrays by key, once all are known to fit what is stored."""
        groups = self._grouped(key, value)
        for each, arrays in groups.items():
            if each not in self._specs:
                raise MXNetValueError(f"key {each!r} has not been initialized; call init first")
            shape = self._specs[each].shape
            for array in arrays:
                if array.shape != shape:
                    raise ShapeError(f"key {each!r} holds shape {shape}, not {array.shape}")
        return groups

    def _unknown(self, key: Any, value: Any) -> Groups:
        groups = self._grouped(key, value)
        for each in groups.keys() & self._specs.keys():
            raise MXNetValueError(f"key {each!r} has already been initialized")
        return groups

    def init(self, key: Any, value: Any) -> None:
        """Give keys their first values. Each key is initialized once, before any push or pull."""
        groups = self._unknown(key, value)
        with autograd.pause():
            self._keep({each: arrays[0].copy() for each, arrays in groups.items()})

    def _keep(self, values: dict[Key, NDArray]) -> None:
        self._specs |= {key: value._spec for key, value in values.items()}
        self._values |= values

    def _attach(self, groups: Groups) -> None:
        """Initialize keys from the weights that every step will pull into."""
        self.broadcast(list(groups), list(groups.values()), list(groups.values()))

    def _replace(self, values: Mapping[Key, NDArray]) -> None:
        """Overwrite values, past the optimizer."""
        with autograd.pause():
            for key, value in values.items():
                if value is not self._values[key]:
                    value.copyto(self._values[key])

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum each key's arrays. The sum goes to the optimizer, or else replaces the value."""
        groups = self._matched(key, value)
        with autograd.pause():
            sent = {each: self._compressed(each, arrays) for each, arrays in groups.items()}
            self._update({each: total(sent[each], self._values[each].context) for each in sent})

    def _update(self, sums: dict[Key, NDArray]) -> None:
        if isinstance(self._updater, Updater):
            self._updater(list(sums), list(sums.values()), [self._values[key] for key in sums])
        elif self._updater is None:
            self._replace(sums)
        else:  # A function of the user's may write to what it receives.
            for key, pushed in sums.items():
                self._updater(key, pushed.copy(), self._values[key])

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        """Copy each key's value to its arrays in `out`; to sparse ones unless `ignore_sparse`."""
        with autograd.pause():
            for each, targets in self._matched(key, out).items():
                stored = self._values[each]
                for target in targets:
                    if target is not stored and not (ignore_sparse and target._pattern):
                        stored.copyto(target)

    def row_sparse_pull(
        self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None
    ) -> None:
        """Give each row_sparse array in `out` just some rows of its key's value.

        `row_ids` is arranged like `out`, or is one array for all. Ids may repeat, in any order.
        """
        groups = self._matched(key, out)
        if isinstance(row_ids, list | tuple) and len(row_ids) == 1:
            row_ids = row_ids[0] if isinstance(row_ids[0], NDArray) else row_ids
        wanted = (
            {each: [row_ids] for each in groups}
            if isinstance(row_ids, NDArray)
            else self._grouped(key, row_ids)
        )
        for each, targets in groups.items():
            rows = [distinct_rows(ids, len(targets[0])) for ids in wanted[each]]
            if len(rows) not in (1, len(targets)) or {x.stype for x in targets} != {"row_sparse"}:
                raise MXNetValueError(f"key {each!r} needs row_sparse arrays, and row_ids for each")
            for target, chosen in zip(targets, cycle(rows)):
                assign(target, self._rows(each, chosen), owned=True)

    def _rows(self, key: Key, rows: np.ndarray) -> NDArray:
        return retained(self._values[key], rows)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, then `pull` into `out`, or else back into `value`."""
        self.push(key, value, priority)
        self.pull(key, value if out is None else out, priority, self._updater is not None)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, then `pull`."""
        self.init(key, value)
        self.pull(key, out, priority)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """Push gradients in two bits a value: `{'type': '2bit', 'threshold': 0.5}`.

        A value is sent as plus or minus the threshold once it reaches that size, and until then as
        zero. What is held back is added to the next gradient. A 'local' store cannot do this.
        """
        if self._name.startswith("local") and "device" not in self._name:
            raise MXNetError(
                f"gradient compression needs a 'device' or 'dist' kvstore, not {self._name!r}"
            )
        params = dict(compression_params)
        kind, threshold = params.pop("type", None), float(params.pop("threshold", 0.5))
        if kind != "2bit" or not threshold > 0 or params:
            raise MXNetValueError(
                f"compression_params is {compression_params!r}; it must have the type '2bit', "
                "and may have a positive threshold"
            )
        self._threshold = threshold

    def _compressed(self, key: Key, grads: list[NDArray]) -> list[NDArray]:
        if self._threshold is None or grads[0]._pattern:
            return grads
        sent = []
        for sender, grad in enumerate(grads):
            if (key, sender) not in self._residuals:
                self._residuals[key, sender] = grad.zeros_like()
            sent += _quantize.run([grad, self._residuals[key, sender]], [self._threshold])[0]
        return sent

    def set_optimizer(self, optimizer: Optimizer) -> None:
        """From now on, treat what is pushed as the gradient of what is stored."""
        self._set_updater(get_updater(optimizer))

    def _set_updater(self, updater: Callable[..., None]) -> None:
        """Have `updater(key, pushed, stored)` change the stored array at each push."""
        self._updater = updater

    def _optimizer_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("this kvstore has no optimizer; call set_optimizer first")
        return self._updater

    def _get_states(self, dump_optimizer: bool = False) -> bytes:
        return self._optimizer_updater().get_states(dump_optimizer)

    def _set_states(self, states: bytes) -> None:
        self._optimizer_updater().set_states(states)

    def save_optimizer_states(
        self, fname: str | os.PathLike[str], dump_optimizer: bool = False
    ) -> None:
        states = self._get_states(dump_optimizer)
        with atomic_write(fname) as file:
            file.write(states)

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        self._set_states(read_bytes(fname))

    def _barrier(self) -> None:
        """Wait until all workers have come this far."""
