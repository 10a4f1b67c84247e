import json

import pytest

import mxnet as mx

S = mx.sym


def test_json_has_versions_hidden_outputs_and_main_names(tmp_path):
    out = S.BatchNorm(S.var("x", dtype="float16") + S.var("y"), name="bn")
    out.save(tmp_path / "net.json")
    saved = json.loads((tmp_path / "net.json").read_text())
    assert saved["nodes"][0]["attrs"] == {"__dtype__": "2"}
    assert saved["nodes"][2]["op"] == "elemwise_add"
    assert [version for _, _, version in saved["nodes"][-1]["inputs"]] == [0, 0, 0, 1, 1]
    assert saved["node_row_ptr"][-1] == 10
    assert S.load(tmp_path / "net.json").tojson() == out.tojson()


def test_the_oldest_layout_is_upgraded():
    nodes = [{"op": "null", "name": name, "inputs": []} for name in ("x", "g", "b")]
    attr = {"gamma_lr_mult": "2", "ctx_group": "one"}
    inputs = [[0, 0], [1, 0], [2, 0]]
    nodes.append({"op": "BatchNorm", "name": "bn", "param": {}, "attr": attr, "inputs": inputs})
    out = S.load_json(json.dumps({"nodes": nodes, "heads": [[3, 0]]}))
    assert out.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    attrs = out.attr_dict()
    assert attrs["g"]["__lr_mult__"] == "2"
    assert attrs["bn_moving_var"]["__ctx_group__"] == "one"
    assert attrs["bn_moving_var"]["__init__"] == '["one", {}]'


def test_a_classic_unknown_size_stays_unknown_under_numpy_shapes():
    text = S.var("x", shape=(2, 0)).tojson()
    with mx.np_shape():
        assert S.load_json(text).infer_shape_partial()[0] == [(2, -1)]


def test_mixed_precision_casts_are_dropped_unless_asked_for():
    out = S.relu(S.amp_cast(S.var("x"), dtype="float16"))
    assert "amp_cast" not in out.tojson()
    assert "amp_cast" in out.tojson(remove_amp_cast=False)


@pytest.mark.parametrize(
    "change, message",
    [
        ({"op": "Nonesuch"}, "Nonesuch"),
        ({"inputs": []}, "0 inputs, expected 1"),
        ({"inputs": [[1, 4, 0]]}, "output 4"),
    ],
)
def test_a_damaged_graph_is_refused(change, message):
    graph = json.loads(S.relu(S.exp(S.var("x"))).tojson())
    graph["nodes"][2] |= change
    with pytest.raises(mx.MXNetError, match=message):
        S.load_json(json.dumps(graph))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(mx.MXNetError, match="absent"):
        S.load(tmp_path / "absent.json")
