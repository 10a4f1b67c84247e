"""The fully connected layer."""

from typing import Annotated

import remx.primitives as P
from remx.graph import product
from remx.operators.attributes import Count
from remx.operators.registry import operator
from remx.operators.schema import Unless
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.primitives import Tensor


@operator("FullyConnected", "_npx_fully_connected", "_sparse_FullyConnected")
def fully_connected(
    data: Tensor,
    weight: Tensor,
    bias: Annotated[Tensor | None, Unless("no_bias")] = None,
    *,
    num_hidden: Count,
    no_bias: bool = False,
    flatten: bool = True,
) -> Tensor:
    """Apply `data @ weight.T + bias`, to whole samples if `flatten`, else to the last axis."""
    if flatten and data.ndim > 2:
        # The axes stay apart, so that the compiler may read them in the order they lie in memory.
        filters = P.move_axis(weight.reshape(num_hidden, *data.shape[1:]), 0, -1)
        result = P.contract(data, filters, depth=data.ndim - 1)
    else:
        rows = P.expand_dims(data, 1) if flatten and data.ndim == 1 else data
        result = P.contract(rows, weight.transpose())
    return result if bias is None else result + bias.reshape(num_hidden)


@fully_connected.constraints
def _(solver: Solver, shapes: Shapes, *, num_hidden: int, flatten: bool) -> None:
    data = shapes.data
    if data.sizes is None:
        return
    if shapes.bias is not None and shapes.bias.sizes != (num_hidden, 1):
        solver.equal(shapes.bias, (num_hidden,), "(num_hidden,)")
    solver.equal(shapes.weight, (num_hidden, UNKNOWN), "(num_hidden, input features)")
    *batch, features = (data[0], product(data[1:])) if flatten else (*data[:-1], data[-1])
    meaning = f"(num_hidden, input features): data {data.sizes} has {features} features"
    solver.equal(shapes.weight, (num_hidden, features), meaning)
    solver.equal(shapes.output, (*batch, num_hidden))
    solver.equal(data, (*shapes.output[:-1], *data[len(batch) :]))
