"""`Function`: the one way in which anything is computed on arrays."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np

import remx.primitives as P
from remx.autodiff import gradients
from remx.cuda.arrays import is_resident, resident
from remx.cuda.devices import gpu_of
from remx.cuda.devices import opened as gpus
from remx.errors import MXNetError, ShapeError
from remx.graph import Spec
from remx.memory import OutOfMemoryError, collection_paused
from remx.primitives import Tensor
from remx.runtime.array import (
    Array,
    Failure,
    copied,
    failed_values,
    inherited_failure,
    pending_failures,
)
from remx.runtime.caches import remember
from remx.runtime.call import Call
from remx.runtime.deferred import Deferred
from remx.runtime.mode import MODE
from remx.runtime.seeds import next_key
from remx.runtime.steps import CONSTANT
from remx.runtime.tiers import Family, Variant
from remx.runtime.tracing import Body, Setting, trace

_MOST_VARIANTS = 256
_MOST_PREPARED = 3
_new = object.__new__


class Function:
    """A Python function over tensors, traced for the inputs it meets and run on arrays.

    `body` gets a tensor for each array, then a weak tensor for each scalar, and returns a sequence
    of tensors. It must depend on nothing that changes. The inputs numbered in `stable` seldom
    change: outside training, what follows from them alone is kept until one of them is written.
    A `lazy` function may be deferred until its result is read. `origin` is for the caller's use.
    """

    patience = 1.0  # How long a small graph is interpreted, in times the cost of compiling it.

    def __init__(
        self, body: Body, *, stable: Iterable[int] = (), lazy: bool = False, origin: Any = None
    ) -> None:
        self.body, self.stable, self.lazy, self.origin = body, frozenset(stable), lazy, origin
        self._variants: dict[tuple[Any, ...], Variant] = {}
        self._last: tuple[Any, Variant | None] = None, None
        self._families: dict[tuple[Any, ...], Family] = {}
        self._prepared: dict[Any, tuple[list[object], Any]] = {}
        self._pullbacks: dict[tuple[Any, ...], Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts with empty caches: they hold machine code."""
        return partial(Function, stable=self.stable, lazy=self.lazy, origin=self.origin), (
            self.body,
        )

    def __call__(
        self,
        arrays: Sequence[Array],
        scalars: Sequence[float] = (),
        into: Sequence[Array | None] | None = None,
        kind: type[Array] | None = None,
        device: Any = None,
    ) -> list[Any]:
        """Run in this thread's mode, on the tape if it is recording.

        Results go `into` the arrays given, or else into new ones of class `kind` on `device`,
        which default to those of the first array.
        """
        mode = MODE
        if not mode.recording:
            return self.run(arrays, scalars, into, kind, device, mode.training, later=self.lazy)[0]
        return self._record(arrays, scalars, into, kind, device, mode.training, mode.training)

    def _record(
        self,
        arrays: Sequence[Array],
        scalars: Sequence[float],
        into: Sequence[Array | None] | None,
        kind: type[Array] | None,
        device: Any,
        training: bool,
        learning: bool,
        key: np.ndarray | None = None,
    ) -> list[Any]:
        for target in into or ():
            if target is not None and target._source and target._source[0].is_variable:
                raise MXNetError(
                    "an array with a gradient attached cannot be written to while recording; "
                    "write to a copy, or inside autograd.pause()"
                )
        sources = [x._source for x in arrays]
        wanted = tuple([bool(source) and source[0].alive for source in sources])
        outputs, call = self.run(
            arrays,
            scalars,
            into,
            kind,
            device,
            training,
            learning,
            wanted if True in wanted else None,
            key,
        )
        if call is not None:
            call.sources = [source for source, wants in zip(sources, wanted) if wants]
        for number, output in enumerate(outputs):
            output._source = CONSTANT if call is None else (call, number)
        return outputs

    def run(
        self,
        arrays: Sequence[Array],
        scalars: Sequence[float] = (),
        into: Sequence[Array | None] | None = None,
        kind: type[Array] | None = None,
        device: Any = None,
        training: bool = False,
        learning: bool = False,
        wanted: tuple[bool, ...] | None = None,
        key: np.ndarray | None = None,
        later: bool = False,
    ) -> tuple[list[Any], Call | None]:
        """Run off the tape. If gradients are `wanted`, also give the call that can find them."""
        if kind is None:
            kind = type(arrays[0])
        if device is None:
            device = arrays[0]._device if arrays else kind._device
        gpu = gpu_of(device) if gpus else None
        signature = (
            training,
            learning,
            MODE.numpy_shape,
            wanted,
            len(scalars),
            gpu,
            *[x._spec for x in arrays],
        )
        last, variant = self._last
        if signature != last:  # Comparing is quicker than hashing, if there are many arrays.
            variant = self._variants.get(signature)
            self._last = signature, variant
        if variant is None or (variant.cost and variant.family.is_hot(variant)):
            with collection_paused():
                variant = self._specialise(signature, variant)
            self._last = signature, variant

        if (
            later
            and variant.fusable
            and into is None
            and not pending_failures
            and not _exposed(arrays)
        ):
            output = _new(kind)
            output._spec, output._device = variant.results[0], device
            Deferred(self, arrays, scalars, training, output)
            return [output], None

        values = [x._data for x in arrays]
        if gpus and variant.executable.gpu is None:
            values = [resident(data, None) for data in values]
        if scalars:
            values.append(np.array(scalars, np.float64))
        if variant.random:
            values.append(next_key(device) if key is None else key)
        executable, targets, buffers, in_place = variant.executable, None, None, False
        if into is not None or variant.updated:
            targets = _targets(variant, arrays, into)
            if executable.overwritable is not None and wanted is None:
                in_place = variant.in_place and not gpus and _are_apart(arrays)
                buffers = (
                    [x._write() for x in targets] if in_place else _claim(targets, arrays, variant)
                )

        failure = inherited_failure(arrays) if pending_failures else None
        if failure is None:
            try:
                prepared = None
                if executable.prepares is not None:
                    prepared = self._prepare(executable, arrays, values)
                results, frame = executable.forward(values, buffers, prepared)
            except OutOfMemoryError:
                raise
            except MXNetError as error:
                failure = Failure(error)
        if failure is not None:
            results, frame = [failed_values(spec) for spec in variant.results], None
        elif in_place:
            return [], None

        outputs = []
        for data, spec in zip(results, variant.results):
            output = _new(kind)
            output._data = data if gpu is None else resident(data, gpu)
            output._spec, output._device = spec, device
            outputs.append(output)
        call = None
        if wanted is not None:
            call = Call(self, variant, signature, values, frame, failure)
            call.watch([*arrays, *outputs[: variant.visible]], len(arrays))
        if targets is not None:
            _deliver(outputs, targets, call is not None, failure is not None)
        if failure is not None:
            for output in outputs:
                output._own_storage().failure = failure
        return outputs[: variant.visible] if variant.updated else outputs, call

    @property
    def has_plan(self) -> bool:
        return any(family.has_plan for family in list(self._families.values()))

    def result_specs(self, specs: Sequence[Spec], scalars: int = 0) -> list[Spec]:
        """The specs of the results, with nothing run."""
        traced = trace(
            self.body, Setting(False, False, MODE.numpy_shape, None, scalars), specs, frozenset()
        )
        outputs = traced.program.outputs
        return [output.spec for output in outputs[: len(outputs) - len(traced.updated)]]

    def _specialise(self, signature: tuple[Any, ...], interpreted: Variant | None) -> Variant:
        setting, gpu, specs = Setting(*signature[:5]), signature[5], signature[6:]
        if interpreted is not None:
            interpreted.cost = 0
            variant = interpreted.family.compile(specs) or interpreted
        else:
            kin = setting, gpu, *[(len(shape), dtype) for shape, dtype in specs]
            family = self._families.get(kin)
            if family is None:
                family = Family(
                    partial(trace, self.body, setting, stable=self.stable),
                    specs,
                    gpu,
                    self.patience,
                )
            variant = family.variant(specs)
            remember(self._families, kin, family, _MOST_VARIANTS)
        return remember(self._variants, signature, variant, _MOST_VARIANTS)

    def _prepare(self, executable: Any, arrays: Sequence[Array], values: list[np.ndarray]) -> Any:
        """What the plan derives from the stable inputs alone: folded and packed weights."""
        stamps = [
            storage.version
            if (storage := x._storage) and not (storage.shared or x._pattern)
            else x._stamp()
            for x in map(arrays.__getitem__, executable.prepares)
        ]
        known, prepared = self._prepared.get(executable.preparation, (None, None))
        if known != stamps:
            self._prepared.pop(executable.preparation, None)
            del prepared  # Its memory can hold the new values.
            prepared = executable.prepare(values)
            remember(self._prepared, executable.preparation, (stamps, prepared), _MOST_PREPARED)
        return prepared

    def pullback(self, wanted: tuple[bool, ...], heads: int) -> Function:
        """The function from the arrays and `heads` output gradients to the wanted gradients."""

        def body(*tensors: Tensor) -> list[Tensor]:
            arrays, rest = tensors[: len(wanted)], tensors[len(wanted) :]
            outputs = self.body(*arrays, *rest[heads:])
            P.current_trace().updates.clear()
            return gradients(outputs, rest[:heads], [x for x, w in zip(arrays, wanted) if w])

        return self._pullbacks.setdefault((wanted, heads), Function(body))


def _exposed(arrays: Sequence[Array]) -> bool:
    return any(x._pattern or (x._storage is not None and x._storage.exposed) for x in arrays)


def _targets(
    variant: Variant, arrays: Sequence[Array], into: Sequence[Array | None] | None
) -> list[Any]:
    """For each result, the existing array that receives it, if any."""
    if into is None:
        into = [None] * variant.visible
    elif len(into) != variant.visible:
        raise MXNetError(f"`out` has {len(into)} arrays, for {variant.visible} results")
    else:
        for target, spec in zip(into, variant.results):
            if target is not None and target._spec.shape != spec.shape:
                raise ShapeError(f"`out` has shape {target._spec.shape}, the result {spec.shape}")
    return [*into, *[arrays[number] for number in variant.updated]]


def _are_apart(arrays: Sequence[Array]) -> bool:
    return len({id(x._storage or x) for x in arrays if not x._pattern}) == len(arrays)


def _claim(
    targets: list[Array | None], arrays: Sequence[Array], variant: Variant
) -> list[Any] | None:
    """The memory of those targets that the plan can write without spoiling what it reads."""
    readers = {id(x._storage or x): number for number, x in enumerate(arrays)}
    if len(readers) < len(arrays):
        return None
    buffers: list[Any] = []
    for target, spec, harmless in zip(targets, variant.results, variant.executable.overwritable):
        if target is None or target._spec != spec or target._pattern:
            buffers.append(None)
            continue
        number = readers.get(id(target._storage or target))
        safe = number is None or (number in harmless and arrays[number] is target)
        if gpus and safe:
            safe = is_resident(target._data, variant.executable.gpu)
        buffers.append(target._write() if safe else None)
    return buffers


def _deliver(
    outputs: list[Array], targets: list[Array | None], recorded: bool, failed: bool
) -> None:
    """Move results to their targets. After a failure the targets keep their values."""
    for number, (output, target) in enumerate(zip(outputs, targets)):
        if target is not None:
            if (target._pattern or output._data is not target._data) and not failed:
                # The backward pass may read the result, so it must not be handed over.
                target._assign(
                    copied(output._data) if recorded and output._storage else output._data
                )
            outputs[number] = target
