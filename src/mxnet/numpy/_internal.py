"""The `_npi_` operators, under the rest of their names."""

from typing import Any

from mxnet.numpy._dispatch import operator_function
from remx.operators import OPERATORS


def __getattr__(name: str) -> Any:
    if f"_npi_{name}" not in OPERATORS:
        raise AttributeError(f"there is no operator named '_npi_{name}'")
    return globals().setdefault(name, operator_function(name, f"_npi_{name}"))
