"""`mx.onnx.export_model`, as users call it."""

import itertools

import numpy as np
import onnx
import pytest
from exchange.runtime import assert_agree, run, session_of

import mxnet as mx
from remx.onnx import exporting

data = mx.sym.var("data")


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def parameters(sym, **shapes):
    arguments, _, states = sym.infer_shape(**shapes)
    named = zip(sym.list_arguments() + sym.list_auxiliary_states(), arguments + states)
    return {n: mx.nd.array(abs(normal(*s)) / 4) for n, s in named if n not in shapes}


def predicted(sym, params, x):
    executor = sym.simple_bind(mx.cpu(), "null", data=x.shape)
    executor.copy_params_from(params, params, allow_extra_params=True)
    return executor.forward(data=mx.nd.array(x))


def classifier():
    x = mx.sym.Convolution(data, kernel=(3, 3), num_filter=4, name="conv")
    x = mx.sym.Activation(mx.sym.BatchNorm(x, name="bn"), act_type="relu")
    x = mx.sym.Pooling(x, kernel=(2, 2), stride=(2, 2), pooling_convention="full")
    x = mx.sym.Pooling(x, global_pool=True, pool_type="avg")
    sym = mx.sym.SoftmaxOutput(mx.sym.FullyConnected(x, num_hidden=5, name="fc"), name="softmax")
    params = parameters(sym, data=(1, 3, 8, 8), softmax_label=(1,))
    return sym, params


def test_layers_stay_layers_and_labels_are_no_inputs(path):
    sym, params = classifier()
    assert mx.contrib.onnx.export_model(sym, params, [(1, 3, 8, 8)], np.float32, path) == path
    graph = onnx.load(path).graph
    assert [node.op_type for node in graph.node] == [
        "Conv", "BatchNormalization", "Relu", "MaxPool", "GlobalAveragePool", "Reshape", "Gemm",
        "Softmax", "Identity",
    ]  # fmt: skip
    assert [x.name for x in (*graph.input, *graph.output)] == ["data", "softmax"]
    assert {"conv_weight", "fc_bias"} <= {x.name for x in graph.initializer}


def test_a_label_with_a_shape_is_an_input(path):
    mx.onnx.export_model(*classifier(), [(1, 3, 8, 8), (1,)], onnx_file_path=path)
    assert [x.name for x in session_of(path).get_inputs()] == ["data", "softmax_label"]


def test_classes_are_drawn_by_their_probabilities(path):
    sym = mx.sym.random.multinomial(data, shape=4000)
    mx.onnx.export_model(sym, {}, [(1, 4)], onnx_file_path=path)
    (drawn,) = run(session_of(path), np.array([[0.25, 0, 0.75, 0]], "float32"))
    assert set(drawn.flat) == {0, 2}
    assert abs((drawn == 0).mean() - 0.25) < 0.05  # Seven standard deviations.


def test_dynamic_axes_leave_out_those_that_the_graph_fixes(path):
    sym, params = classifier()
    mx.onnx.export_model(sym, params, [(1, 3, 8, 8)], onnx_file_path=path, dynamic=True)
    session = session_of(path)
    assert session.get_inputs()[0].shape == ["data_0", 3, "data_2", "data_3"]
    for x in (normal(1, 3, 8, 8), normal(4, 3, 13, 6)):
        assert_agree(run(session, x), predicted(sym, params, x))
    with pytest.warns(UserWarning, match="fixes the size of these axes: colors"):
        shapes = {"dynamic": True, "dynamic_input_shapes": [("n", "colors", 8, 8)]}
        mx.onnx.export_model(sym, params, [(1, 3, 8, 8)], onnx_file_path=path, **shapes)


def test_sizes_that_the_trace_does_not_cover_fail_instead_of_giving_wrong_numbers(path):
    mx.onnx.export_model(data.slice(0, 10), {}, [(4,)], onnx_file_path=path, dynamic=True)
    session = session_of(path)
    assert_agree(run(session, normal(9)), [normal(9)])
    with pytest.raises(Exception, match="outside those that the model was exported for"):
        run(session, normal(20))


def test_an_axis_that_is_squeezed_at_size_one_stays_fixed(path):
    mx.onnx.export_model(data.squeeze(), {}, [(1, 3)], onnx_file_path=path, dynamic=True)
    assert_agree(run(session_of(path), normal(1, 3)), [normal(1, 3)[0]])


@pytest.mark.parametrize("kind", ["max", "avg"])
def test_pooling_conventions(path, kind):
    for convention, pad, counted in itertools.product(("valid", "full"), (0, 1, 2), (True, False)):
        window = {"kernel": (3, 3), "stride": (2, 3), "pad": (pad, pad)}
        sym = mx.sym.Pooling(
            data, pool_type=kind, pooling_convention=convention, count_include_pad=counted, **window
        )
        for dynamic, x in ((False, normal(1, 2, 8, 7)), (True, normal(2, 2, 5, 9))):
            mx.onnx.export_model(sym, {}, [(1, 2, 8, 7)], onnx_file_path=path, dynamic=dynamic)
            assert_agree(run(session_of(path), x), predicted(sym, {}, x))


def test_a_shared_weight_is_stored_once(path):
    x, weight = data, mx.sym.var("weight")
    for _ in range(5):
        x = mx.sym.FullyConnected(x, weight, num_hidden=64, flatten=False, no_bias=True)
    mx.onnx.export_model(x, {"weight": mx.nd.ones((64, 64))}, [(2, 3, 64)], onnx_file_path=path)
    assert len(onnx.load(path).graph.initializer) == 1


def test_large_constants_go_to_a_second_file(path, monkeypatch):
    monkeypatch.setattr(exporting, "INLINE_LIMIT", 1000)
    sym = mx.sym.FullyConnected(mx.sym.FullyConnected(data, num_hidden=50), num_hidden=60)
    params, x = parameters(sym, data=(2, 30)), normal(2, 30)
    mx.onnx.export_model(sym, params, [x.shape], onnx_file_path=path, run_shape_inference=True)
    assert path.stat().st_size < 4000 < path.with_suffix(".onnx.data").stat().st_size
    assert_agree(run(session_of(path), x), predicted(sym, params, x))
    assert_agree(
        [mx.onnx.import_to_gluon(path)(mx.nd.array(x)).asnumpy()], predicted(sym, params, x)
    )


def test_an_unsupported_operator_is_named_and_the_old_file_stays(path):
    path.write_bytes(b"old")
    sym = mx.sym.relu(mx.sym.linalg.potrf(data + 1, name="factor"))
    with pytest.raises(mx.MXNetError, match="_linalg_potrf 'factor'"):
        mx.onnx.export_model(sym, {}, [(3, 3)], onnx_file_path=path)
    assert [x.read_bytes() for x in path.parent.iterdir()] == [b"old"]


def test_a_dtype_that_onnx_does_not_allow_is_refused(path):
    sym = mx.sym.Deconvolution(data, kernel=(2,), num_filter=1, name="up")
    with pytest.raises(mx.MXNetError, match=r"up_ConvTranspose.*int32"):
        mx.onnx.export_model(
            sym, {"up_weight": np.ones((1, 1, 2), "int32")}, [(1, 1, 3)], np.int32, path
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"in_shapes": None}, "in_shapes has 0 entries, but the model's inputs are: data"),
        ({"in_shapes": [(1, None, 8, 8)]}, "must hold shapes"),
        ({"in_shapes": [(1, 2, 8, 8)]}, "Convolution 'conv'"),
        ({"params": {}}, "conv_weight looks like a weight"),
        ({"dynamic_input_shapes": [(None, 3, 8, 8)]}, "needs dynamic=True"),
        ({"dynamic": True, "dynamic_input_shapes": [(None, 3)]}, "does not match"),
    ],
)
def test_bad_arguments(path, changes, message):
    sym, params = classifier()
    arguments = {"params": params, "in_shapes": [(1, 3, 8, 8)], "onnx_file_path": path} | changes
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(sym, **arguments)
    assert not path.exists()
