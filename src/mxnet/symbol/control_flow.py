"""Loops and branches as nodes that hold their bodies as subgraphs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from mxnet._control_flow import as_arguments, check_count, check_iterations, flatten, nest_like
from mxnet.attribute import AttrScope
from mxnet.name import NameManager
from mxnet.symbol import op
from mxnet.symbol.symbol import Symbol
from remx.errors import MXNetValueError
from remx.operators import find
from remx.operators.attributes import to_text
from remx.operators.graph import Entry, OperatorNode, variables
from remx.operators.graph.node import output_name, topological_order

_TAG = "__subgraph_name__"


class UnusedVariableError(MXNetValueError, AssertionError):
    """A loop's body ignores one of its variables. MXNet asserts this."""


class _Body:
    """A subgraph being written. The operators applied inside its `scope` belong to it."""

    def __init__(self, name: str) -> None:
        self.tag = f"{name}{AttrScope._subgraph_names[name]}"
        AttrScope._subgraph_names[name] += 1
        self.scope = AttrScope(**{_TAG: self.tag})
        self.outputs: list[Entry] = []
        self.variables: list[OperatorNode] = []
        self.outer: dict[OperatorNode, Entry] = {}  # What each variable stands for.
        self.parameters: list[OperatorNode] = []
        self._names: set[str] = set()

    def declare(self, values: Iterable[Symbol]) -> list[Symbol]:
        """Variables for values that change from step to step, and start from those given."""
        made = []
        for entry in (value._only_entry() for value in values):
            made.append(self._variable(f"{entry[0].name}-{entry[1]}", {_TAG: self.tag}, entry))
        self.parameters += made
        return [Symbol([(node, 0)]) for node in made]

    def close(self, results: Iterable[Symbol]) -> None:
        """Cut the results loose from the graph around them."""
        heads: list[Entry] = []
        with self.scope:
            for result in results:
                # MXNet runs only subgraphs in which each output is computed, and computed once.
                entry = result._only_entry()
                is_own = self._owns(entry[0]) and entry not in heads
                heads.append(entry if is_own else op.identity(result)._only_entry())
        inside: dict[Entry, Entry] = {(node, 0): (node, 0) for node in self.parameters}

        def within(entry: Entry) -> Entry:
            if entry not in inside:
                attrs = entry[0].attrs if entry[0].operator is None else {}
                inside[entry] = self._variable(output_name(entry), attrs, entry), 0
            return inside[entry]

        for node in filter(self._owns, topological_order(heads)):
            copy = node.with_inputs(map(within, node.inputs))
            inside.update(zip(node.outputs(), copy.outputs()))
        self.outputs = [inside[entry] for entry in heads]
        self.variables = variables(self.outputs)

    def places(self, parameters: Iterable[Symbol], what: str) -> list[int]:
        """Where the parameters are among the variables. Symbol files cannot hold an unused one."""
        nodes = [x._only_entry()[0] for x in parameters]
        for number, node in enumerate(nodes):
            if node not in self.variables:
                raise UnusedVariableError(f"the body of the loop must use {what} {number}")
        return [self.variables.index(node) for node in nodes]

    def _owns(self, node: OperatorNode) -> bool:
        return node.operator is not None and node.attrs.get(_TAG) == self.tag

    def _variable(self, name: str, attrs: dict[str, str], outer: Entry) -> OperatorNode:
        while name in self._names:
            name += "_"
        self._names.add(name)
        node = OperatorNode(None, name, attrs)
        self.outer[node] = outer
        return node


def _apply(
    operator: str, inputs: Sequence[Entry], bodies: Sequence[_Body], **attributes: Any
) -> list[Symbol]:
    attributes |= {"num_args": len(inputs) + len(bodies), "num_outputs": len(bodies[-1].outputs)}
    attrs = AttrScope.current.get({key: to_text(value) for key, value in attributes.items()})
    name = NameManager.current.get(None, operator)
    node = OperatorNode(find(operator), name, attrs, inputs, [body.outputs for body in bodies])
    return [Symbol([entry]) for entry in node.outputs()]


def _shared_inputs(bodies: Sequence[_Body]) -> tuple[list[Entry], list[list[int]]]:
    """The inputs of a node with several bodies, and which of them each body takes.

    A loop variable is an input of its own, even if its first value is also used as it is.
    """
    positions: dict[Any, int] = {}
    inputs: list[Entry] = []
    taken = []
    for body in bodies:
        keys = [
            body.parameters.index(x) if x in body.parameters else body.outer[x]
            for x in body.variables
        ]
        for key, x in zip(keys, body.variables):
            if key not in positions:
                positions[key] = len(inputs)
                inputs.append(body.outer[x])
        taken.append([positions[key] for key in keys])
    return inputs, taken


def _ungrouped(nested: Any) -> Any:
    """Nested lists in which a symbol of several outputs has become a list of them."""
    if isinstance(nested, list | tuple) or (isinstance(nested, Symbol) and len(nested) > 1):
        return [_ungrouped(item) for item in nested]
    return nested


def foreach(
    body: Callable[[Any, Any], tuple[Any, Any]], data: Any, init_states: Any, name: str = "foreach"
) -> tuple[Any, Any]:
    """Loop `outputs, states = body(slices, states)` along the first axis of `data`.

    Data, states and outputs are each a symbol or nested lists of them. `body` is called once, and
    must use every slice and state. Returns the outputs of all steps, stacked, and the last states.
    """
    graph, data, init_states = _Body(name), _ungrouped(data), _ungrouped(init_states)
    slices = graph.declare(flatten(data, Symbol, "data"))
    states = graph.declare(flatten(init_states, Symbol, "init_states"))
    if not slices:
        raise MXNetValueError("data holds no symbol")
    with graph.scope:
        outputs, new = _ungrouped(body(nest_like(data, slices), nest_like(init_states, states)))
    values, updated = flatten(outputs, Symbol, "the outputs"), flatten(new, Symbol, "the states")
    check_count("new states", len(updated), len(states))
    graph.close([*values, *updated])

    data_places, state_places = graph.places(slices, "sequence"), graph.places(states, "state")
    others = [place for place, x in enumerate(graph.variables) if x not in graph.parameters]
    results = _apply(
        "_foreach",
        [graph.outer[graph.variables[place]] for place in (*data_places, *state_places, *others)],
        [graph],
        in_data_locs=data_places,
        in_state_locs=state_places,
        remain_locs=others,
        num_out_data=len(values),
    )
    return nest_like(outputs, results), nest_like(new, results[len(values) :])


def while_loop(
    cond: Callable[..., Symbol],
    func: Callable[..., tuple[Any, Any]],
    loop_vars: Any,
    max_iterations: int | None = None,
    name: str = "while_loop",
) -> tuple[Any, Any]:
    """Loop `outputs, loop_vars = func(*loop_vars)` for as long as `cond(*loop_vars)` is true.

    Each function is called once, and `func` must use every loop variable. Returns the outputs of
    `max_iterations` steps, stacked, with zeros for those that do not run, and the last loop
    variables.
    """
    limit, loop_vars = check_iterations(max_iterations), _ungrouped(loop_vars)
    first = flatten(loop_vars, Symbol, "loop_vars")
    if not first:
        raise MXNetValueError("loop_vars holds no symbol")
    test, body = _Body(f"{name}_cond"), _Body(f"{name}_func")
    with test.scope:
        holds = flatten(cond(*as_arguments(loop_vars, test.declare(first))), Symbol, "cond")
    check_count("condition", len(holds), 1)
    test.close(holds)

    states = body.declare(first)
    with body.scope:
        outputs, new = _ungrouped(func(*as_arguments(loop_vars, states)))
    values, updated = flatten(outputs, Symbol, "the outputs"), flatten(new, Symbol, "loop_vars")
    check_count("new loop_vars", len(updated), len(states))
    body.close([*values, *updated])

    inputs, (test_inputs, body_inputs) = _shared_inputs([test, body])
    results = _apply(
        "_while_loop",
        inputs,
        [test, body],
        max_iterations=limit,
        cond_input_locs=test_inputs,
        func_input_locs=body_inputs,
        func_var_locs=body.places(states, "loop variable"),
        num_out_data=len(values),
    )
    return nest_like(outputs, results), nest_like(loop_vars, results[len(values) :])


def cond(
    pred: Symbol, then_func: Callable[[], Any], else_func: Callable[[], Any], name: str = "cond"
) -> Any:
    """The value of `then_func()` if the one number in `pred` is not zero, else of `else_func()`.

    Both give a symbol, or nested lists of them, with the same shapes and dtypes. Only the branch
    that is chosen runs.
    """
    bodies = [_Body(f"{name}_{role}") for role in ("pred", "then", "else")]
    results = []
    for body, function in zip(bodies, (lambda: pred, then_func, else_func)):
        with body.scope:
            results.append(_ungrouped(function()))
        body.close(flatten(results[-1], Symbol, "the condition and each branch"))
    check_count("condition", len(bodies[0].outputs), 1)
    check_count("outputs of else_func", len(bodies[2].outputs), len(bodies[1].outputs))
    inputs, (test, then, otherwise) = _shared_inputs(bodies)
    outputs = _apply(
        "_cond",
        inputs,
        bodies,
        cond_input_locs=test,
        then_input_locs=then,
        else_input_locs=otherwise,
    )
    return nest_like(results[1], outputs)
