"""MXNet's operators. Importing this package registers every family in it."""

import importlib
import pkgutil

from remx.operators.registry import OPERATORS, Operator, find

for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)

__all__ = ["OPERATORS", "Operator", "find"]
