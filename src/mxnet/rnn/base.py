"""What all symbolic cells share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import mxnet.ndarray
import mxnet.symbol
from remx.errors import MXNetError, MXNetValueError

nd: Any = mxnet.ndarray  # Their operators are generated.
sym: Any = mxnet.symbol


class RNNParams:
    """The variables of a cell. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Any] = {}

    def get(self, name: str, **kwargs: Any) -> Any:
        """The variable `prefix + name`, which is made from `kwargs` when first asked for."""
        key = f"{self._prefix}{name}"
        if key not in self._params:
            self._params[key] = sym.var(key, **kwargs)
        return self._params[key]


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise MXNetValueError(f"the layout {layout!r} has no time axis 'T'")
    return layout.index("T")


def as_steps(sequence: Any, length: int, layout: str) -> list[Any]:
    """A sequence as a list with a symbol for each step."""
    if isinstance(sequence, sym.Symbol):
        if len(sequence) != 1:
            raise MXNetValueError("a sequence is one symbol or a list; use list() on a group")
        axis = time_axis(layout)
        return list(sym.split(sequence, axis=axis, num_outputs=length, squeeze_axis=1))
    if sequence is None:
        raise MXNetValueError("unroll needs inputs: a symbol, or a list of one for each step")
    if length is not None and len(sequence) != length:
        raise MXNetValueError(f"there are {len(sequence)} inputs for {length} steps")
    return list(sequence)


def as_merged(sequence: Any, length: int, layout: str) -> Any:
    """A sequence as one symbol with a time axis."""
    if isinstance(sequence, sym.Symbol):
        return sequence
    axis = time_axis(layout)
    steps = [sym.expand_dims(x, axis=axis) for x in as_steps(sequence, length, layout)]
    return sym.Concat(*steps, dim=axis)


def arranged(sequence: Any, length: int, layout: str, merge: bool | None) -> Any:
    if merge is None:
        return sequence
    return (as_merged if merge else as_steps)(sequence, length, layout)


class BaseRNNCell:
    """One step of a recurrent network: `output, states = cell(inputs, states)`.

    `prefix` starts the names of its symbols, and of its weights unless `params` is given.
    """

    _num_hidden: int

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._own_params = prefix, params is None
        self._params = RNNParams(prefix) if params is None else params
        self._modified = False
        self.reset()

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        raise NotImplementedError(f"{type(self).__name__} cannot take one step; use unroll()")

    def reset(self) -> None:
        """Number the steps from 0 again, for use in another graph."""
        self._counter = self._init_counter = -1

    @property
    def params(self) -> RNNParams:
        """The cell's variables."""
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """For each state, its `shape`, with 0 for the batch size, and its `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} does not describe its states")

    @property
    def state_shape(self) -> list[Any]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> Sequence[str]:
        return ()

    def begin_state(self, func: Callable[..., Any] | None = None, **kwargs: Any) -> list[Any]:
        """The first states, each from `func(name=..., shape=..., **kwargs)`; zeros by default."""
        if self._modified:
            raise MXNetError(
                "this cell is inside a modifier, such as ZoneoutCell; use that instead"
            )
        states = []
        for info in self.state_info:
            self._init_counter += 1
            name = f"{self._prefix}begin_state_{self._init_counter}"
            states.append((func or sym.zeros)(name=name, **(kwargs | (info or {}))))
        return states

    def unpack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """A copy of `args` with an array for each gate, which all kinds of cell can pack."""
        result = dict(args)
        for whole, parts in self._gate_keys():
            array = result.pop(whole)
            rows = array.shape[0] // len(parts)
            result |= {key: array[n * rows : (n + 1) * rows].copy() for n, key in enumerate(parts)}
        return result

    def pack_weights(self, args: Mapping[str, Any]) -> dict[str, Any]:
        """The reverse of `unpack_weights`: the arrays that this cell's symbols take."""
        result = dict(args)
        for whole, parts in self._gate_keys():
            result[whole] = nd.concat(*map(result.pop, parts), dim=0)
        return result

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
    ) -> tuple[Any, list[Any]]:
        """Take `length` steps, and give the outputs and the last states.

        `inputs` is a list of symbols, or one whose time axis is the 'T' of `layout`. The outputs
        are one symbol if `merge_outputs`, a list if it is False, and whichever is cheaper if None.
        """
        self.reset()
        steps = as_steps(inputs, length, layout)
        states = self.begin_state() if begin_state is None else begin_state
        for number, x in enumerate(steps):
            steps[number], states = self(x, states)
        return arranged(steps, length, layout, merge_outputs), states

    def _gate_keys(self) -> Iterator[tuple[str, list[str]]]:
        for source in ("i2h", "h2h") if self._gate_names else ():
            stem = self._prefix + source
            for kind in ("weight", "bias"):
                yield f"{stem}_{kind}", [f"{stem}{gate}_{kind}" for gate in self._gate_names]

    def _get_activation(self, inputs: Any, activation: Any, **kwargs: Any) -> Any:
        """Apply an activation that is a function, or the name of one."""
        if callable(activation):
            return activation(inputs, **kwargs)
        return sym.Activation(inputs, act_type=activation, **kwargs)
