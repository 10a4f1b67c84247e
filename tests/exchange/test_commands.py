"""`remx inspect`, `remx run` and `remx convert`."""

import json
import os
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from exchange.runtime import session_of
from safetensors.numpy import load_file

import mxnet as mx
from remx.cli import main
from remx.onnx import layers

MODEL = "net-symbol.json"
WEIGHT = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [-1, -1, -1]], "float32")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A model that scores an image by its mean red, green and blue, with an outdated epoch."""
    monkeypatch.chdir(tmp_path)
    x = mx.sym.Pooling(mx.sym.var("data"), global_pool=True, pool_type="avg")
    x = mx.sym.FullyConnected(x, num_hidden=4, no_bias=True, name="fc")
    sym = mx.sym.LinearRegressionOutput(x, name="out")
    for epoch, weight in ((9, 0 * WEIGHT), (10, WEIGHT)):
        mx.model.save_checkpoint("net", epoch, sym, {"fc_weight": mx.nd.array(weight)}, {})
    cv2.imwrite("red.png", np.full((6, 9, 3), (10, 20, 200), "uint8"))


@pytest.fixture
def remx(capsys):
    def command(*arguments):
        assert main(arguments) == 0
        text = capsys.readouterr().out
        assert main([*arguments, "--json"]) == 0
        return json.loads(capsys.readouterr().out), text

    return command


def test_inspect_a_symbol(remx):
    report, text = remx("inspect", MODEL, "--input", "data=(2, 3, 5, 5)")
    assert report["outputs"] == [{"name": "out_output", "shape": [2, 4]}]
    assert report["values"] == 12
    assert "fc_weight  4 x 3" in text


def test_inspect_arrays_and_records(remx):
    mx.nd.save("odd.params", {"a\x1b[2J": mx.nd.array([1, np.nan, -2])})
    report, text = remx("inspect", "odd.params")
    assert [report["arrays"][0][key] for key in ("min", "max", "not_finite")] == [-2, 1, 1]
    assert "\x1b" not in text
    writer = mx.recordio.MXRecordIO("images.rec", "w")
    for label in (1, 1, 7):
        writer.write(mx.recordio.pack_img((0, label, 0, 0), np.zeros((4, 5, 3), "uint8")))
    writer.close()
    assert remx("inspect", "images.rec")[0]["commonest_labels"] == {"1": 2, "7": 1}


def test_run_on_images_and_arrays(remx):
    Path("names.txt").write_bytes(b"\xef\xbb\xbfred\r\ngreen\r\nblue\r\n\r\nblack\r\n")
    options = "--size", "4x3", "--mean", "10", "--std", "10,5,1", "--labels", "names.txt"
    (output,) = remx("run", MODEL, "red.png", *options)[0]["results"][0]["outputs"]
    np.testing.assert_allclose(output["values"], [[19, 2, 0, -21]], atol=1e-5)
    assert output["top"][0][0]["label"] == "red"
    np.save("ones.npy", np.ones((2, 3, 1, 1)))
    remx("run", MODEL, "data=ones.npy", "--output", "out.npz")
    assert np.load("out.npz")["out_output"].tolist() == [[1, 1, 1, -3]] * 2


def test_convert(remx):
    report, _ = remx("convert", MODEL, "net.onnx", "--input", "1,3,5,5", "--dynamic", "0")
    assert (report["params"], report["check"]) == ("net-0010.params", "agrees in ONNX Runtime")
    assert session_of("net.onnx").get_inputs()[0].shape == ["data_0", 3, 5, 5]
    assert remx("inspect", "net.onnx")[0]["operators"]["Gemm"] == 1
    result = remx("run", "net.onnx", "red.png", "--color", "bgr")[0]["results"][0]
    assert result["outputs"][0]["top"][0][0]["class"] == 2
    for name, load in (("net.npz", np.load), ("net.safetensors", load_file)):
        remx("convert", MODEL, name)
        assert np.array_equal(load(name)["fc_weight"], WEIGHT)


def test_a_conversion_that_disagrees_is_not_kept(monkeypatch, capsys):
    monkeypatch.setattr(
        "remx.onnx.exporting.as_layer", lambda *a: [y + 1 for y in layers.as_layer(*a)]
    )
    before = set(os.listdir())
    assert main(["convert", MODEL, "net.onnx", "--input", "data=1,3,5,5"]) == 1
    assert "out_output is off by" in capsys.readouterr().err
    assert set(os.listdir()) == before


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("inspect red.png", "not a symbol, parameter, record or ONNX file"),
        ("inspect nothing", "No such file"),
        (f"run {MODEL} {MODEL}", "neither an image nor"),
        (f"run {MODEL} red.png --color gray", "failed on red.png of shape (1, 1, 6, 9)"),
        (f"run {MODEL} red.png --mean 1,2", "takes 1 or 3 numbers"),
        (f"run {MODEL} x=red.png", "no input 'x'"),
        (f"convert {MODEL} net.onnx", "give 'data'"),
        (f"convert {MODEL} net.onnx --input data=1,-3", "not of the form"),
        (f"convert {MODEL} net.onnx --input data=1,3,5,5 --dynamic 4", "no axis '4'"),
        (f"convert {MODEL} net.pt", "must end in"),
    ],
)
def test_errors_take_one_line(capsys, command, message):
    assert main(command.split()) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_inspecting_arrays_loads_no_engine():
    code = (
        "import sys, remx.cli; remx.cli.main(['inspect', 'net-0010.params']); print(*sys.modules)"
    )
    environment = os.environ | {"PYTHONPATH": str(Path(mx.__file__).parents[1])}
    loaded = subprocess.check_output(
        [sys.executable, "-c", code], text=True, env=environment
    ).split()
    assert "fc_weight" in str(loaded)
    assert {"mxnet", "remx.operators", "llvmlite", "onnx", "cv2", "scipy"}.isdisjoint(loaded)
