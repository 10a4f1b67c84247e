"""Stores whose workers move in step. Each has all values, and makes the same update of them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np

from mxnet import autograd
from mxnet.kvstore import buckets, two_bits
from mxnet.kvstore.base import check_capability
from mxnet.kvstore.distributed import DistributedStore, intent
from mxnet.kvstore.kvstore import Groups, Key
from mxnet.kvstore.transport import Intent, Transport
from mxnet.ndarray import NDArray
from mxnet.optimizer import SGLD, Optimizer, Updater
from remx.errors import MXNetError, ShapeError


def _settings(optimizer: Optimizer) -> dict[str, Any]:
    numbers = int, float, np.number, type(None)
    return {name: value for name, value in vars(optimizer).items() if isinstance(value, numbers)}


class SynchronousStore(DistributedStore):
    """`dist_sync`. A push sums over all workers, and a pull is local.

    The copies stay equal because sums, optimizer and values are: wherever workers could differ in
    the last two, that of worker 0 counts.
    """

    def __init__(self, name: str, transport: Transport) -> None:
        super().__init__(name, transport)
        self._stamps: dict[Key, object] = {}  # Of each value, when it was last known to be equal.

    def _keep(self, values: dict[Key, NDArray]) -> None:
        super()._keep(values)
        self._stamps |= {key: value._stamp() for key, value in values.items()}

    def _attach(self, groups: Groups) -> None:
        """The first dense array of a key is itself the stored value, which saves a copy a step."""
        groups = self._unknown(list(groups), list(groups.values()))
        self._keep({key: x.copy() if x._pattern else x for key, (x, *_) in groups.items()})
        self.pull(list(groups), list(groups.values()))

    def _sum(
        self,
        sent: dict[Key, NDArray],
        into: Mapping[Key, NDArray] | None = None,
        prepare: Callable[[Intent], Any] | None = None,
    ) -> dict[Key, NDArray]:
        """The sums over the workers. With `into`, those arrays receive them."""
        values = {key: buckets.host_values(array) for key, array in sent.items()}
        transport, threshold = self._transport, self._threshold
        (prepare or transport.agree)(intent("pushes", sent, ("compression threshold", threshold)))
        by_rows = [key for key in sent if isinstance(values[key], tuple)]
        parts, shapes = [values.pop(key) for key in by_rows], [sent[key].shape for key in by_rows]
        sums = dict(zip(by_rows, buckets.summed_rows(transport, parts, shapes)))
        if threshold is not None:
            quantized = [key for key in values if sent[key]._pattern is None]
            counted = two_bits.summed(transport, [values.pop(key) for key in quantized], threshold)
            sums |= {key: buckets.from_host(x, x.shape) for key, x in zip(quantized, counted)}
        if into is None:
            return sums | dict(zip(values, buckets.summed(transport, list(values.values()))))
        buckets.summed(transport, list(values.values()), [into[key] for key in values])
        return {key: sums[key].copyto(into[key]) if key in sums else into[key] for key in sent}

    def _sum_in_place(self, groups: Groups, outputs: Groups | None = None) -> None:
        """Replace arrays, or else `outputs`, by the sums over devices and workers. Keep nothing."""
        outputs = outputs or groups
        with autograd.pause():
            self._sum(self._outgoing(groups), {key: outputs[key][0] for key in groups})
            for first, *others in outputs.values():
                for other in others:
                    first.copyto(other)

    def _anywhere(self, keys: Iterable[int]) -> set[int]:
        """The keys that any worker names."""
        own = set(keys)
        if self._transport.agree(Intent("looks for stale gradients"), repr(sorted(own))):
            return own
        return own.union(*self._transport.gathered(own))

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        groups = self._matched(key, value)
        stored = {each: self._values[each] for each in groups}
        with autograd.pause():
            sent = self._outgoing(groups)
            if self._updater is None:
                self._sum(sent, stored)
            else:
                sums = self._sum(sent, prepare=lambda plan: self._get_in_step(plan, stored))
                self._update({k: sums[k].as_in_context(x.context) for k, x in stored.items()})
                buckets.broadcast(self._transport, [stored[k] for k in self._unrepeatable(sent)])
        self._stamps |= {each: array._stamp() for each, array in stored.items()}

    def _get_in_step(self, plan: Intent, stored: dict[Key, NDArray]) -> None:
        optimizer = self._updater.optimizer if isinstance(self._updater, Updater) else None
        settings, details = {}, [("optimizer", type(optimizer).__name__)]
        if optimizer is not None:
            settings = _settings(optimizer)
            if optimizer.lr_scheduler is not None:
                details.append(("scheduled learning rate", f"{optimizer.learning_rate:.9g}"))
        written = [key for key, array in stored.items() if array._stamp() != self._stamps[key]]
        plan = Intent(plan.action, (*plan.details, *details))
        if self._transport.agree(plan, repr(settings), bool(written)):
            return
        opinions = self._transport.gathered((settings, written))
        if optimizer is not None:
            vars(optimizer).update(opinions[0][0])
        anywhere = {key for _, keys in opinions for key in keys}
        buckets.broadcast(self._transport, [stored[key] for key in stored if key in anywhere])

    def _unrepeatable(self, sent: dict[Key, NDArray]) -> list[Key]:
        """The keys whose update may have drawn random numbers, which differ between workers."""
        kind = type(getattr(self._updater, "optimizer", None))
        if issubclass(kind, SGLD):
            return list(sent)
        if kind.__module__.startswith("mxnet."):
            return []
        return [key for key, array in sent.items() if array._pattern is None]


class HorovodStore(SynchronousStore):
    """`horovod`: it sums and broadcasts, keeps no values and runs no optimizer."""

    @staticmethod
    def is_capable(capability: str) -> bool:
        check_capability(capability)
        return False

    def _paired(self, key: Any, value: Any, out: Any) -> tuple[Groups, Groups]:
        groups = self._grouped(key, value)
        outputs = groups if out is None else self._grouped(key, out)
        for each, arrays in groups.items():
            if len(shapes := {array.shape for array in (*arrays, *outputs[each])}) > 1:
                raise ShapeError(f"the arrays of key {each!r} differ in shape: {sorted(shapes)}")
        return groups, outputs

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Copy the `value` of worker 0 to `out` on every worker."""
        groups, outputs = self._paired(key, value, out)
        with autograd.pause():
            self._equalize({each: [groups[each][0].copy(), *outputs[each]] for each in groups})

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum `value` over devices and workers, into `out` or else back into `value`."""
        self._sum_in_place(*self._paired(key, value, out))

    def set_optimizer(self, optimizer: Optimizer) -> None:
        raise MXNetError("the 'horovod' kvstore runs no optimizer; 'dist_sync' does")
