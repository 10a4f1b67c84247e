"""The fused recurrent layers."""

from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, NamedTuple

import remx.primitives as P
from remx.autodiff.scan import scan
from remx.errors import MXNetTypeError, MXNetValueError, ShapeError
from remx.graph import Dim, Shape, product
from remx.graph.dtypes import is_float
from remx.operators.attributes import AtLeast, AtMost, Count
from remx.operators.registry import operator
from remx.operators.schema import Attributes, If, OwnDType, When
from remx.operators.solver import UNKNOWN, Shapes, Solver
from remx.operators.tensor.sequences import checked_lengths
from remx.primitives import Tensor

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}


class Layout(NamedTuple):
    """How the parameters of all layers lie in one vector."""

    mode: str
    state_size: int
    num_layers: int
    directions: int
    projection_size: int | None = None

    @property
    def output_size(self) -> int:
        return self.projection_size or self.state_size

    def pieces(self, input_size: Dim) -> Iterator[tuple[int, int, str, Shape]]:
        """The layer, direction, name and shape of each parameter, in order."""
        rows = GATES[self.mode] * self.state_size
        cells = [(layer, way) for layer in range(self.num_layers) for way in range(self.directions)]
        for layer, way in cells:
            columns = self.directions * self.output_size if layer else input_size
            yield layer, way, "i2h_weight", (rows, columns)
            yield layer, way, "h2h_weight", (rows, self.output_size)
            if self.projection_size:
                yield layer, way, "h2r_weight", (self.projection_size, self.state_size)
        for layer, way in cells:
            yield layer, way, "i2h_bias", (rows,)
            yield layer, way, "h2h_bias", (rows,)

    def size(self, input_size: Dim) -> Dim:
        return sum(product(shape) for *_, shape in self.pieces(input_size))

    def input_size(self, size: Dim) -> Dim:
        """The number of input features for which there are `size` parameters."""
        features, rest = divmod(size - self.size(0), self.size(1) - self.size(0))
        if rest or features < 0:
            raise ShapeError(f"{size} parameters fit no number of input features")
        return features


class _Clip(NamedTuple):
    low: float
    high: float
    nan: bool

    def __call__(self, cell: Tensor) -> Tensor:
        clipped = P.minimum(P.maximum(cell, self.low), self.high)
        return P.where(P.is_nan(cell), self.low, clipped) if self.nan else clipped


def _gates(x: Tensor, count: int) -> list[Tensor]:
    width = x.shape[1] // count
    return [x[:, gate * width : (gate + 1) * width] for gate in range(count)]


def _sweep(
    mode: str,
    data: Tensor,
    weights: dict[str, Tensor],
    states: Sequence[Tensor],
    valid: Tensor | None,
    clip: _Clip | None,
    reverse: bool,
) -> tuple[list[Tensor], Tensor]:
    """One layer in one direction: its last states, and its output at each step."""
    # The reset gate of a GRU scales the recurrent bias, so there the two biases stay apart.
    bias = weights["i2h_bias"] if mode == "gru" else weights["i2h_bias"] + weights["h2h_bias"]
    projected = P.contract(data, weights["i2h_weight"].transpose()) + bias

    def advance(x: Tensor, hidden: Tensor, *cells: Tensor) -> list[Tensor]:
        recurrent = P.contract(hidden, weights["h2h_weight"].transpose())
        if mode == "gru":
            (xr, xz, xn), (hr, hz, hn) = _gates(x, 3), _gates(recurrent + weights["h2h_bias"], 3)
            candidate = P.tanh(xn + P.sigmoid(xr + hr) * hn)
            keep = P.sigmoid(xz + hz)
            return [(1 - keep) * candidate + keep * hidden]
        if mode != "lstm":
            return [(P.relu if mode == "rnn_relu" else P.tanh)(x + recurrent)]
        admit, keep, candidate, emit = _gates(x + recurrent, 4)
        cell = P.sigmoid(keep) * cells[0] + P.sigmoid(admit) * P.tanh(candidate)
        cell = clip(cell) if clip else cell
        hidden = P.sigmoid(emit) * P.tanh(cell)
        if "h2r_weight" in weights:
            hidden = P.contract(hidden, weights["h2r_weight"].transpose())
        return [hidden, cell]

    def step(old: list[Tensor], slices: list[Tensor]) -> tuple[list[Tensor], list[Tensor]]:
        new = advance(slices[0], *old)
        if valid is not None:
            new = [P.where(slices[1], after, before) for after, before in zip(new, old)]
        return new, new[:1]

    last, (output,) = scan(step, states, [projected, *([] if valid is None else [valid])], reverse)
    return last, output if valid is None else P.where(valid, output, 0)


def _output_names(attributes: Attributes) -> Sequence[str]:
    states = 2 if attributes["mode"] == "lstm" else 1
    names = ("output", "state_output", "statecell_output")
    return names[: 1 + states * attributes["state_outputs"]]


@operator("RNN", "_npx_rnn", outputs=_output_names)
def rnn(
    data: Tensor,
    parameters: Tensor,
    state: Tensor,
    state_cell: Annotated[Tensor | None, When(lambda given: given["mode"] == "lstm")] = None,
    sequence_length: Annotated[Tensor | None, If("use_sequence_length"), OwnDType] = None,
    *,
    state_size: Count,
    num_layers: Annotated[int, AtLeast(1), AtMost(1 << 16)],
    bidirectional: bool = False,
    mode: Literal["gru", "lstm", "rnn_relu", "rnn_tanh"],
    p: Annotated[float, AtLeast(0), AtMost(1)] = 0.0,
    state_outputs: bool = False,
    projection_size: Count | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> list[Tensor]:
    """Run stacked Elman, LSTM or GRU layers over `data` of shape (time, batch, features).

    `parameters` holds the weights of each layer and direction (input, recurrent, projection), and
    after them the biases (input, recurrent). The gates of an LSTM are ordered input, forget,
    candidate, output; those of a GRU reset, update, candidate. The states have the shape
    (layers * directions, batch, size). In training, a share `p` of the values is dropped between
    layers. Past a sample's `sequence_length` its output is zero and its state rests.
    """
    dtype = data.dtype
    states = [state] if state_cell is None else [state, state_cell]
    if not is_float(P.unify(data, parameters, *states)[0].dtype):
        raise MXNetTypeError(f"data must have a float dtype, not {dtype}")
    if projection_size and mode != "lstm":
        raise MXNetValueError(f"projection_size needs mode 'lstm', not {mode!r}")
    clip = _clip(mode, lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)

    layout = Layout(mode, state_size, num_layers, 1 + bidirectional, projection_size)
    weights: dict[tuple[int, int], dict[str, Tensor]] = {}
    start = 0
    for layer, way, name, shape in layout.pieces(data.shape[2]):
        piece = parameters[start : start + product(shape)]
        weights.setdefault((layer, way), {})[name] = P.widen(piece).reshape(shape)
        start += product(shape)

    x, valid = P.widen(data), None
    if sequence_length is not None:
        valid = P.positions(x.shape, 0) < checked_lengths(sequence_length, x, 0, 0)
        x = P.where(valid, x, 0)  # Padding may hold NaN, which must not reach a gradient.
    finals = []
    for layer in range(num_layers):
        if layer and p and P.current_trace().training:
            x = P.where(P.random_uniform(x.shape) < p, 0, x * (1 / (1 - p) if p < 1 else 0))
        outputs = []
        for way in range(layout.directions):
            first = [P.widen(s[layer * layout.directions + way]) for s in states]
            last, output = _sweep(mode, x, weights[layer, way], first, valid, clip, way == 1)
            finals.append(last)
            outputs.append(output)
        x = P.concatenate(outputs, 2)
    results = [x, *map(P.stack, zip(*finals))] if state_outputs else [x]
    return [result.astype(dtype) for result in results]


def _clip(mode: str, low: float | None, high: float | None, nan: bool) -> _Clip | None:
    if low is None and high is None:
        return None
    if mode != "lstm":
        raise MXNetValueError(f"only the state of mode 'lstm' can be clipped, not {mode!r}")
    if low is None or high is None or low > high:
        raise MXNetValueError(
            f"lstm_state_clip_min and lstm_state_clip_max are {low} and {high}; "
            "give both, the lower first"
        )
    return _Clip(low, high, nan)


@rnn.constraints
def _(solver: Solver, shapes: Shapes, **given: Any) -> None:
    layout = Layout(
        given["mode"],
        given["state_size"],
        given["num_layers"],
        1 + given["bidirectional"],
        given["projection_size"],
    )
    data, cells = shapes.data, layout.num_layers * layout.directions
    solver.rank(data, 3, "(time, batch, features)")
    solver.rank(shapes.parameters, 1)
    finals = [*shapes.outputs[1:], None, None]
    states = [
        (shapes.state, layout.output_size),
        (shapes.state_cell, layout.state_size),
        (finals[0], layout.output_size),
        (finals[1], layout.state_size),
    ]
    for _ in range(2):  # The batch size may come from any of them.
        width = layout.directions * layout.output_size
        solver.equal(shapes.output, (*data[:2], width), "(time, batch, directions * size)")
        solver.equal(data, (*shapes.output[:2], UNKNOWN))
        for shape, size in states:
            if shape is not None:
                solver.equal(shape, (cells, data[1], size), "(layers * directions, batch, size)")
                solver.equal(data, (UNKNOWN, shape[1], UNKNOWN))
        if shapes.sequence_length is not None:
            solver.equal(shapes.sequence_length, data[1:2], "(batch,)")
            solver.equal(data, (UNKNOWN, shapes.sequence_length[0], UNKNOWN))
    if data[2] is UNKNOWN and shapes.parameters.is_known:
        solver.equal(data, (UNKNOWN, UNKNOWN, layout.input_size(shapes.parameters[0])))
    meaning = f"all weights and biases for {data[2]} input features"
    solver.equal(shapes.parameters, (layout.size(data[2]),), meaning)
