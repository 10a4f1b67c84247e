"""The profiler, `remx explain` and `remx doctor`."""

import json
from xml.etree import ElementTree

import pytest

import mxnet as mx
from mxnet import autograd, gluon, nd, profiler
from remx.cli import main
from remx.runtime import Function


@pytest.fixture
def trace(tmp_path):
    """Turns the profiler on, and gives a function that reads the events so far."""
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path, aggregate_stats=True)
    profiler.dumps(reset=True)
    profiler.set_state("run")

    def events():
        profiler.dump(finished=False)
        return json.loads(path.read_text())["traceEvents"]

    yield events
    profiler.dump()


def totals(kind="Time"):
    return json.loads(profiler.dumps(format="json"))[kind]


def network(prefix="net_"):
    net = gluon.nn.HybridSequential(prefix=prefix)
    with net.name_scope():
        net.add(gluon.nn.Conv2D(16, 1), gluon.nn.BatchNorm(), gluon.nn.Activation("relu"))
        net.add(gluon.nn.Dense(4))
    net.initialize()
    net.hybridize()
    return net


def test_kernels_are_named_after_the_operators_fused_into_them(trace, monkeypatch):
    monkeypatch.setenv("REMX_TIER", "compile")
    net, x = network(), nd.ones((2, 8, 4, 4))
    profiler.pause()
    expected = net(x).asnumpy()  # Compiled before the profiler looks.
    profiler.resume()
    assert (net(x).asnumpy() == expected).all()
    (fused,) = [x for x in trace() if x["name"] == "Convolution+BatchNorm+Activation"]
    assert fused["args"]["nodes"] == ["net_conv0_fwd", "net_batchnorm0_fwd", "net_relu0_fwd"]
    (whole,) = [x for x in trace() if x["cat"] == "graph"]
    assert whole["ts"] <= fused["ts"] < fused["ts"] + fused["dur"] <= whole["ts"] + whole["dur"]


@pytest.mark.parametrize("tier", ["interpret", "compile"])
def test_both_passes_of_training_are_attributed(trace, tier, monkeypatch):
    monkeypatch.setenv("REMX_TIER", tier)
    net = network()
    with autograd.record():
        loss = net(nd.ones((2, 8, 4, 4))).sum()
    loss.backward()
    seen = {part for name in totals()["operator"] for part in name.split("+")}
    assert {"Convolution", "_backward_Convolution", "sum", "_backward_sum"} <= seen


def test_eager_calls_are_counted_once_each_and_their_memory_followed(trace):
    for size in (10, 250_000):
        x = nd.sqrt(nd.zeros(size) + 1) + 1
    del x
    nd.ones(250)
    found = totals()["operator"]
    assert [found[name]["Count"] for name in ("sqrt", "_plus_scalar")] == [2, 4]
    levels = [x["args"]["Memory: cpu(0)"] for x in trace() if x["ph"] == "C"]
    assert max(levels) - levels[-1] >= 1_999_000


def test_the_users_own_marks_stay_text(trace):
    domain = profiler.Domain('a "domain"\n')
    with domain.new_task("<task>\x1b"):
        counter = domain.new_counter("level", 5)
        counter -= 2
        domain.new_marker("now").mark()
    assert len(trace()) == len(trace()) == 4
    domain.new_marker("later").mark("thread")
    assert [x["ph"] for x in trace()] == list("CCiXi")
    assert totals("Memory")[domain.name]["level"]["Min"] == 0.003
    assert "<task>\\x1b" in profiler.dumps()


def test_nothing_is_left_in_place_or_recorded_when_it_is_off(trace):
    profiler.set_state("stop")
    assert Function.run.__qualname__ == "Function.run"
    with profiler.Event("unseen"):
        nd.ones(3).sum()
    assert trace() == []


@pytest.mark.parametrize("options", [{"file": "x"}, {"filename": "no/such/folder/x.json"}])
def test_bad_options_are_refused(options):
    with pytest.raises(mx.MXNetError):
        profiler.set_config(**options)


def test_explain_reports_and_draws_the_kernels(tmp_path, capsys):
    net = network('<b>"&\x07_')
    net(nd.ones((1, 8, 4, 4)))
    net.export(tmp_path / "net")
    command = ["explain", str(tmp_path / "net-symbol.json"), "--runs", "2", "--input"]
    assert main([*command, "2,8,4,4", "--json", "--picture", str(tmp_path / "net.svg")]) == 0
    kernels = json.loads(capsys.readouterr().out)["kernels"]
    assert [x["multiply_adds"] for x in kernels if x["multiply_adds"]] == [32 * 8 * 16, 2 * 256 * 4]
    texts = [x.text for x in ElementTree.parse(tmp_path / "net.svg").iter() if x.text]
    assert '<b>"&\\x07_{conv0_fwd + batchnorm0_fwd + relu0_fwd}' in texts
    assert main([*command, "2,8,4,4"]) == 0
    assert "\x07" not in capsys.readouterr().out
    assert main([*command, "2,9,4,4"]) == 1
    assert len(capsys.readouterr().err.splitlines()) == 1


def test_doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("REMX_CACHE_DIR", str(tmp_path))
    (tmp_path / "kernel").write_bytes(b"12345")
    assert main(["doctor", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["cache"] == {"folder": str(tmp_path), "files": 1, "bytes": 5, "writable": True}
    assert report["gpus"] == mx.context.num_gpus()
    assert main(["doctor"]) == 0
    assert "threads" in capsys.readouterr().out
