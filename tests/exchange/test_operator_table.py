"""Every row of the operator table agrees in ONNX Runtime, or is refused by name."""

import numpy as np
import onnx
import pytest
from exchange.runtime import assert_agree, run, session_of
from operators.table import all_rows

import mxnet as mx
from remx.onnx import exporting
from remx.onnx.calls import NoEquivalentError
from remx.operators.eager import invoke
from remx.operators.graph import OperatorNode
from remx.runtime import Array

ROWS = [row for row in all_rows() if row.operator.output_names(row.operator.parse(row.attributes))]
OUT_OF_RANGE = "outside those that the model was exported for|invalid dimensions"


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")


def ours(row, arrays):
    inputs = [Array._adopt(np.array(x, order="C")) for x in arrays]
    return [y._read() for y in invoke(row.operator, inputs, row.attributes, kind=Array)]


def exported(row, arrays, others):
    """The axes in which the two sets of inputs differ are dynamic."""
    inputs = {}
    for number, (x, y) in enumerate(zip(arrays, others)):
        axes = [axis for axis, size in enumerate(x.shape) if size not in (0, y.shape[axis])]
        inputs[f"x{number}"] = exporting.Input(
            x.shape, x.dtype, {a: f"x{number}_{a}" for a in axes}
        )
    node = OperatorNode(row.operator, "op", inputs=[(OperatorNode(None, x), 0) for x in inputs])
    node.attributes = row.operator.parse(row.attributes)
    model, constants, _ = exporting.export(node.outputs(), inputs, {})
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in constants.items())
    return model


def outcome(row, dtype):
    cases = [row.arrays(n, m, dtype) for n, m in ((3, 4), (7, 18))]
    try:
        with mx.np_shape(row.name == "_npi_zeros"):  # Its row has an empty axis.
            model = exported(row, *cases)
    except NoEquivalentError as error:
        assert row.operator.name in str(error)
        return "refused"
    session = session_of(model)
    is_random = row.training or "RandomUniform" in str(model.graph.node)
    for arrays in cases:
        try:
            found = run(session, *arrays)
        except Exception as error:
            assert arrays is not cases[0] and pytest.RaisesExc(match=OUT_OF_RANGE).matches(error)
            return "agrees at the first size"
        expected = ours(row, arrays)
        if is_random:
            assert [(y.shape, y.dtype) for y in found] == [(y.shape, y.dtype) for y in expected]
        else:
            assert_agree(found, expected, 1e-4 * row.tolerance)
    return "has the right shapes" if is_random else "agrees"


@pytest.mark.parametrize(("dtype", "least_share"), [("float32", 0.75), ("int32", 0.85)])
def test_rows_agree_or_are_refused(dtype, least_share):
    outcomes = []
    for row in ROWS:
        if dtype in row.dtypes:
            try:
                outcomes.append(outcome(row, dtype))
            except Exception as error:
                error.add_note(f"in the row of {row.name} with {row.attributes}")
                raise
    print({kind: outcomes.count(kind) for kind in set(outcomes)})
    assert outcomes.count("agrees") >= least_share * len(outcomes)
