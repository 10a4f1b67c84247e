"""Imported ONNX files against ONNX Runtime."""

# ruff: noqa: E501  A case reads best on one line.

import numpy as np
import onnx
import onnx.parser
import pytest
from exchange.runtime import assert_agree, run, session_of

import mxnet as mx

IMAGE = {"x": (2, 4, 7, 6)}
ROWS = {"x": (2, 3, 4)}
CELL = {"x": (5, 2, 3)}


def ints(name, *values):
    return f"{name} = Constant<value_ints=[{', '.join(map(str, values))}]>()\n"


def resize(attributes, scales="1.0, 1.0, 1.7, 0.6"):
    return f"s = Constant<value_floats=[{scales}]>() y = Resize<{attributes}>(x, , s)"


# The nodes, the shapes of the float inputs, and the operator set.
CASES = [
    ("y = Conv<pads=[1,1,1,1], group=2>(x, w, b)", IMAGE | {"w": (6, 2, 3, 3), "b": (6,)}),
    ('y = Conv<auto_pad="SAME_LOWER", strides=[2,2]>(x, w)', IMAGE | {"w": (3, 4, 2, 3)}),
    ("y = ConvTranspose<strides=[2,2], output_padding=[1,0]>(x, w)", IMAGE | {"w": (4, 2, 3, 3)}),
    ("y = ConvTranspose<strides=[2,2], pads=[1,0,0,2]>(x, w)", IMAGE | {"w": (4, 2, 3, 3)}),
    ("y = MaxPool<kernel_shape=[3,2], strides=[2,3], pads=[1,1,1,1], ceil_mode=1>(x)", IMAGE),
    ("y = AveragePool<kernel_shape=[3,3], pads=[1,1,1,1]>(x)", IMAGE),
    ("y = AveragePool<kernel_shape=[3,3], pads=[0,1,2,1], count_include_pad=1>(x)", IMAGE),
    ("y = AveragePool<kernel_shape=[3,3], strides=[3,2], ceil_mode=1, count_include_pad=1>(x)", IMAGE, 19),
    ("v = Abs(g) y = BatchNormalization(x, g, g, g, v)", IMAGE | {"g": (4,)}),
    ("y = InstanceNormalization(x, g, g)", IMAGE | {"g": (4,)}),
    ("y = GroupNormalization<num_groups=2>(x, g, g)", IMAGE | {"g": (4,)}, 21),
    ("y = LayerNormalization(x, g, g)", ROWS | {"g": (4,)}),
    ("y = LayerNormalization<axis=1>(x, g)", ROWS | {"g": (3, 4)}),
    ("y = Softmax(x)", ROWS, 11),
    ("y = LogSoftmax<axis=1>(x)", ROWS),
    ('y = Gelu<approximate="tanh">(x)', ROWS, 20),
    ("a = HardSwish(x) b = Selu(a) c = Mish(b) d = Celu(c) y = HardSigmoid(d)", ROWS),
    ("y = Clip<min=-0.5>(x)", ROWS, 9),
    ("y = Gemm<alpha=2.0, transA=1>(a, b, c)", {"a": (3, 2), "b": (3, 4), "c": (1, 4)}),
    ("y = MatMul(x, v)", ROWS | {"v": (4,)}),
    ('y = Einsum<equation="bij,bkj->bik">(x, x)', ROWS),
    ("y = ReduceL2<axes=[0,-1], keepdims=0>(x)", ROWS, 13),
    (ints("a", 1) + "y = ReduceLogSumExp(x, a)", ROWS),
    (ints("k", 2) + "y, i = TopK<axis=1>(x, k)", ROWS),
    ("i = ArgMax<axis=2>(x) y = GatherElements<axis=2>(x, i)", ROWS),
    ("i = ArgMin<axis=1>(x) u = ReduceMax<keepdims=1>(x) z = GatherElements<axis=1>(x, i) s = Mul(z, u) y = ScatterElements<axis=1>(x, i, s)", ROWS),
    (ints("s", -1) + ints("e", -99) + ints("a", 2) + ints("t", -2) + "y = Slice(x, s, e, a, t)", ROWS),
    ("y = Slice<starts=[1], ends=[9], axes=[1]>(x)", ROWS, 9),
    (ints("p", 0, 1, 2, 0, 2, 1) + 'y = Pad<mode="reflect">(x, p)', ROWS),
    ("y = Pad<pads=[0,1,2,0,-1,1], value=2.0>(x)", ROWS, 9),
    ("a, y = Split<axis=1, num_outputs=2>(x)", ROWS),
    (ints("r", 2, 1, 3) + "y = Tile(x, r)", ROWS),
    ("y = Trilu<upper=0>(x)", ROWS),
    ("a = Constant<value_int=1>() y = CumSum<exclusive=1, reverse=1>(x, a)", ROWS),
    ('y = DepthToSpace<blocksize=2, mode="CRD">(x)', IMAGE),
    (resize('mode="nearest"'), IMAGE),
    (resize('mode="linear", coordinate_transformation_mode="align_corners"'), IMAGE),
    (resize('mode="cubic"'), IMAGE),
    ("s = Constant<value=float[4] {1.0,1.0,2.0,3.0}>() y = Upsample(x, s)", IMAGE, 9),
    ("s = Constant<value_float=0.1>() q = QuantizeLinear(x, s) y = DequantizeLinear(q, s)", ROWS),
    ('y = LSTM<hidden_size=2, direction="bidirectional">(x, w, r, b)', CELL | {"w": (2, 8, 3), "r": (2, 8, 2), "b": (2, 16)}),
    ("y = GRU<hidden_size=2, linear_before_reset=1>(x, w, r, b)", CELL | {"w": (1, 6, 3), "r": (1, 6, 2), "b": (1, 12)}),
    ("y = Attention<is_causal=1>(x, k, k)", IMAGE | {"k": (2, 2, 7, 6)}, 23),
]  # fmt: skip

# Heads are split off, and positions counted, from the input's shape.
SHAPE_ARITHMETIC = """
<ir_version: 8, opset_import: ["": 17]>
model (float[n, t, 6] x) => (float[n, t, 2, 3] y, float total) <float[3] w = {1.0, 2.0, 3.0}> {
    zero = Constant<value_int=0>()
    one = Constant<value_int=1>()
    two = Constant<value_ints=[2]>()
    front = Shape<end=2>(x)
    width = Shape<start=2>(x)
    depth = Div(width, two)
    shape = Concat<axis=0>(front, two, depth)
    heads = Reshape(x, shape)
    length = Gather(front, one)
    steps = Range(zero, length, one)
    column = Constant<value_ints=[-1, 1, 1]>()
    standing = Reshape(steps, column)
    offsets = Cast<to=1>(standing)
    scaled = Mul(heads, w)
    y = Add(scaled, offsets)
    total = ReduceSum<keepdims=0>(y)
}
"""


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("REMX_TIER", "interpret")


@pytest.fixture
def path(tmp_path):
    (tmp_path / "model").mkdir()
    return tmp_path / "model" / "model.onnx"


def normal(shape):
    return np.random.default_rng(shape).standard_normal(shape).astype("float32")


def model_of(nodes, shapes, opset=18):
    inputs = ", ".join(f"float{list(shape)} {name}" for name, shape in shapes.items())
    head = f'<ir_version: 10, opset_import: ["": {opset}, "other": 1]>'
    model = onnx.parser.parse_model(f"{head} model ({inputs}) => (float y) {{ {nodes} }}")
    model.graph.output[0].type.tensor_type.ClearField("shape")
    return onnx.shape_inference.infer_shapes(model)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case[0].rpartition("y")[2][:40])
def test_operators(path, case):
    onnx.save(model_of(*case), path)
    arrays = [normal(shape) for shape in case[1].values()]
    found = mx.contrib.onnx.import_to_gluon(path, mx.cpu())(*map(mx.nd.array, arrays))
    assert_agree(run(session_of(path), *arrays), [found])


@pytest.mark.parametrize("tier", ["interpret", "compile"])
def test_shape_arithmetic_serves_every_size_and_survives_saving(path, monkeypatch, tier):
    monkeypatch.setenv("REMX_TIER", tier)
    onnx.save(onnx.parser.parse_model(SHAPE_ARITHMETIC), path)
    assert mx.onnx.get_model_metadata(path) == {
        "input_tensor_data": [("x", (0, 0, 6))],
        "output_tensor_data": [("y", (0, 0, 2, 3)), ("total", ())],
    }
    mx.model.save_checkpoint(path, 0, *mx.onnx.import_model(path))
    net = mx.gluon.SymbolBlock.imports(f"{path}-symbol.json", "x", f"{path}-0000.params")
    for x in map(normal, [(1, 2, 6), (3, 4, 6), (2, 5, 6)]):
        y, total = run(session_of(path), x)
        assert_agree([y, total.reshape(1)], net(mx.nd.array(x)))


def test_an_imported_model_trains(path):
    onnx.save(onnx.parser.parse_model(SHAPE_ARITHMETIC), path)
    net, x = mx.onnx.import_to_gluon(path), normal((2, 3, 6))
    with mx.autograd.record():
        total = net(mx.nd.array(x))[1]
    total.backward()
    assert_agree([x.reshape(-1, 3).sum(0)], [net.collect_params()["w"].grad()])


def test_an_unused_input_is_still_taken(path):
    onnx.save(model_of("y = Neg(b)", {"a": (2,), "b": (2,)}), path)
    assert mx.onnx.import_to_gluon(path)(mx.nd.zeros(2), mx.nd.ones(2)).asnumpy().tolist() == [
        -1,
        -1,
    ]


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ("a = Hardmax(x) y = other.Thing(a)", "not supported: Hardmax, other.Thing"),
        ("y = Relu<slope=2.0>(x)", "attribute 'slope' is not supported"),
        ("s = Cast<to=7>(x) y = Reshape(x, s)", "depends on the values of the input 'x'"),
        ("y = Neg(missing)", "'missing'"),
    ],
)
def test_what_cannot_be_imported_is_named(path, nodes, message):
    onnx.save(model_of(nodes, {"x": (1,)}), path)
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.import_model(path)


@pytest.mark.parametrize("content", [b"", b"not a model at all"])
def test_other_files(path, content):
    path.write_bytes(content)
    with pytest.raises(mx.MXNetError, match="not an ONNX"):
        mx.onnx.import_model(path)


@pytest.mark.parametrize("location", ["../outside.bin", "link.bin", "absolute"])
def test_weights_outside_the_folder_are_not_read(path, location):
    outside = path.parent.parent / "outside.bin"
    outside.write_bytes(bytes(4))
    (path.parent / "link.bin").symlink_to(outside)
    model = model_of("y = Add(x, w)", {"x": (1,)})
    weight = model.graph.initializer.add(name="w", dims=[1], data_type=1, data_location=1)
    weight.external_data.add(key="location", value=location.replace("absolute", str(outside)))
    path.write_bytes(model.SerializeToString())
    with pytest.raises(mx.MXNetError, match="outside the model's folder"):
        mx.onnx.import_model(path)
