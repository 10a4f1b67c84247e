"""A module of `mx.np` or `mx.npx` as `mx.sym` shows it."""

import functools
import inspect
from collections.abc import Callable
from types import ModuleType
from typing import Any

from mxnet.numpy._dispatch import building_graph


def symbolic_view(module: ModuleType) -> Callable[[str], Any]:
    """A module's `__getattr__` that gives the functions of `module`, set to build a graph."""

    @functools.cache
    def find(name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        member = getattr(module, name)
        if inspect.ismodule(member):
            view = ModuleType(member.__name__, member.__doc__)
            vars(view)["__getattr__"] = symbolic_view(member)
            return view
        return building_graph()(member) if inspect.isfunction(member) else member

    return find
