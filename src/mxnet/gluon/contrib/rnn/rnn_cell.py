"""Variational dropout, the projected LSTM, and unrolling as a loop."""

from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon.block import Block, ParameterDict
from mxnet.gluon.rnn import (
    BidirectionalCell,
    HybridRecurrentCell,
    LSTMCell,
    ModifierCell,
    RecurrentCell,
)
from mxnet.gluon.rnn.sequences import Sequences

__all__ = ["LSTMPCell", "VariationalDropoutCell"]


class VariationalDropoutCell(ModifierCell):
    """Dropout of the inputs, the first state and the outputs, by the same masks at every step.

    `unroll` draws new masks. When taking steps by hand, call `reset` between sequences.
    """

    def __init__(
        self,
        base_cell: RecurrentCell,
        drop_inputs: float = 0.0,
        drop_states: float = 0.0,
        drop_outputs: float = 0.0,
    ) -> None:
        if drop_states and any(isinstance(cell, BidirectionalCell) for cell in base_cell._walk()):
            raise AssertionError(
                "A BidirectionalCell takes no single steps, so its states cannot be dropped: "
                "wrap the cells inside it"
            )
        super().__init__(base_cell)
        self.drop_inputs, self.drop_states = drop_inputs, drop_states
        self.drop_outputs = drop_outputs

    def _alias(self) -> str:
        return "vardrop"

    def reset(self) -> None:
        super().reset()
        self.drop_inputs_mask = self.drop_states_mask = self.drop_outputs_mask = None

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:  # type: ignore[override]
        """Only the base cell is compiled, as a compiled step would draw new masks each time."""
        Block.hybridize(self, active, **kwargs)

    def _dropped(self, F: Any, x: Any, part: str) -> Any:
        if not (rate := getattr(self, f"drop_{part}")):
            return x
        if (mask := getattr(self, f"drop_{part}_mask")) is None:
            mask = F.Dropout(F.ones_like(x), p=rate)
            setattr(self, f"drop_{part}_mask", mask)
        return x * mask

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> tuple[Any, Any]:
        states = [self._dropped(F, states[0], "states"), *states[1:]]
        output, states = self.base_cell(self._dropped(F, inputs, "inputs"), states)
        return self._dropped(F, output, "outputs"), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        self.reset()
        sequences = Sequences(length, inputs, layout)
        F, time = sequences.F, sequences.axis
        inputs = _drop_over_time(F, sequences.merged(inputs), self.drop_inputs, time)
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(length, inputs, begin_state, layout, True, valid_length)
        outputs = _drop_over_time(F, outputs, self.drop_outputs, time)
        return sequences.shaped(outputs, merge_outputs), states

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"


def _drop_over_time(F: Any, sequence: Any, rate: float, time_axis: int) -> Any:
    return F.Dropout(sequence, p=rate, axes=(time_axis,)) if rate else sequence


class LSTMPCell(LSTMCell):
    """An LSTM whose output, and first state, is projected down to `projection_size` numbers."""

    _hidden_name = "hidden"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        HybridRecurrentCell.__init__(self, prefix=prefix, params=params)
        self._activation, self._recurrent_activation = "tanh", "sigmoid"
        self._hidden_size, self._projection_size = hidden_size, projection_size
        self._input_size = input_size

        def part(name: str, init: Any, *shape: int) -> Any:
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        rows = self._gates * hidden_size
        self.i2h_weight = part("i2h_weight", i2h_weight_initializer, rows, input_size)
        self.h2h_weight = part("h2h_weight", h2h_weight_initializer, rows, projection_size)
        self.h2r_weight = part("h2r_weight", h2r_weight_initializer, projection_size, hidden_size)
        self.i2h_bias = part("i2h_bias", i2h_bias_initializer, rows)
        self.h2h_bias = part("h2h_bias", h2h_bias_initializer, rows)

    def _alias(self) -> str:
        return "lstmp"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        output, memory = super().state_info(batch_size)
        return [output | {"shape": (batch_size, self._projection_size)}, memory]

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} -> {self._projection_size})"

    def hybrid_forward(  # type: ignore[override]
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> tuple[Any, list[Any]]:
        weights = i2h_weight, h2h_weight, i2h_bias, h2h_bias
        _, (hidden, memory) = super().hybrid_forward(F, inputs, states, *weights)
        size, name = self._projection_size, f"t{self._counter}_out"
        output = F.FullyConnected(hidden, h2r_weight, num_hidden=size, no_bias=True, name=name)
        return output, [output, memory]


def dynamic_unroll(
    cell: RecurrentCell,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, list[Any]]:
    """Like `cell.unroll`, but as one loop, whose graph serves sequences of any length.

    The dropout masks are the same at every step.
    """
    F: Any = symbol if isinstance(inputs, symbol.Symbol) else ndarray

    def time_swapped(x: Any) -> Any:
        return F.swapaxes(x, dim1=0, dim2=layout.index("T")) if layout.index("T") else x

    def step_while_valid(x: Any, carried: list[Any]) -> tuple[Any, list[Any]]:
        *old, remaining = carried
        output, new = cell(x, old)
        states = [F.where(remaining > 0, a, b) for a, b in zip(new, old)]
        return output, [*states, remaining - 1]

    inputs = _drop_over_time(F, time_swapped(inputs), drop_inputs, 0)
    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, inputs, begin_state)
    else:
        carried = [*begin_state, valid_length]
        outputs, (*states, _) = F.contrib.foreach(step_while_valid, inputs, carried)
        outputs = F.SequenceMask(outputs, valid_length, use_sequence_length=True)
    return time_swapped(_drop_over_time(F, outputs, drop_outputs, 0)), states
