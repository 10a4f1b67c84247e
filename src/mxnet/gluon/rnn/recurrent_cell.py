"""The bases of recurrent cells."""

from collections.abc import Callable, Mapping
from typing import Any

from mxnet import ndarray
from mxnet.gluon.block import Block, HybridBlock, ParameterDict
from mxnet.gluon.rnn.sequences import Sequences


def new_state(
    func: Callable[..., Any], name: str, info: Mapping[str, Any] | None, options: Mapping[str, Any]
) -> Any:
    arguments = {**(info or {}), **options}
    if func.__module__.startswith("mxnet.ndarray"):  # Only symbols have names and attributes.
        arguments.pop("__layout__", None)
        return func(**arguments)
    return func(name=name, **arguments)


class RecurrentCell(Block):
    """Takes one step: `output, new_states = cell(inputs, states)`."""

    def __init__(self, prefix: str | None = None, params: ParameterDict | None = None) -> None:
        super().__init__(prefix=prefix, params=params)
        self._modified = False
        self.reset()

    def reset(self) -> None:
        """Start counting steps and states afresh, before another sequence."""
        self._init_counter = self._counter = -1
        for child in self._children.values():
            if isinstance(child, RecurrentCell):
                child.reset()

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        """The shape and layout of each state."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_info")

    def begin_state(
        self, batch_size: int = 0, func: Callable[..., Any] = ndarray.zeros, **kwargs: Any
    ) -> list[Any]:
        """The states before the first step, each made by `func(shape=..., **kwargs)`."""
        self._require_unmodified()
        states = []
        for info in self.state_info(batch_size):
            self._init_counter += 1
            name = f"{self.prefix}begin_state_{self._init_counter}"
            states.append(new_state(func, name, info, kwargs))
        return states

    def _require_unmodified(self) -> None:
        if self._modified:
            raise AssertionError(f"'{self.name}' is wrapped in a modifier cell: use that instead")

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        """Take `length` steps, and give the outputs and the last states.

        `inputs` is a list of steps, or one tensor laid out as `layout` says. `merge_outputs` asks
        for one tensor, for a list, or with None for whichever is cheaper. Past a sample's
        `valid_length` its outputs are zero and its states stand still.
        """
        self.reset()
        sequences = Sequences(length, inputs, layout)
        states = sequences.zero_states(self) if begin_state is None else begin_state
        outputs, history = [], []
        for step in sequences.steps(inputs):
            output, states = self(step, states)
            outputs.append(output)
            history.append(states)
        if valid_length is None:
            return sequences.shaped(outputs, merge_outputs), states
        masked = sequences.masked(sequences.merged(outputs), valid_length)
        states = [sequences.last(values, valid_length) for values in zip(*history)]
        return sequences.shaped(masked, merge_outputs), states

    def _get_activation(self, F: Any, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        if isinstance(activation, Block):
            return activation(inputs)
        if not isinstance(activation, str):
            return activation(inputs, **kwargs)
        if activation in ("tanh", "sigmoid", "relu", "softsign"):
            return getattr(F, activation)(inputs, **kwargs)
        return F.Activation(inputs, act_type=activation, **kwargs)

    def forward(self, inputs: Any, states: Any) -> Any:
        """Take one step."""
        self._counter += 1
        return super().forward(inputs, states)


class HybridRecurrentCell(RecurrentCell, HybridBlock):  # type: ignore[misc]
    """A recurrent cell that defines `hybrid_forward`, and so can be hybridized."""
