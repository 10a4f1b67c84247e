"""Reading an operator's inputs and attributes off the signature of its function."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from remx.operators.attributes import Parser, is_run_time, parser_for
from remx.primitives import Tensor

Attributes = Mapping[str, Any]
REQUIRED: Any = inspect.Parameter.empty


@dataclass(frozen=True)
class When:
    """An input that exists only for some values of the attributes. If absent it is None."""

    holds: Callable[[Attributes], Any]


def If(name: str) -> When:
    return When(lambda attributes: attributes[name])


def Unless(name: str) -> When:
    return When(lambda attributes: not attributes[name])


@dataclass(frozen=True)
class Init:
    """The `__init__` attribute that a variable gets by feeding this input of a symbol."""

    text: str


class Mutable:
    """An input that the operator updates with `P.update`: a symbol's auxiliary state."""


class OwnDType:
    """An input whose dtype need not be that of the others, such as indices."""


State = Annotated[Tensor, Mutable]
Indices = Annotated[Tensor, OwnDType]


@dataclass(frozen=True)
class InputSlot:
    name: str
    when: When | None = None
    optional: bool = False  # The caller may leave it out, whatever the attributes.
    mutable: bool = False
    own_dtype: bool = False
    init: str | None = None


@dataclass(frozen=True)
class AttributeSlot:
    name: str
    annotation: Any
    default: Any
    parse: Parser
    run_time: bool


class Schema:
    """Positional parameters are inputs, `*args` any number of them, and keywords attributes."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.inputs: list[InputSlot] = []
        self.variadic: InputSlot | None = None
        self.attributes: dict[str, AttributeSlot] = {}
        self.open = False  # Takes any further attribute, as text.
        annotations = get_type_hints(function, include_extras=True)
        for name, parameter in inspect.signature(function).parameters.items():
            annotation = annotations[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                self.open = True
            elif parameter.kind is parameter.KEYWORD_ONLY:
                self.attributes[name] = AttributeSlot(
                    name,
                    annotation,
                    parameter.default,
                    parser_for(annotation),
                    is_run_time(annotation),
                )
            elif parameter.kind is parameter.VAR_POSITIONAL:
                self.variadic = _input_slot(name, annotation, False)
            else:
                self.inputs.append(_input_slot(name, annotation, parameter.default is None))


def _input_slot(name: str, annotation: Any, has_default: bool) -> InputSlot:
    marks = getattr(annotation, "__metadata__", ())
    when = next((mark for mark in marks if isinstance(mark, When)), None)
    init = next((mark.text for mark in marks if isinstance(mark, Init)), None)
    return InputSlot(
        name, when, has_default and not when, Mutable in marks, OwnDType in marks, init
    )
