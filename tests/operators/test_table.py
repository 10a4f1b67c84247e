"""The laws that every row of the table obeys, through the engine alone."""

from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest
from operators.table import all_rows

from remx.operators import OPERATORS
from remx.operators.eager import invoke
from remx.runtime import MODE, Array, Function, Variable, backward, seed

ROWS = all_rows()
TOLERANCE = {"float64": 1e-9, "float32": 2e-5, "float16": 1e-2}
STEP = 1e-6
SIZES = [(3, 4), (5, 6), (7, 18)]  # The second makes sizes symbolic, and the third reuses them.


def each(condition=lambda row: True):
    seen, cases = Counter(), []
    for row in ROWS:
        seen[row.name] += 1
        if condition(row):
            cases.append(pytest.param(row, id=f"{row.name}-{seen[row.name]}"))
    return pytest.mark.parametrize("row", cases)


def has_gradient(row):
    return row.order > 0 and bool(row.differentiated(row.arrays()))


def has_derivative(row):
    return has_gradient(row) and row.gradient is None


def can_be_empty(row):
    return row.empty and any(x.size == 0 for x in row.arrays(n=0))


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")


@contextmanager
def mode(row, recording):
    before = MODE.recording, MODE.training
    MODE.recording, MODE.training = recording, row.training
    seed(7)
    try:
        yield
    finally:
        MODE.recording, MODE.training = before


def wrap(values):
    return [Array._adopt(np.array(x, order="C")) for x in values]


def read(arrays):
    return [x._read().copy() for x in arrays]


def noise(values, stream):
    rng = np.random.default_rng(stream)
    return [np.asarray(rng.standard_normal(x.shape)).astype(x.dtype) for x in values]


def inner(left, right):
    return sum(np.vdot(a, b) for a, b in zip(left, right, strict=True) if a.dtype.kind == "f")


def call(row, arrays):
    return invoke(row.operator, arrays, row.attributes, kind=Array)


def evaluate(row, values):
    """The results, and then the inputs that were updated."""
    arrays = wrap(values)
    with mode(row, recording=row.training):
        return read([*call(row, arrays), *(arrays[number] for number in row.updated)])


class Recording:
    """One recorded call, with a random gradient for each result."""

    def __init__(self, row, values, run=call, accumulate=False):
        self.arrays = wrap(values)
        self.inputs = [self.arrays[number] for number in row.differentiated(values)]
        self.buffers = wrap(np.ones(*x._spec) for x in self.inputs)
        for x, buffer in zip(self.inputs, self.buffers):
            x._source = Variable(x._spec, buffer, accumulate), 0
        with mode(row, recording=True):
            self.outputs = run(row, self.arrays)
        self.heads = noise(read(self.outputs), 1)
        self.training = row.training

    def backward(self, **options):
        return backward(self.outputs, wrap(self.heads), training=self.training, **options)

    def gradients(self):
        return read(self.backward(inputs=self.inputs))


def assert_close(actual, expected, row, dtype="float64"):
    assert len(actual) == len(expected)
    for found, wanted in zip(actual, expected):
        assert found.shape == np.shape(wanted)
        if found.dtype.kind != "f":
            np.testing.assert_array_equal(found, wanted)
            continue
        tolerance = max(TOLERANCE[found.dtype.name], TOLERANCE.get(dtype, 0)) * row.tolerance
        np.testing.assert_allclose(found.astype("float64"), wanted, rtol=tolerance, atol=tolerance)


def assert_values(row, values, dtype):
    results = evaluate(row, values)
    exact = [x.astype("float64") if x.dtype.kind == "f" else x for x in values]
    assert row.reference or row.check
    if row.reference:
        with np.errstate(all="ignore"):
            expected = row.reference(*exact)
        listed = expected if isinstance(expected, list | tuple) else [expected]
        assert_close(results, [np.atleast_1d(x) for x in listed], row, dtype)
    if row.check:
        row.check(results, *exact)


def assert_slope(row, values, function, gradients):
    """Compare the gradients of a scalar function with its slope in a random direction."""
    for number, gradient in zip(row.differentiated(values), gradients, strict=True):
        (direction,) = noise([values[number]], 3 + number)
        up, down = list(values), list(values)
        up[number] = values[number] + STEP * direction
        down[number] = values[number] - STEP * direction
        slope = (function(up) - function(down)) / (2 * STEP)
        tolerance = 1e-6 * row.tolerance
        assert gradient.shape == direction.shape
        assert np.vdot(gradient, direction) == pytest.approx(slope, rel=tolerance, abs=tolerance)


@each()
def test_values_match_the_reference(row):
    for dtype in row.dtypes:
        assert_values(row, row.arrays(dtype=dtype), dtype)


@each(can_be_empty)
def test_empty_inputs(row):
    values = row.arrays(n=0)
    assert_values(row, values, "float64")
    if has_gradient(row):
        shapes = [gradient.shape for gradient in Recording(row, values).gradients()]
        assert shapes == [values[number].shape for number in row.differentiated(values)]


@each(has_gradient)
def test_gradients_are_right_and_accumulate(row):
    values = row.arrays()
    recording = Recording(row, values)
    heads, gradients = recording.heads, recording.gradients()
    if row.gradient:
        assert_close(gradients, row.gradient(heads, *values), row)
    else:
        assert_slope(row, values, lambda x: inner(evaluate(row, x)[: len(heads)], heads), gradients)
    adding = Recording(row, values, accumulate=True)
    adding.backward()
    assert_close(read(adding.buffers), [gradient + 1 for gradient in gradients], row)


@each(lambda row: row.order > 1 and has_derivative(row))
def test_second_order_gradients(row):
    values = row.arrays()
    recording = Recording(row, values)
    first = recording.backward(inputs=recording.inputs, create_graph=True, retain_graph=True)
    weights = noise(read(first), 2)
    second = read(backward(first, wrap(weights), inputs=recording.inputs, training=row.training))
    assert_slope(row, values, lambda x: inner(Recording(row, x).gradients(), weights), second)


@each()
def test_inference_agrees_with_the_results(row):
    operator, attributes = row.operator, row.operator.parse(row.attributes)
    unknown = [None] * len(operator.output_names(attributes))
    for dtype in row.dtypes:
        values = row.arrays(dtype=dtype)
        results = evaluate(row, values)[: -len(row.updated) or None]
        dtypes = operator.infer_dtypes([x.dtype for x in values], unknown, attributes)[1]
        assert [d or np.dtype("float32") for d in dtypes] == [x.dtype for x in results]
    shapes, real = [x.shape for x in values], [x.shape for x in results]
    if not operator.is_dynamic:
        assert operator.infer_shapes(shapes, unknown, attributes) == (shapes, real)

    # With a shape or a size withheld, whatever is inferred must still be true.
    for number, shape in enumerate(shapes):
        for partial in (None, (None, *shape[1:]), (*shape[:-1], None)) if shape else (None,):
            for known in (unknown, real):
                given = [*shapes[:number], partial, *shapes[number + 1 :]]
                inputs, outputs = operator.infer_shapes(given, known, attributes)
                for inferred, true in zip([*inputs, *outputs], [*shapes, *real], strict=True):
                    pairs = () if inferred is None else zip(inferred, true, strict=True)
                    assert all(size in (None, right) for size, right in pairs)


def fresh_function(row):
    """A way to call the operator that has met no signature yet."""
    operator, attributes = row.operator, row.operator.parse(row.attributes)
    function = Function(lambda *tensors: operator.apply(tensors, attributes))
    return call if operator.is_dynamic else lambda _, arrays: function(arrays, kind=Array)


def everything(row, values, run):
    if has_gradient(row):
        recording = Recording(row, values, run)
        return [*read([*recording.outputs, *recording.arrays]), *recording.gradients()]
    arrays = wrap(values)
    with mode(row, recording=row.training):
        return read([*run(row, arrays), *arrays])


@each()
def test_the_compiler_agrees_with_the_interpreter(row, monkeypatch):
    dtype = "float32" if "float32" in row.dtypes else row.dtypes[0]
    cases = [row.arrays(n, m, dtype) for n, m in SIZES]
    results = []
    for tier in ("interpret", "compile"):
        monkeypatch.setenv("REMX_TIER", tier)
        run = fresh_function(row)
        results.append([x for values in cases for x in everything(row, values, run)])
    assert_close(results[1], results[0], row, dtype)


def test_every_operator_has_a_row():
    assert not sorted(op.name for op in {*OPERATORS.values()} - {row.operator for row in ROWS})


def test_every_operator_has_a_docstring():
    assert not [name for name, operator in OPERATORS.items() if not operator.doc]
