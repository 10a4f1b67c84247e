"""Rows for the operators that exist for sparse arrays. `tests/sparse` tries them on those."""

import numpy as np
from operators.table import Row

IDS = {"dtypes": ("int64",), "order": 0, "empty": False}
RING = np.array([[0, 1, 0], [0, 0, 2], [3, 0, 0]])
RING_FROM_0 = [[0, 1, 2, 3], RING * [[1], [1], [0]], [0, 1, 2]]
SAMPLING = {"num_hops": 2, "max_num_vertices": 3}


def graph(d):
    return d.integers(d.m, d.m, high=3)


def numbered(ids):
    return np.where(ids != 0, np.cumsum(ids != 0).reshape(ids.shape) - 1, 0)


def induced(ids, vertices):
    part = ids[np.ix_(vertices, vertices)]
    return [numbered(part), part]


ROWS = [
    Row(
        "_sparse_retain",
        lambda d: [d.normal(d.m, 2), d.integers(d.n, high=d.m)],
        lambda x, rows: x * np.isin(np.arange(len(x)), rows)[:, None],
    ),
    Row(
        "_contrib_SparseEmbedding",
        lambda d: [d.integers(d.n, d.m, high=5), d.normal(5, 3)],
        lambda ids, table: table[ids.astype(int)],
        {"input_dim": 5, "output_dim": 3},
    ),
    Row("_scatter_plus_scalar", lambda d: [d.normal(d.n, d.m)], lambda x: x + 2, {"scalar": 2}),
    Row("_scatter_minus_scalar", lambda d: [d.normal(d.n, d.m)], lambda x: x - 2, {"scalar": 2}),
    Row("_scatter_elemwise_div", lambda d: [d.normal(d.n, d.m), d.positive(d.n, d.m)], np.divide),
    Row(
        "_contrib_edge_id",
        lambda d: [graph(d), d.integers(d.n, high=d.m), d.integers(d.n, high=d.m)],
        lambda ids, u, v: np.where(ids[u, v] == 0, -1, ids[u, v]),
        **IDS,
    ),
    Row("_contrib_dgl_adjacency", lambda d: [graph(d)], lambda ids: (ids != 0) * 1.0, **IDS),
    Row(
        "_contrib_dgl_subgraph",
        lambda d: [graph(d), np.arange(1, d.m, 2)],
        induced,
        {"num_args": 2, "return_mapping": True},
        **IDS,
    ),
    Row(
        "_contrib_dgl_graph_compact",
        lambda d: [graph(d), np.array([0, 2, 3, 3])],
        lambda ids, vertices: [numbered(ids[:3, vertices[:3]])],
        {"num_args": 2, "return_mapping": False, "graph_sizes": (3,)},
        **IDS,
    ),
    Row(
        "_contrib_dgl_csr_neighbor_uniform_sample",
        lambda d: [RING, np.array([0])],
        lambda *_: list(map(np.array, RING_FROM_0)),
        {"num_args": 2, **SAMPLING},
        **IDS,
    ),
    Row(
        "_contrib_dgl_csr_neighbor_non_uniform_sample",
        lambda d: [RING, np.ones(3, "float32"), np.array([0])],
        lambda *_: list(map(np.array, [*RING_FROM_0[:2], np.ones(3), RING_FROM_0[2]])),
        {"num_args": 3, **SAMPLING},
        **IDS,
    ),
]
