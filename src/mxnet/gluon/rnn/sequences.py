"""A sequence is either one tensor with a time axis or a list of steps."""

from collections.abc import Sequence
from typing import Any

from mxnet import ndarray, symbol
from mxnet.gluon.parameter import tensor_types
from mxnet.symbol import Symbol


class Sequences:
    """Converts between the two forms, for sequences of `length` steps like `example`."""

    def __init__(self, length: int, example: Any, layout: str) -> None:
        if "T" not in layout or "N" not in layout:
            raise ValueError(f"layout must name the axes N and T, as 'NTC' does, not {layout!r}")
        is_merged = isinstance(example, tensor_types)
        self.first = example if is_merged else example[0]
        self.F: Any = symbol if isinstance(self.first, Symbol) else ndarray
        self.length, self.axis, self.batch_size = length, layout.index("T"), 0
        steps = length if is_merged else len(example)
        if self.F is ndarray:
            self.batch_size = self.first.shape[layout.index("N") if is_merged else 0]
            steps = example.shape[self.axis] if is_merged else steps
        if steps != length:
            raise AssertionError(f"length is {length}, but the inputs have {steps} steps")

    def steps(self, sequence: Any, axis: int | None = None) -> list[Any]:
        if not isinstance(sequence, tensor_types):
            return list(sequence)
        axis = self.axis if axis is None else axis
        parts = self.F.split(sequence, axis=axis, num_outputs=self.length, squeeze_axis=True)
        return list(parts) if self.length > 1 else [parts]

    def merged(self, sequence: Any) -> Any:
        if isinstance(sequence, tensor_types):
            return sequence
        return self.F.stack(*sequence, axis=self.axis)

    def shaped(self, sequence: Any, merge: bool | None) -> Any:
        """As one tensor, as a list, or with None as it is."""
        if merge is None:
            return sequence
        return self.merged(sequence) if merge else self.steps(sequence)

    def masked(self, sequence: Any, valid_length: Any) -> Any:
        """With zeros past the end of each sample, in the form that it came in."""
        if valid_length is None:
            return sequence
        masked = self.F.SequenceMask(
            self.merged(sequence), valid_length, use_sequence_length=True, axis=self.axis
        )
        return self.shaped(masked, isinstance(sequence, tensor_types))

    def last(self, steps: Sequence[Any], valid_length: Any) -> Any:
        """The last valid step of each sample."""
        stacked = self.F.stack(*steps, axis=0)
        return self.F.SequenceLast(stacked, valid_length, use_sequence_length=True, axis=0)

    def reversed(self, sequence: Any, valid_length: Any) -> list[Any]:
        """The valid steps of each sample backwards, with the padding still at the end."""
        if valid_length is None:
            return self.steps(sequence)[::-1]
        stacked = self.F.stack(*self.steps(sequence), axis=0)
        flipped = self.F.SequenceReverse(stacked, valid_length, use_sequence_length=True)
        return self.steps(flipped, axis=0)

    def zero_states(self, cell: Any) -> list[Any]:
        if self.F is symbol:
            return cell.begin_state(func=symbol.zeros, batch_size=0)
        with self.first.context:
            return cell.begin_state(func=self._zeros, batch_size=self.batch_size)

    def _zeros(self, shape: Any, dtype: Any = None, **_: Any) -> Any:
        return ndarray.zeros(shape, dtype=dtype or self.first.dtype)
