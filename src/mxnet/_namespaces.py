"""How operators become the functions of `mx.nd` and `mx.sym`."""

import importlib
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any

from mxnet.base import _Null
from remx.errors import MXNetTypeError
from remx.operators import OPERATORS, Operator

NAMESPACES = ("op", "_internal", "contrib", "linalg", "random", "image", "sparse")
_NUMPY_FAMILIES = ("_np_", "_npi_", "_npx_")


class NotAnInputError(MXNetTypeError, AssertionError):
    """Something else stands where an array or a symbol must. MXNet asserts this."""


def public_names(operator_name: str) -> list[tuple[str, str]]:
    """The (namespace, name) pairs under which one name or alias of an operator is offered.

    The namespace '' is the top level of the package and its `op` module.
    """
    if operator_name.startswith(_NUMPY_FAMILIES):
        return []
    if not operator_name.startswith("_"):
        return [("", operator_name)]
    family, _, rest = operator_name[1:].partition("_")
    if family in ("contrib", "linalg", "image", "sparse") and rest:
        return [(family, rest)]
    if family == "random" and rest.endswith("_like"):
        return [(family, rest)]
    return [("_internal", operator_name)]


def numpy_modules(package_name: str, home: str) -> Callable[[str], Any]:
    """A package's `__getattr__`, which loads `np` and `npx` from `home` on first use."""

    def load(name: str) -> Any:
        module = {"np": "numpy", "npx": "numpy_extension"}.get(name, name)
        if module not in ("numpy", "numpy_extension"):
            raise AttributeError(f"module {package_name!r} has no attribute {name!r}")
        loaded = importlib.import_module(f"{home}.{module}")
        return vars(sys.modules[package_name]).setdefault(name, loaded)

    return load


def install(package_name: str, make: Callable[[Operator, str], Callable[..., Any]]) -> None:
    """Put `make(operator, alias)` into the modules of a front end, unless the name is taken."""
    modules = {name: importlib.import_module(f"{package_name}.{name}") for name in NAMESPACES}
    for alias, operator in OPERATORS.items():
        for namespace, name in public_names(alias):
            function: Any = make(operator, alias)
            home = modules[namespace or "op"]
            function.__name__ = function.__qualname__ = name
            function.__module__, function.__doc__ = home.__name__, operator.doc
            function.__wrapped__ = _Described(operator)
            vars(home).setdefault(name, function)
            if not namespace:
                vars(sys.modules[package_name]).setdefault(name, function)


class _Described:
    """Gives `inspect.signature` an operator's signature, which is slow to find, on demand."""

    def __init__(self, operator: Operator) -> None:
        self.operator = operator

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.operator(*args, **kwargs)

    @property
    def __signature__(self) -> inspect.Signature:
        schema, Parameter = self.operator.schema, inspect.Parameter
        kind: Any = Parameter.POSITIONAL_OR_KEYWORD
        parameters = [Parameter(slot.name, kind, default=None) for slot in schema.inputs]
        if schema.variadic:
            parameters.append(Parameter(schema.variadic.name, Parameter.VAR_POSITIONAL))
            kind = Parameter.KEYWORD_ONLY
        for name, slot in schema.attributes.items():
            if not name.startswith("_"):
                default = _Null if slot.default is Parameter.empty else slot.default
                parameters.append(Parameter(name, kind, default=default))
        for name in ("out", "name"):
            if name not in schema.attributes:
                parameters.append(Parameter(name, Parameter.KEYWORD_ONLY, default=None))
        return inspect.Signature([*parameters, Parameter("kwargs", Parameter.VAR_KEYWORD)])


@cache
def _parameters(operator: Operator) -> tuple[list[str], list[str] | None]:
    """The names of the inputs, and of the attributes unless any number of inputs may follow."""
    schema = operator.schema
    attributes = [name for name in schema.attributes if not name.startswith("_")]
    return [slot.name for slot in schema.inputs], None if schema.variadic else attributes


def split_arguments(
    operator: Operator,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    is_input: Callable[[Any], bool],
) -> tuple[list[Any], dict[str, Any], dict[str, Any]]:
    """Sort a call into its leading inputs, its other inputs by name, and its attributes.

    Inputs that are None and attributes that are `_Null` are left out.
    """
    input_names, attribute_names = _parameters(operator)
    inputs: list[Any] = []
    named: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    fixed = len(input_names)
    for position, value in enumerate(args):
        if position >= fixed and attribute_names is not None:
            if position - fixed >= len(attribute_names) or is_input(value):
                raise MXNetTypeError(
                    f"{operator.name}: positional argument {position + 1} is unexpected; "
                    f"the arguments are: {', '.join([*input_names, *attribute_names])}"
                )
            if value is not _Null:
                attributes[attribute_names[position - fixed]] = value
        elif is_input(value):
            if position == len(inputs) or position >= fixed:
                inputs.append(value)
            else:
                named[input_names[position]] = value
        elif value is not None:
            raise _not_an_input(
                operator, input_names[position] if position < fixed else position + 1, value
            )
    for name, value in kwargs.items():
        if name in input_names:
            if value is None:
                continue
            if name in named or input_names.index(name) < len(inputs):
                raise MXNetTypeError(f"{operator.name}: input {name!r} is given twice")
            if not is_input(value):
                raise _not_an_input(operator, name, value)
            named[name] = value
        elif name in attributes:
            raise MXNetTypeError(f"{operator.name}: argument {name!r} is given twice")
        elif value is not _Null:
            (named if is_input(value) else attributes)[name] = value
    return inputs, named, attributes


def _not_an_input(operator: Operator, name: str | int, value: Any) -> Exception:
    kind = type(value)
    return NotAnInputError(
        f"{operator.name}: input {name!r} must be an NDArray for mx.nd, or a Symbol for mx.sym, "
        f"not {kind.__module__}.{kind.__qualname__}"
    )
