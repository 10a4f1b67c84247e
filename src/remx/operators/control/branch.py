"""The symbolic branch."""

import remx.primitives as P
from remx.autodiff.scan import scan
from remx.errors import MXNetValueError, ShapeError
from remx.operators.attributes import Count, Ints
from remx.operators.control.subgraphs import (
    Link,
    Subgraph,
    Wiring,
    control_operator,
    input_links,
    subgraphs_of,
    truth,
)
from remx.operators.schema import Attributes
from remx.primitives import Tensor


def _wire(given: Attributes) -> Wiring:
    inputs, count = given["num_args"] - 3, given["num_outputs"]
    graphs = [
        Subgraph(outputs, given[f"{role}_input_locs"], inputs)
        for outputs, role in zip(subgraphs_of(given, 3), ("cond", "then", "else"))
    ]
    links = [link for graph in graphs for link in input_links(graph)]
    for graph in graphs[1:]:
        if len(graph.outputs) != count:
            raise MXNetValueError(f"a branch has {len(graph.outputs)} outputs, expected {count}")
        links += [Link(graph, y, inputs + number) for number, y in enumerate(graph.outputs)]
    return Wiring(graphs, links)


@control_operator("_cond", 3, _wire)
def cond(
    *data: Tensor,
    num_args: Count,
    num_outputs: Count,
    cond_input_locs: Ints,
    then_input_locs: Ints,
    else_input_locs: Ints,
    _subgraphs: object = (),
) -> list[Tensor]:
    """Run the second subgraph if the first is true, else the third; see `mx.sym.contrib.cond`."""
    test, then, otherwise = _wire(locals()).graphs
    holds = truth(test(data))

    def run_if(taken: Tensor, branch: Subgraph) -> list[Tensor]:
        """A loop of one step that may be skipped, so that the other branch has no effect."""
        _, values = scan(lambda *_: ([], branch(data)), [], [taken[None]], guard=0, unhoisted=data)
        return [y[0] for y in values]

    pairs = list(zip(run_if(holds, then), run_if(~holds, otherwise)))
    for number, (a, b) in enumerate(pairs):
        if a.spec != b.spec:
            raise ShapeError(f"output {number} is {a.spec} in one branch and {b.spec} in the other")
    return [P.where(holds, a, b) for a, b in pairs]
