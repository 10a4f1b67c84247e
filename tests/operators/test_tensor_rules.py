"""What a row of the table cannot say: refusals, inference backwards, and the size of a trace."""

import numpy as np
import pytest

import mxnet as mx
import remx.primitives as P
from mxnet import nd
from remx.graph import Spec, topological_order
from remx.operators import find


def table():
    return nd.arange(6).reshape(3, 2)


REFUSED = {
    "take_outside": lambda: nd.take(table(), nd.array([3]), mode="raise"),
    "take_negative": lambda: nd.take(table(), nd.array([-1]), mode="raise"),
    "gather_outside": lambda: nd.gather_nd(table(), nd.array([[0], [2]])),
    "gather_nan": lambda: nd.gather_nd(table(), nd.array([[np.nan]])),
    "scatter_outside": lambda: nd.scatter_nd(nd.ones(1), nd.array([[2]]), shape=(2,)),
    "ravel_outside": lambda: nd.ravel_multi_index(nd.array([[0], [2]]), shape=(2, 2)),
    "unravel_outside": lambda: nd.unravel_index(nd.array([4]), shape=(2, 2)),
    "length_zero": lambda: nd.SequenceLast(table(), nd.array([0, 1]), True),
    "length_beyond": lambda: nd.SequenceReverse(table(), nd.array([4, 1]), True),
    "falling_edges": lambda: nd.histogram(table(), nd.array([2, 1]))[0],
    "narrow_positions": lambda: nd.argsort(nd.ones(200), dtype="int8"),
    "too_many_leaders": lambda: nd.topk(table(), k=3),
    "unequal_shapes": lambda: nd.elemwise_add(table(), nd.ones((1, 2))),
    "unequal_dtypes": lambda: nd.broadcast_add(table(), table().astype("int32")),
    "reshape_size": lambda: nd.reshape(table(), (4, -1)),
    "reshape_axes": lambda: nd.reshape(table(), (0, -3)),
    "reshape_split": lambda: nd.reshape(table(), (-4, 2, -1, 0)),
    "uneven_split": lambda: nd.split(table(), 2, axis=0),
    "slice_outside": lambda: nd.slice_axis(table(), 0, 1, 4),
    "mirror_too_wide": lambda: nd.pad(table(), "reflect", (0, 0, 2, 0)),
    "endless_range": lambda: nd.arange(0, 1, 0),
    "unknown_shape": lambda: nd._internal._zeros(shape=(0, 2)),
}


@pytest.mark.parametrize("name", REFUSED)
def test_bad_input_is_refused(name):
    with pytest.raises(mx.MXNetError):
        REFUSED[name]().asnumpy()


@pytest.mark.parametrize(
    ("name", "attributes", "inputs", "outputs", "expected"),
    [
        ("elemwise_add", {}, [(None, 3), None], [(2, None)], [(2, 3), (2, 3)]),
        ("Reshape", {"shape": (-1, 4)}, [(None, 2)], [(3, 4)], [(6, 2)]),
        ("transpose", {"axes": (1, 2, 0)}, [None], [(3, 4, 2)], [(2, 3, 4)]),
        ("expand_dims", {"axis": -2}, [None], [(2, 1, 3)], [(2, 3)]),
        ("Concat", {"num_args": 2}, [(None, 2), None], [(4, 5)], [(4, 2), (4, 3)]),
        ("stack", {"num_args": 2, "axis": 1}, [None, None], [(3, 2)], [(3,), (3,)]),
        ("SliceChannel", {"num_outputs": 2}, [None], [None, (4, 3)], [(4, 6)]),
        ("Embedding", {"input_dim": 5, "output_dim": 2}, [(3,), None], [None], [(3,), (5, 2)]),
        ("pick", {}, [(3, 4), None], [None], [(3, 4), (3,)]),
        (
            "_rnn_param_concat",
            {"num_args": 3, "dim": 0},
            [(None,), (2,), (None,)],
            [(10,)],
            [(4,), (2,), (4,)],
        ),
    ],
)
def test_shapes_are_inferred_backwards(name, attributes, inputs, outputs, expected):
    operator = find(name)
    assert operator.infer_shapes(inputs, outputs, operator.parse(attributes))[0] == expected


@pytest.mark.parametrize("name", ["elemwise_add", "broadcast_mul", "relu", "exp", "_mul_scalar"])
def test_simple_operators_are_one_primitive(name):
    operator = find(name)
    inputs = [P.placeholder(Spec((2, 3), np.dtype("float32"))) for _ in operator.schema.inputs]
    nodes = topological_order(operator.apply(inputs, operator.parse({})))
    assert [type(node.primitive) for node in nodes if node.inputs] == [P.Elementwise]


def test_the_gradient_of_a_norm_at_the_origin_is_zero():
    x = nd.zeros(2)
    x.attach_grad()
    with mx.autograd.record():
        y = nd.norm(x)
    y.backward()
    assert x.grad.asnumpy().tolist() == [0, 0]


def test_finiteness_accumulates_in_out():
    flag, answers = nd.ones(1), []
    for value in (1, np.inf, 1):
        nd.multi_all_finite(table(), nd.array([value]), num_arrays=2, init_output=False, out=flag)
        answers.append(flag.asscalar())
    assert answers == [1, 0, 0]


def test_dtypes_at_the_edges():
    flags = nd.array([0, 1], dtype="bool")
    assert (flags * 3).asnumpy().tolist() == [0, 3]
    assert nd.amp_cast(table().astype("int32"), "float16").dtype == np.int32
    assert nd.arange(0.5, 4, 1.5, dtype="int32").asnumpy().tolist() == [0, 1, 2]
