import json

import pytest

from remx.errors import MXNetError
from remx.formats.symbol_json import GraphRecord, NodeRecord, parse, render

# A `$` marks the space that MXNet leaves at the end of a line.
TEXT = """{
  "nodes": [
    {
      "op": "null",$
      "name": "x",$
      "attrs": {"__lr_mult__": "2"},$
      "inputs": []
    },$
    {
      "op": "split",$
      "name": "halves",$
      "attrs": {
        "axis": "1",$
        "num_outputs": "2"
      },$
      "inputs": [[0, 0, 0]]
    }
  ],$
  "arg_nodes": [0],$
  "node_row_ptr": [0, 1, 3],$
  "heads": [[1, 1, 0]],$
  "attrs": {"mxnet_version": ["int", 10901]}
}""".replace("$", " ")
GRAPH = GraphRecord(
    [
        NodeRecord(None, "x", {"__lr_mult__": "2"}),
        NodeRecord("split", "halves", {"num_outputs": "2", "axis": "1"}, [(0, 0, 0)]),
    ],
    [(1, 1, 0)],
)


def output_count(node):
    return int(node.attrs.get("num_outputs", 1))


def edited(version=10901, **fields):
    content = json.loads(TEXT)
    content["nodes"][1].update(fields)
    content["attrs"]["mxnet_version"][1] = version
    return json.dumps(content)


def test_text_has_mxnets_layout():
    assert render(GRAPH, output_count) == TEXT


def test_lists_longer_than_ten_take_a_line_for_each_item():
    graph = GraphRecord([NodeRecord(None, f"v{i}") for i in range(10)], [(0, 0, 0)])
    text = render(graph, output_count)
    assert '"arg_nodes": [0, 1, 2, 3, 4, 5, 6, 7, 8, 9], \n' in text
    assert '"node_row_ptr": [\n    0, \n    1, \n' in text


@pytest.mark.parametrize(
    "text",
    [TEXT, TEXT.replace("\n", "\r\n"), "\ufeff" + TEXT, *map(TEXT.encode, ["utf-8-sig", "utf-16"])],
    ids=["clean", "crlf", "bom", "bom_bytes", "utf16"],
)
def test_text_is_read_however_it_was_saved(text):
    assert parse(text) == GRAPH


def test_subgraphs_odd_names_and_graph_attrs_survive():
    loop = NodeRecord("_foreach", 'é\t"\\\n\x01', {}, [(0, 0, 1)], [GRAPH, GRAPH])
    attrs = {"is_np_shape": ["int", 1]}
    graph = GraphRecord([NodeRecord(None, "x"), loop], [(1, 0, 0)], attrs=attrs)
    assert parse(render(graph, output_count)) == graph


def test_deep_graph_survives():
    chain = [NodeRecord("relu", f"r{i}", inputs=[(i, 0, 0)]) for i in range(10000)]
    graph = GraphRecord([NodeRecord(None, "x"), *chain], [(10000, 0, 0)])
    assert parse(render(graph, output_count)) == graph


def test_oldest_layout_is_merged_and_upgraded():
    variable = {"op": "null", "name": "x", "param": {}, "inputs": [], "backward_source_id": -1}
    layer = variable | {"op": "FullyConnected", "inputs": [[0, 0]], "param": {"num_hidden": "2"}}
    layer["attr"] = {"ctx_group": "a", "weight_lr_mult": "3"}
    graph = parse(json.dumps({"nodes": [variable, layer], "arg_nodes": [0], "heads": [[1, 0]]}))
    assert (graph.version, graph.heads, graph.nodes[1].inputs) == (800, [(1, 0, 0)], [(0, 0, 0)])
    assert graph.nodes[1].attrs == {"num_hidden": "2", "__ctx_group__": "a", "weight_lr_mult": "3"}


@pytest.mark.parametrize(
    ("version", "attrs"),
    [
        (904, {"__lr_mult__": "2"}),
        (905, {"axis": "-1", "__lr_mult__": "2"}),
        (10901, {"axis": "-1", "lr_mult": "2"}),
    ],
)
def test_upgrades_follow_the_version(version, attrs):
    text = edited(version, op="argmax", attrs={"axis": "-1", "lr_mult": "2"})
    assert parse(text).nodes[1].attrs == attrs


def test_unknown_newer_version_only_warns():
    with pytest.warns(UserWarning, match="30000"):
        assert parse(edited(30000)).nodes == GRAPH.nodes


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"inputs": [[999999, 0, 0]]}, "broken link"),
        ({"inputs": [[1, 0, 0]]}, "cycle"),
        ({"inputs": [[0, 1, 0]]}, "output 1 of a variable"),
        ({"inputs": [[-1, 0, 0]]}, "is not"),
        ({"inputs": [[False, 0]]}, "is not"),
        ({"inputs": [0]}, "is not"),
        ({"inputs": None}, "'inputs' must be a list"),
        ({"op": 3}, "'op' must be a string"),
        ({"op": "null"}, "variable cannot"),
        ({"attrs": {"axis": 1}}, "'axis' must be a string"),
        ({"subgraphs": [{}]}, "'nodes'"),
        ({"control_deps": [0]}, "backward"),
    ],
)
def test_damaged_node_is_named(fields, cause):
    with pytest.raises(MXNetError, match=rf"net.json: node 1 \('halves'\).*{cause}"):
        parse(edited(**fields), "net.json")


@pytest.mark.parametrize(
    "text",
    ["[]", "{}", "[" * 10**6, b"\x12\x01\xff\xfe", edited("1.9"), TEXT.replace("[[1, 1", "[[2, 1")],
    ids=["list", "no_nodes", "nested", "binary", "version", "head"],
)
def test_what_is_not_a_graph_is_refused(text):
    with pytest.raises(MXNetError):
        parse(text)


def test_text_cut_anywhere_is_refused():
    for size in range(len(TEXT)):
        with pytest.raises(MXNetError, match="cut short"):
            parse(TEXT[:size])


def test_absurdly_nested_subgraphs_are_refused():
    text = TEXT
    for _ in range(70):
        text = edited(subgraphs=[json.loads(text)])
    with pytest.raises(MXNetError, match="nested"):
        parse(text)
