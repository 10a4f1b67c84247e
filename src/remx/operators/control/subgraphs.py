"""What the control-flow operators share: wiring subgraphs to a node, and inferring through them."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from remx.errors import MXNetError, MXNetTypeError, MXNetValueError, ShapeError
from remx.graph.dtypes import BOOL, DType
from remx.operators.graph import (
    Entry,
    expand,
    infer_dtypes,
    infer_shapes,
    topological_order,
    variables,
)
from remx.operators.registry import Operator, operator
from remx.operators.schema import Attributes, InputSlot
from remx.operators.solver import UNKNOWN, ShapeOf, Shapes, Solver
from remx.primitives import Tensor
from remx.runtime import MODE

_MOST_ARRAYS = 1 << 16


class Subgraph:
    """A subgraph whose variables, in order, stand for the node's inputs at `positions`."""

    def __init__(self, outputs: Sequence[Entry], positions: Sequence[int], inputs: int) -> None:
        self.outputs, self.variables, self.positions = outputs, variables(outputs), positions
        if len(positions) != len(self.variables) or not all(0 <= n < inputs for n in positions):
            raise MXNetValueError(
                f"a subgraph with {len(self.variables)} variables cannot take the inputs at "
                f"{list(positions)}, out of {inputs}"
            )

    def __call__(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        for node in topological_order(self.outputs):
            if node.operator is not None and node.operator.is_dynamic:
                raise MXNetError(
                    f"the shape of {node.operator.name} {node.name!r} depends on values, which a "
                    "symbolic loop or branch cannot hold; use the functions of mx.nd.contrib"
                )
        return expand(self.outputs, {x: inputs[n] for x, n in zip(self.variables, self.positions)})


class Link(NamedTuple):
    """A value of a subgraph that is an input or output of the node, or one step of it."""

    graph: Subgraph
    entry: Entry
    outer: int  # Counted over the node's inputs, then its outputs.
    stacked: bool = False


class Wiring(NamedTuple):
    graphs: Sequence[Subgraph]
    links: Sequence[Link]
    steps: Any = UNKNOWN


def subgraphs_of(attributes: Attributes, count: int) -> Sequence[Sequence[Entry]]:
    subgraphs = attributes["_subgraphs"]
    if not isinstance(subgraphs, tuple) or len(subgraphs) != count:
        raise MXNetValueError(f"needs {count} subgraphs; use the function in the contrib namespace")
    return subgraphs


def input_links(graph: Subgraph, sequences: int = 0) -> list[Link]:
    """The first `sequences` inputs of the node reach the subgraph a slice at a time."""
    return [Link(graph, (x, 0), n, n < sequences) for x, n in zip(graph.variables, graph.positions)]


def loop_links(body: Subgraph, states: Sequence[int], inputs: int, given: Attributes) -> list[Link]:
    """Links for a body that gives a step's values, then the next value of the inputs `states`."""
    values, total = given["num_out_data"], given["num_outputs"]
    if len(body.outputs) != total or total != values + len(states):
        raise MXNetValueError(
            f"the body has {len(body.outputs)} outputs, for {values} values and "
            f"{len(states)} states, and num_outputs is {total}"
        )
    links = [Link(body, y, inputs + n, n < values) for n, y in enumerate(body.outputs)]
    return links + [Link(body, y, n) for y, n in zip(body.outputs[values:], states)]


def truth(condition: Sequence[Tensor]) -> Tensor:
    if len(condition) != 1 or condition[0].size != 1:
        shapes = " and ".join(str(x.shape) for x in condition)
        raise ShapeError(f"the condition must be one number, but it has shape {shapes}")
    return condition[0].reshape(()).astype(BOOL)


def step_shape(shape: Sequence[Any]) -> tuple[Any, ...]:
    """The shape of one slice along the first axis."""
    return tuple(shape[1:]) or (() if MODE.numpy_shape else (1,))


def control_operator(
    name: str, subgraphs: int, wire: Callable[[Attributes], Wiring]
) -> Callable[[Callable[..., Any]], Operator]:
    """Register an operator whose shapes and dtypes follow from its wiring."""

    def register(body: Callable[..., Any]) -> Operator:
        made = operator(name, outputs=_output_names, slots=partial(_slots, subgraphs))(body)
        made.constraints(lambda solver, shapes, **given: _constrain(solver, shapes, wire(given)))
        made.dtypes(lambda inputs, outputs, **given: _unify_dtypes(inputs, outputs, wire(given)))
        return made

    return register


def _counted(count: int) -> range:
    if not 0 <= count <= _MOST_ARRAYS:
        raise MXNetValueError(f"there cannot be {count} inputs or outputs")
    return range(count)


def _slots(subgraphs: int, attributes: Attributes) -> list[InputSlot]:
    return [InputSlot(f"data{n}") for n in _counted(attributes["num_args"] - subgraphs)]


def _output_names(attributes: Attributes) -> list[str]:
    count = attributes["num_outputs"]
    return ["output"] if count == 1 else [f"output{n}" for n in _counted(count)]


def _constrain(solver: Solver, shapes: Shapes, wiring: Wiring) -> None:
    if all(shape.is_known for shape in shapes.inputs):
        return  # The body gives the outputs.
    outer = [*shapes.inputs, *shapes.outputs]
    inner = {link.entry: ShapeOf(link.entry[0].name, None) for link in wiring.links}
    steps = ShapeOf("the number of steps", (wiring.steps,))
    before = None
    while before != (now := [shape.partial for shape in (*outer, *inner.values(), steps)]):
        before = now
        for link in wiring.links:
            whole, part = outer[link.outer], inner[link.entry]
            if not link.stacked:
                solver.equal(part, whole)
                continue
            is_input = link.outer < len(shapes.inputs)
            if whole.sizes is not None:
                solver.equal(steps, whole[:1], f"the length of {whole.name}")
                solver.equal(part, step_shape(whole), f"one step of {whole.name}")
            if is_input and whole.sizes is not None and len(whole) == 1:
                solver.equal(whole, steps)
            elif part.sizes is not None:
                solver.equal(whole, (*steps, *part), f"{part.name} at every step")
        for graph in wiring.graphs:
            found = infer_shapes(graph.outputs, {x: inner[x, 0].partial for x in graph.variables})
            for _, (node, number), *_ in (link for link in wiring.links if link.graph is graph):
                solver.equal(inner[node, number], ShapeOf(node.name, found[node][number]))


def _unify_dtypes(inputs: list[DType | None], outputs: list[DType | None], wiring: Wiring) -> None:
    outer = [*inputs, *outputs]
    inner: dict[Entry, DType | None] = dict.fromkeys(link.entry for link in wiring.links)
    unknown = None
    while unknown != (now := sum(dtype is None for dtype in (*outer, *inner.values()))):
        unknown = now
        for graph in wiring.graphs:
            found = infer_dtypes(graph.outputs, {x: inner[x, 0] for x in graph.variables})
            for link in (link for link in wiring.links if link.graph is graph):
                node, number = link.entry
                candidates = (outer[link.outer], inner[link.entry], found[node][number])
                known = [dtype for dtype in candidates if dtype is not None]
                if len(set(known)) > 1:
                    raise MXNetTypeError(f"{node.name} is both {' and '.join({*map(str, known)})}")
                outer[link.outer] = inner[link.entry] = known[0] if known else None
    inputs[:], outputs[:] = outer[: len(inputs)], outer[len(inputs) :]
