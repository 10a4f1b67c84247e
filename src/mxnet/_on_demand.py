"""Subpackages that are imported when they are first used, to keep `import mxnet` quick."""

from collections.abc import Callable
from importlib import import_module
from types import ModuleType
from typing import Any


def on_demand(package: str, *names: str) -> Callable[[str], ModuleType]:
    """A `__getattr__` for `package` that imports the modules of these names."""

    def load(name: str) -> ModuleType:
        if name not in names:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return import_module(f"{package}.{name}")

    return load


def from_package(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module in which MXNet defines functions that its package offers."""

    def find(name: str) -> Any:
        function = vars(import_module(module.rpartition(".")[0])).get(name)
        if not callable(function):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return function

    return find
