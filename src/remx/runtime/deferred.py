"""Eager operators that wait until a value is read, so that a chain of them can run as one kernel.

MXNet's arrays are asynchronous by contract, so no program can tell. A chain runs one operator at
a time when it is first met, and is compiled whole if it recurs.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.primitives import Tensor
from remx.runtime.array import Array, Storage, waiting
from remx.runtime.caches import remember
from remx.runtime.mode import MODE

_LONGEST_CHAIN = 48
_MOST_CHAINS = 512
_chains: dict[tuple[Any, ...], Any] = {}
_new = object.__new__


class _Operand(Array):
    """The values that an array had at the call, whatever becomes of that array."""

    @classmethod
    def of(cls, array: Array) -> _Operand:
        operand = _new(cls)
        operand._spec, operand._promise, operand._device = (
            array._spec,
            array._promise,
            array._device,
        )
        if array._promise is None:
            operand._data = array._data
        return operand


class Deferred:
    """A call of a function, which becomes the promise behind the array `result`."""

    __slots__ = (
        "__weakref__", "_results", "array", "function", "length", "mode", "operands", "scalars",
    )  # fmt: skip

    def __init__(
        self,
        function: Any,
        arrays: Sequence[Array],
        scalars: Sequence[float],
        training: bool,
        result: Array,
    ) -> None:
        self.function, self.scalars, self.array = function, tuple(scalars), weakref.ref(result)
        self.mode = mode = training, MODE.numpy_shape
        self._results: list[np.ndarray] = []
        self.length = 1
        reference = weakref.ref(self)
        for x in arrays:
            earlier = x._promise
            if earlier is not None and earlier.result is None:
                if earlier.mode == mode and self.length + earlier.length <= _LONGEST_CHAIN:
                    self.length += earlier.length
                else:
                    earlier.run()
            x._own_storage().add_reader(reference)
        self.operands = [_Operand.of(x) for x in arrays]
        result._promise = waiting[id(self)] = self

    @property
    def result(self) -> np.ndarray | None:
        return self._results[0] if self._results else None

    @property
    def alive(self) -> bool:
        return self.result is None

    def preserve(self, storage: Storage) -> None:
        self.run()

    def run(self) -> np.ndarray:
        if self.result is None:
            before, MODE.numpy_shape = MODE.numpy_shape, self.mode[1]
            try:
                _run_chain(self)
            finally:
                MODE.numpy_shape = before
        assert self.result is not None
        return self.result

    def settle(self, result: Array) -> None:
        """Two threads may both run a chain; the first result stands."""
        self._results.append(result._data)
        self.operands = []
        waiting.pop(id(self), None)


def _gather(call: Deferred | None, chain: dict[Deferred, list[_Operand]]) -> None:
    """Add the calls that are yet to run, each after those that it needs. Chains are short."""
    if call is not None and call not in chain:
        operands = call.operands  # Read first: it is cleared once there is a result.
        if call.result is None:
            for operand in operands:
                _gather(operand._promise, chain)
            chain[call] = operands


def _run_chain(last: Deferred) -> None:
    operands: dict[Deferred, list[_Operand]] = {}
    _gather(last, operands)
    chain = list(operands)
    training = last.mode[0]
    if len(chain) > 1:
        places = {call: -1 - number for number, call in enumerate(chain)}
        arrays: dict[int, tuple[int, Array]] = {}

        def place(x: Array) -> int:
            return places.get(x._promise) or arrays.setdefault(id(x._data), (len(arrays), x))[0]

        links = tuple(
            (call.function, len(call.scalars), *map(place, operands[call])) for call in chain
        )
        # Only results that someone still holds go to memory.
        kept = tuple(
            n for n, call in enumerate(chain) if call is chain[-1] or call.array() is not None
        )
        fused = _chains.get((links, kept))
        if fused is not None:
            scalars = [number for call in chain for number in call.scalars]
            results = fused.run([x for _, x in arrays.values()], scalars, training=training)[0]
            for number, result in zip(kept, results):
                chain[number].settle(result)
            return
        fused = type(last.function)(_composed(links, kept, len(arrays)))
        remember(_chains, (links, kept), fused, _MOST_CHAINS)
        places.clear()
        arrays.clear()
    chain.reverse()
    while chain:  # Letting go of each call frees the results that only the chain held.
        call = chain.pop()
        call.settle(call.function.run(operands.pop(call), call.scalars, training=training)[0][0])


def _composed(links: tuple[tuple[Any, ...], ...], kept: tuple[int, ...], count: int) -> Any:
    def body(*tensors: Tensor) -> list[Tensor]:
        results: list[Tensor] = []
        start = count
        for function, scalars, *places in links:
            operands = [tensors[place] if place >= 0 else results[-1 - place] for place in places]
            results += function.body(*operands, *tensors[start : start + scalars])
            start += scalars
        return [results[number] for number in kept]

    return body
