"""Every case of the table gives NumPy's values, eagerly and traced, and has the right gradient."""

import inspect
import warnings

import numpy as np
import pytest
from numpy_api.cases import all_cases

import mxnet as mx

CASES = all_cases()

TOLERANCE = {"float16": 2e-2, "float32": 2e-5, "float64": 1e-9}


def each(condition=lambda case: True):
    chosen = [case for case in CASES if condition(case)]
    return pytest.mark.parametrize("case", chosen, ids=[case.name for case in chosen])


def draw(case, shape, dtype, gaps=False):
    rng = np.random.default_rng(len(shape))
    arrays = []
    for _ in range(case.arity):
        low = 0 if dtype in ("uint8", "bool") else -4
        values = np.array(rng.uniform(low, 4, shape))
        if gaps:
            values.flat[rng.permutation(values.size)[:3]] = [np.nan, np.inf, -np.inf]
        arrays.append(np.array(values > 2) if dtype == "bool" else values.astype(dtype))
    return arrays


def listed(results):
    return list(results) if isinstance(results, list | tuple) else [results]


def expected_results(case, arrays):
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [np.asarray(x) for x in listed(case.function(np, *arrays))]


def assert_same(results, case, arrays):
    given = arrays[0].dtype
    for result, wanted in zip(listed(results), expected_results(case, arrays), strict=True):
        assert type(result) is mx.np.ndarray
        assert result.shape == wanted.shape
        if given.kind == "f" and wanted.dtype != np.intp:
            assert result.dtype == wanted.dtype
        widths = [d.name for d in (result.dtype, wanted.dtype, given) if d.kind == "f"]
        tolerance = max([0, *(TOLERANCE[name] for name in widths)])
        np.testing.assert_allclose(
            result.asnumpy().astype("float64"), wanted.astype("float64"), tolerance, tolerance,
            err_msg=f"{given} of shape {arrays[0].shape}",
        )  # fmt: skip


def inputs_of(case):
    first, *others = case.shapes
    yield from (draw(case, first, dtype) for dtype in case.dtypes)
    yield from (draw(case, shape, case.dtypes[0]) for shape in others)
    if case.nan and "float32" in case.dtypes:
        yield draw(case, first, "float32", gaps=True)


@each()
def test_arrays_give_numpys_values(case):
    for arrays in inputs_of(case):
        assert_same(case.function(mx.np, *map(mx.np.array, arrays)), case, arrays)


@each(lambda case: case.traced)
@pytest.mark.filterwarnings("error:.*cannot be traced")
def test_a_traced_forward_gives_numpys_values(case):
    class Net(mx.gluon.HybridBlock):
        def forward(self, *arrays):
            return case.function(mx.np, *arrays)

    net = Net()
    net.hybridize()
    for shape in case.shapes[0], case.shapes[-1]:
        arrays = draw(case, shape, case.dtypes[0])
        assert_same(net(*map(mx.np.array, arrays)), case, arrays)


@each(lambda case: case.smooth and "float64" in case.dtypes)
def test_gradients_match_finite_differences(case):
    arrays, rng, step = draw(case, case.shapes[0], "float64"), np.random.default_rng(1), 1e-6
    values = expected_results(case, arrays)
    heads = [rng.standard_normal(y.shape) * np.isfinite(y) * (y.dtype.kind == "f") for y in values]

    def loss(xs):
        results = expected_results(case, xs)
        return sum(
            np.nansum(y[head != 0] * head[head != 0])
            for y, head in zip(results, map(np.asarray, heads))
        )

    inputs = [mx.np.array(x) for x in arrays]
    for x in inputs:
        x.attach_grad()
    with mx.autograd.record():
        outputs = listed(case.function(mx.np, *inputs))
        total = sum((y * mx.np.array(np.asarray(head))).sum() for y, head in zip(outputs, heads))
        total = total + sum(x.sum() * 0 for x in inputs)
    total.backward()
    for number, x in enumerate(inputs):
        found = x.grad.asnumpy()
        defined = np.isfinite(found) if any(np.isnan(y).any() for y in values) else True
        direction = rng.standard_normal(x.shape) * defined
        up, down = list(arrays), list(arrays)
        up[number] = arrays[number] + step * direction
        down[number] = arrays[number] - step * direction
        slope = (loss(up) - loss(down)) / (2 * step)
        assert np.where(defined, found * direction, 0).sum() == pytest.approx(slope, 1e-5, 1e-5)


class Noting:
    """A module that notes what is taken from it."""

    def __init__(self, module, taken):
        self.module, self.taken = module, taken

    def __getattr__(self, name):
        value = getattr(self.module, name)
        self.taken.add(value)
        return Noting(value, self.taken) if inspect.ismodule(value) else value


def test_every_function_on_arrays_has_a_case():
    taken = set()
    for case in CASES:
        arrays = draw(case, case.shapes[0], case.dtypes[0])
        case.function(Noting(mx.np, taken), *map(mx.np.array, arrays))
    public = {name: x for name, x in vars(mx.np).items() if not name.startswith("_")}
    public |= {name: getattr(mx.np.linalg, name) for name in mx.np.linalg.__all__}
    lacking = {name for name, x in public.items() if inspect.isfunction(x) and x not in taken}
    assert lacking <= {
        "from_dlpack", "genfromtxt", "min_scalar_type", "promote_types", "result_type",
        "set_printoptions",
    }  # fmt: skip
