"""Operators on graphs that are held as csr matrices of edge ids."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np

import remx.primitives as P
from remx.errors import MXNetValueError, ShapeError
from remx.graph import Primitive, Spec
from remx.graph.dtypes import FLOAT32, INT64
from remx.operators.attributes import AtLeast, Count, Ints
from remx.operators.registry import operator
from remx.operators.schema import Attributes, Indices
from remx.operators.sparse.arrays import as_dtype, converted, dense, sparse
from remx.operators.sparse.dispatch import Method, Types, Work, rule
from remx.operators.sparse.keys import locate
from remx.operators.sparse.pattern import CSR, DENSE, Pattern, checked_indices
from remx.operators.sparse.selection import renumbered
from remx.operators.tensor.classic import DTypes, gives
from remx.primitives import Tensor
from remx.runtime.seeds import next_key

Natural = Annotated[int, AtLeast(0)]
_FORWARD: dict[str, Callable[..., list[Any]]] = {}


class ByRule(Primitive):
    """An operator's sparse rule on dense arrays, for shape inference and inside control flow."""

    def __init__(self, name: str, attributes: Attributes, results: list[Spec]) -> None:
        self.name, self.attributes, self.results = name, attributes, results

    def infer(self, *_: Spec) -> list[Spec]:
        return self.results

    def evaluate(self, *inputs: np.ndarray) -> list[Any]:
        arrays = [dense(np.ascontiguousarray(x)) for x in inputs]
        return [x._read() for x in _FORWARD[self.name](self.attributes, *arrays)]

    def gradient(self, grads: Any, results: Any, *inputs: Tensor) -> Sequence[Any]:
        return [None] * len(inputs)


def _results(
    name: str, inputs: Sequence[Tensor], specs: Sequence[Any], **attributes: Any
) -> Sequence[Tensor]:
    if inputs[0].ndim != 2:
        raise ShapeError(f"a graph is a matrix; it cannot have shape {inputs[0].shape}")
    primitive = ByRule(name, attributes, [Spec(*spec) for spec in specs])
    return P.results(Tensor(primitive, tuple(inputs)))


def _like_the_graph(inputs: DTypes, outputs: DTypes) -> None:
    outputs[:] = inputs[:1] * len(outputs)


def _numbered(count: Callable[[Attributes], int]) -> dict[str, Any]:
    """The options of an operator with any number of inputs and results."""
    return {"outputs": lambda attributes: [f"output{n}" for n in range(count(attributes))]}


def _graph_rule(name: str, results: Callable[[Attributes], Types]) -> Callable[..., Any]:
    def register(forward: Callable[..., Any]) -> Callable[..., Any]:
        def run(work: Work, *inputs: Any) -> list[Any]:
            return forward(work.attributes, *inputs)

        _FORWARD[name] = forward
        rule(name, source=lambda _: True)(lambda _, given: Method(results(given), run))
        return forward

    return register


def _edges(graph: Any) -> tuple[Pattern, np.ndarray]:
    return converted(graph, CSR)._parts()


@operator("_contrib_edge_id")
def edge_id(data: Tensor, u: Indices, v: Indices) -> Tensor:
    """What the csr array `data` stores for each edge from `u` to `v`, or -1 if it has none."""
    if u.ndim != 1 or u.shape != v.shape:
        raise ShapeError(f"u and v must be vectors of one length, not {u.shape} and {v.shape}")
    return _results("_contrib_edge_id", (data, u, v), [(u.shape, data.dtype)])[0]


@_graph_rule("_contrib_edge_id", lambda _: (DENSE,))
def _edge_id(given: Attributes, graph: Any, u: Any, v: Any) -> list[Any]:
    pattern, ids = _edges(graph)
    rows, columns = (checked_indices(x._read(), n, "vertex") for x, n in zip((u, v), pattern.shape))
    places = locate(pattern.keys, rows * pattern.shape[1] + columns)
    found = as_dtype(np.full(places.size, -1), ids.dtype)
    is_stored = places >= 0
    stored = places[is_stored]
    found[is_stored] = ids[stored]
    return [dense(found)]


@operator("_contrib_dgl_adjacency")
def adjacency(data: Indices) -> Tensor:
    """The float32 csr array with a 1 for each edge of a graph."""
    return _results("_contrib_dgl_adjacency", (data,), [(data.shape, FLOAT32)])[0]


adjacency.dtypes(gives(FLOAT32))


@_graph_rule("_contrib_dgl_adjacency", lambda _: (CSR,))
def _adjacency(given: Attributes, graph: Any) -> list[Any]:
    pattern = _edges(graph)[0]
    return [sparse(pattern, np.ones(pattern.count, FLOAT32))]


def _subgraphs(attributes: Attributes) -> int:
    return (attributes["num_args"] - 1) * (1 + attributes["return_mapping"])


def _compacted(attributes: Attributes) -> int:
    return attributes["num_args"] // 2 * (1 + attributes["return_mapping"])


def _with_ids(given: Attributes, graphs: list[tuple[Pattern, np.ndarray]]) -> list[Any]:
    """The graphs with their edges numbered from 0, and then perhaps with their old ids."""
    fresh = [sparse(pattern, np.arange(ids.size).astype(ids.dtype)) for pattern, ids in graphs]
    return fresh + [sparse(*graph) for graph in graphs if given["return_mapping"]]


@operator("_contrib_dgl_subgraph", counted_by="num_args", **_numbered(_subgraphs))
def subgraph(*data: Indices, num_args: Count, return_mapping: bool) -> Sequence[Tensor]:
    """The subgraphs of the first array that the others, each of ascending vertices, induce.

    Their edges are numbered from 0. With `return_mapping` they follow again, with the old ids.
    """
    graph, *vertices = data
    specs = [((x.size, x.size), graph.dtype) for x in vertices] * (1 + return_mapping)
    return _results("_contrib_dgl_subgraph", data, specs, return_mapping=return_mapping)


def _ascending(vertices: np.ndarray, limit: int) -> np.ndarray:
    indices = checked_indices(vertices, limit, "vertex")
    if (indices[1:] <= indices[:-1]).any():
        raise MXNetValueError("the vertices must be distinct and in ascending order")
    return indices


@_graph_rule("_contrib_dgl_subgraph", lambda given: (CSR,) * _subgraphs(given))
def _subgraph(given: Attributes, graph: Any, *vertex_sets: Any) -> list[Any]:
    pattern, ids = _edges(graph)
    graphs = []
    for chosen in vertex_sets:
        vertices = _ascending(chosen._read(), min(pattern.shape))
        rows, places = pattern.taken(vertices)
        induced, kept = renumbered(rows, vertices)
        places = places[kept]
        graphs.append((induced, ids[places]))
    return _with_ids(given, graphs)


@operator("_contrib_dgl_graph_compact", counted_by="num_args", **_numbered(_compacted))
def graph_compact(
    *graph_data: Indices, num_args: Count, return_mapping: bool, graph_sizes: Ints
) -> Sequence[Tensor]:
    """Make sampled graphs square, with `graph_sizes` vertices. Their vertex arrays follow them.

    Edges are numbered from 0. With `return_mapping` the graphs follow again, with the old ids.
    """
    if num_args != 2 * len(graph_sizes):
        raise MXNetValueError("each of graph_sizes needs one graph and one array of vertices")
    pairs = list(zip(graph_data, graph_sizes))
    for (graph, size), vertices in zip(pairs, graph_data[len(pairs) :]):
        if graph.ndim != 2 or not 0 <= size <= min(graph.shape[0], vertices.size):
            raise MXNetValueError(f"a graph of shape {graph.shape} cannot have {size} vertices")
    specs = [((size, size), x.dtype) for x, size in pairs] * (1 + return_mapping)
    given = {"graph_sizes": graph_sizes, "return_mapping": return_mapping}
    return _results("_contrib_dgl_graph_compact", graph_data, specs, **given)


subgraph.dtypes(_like_the_graph)
graph_compact.dtypes(_like_the_graph)


@_graph_rule("_contrib_dgl_graph_compact", lambda given: (CSR,) * _compacted(given))
def _graph_compact(given: Attributes, *inputs: Any) -> list[Any]:
    sizes, graphs = given["graph_sizes"], []
    for graph, chosen, size in zip(inputs, inputs[len(sizes) :], sizes):
        pattern, ids = _edges(graph)
        vertices = _ascending(chosen._read().reshape(-1)[:size], pattern.shape[1])
        square, kept = renumbered(pattern.sliced(0, size), vertices)
        graphs.append((square, ids[kept]))
    return _with_ids(given, graphs)


def _sample(given: Attributes, graph: Any, weights: np.ndarray | None, seeds: Any) -> list[Any]:
    """Search breadth first. The vertices come in ascending order, with one row of edges each."""
    (pattern, ids), most = _edges(graph), given["max_num_vertices"]
    generator = np.random.default_rng(next_key(graph._device))
    vertices = frontier = np.unique(checked_indices(seeds._read(), pattern.shape[0], "seed"))
    if vertices.size > most:
        raise MXNetValueError(f"there are {vertices.size} seeds, but max_num_vertices is {most}")
    layers, edges = np.zeros(vertices.size, INT64), np.empty(0, INT64)
    for hop in range(1, given["num_hops"] + 1):
        if not frontier.size:
            break
        leaving, places = pattern.taken(frontier)
        # The first arrivals of exponential clocks are a weighted sample without replacement.
        arrivals = generator.exponential(size=leaving.count)
        if weights is not None:
            with np.errstate(divide="ignore"):
                arrivals /= weights[leaving.indices]
        order = np.lexsort((arrivals, leaving.rows))
        ranks = np.arange(leaving.count) - leaving.starts[leaving.rows]
        chosen = order[(ranks < given["num_neighbor"]) & np.isfinite(arrivals[order])]
        reached = np.setdiff1d(leaving.indices[chosen], vertices)
        frontier = np.sort(generator.permutation(reached)[: most - vertices.size])
        vertices = np.append(vertices, frontier)
        layers = np.append(layers, np.full(frontier.size, hop))
        edges = np.append(edges, places[chosen[np.isin(leaving.indices[chosen], vertices)]])
    order, edges = np.argsort(vertices), np.sort(edges)
    vertices, padding = vertices[order], (0, most - vertices.size)
    rows = locate(vertices, np.searchsorted(pattern.starts, edges, "right") - 1)
    sampled = Pattern.of_elements((most, pattern.shape[1]), rows, pattern.indices[edges])
    return [
        dense(np.append(np.pad(vertices, padding), vertices.size)),
        sparse(sampled, ids[edges]),
        *([] if weights is None else [dense(np.pad(weights[vertices], padding))]),
        dense(np.pad(layers[order], padding)),
    ]


def _sampler(name: str, stypes: Types, doc: str) -> None:
    """The inputs are the graph, perhaps a weight for each vertex, and then arrays of seeds."""
    leading = len(stypes) - 2

    def results(attributes: Attributes) -> Types:
        return tuple(stype for stype in stypes for _ in range(attributes["num_args"] - leading))

    @operator(name, counted_by="num_args", doc=doc, **_numbered(lambda given: len(results(given))))
    def sample(
        *data: Indices,
        num_args: Annotated[int, AtLeast(2)],
        num_hops: Natural = 1,
        num_neighbor: Natural = 2,
        max_num_vertices: Count = 100,
    ) -> Sequence[Tensor]:
        graph, most = data[0], max_num_vertices
        if graph.ndim != 2 or graph.shape[0] != graph.shape[1]:
            raise ShapeError(f"the graph must be square, not of shape {graph.shape}")
        specs = [((most + 1,), INT64), ((most, graph.shape[1]), graph.dtype), ((most,), INT64)]
        if leading == 2:
            if data[1].shape != graph.shape[:1]:
                raise ShapeError(f"{graph.shape[0]} vertices have weights of shape {data[1].shape}")
            specs.insert(2, ((most,), data[1].dtype))
        given = {"num_hops": num_hops, "num_neighbor": num_neighbor, "max_num_vertices": most}
        return _results(name, data, [spec for spec in specs for _ in data[leading:]], **given)

    @sample.dtypes
    def _(inputs: DTypes, outputs: DTypes) -> None:
        outputs[:] = [x for x in (INT64, *inputs[:leading], INT64) for _ in inputs[leading:]]

    @_graph_rule(name, results)
    def _(given: Attributes, *inputs: Any) -> list[Any]:
        weights = inputs[1]._read() if leading == 2 else None
        samples = [_sample(given, inputs[0], weights, seeds) for seeds in inputs[leading:]]
        return [array for kind in zip(*samples) for array in kind]


_sampler(
    "_contrib_dgl_csr_neighbor_uniform_sample",
    (DENSE, CSR, DENSE),
    """Sample neighbourhoods in a graph, the first array, around each further array of seeds.

    Each vertex follows `num_neighbor` of its edges, for `num_hops` hops. The results are the arrays
    of vertices (which end in their count), the graphs, and the hop at which each vertex was found.
    """,
)
_sampler(
    "_contrib_dgl_csr_neighbor_non_uniform_sample",
    (DENSE, CSR, DENSE, DENSE),
    """As the uniform sampler, but the second array says how likely each vertex is to be chosen.

    The probabilities of the sampled vertices come before their hops in the results.
    """,
)
