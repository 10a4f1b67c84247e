"""Recurrent layers that run over a whole sequence in one operator."""

from collections.abc import Callable
from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon.block import HybridBlock, Parameter
from mxnet.gluon.parameter import tensor_types
from mxnet.gluon.rnn import rnn_cell
from mxnet.gluon.rnn.recurrent_cell import new_state
from mxnet.ndarray import NDArray

__all__ = ["GRU", "LSTM", "RNN"]

_GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


class _RNNLayer(HybridBlock):
    """`layer(inputs)` gives the outputs, and `layer(inputs, states)` the last states as well.

    `layout` is 'TNC' or 'NTC'. `dropout` applies between the `num_layers` layers. With
    `use_sequence_length`, the length of each sample is a third argument.
    """

    def __init__(
        self,
        mode: str,
        hidden_size: int,
        num_layers: int,
        layout: str,
        dropout: float,
        bidirectional: bool,
        input_size: int,
        initializers: dict[str, Any],
        dtype: Any,
        projection_size: int | None = None,
        use_sequence_length: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        if layout not in ("TNC", "NTC"):
            raise AssertionError(f"layout must be 'TNC' or 'NTC', not {layout!r}")
        self._mode, self._gates, self._layout, self._dtype = mode, _GATES[mode], layout, dtype
        self._hidden_size, self._input_size = hidden_size, input_size
        self._num_layers, self._dir, self._dropout = num_layers, 1 + bool(bidirectional), dropout
        self._projection_size = projection_size or None
        self._use_sequence_length = use_sequence_length
        self._clipping: dict[str, Any] = {}
        rows, emitted = self._gates * hidden_size, projection_size or hidden_size
        for layer, side in self._positions():
            shapes = {
                "i2h_weight": (rows, emitted * self._dir if layer else input_size),
                "h2h_weight": (rows, emitted),
                "i2h_bias": (rows,),
                "h2h_bias": (rows,),
            } | ({"h2r_weight": (emitted, hidden_size)} if projection_size else {})
            for part, shape in shapes.items():
                name = f"{side}{layer}_{part}"
                param = self.params.get(
                    name,
                    shape=shape,
                    dtype=dtype,
                    init=initializers[part],
                    allow_deferred_init=True,
                )
                setattr(self, name, param)

    def _positions(self) -> list[tuple[int, str]]:
        """Each layer with each of its directions, 'l' for forwards and 'r' for backwards."""
        return [(layer, side) for layer in range(self._num_layers) for side in "lr"[: self._dir]]

    def __repr__(self) -> str:
        inputs = self._reg_params["l0_i2h_weight"].shape[1]
        parts = [f"{inputs or None} -> {self._hidden_size}", self._layout]
        parts += [f"num_layers={self._num_layers}"] * (self._num_layers != 1)
        parts += [f"dropout={self._dropout}"] * (self._dropout != 0)
        parts += ["bidirectional"] * (self._dir == 2)
        return f"{type(self).__name__}({', '.join(parts)})"

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Files name the parameters as if they belonged to a stack of cells called `_unfused`."""
        stack = f"{prefix}._unfused" if prefix else "_unfused"
        found = {}
        for name, param in self._reg_params.items():
            position, _, part = name.partition("_")
            cell = f"{position[0]}_cell." if self._dir == 2 else ""
            found[f"{stack}.{position[1:]}.{cell}{part}"] = param
        return found

    def _unfuse(self) -> rnn_cell.HybridSequentialRNNCell:
        """A stack of cells that shares this layer's parameters and computes the same."""
        if self._projection_size or self._clipping:
            raise AssertionError("There is no cell for a layer with a projection or clipping")

        def cell(prefix: str) -> rnn_cell.RecurrentCell:
            if self._mode.startswith("rnn_"):
                return rnn_cell.RNNCell(self._hidden_size, self._mode[4:], **options(prefix))
            kind = rnn_cell.LSTMCell if self._mode == "lstm" else rnn_cell.GRUCell
            return kind(self._hidden_size, **options(prefix))

        def options(prefix: str) -> dict[str, Any]:
            parts = ("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias")
            inits = {f"{part}_initializer": self._reg_params[prefix + part].init for part in parts}
            return {"prefix": prefix, **inits}

        stack = rnn_cell.HybridSequentialRNNCell(prefix=self.prefix, params=self.params)
        with stack.name_scope():
            for layer in range(self._num_layers):
                if layer and self._dropout:
                    stack.add(rnn_cell.DropoutCell(self._dropout))
                cells: Any = [cell(f"{side}{layer}_") for side in "lr"[: self._dir]]
                stack.add(rnn_cell.BidirectionalCell(*cells) if self._dir == 2 else cells[0])
        return stack

    def cast(self, dtype: Any) -> None:
        self._dtype = dtype
        super().cast(dtype)

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """The shape, layout and type of each state."""
        sizes = [self._projection_size or self._hidden_size]
        sizes += [self._hidden_size] * (self._mode == "lstm")
        shapes = [(self._num_layers * self._dir, batch_size, size) for size in sizes]
        return [{"shape": shape, "__layout__": "LNC", "dtype": self._dtype} for shape in shapes]

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any
    ) -> list[Any]:
        """The states before the first step, each made by `func(shape=..., **kwargs)`."""
        infos = enumerate(self.state_info(batch_size))
        return [new_state(func, f"{self.prefix}h0_{n}", info, kwargs) for n, info in infos]

    def __call__(self, inputs: Any, states: Any = None, sequence_length: Any = None) -> Any:  # type: ignore[override]
        if (sequence_length is None) == bool(self._use_sequence_length):
            raise ValueError(
                "Pass sequence_length if, and only if, the layer has use_sequence_length=True"
            )
        lengths = () if sequence_length is None else (sequence_length,)
        if states is not None:
            states = [states] if isinstance(states, tensor_types) else states
            self._check_states(inputs, states)
            return super().__call__(inputs, states, *lengths)
        if isinstance(inputs, NDArray):
            states = self.begin_state(
                self._batch_size(inputs), ctx=inputs.context, dtype=inputs.dtype
            )
        else:
            states = self.begin_state(0, func=symbol.zeros)
        return super().__call__(inputs, states, *lengths)[0]

    def _batch_size(self, inputs: NDArray) -> int:
        if inputs.ndim != 3:
            raise ValueError(f"The inputs must be laid out as {self._layout}, got {inputs.shape}")
        return inputs.shape[self._layout.index("N")]

    def _check_states(self, inputs: Any, states: list[Any]) -> None:
        if isinstance(inputs, NDArray):
            wanted = [info["shape"] for info in self.state_info(self._batch_size(inputs))]
            if (given := [state.shape for state in states]) != wanted:
                raise ValueError(f"The states must have the shapes {wanted}, got {given}")

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, sequence_length: Any = None, **params: Any
    ) -> Any:
        def time_major(x: Any) -> Any:
            return x if self._layout == "TNC" else F.swapaxes(x, dim1=0, dim2=1)

        inputs = time_major(inputs)
        # The operator takes all weights, and then all biases, as one vector.
        names = sorted(params, key=lambda name: name.endswith("bias"))
        flat = [F.reshape(params[name], shape=(-1,)) for name in names]
        outputs, *last_states = F.RNN(
            inputs,
            F._internal._rnn_param_concat(*flat, dim=0),
            **dict(zip(("state", "state_cell"), states)),
            **({} if sequence_length is None else {"sequence_length": sequence_length}),
            **self._clipping,
            mode=self._mode,
            state_size=self._hidden_size,
            projection_size=self._projection_size,
            num_layers=self._num_layers,
            bidirectional=self._dir == 2,
            p=self._dropout,
            use_sequence_length=self._use_sequence_length,
            state_outputs=True,
        )
        return time_major(outputs), last_states


def _initializers(*given: Any) -> dict[str, Any]:
    return dict(zip(("i2h_weight", "h2h_weight", "i2h_bias", "h2h_bias", "h2r_weight"), given))


class RNN(_RNNLayer):
    """Layers of `h = activation(i2h(x) + h2h(h))`, where `activation` is 'relu' or 'tanh'."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        activation: str = "relu",
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        if activation not in ("relu", "tanh"):
            raise ValueError(f"activation must be 'relu' or 'tanh', not {activation!r}")
        inits = _initializers(
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer,
        )  # fmt: skip
        super().__init__(
            f"rnn_{activation}", hidden_size, num_layers, layout, dropout, bidirectional,
            input_size, inits, dtype, **kwargs,
        )  # fmt: skip


class LSTM(_RNNLayer):
    """Layers of long short-term memory, with the states `[h, c]`.

    With `projection_size`, `h` is projected to that size. `c` is clipped to lie between
    `state_clip_min` and `state_clip_max` if they are given, NaNs included if `state_clip_nan`.
    """

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        projection_size: int | None = None,
        h2r_weight_initializer: Any = None,
        state_clip_min: float | None = None,
        state_clip_max: float | None = None,
        state_clip_nan: bool = False,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        inits = _initializers(
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer, h2r_weight_initializer,
        )  # fmt: skip
        super().__init__(
            "lstm", hidden_size, num_layers, layout, dropout, bidirectional, input_size, inits,
            dtype, projection_size, **kwargs,
        )  # fmt: skip
        if state_clip_min is not None or state_clip_max is not None or state_clip_nan:
            self._clipping = {
                "lstm_state_clip_min": state_clip_min,
                "lstm_state_clip_max": state_clip_max,
                "lstm_state_clip_nan": state_clip_nan,
            }


class GRU(_RNNLayer):
    """Layers of gated recurrent units."""

    def __init__(
        self,
        hidden_size: int,
        num_layers: int = 1,
        layout: str = "TNC",
        dropout: float = 0,
        bidirectional: bool = False,
        input_size: int = 0,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        inits = _initializers(
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer,
            h2h_bias_initializer,
        )  # fmt: skip
        super().__init__(
            "gru", hidden_size, num_layers, layout, dropout, bidirectional, input_size, inits,
            dtype, **kwargs,
        )  # fmt: skip
