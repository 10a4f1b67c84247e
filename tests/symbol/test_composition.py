import copy
import pickle
import threading

import numpy as np
import pytest

import mxnet as mx

S = mx.sym


@pytest.fixture(autouse=True)
def fresh_names():
    with mx.name.NameManager():
        yield


def test_automatic_names_follow_the_alias_that_was_called():
    a = S.var("a")
    made = [a + a, a + 1, 1 - a, a * 2, -a, 2**a, a >= 1, S.maximum(a, 1), S.Concat(a), S.zeros(1)]
    assert [x.name for x in made] == [
        "_plus0", "_plusscalar0", "_rminusscalar0", "_mulscalar0", "_mulscalar1",
        "_rpower_scalar0", "_greater_equal_scalar0", "_maximumscalar0", "concat0", "_zeros0",
    ]  # fmt: skip


def test_prefix_applies_to_given_and_automatic_names():
    with mx.name.Prefix("net_"):
        out = S.relu(S.FullyConnected(S.var("x"), num_hidden=2, name="fc"))
    assert out.list_arguments() == ["x", "net_fc_weight", "net_fc_bias"]
    assert out.list_outputs() == ["net_relu0_output"]


def test_scopes_belong_to_one_thread():
    seen = []
    with mx.name.Prefix("main_"), mx.AttrScope(__tag__="main"):
        worker = threading.Thread(target=lambda: seen.append(S.relu(S.var("x"))))
        worker.start()
        worker.join()
    assert (seen[0].name, seen[0].attr("__tag__")) == ("relu0", None)


def test_absent_inputs_become_variables_that_inherit_attributes():
    with mx.AttrScope(ctx_group="left"):
        out = S.BatchNorm(S.var("x"), beta=S.var("b"), lr_mult=3, name="bn")
    assert out.list_arguments() == ["x", "bn_gamma", "b"]
    assert out.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    attrs = out.attr_dict()
    assert attrs["bn_gamma"]["__lr_mult__"] == attrs["bn_gamma"]["lr_mult"] == "3"
    assert attrs["bn_moving_var"]["__init__"] == '["one", {}]'
    assert out.attr("ctx_group") == "left"


def test_calling_a_symbol_leaves_it_unchanged():
    head = S.FullyConnected(name="fc", num_hidden=2)
    whole = head(fc_data=S.relu(S.var("x")), name="top")
    assert whole.list_arguments() == ["x", "fc_weight", "fc_bias"]
    assert (whole.name, head.name, head.list_arguments()[0]) == ("top", "fc", "fc_data")


def test_atomic_symbol_takes_new_inputs():
    again = S.FullyConnected(S.var("x"), num_hidden=2)._gen_atomic_symbol()(S.var("y"), name="n")
    assert again.list_arguments() == ["y", "n_weight", "n_bias"]


def test_indexing():
    parts = S.split(S.var("x"), 3, name="s")
    assert parts[-1].list_outputs() == parts["s_output2"].list_outputs() == ["s_output2"]
    assert parts[::2].list_outputs() == ["s_output0", "s_output2"]
    assert parts.get_internals().list_outputs() == ["x", *parts.list_outputs()]
    with pytest.raises(IndexError):
        parts[3]
    with pytest.raises(ValueError, match="no output named"):
        parts["s"]


@pytest.mark.parametrize(
    "make, message",
    [
        (lambda x: S.FullyConnected(x), "num_hidden"),
        (lambda x: S.FullyConnected(x, num_hidden=2, typo=1), "typo"),
        (lambda x: S.FullyConnected(x, bias=x, num_hidden=2, no_bias=True), "bias"),
        (lambda x: S.relu(S.split(x, 2)), "2 outputs"),
        (lambda x: S.relu(mx.nd.ones(1)), "Symbol"),
        (lambda x: S.relu(x)(y=x), "no input named 'y'"),
        (bool, "not implemented for Symbol"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(mx.MXNetError, match=message):
        make(S.var("x"))


def test_numpy_scalar_on_the_left():
    assert (np.float32(2) * S.var("x")).eval(x=mx.nd.ones(1))[0].asscalar() == 2


def test_a_copy_has_attributes_of_its_own():
    x = S.var("x")
    other = copy.copy(x)
    other._set_attr(lr_mult="2")
    assert (x.attr("lr_mult"), other.attr("__lr_mult__")) == (None, "2")


def test_deep_graphs_need_no_recursion():
    out = S.var("x")
    for _ in range(3000):
        out = out + 1
    out = pickle.loads(pickle.dumps(copy.deepcopy(out)))
    assert out.infer_shape(x=(2,))[1] == [(2,)]
    assert out.eval(x=mx.nd.zeros(1))[0].asscalar() == 3000


@pytest.mark.parametrize("text", ["2#[],[]", "{[],[]}", "'[[1]]'", "{(1,):(2,)}"])
def test_an_attribute_that_is_no_tuple_is_refused_by_name(text):
    with pytest.raises(mx.MXNetError, match="axes"):
        mx.sym.transpose(mx.sym.var("x"), axes=text).infer_shape(x=(2, 2))
