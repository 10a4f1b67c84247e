"""The first tier: primitives evaluated one by one with NumPy."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any

import numpy as np

from remx.graph import Kind, Program, topological_order
from remx.primitives import Elementwise, Tensor
from remx.primitives.views import Reshape
from remx.runtime.mode import MODE

_FRESH = (Kind.ELEMENTWISE, Kind.REDUCE, Kind.ASSEMBLE)  # These never return their operands.
_Instruction = tuple[Callable[..., Any], Callable[[list[Any]], Sequence[Any]], int, list[int]]


class _Pass:
    """The instructions of the forward or the backward pass."""

    def __init__(self, nodes: list[Tensor], results: Sequence[Tensor], slots: dict[Tensor, int]):
        self.instructions: list[_Instruction] = []
        self.origins = [node.origin for node in nodes]
        self.has_opaque = any(node.primitive.kind is Kind.OPAQUE for node in nodes)
        for node in nodes:
            primitive, operands = node.primitive, [slots[x] for x in node.inputs]
            evaluate = primitive.function if type(primitive) is Elementwise else primitive.evaluate
            first = operands[0] if operands else 0
            span = slice(first, first + len(operands))
            fetch = itemgetter(*operands) if len(operands) > 1 else itemgetter(span)
            self.instructions.append((evaluate, fetch, slots[node], []))
        fresh = {node for node in nodes if node.primitive.kind in _FRESH and node.inputs}
        self.results: list[tuple[Any, ...]] = []
        for node in results:
            source = node.inputs[0] if type(node.primitive) is Reshape else node
            self.results.append((slots[node], source in fresh, *node.spec))
            fresh.discard(source)

    def run(self, values: list[Any]) -> list[np.ndarray]:
        if not self.has_opaque:
            return MODE.quietly(self._run, values)
        with np.errstate(all="ignore"):  # An opaque primitive may call back into the runtime.
            return self._run(values)

    def _run(self, values: list[Any]) -> list[np.ndarray]:
        for evaluate, fetch, slot, dead in self.instructions:
            values[slot] = evaluate(*fetch(values))
            for slot in dead:
                values[slot] = None
        results = []
        for slot, fresh, shape, dtype in self.results:
            result = (
                np.asarray(values[slot], dtype, "C")
                if fresh
                else np.array(values[slot], dtype, order="C")
            )
            results.append(result if result.shape == shape else result.reshape(shape))
        return results


class Interpreter:
    """Runs a program of fixed sizes. It shares its methods with a compiled plan."""

    overwritable = None  # Results are never written straight to their destination.
    gpu = None
    prepares = None  # Nothing is computed ahead.

    def __init__(self, program: Program) -> None:
        given = [*program.inputs, *program.heads]
        slots = {node: slot for slot, node in enumerate(given)}
        self._initial: list[Any] = [None] * len(given)
        self._inputs, self._given = len(program.inputs), len(given)
        passes, computed = [], []
        for results in (program.outputs, program.gradients):
            nodes = []
            for node in topological_order(results, slots):
                slots[node] = len(slots)
                is_number = node.primitive.kind is Kind.ELEMENTWISE and not node.inputs
                self._initial.append(node.primitive.evaluate() if is_number else None)
                if not is_number:
                    nodes.append(node)
            passes.append(_Pass(nodes, results, slots))
            computed += nodes
        self._forward, self._backward = passes

        needed = {*program.outputs, *program.gradients}
        instructions = [*self._forward.instructions, *self._backward.instructions]
        for node, (*_, dead) in zip(computed[::-1], instructions[::-1]):
            if len(computed) > 2:
                dead.extend(slots[x] for x in node.inputs if x not in needed)
            needed.update(node.inputs)

    def forward(
        self, inputs: list[np.ndarray], into: Any = None, prepared: Any = None
    ) -> tuple[list[np.ndarray], Any]:
        """Give the outputs, and a frame that one backward pass may use up."""
        values = inputs + self._initial[self._inputs :]
        return self._forward.run(values), values

    def backward(self, frame: Any, heads: list[np.ndarray], into: Any = None) -> list[np.ndarray]:
        frame[self._inputs : self._given] = heads
        return self._backward.run(frame)
