"""A symbol as a table of layers."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from mxnet.symbol import Symbol
from mxnet.visualization.layers import nodes_of, sample_shape, shapes_of, weights_of
from remx.errors import MXNetValueError
from remx.operators.graph import arguments_and_states
from remx.text import printable

_HEADINGS = ("Layer (type)", "Output Shape", "Param #", "Previous Layer")


def print_summary(
    symbol: Symbol,
    shape: Mapping[str, Any] | None = None,
    line_length: int = 120,
    positions: Sequence[float] = (0.44, 0.64, 0.74, 1.0),
) -> None:
    """Print a row for each layer, with its output's shape and the number of its parameters.

    Args:
        shape: The inputs' shapes by name. A count that is unknown without them shows as '?'.
        positions: Where each of the four columns ends: in characters, or as shares of the line.
    """
    nodes = nodes_of(symbol)
    if len(positions) != len(_HEADINGS):
        raise MXNetValueError(f"positions must have {len(_HEADINGS)} entries, not {positions}")
    ends = [int(end * line_length if positions[-1] <= 1 else end) for end in positions]
    shapes, weights = shapes_of(symbol, shape), weights_of(symbol, shape or ())
    uncounted = weights.difference(arguments_and_states(symbol.handle)[1])
    readers = [(x, slot) for node in nodes for x, slot in zip(node.inputs, node.input_slots())]
    labels = {x for (x, _), slot in readers if slot.name == "label" and x.operator is None}
    hidden = weights | {x for x in labels if x.name not in (shape or ())}

    def row(*fields: Any) -> str:
        line = ""
        for field, end in zip(fields, ends):
            line = (line + printable(str(field)))[: max(end - 1, 0)].ljust(end)
        return line

    lines, counts = ["_" * line_length, row(*_HEADINGS), "=" * line_length], []
    for node in nodes:
        if node in hidden:
            continue
        sources = list(dict.fromkeys(source for source, _ in node.inputs))
        own = [shapes[x][0] for x in sources if x in uncounted]  # A shared weight counts once.
        uncounted.difference_update(sources)
        counts.append("?" if None in own else sum(map(math.prod, own)))
        first, *others = [x.name for x in sources if x not in hidden] or [""]
        kind = node.operator.name if node.operator else "null"
        output = sample_shape(next(iter(shapes[node]), None))
        lines.append(row(f"{node.name}({kind})", output, counts[-1], first))
        lines += [*(row("", "", "", name) for name in others), "_" * line_length]
    total = "?" if "?" in counts else sum(map(int, counts))
    print(*lines[:-1], "=" * line_length, f"Total params: {total}", "_" * line_length, sep="\n")
