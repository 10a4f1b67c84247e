"""Each sparse operator, and its gradient, equals its dense twin."""

import itertools
import warnings

import numpy as np
import pytest

import mxnet as mx
from mxnet import autograd, nd
from remx.operators import OPERATORS
from remx.operators.sparse import keys, rows
from remx.operators.sparse.dispatch import RULES, StorageFallbackWarning
from remx.operators.sparse.pattern import Pattern

D, R, C = "default", "row_sparse", "csr"
DENSITIES = [0, 0.05, 0.5, 1]
SHAPE = (9, 7)


def draw(rng, shape, stype, density):
    kept = rng.random(shape if stype == C else shape[:1] + (1,) * (len(shape) - 1))
    return (rng.uniform(0.1, 0.9, shape) * (kept < (1 if stype == D else density))).astype("f")


def case(name, stypes, result, shapes=None, **attributes):
    function = getattr(nd, name, None) or getattr(nd._internal, name)
    shapes = shapes or [SHAPE] * len(stypes)
    label = "-".join([name, *stypes, *map(str, attributes.values())])
    return pytest.param(lambda *xs: function(*xs, **attributes), stypes, shapes, result, id=label)


def dot(stypes, result, a=False, b=False, **options):
    shapes = [(7, 9) if a else (9, 7), (5, 7) if b else (7, 5)]
    return case("dot", stypes, result, shapes, transpose_a=a, transpose_b=b, **options)


UNARY = "abs sign negative square relu ceil sin tanh arcsin expm1 log1p sqrt identity zeros_like"
CASES = [
    *(case(name, [s], s) for name in UNARY.split() for s in (R, C)),
    *(case("_mul_scalar", [s], s, scalar=3) for s in (R, C)),
    *(case("clip", [s], s, a_min=-1, a_max=0.5) for s in (R, C)),
    *(case("cast_storage", [s], t, stype=t) for s in (D, R, C) for t in (R, C)),
    *(
        case(name, [s, s], s)
        for name in ("elemwise_add", "elemwise_sub", "elemwise_mul", "_maximum")
        for s in (R, C)
    ),
    *(case("elemwise_mul", pair, s) for s in (R, C) for pair in ([s, D], [D, s])),
    *(case("elemwise_sub", [D, s], D) for s in (R, C)),
    *(case("broadcast_div", [C, D], C, [SHAPE, shape]) for shape in [(7,), (9, 1), (1,), SHAPE]),
    case("add_n", [R, R, R], R),
    case("concat", [C, C], C, dim=0),
    case("slice", [C], C, begin=(2, 1), end=(-1, 6)),
    *(
        case(name, [s], D, axis=axis)
        for name in ("sum", "mean", "norm", "_square_sum")
        for s in (R, C)
        for axis in (None, 0, 1)
    ),
    case("_square_sum", [R], R, axis=1, keepdims=True),
    *(dot([C, s], R if a else D, a) for s in (D, R) for a in (False, True)),
    *(dot([C, D], D, a, True) for a in (False, True)),
    *(dot([D, C], D if a else C, a, b) for a in (False, True) for b in (False, True)),
    dot([C, D], D, True, forward_stype=D),
    case("dot", [C, D], D, [SHAPE, (7,)]),
]


@pytest.mark.parametrize(("function", "stypes", "shapes", "result"), CASES)
def test_values_and_gradients_equal_the_dense_ones(function, stypes, shapes, result):
    rng = np.random.default_rng(0)
    for density, wanted in itertools.product(DENSITIES, range(len(stypes))):
        values = [draw(rng, shape, s, density) for shape, s in zip(shapes, stypes)]
        found, head = [], None
        for storage in stypes, [D] * len(stypes):
            inputs = [nd.array(x).tostype(s) for x, s in zip(values, storage)]
            inputs[wanted].attach_grad()
            inputs[wanted].grad[:] = 5  # It must be overwritten.
            with warnings.catch_warnings(), autograd.record():
                warnings.simplefilter("error", StorageFallbackWarning)
                output = function(*inputs)
            if head is None:
                assert output.stype == result
                head = nd.array(draw(rng, output.shape, result, 0.5)).tostype(result)
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", StorageFallbackWarning)
                output.backward(head if storage is stypes else head.tostype(D))
            for x in output, inputs[wanted].grad:
                if x.stype != D:
                    x.check_format()
            found.append([output.asnumpy(), inputs[wanted].grad.asnumpy()])
        for ours, twin in zip(*found):
            np.testing.assert_allclose(ours, twin, rtol=1e-5, atol=1e-6)


def test_every_rule_names_an_operator():
    assert [name for name in RULES if OPERATORS[name].name != name] == []


@pytest.mark.parametrize(
    ("width", "dtype"),
    [(1, "f4"), (3, "f8"), (16, "f4"), (21, "f2"), (40, "i4"), (300, "f4")],
)
def test_sums_of_rows_over_several_tasks(width, dtype):
    rng = np.random.default_rng(width)
    starts = np.append(0, np.cumsum((rng.random(1500) ** 6 * 150).astype(int)))
    picked = rng.integers(50, size=starts[-1])
    weights, table = (rng.integers(-2, 3, n).astype(dtype) for n in (picked.size, (50, width)))
    matrix = np.zeros((1500, 50))
    np.add.at(matrix, (keys.run_numbers(starts), picked), weights)
    np.testing.assert_array_equal(rows.sum_rows(starts, picked, weights, table), matrix @ table)
    np.testing.assert_array_equal(rows.gather(table, picked), table[picked])


@pytest.mark.parametrize("limit", [1, 700, 500_000, 2**38, 2**60])
def test_grouping_finding_and_merging_keys(limit):
    rng = np.random.default_rng(0)
    drawn, others = rng.integers(limit, size=40_000), np.unique(rng.integers(limit, size=300))
    distinct, starts, order = keys.group(drawn, limit)
    np.testing.assert_array_equal(order, np.argsort(drawn, kind="stable"))
    np.testing.assert_array_equal(np.repeat(distinct, np.diff(starts)), drawn[order])
    used = Pattern((1, limit), drawn, np.array([0, drawn.size])).used_columns
    for got, wanted in zip(used, np.unique(drawn, return_inverse=True)):
        np.testing.assert_array_equal(got, wanted)
    merged = keys.union(distinct, others)
    np.testing.assert_array_equal(merged, np.union1d(drawn, others))
    for wanted in merged, drawn:
        expected = np.where(np.isin(wanted, others), np.searchsorted(others, wanted), -1)
        np.testing.assert_array_equal(keys.locate(others, wanted), expected)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [1, 2, 7, 16, 19, 48, 49])
def test_a_transposed_product_lists_the_columns_in_use(width, dtype):
    rng = np.random.default_rng(width)
    matrix = rng.integers(-2, 3, (700, 900)) * (rng.random(900) < 0.5)
    table = rng.integers(-2, 3, (700, width))
    operands = nd.array(matrix, dtype=dtype).tostype(C), nd.array(table, dtype=dtype)
    product = nd.dot(*operands, transpose_a=True)
    np.testing.assert_array_equal(product.indices.asnumpy(), np.flatnonzero(matrix.any(0)))
    np.testing.assert_array_equal(product.asnumpy(), matrix.T @ table)


def test_the_fallback_warns_and_can_be_silenced(monkeypatch):
    x = nd.eye(2).tostype(C)
    with pytest.warns(StorageFallbackWarning, match="exp"):
        assert type(nd.exp(x)) is nd.NDArray
    monkeypatch.setenv("MXNET_STORAGE_FALLBACK_LOG_VERBOSE", "0")
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        np.testing.assert_allclose(nd.exp(x).asnumpy(), np.exp(np.eye(2)), rtol=1e-6)


def test_an_input_overwritten_before_the_backward_pass_is_remembered():
    x, w = nd.array([[1, 0], [0, 2]]).tostype(R), nd.ones((2, 2)).tostype(R)
    x.attach_grad()
    with autograd.record():
        total = nd._internal._square_sum(x)
    nd.sgd_update(x, w, lr=1, out=x)
    total.backward()
    assert x.grad.asnumpy().tolist() == [[2, 0], [0, 4]]


def test_sampled_edges_exist_and_favour_likely_vertices():
    ids = np.arange(1, 37).reshape(6, 6) * (1 - np.eye(6, dtype=int))
    graph, seeds = nd.array(ids, dtype="int64").tostype(C), nd.array([2], dtype="int64")
    mx.random.seed(0)
    vertices, edges, _, hops = nd.contrib.dgl_csr_neighbor_non_uniform_sample(
        graph, nd.array([0, 1, 0, 0, 1, 0]), seeds, num_neighbor=3, max_num_vertices=4
    )
    assert vertices.asnumpy().tolist() == [1, 2, 4, 0, 3]
    assert hops.asnumpy().tolist() == [1, 0, 1, 0]
    assert edges.asnumpy()[1].tolist() == [0, 14, 0, 0, 17, 0]
    _, compact = nd.contrib.dgl_graph_compact(edges, vertices, graph_sizes=3, return_mapping=True)
    assert compact.asnumpy().tolist() == [[0, 0, 0], [14, 0, 17], [0, 0, 0]]


class Doubling(mx.operator.CustomOp):
    def forward(self, is_train, req, in_data, out_data, aux):
        assert in_data[0].stype == out_data[0].stype == C
        self.assign(out_data[0], req[0], in_data[0] * 2)

    def backward(self, req, out_grad, in_data, out_data, in_grad, aux):
        self.assign(in_grad[0], req[0], out_grad[0] * 2)


@mx.operator.register("sparse_doubling")
class DoublingProp(mx.operator.CustomOpProp):
    def infer_storage_type(self, in_stype):
        return in_stype, in_stype, []

    def create_operator(self, *_):
        return Doubling()


def test_a_custom_operator_gets_the_storage_that_it_declares():
    x = nd.eye(2).tostype(C)
    x.attach_grad()
    with autograd.record():
        y = nd.Custom(x, op_type="sparse_doubling")
    y.backward(x)
    assert y.data.asnumpy().tolist() == x.grad.data.asnumpy().tolist() == [2, 2]
