"""Recurrent cells whose states are images, and whose projections are convolutions."""

from collections.abc import Sequence
from typing import Any

from mxnet.gluon.block import ParameterDict
from mxnet.gluon.nn.windows import Sizes, Windowed
from mxnet.gluon.rnn import HybridRecurrentCell, LSTMCell, RNNCell
from mxnet.gluon.rnn.basic_cells import _GatedCell

__all__ = [
    "Conv1DGRUCell", "Conv1DLSTMCell", "Conv1DRNNCell", "Conv2DGRUCell", "Conv2DLSTMCell",
    "Conv2DRNNCell", "Conv3DGRUCell", "Conv3DLSTMCell", "Conv3DRNNCell",
]  # fmt: skip


class _ConvCell(Windowed, _GatedCell):
    """`input_shape` is that of one step of one sample, laid out as `conv_layout` without its N.

    The state has the size of the convolved input. Its own convolution is padded to keep that size,
    so `h2h_kernel` must be odd.
    """

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: Sizes,
        h2h_kernel: Sizes,
        i2h_pad: Sizes = 0,
        i2h_dilate: Sizes = 1,
        h2h_dilate: Sizes = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        HybridRecurrentCell.__init__(self, prefix=prefix, params=params)
        self._activation, self._recurrent_activation = activation, "sigmoid"
        self._conv_layout = self._checked_layout(conv_layout)
        self._channel_axis = self._conv_layout.index("C")
        space = list(input_shape)
        self._in_channels = space.pop(self._channel_axis - 1)
        self._per_axis(space, "input_shape, apart from its channels,")
        i2h = {"kernel": i2h_kernel, "dilate": i2h_dilate, "pad": i2h_pad}
        h2h = {"kernel": h2h_kernel, "dilate": h2h_dilate}
        self._i2h = {key: self._per_axis(sizes, f"i2h_{key}") for key, sizes in i2h.items()}
        self._h2h = {key: self._per_axis(sizes, f"h2h_{key}") for key, sizes in h2h.items()}
        if not all(size % 2 for size in self._h2h["kernel"]):
            raise AssertionError(f"h2h_kernel must be odd on every axis, got {h2h_kernel}")
        self._h2h["pad"] = tuple(span // 2 for span in _spans(self._h2h))
        space = [
            size + 2 * pad - span
            for size, pad, span in zip(space, self._i2h["pad"], _spans(self._i2h))
        ]
        self._state_shape = self._laid_out(hidden_channels, space)
        self._filters = self._gates * hidden_channels

        def part(name: str, init: Any, *inner: int) -> Any:
            shape = (self._filters, *inner)
            return self.params.get(name, shape=shape, init=init, allow_deferred_init=True)

        from_input = self._laid_out(self._in_channels, self._i2h["kernel"])
        from_state = self._laid_out(hidden_channels, self._h2h["kernel"])
        self.i2h_weight = part("i2h_weight", i2h_weight_initializer, *from_input)
        self.h2h_weight = part("h2h_weight", h2h_weight_initializer, *from_state)
        self.i2h_bias = part("i2h_bias", i2h_bias_initializer)
        self.h2h_bias = part("h2h_bias", h2h_bias_initializer)

    def _laid_out(self, channels: int, space: Sequence[int]) -> tuple[int, ...]:
        return (channels, *space) if self._channel_axis == 1 else (*space, channels)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        info = {"shape": (batch_size, *self._state_shape), "__layout__": self._conv_layout}
        return [dict(info) for _ in range(self._state_count)]

    def __repr__(self) -> str:
        mapping = f"{self._in_channels or None} -> {self._filters}"
        return f"{type(self).__name__}({mapping}, {self._activation}, {self._conv_layout})"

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
        def swapped(*tensors: Any) -> list[Any]:
            """The gates are split along axis 1."""
            axis = self._channel_axis
            return [x if axis == 1 else F.swapaxes(x, dim1=1, dim2=axis) for x in tensors]

        step = f"t{self._counter}_"
        shared = {"num_filter": self._filters, "layout": self._conv_layout}
        i2h, h2h = swapped(
            F.Convolution(inputs, i2h_weight, i2h_bias, **self._i2h, **shared, name=f"{step}i2h"),
            F.Convolution(
                states[0], h2h_weight, h2h_bias, **self._h2h, **shared, name=f"{step}h2h"
            ),
        )
        new_states = swapped(*self._advance(F, i2h, h2h, swapped(*states), step))
        return new_states[0], new_states


def _spans(window: dict[str, tuple[int, ...]]) -> list[int]:
    """The distance from the first tap to the last, along each axis."""
    return [(size - 1) * gap for size, gap in zip(window["kernel"], window["dilate"])]


class _ConvRNNCell(_ConvCell, RNNCell):
    def _alias(self) -> str:
        return "conv_rnn"


class _ConvLSTMCell(_ConvCell, LSTMCell):
    def _alias(self) -> str:
        return "conv_lstm"


class _ConvGRUCell(_ConvCell):
    _gates = 3

    def _alias(self) -> str:
        return "conv_gru"

    def _advance(self, F: Any, i2h: Any, h2h: Any, states: Any, step: str) -> list[Any]:
        x, h = F.split(i2h, num_outputs=3), F.split(h2h, num_outputs=3)
        reset, update = F.sigmoid(x[0] + h[0]), F.sigmoid(x[1] + h[1])
        candidate = self._get_activation(F, x[2] + reset * h[2], self._activation)
        return [F.elemwise_add((1 - update) * candidate, update * states[0], name=f"{step}out")]


class Conv1DRNNCell(_ConvRNNCell):
    """An Elman cell over sequences, laid out as 'NCW' by default."""

    _axes = "W"


class Conv2DRNNCell(_ConvRNNCell):
    """An Elman cell over images, laid out as 'NCHW' by default."""

    _axes = "HW"


class Conv3DRNNCell(_ConvRNNCell):
    """An Elman cell over volumes, laid out as 'NCDHW' by default."""

    _axes = "DHW"


class Conv1DLSTMCell(_ConvLSTMCell):
    """An LSTM cell over sequences, laid out as 'NCW' by default."""

    _axes = "W"


class Conv2DLSTMCell(_ConvLSTMCell):
    """An LSTM cell over images, laid out as 'NCHW' by default."""

    _axes = "HW"


class Conv3DLSTMCell(_ConvLSTMCell):
    """An LSTM cell over volumes, laid out as 'NCDHW' by default."""

    _axes = "DHW"


class Conv1DGRUCell(_ConvGRUCell):
    """A gated recurrent unit over sequences, laid out as 'NCW' by default."""

    _axes = "W"


class Conv2DGRUCell(_ConvGRUCell):
    """A gated recurrent unit over images, laid out as 'NCHW' by default."""

    _axes = "HW"


class Conv3DGRUCell(_ConvGRUCell):
    """A gated recurrent unit over volumes, laid out as 'NCDHW' by default."""

    _axes = "DHW"
