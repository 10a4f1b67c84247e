"""From the tape to a Symbol."""

import itertools
import math
from collections.abc import Iterator
from operator import attrgetter
from typing import Any

from mxnet.ndarray.views import View
from mxnet.symbol import Symbol
from remx.errors import MXNetError
from remx.operators import find
from remx.operators.attributes import to_text
from remx.operators.eager import with_scalars
from remx.operators.graph.node import Entry, OperatorNode, substitute
from remx.operators.graph.runner import GraphFunction
from remx.runtime import Array, Step
from remx.runtime.call import Call


def recorded_symbol(x: Array) -> Symbol:
    """Arrays that need no gradient become variables, whatever they were computed from."""
    if x._source is None or (x._source and not x._source[0].alive):
        raise MXNetError("the array is not in a computational graph: compute it under record()")
    fresh = (OperatorNode(None, f"var{number}") for number in itertools.count())
    if not x._source:
        return Symbol([(next(fresh), 0)])
    steps, stack = set(), [x._source[0]]
    while stack:
        step = stack.pop()
        if step not in steps:
            steps.add(step)
            stack += [source for source, _ in step.sources]
    results: dict[Step, list[Entry]] = {}
    for number, step in enumerate(sorted(steps, key=attrgetter("serial"))):
        inputs = [results[source][position] for source, position in step.sources]
        if isinstance(step, Call) and step.alive and isinstance(step.function, GraphFunction):
            values = zip(step.function.input_variables, _operands(step, inputs, fresh))
            results[step] = substitute(step.function.entries, dict(values))
        else:
            results[step] = _node(step, f"node_{number}", inputs, fresh).outputs()
    return Symbol([results[x._source[0]][x._source[1]]])


def _operands(step: Call, inputs: list[Entry], fresh: Iterator[Any]) -> list[Entry]:
    """The recorded inputs, with new variables in the places of the others."""
    recorded, wanted = iter(inputs), step.signature[3]
    return [next(recorded) if wants else (next(fresh), 0) for wants in wanted]


def _node(step: Step, name: str, inputs: list[Entry], fresh: Iterator[Any]) -> OperatorNode:
    if step.is_variable:
        return next(fresh)
    if isinstance(step, View):
        shape = step.results[0].shape
        if (size := math.prod(shape)) != math.prod(step.whole.shape):
            flat = OperatorNode(find("Reshape"), f"{name}_flat", {"shape": "(-1,)"}, inputs)
            bounds = {"axis": "0", "begin": str(step.start), "end": str(step.start + size)}
            inputs = [(OperatorNode(find("slice_axis"), f"{name}_run", bounds, [(flat, 0)]), 0)]
        return OperatorNode(find("Reshape"), name, {"shape": to_text(shape)}, inputs)
    if not (isinstance(step, Call) and step.alive and isinstance(step.function.origin, tuple)):
        raise MXNetError(
            "only a graph of operators and blocks has a symbol: this one holds "
            "an autograd.Function or an assignment, or a backward pass has freed part of it"
        )
    operator, attributes, scalar_names = step.function.origin
    if scalar_names:
        attributes = with_scalars(attributes, scalar_names, step.values[step.inputs].tolist())
    slots = operator.schema.attributes
    attrs = {
        key: to_text(value)
        for key, value in attributes.items()
        if not key.startswith("_") and (key not in slots or value != slots[key].default)
    }
    return OperatorNode(operator, name, attrs, _operands(step, inputs, fresh))
