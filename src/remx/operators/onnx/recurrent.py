"""ONNX's recurrent layers, as MXNet's `RNN` on rearranged weights."""

from collections.abc import Sequence
from functools import partial

import remx.primitives as P
from remx.errors import MXNetValueError
from remx.operators.layers.recurrent import rnn
from remx.operators.onnx.table import choice, defines
from remx.primitives import Tensor

_GATE_ORDERS = {"lstm": (0, 2, 3, 1), "gru": (1, 0, 2), "rnn_tanh": (0,), "rnn_relu": (0,)}


def _recurrent(
    modes: dict[str, str],
    x: Tensor,
    inner: Tensor,
    recurrent: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    hidden: Tensor | None = None,
    cell: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    activations: Sequence[str] = (),
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> list[Tensor]:
    """`modes` has MXNet's mode for each list of activations, and the default first."""
    ways = choice("direction", direction, {"forward": 1, "bidirectional": 2})
    options = {" ".join([names] * ways): mode for names, mode in modes.items()}
    mode = choice("activations", " ".join(activations) or next(iter(options)), options)
    if peepholes is not None or input_forget:
        raise MXNetValueError("peepholes and input_forget are not supported")
    if mode == "gru" and not linear_before_reset:
        raise MXNetValueError("linear_before_reset 0 is not supported")
    size, order = hidden_size or recurrent.shape[2], _GATE_ORDERS[mode]
    x = P.swap_axes(x, 0, 1) if layout else x
    bias = P.full((ways, 2 * len(order) * size), 0, x.dtype) if bias is None else bias
    pieces = [weight[way] for way in range(ways) for weight in (inner, recurrent)]
    pieces += [bias.reshape(2 * ways, -1)[number] for number in range(2 * ways)]
    flat = [piece.reshape(len(order), -1)[gate] for piece in pieces for gate in order]
    zeros = P.full((ways, x.shape[1], size), 0, x.dtype)
    first = [zeros if s is None else P.swap_axes(s, 0, 1) if layout else s for s in (hidden, cell)]
    output, *last = rnn(
        x,
        P.concatenate(flat, 0),
        first[0],
        first[1] if mode == "lstm" else None,
        lengths,
        state_size=size,
        num_layers=1,
        bidirectional=ways == 2,
        mode=mode,
        state_outputs=True,
    )
    output = output.reshape(*x.shape[:2], ways, size)
    if layout:
        return [P.swap_axes(y, 0, 1) for y in (output, *last)]
    return [P.swap_axes(output, 1, 2), *last]


defines("LSTM")(partial(_recurrent, {"Sigmoid Tanh Tanh": "lstm"}))
defines("GRU")(partial(_recurrent, {"Sigmoid Tanh": "gru"}))
defines("RNN")(partial(_recurrent, {"Tanh": "rnn_tanh", "Relu": "rnn_relu"}))
