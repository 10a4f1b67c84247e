"""The table of ONNX's operators. As with our own, each is a function whose signature is its schema.

Positional parameters are inputs, and keywords are attributes. An input whose name is in the
operator's `known` is needed while tracing, and arrives as a list or a number; older operator sets
give it as an attribute. A parameter `opset` or `outputs` gets the version or the number of results.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeVar

from remx.errors import MXNetValueError
from remx.operators.onnx.known import known_value
from remx.primitives import Tensor

F = TypeVar("F", bound=Callable[..., Any])
DEFINITIONS: dict[str, Definition] = {}


class Definition:
    def __init__(self, body: Callable[..., Any], known: Sequence[str]) -> None:
        self.body, self.known = body, known

    @cached_property
    def _parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.body).parameters

    @cached_property
    def known_positions(self) -> set[int]:
        return {number for number, name in enumerate(self._parameters) if name in self.known}

    def check(self, attributes: Mapping[str, Any]) -> None:
        if unknown := attributes.keys() - self._parameters.keys():
            raise MXNetValueError(f"the attribute {min(unknown)!r} is not supported")

    def __call__(
        self,
        inputs: Sequence[Tensor | None],
        attributes: Mapping[str, Any],
        opset: int,
        outputs: int,
    ) -> Sequence[Tensor]:
        self.check(attributes)
        given = [
            known_value(x).tolist() if x is not None and number in self.known_positions else x
            for number, x in enumerate(inputs)
        ]
        context = {"opset": opset, "outputs": outputs}
        context = {name: value for name, value in context.items() if name in self._parameters}
        results = self.body(*given, **attributes, **context)
        results = [results] if isinstance(results, Tensor) else results
        if len(results) < outputs:
            raise MXNetValueError(f"only its first {len(results)} outputs are supported")
        return results[:outputs]


def defines(*op_types: str, known: Sequence[str] = ()) -> Callable[[F], F]:
    def register(body: F) -> F:
        DEFINITIONS.update(dict.fromkeys(op_types, Definition(body, known)))
        return body

    return register


def choice(name: str, value: Any, options: Mapping[Any, Any]) -> Any:
    if value not in options:
        raise MXNetValueError(f"{name} {value!r} is not supported")
    return options[value]
