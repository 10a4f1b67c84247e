"""What follows from the stable inputs alone, and folding BatchNorm into the weights."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import Any

import remx.primitives as P
from remx.compiler.rewriting import Rewriter, Rules, with_inputs
from remx.graph import Kind, Size, topological_order
from remx.primitives import Elementwise, Tensor
from remx.primitives.convolution import Convolve


def _is_symbolic(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_is_symbolic, value))
    if is_dataclass(value):
        return any(_is_symbolic(getattr(value, field.name)) for field in fields(value))
    return type(value) is Size


class Stability:
    """Tells which nodes keep their value while the stable inputs do, whatever the sizes."""

    def __init__(self, stable: Iterable[Tensor], symbolic: bool) -> None:
        self._symbolic = symbolic
        self._fixed = {x: not (symbolic and _is_symbolic(x.spec)) for x in stable}
        self._derived = set(self._fixed)

    def is_fixed(self, root: Tensor) -> bool:
        for node in () if root in self._fixed else topological_order([root], self._fixed):
            primitive = node.primitive
            # An opaque primitive may have effects, or fail: it runs with each call.
            varies = primitive.kind is Kind.INPUT or (primitive.kind is Kind.OPAQUE and node.inputs)
            self._fixed[node] = (
                not varies
                and all(self._fixed[x] for x in node.inputs)
                and not (self._symbolic and _is_symbolic((primitive, node.spec)))
            )
            if not self._derived.isdisjoint(node.inputs):
                self._derived.add(node)
        return self._fixed[root]

    def is_prepared(self, node: Tensor) -> bool:
        """Whether it is worth computing ahead: fixed, and more than a constant."""
        return self.is_fixed(node) and node in self._derived


def fold_scales(
    outputs: Sequence[Tensor], inputs: Sequence[Tensor], stability: Stability
) -> list[Tensor]:
    """Move a fixed factor for each channel from a convolution's result to its weight and bias."""
    order = topological_order(outputs)
    uses = Counter([*outputs, *(x for node in order for x in node.inputs)])
    shared_weights = {
        node.inputs[1] for node in order if type(node.primitive) is Convolve and uses[node] > 1
    } | {
        node.inputs[0].inputs[1]
        for node in order
        if node.primitive is P.add and type(node.inputs[0].primitive) is Convolve and uses[node] > 1
    }
    rules = Rules()

    def is_per_channel(x: Tensor, like: Tensor) -> bool:
        channels = (1, like.shape[1], *[1] * (like.ndim - 2))
        return P.same_shape(x.shape, channels) and stability.is_fixed(x)

    @rules(Elementwise)
    def fold(node: Tensor) -> Tensor | None:
        if node.primitive not in (P.multiply, P.add) or node.ndim < 3:
            return None
        (x, factor), bias = node.inputs, None
        if x.primitive is P.add and is_per_channel(x.inputs[1], node):
            x, bias = x.inputs
        if type(x.primitive) is not Convolve or not is_per_channel(factor, node):
            return None
        image, weight = x.inputs
        if weight in shared_weights or not stability.is_fixed(weight) or x.dtype.itemsize < 4:
            return None
        if node.primitive is P.add:
            return None if bias is None else x + (bias + factor)
        scaled = with_inputs(x, (image, weight * P.along(factor, 0, weight.ndim)))
        return scaled if bias is None else scaled + bias * factor

    return Rewriter(rules, inputs)(outputs)
