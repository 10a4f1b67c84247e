"""Checkpoints that hold an array for each gate, so that fused and plain cells can share them."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import mxnet
from mxnet.rnn.base import BaseRNNCell, sym
from mxnet.rnn.composite import pack_all, unpack_all

Cells = BaseRNNCell | Sequence[BaseRNNCell]


def _listed(cells: Cells) -> Sequence[BaseRNNCell]:
    return [cells] if isinstance(cells, BaseRNNCell) else cells


def rnn_unroll(
    cell: BaseRNNCell,
    length: int,
    inputs: Any = None,
    begin_state: Any = None,
    input_prefix: str = "",
    layout: str = "NTC",
) -> tuple[Any, list[Any]]:
    """Deprecated: use `cell.unroll`. With no inputs, step n reads `{input_prefix}t{n}_data`."""
    warnings.warn("rnn_unroll is deprecated; use the cell's unroll method", stacklevel=2)
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{step}_data") for step in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


def save_rnn_checkpoint(
    cells: Cells,
    prefix: str,
    epoch: int,
    symbol: Any,
    arg_params: Mapping[str, Any],
    aux_params: Mapping[str, Any],
) -> None:
    """`mx.model.save_checkpoint`, with the weights of `cells` unpacked."""
    unpacked = unpack_all(_listed(cells), arg_params)
    mxnet.model.save_checkpoint(prefix, epoch, symbol, unpacked, aux_params)


def load_rnn_checkpoint(cells: Cells, prefix: str, epoch: int) -> tuple[Any, Any, Any]:
    """`mx.model.load_checkpoint`, with the weights packed for `cells`."""
    symbol, unpacked, aux_params = mxnet.model.load_checkpoint(prefix, epoch)
    return symbol, pack_all(_listed(cells), unpacked), aux_params


def do_rnn_checkpoint(cells: Cells, prefix: str, period: int = 1) -> Callable[..., None]:
    """An epoch-end callback that calls `save_rnn_checkpoint` after every `period` epochs."""
    every = max(int(period), 1)

    def save(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        finished = iter_no + 1
        if not finished % every:
            save_rnn_checkpoint(cells, prefix, finished, sym, arg, aux)

    return save
