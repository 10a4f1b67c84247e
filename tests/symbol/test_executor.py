import copy
import ctypes

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import mxnet as mx
from remx.operators.graph import GraphFunction, variables
from remx.operators.graph.runner import weight_like

S, nd = mx.sym, mx.nd


def dense():
    return S.FullyConnected(S.var("x"), num_hidden=2, name="fc")


def filled(executor):
    rng = np.random.default_rng(0)
    for array in executor.arg_arrays:
        array[:] = rng.normal(size=array.shape)
    return executor, [array.asnumpy() for array in executor.arg_arrays]


@pytest.mark.parametrize("is_train", [False, True])
@pytest.mark.parametrize("request_, times", [("write", 1), ("add", 2)])
def test_gradients_are_written_or_added(request_, times, is_train):
    exe, (x, w, b) = filled(dense().simple_bind(mx.cpu(), {"fc_weight": request_}, x=(4, 3)))
    head = np.arange(8.0).reshape(4, 2)
    assert_allclose(exe.forward(is_train)[0].asnumpy(), x @ w.T + b, rtol=1e-5)
    exe.backward(nd.array(head))
    exe.backward(nd.array(head, dtype="float64"))
    assert_allclose(exe.grad_dict["fc_weight"].asnumpy(), times * head.T @ x, rtol=1e-5)
    assert exe.grad_dict["x"] is None


def test_outputs_are_overwritten_and_new_weights_are_seen():
    exe, (x, w, b) = filled(dense().simple_bind(mx.cpu(), "null", x=(4, 3)))
    (out,) = exe.outputs
    exe.forward()
    exe.copy_params_from({"fc_weight": nd.array(2 * w)})
    assert exe.forward()[0] is out
    assert_allclose(out.asnumpy(), 2 * x @ w.T + b, rtol=1e-5)


def test_an_output_that_is_an_input_has_memory_of_its_own():
    x = nd.ones(2)
    first, second = S.Group([S.var("x")] * 2).bind(mx.cpu(), {"x": x}).forward()
    first += 1
    assert (x.asnumpy()[0], second.asnumpy()[0]) == (1, 1)


def test_variables_of_one_name_share_their_gradient():
    exe = (S.var("x") * S.var("x")).bind(mx.cpu(), {"x": nd.array([3])}, {"x": nd.ones(1)})
    exe.forward(True)
    exe.backward()
    assert exe.grad_dict["x"].asscalar() == 6


def test_a_repeated_backward_pass_sees_the_same_random_numbers():
    exe = S.Dropout(S.var("x")).bind(mx.cpu(), [nd.ones(64)], [nd.zeros(64)])
    out = exe.forward(True)[0].asnumpy()
    for _ in range(2):
        exe.backward()
        assert_array_equal(exe.grad_arrays[0].asnumpy(), out)


def test_statistics_move_once_in_each_training_pass():
    exe = S.BatchNorm(S.var("x"), momentum=0.5, name="bn").simple_bind(mx.cpu(), x=(2, 1))
    exe.forward(x=np.array([[2.0], [6.0]]))
    assert exe.aux_dict["bn_moving_mean"].asscalar() == 0
    exe.forward(True)
    exe.backward()
    exe.backward()
    assert exe.aux_dict["bn_moving_mean"].asscalar() == 2


def test_only_repeatable_work_is_merged():
    x = S.var("x")
    out = S.Group([S.exp(x) + S.exp(x), S.Dropout(x) - S.Dropout(x)])
    exe = out.bind(mx.cpu(), [nd.ones(64)])
    assert len(exe.get_optimized_symbol().get_internals()) == len(out.get_internals()) - 1
    doubled, noise = exe.forward(True)
    assert_allclose(doubled.asnumpy(), 2 * np.e, rtol=1e-6)
    assert noise.asnumpy().any()


def test_reshape_shares_memory_and_plans():
    exe, (x, w, b) = filled(dense().simple_bind(mx.cpu(), x=(4, 3)))
    smaller = exe.reshape(x=(2, 3))
    assert smaller._function is exe._function
    assert smaller.arg_dict["fc_weight"] is exe.arg_dict["fc_weight"]
    assert_allclose(smaller.forward()[0].asnumpy(), x[:2] @ w.T + b, rtol=1e-5)
    with pytest.raises(mx.MXNetError, match="allow_up_sizing"):
        exe.reshape(x=(5, 3))
    with pytest.raises(mx.MXNetError, match="partial_shaping"):
        exe.reshape(x=(4, 2))


def test_simple_bind_shares_parameters_and_buffers():
    buffer = {}
    first = dense().simple_bind(mx.cpu(), shared_buffer=buffer, x=(4, 3))
    second = dense().simple_bind(
        mx.cpu(), shared_arg_names=["fc_bias"], shared_exec=first, shared_buffer=buffer, x=(2, 3)
    )
    assert second.grad_dict["fc_bias"] is first.grad_dict["fc_bias"]
    second.arg_dict["x"][:] = 1
    assert first.arg_dict["x"].asnumpy()[:, 0].tolist() == [1, 1, 0, 0]


def test_groups_place_arrays():
    with mx.AttrScope(ctx_group="far"):
        out = dense()
    exe = out.simple_bind(mx.cpu(), group2ctx={"far": mx.cpu(2)}, x=(1, 3))
    assert {x.context for x in (*exe.arg_arrays, *exe.forward())} == {mx.cpu(2)}


def test_a_failed_copy_changes_nothing():
    exe = dense().simple_bind(mx.cpu(), x=(1, 3))
    with pytest.raises(mx.MXNetError, match="fc_weight"):
        exe.copy_params_from({"fc_bias": nd.ones(2), "fc_weight": nd.ones(3)})
    assert not exe.arg_dict["fc_bias"].asnumpy().any()


def test_bind_checks_its_arrays():
    with pytest.raises(ValueError, match="fc_weight"):
        dense().bind(mx.cpu(), {"x": nd.ones((1, 3))})
    with pytest.raises(mx.MXNetError, match="weight has shape"):
        dense().bind(mx.cpu(), [nd.ones((1, 3)), nd.ones((2, 4)), nd.ones(2)])
    with pytest.raises(mx.MXNetError, match="no input named data"):
        dense().simple_bind(mx.cpu(), data=(1, 3))


def test_monitor_sees_outputs_and_arguments_and_leaves_gradients_alone():
    exe = S.exp(S.var("x") * 0, name="e").bind(mx.cpu(), [nd.ones(4)], [nd.ones(4)])
    monitor = mx.mon.Monitor(2, pattern="e_|x", sort=True)
    monitor.install(exe)
    seen = []
    for _ in range(2):
        monitor.tic()
        exe.forward(True)
        exe.backward()
        seen.append(monitor.toc())
    assert seen == [[(1, name, "1.0\t") for name in ("e_backward_data", "e_output", "x")], []]
    assert len(exe.outputs) == 1 and not exe.grad_arrays[0].asnumpy().any()


def test_a_monitor_names_inputs_as_mxnet_does():
    net = S.Activation(S.exp(S.var("x"), name="e"), act_type="relu", name="a")
    exe, names = net.bind(mx.cpu(), [nd.ones(2)]), []
    exe.set_monitor_callback(lambda name, _: names.append(name.decode()), monitor_all=True)
    exe.forward()
    assert names == ["x", "e_data", "e_output", "a_input0", "a_output"]


def test_a_callback_may_treat_its_array_as_a_handle():
    def note(name, pointer):
        seen.append(nd.NDArray(ctypes.cast(pointer, mx.base.NDArrayHandle), writable=False))

    exe, seen = (S.var("x") * 2).bind(mx.cpu(), [nd.ones(2)]), []
    exe.set_monitor_callback(note)
    exe.forward()
    assert [x.asnumpy().tolist() for x in seen] == [[2, 2]]
    with pytest.raises(TypeError, match=r"mx\.nd\.array"):
        nd.NDArray(ctypes.c_void_p(8))


def test_only_weights_are_stable():
    weight = S.var("w")
    out = S.BatchNorm(S.FullyConnected(S.var("x"), weight * 2, num_hidden=2))
    inputs = variables(out._entries)
    assert weight_like(out._entries, inputs) == list(range(1, len(inputs)))
    assert 1 not in weight_like(S.Group([out, S.sum(weight)])._entries, inputs)


def masked():
    x = S.var("x")
    kept = S.contrib.boolean_mask(x * x, S.var("mask"))
    return S.Group([kept + S.ones((0,)), S.sum(kept) + S.sum(x)])


@pytest.mark.parametrize("mask", [[1, 0, 1], [0, 1, 0]])
def test_shapes_that_depend_on_values(mask):
    x, mask = np.array([1.0, 2, 3]), np.array(mask)
    exe = masked().bind(mx.cpu(), {"x": nd.array(x), "mask": nd.ones(3)}, {"x": nd.zeros(3)})
    exe.forward(True)
    assert_array_equal(exe.forward(True, mask=mask)[0].asnumpy(), x[mask == 1] ** 2 + 1)
    exe.backward()
    assert_array_equal(exe.grad_dict["x"].asnumpy(), 4 * x * mask + 1)


def test_a_copied_graph_in_pieces_is_recorded():
    entries = masked()._entries
    function = copy.deepcopy(GraphFunction(entries, variables(entries)))
    x = nd.array([1, 2, 3])
    x.attach_grad()
    with mx.autograd.record():
        total = function([x, nd.array([1, 0, 1])])[1]
    total.backward()
    assert x.grad.asnumpy().tolist() == [3, 1, 7]


def test_a_backend_that_only_fuses_leaves_the_symbol_as_it_is():
    net = S.exp(S.var("x"))
    assert net.get_backend_symbol("MKLDNN").tojson() == net.tojson()
    with pytest.raises(mx.MXNetError, match="TensorRT"):
        net.optimize_for("TensorRT")
