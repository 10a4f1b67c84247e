"""The compiler's driver: a program in, kernels in running order out."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np

from remx.compiler.folding import Stability, fold_scales
from remx.compiler.fusion import Fusion, Group
from remx.compiler.layout import Layout, Layouts
from remx.compiler.recomputing import recomputed
from remx.compiler.rewriting import Rewriter, Rules
from remx.compiler.simplify import SIMPLIFY
from remx.compiler.storing import Storing
from remx.graph import Kind, Program, Size, same, topological_order
from remx.graph.node import Origin
from remx.kernel.kernels import Buffer, Evaluation, Kernel, View
from remx.primitives import Tensor
from remx.primitives.movement import Assemble
from remx.primitives.sources import Table
from remx.settings import switch


class Stage(IntEnum):
    PREPARE = 0  # Runs when a stable input has changed.
    FORWARD = 1
    BACKWARD = 2


@dataclass
class Schedule:
    """Steps by stage, and the buffers that the caller provides. The rest are temporary."""

    steps: list[list[Kernel | Evaluation]]
    inputs: list[Buffer]
    outputs: list[Buffer]
    heads: list[Buffer]
    gradients: list[Buffer]
    tables: dict[Buffer, np.ndarray]
    origins: dict[Buffer, dict[Origin, None]]  # The user's operators whose work fills a buffer.


def schedule(
    program: Program, target_rules: Callable[[Stability], Rules], memory_cost: int, frugal: bool
) -> Schedule:
    """`target_rules` rewrites contractions into what the back end has kernels for.

    `memory_cost` is how many instructions take as long as storing an element and loading it. A
    `frugal` backward pass makes cheap values again.
    """
    fuse = switch("MXNET_USE_FUSION", True)
    given, count = [*program.inputs, *program.heads], len(program.outputs)
    symbolic = any(type(size) is Size for x in given for size in x.shape)
    stability = Stability([program.inputs[number] for number in program.stable], symbolic)
    roots = Rewriter(SIMPLIFY, given)([*program.outputs, *program.gradients])
    if program.stable:
        roots = fold_scales(roots, given, stability)
    roots = Rewriter(target_rules(stability), given)(roots)

    layouts = Layouts()
    layouts.arrange(given)
    roots = layouts.arrange(roots)
    is_prepared = stability.is_prepared if program.stable else lambda node: False
    forward = set(topological_order(roots[:count]))
    taken = set(given)
    for number, root in enumerate(roots):
        base = layouts[root].base
        fixed = bool(program.stable) and stability.is_fixed(base)
        borrowed = base in taken or not base.inputs or fixed
        whole = (
            layouts.is_dense(root) and same(layouts[root].offset, 0) and same(base.size, root.size)
        )
        if borrowed or not whole or (number >= count and base in forward):
            roots[number] = base = layouts.copied(root)
        layouts.required.add(base)
        taken.add(base)
    delivered = {layouts[root].base for root in roots}
    forward.update(roots[:count])

    def is_kept(node: Tensor) -> bool:
        return node not in delivered and is_prepared(node)

    order = topological_order(roots)
    storing = Storing(order, layouts, is_kept, fuse, memory_cost)
    if frugal and (twins := recomputed(order, forward, delivered, layouts, storing)):
        roots[count:] = [twins.get(root, root) for root in roots[count:]]
        order = topological_order(roots)
        storing = Storing(order, layouts, is_kept, fuse, memory_cost)
    ends = [layouts[root].base for root in roots]
    buffers = {x: Buffer(x.size, x.dtype) for x in (*given, *ends)}
    results = [buffers[x] for x in ends]
    tables, parts = {}, dict(_parts(order, layouts))

    def view(node: Tensor) -> View:
        base, offset, strides, _ = parts.get(node) or layouts[node]
        if base not in buffers:
            buffers[base] = Buffer(base.size, base.dtype)
        return View(buffers[base], offset, node.shape, strides)

    def stage(node: Tensor) -> Stage:
        if program.stable and node not in delivered and stability.is_fixed(node):
            return Stage.PREPARE
        return Stage.FORWARD if node in forward else Stage.BACKWARD

    fusion = Fusion(layouts, storing, view, fuse)
    for node in order:
        if isinstance(node.primitive, Table):
            tables[view(node).buffer] = np.ascontiguousarray(node.primitive.values)
        elif node in storing.stored and node.primitive.kind not in (Kind.INPUT, Kind.ASSEMBLE):
            fusion.add(node, stage(parts[node].base if node in parts else node))

    _drop_unread_stores(fusion.groups, results)
    steps = [[g.step for g in _running_order(fusion.groups, stage)] for stage in Stage]
    inputs, heads = ([buffers[x] for x in side] for side in (program.inputs, program.heads))
    used = {*results, *(buffer for group in fusion.groups for buffer in group.reads)}
    homes = {x: buffers[x] for x in order if buffers.get(x) in used}
    homes |= {x: buffers[place.base] for x, place in parts.items()}
    origins = _origins(order, homes)
    return Schedule(steps, inputs, results[:count], heads, results[count:], tables, origins)


def _origins(
    order: Sequence[Tensor], homes: dict[Tensor, Buffer]
) -> dict[Buffer, dict[Origin, None]]:
    """`homes` has the nodes that reach memory. The others count towards those that use them."""
    behind: dict[Tensor, dict[Origin, None]] = {}
    found: dict[Buffer, dict[Origin, None]] = {}
    for node in order:
        own = {origin: None for x in node.inputs if x not in homes for origin in behind[x]}
        if node.origin and node.inputs and node.primitive.kind is not Kind.VIEW:
            own[node.origin] = None
        behind[node] = own if getattr(node.spec, "shape", True) else {}  # Scalars are no work.
        if node in homes:
            found.setdefault(homes[node], {}).update(own)
    return found


def _parts(order: Sequence[Tensor], layouts: Layouts) -> Iterator[tuple[Tensor, Layout]]:
    """The operands of an assembly are written straight to their places in it."""
    for node in order:
        if isinstance(node.primitive, Assemble):
            whole = layouts[node].strides
            strides = tuple(stride * step for stride, step in zip(whole, node.primitive.steps))
            for part, starts in zip(node.inputs, node.primitive.starts):
                offset = sum(start * stride for start, stride in zip(starts, whole))
                yield part, Layout(node, offset, strides, False)


def _drop_unread_stores(groups: list[Group], results: list[Buffer]) -> None:
    """A value that only its own kernel uses never goes to memory."""
    read = {*results, *(buffer for group in groups for buffer in group.reads)}
    for group in groups:
        if isinstance(kernel := group.step, Kernel):
            kernel.stores = [store for store in kernel.stores if store.buffer in read]
            kernel.inner_stores = [store for store in kernel.inner_stores if store.buffer in read]


class _Waiting:
    """A group as a node for `topological_order`."""

    def __init__(self, group: Group) -> None:
        self.group, self.depth = group, 0
        self.inputs: list[_Waiting] = []


def _running_order(groups: list[Group], stage: Stage) -> list[Group]:
    """Finish short chains first and start side work last, so that few buffers are alive at once."""
    nodes: dict[Group, Any] = {
        g: _Waiting(g) for g in sorted(groups, key=lambda g: g.depth) if g.stage == stage
    }
    sinks = dict(nodes)
    for group, node in nodes.items():
        node.inputs = sorted((nodes[g] for g in group.needs if g in nodes), key=lambda n: -n.depth)
        node.depth = 1 + (node.inputs[0].depth if node.inputs else 0)
        for needed in group.needs:
            sinks.pop(needed, None)
    ordered = topological_order(sorted(sinks.values(), key=lambda n: (n.depth, n.group.number)))
    return [node.group for node in ordered]
