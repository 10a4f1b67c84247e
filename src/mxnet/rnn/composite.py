"""Cells that join, or change, other cells."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

from mxnet.rnn.base import BaseRNNCell, RNNParams, arranged, as_steps, sym
from remx.errors import MXNetValueError


class _Container(BaseRNNCell):
    """Several cells, whose states lie side by side in one list."""

    def __init__(self, prefix: str, params: RNNParams | None) -> None:
        self._cells: list[BaseRNNCell] = []
        super().__init__(prefix, params)

    def _adopt(self, cell: BaseRNNCell) -> None:
        if not self._own_params:
            if not cell._own_params:
                raise MXNetValueError("give params to the outer cell or to those inside, not both")
            cell.params._params.update(self.params._params)
        self.params._params.update(cell.params._params)
        self._cells.append(cell)

    @property
    def state_info(self) -> list[Any]:
        return [info for cell in self._cells for info in cell.state_info]

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:
        options = kwargs if func is None else {"func": func, **kwargs}
        return [state for cell in self._cells for state in cell.begin_state(**options)]

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return unpack_all(self._cells, args)

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return pack_all(self._cells, args)

    def _share_out(self, states: Any) -> list[tuple[BaseRNNCell, list[Any]]]:
        remaining = iter(self.begin_state() if states is None else states)
        return [(cell, list(islice(remaining, len(cell.state_info)))) for cell in self._cells]


def unpack_all(cells: Sequence[BaseRNNCell], args: Mapping[str, Any]) -> dict[str, Any]:
    for cell in cells:
        args = cell.unpack_weights(args)
    return dict(args)


def pack_all(cells: Sequence[BaseRNNCell], args: Mapping[str, Any]) -> dict[str, Any]:
    for cell in cells:
        args = cell.pack_weights(args)
    return dict(args)


class SequentialRNNCell(_Container):
    """A stack of cells, each of which takes the output of the one before."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__("", params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        new = []
        for cell, own in self._share_out(states):
            inputs, own = cell(inputs, own)
            new += own
        return inputs, new

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        last = []
        for cell, own in self._share_out(begin_state):
            inputs, own = cell.unroll(length, inputs, own, layout, None)
            last += own
        return arranged(inputs, length, layout, merge_outputs), last


class BidirectionalCell(_Container):
    """Unrolls `l_cell` forwards and `r_cell` backwards, and joins their outputs.

    The last states come as two lists, one for each cell.
    """

    def __init__(
        self,
        l_cell: BaseRNNCell,
        r_cell: BaseRNNCell,
        params: RNNParams | None = None,
        output_prefix: str = "bi_",
    ) -> None:
        super().__init__("", params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        steps = as_steps(inputs, length, layout)
        outputs, last = [], []
        for (cell, own), way in zip(self._share_out(begin_state), (1, -1)):
            output, own = cell.unroll(length, steps[::way], own, layout, merge_outputs)
            outputs.append(output)
            last.append(own)
        ahead, behind = outputs
        if all(isinstance(output, sym.Symbol) for output in outputs):
            behind = sym.reverse(behind, axis=layout.index("T"))
            return sym.Concat(ahead, behind, dim=2, name=f"{self._output_prefix}out"), last
        pairs = zip(as_steps(ahead, length, layout), as_steps(behind, length, layout)[::-1])
        return [
            sym.Concat(*pair, dim=1, name=f"{self._output_prefix}t{number}")
            for number, pair in enumerate(pairs)
        ], last


class DropoutCell(BaseRNNCell):
    """Drops a share `dropout` of its input in training. It has no state."""

    def __init__(
        self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[Any]:
        return []

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        inputs = arranged(inputs, length, layout, merge_outputs)
        if isinstance(inputs, sym.Symbol):
            return self(inputs, [])
        return super().unroll(length, inputs, begin_state, layout, merge_outputs)


class ModifierCell(BaseRNNCell):
    """The base of cells that wrap one other, whose weights and states they use."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        self.base_cell = base_cell
        super().__init__()
        base_cell._modified = True

    @property
    def params(self) -> RNNParams:
        return self.base_cell.params

    @property
    def state_info(self) -> list[Any]:
        return self.base_cell.state_info

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:
        with self._unlocked() as cell:
            return cell.begin_state(kwargs.pop("init_sym", func), **kwargs)

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        return self.base_cell.pack_weights(args)

    @contextmanager
    def _unlocked(self) -> Iterator[BaseRNNCell]:
        self.base_cell._modified = False
        try:
            yield self.base_cell
        finally:
            self.base_cell._modified = True


class ZoneoutCell(ModifierCell):
    """In training, each output and state keeps its previous value with the given probability."""

    def __init__(
        self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0
    ) -> None:
        if type(base_cell).__call__ is BaseRNNCell.__call__:
            raise MXNetValueError(
                f"zoneout needs a cell that takes single steps, not a {type(base_cell).__name__}; "
                "unfuse it, or wrap the cells inside it"
            )
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        output, new = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            previous = sym.zeros_like(output) if self.prev_output is None else self.prev_output
            output = _zone_out(output, previous, self.zoneout_outputs)
        if self.zoneout_states:
            new = [_zone_out(*pair, self.zoneout_states) for pair in zip(new, states)]
        self.prev_output = output
        return output, new


def _zone_out(new: Any, old: Any, probability: float) -> Any:
    return sym.where(sym.Dropout(sym.ones_like(new), p=probability), new, old)


class ResidualCell(ModifierCell):
    """Adds the input of `base_cell` to its output."""

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        output, states = self.base_cell(inputs, states)
        return _with_residual(output, inputs), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        with self._unlocked() as cell:
            outputs, states = cell.unroll(length, inputs, begin_state, layout, merge_outputs)
        merged = isinstance(outputs, sym.Symbol)
        inputs = arranged(inputs, length, layout, merged)
        if merged:
            return _with_residual(outputs, inputs), states
        return list(map(_with_residual, outputs, inputs)), states


def _with_residual(output: Any, inputs: Any) -> Any:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")
