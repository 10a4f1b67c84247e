"""Applying rewrite rules to a graph, while merging common subexpressions and dropping dead code."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from remx.graph import topological_order
from remx.graph.node import made_for
from remx.primitives import Tensor

type Rule = Callable[[Tensor], Tensor | None]


class Rules:
    """Rules by the type of primitive that they match. Use an instance as their decorator."""

    def __init__(self, *inherited: Rules) -> None:
        self._rules: list[tuple[tuple[type, ...], Rule]] = [r for s in inherited for r in s._rules]
        self._by_type: dict[type, list[Rule]] = {}

    def __call__(self, *types: type) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            self._rules.append((types, rule))
            self._by_type.clear()
            return rule

        return register

    def matching(self, kind: type) -> list[Rule]:
        if kind not in self._by_type:
            self._by_type[kind] = [rule for types, rule in self._rules if issubclass(kind, types)]
        return self._by_type[kind]


def with_inputs(node: Tensor, inputs: tuple[Tensor, ...]) -> Tensor:
    """The node on other inputs of the same specs."""
    if inputs == node.inputs:
        return node
    copy = object.__new__(Tensor)
    copy.primitive, copy.inputs, copy.spec = node.primitive, inputs, node.spec
    copy.origin = node.origin
    return copy


class Rewriter:
    """Rewrites graphs until no rule applies. A rule sees a node whose inputs are final."""

    def __init__(self, rules: Rules, inputs: Iterable[Tensor]) -> None:
        self._rules = rules
        self._final: dict[Tensor, Tensor] = {x: x for x in inputs}
        self._merged: dict[tuple[Any, ...], Tensor] = {}

    def __call__(self, roots: Sequence[Tensor]) -> list[Tensor]:
        final = self._final
        for node in topological_order(roots, final):
            inputs = tuple([final[x] for x in node.inputs])
            result = self._merged.get((node.primitive, inputs))
            if result is None:
                with made_for(node.origin):
                    result = self._apply(with_inputs(node, inputs))
                self._merged[node.primitive, inputs] = result
            final[node] = final[result] = result
        return [final[root] for root in roots]

    def _apply(self, node: Tensor) -> Tensor:
        for rule in self._rules.matching(type(node.primitive)):
            replacement = rule(node)
            if replacement is not None:
                assert replacement.dtype == node.dtype, f"{rule.__name__} changed a dtype"
                return self([replacement])[0]
        return node if type(node) is Tensor else Tensor(node.primitive, node.inputs)
