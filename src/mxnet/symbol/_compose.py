"""Making the nodes of a symbol: applying an operator, and plugging one graph into another."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mxnet.attribute import AttrScope
from mxnet.name import NameManager
from remx.errors import MXNetError, MXNetTypeError, MXNetValueError
from remx.formats.symbol_json import HIDDEN_ATTRS
from remx.operators import Operator
from remx.operators.attributes import to_text
from remx.operators.graph import Entry, OperatorNode, variables
from remx.operators.graph.node import substitute
from remx.operators.schema import InputSlot

_STORED_NAMES = {key: f"__{key}__" for key in HIDDEN_ATTRS}
ADAPTERS: list[Callable[[OperatorNode], None]] = []  # Each may put casts before a new node.


def stored_name(key: str) -> str:
    """`lr_mult` and the like are kept between double underscores."""
    return _STORED_NAMES.get(key, key)


def stored_attrs(attrs: Mapping[str, Any]) -> dict[str, str]:
    for key, value in attrs.items():
        if not isinstance(value, str):
            raise MXNetValueError(f"attribute {key!r} must be a string, not {value!r:.100}")
    return {stored_name(key): value for key, value in attrs.items()}


def shown_attrs(node: OperatorNode) -> dict[str, str]:
    """A node's attributes, with `__lr_mult__` and the like under their short names too."""
    attrs = node.attrs
    return attrs | {key: attrs[stored] for key, stored in _STORED_NAMES.items() if stored in attrs}


def apply_operator(
    operator: Operator,
    hint: str,
    inputs: Sequence[Entry],
    named: Mapping[str, Entry],
    attributes: Mapping[str, Any],
    name: str | None = None,
    attr: Mapping[str, str] | None = None,
    subgraphs: Sequence[Sequence[Entry]] = (),
) -> OperatorNode:
    """A new node under the current name and attribute scopes, with variables for absent inputs."""
    attrs = AttrScope._current.value.get(attr)
    for key, value in attributes.items():
        if value is not None or _takes_none(operator, key):
            attrs[key] = to_text(value)
    attrs = {stored_name(key): str(value) for key, value in attrs.items()}
    if operator.counted_by and (inputs or named):
        attrs.setdefault(operator.counted_by, str(len(inputs) + len(named)))
    name = NameManager._current.value.get(name, hint)
    node = OperatorNode(operator, name, attrs, subgraphs=subgraphs)
    connect(node, inputs, named)
    for adapt in ADAPTERS:
        adapt(node)
    return node


def connect(node: OperatorNode, inputs: Sequence[Entry], named: Mapping[str, Entry]) -> None:
    """Give a node its inputs. Those not given become variables that are named after it."""
    operator = node.operator
    assert operator is not None
    schema = operator.schema
    count = len(inputs) + len(named)
    slots = node.input_slots(len(schema.inputs) if named and not schema.variadic else count)
    names = [slot.name for slot in slots]
    given = dict(enumerate(inputs))
    with operator.blame(node.name):
        if len(inputs) > len(slots):
            problem = f"expected {len(slots)} inputs ({', '.join(names)}), got {len(inputs)}"
            raise MXNetTypeError(problem)
        for key, entry in named.items():
            if key in names:
                position = names.index(key)
            elif schema.variadic and count == 1 and slots:
                position = 0  # `data=x`, for an operator whose inputs are only numbered.
            else:
                raise MXNetTypeError(f"unknown input {key!r}; the inputs are: {', '.join(names)}")
            if position in given:
                raise MXNetTypeError(f"input {key!r} is given twice")
            given[position] = entry
    while slots and slots[-1].optional and len(slots) - 1 not in given:
        slots.pop()
    node.inputs = [given.get(number) or new_input(node, slot) for number, slot in enumerate(slots)]
    set_default_initializers(node, slots)


def new_input(node: OperatorNode, slot: InputSlot) -> Entry:
    """The variable for an input that was left out. It inherits `lr_mult` and all the rest."""
    name = f"{node.name}_{slot.name}" if node.name else slot.name
    return OperatorNode(None, name, node.attrs), 0


def set_default_initializers(node: OperatorNode, slots: Sequence[InputSlot]) -> None:
    for (source, _), slot in zip(node.inputs, slots):
        if slot.init is not None and source.operator is None:
            source.attrs.setdefault("__init__", slot.init)


def compose(
    entries: Sequence[Entry], inputs: Sequence[Entry], named: Mapping[str, Entry], name: str | None
) -> list[Entry]:
    """A copy of a graph, with its variables replaced in order or by name, and its head renamed."""
    if inputs and named:
        raise MXNetTypeError("pass the inputs of a symbol by position or by name, not both ways")
    head = entries[0][0]
    single = all(node is head for node, _ in entries)
    if single and head.operator and not head.inputs and (inputs or named):
        node = head.with_inputs(())  # A bare operator, as `_gen_atomic_symbol` gives.
        node.name = name or node.name
        connect(node, inputs, named)
        return [(node, number) for _, number in entries]
    free = variables(entries)
    names = [variable.name for variable in free]
    if len(inputs) > len(free):
        raise MXNetError(f"the symbol has the {len(free)} inputs {names}, got {len(inputs)}")
    if unknown := [key for key in named if key not in names]:
        raise MXNetError(f"the symbol has no input named {unknown[0]!r}; it has {names}")
    values = dict(zip(free, inputs)) | {x: named[x.name] for x in free if x.name in named}
    composed = substitute(entries, values)
    if name and single and head.operator:
        composed[0][0].name = name
    return composed


def _takes_none(operator: Operator, key: str) -> bool:
    """For other attributes None asks for the default, and MXNet could not load it."""
    slot = operator.schema.attributes.get(key)
    if slot is None:
        return operator.schema.open
    try:
        return slot.parse("None") is None and key not in ("dtype", "ctx")
    except ValueError:
        return False
