"""Cells that stack, wrap or pair other cells."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from mxnet.gluon.block import ParameterDict
from mxnet.gluon.parameter import tensor_types
from mxnet.gluon.rnn.recurrent_cell import HybridRecurrentCell, RecurrentCell
from mxnet.gluon.rnn.sequences import Sequences


class _Group(RecurrentCell):
    """A cell whose states are those of its children, one after another."""

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return [info for cell in self._children.values() for info in cell.state_info(batch_size)]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        self._require_unmodified()
        return [x for cell in self._children.values() for x in cell.begin_state(*args, **kwargs)]

    def _share_out(self, states: Sequence[Any]) -> list[tuple[Any, list[Any]]]:
        """Each child with its own states."""
        shares, start = [], 0
        for cell in self._children.values():
            end = start + len(cell.state_info())
            shares.append((cell, list(states[start:end])))
            start = end
        if start != len(states):
            raise ValueError(f"'{self.name}' has {start} states, but was given {len(states)}")
        return shares


class _Stack(_Group):
    def add(self, cell: RecurrentCell) -> None:
        """Put a cell on top."""
        self.register_child(cell)

    def __getitem__(self, i: int) -> Any:
        return list(self._children.values())[i]

    def __len__(self) -> int:
        return len(self._children)

    def _step(self, inputs: Any, states: Sequence[Any]) -> tuple[Any, list[Any]]:
        new_states = []
        for cell, own in self._share_out(states):
            inputs, own = cell(inputs, own)
            new_states += own
        return inputs, new_states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        sequences = Sequences(length, inputs, layout)
        states = sequences.zero_states(self) if begin_state is None else begin_state
        new_states = []
        for cell, own in self._share_out(states):
            inputs, own = cell.unroll(length, inputs, own, layout, None, valid_length)
            new_states += own
        return sequences.shaped(inputs, merge_outputs), new_states


class SequentialRNNCell(_Stack):
    """Cells on top of each other, each taking the output of the one below."""

    def forward(self, inputs: Any, states: Any) -> Any:
        self._counter += 1
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):  # type: ignore[misc]
    """Hybrid cells on top of each other, each taking the output of the one below."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self._step(inputs, states)


class DropoutCell(HybridRecurrentCell):
    """Dropout as a cell with no state. One mask is shared along `axes`."""

    def __init__(
        self,
        rate: float,
        axes: Sequence[int] = (),
        prefix: str | None = None,
        params: ParameterDict | None = None,
    ) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = rate, axes

    def _alias(self) -> str:
        return "dropout"

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if self._rate == 0:
            return inputs, states
        name = f"t{self._counter}_fwd"
        return F.Dropout(inputs, p=self._rate, axes=self._axes, name=name), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        sequences = Sequences(length, inputs, layout)
        inputs = sequences.shaped(inputs, merge_outputs)
        if isinstance(inputs, tensor_types):
            outputs = self.hybrid_forward(sequences.F, inputs, [])[0]
        else:
            outputs = [self(step, [])[0] for step in inputs]
        return sequences.masked(outputs, valid_length), []


class ModifierCell(HybridRecurrentCell):
    """Changes what `base_cell` does, and from then on is used in its place."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        base_cell._require_unmodified()
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell = base_cell
        base_cell._modified = True

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"

    def state_info(self, batch_size: int = 0) -> list[dict[str, Any]]:
        return self.base_cell.state_info(batch_size)

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        self._require_unmodified()
        if args and callable(args[0]):
            kwargs["func"], args = args[0], args[1:]
        with self._unwrapped() as cell:
            return cell.begin_state(*args, **kwargs)

    @contextmanager
    def _unwrapped(self) -> Iterator[RecurrentCell]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True


class ZoneoutCell(ModifierCell):
    """In training, each output and each state keeps its previous value with some probability."""

    def __init__(
        self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if any(isinstance(cell, BidirectionalCell) for cell in base_cell._walk()):
            raise AssertionError(
                "A BidirectionalCell cannot be stepped: apply zoneout to its two cells instead"
            )
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def _alias(self) -> str:
        return "zoneout"

    def __repr__(self) -> str:
        rates = f"p_out={self.zoneout_outputs}, p_state={self.zoneout_states}"
        return f"{type(self).__name__}({rates}, {self.base_cell})"

    def reset(self) -> None:
        super().reset()
        self._prev_output: Any = None

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:  # type: ignore[override]
        super().hybridize(active, **kwargs)
        # A graph of one step could not remember the output of the step before.
        self._active = active and not self.zoneout_outputs

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        def sometimes_old(rate: float, new: Any, old: Any) -> Any:
            if rate == 0:
                return new
            renewed = F.Dropout(F.ones_like(new), p=rate)
            return F.where(renewed, new, F.zeros_like(new) if old is None else old)

        output, new_states = self.base_cell(inputs, states)
        # A symbol left by tracing is no output of an earlier step.
        previous = self._prev_output if type(self._prev_output) is type(output) else None
        output = self._prev_output = sometimes_old(self.zoneout_outputs, output, previous)
        rate = self.zoneout_states
        return output, [sometimes_old(rate, new, old) for new, old in zip(new_states, states)]


class ResidualCell(ModifierCell):
    """Adds the input of `base_cell` to its output."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, new_states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), new_states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        with self._unwrapped() as cell:
            outputs, states = cell.unroll(
                length, inputs, begin_state, layout, merge_outputs, valid_length
            )
        sequences = Sequences(length, inputs, layout)
        add, inputs = sequences.F.elemwise_add, sequences.masked(inputs, valid_length)
        if isinstance(outputs, tensor_types):
            return add(outputs, sequences.merged(inputs)), states
        return list(map(add, outputs, sequences.steps(inputs))), states


class BidirectionalCell(_Group, HybridRecurrentCell):  # type: ignore[misc]
    """Unrolls `l_cell` forwards and `r_cell` backwards, and joins their outputs at each step."""

    def __init__(
        self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(prefix="")
        self._output_prefix = output_prefix
        self.register_child(l_cell, "l_cell")
        self.register_child(r_cell, "r_cell")

    def __call__(self, *args: Any) -> Any:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence: call unroll")

    def __repr__(self) -> str:
        return "{}(forward={}, backward={})".format(type(self).__name__, *self._children.values())

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, list[Any]]:
        self.reset()
        sequences = Sequences(length, inputs, layout)
        states = sequences.zero_states(self) if begin_state is None else begin_state
        (left, left_states), (right, right_states) = self._share_out(states)
        steps = sequences.steps(inputs)
        ahead, left_states = left.unroll(
            length, steps, left_states, layout, merge_outputs, valid_length
        )
        back, right_states = right.unroll(
            length, sequences.reversed(steps, valid_length), right_states, layout, False,
            valid_length,
        )  # fmt: skip
        back, concat = sequences.reversed(back, valid_length), sequences.F.concat
        if isinstance(ahead, tensor_types):
            outputs = concat(ahead, sequences.merged(back), dim=2, name=f"{self._output_prefix}out")
        else:
            outputs = [
                concat(*pair, dim=1, name=f"{self._output_prefix}t{time}")
                for time, pair in enumerate(zip(ahead, back))
            ]
        return outputs, [*left_states, *right_states]
