"""The cell that is one RNN operator for all layers and steps."""

from collections.abc import Iterator, Mapping, Sequence
from math import prod
from typing import Any

from mxnet.initializer import FusedRNN
from mxnet.rnn.base import BaseRNNCell, RNNParams, arranged, as_merged, nd, sym, time_axis
from mxnet.rnn.cells import GATE_NAMES, GRUCell, LSTMCell, RNNCell
from mxnet.rnn.composite import BidirectionalCell, DropoutCell, SequentialRNNCell
from remx.errors import MXNetValueError, ShapeError
from remx.operators.layers.recurrent import Layout


class FusedRNNCell(BaseRNNCell):
    """Stacked layers with one vector of parameters. It can be unrolled, but not stepped.

    `mode` is 'lstm', 'gru', 'rnn_tanh' or 'rnn_relu', and `dropout` acts between layers. `unroll`
    gives the last states only with `get_next_state`.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        if mode not in GATE_NAMES:
            raise MXNetValueError(f"mode is {mode!r}; it must be one of {', '.join(GATE_NAMES)}")
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._num_layers, self._mode = num_hidden, num_layers, mode
        self._bidirectional, self._dropout = bidirectional, dropout
        self._get_next_state, self._forget_bias = get_next_state, forget_bias
        self._layout = Layout(mode, num_hidden, num_layers, 2 if bidirectional else 1)
        initializer = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter = self.params.get("parameters", init=initializer)

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATE_NAMES[self._mode]

    @property
    def state_info(self) -> list[Any]:
        shape = (self._num_layers * self._layout.directions, 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(1 + (self._mode == "lstm"))]

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        result = dict(args)
        vector, start = result.pop(self._parameter.name), 0
        for key, shape in self._gate_shapes(self._layout.input_size(vector.size)):
            result[key] = vector[start : start + prod(shape)].reshape(shape).copy()
            start += prod(shape)
        return result

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        result, parts = dict(args), []
        first, _ = next(self._gate_shapes(0))
        for key, shape in self._gate_shapes(result[first].shape[1]):
            if result[key].shape != shape:
                raise ShapeError(f"{key} has shape {result[key].shape}, expected {shape}")
            parts.append(result.pop(key).reshape(-1))
        result[self._parameter.name] = nd.concat(*parts, dim=0)
        return result

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        axis = time_axis(layout)

        def time_first(x: Any) -> Any:
            return sym.swapaxes(x, dim1=0, dim2=axis) if axis else x

        output, *states = sym.RNN(
            time_first(as_merged(inputs, length, layout)),
            self._parameter,
            *(self.begin_state() if begin_state is None else begin_state),
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._bidirectional,
            p=self._dropout,
            state_outputs=self._get_next_state,
            mode=self._mode,
            name=f"{self._prefix}rnn",
        )
        for state in states:
            state._set_attr(__layout__="LNC")
        return arranged(time_first(output), length, layout, merge_outputs), states

    def unfuse(self) -> SequentialRNNCell:
        """An equal stack of plain cells, which packs the weights that this cell unpacks."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            if layer and self._dropout:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer - 1}_"))
            cell = self._plain_cell(f"{self._prefix}l{layer}_")
            if self._bidirectional:
                backward = self._plain_cell(f"{self._prefix}r{layer}_")
                cell = BidirectionalCell(cell, backward, None, f"{self._prefix}bi_l{layer}_")
            stack.add(cell)
        return stack

    def _plain_cell(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)

    def _gate_shapes(self, input_size: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """The name and shape of each gate's weight or bias, in the order of the vector."""
        for layer, way, name, shape in self._layout.pieces(input_size):
            source, kind = name.split("_")
            for gate in self._gate_names:
                key = f"{self._prefix}{'lr'[way]}{layer}_{source}{gate}_{kind}"
                yield key, (self._num_hidden, *shape[1:])
