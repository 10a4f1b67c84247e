"""The symbolic loops. The `*_locs` attributes say which variable of a subgraph is which input."""

from typing import Annotated

import remx.primitives as P
from remx.autodiff.scan import scan
from remx.errors import MXNetValueError
from remx.operators.attributes import AtLeast, Count, Ints
from remx.operators.control.subgraphs import (
    Subgraph,
    Wiring,
    control_operator,
    input_links,
    loop_links,
    step_shape,
    subgraphs_of,
    truth,
)
from remx.operators.schema import Attributes
from remx.primitives import Tensor


def _wire_foreach(given: Attributes) -> Wiring:
    (outputs,) = subgraphs_of(given, 1)
    places = (*given["in_data_locs"], *given["in_state_locs"], *given["remain_locs"])
    inputs, sequences = given["num_args"] - 1, len(given["in_data_locs"])
    if not sequences or len(places) != inputs or sorted(places) != list(range(inputs)):
        raise MXNetValueError(f"the locations {places} must name each of {inputs} inputs once")
    body = Subgraph(outputs, P.inverse(places), inputs)
    states = range(sequences, sequences + len(given["in_state_locs"]))
    return Wiring([body], input_links(body, sequences) + loop_links(body, states, inputs, given))


@control_operator("_foreach", 1, _wire_foreach)
def foreach(
    *data: Tensor,
    num_args: Count,
    num_outputs: Count,
    num_out_data: Annotated[int, AtLeast(0)],
    in_state_locs: Ints,
    in_data_locs: Ints,
    remain_locs: Ints,
    _subgraphs: object = (),
) -> list[Tensor]:
    """Run a subgraph on each slice of some sequences; see `mx.sym.contrib.foreach`.

    The inputs are the sequences, the first states and the rest. The outputs are the values of all
    steps, stacked, then the last states.
    """
    (body,) = _wire_foreach(locals()).graphs
    first, second = len(in_data_locs), len(in_data_locs) + len(in_state_locs)

    def step(states: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        slices = [x.reshape(step_shape(whole.shape)) for x, whole in zip(slices, data)]
        outputs = body([*slices, *states, *data[second:]])
        return outputs[num_out_data:], outputs[:num_out_data]

    states, values = scan(step, data[first:second], data[:first])
    return [*values, *states]


def _wire_while_loop(given: Attributes) -> Wiring:
    test_outputs, body_outputs = subgraphs_of(given, 2)
    inputs = given["num_args"] - 2
    test = Subgraph(test_outputs, given["cond_input_locs"], inputs)
    body = Subgraph(body_outputs, given["func_input_locs"], inputs)
    if not all(0 <= place < len(body.positions) for place in given["func_var_locs"]):
        raise MXNetValueError(f"func_var_locs {given['func_var_locs']} are not all in the body")
    states = [body.positions[place] for place in given["func_var_locs"]]
    links = input_links(test) + input_links(body) + loop_links(body, states, inputs, given)
    return Wiring([test, body], links, given["max_iterations"])


@control_operator("_while_loop", 2, _wire_while_loop)
def while_loop(
    *data: Tensor,
    num_args: Count,
    num_outputs: Count,
    num_out_data: Annotated[int, AtLeast(0)],
    max_iterations: Count,
    cond_input_locs: Ints,
    func_input_locs: Ints,
    func_var_locs: Ints,
    _subgraphs: object = (),
) -> list[Tensor]:
    """Run the second subgraph for as long as the first gives true; see `mx.sym.contrib.while_loop`.

    The outputs are the values of `max_iterations` steps, zero for those not run, then the last
    states.
    """
    test, body = _wire_while_loop(locals()).graphs
    places = [func_input_locs[place] for place in func_var_locs]

    def inputs_with(states: list[Tensor]) -> list[Tensor]:
        current = dict(zip(places, states))
        return [current.get(place, x) for place, x in enumerate(data)]

    def step(carries: list[Tensor], _: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        outputs = body(inputs_with(carries[1:]))
        states = outputs[num_out_data:]
        return [truth(test(inputs_with(states))), *states], outputs[:num_out_data]

    first = [truth(test(data)), *[data[place] for place in places]]
    (_, *states), values = scan(step, first, [], steps=max_iterations, guard=0)
    return [*values, *states]
