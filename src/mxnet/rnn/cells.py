"""The Elman, LSTM and GRU cells, fully connected or convolutional."""

from collections.abc import Sequence
from typing import Any

from mxnet.initializer import LSTMBias
from mxnet.rnn.base import BaseRNNCell, RNNParams, sym
from remx.errors import MXNetValueError

GATE_NAMES = {
    "rnn_relu": ("",),
    "rnn_tanh": ("",),
    "lstm": ("_i", "_f", "_c", "_o"),
    "gru": ("_r", "_z", "_o"),
}
_PARAMETERS = ("i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias")


class _ProjectingCell(BaseRNNCell):
    """A cell that projects its input and its state to its gates. `_combine` does the rest."""

    _mode = "rnn_tanh"
    _channel_axis = 1

    def _declare(self, num_hidden: int, activation: Any, **initializers: Any) -> None:
        self._num_hidden, self._activation = num_hidden, activation
        self._iW, self._iB, self._hW, self._hB = (
            self.params.get(name, init=initializers.get(name)) for name in _PARAMETERS
        )

    @property
    def _gate_names(self) -> Sequence[str]:
        return GATE_NAMES[self._mode]

    @property
    def state_info(self) -> list[Any]:
        return [self._describe_state() for _ in range(2 if self._mode == "lstm" else 1)]

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        self._counter += 1
        step = f"{self._prefix}t{self._counter}_"
        width = self._num_hidden * len(self._gate_names)
        from_input = self._project("i2h", step, width, inputs, self._iW, self._iB)
        from_state = self._project("h2h", step, width, states[0], self._hW, self._hB)
        new = self._combine(step, from_input, from_state, states)
        return new[0], new

    def _describe_state(self) -> dict[str, Any]:
        return {"shape": (0, self._num_hidden), "__layout__": "NC"}

    def _project(self, source: str, step: str, width: int, *operands: Any) -> Any:
        return sym.FullyConnected(*operands, num_hidden=width, name=step + source)

    def _combine(self, step: str, from_input: Any, from_state: Any, states: Any) -> list[Any]:
        return [self._activate(from_input + from_state, name=f"{step}out")]

    def _activate(self, x: Any, **kwargs: Any) -> Any:
        return self._get_activation(x, self._activation, **kwargs)

    def _gates(self, x: Any, name: str) -> Any:
        count = len(self._gate_names)
        return sym.SliceChannel(x, num_outputs=count, axis=self._channel_axis, name=name)


def _sigmoid(x: Any, name: str) -> Any:
    return sym.Activation(x, act_type="sigmoid", name=name)


class _LongShortTermMemory(_ProjectingCell):
    _mode = "lstm"

    def _combine(self, step: str, from_input: Any, from_state: Any, states: Any) -> list[Any]:
        admit, keep, candidate, emit = self._gates(from_input + from_state, f"{step}slice")
        kept = _sigmoid(keep, f"{step}f") * states[1]
        admitted = _sigmoid(admit, f"{step}i") * self._activate(candidate, name=f"{step}c")
        cell = sym.elemwise_add(kept, admitted, name=f"{step}state")
        shown = _sigmoid(emit, f"{step}o"), self._activate(cell)
        return [sym.elemwise_mul(*shown, name=f"{step}out"), cell]


class _GatedRecurrentUnit(_ProjectingCell):
    _mode = "gru"

    def _combine(self, step: str, from_input: Any, from_state: Any, states: Any) -> list[Any]:
        xr, xz, xn = self._gates(from_input, f"{step}_i2h_slice")
        hr, hz, hn = self._gates(from_state, f"{step}_h2h_slice")
        reset, keep = _sigmoid(xr + hr, f"{step}_r_act"), _sigmoid(xz + hz, f"{step}_z_act")
        candidate = self._activate(xn + reset * hn, name=f"{step}_h_act")
        return [sym.elemwise_add((1 - keep) * candidate, keep * states[0], name=f"{step}out")]


class RNNCell(_ProjectingCell):
    """An Elman cell with `num_hidden` units. `activation` is a name or a function of a symbol."""

    def __init__(
        self,
        num_hidden: int,
        activation: Any = "tanh",
        prefix: str = "rnn_",
        params: RNNParams | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, activation)


class LSTMCell(_LongShortTermMemory):
    """An LSTM cell with `num_hidden` units, whose forget gate's bias starts at `forget_bias`."""

    def __init__(
        self,
        num_hidden: int,
        prefix: str = "lstm_",
        params: RNNParams | None = None,
        forget_bias: float = 1.0,
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, "tanh", i2h_bias=LSTMBias(forget_bias=forget_bias))


class GRUCell(_GatedRecurrentUnit):
    """A GRU cell with `num_hidden` units. The reset gate acts after the recurrent projection."""

    def __init__(
        self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, "tanh")

    def _project(self, source: str, step: str, width: int, *operands: Any) -> Any:
        return super()._project(source, f"{step}_", width, *operands)  # As MXNet names them.


def _leaky_relu(x: Any, **kwargs: Any) -> Any:
    return sym.LeakyReLU(x, act_type="leaky", slope=0.2, **kwargs)


class BaseConvRNNCell(_ProjectingCell):
    """A cell whose projections are convolutions, with `num_hidden` channels of state.

    `input_shape` is that of one step, with the batch axis. The recurrent convolution keeps the
    size of the state, so `h2h_kernel` must be odd.
    """

    _default_prefix = ""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _leaky_relu,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(self._default_prefix if prefix is None else prefix, params)
        if not all(size % 2 for size in h2h_kernel):
            raise MXNetValueError(f"h2h_kernel is {h2h_kernel}; its sizes must be odd")
        same = tuple(size // 2 * gap for size, gap in zip(h2h_kernel, h2h_dilate))
        self._conv_layout, self._channel_axis = conv_layout, conv_layout.index("C")
        self._geometry = {
            "i2h": {
                "kernel": i2h_kernel,
                "stride": i2h_stride,
                "pad": i2h_pad,
                "dilate": i2h_dilate,
            },
            "h2h": {"kernel": h2h_kernel, "pad": same, "dilate": h2h_dilate},
        }
        probe = self._project("i2h", self._prefix, num_hidden, sym.var("data"))
        self._state_shape = (0, *probe.infer_shape(data=input_shape)[1][0][1:])
        self._declare(
            num_hidden,
            activation,
            i2h_weight=i2h_weight_initializer,
            h2h_weight=h2h_weight_initializer,
            i2h_bias=i2h_bias_initializer,
            h2h_bias=h2h_bias_initializer,
        )

    def _describe_state(self) -> dict[str, Any]:
        return {"shape": self._state_shape, "__layout__": self._conv_layout}

    def _project(self, source: str, step: str, width: int, *operands: Any) -> Any:
        options = {"layout": self._conv_layout, "name": step + source, **self._geometry[source]}
        return sym.Convolution(*operands, num_filter=width, **options)


class ConvRNNCell(BaseConvRNNCell):
    """A convolutional Elman cell. See `BaseConvRNNCell`."""

    _default_prefix = "ConvRNN_"


class ConvLSTMCell(BaseConvRNNCell, _LongShortTermMemory):
    """A convolutional LSTM cell, after Shi et al. (2015). See `BaseConvRNNCell`."""

    _default_prefix = "ConvLSTM_"


class ConvGRUCell(BaseConvRNNCell, _GatedRecurrentUnit):
    """A convolutional GRU cell. See `BaseConvRNNCell`."""

    _default_prefix = "ConvGRU_"
