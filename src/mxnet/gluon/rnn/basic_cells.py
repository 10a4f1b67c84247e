"""The Elman, LSTM and GRU cells. `input_size` is found from the first input if it is left out."""

from typing import Any

from mxnet.gluon.block import ParameterDict
from mxnet.gluon.rnn.recurrent_cell import HybridRecurrentCell


class _GatedCell(HybridRecurrentCell):
    """Projects the input and the hidden state onto `_gates` vectors of `hidden_size` each."""

    _gates = 1
    _state_count = 1

    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix=prefix, params=params)
        self._hidden_size, self._input_size = hidden_size, input_size

        def part(name: str, init: Any, *columns: int) -> Any:
            shape = (self._gates * hidden_size, *columns)
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        self.i2h_weight = part("i2h_weight", i2h_weight_initializer, input_size)
        self.h2h_weight = part("h2h_weight", h2h_weight_initializer, hidden_size)
        self.i2h_bias = part("i2h_bias", i2h_bias_initializer)
        self.h2h_bias = part("h2h_bias", h2h_bias_initializer)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        shape = (batch_size, self._hidden_size)
        return [{"shape": shape, "__layout__": "NC"} for _ in range(self._state_count)]

    def __repr__(self) -> str:
        rows, columns = self.i2h_weight.shape
        activation = f", {self._activation}" if isinstance(self, RNNCell) else ""
        return f"{type(self).__name__}({columns or None} -> {rows}{activation})"

    def hybrid_forward(
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> tuple[Any, list[Any]]:
        step, rows = f"t{self._counter}_", self._gates * self._hidden_size
        i2h = F.FullyConnected(inputs, i2h_weight, i2h_bias, num_hidden=rows, name=f"{step}i2h")
        h2h = F.FullyConnected(states[0], h2h_weight, h2h_bias, num_hidden=rows, name=f"{step}h2h")
        new_states = self._advance(F, i2h, h2h, states, step)
        return new_states[0], new_states

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, step: str) -> list[Any]:
        """The new states. The names of the operators start with `step`."""
        raise NotImplementedError


class RNNCell(_GatedCell):
    """`h = activation(i2h(x) + h2h(h))`."""

    def __init__(
        self, hidden_size: int, activation: Any = "tanh", *args: Any, **kwargs: Any
    ) -> None:
        super().__init__(hidden_size, *args, **kwargs)
        self._activation = activation

    def _alias(self) -> str:
        return "rnn"

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, step: str) -> list[Any]:
        total = F.elemwise_add(i2h, h2h, name=f"{step}plus0")
        return [self._get_activation(F, total, self._activation, name=f"{step}out")]


class LSTMCell(_GatedCell):
    """Long short-term memory, with states `[h, c]` and gates in the order i, f, candidate, o."""

    _gates = 4
    _state_count = 2
    _hidden_name = "out"

    def __init__(
        self,
        hidden_size: int,
        *args: Any,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        **kwargs: Any,
    ) -> None:
        super().__init__(hidden_size, *args, **kwargs)
        self._activation, self._recurrent_activation = activation, recurrent_activation

    def _alias(self) -> str:
        return "lstm"

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, step: str) -> list[Any]:
        total = F.elemwise_add(i2h, h2h, name=f"{step}plus0")
        gate, squash = self._recurrent_activation, self._activation
        parts = F.split(total, num_outputs=4, name=f"{step}slice")
        admit, keep, candidate, show = (
            self._get_activation(F, part, activation, name=step + letter)
            for part, activation, letter in zip(parts, (gate, gate, squash, gate), "ifco")
        )
        kept = F.elemwise_mul(keep, states[1], name=f"{step}mul0")
        admitted = F.elemwise_mul(admit, candidate, name=f"{step}mul1")
        memory = F.elemwise_add(kept, admitted, name=f"{step}state")
        shown = self._get_activation(F, memory, squash, name=f"{step}activation0")
        return [F.elemwise_mul(show, shown, name=step + self._hidden_name), memory]


class GRUCell(_GatedCell):
    """A gated recurrent unit, with gates in the order reset, update, candidate.

    The reset gate scales the projection of the state, bias included.
    """

    _gates = 3

    def _alias(self) -> str:
        return "gru"

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, step: str) -> list[Any]:
        x = F.split(i2h, num_outputs=3, name=f"{step}i2h_slice")
        h = F.split(h2h, num_outputs=3, name=f"{step}h2h_slice")

        def activated(a: Any, b: Any, act_type: str, number: int) -> Any:
            total = F.elemwise_add(a, b, name=f"{step}plus{number}")
            return F.Activation(total, act_type=act_type, name=f"{step}{'rzh'[number]}_act")

        reset, update = activated(x[0], h[0], "sigmoid", 0), activated(x[1], h[1], "sigmoid", 1)
        candidate = activated(x[2], F.elemwise_mul(reset, h[2], name=f"{step}mul0"), "tanh", 2)
        ones = F.ones_like(update, name=f"{step}ones_like0")
        renewal = F.elemwise_sub(ones, update, name=f"{step}minus0")
        new = F.elemwise_mul(renewal, candidate, name=f"{step}mul1")
        old = F.elemwise_mul(update, states[0], name=f"{step}mul20")
        return [F.elemwise_add(new, old, name=f"{step}out")]
