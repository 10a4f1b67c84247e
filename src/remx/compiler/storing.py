"""Which values are stored, and which are computed again by each kernel that uses them."""

from collections import Counter
from collections.abc import Callable, Sequence

from remx.compiler.layout import Layouts, order_of, unrolled_axes
from remx.graph import Kind, hint, product
from remx.primitives import Elementwise, Tensor
from remx.primitives.elementwise import Cast, Where
from remx.primitives.movement import Overlay
from remx.primitives.reductions import Reduce

# Costs count machine instructions for one element.
_MOST_INLINED = 96  # Also bounds the depth of the lowering's recursion.
_MOST_UNROLLED = 300
_MOST_OPERANDS = 2  # Computing a value again from more arrays than this saves no traffic.
_ALWAYS_UNROLLED, _UNROLLED_ACROSS_VECTORS = 9, 27


def _elements(node: Tensor) -> int:
    return product(map(hint, node.shape)) if not isinstance(node.spec, list) else 0


class Storing:
    """The decision for every node, in `order`. `reads` gives the stored nodes behind a formula."""

    def __init__(
        self,
        order: Sequence[Tensor],
        layouts: Layouts,
        is_prepared: Callable[[Tensor], bool],
        fuse: bool,
        memory_cost: int,
    ) -> None:
        """`memory_cost` is that of writing an element to memory and reading it back."""
        self.stored: set[Tensor] = set()
        self.unrolled: set[Tensor] = set()
        self.cost: dict[Tensor, int] = {}
        self.reads: dict[Tensor, dict[Tensor, None]] = {}
        self._layouts = layouts
        self.elements = elements = {node: _elements(node) for node in order}

        uses = Counter[Tensor]()
        reread, flows, summed, kept = set(), set(), set(), set(layouts.required)
        for node in order:
            if node.primitive.kind is not Kind.VIEW:
                for x in dict.fromkeys(node.inputs):
                    base = layouts[x].base
                    uses[base] += 1
                    if unrolled_axes(node) and base.primitive.kind is Kind.REDUCE:
                        kept.add(base)  # Unrolling both would multiply their lengths.
                    if isinstance(node.primitive, Reduce) and 0 not in node.primitive.axes:
                        summed.add(base)  # Its rows are likely to stay in the cache.
                    if (
                        type(node.primitive) in (Elementwise, Cast, Where)
                        and elements[node] == elements[base]
                    ):
                        flows.add((base, node))
                    visits = max(
                        elements[x], elements[node] * (node.primitive.kind is Kind.ELEMENTWISE)
                    )
                    if visits >= 2 * elements[base] > 2:
                        reread.add(base)
                    if (
                        base.inputs
                        and elements[base] > 1
                        and is_prepared(base)
                        and not is_prepared(node)
                    ):
                        kept.add(base)

        # What alone follows a contraction is stored in its place, at no cost, as its epilogue.
        following = {base: node for base, node in flows if uses[base] == 1 and base not in kept}
        for node in order:
            if node.primitive.kind is Kind.CONTRACT and node in following:
                while node in following:
                    node = following[node]
                kept.add(node)

        for node in order:
            kind = node.primitive.kind
            if kind is Kind.VIEW:
                continue
            cost = self._measure(node)
            if kind is Kind.REDUCE and self._unrolls(node, cost):
                self.unrolled.add(node)
                cost *= elements[node.inputs[0]] // elements[node]
            elif kind not in (Kind.ELEMENTWISE, Kind.REINDEX) or unrolled_axes(node):
                kept.add(node)
            self.cost[node] = cost
            large = sum([2 * elements[x] >= elements[node] > 1 for x in self.reads[node]])
            affordable = memory_cost // 2 if node in summed else memory_cost
            if (
                node in kept
                or cost > _MOST_INLINED
                or (node in reread and cost > 1 and self.reads[node])
                or (uses[node] > 1 and (cost > affordable or large > _MOST_OPERANDS))
                or (not fuse and node.inputs)
            ):
                self.stored.add(node)

    def _measure(self, node: Tensor) -> int:
        primitive = node.primitive
        cost = getattr(primitive, "cost", 1) if node.inputs else 0
        reads = self.reads[node] = {}
        for base in dict.fromkeys([self._layouts[x].base for x in node.inputs]):
            if base in self.stored:
                reads[base] = None
            else:
                reads.update(self.reads[base])
                cost += self.cost[base]
        return cost * hint(product(primitive.layers())) if type(primitive) is Overlay else cost

    def _unrolls(self, node: Tensor, cost: int) -> bool:
        """A short reduction, such as a pooling window, becomes a plain formula."""
        assert isinstance(node.primitive, Reduce)
        (x,), axes = node.inputs, node.primitive.axes
        count = product(x.shape[axis] for axis in axes)
        if type(count) is not int or count * cost > _MOST_UNROLLED:
            return False
        innermost = [axis for axis in order_of(self._layouts[x].strides) if x.shape[axis] != 1][-1]
        return count <= (_ALWAYS_UNROLLED if innermost in axes else _UNROLLED_ACROSS_VECTORS)
