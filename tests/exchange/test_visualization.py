"""`print_summary` and `plot_network`."""

import shutil
from xml.etree import ElementTree

import pytest

import mxnet as mx

data = mx.sym.var("data")


def test_the_summary_counts_each_learned_value_once(capsys):
    weight = mx.sym.var("shared")
    x = mx.sym.BatchNorm(mx.sym.Convolution(data, kernel=(3, 3), num_filter=8, name="c"), name="b")
    a, b = (mx.sym.FullyConnected(x, weight, num_hidden=3, no_bias=True, name=n) for n in "fg")
    mx.viz.print_summary(
        mx.sym.SoftmaxOutput(mx.sym.add_n(a, b, name="sum"), name="out"), {"data": (1, 3, 6, 6)}
    )
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if line[0] not in "_="]
    assert rows[1:] == [
        ["data(null)", "3x6x6", "0"],
        ["c(Convolution)", "8x4x4", "224", "data"],
        ["b(BatchNorm)", "8x4x4", "16", "c"],
        ["f(FullyConnected)", "3", "384", "b"],
        ["g(FullyConnected)", "3", "0", "b"],
        ["sum(add_n)", "3", "0", "f"],
        ["g"],
        ["out(SoftmaxOutput)", "3", "0", "sum"],
        ["Total", "params:", "624"],
    ]


def test_unknown_shapes(capsys):
    sym = mx.sym.FullyConnected(data, num_hidden=3)
    mx.viz.print_summary(sym)
    assert "Total params: ?" in capsys.readouterr().out
    with pytest.raises(ValueError, match="incomplete: give one for data"):
        mx.viz.print_summary(sym, {})
    with pytest.raises(ValueError, match="no input 'x'"):
        mx.viz.plot_network(sym, shape={"x": (1, 2)})


def test_weights_are_hidden_and_namesakes_stay_apart():
    sym = mx.sym.FullyConnected(mx.sym.relu(data, name="twin"), num_hidden=3, name="twin")
    with pytest.warns(RuntimeWarning, match="same name in your graph: twin"):
        plain = mx.viz.plot_network(sym, shape={"data": (1, 5)}, dtype={"data": "float16"}).source
        full = mx.viz.plot_network(sym, hide_weights=False).source
    assert (plain.count("->"), full.count("->")) == (2, 4)
    assert plain.count("5(float16)") == 2


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz's dot program")
@pytest.mark.parametrize(
    "name", ['say "hi"', "<b>x</b>", "a:b", "\\N\\", "&amp;", '"];x[a="', '\\"']
)
def test_names_stay_text(name):
    picture = mx.viz.plot_network(mx.sym.relu(mx.sym.var(name), name="r"), title=name)
    svg = ElementTree.fromstring(picture.pipe("svg"))
    assert [x.text for x in svg.iterfind(".//{*}text")] == [name, "r", "relu"]
