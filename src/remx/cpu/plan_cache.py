"""Plans of fixed sizes on disk, so that a later process neither fuses nor lowers them again."""

import hashlib
import json
from collections.abc import Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np

import remx
from remx import disk_cache
from remx.compiler.evaluation import BoundEvaluation
from remx.compiler.identity import identity, nodes_of
from remx.compiler.plans import Needs
from remx.cpu import machine_code
from remx.cpu.calls import CallList, NativeCall
from remx.cpu.machine_code import Code
from remx.cpu.plan import BoundPlan, Plan, Source
from remx.cpu.target import Target, host_target
from remx.graph import Binding, Program, SizeScope, Spec
from remx.primitives import Tensor
from remx.settings import switch
from remx.threads import thread_count

_LEAST_NODES = 100  # A smaller graph is planned about as soon as it is looked up.
_MOST_TABLE_BYTES = 1 << 20
type Listed = tuple[Needs, list[CallList]]


def compile_program(program: Program) -> Source | None:
    """None if the processor, or a dtype of the program, is one that only NumPy serves."""
    target, nodes = host_target(), nodes_of(program)
    if target is None or any(
        isinstance(node.spec, Spec) and node.dtype.kind not in "fiubV" for node in nodes
    ):
        return None
    is_wanted = len(nodes) >= _LEAST_NODES and not switch("MXNET_FUSION_VERBOSE", False)
    name = identity(program, nodes) if is_wanted else None
    if name is None:
        return Plan(program, target)
    settings = target, thread_count(), switch("MXNET_USE_FUSION", True)
    key = hashlib.sha256(repr((_fingerprint(), settings, name)).encode()).hexdigest()
    text = disk_cache.read(key)
    listed = _decoded(json.loads(text), nodes) if text else None
    if listed is None:
        listed = Plan(program, target).listed(SizeScope().bind([]))  # type: ignore[arg-type]
        if fields := _encoded(listed, nodes):
            disk_cache.write(key, json.dumps(fields, default=_plain).encode())
    return Fixed(program, target, listed)


class Fixed:
    """The tables of a plan that has no symbols, without the graphs that they were made from."""

    def __init__(self, program: Program, target: Target, listed: Listed) -> None:
        self._program, self.target, self._listed = program, target, listed

    def bind(self, binding: Binding) -> BoundPlan:
        return BoundPlan(*self._listed, self, binding)

    @cached_property
    def plan(self) -> Plan:
        """The same plan in full, for the profiler."""
        return Plan(self._program, self.target)


@cache
def _fingerprint() -> tuple[str, ...]:
    """The source of every rule and lowering, and the libraries that they call."""
    digest = hashlib.sha256()
    for path in sorted(Path(remx.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest(), np.__version__, repr(machine_code.fingerprint())


def _plain(value: Code | np.dtype[Any] | np.integer | set[int]) -> Any:
    if isinstance(value, Code):
        return value.key
    if isinstance(value, np.dtype):
        return value.name
    return sorted(value) if isinstance(value, set) else int(value)


def _encoded(listed: Listed, nodes: Sequence[Tensor]) -> list[Any] | None:
    """None if the plan has large constants, or calls NumPy for what is not a node of its graph."""
    needs, stages = listed
    numbers = {node.primitive: number for number, node in enumerate(nodes)}
    evaluated = [x for stage in stages for x in stage.calls if isinstance(x, BoundEvaluation)]
    if sum(table.nbytes for table in needs.tables) > _MOST_TABLE_BYTES or any(
        call.primitive not in numbers for call in evaluated
    ):
        return None

    def plain(call: Any) -> Sequence[Any]:
        return call if type(call) is NativeCall else [numbers[call.primitive], *call[1:]]

    tables = [[table.shape, table.dtype, table.tobytes().hex()] for table in needs.tables]
    lists = [[list(map(plain, calls)), *words] for calls, *words in stages]
    return [needs._replace(tables=tables), lists]


def _decoded(fields: list[Any], nodes: Sequence[Tensor]) -> Listed | None:
    """None if one of the kernels has left the cache."""
    needs, stages = Needs(*fields[0]), fields[1]
    keys = {word for _, *lists in stages for words in lists for word in words if type(word) is str}
    codes: dict[Any, Any] = {key: machine_code.recall(key) for key in keys}
    if None in codes.values():
        return None

    def located(place: Any) -> Any:
        return place and (place[0], tuple(place[1]), np.dtype(place[2]), *place[3:])

    def call(fields: list[Any]) -> NativeCall | BoundEvaluation:
        if len(fields) == len(NativeCall._fields):
            return NativeCall(*fields)
        number, *places, several = fields
        operands, results = (list(map(located, side)) for side in places)
        return BoundEvaluation(nodes[number].primitive, operands, results, several)

    outputs, gradients = (
        [(tuple(shape), np.dtype(dtype)) for shape, dtype in specs]
        for specs in (needs.outputs, needs.gradients)
    )
    tables = [
        np.ndarray(shape, dtype, bytearray.fromhex(text)) for shape, dtype, text in needs.tables
    ]
    overwritable = [set(inputs) for inputs in needs.overwritable]
    return Needs(outputs, gradients, needs.sizes, tables, needs.prepares, overwritable), [
        CallList(list(map(call, calls)), *([codes.get(w, w) for w in words] for words in lists))
        for calls, *lists in stages
    ]
