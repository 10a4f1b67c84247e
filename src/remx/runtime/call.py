"""A recorded run of a function: what it keeps for the backward pass, and that pass."""

import itertools
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from remx.cuda.arrays import is_resident, resident
from remx.cuda.devices import opened as gpus
from remx.errors import MXNetError
from remx.memory import OutOfMemoryError
from remx.runtime.array import (
    Array,
    Failure,
    Storage,
    copied,
    failed_values,
    inherited_failure,
    pending_failures,
)
from remx.runtime.steps import Step
from remx.runtime.tiers import Variant

if TYPE_CHECKING:
    from remx.runtime.function import Function


class Call(Step):
    """One run of a function, which can be differentiated."""

    def __init__(
        self,
        function: Function,
        variant: Variant,
        signature: tuple[Any, ...],
        values: list[np.ndarray],
        frame: Any,
        failure: Failure | None,
    ) -> None:
        super().__init__(variant.results[: variant.visible])
        self.function, self.variant, self.signature = function, variant, signature
        self.values, self.frame, self.failure = values, frame, failure
        self.storages: list[Storage | None] = []

    def watch(self, arrays: list[Array], inputs: int) -> None:
        """Ask to be told before any of the inputs or outputs is overwritten."""
        reference, storages, self.inputs = weakref.ref(self), self.storages, inputs
        self.devices = [array._device for array in arrays]
        for array in arrays:
            storage = array._storage or array._own_storage()
            storages.append(storage)
            storage.add_reader(reference)
            if storage.exposed:
                self.preserve(storage)

    def preserve(self, storage: Storage) -> None:
        for number, own in enumerate(self.storages):
            if own is storage:
                self.frame = self.storages[number] = None  # The forward pass will be run again.
                if number < self.inputs:
                    self.values[number] = copied(self.values[number])

    def release(self) -> None:
        super().release()
        self.values, self.storages, self.frame = [], [], None

    def pull_back(
        self, heads: Sequence[Array | None], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        executable = self.variant.executable
        devices = self.devices
        given = [
            (kind._allocated(spec, devices[-1], 0) if head is None else head)._data
            for head, spec in zip(heads, self.results)
        ]
        buffers = None
        if executable.overwritable is not None:
            buffers = [None if x is None or x._pattern else x._write() for x in into]
        if gpus and executable.gpu is None:
            given = [resident(data, None) for data in given]
            buffers = buffers and [x if is_resident(x, None) else None for x in buffers]
        failure = None
        if self.failure is not None or pending_failures:
            failure = self.failure or inherited_failure(heads)
        if failure is None:
            frame, self.frame = self.frame, None
            try:
                if frame is None:
                    frame = executable.forward(self.values)[1]
                results = executable.backward(frame, given, buffers)
            except OutOfMemoryError:
                raise
            except MXNetError as error:
                failure = Failure(error)
        if failure is not None:
            specs = zip(self.signature[6:], self.signature[3])
            results = [failed_values(spec) for spec, wanted in specs if wanted]
        homes = itertools.compress(devices, self.signature[3])
        for number, (data, target, device) in enumerate(zip(results, into, homes)):
            if target is None:
                target = kind._adopt(data, device)
            elif target._pattern or data is not target._data:
                target._assign(data)
            if failure is not None:
                target._own_storage().failure = failure
            results[number] = target
        return results

    def pull_back_recorded(self, heads: Sequence[Array | None], kind: type[Array]) -> list[Any]:
        training, _, _, wanted, scalar_count = self.signature[:5]
        device = self.devices[-1]
        arrays = [kind._adopt(*pair) for pair in zip(self.values[: self.inputs], self.devices)]
        sources = iter(self.sources)
        for array, storage, wants in zip(arrays, self.storages, wanted):
            array._storage, array._source = storage, next(sources) if wants else None
        for head, spec in zip(heads, self.results):
            arrays.append(kind._allocated(spec, device, 0) if head is None else head)
        scalars = self.values[self.inputs].tolist() if scalar_count else ()
        key = self.values[-1] if self.variant.random else None
        pullback = self.function.pullback(wanted, len(heads))
        return pullback._record(arrays, scalars, None, kind, device, training, False, key)
