"""Choosing how an operator runs on the storage types that it meets, and differentiating that."""

import os
import warnings
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from remx.errors import MXNetError, ShapeError
from remx.graph import Spec
from remx.operators.registry import Operator
from remx.operators.schema import Attributes
from remx.operators.sparse.arrays import (
    assign,
    converted,
    dense,
    duplicate,
    sparse,
    storage_of,
    zeros,
)
from remx.operators.sparse.pattern import DENSE
from remx.runtime import MODE, Array, Function, Step
from remx.runtime.array import Storage, copied
from remx.runtime.caches import remember

Types = tuple[str, ...]
_MOST_SPECS = 256


class StorageFallbackWarning(UserWarning):
    """An operator has no sparse form for its inputs, and works on dense copies of them."""


class Work(NamedTuple):
    """One call of an operator. `specs` are those of its results."""

    function: Function
    attributes: Attributes
    scalars: Sequence[float]
    specs: Sequence[Spec]
    into: Sequence[Any] | None
    device: Any
    training: bool

    def apply(self, *values: np.ndarray) -> np.ndarray:
        """The dense operator, on stored values."""
        return self.function.run([*map(Array._adopt, values)], self.scalars)[0][0]._read()

    def pull_back(
        self, head: np.ndarray, values: Sequence[np.ndarray], wanted: tuple[bool, ...]
    ) -> list[np.ndarray]:
        """The dense operator's gradient for each wanted one of `values`."""
        _, call = self.function.run([*map(Array._adopt, values)], self.scalars, wanted=wanted)
        assert call is not None
        gradients = call.pull_back([Array._adopt(head)], [None] * sum(wanted), Array)
        return [gradient._read() for gradient in gradients]


class Method(NamedTuple):
    """How an operator runs for some storage types.

    Attributes:
        results: The storage type of each result.
        forward: `(work, *inputs)` gives an array or a list of them, of any storage type.
        backward: `(work, wanted, head, *inputs)` gives a new array for each wanted input. With
            several results, `head` is a list.
        gradients: From the storage type of the head to those of the inputs' gradients.

    The dense operator stands in where `forward` or `backward` is None, and with a warning where
    one of them gives NotImplemented.
    """

    results: Types
    forward: Callable[..., Any] | None = None
    backward: Callable[..., Any] | None = None
    gradients: Callable[[str], Types] | None = None


Rule = Callable[[Types, Attributes], Method | None]
RULES: dict[str, Rule] = {}  # By the operator's main name.
SOURCES: dict[str, Callable[[Attributes], Any]] = {}  # Whether a rule applies to dense inputs.


def rule(*names: str, source: Callable[[Attributes], Any] | None = None) -> Callable[[Rule], Rule]:
    """Decorate `choose(storage types, attributes)`, which gives None for the dense fallback."""

    def register(choose: Rule) -> Rule:
        RULES.update(dict.fromkeys(names, choose))
        if source is not None:
            SOURCES.update(dict.fromkeys(names, source))
        return choose

    return register


def is_source(operator: Operator, attributes: Attributes) -> bool:
    """Whether dense inputs may give a sparse result or gradient."""
    return operator.name in SOURCES and bool(SOURCES[operator.name](attributes))


def unavailable(*_: Any) -> Any:
    return NotImplemented


def method_for(operator: Operator, stypes: Types, attributes: Attributes) -> Method:
    choose = RULES.get(operator.name)
    method = None if choose is None else choose(stypes, attributes)
    return method or Method((DENSE,) * len(operator.output_names(attributes)), unavailable)


def warn_of_fallback(what: str, arrays: Sequence[Array]) -> None:
    stypes = [storage_of(x) for x in arrays]
    if set(stypes) != {DENSE} and os.environ.get("MXNET_STORAGE_FALLBACK_LOG_VERBOSE") != "0":
        warnings.warn(
            f"{what} has no sparse form for the storage types {stypes} with these arguments, so it "
            "works on dense copies. MXNET_STORAGE_FALLBACK_LOG_VERBOSE=0 silences this",
            StorageFallbackWarning,
            stacklevel=1,
        )


class SparseFunction(Function):
    """An operator's dense function, run by its rule.

    `attributes` gives the operator's attributes from the numbers that arrive at run time.
    """

    def __init__(
        self,
        function: Function,
        operator: Operator,
        attributes: Callable[[Sequence[float]], Mapping[str, Any]],
    ) -> None:
        super().__init__(function.body, origin=function.origin)
        self.dense, self.operator, self.attributes = function, operator, attributes
        self._specs: dict[tuple[Any, ...], list[Spec]] = {}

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
    ) -> tuple[list[Any], Any]:
        attributes, operator = self.attributes(scalars), self.operator
        device = arrays[0]._device if device is None else device
        specs = self._checked_specs(arrays, len(scalars), into)
        work = Work(self.dense, attributes, scalars, specs, into, device, training)
        call: Any = None
        try:
            method = method_for(operator, tuple(map(storage_of, arrays)), attributes)
            if wanted is not None and method.forward is not None:
                call = SparseCall(self, work, method, arrays, wanted)
            results = None if method.forward is None else method.forward(work, *arrays)
        except MXNetError:
            with operator.blame():
                raise
        if results is None or results is NotImplemented:
            if results is NotImplemented:
                warn_of_fallback(operator.name, arrays)
            results, call = self.dense.run(
                arrays, scalars, into, kind, device, training, learning, wanted, key
            )
        outputs = list(results) if isinstance(results, list) else [results]
        for number, (output, stype) in enumerate(zip(outputs, method.results)):
            target = None if into is None else into[number]
            if target is None:
                outputs[number] = converted(output, stype)
                outputs[number]._move(device)
            elif target is not output:
                assign(target, output, owned=True)
                outputs[number] = target
        return outputs, call

    def _checked_specs(
        self, arrays: Sequence[Array], scalars: int, into: Sequence[Array | None] | None
    ) -> list[Spec]:
        """The dense operator checks the shapes and dtypes, without running."""
        given = [x._spec for x in arrays]
        signature = MODE.numpy_shape, *given
        specs = self._specs.get(signature)
        if specs is None:
            specs = remember(self._specs, signature, self.result_specs(given, scalars), _MOST_SPECS)
        if into is not None and len(into) != len(specs):
            raise MXNetError(f"`out` has {len(into)} arrays, for {len(specs)} results")
        for target, spec in zip(into or (), specs):
            if target is not None and target._spec.shape != spec.shape:
                raise ShapeError(f"`out` has shape {target._spec.shape}, the result {spec.shape}")
        return specs


class SparseCall(Step):
    """One run by a rule. It keeps the inputs as they were."""

    def __init__(
        self,
        function: SparseFunction,
        work: Work,
        method: Method,
        arrays: Sequence[Array],
        wanted: tuple[bool, ...],
    ) -> None:
        super().__init__(work.specs)
        self.function, self.method, self.wanted = function, method, wanted
        self.work = work._replace(into=None)
        self.blocks: list[Array] = []  # The dense memory behind each of `arrays`.
        self.arrays = [self._kept(x) for x in arrays]

    def _kept(self, x: Any) -> Array:
        block = x if x._pattern is None else x._values
        if x._pattern is None:
            kept = own = dense(block._data, x._device)
        else:
            kept = sparse(x._pattern, block._data, x._device)
            own = kept._values
        storage = own._storage = block._own_storage()
        storage.add_reader(weakref.ref(self))
        self.blocks.append(own)
        if storage.exposed:
            self.preserve(storage)
        return kept

    def preserve(self, storage: Storage) -> None:
        for block in self.blocks:
            if block._storage is storage:
                block._data, block._storage = copied(block._data), None

    def release(self) -> None:
        super().release()
        self.arrays, self.blocks = [], []

    def pull_back(
        self, heads: Sequence[Array | None], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        backward, gradients = self.method.backward, None
        head = heads[0] if len(heads) == 1 else heads
        if backward is not None and head is not None:
            gradients = backward(self.work, self.wanted, head, *self.arrays)
        if gradients is NotImplemented:
            warn_of_fallback(f"The gradient of {self.function.operator.name}", self.arrays)
        if gradients is None or gradients is NotImplemented:
            return self._dense_call().pull_back(heads, into, kind)
        for number, (gradient, target) in enumerate(zip(gradients, into)):
            gradient._move(self.work.device)
            if target is not None:
                assign(target, gradient, owned=True)
                gradients[number] = target
        return gradients

    def pull_back_recorded(self, heads: Sequence[Array | None], kind: type[Array]) -> list[Any]:
        warn_of_fallback(f"The recorded gradient of {self.function.operator.name}", self.arrays)
        call = self._dense_call()
        call.sources = self.sources
        return call.pull_back_recorded(heads, kind)

    def _dense_call(self) -> Any:
        return self.work.function.run(self.arrays, self.work.scalars, wanted=self.wanted)[1]


class Copies(Function):
    """Copies arrays of any storage type, and hands their gradients back as they come."""

    def __init__(self) -> None:
        super().__init__(lambda *tensors: tensors)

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
    ) -> tuple[list[Any], Any]:
        outputs = []
        for x, target in zip(arrays, into or [None] * len(arrays), strict=True):
            if target is not None and target._spec.shape != x._spec.shape:
                raise ShapeError(f"`out` has shape {target._spec.shape}, not {x._spec.shape}")
            if x._pattern is None:
                target = _copy.run((x,), (), (target,), kind, device)[0][0]
            elif target is None:
                target = duplicate(x)
                target._device = x._device if device is None else device
            else:
                assign(target, x)
            outputs.append(target)
        return outputs, None if wanted is None else _Copied([x._spec for x in arrays], wanted)


class _Copied(Step):
    def __init__(self, results: Sequence[Spec], wanted: tuple[bool, ...]) -> None:
        super().__init__(results)
        self.wanted = wanted

    def pull_back(
        self, heads: Sequence[Array | None], into: Sequence[Array | None], kind: type[Array]
    ) -> list[Any]:
        return COPIES.run(self.pull_back_recorded(heads, kind), into=into, kind=kind)[0]

    def pull_back_recorded(self, heads: Sequence[Array | None], kind: type[Array]) -> list[Any]:
        return [
            kind._adopt(zeros(*spec)) if head is None else head
            for head, spec, wanted in zip(heads, self.results, self.wanted)
            if wanted
        ]


_copy = Function(lambda x: (x,))
COPIES = Copies()
