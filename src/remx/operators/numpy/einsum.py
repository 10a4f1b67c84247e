"""Einstein summation: sums of products of any number of arrays, taken two at a time."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from itertools import combinations

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Dim
from remx.graph.dtypes import BOOL, FLOAT32
from remx.graph.sizes import hint
from remx.operators.attributes import Count
from remx.operators.numpy.promotion import numpy_operator, promoted
from remx.primitives import Tensor

Labels = Sequence[Hashable]  # One for each axis.
Term = tuple[Tensor, list[Hashable]]

_MOST_SEARCHED = 8  # The best order of more operands than this takes too long to find.


def summed_product(arrays: Sequence[Tensor], labels: Sequence[Labels], output: Labels) -> Tensor:
    """Multiply along axes with the same label, and sum over the labels that `output` lacks."""
    arrays = promoted(arrays)
    dtype = arrays[0].dtype
    sizes = _sizes(arrays, labels)
    if dtype == BOOL or (dtype.kind in "fV" and dtype.itemsize < 4 and len(arrays) > 2):
        arrays = [x.astype(FLOAT32) for x in arrays]
    terms = [_distinct(x, own, sizes) for x, own in zip(arrays, labels)]
    wanted = set(output)
    hints = {label: hint(size) for label, size in sizes.items()}
    while len(terms) > 1:
        held = [frozenset(own) for _, own in terms]
        for first, second in _next_pairs(held, wanted, hints):
            others = [term for number, term in enumerate(terms) if number not in (first, second)]
            needed = wanted.union(*(own for _, own in others))
            terms = [*others, _pair(terms[first], terms[second], needed)]
    return _arranged(_reduced(terms[0], wanted), output).astype(dtype)


def _sizes(arrays: Sequence[Tensor], labels: Sequence[Labels]) -> dict[Hashable, Dim]:
    sizes: dict[Hashable, Dim] = {}
    for x, own in zip(arrays, labels):
        for label, size in zip(own, x.shape):
            known = sizes.setdefault(label, size)
            if known != size:
                if (known != 1 and size != 1) or x.shape[own.index(label)] != size:
                    shapes = ", ".join(str(each.shape) for each in arrays)
                    raise ShapeError(f"sizes {known} and {size} of the shapes {shapes} must match")
                sizes[label] = size if known == 1 else known
    return sizes


def _distinct(x: Tensor, labels: Labels, sizes: Mapping[Hashable, Dim]) -> Term:
    """Drop the axes that broadcast, and take the diagonal where a label repeats."""
    kept = [label for label, size in zip(labels, x.shape) if size == sizes[label]]
    x = x.reshape([sizes[label] for label in kept])
    once = list(dict.fromkeys(kept))
    if len(once) < len(kept):
        shape = tuple(sizes[label] for label in once)
        x = P.gather(x, *(P.positions(shape, once.index(label)) for label in kept))
    return x, once


def _reduced(term: Term, needed: set[Hashable]) -> Term:
    x, labels = term
    spent = [axis for axis, label in enumerate(labels) if label not in needed]
    return P.reduce_sum(x, spent), [label for label in labels if label in needed]


def _arranged(term: Term, order: Labels) -> Tensor:
    """The axes in `order`, with one of size 1 for each label that the term lacks."""
    x, labels = term
    x = x.transpose([labels.index(label) for label in order if label in labels])
    sizes = iter(x.shape)
    return x.reshape([next(sizes) if label in labels else 1 for label in order])


def _pair(a: Term, b: Term, needed: set[Hashable]) -> Term:
    a, b = _reduced(a, needed | set(b[1])), _reduced(b, needed | set(a[1]))
    batch = [label for label in a[1] if label in b[1] and label in needed]
    depth = [label for label in a[1] if label not in needed]
    rows = [label for label in a[1] if label not in b[1]]
    columns = [label for label in b[1] if label not in a[1]]
    if depth and (rows or columns):
        left, right = _arranged(a, batch + rows + depth), _arranged(b, batch + depth + columns)
        return P.contract(left, right, len(batch), len(depth)), batch + rows + columns
    labels, dtype = a[1] + columns, a[0].dtype
    left, right = _arranged(a, labels), _arranged(b, labels)
    if dtype.kind in "fV":
        left, right = P.widen(left), P.widen(right)
    x, labels = _reduced((left * right, labels), needed)
    return x.astype(dtype), labels


def _next_pairs(
    held: Sequence[frozenset[Hashable]], wanted: set[Hashable], sizes: Mapping[Hashable, int]
) -> list[tuple[int, int]]:
    """Which terms to multiply, in turn. Each product replaces its two at the end of the list."""
    count = len(held)

    def volume(labels: frozenset[Hashable]) -> int:
        return math.prod(sizes[label] for label in labels)

    def left_by(group: Sequence[int]) -> frozenset[Hashable]:
        outside = wanted.union(*(held[i] for i in range(count) if i not in group))
        return frozenset().union(*(held[i] for i in group)) & outside

    def growth_and_cost(pair: tuple[int, int]) -> tuple[int, int]:
        a, b = held[pair[0]], held[pair[1]]
        return volume(left_by(pair)) - volume(a) - volume(b), volume(a | b)

    if count > _MOST_SEARCHED:  # Take the step that shrinks the terms most.
        pairs = list(combinations(range(count), 2))
        linked = [(i, j) for i, j in pairs if held[i] & held[j]] or pairs
        return [min(linked, key=growth_and_cost)]

    # For each set of terms, as bits: the fewest multiplications that join it, and its steps.
    best: dict[int, tuple[int, list[tuple[int, int]]]] = {1 << i: (0, []) for i in range(count)}
    left = {bits: left_by([i for i in range(count) if bits >> i & 1]) for bits in range(1 << count)}
    for bits in range(3, 1 << count):
        part = bits
        while part := (part - 1) & bits:
            if part < (rest := bits ^ part):
                cost = best[part][0] + best[rest][0] + volume(left[part] | left[rest])
                if bits not in best or cost < best[bits][0]:
                    best[bits] = cost, [*best[part][1], *best[rest][1], (part, rest)]
    groups, steps = [1 << i for i in range(count)], []
    for part, rest in best[(1 << count) - 1][1]:
        steps.append((groups.index(part), groups.index(rest)))
        groups = [*(group for group in groups if group not in (part, rest)), part | rest]
    return steps


def _labels(text: str, unnamed: int) -> list[Hashable]:
    """The axes of an ellipsis are numbered from its end, so that they broadcast."""
    before, dots, after = text.partition("...")
    return [*before, *(range(-unnamed, 0) if dots else ()), *after]


def _parse(subscripts: str, ranks: Sequence[int]) -> tuple[list[list[Hashable]], list[Hashable]]:
    inputs, arrow, result = subscripts.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if not all(re.fullmatch(r"[a-zA-Z]*(\.\.\.[a-zA-Z]*)?", text) for text in [*texts, result]):
        raise MXNetValueError(f"the subscripts {subscripts!r} must be like 'ij,...jk->...ik'")
    if len(texts) != len(ranks):
        raise MXNetValueError(f"{subscripts!r} names {len(texts)} operands, not {len(ranks)}")
    unnamed = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks)]
    labels = [_labels(text, count) for text, count in zip(texts, unnamed)]
    for text, own, rank in zip(texts, labels, ranks):
        if len(own) != rank:
            raise ShapeError(f"the subscripts {text!r} do not suit an operand of {rank} axes")
    if not arrow:
        result = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    if max(unnamed) and "..." not in result:
        raise MXNetValueError(f"the output of {subscripts!r} needs '...' for the unnamed axes")
    output = _labels(result, max(unnamed))
    if len(set(output)) < len(output) or not set(output) <= set().union(*labels):
        raise MXNetValueError(f"each output letter of {subscripts!r} must be an input's, once")
    return labels, output


@numpy_operator("_npi_einsum", counted_by="num_args")
def einsum(*data: Tensor, num_args: Count, subscripts: str = "", optimize: int = 0) -> Tensor:
    """Sum products over the letters that `subscripts` leaves out of the output.

    A good order of multiplication is always sought, whatever `optimize` says.
    """
    return summed_product(data, *_parse(subscripts, [x.ndim for x in data]))
