"""The operators whose names start with an underscore."""

from typing import TYPE_CHECKING

from mxnet.symbol.symbol import Symbol, load_json

if TYPE_CHECKING:  # The package fills this module in from the operators.
    from mxnet._stubs.symbol._internal import *  # noqa: F403


def _CachedOp(*data: Symbol, subgraph: str, name: str | None = None) -> Symbol:
    """The graph whose JSON is `subgraph`, on `data`. It becomes part of the graph around it."""
    return load_json(subgraph)(*data, name=name)
