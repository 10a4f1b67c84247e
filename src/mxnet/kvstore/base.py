"""The interface of a store, and the choice of one by name."""

import os
from typing import Any, TypeVar

from mxnet import autograd, registry
from mxnet import ndarray as nd
from mxnet.ndarray import NDArray
from remx.errors import MXNetError, MXNetValueError

C = TypeVar("C", bound=type)
_SYNCHRONOUS = ("dist", "dist_sync", "dist_device_sync", "dist_sync_device")
_ASYNCHRONOUS = ("dist_async", "dist_device_async", "dist_async_device")


class KVStoreBase:
    """What `Trainer` needs of a store. Register a subclass to use a communication library."""

    OPTIMIZER = "optimizer"
    kv_registry: dict[str, Any] = {}

    @staticmethod
    def register(klass: C) -> C:
        """Let `create` find a store class by its name, in any case. Use it as a decorator."""
        registry.enter(KVStoreBase.kv_registry, klass, None, "kvstore")
        return klass

    def _unsupported(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not provide {what}")

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Copy the `value` of worker 0 to `out`, an array or a list of them, on every worker."""
        raise self._unsupported("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum `value` over devices and workers, into `out` or else back into `value`."""
        raise self._unsupported("pushpull")

    def set_optimizer(self, optimizer: Any) -> None:
        """Have the store update its values with what is pushed."""
        raise self._unsupported("set_optimizer")

    def is_capable(self, capability: str) -> bool:
        """Whether the store has a capability. The only one is `OPTIMIZER`."""
        raise self._unsupported("is_capable")

    def save_optimizer_states(
        self, fname: str | os.PathLike[str], dump_optimizer: bool = False
    ) -> None:
        """Write the optimizer's states to a file; with `dump_optimizer`, its settings too."""
        raise self._unsupported("save_optimizer_states")

    def load_optimizer_states(self, fname: str | os.PathLike[str]) -> None:
        """Read what `save_optimizer_states` wrote."""
        raise self._unsupported("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name from which the store was created."""
        raise self._unsupported("type")

    @property
    def rank(self) -> int:
        """This worker's number, from 0."""
        raise self._unsupported("rank")

    @property
    def num_workers(self) -> int:
        raise self._unsupported("num_workers")


def check_capability(capability: str) -> None:
    if capability.lower() != KVStoreBase.OPTIMIZER:
        raise MXNetValueError(f"unknown capability {capability!r}; the only one is 'optimizer'")


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def total(arrays: list[NDArray], context: Any) -> NDArray:
    """The sum on `context`. That of a single array may be the array itself."""
    arrays = [array.as_in_context(context) for array in arrays]
    return arrays[0] if len(arrays) == 1 else nd.add_n(*arrays)


@KVStoreBase.register
class TestStore(KVStoreBase):
    """The smallest store that works: one worker, no optimizer and no memory of values."""

    __test__ = False
    type, rank, num_workers = "teststore", 0, 1

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        self.pushpull(key, as_list(value)[0], out)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        values = as_list(value)
        with autograd.pause():
            result = total(values, values[0].context)
            for target in values if out is None else as_list(out):
                if target is not result:
                    result.copyto(target)

    @staticmethod
    def is_capable(capability: str) -> bool:
        check_capability(capability)
        return False


def create(name: str = "local") -> Any:
    """Make a store by its name, or by that of a class given to `KVStoreBase.register`.

    'local', 'device' and 'nccl' serve one process, and all sum on the device of the stored value.
    'dist_sync', 'dist_device_sync', 'dist_async' and 'horovod' span the workers that `remx launch`,
    `mpiexec` or `srun` has started.
    """
    from mxnet.kvstore.kvstore import KVStore

    if not isinstance(name, str):
        raise TypeError(f"the name of a kvstore must be a string, not {name!r:.100}")
    name = name.lower()
    if name in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[name]()
    if name in _SYNCHRONOUS or name in _ASYNCHRONOUS or name == "horovod":
        return _spanning_workers(name)
    if name == "byteps":
        raise MXNetError(f"the {name!r} kvstore is not supported; use 'device' or 'dist_sync'")
    if not name.startswith(("local", "device", "nccl")):
        known = ", ".join(
            [
                "local",
                "device",
                "nccl",
                *_SYNCHRONOUS,
                *_ASYNCHRONOUS,
                "horovod",
                *KVStoreBase.kv_registry,
            ]
        )
        raise MXNetValueError(f"there is no kvstore named {name!r}; there are: {known}")
    return KVStore(name)


def _spanning_workers(name: str) -> Any:
    from mxnet.kvstore import asynchronous, job, synchronous

    transport: Any = job.join()
    if name == "horovod":
        return synchronous.HorovodStore(name, transport)
    if name in _ASYNCHRONOUS and transport.size > 1:
        return asynchronous.AsynchronousStore(name, transport)
    return synchronous.SynchronousStore(name, transport)
