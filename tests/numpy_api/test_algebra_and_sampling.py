"""What the tables cannot say: contraction orders, refusals, and the samplers' front end."""

import numpy
import pytest
from scipy import stats

import mxnet as mx
import remx.primitives as P
from mxnet import np, npx
from remx.graph import Spec
from remx.graph.node import topological_order
from remx.operators import find


@pytest.mark.parametrize("links", [3, 12])
def test_einsum_never_builds_a_large_intermediate(links):
    letters = "abcdefghijklmn"[: links + 1]
    subscripts = ",".join([*(letters[i : i + 2] for i in range(links)), letters[-1]])
    with P.Trace():
        shapes = [(50, 50)] * links + [(50,)]
        inputs = [P.placeholder(Spec(shape, numpy.dtype("float32"))) for shape in shapes]
        result = find("_npi_einsum")(*inputs, num_args=links + 1, subscripts=subscripts)
    made = [x for x in topological_order([result]) if type(x.primitive).__name__ == "Contract"]
    assert [x.size for x in made] == [50] * links


@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_a_long_argsort_is_stable(dtype):
    pool = [-2, -0.0, 0.0, 3, *([numpy.nan, -numpy.nan, -numpy.inf] if dtype == "float32" else [])]
    x = numpy.random.default_rng(0).choice(pool, (700, 3)).astype(dtype)
    numpy.testing.assert_array_equal(np.argsort(np.array(x), 0), numpy.argsort(x, 0, "stable"))


def test_the_gradient_of_a_norm_at_zero_is_zero():
    x = np.zeros(3)
    x.attach_grad()
    with mx.autograd.record():
        length = np.linalg.norm(x) + np.linalg.norm(x, 3)
    length.backward()
    assert x.grad.tolist() == [0, 0, 0]


@pytest.mark.parametrize("positions", [1, [0, -1, 4], slice(1, None, 2)])
def test_a_symbol_knows_its_shape_after_a_deletion(positions):
    rest = mx.sym.np.delete(mx.sym.var("x").as_np_ndarray(), positions, 1)
    assert rest.infer_shape(x=(2, 5))[1] == [numpy.delete(numpy.ones((2, 5)), positions, 1).shape]


def test_an_array_of_positions_outside_deletes_nothing():
    assert np.delete(np.arange(4), np.array([-1, 1, 4], "int64")).tolist() == [0, 2, 3]


@pytest.mark.parametrize(
    ("attempt", "cause"),
    [
        (lambda: np.einsum("ij,jk->ii", np.eye(2), np.eye(2)), "once"),
        (lambda: np.einsum("ij,jk", np.eye(2), np.eye(3)), "must match"),
        (lambda: np.dot(np.ones((2, 1)), np.eye(3)), "do not match"),
        (lambda: np.linalg.solve(np.zeros((2, 2)), np.ones(2)), "singular"),
        (lambda: np.linalg.eigvals(np.array([[0, 1], [-1, 0]])), "complex"),
        (lambda: np.linalg.svd(np.full((3, 3), np.inf))[1], "infinity"),
        (lambda: np.quantile(np.ones(3), 1.5), "between 0 and 1"),
        (lambda: np.bincount(np.array([-1], "int32")), "negative"),
        (lambda: np.insert(np.ones(2), [5], 1), "out of range"),
        (lambda: np.histogram(np.array([1, np.nan]))[0], "finite"),
        (lambda: np.random.choice(3, 4, replace=False), "cannot be drawn"),
        (lambda: np.random.choice(3, 2, False, [1, 0, 0]), "above zero"),
        (lambda: np.random.normal(np.ones(3), size=(3, 1)), "do not broadcast"),
        (lambda: np.random.multivariate_normal([0, 0], [[1, 2], [2, 1]]), "semidefinite"),
        (lambda: npx.random.bernoulli(1.5), "between 0 and 1"),
    ],
)
def test_bad_input_is_refused(attempt, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        attempt().asnumpy()


@pytest.mark.parametrize(
    ("name", "arguments", "law"),
    [
        ("uniform", (1, 3), stats.uniform(1, 2)),
        ("normal", (1, 3), stats.norm(1, 3)),
        ("lognormal", (0, 0.5), stats.lognorm(0.5)),
        ("logistic", (1, 3), stats.logistic(1, 3)),
        ("gumbel", (1, 3), stats.gumbel_r(1, 3)),
        ("exponential", (3,), stats.expon(0, 3)),
        ("rayleigh", (3,), stats.rayleigh(0, 3)),
        ("weibull", (3,), stats.weibull_min(3)),
        ("pareto", (3,), stats.lomax(3)),
        ("power", (3,), stats.powerlaw(3)),
        ("gamma", (2, 3), stats.gamma(2, 0, 3)),
        ("beta", (2, 3), stats.beta(2, 3)),
        ("chisquare", (3,), stats.chi2(3)),
    ],
)
def test_samplers_follow_their_laws_as_arrays_and_as_symbols(name, arguments, law):
    npx.random.seed(3)
    symbol = getattr(mx.sym.np.random, name)(*arguments, size=2000).as_nd_ndarray()
    (bound,) = mx.sym.load_json(symbol.tojson()).eval()
    for drawn in getattr(np.random, name)(*map(np.array, arguments), size=2000), bound:
        assert drawn.dtype == numpy.float32
        assert stats.kstest(drawn.asnumpy(), law.cdf).pvalue > 1e-3


def test_choice_without_replacement_shuffles_by_weight():
    npx.random.seed(3)
    drawn = np.random.choice(50, 50, replace=False).tolist()
    assert drawn != sorted(drawn) == list(range(50))
    leaders = [np.random.choice(2, 2, False, [0.8, 0.2])[0].item() for _ in range(300)]
    assert numpy.mean(leaders) == pytest.approx(0.2, abs=0.08)


def test_shuffle_moves_rows_in_place():
    npx.random.seed(3)
    x = np.arange(40).reshape(20, 2)
    rows = x.tolist()
    np.random.shuffle(x)
    assert x.tolist() != sorted(x.tolist()) == rows


@pytest.mark.parametrize("name", ["eigvals", "eigvalsh", "inv", "pinv", "cholesky", "det"])
@pytest.mark.parametrize("shape", [(0, 0), (2, 0, 0), (0, 2, 2)])
def test_empty_matrices_give_the_shapes_of_numpy(name, shape):
    result = getattr(np.linalg, name)(np.zeros(shape)).asnumpy()
    assert result.shape == getattr(numpy.linalg, name)(numpy.zeros(shape)).shape
