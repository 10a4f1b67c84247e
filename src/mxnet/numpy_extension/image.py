"""The image operators on `mx.np` arrays, and the functions of `mx.image`."""

import importlib
from typing import TYPE_CHECKING, Any

from mxnet.numpy._dispatch import operator_function
from remx.operators import OPERATORS

if TYPE_CHECKING:
    from mxnet._stubs.numpy_extension.image import *  # noqa: F403


def __getattr__(name: str) -> Any:
    if f"_npx__image_{name}" in OPERATORS:
        return globals().setdefault(name, operator_function(name, f"_npx__image_{name}"))
    if name.startswith("_"):
        raise AttributeError(name)
    return getattr(importlib.import_module("mxnet.image"), name)
