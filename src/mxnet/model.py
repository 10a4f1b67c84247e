"""Checkpoints of symbolic models, and the old `FeedForward` model."""

import logging
import os
from collections.abc import Mapping
from typing import Any, NamedTuple

from mxnet import ndarray as nd
from mxnet import symbol as sym
from mxnet._feed_forward import FeedForward
from mxnet.ndarray import NDArray
from remx.errors import MXNetValueError

__all__ = ["BatchEndParam", "FeedForward", "load_checkpoint", "load_params", "save_checkpoint"]

type Params = dict[str, NDArray]
type Prefix = str | os.PathLike[str]


class BatchEndParam(NamedTuple):
    """What a callback is given after a batch. `locals` are the variables of the loop."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


def _epoch_file(prefix: Prefix, epoch: int, suffix: str = "params") -> str:
    return f"{os.fspath(prefix)}-{int(epoch):04d}.{suffix}"


def _write_params(path: Prefix, args: Mapping[str, NDArray], aux: Mapping[str, NDArray]) -> None:
    groups = ("arg", args), ("aux", aux)
    nd.save(path, {f"{kind}:{name}": x for kind, group in groups for name, x in group.items()})


def _read_params(path: Prefix) -> tuple[Params, Params]:
    saved: Any = nd.load(path)
    groups: dict[str, Params] = {"arg": {}, "aux": {}}
    for key in saved:
        kind, _, name = key.partition(":") if isinstance(key, str) else ("", "", "")
        if kind not in groups:
            raise MXNetValueError(
                f"{path} is not a checkpoint: its names must start with 'arg:' or 'aux:'. "
                "Read a file of Gluon's save_parameters with load_parameters or mx.nd.load"
            )
        groups[kind][name] = saved[key]
    return groups["arg"], groups["aux"]


def save_checkpoint(
    prefix: Prefix,
    epoch: int,
    symbol: sym.Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write `prefix-symbol.json`, unless `symbol` is None, and `prefix-0000.params`."""
    path = _epoch_file(prefix, epoch)
    if symbol is not None:
        symbol.save(f"{os.fspath(prefix)}-symbol.json", remove_amp_cast)
    _write_params(path, arg_params, aux_params)
    logging.info('Saved checkpoint to "%s"', path)


def load_params(prefix: Prefix, epoch: int) -> tuple[Params, Params]:
    """The arguments and the auxiliary states of a checkpoint."""
    return _read_params(_epoch_file(prefix, epoch))


def load_checkpoint(prefix: Prefix, epoch: int) -> tuple[sym.Symbol, Params, Params]:
    """The symbol, the arguments and the auxiliary states that `save_checkpoint` wrote."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
