"""Name scopes, from which blocks, parameters and operators get their automatic names."""

import threading
from collections import Counter
from typing import Any

from mxnet.gluon._parameter_dict import ParameterDict
from mxnet.name import NameManager, Prefix


class _Entered(threading.local):
    def __init__(self) -> None:
        self.scopes: list[tuple[BlockScope, Prefix]] = []


_ENTERED = _Entered()


class BlockScope:
    """Inside it, new blocks and operators are named after `block`, unless its prefix is ''."""

    def __init__(self, block: Any) -> None:
        self._block = block
        self._counter: Counter[str] = Counter()

    @staticmethod
    def create(prefix: str | None, params: Any, hint: str) -> tuple[str, ParameterDict]:
        return name_block(prefix, params, hint)

    def __enter__(self) -> BlockScope:
        if not self._block._empty_prefix:
            operator_names = Prefix(self._block.prefix)
            operator_names.__enter__()
            _ENTERED.scopes.append((self, operator_names))
        return self

    def __exit__(self, *exception: Any) -> None:
        if not self._block._empty_prefix:
            _ENTERED.scopes.pop()[1].__exit__(*exception)


def name_block(
    prefix: str | None, shared: ParameterDict | None, hint: str
) -> tuple[str, ParameterDict]:
    """The full prefix of a new block, and its dictionary of parameters."""
    if not _ENTERED.scopes:
        prefix = f"{NameManager.current.get(None, hint)}_" if prefix is None else prefix
        outer_prefix, outer = "", ParameterDict()
    else:
        scope = _ENTERED.scopes[-1][0]
        if prefix is None:
            prefix = f"{hint}{scope._counter[hint]}_"
            scope._counter[hint] += 1
        outer_prefix, outer = scope._block.prefix, scope._block.params
    if shared is None:
        return outer_prefix + prefix, ParameterDict(outer.prefix + prefix, outer._shared)
    return outer_prefix + prefix, ParameterDict(shared.prefix, shared)
