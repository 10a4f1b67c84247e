"""The store whose workers do not wait for each other. Each key lives on one of them."""

import copy
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mxnet import autograd
from mxnet.kvstore import buckets, two_bits
from mxnet.kvstore.distributed import DistributedStore
from mxnet.kvstore.kvstore import Groups, Key, KVStore
from mxnet.kvstore.transport import Intent
from mxnet.ndarray import NDArray
from mxnet.optimizer import Optimizer, Updater, state_files
from remx.errors import MXNetError
from remx.operators.sparse.arrays import duplicate
from remx.operators.sparse.selection import retained

if TYPE_CHECKING:
    from mxnet.kvstore.mpi import MPITransport

_SENDERS_SETTINGS = ("lr", "wd", "rescale_grad")


class _Bits(NamedTuple):
    bits: np.ndarray
    threshold: float


class _Order(NamedTuple):
    """What is wanted of one key, in this order. Arrays are in the form of `host_values`."""

    replacement: Any = None
    gradient: Any = None
    pull: bool = False
    rows: np.ndarray | None = None


class _Shard(KVStore):
    """The keys that this worker owns. Its methods answer requests."""

    def work(self, orders: dict[Key, _Order], settings: dict[str, Any]) -> tuple[Any, int]:
        optimizer = getattr(self._updater, "optimizer", None)
        gradients, pulled = {}, {}
        with autograd.pause():
            for key, order in orders.items():
                if order.replacement is not None:
                    self._replace({key: self._received(key, order.replacement)})
                if order.gradient is not None:
                    gradients[key] = self._received(key, order.gradient)
            if optimizer is not None:
                vars(optimizer).update(settings)
            self._update(gradients)
        for key, order in orders.items():
            if order.pull:
                value = self._values[key]
                taken = duplicate(value) if order.rows is None else retained(value, order.rows)
                pulled[key] = buckets.host_values(taken)
        return pulled, getattr(optimizer, "num_update", 0)

    def _received(self, key: Key, values: Any) -> NDArray:
        shape, dtype = self._specs[key]
        if isinstance(values, _Bits):
            signs = two_bits.unpacked(values.bits, self._values[key].size)
            values = two_bits.scaled(signs, values.threshold, dtype).reshape(shape)
        return buckets.from_host(values, shape)

    def states(self) -> tuple[bytes, dict[Any, int]]:
        updater = self._optimizer_updater()
        states, counts = (
            {key: value for key, value in table.items() if key in self._values}
            for table in (updater.states, updater.optimizer._index_update_count)
        )
        return state_files.dumps(states), counts


class AsynchronousStore(DistributedStore):
    """`dist_async`. A key's owner applies each push as it arrives, with the sender's rate."""

    def __init__(self, name: str, transport: MPITransport) -> None:
        super().__init__(name, transport)
        self._shard = _Shard()
        self._owners: dict[Key, int] = {}
        self._loads = [0] * transport.size
        self._service = transport.serve(lambda call: getattr(self._shard, call[0])(*call[1:]))

    def _keep(self, values: dict[Key, NDArray]) -> None:
        super()._keep(values)
        self._values.clear()
        for key in sorted(values, key=lambda key: -values[key].size):
            owner = self._owners[key] = self._loads.index(min(self._loads))
            self._loads[owner] += values[key].size
        own = {key: buckets.on_host(x) for key, x in values.items() if self._owns(key)}
        self._service.ask({self.rank: ("_keep", own)})
        self._barrier()

    def _owns(self, key: Key) -> bool:
        return self._owners.get(key, self.rank) == self.rank

    def _send(self, orders: Mapping[Key, _Order]) -> dict[Key, NDArray]:
        """One round trip to each owner. Gives the values pulled."""
        optimizer = getattr(self._updater, "optimizer", None)
        settings = {name: getattr(optimizer, name) for name in _SENDERS_SETTINGS if optimizer}
        by_owner: dict[int, dict[Key, _Order]] = defaultdict(dict)
        for key, order in orders.items():
            by_owner[self._owners[key]][key] = order
        pulled: dict[Key, NDArray] = {}
        requests = {owner: ("work", part, settings) for owner, part in by_owner.items()}
        for values, updates in self._service.ask(requests):
            pulled |= {k: buckets.from_host(x, self._specs[k].shape) for k, x in values.items()}
            if optimizer is not None:  # So that a schedule reads here as it does there.
                optimizer.num_update = max(optimizer.num_update, updates)
        return pulled

    def _exchange(self, pushed: Groups, targets: Groups, ignore_sparse: bool = True) -> None:
        if pushed and self._updater is None:
            raise MXNetError("a push to 'dist_async' needs an optimizer; call set_optimizer first")
        targets = {
            key: kept
            for key, arrays in targets.items()
            if (kept := [x for x in arrays if not (ignore_sparse and x._pattern)])
        }
        with autograd.pause():
            gradients = {key: self._encoded(x) for key, x in self._outgoing(pushed).items()}
            keys = gradients | targets
            pulled = self._send({k: _Order(None, gradients.get(k), k in targets) for k in keys})
            for key, arrays in targets.items():
                for target in arrays:
                    pulled[key].copyto(target)

    def _encoded(self, gradient: NDArray) -> Any:
        values = buckets.host_values(gradient)
        if self._threshold is None or gradient._pattern:
            return values
        return _Bits(two_bits.packed(values.reshape(-1)), self._threshold)

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        self._exchange(self._matched(key, value), {})

    def pull(
        self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True
    ) -> None:
        self._exchange({}, self._matched(key, out), ignore_sparse)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        self._exchange(self._matched(key, value), self._matched(key, value if out is None else out))

    def _rows(self, key: Key, rows: np.ndarray) -> NDArray:
        return self._send({key: _Order(pull=True, rows=rows)})[key]

    def _replace(self, values: Mapping[Key, NDArray]) -> None:
        self._send({key: _Order(buckets.host_values(value)) for key, value in values.items()})

    def _set_updater(self, updater: Callable[..., None]) -> None:
        """All workers call this. The shard gets its own optimizer, as it runs in another thread."""
        kind = type(getattr(updater, "optimizer", updater)).__name__
        self._transport.agree(Intent("sets an optimizer", (("the class", kind),)))
        self._updater = own = updater
        if isinstance(updater, Updater):
            own = copy.copy(updater)  # The two share their states.
            own.optimizer = _twin(updater.optimizer)
        self._service.ask({self.rank: ("_set_updater", own)})
        self._barrier()

    def _get_states(self, dump_optimizer: bool = False) -> bytes:
        whole = Updater(_twin(self._optimizer_updater().optimizer))
        for states, counts in self._service.ask(
            dict.fromkeys(range(self.num_workers), ("states",))
        ):
            whole.states |= state_files.loads(states)[0]
            whole.optimizer._index_update_count.update(counts)
        return whole.get_states(dump_optimizer)

    def _set_states(self, states: bytes) -> None:
        updater = self._optimizer_updater()
        updater.set_states(states)
        updater.states = {key: state for key, state in updater.states.items() if self._owns(key)}
        self._set_updater(updater)


def _twin(optimizer: Optimizer) -> Optimizer:
    twin = copy.deepcopy(optimizer)
    twin.param_dict = optimizer.param_dict
    return twin
