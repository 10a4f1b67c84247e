"""Naming a program by its content, so that another process can recognise it."""

import dataclasses
import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np

from remx.graph import Program, topological_order
from remx.primitives import Elementwise, Tensor
from remx.primitives.gradients import CustomGradient
from remx.primitives.sources import Table
from remx.primitives.tensor import Input

_LITERALS = (int, float, bool, str, bytes, type(None))


class _Nameless(Exception):
    """A symbolic size, or code whose source the caller's key does not cover."""


def nodes_of(program: Program) -> list[Tensor]:
    return topological_order(
        [*program.inputs, *program.heads, *program.outputs, *program.gradients]
    )


def identity(program: Program, nodes: Sequence[Tensor]) -> str | None:
    """Equal for programs that compute alike, given this package's source. None if unknown."""
    try:
        return hashlib.sha256(repr(_listed(program, nodes)).encode()).hexdigest()
    except _Nameless:
        return None


def _listed(program: Program, nodes: Sequence[Tensor]) -> list[Any]:
    numbers = {node: number for number, node in enumerate(nodes)}
    lines = [
        (
            type(node) is Tensor,
            _plain(node.primitive),
            [numbers[x] for x in node.inputs] or _plain(node.spec),
        )
        for node in nodes
    ]
    edges = program.inputs, program.heads, program.outputs, program.gradients
    return [lines, [[numbers[x] for x in edge] for edge in edges], sorted(program.stable)]


def _plain(value: Any) -> Any:
    """A value whose repr tells it from every other."""
    kind = type(value)
    if kind in _LITERALS or isinstance(value, np.generic):
        return value
    if isinstance(value, tuple | list):
        return [item if type(item) is int else _plain(item) for item in value]
    if isinstance(value, np.dtype):
        return value.char, value.itemsize
    if kind is Elementwise:
        return value.name
    if kind in (Input, CustomGradient):  # A gradient's rule has done its work by now.
        return kind.__name__
    if kind is Table:
        return hashlib.sha256(value.values.tobytes()).hexdigest()
    if kind is Program:
        return _listed(value, nodes_of(value))
    if kind is type:
        return value.__module__, value.__qualname__
    if dataclasses.is_dataclass(value) and kind.__module__.startswith("remx."):
        fields = [_plain(getattr(value, field.name)) for field in dataclasses.fields(value)]
        return kind.__module__, kind.__qualname__, fields
    raise _Nameless
