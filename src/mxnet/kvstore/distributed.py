"""What the stores that span workers have in common."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from mxnet import autograd
from mxnet.kvstore import buckets
from mxnet.kvstore.base import total
from mxnet.kvstore.kvstore import Groups, Key, KVStore
from mxnet.kvstore.transport import Intent, Transport
from mxnet.ndarray import NDArray
from remx.errors import MXNetError
from remx.files import read_bytes
from remx.graph import Spec
from remx.operators.sparse.arrays import storage_of


class _Form(NamedTuple):
    spec: Spec
    stype: str

    def __str__(self) -> str:
        return f"of shape {self.spec.shape}, dtype {self.spec.dtype} and stype {self.stype!r}"


def intent(action: str, arrays: Mapping[Key, NDArray], *more: tuple[str, Any]) -> Intent:
    details = [(f"key {key!r}", _Form(x._spec, storage_of(x))) for key, x in arrays.items()]
    return Intent(action, (*details, *more))


class DistributedStore(KVStore):
    """A store of which each worker has an object. Values start as those of worker 0."""

    def __init__(self, name: str, transport: Transport) -> None:
        super().__init__(name)
        self._transport = transport
        self.rank, self.num_workers = transport.rank, transport.size

    @property
    def local_rank(self) -> int:
        """This worker's number among those on its machine."""
        return self._transport.local_rank

    def _grouped(self, key: Any, value: Any) -> Groups:
        """In order of key, so that workers may list the keys of a call as they like."""
        return dict(sorted(super()._grouped(key, value).items()))

    def _equalize(self, groups: Groups, action: str = "broadcasts") -> None:
        """Give all arrays of each key the values of the first one on worker 0."""
        firsts = {key: arrays[0] for key, arrays in groups.items()}
        with autograd.pause():
            for array in firsts.values():
                array.wait_to_read()  # A failure must not surface halfway through the exchange.
            self._transport.agree(intent(action, firsts))
            buckets.broadcast(self._transport, list(firsts.values()))
            for first, *others in groups.values():
                for other in others:
                    first.copyto(other)

    def _keep(self, values: dict[Key, NDArray]) -> None:
        self._equalize({key: [value] for key, value in values.items()}, "initializes")
        super()._keep(values)

    def _outgoing(self, groups: Groups) -> dict[Key, NDArray]:
        """What this worker contributes: the sum over its devices, compressed if that is set."""
        sums = {key: total(arrays, arrays[0].context) for key, arrays in groups.items()}
        return {key: self._compressed(key, [value])[0] for key, value in sums.items()}

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """All workers call this, and get the states in the file of worker 0."""
        self._optimizer_updater()
        self._transport.agree(Intent("loads optimizer states"))
        try:
            content: Any = None if self.rank else read_bytes(fname)
        except (OSError, MXNetError) as error:
            content = error
        if isinstance(content := self._transport.from_first(content), Exception):
            raise content
        self._set_states(content)

    def _barrier(self) -> None:
        self._transport.agree(Intent("waits at a barrier"))
