import functools
import hashlib
import http.server
import threading
import zipfile

import numpy as np
import pytest

import mxnet as mx
from mxnet.gluon import _download
from mxnet.gluon.model_zoo import model_store, vision

# Digests of the parameters' paths and names, and of the operators' names, in MXNet 1.9.1.
LAYOUTS = {
    "alexnet": "9d86f250dd",
    "densenet121": "27c484380f",
    "inceptionv3": "c8add52e81",
    "mobilenet0.25": "619a9b2886",
    "mobilenetv2_0.75": "70ee2114ee",
    "resnet18_v1": "b42b48dc6e",
    "resnet18_v2": "46c5c1771a",
    "resnet50_v1": "4cec880c1b",
    "resnet50_v2": "1ae389139e",
    "squeezenet1.0": "6e51533822",
    "squeezenet1.1": "2ea1200abe",
    "vgg11": "c6840cecb1",
    "vgg16_bn": "979b1fcc22",
}


def layout(name):
    with mx.name.NameManager():
        net = vision.get_model(name)
        graph = net(mx.sym.var("data"))
    params = [(path, p.name) for path, p in net._collect_params_with_prefix().items()]
    shapes = graph.infer_shape(data=(1, 3, *[299 if "incep" in name else 224] * 2))[0]
    text = repr((params, graph.get_internals().list_outputs(), [tuple(s) for s in shapes]))
    return hashlib.sha1(text.encode()).hexdigest()[:10]


@pytest.mark.parametrize("name", LAYOUTS)
def test_names_and_shapes_are_those_of_mxnet(name):
    assert layout(name) == LAYOUTS[name]


def test_every_model_has_weights_and_a_function():
    assert vision.parts.MODELS.keys() == model_store._model_sha1.keys()
    assert all(getattr(vision, f.__name__) is f for f in vision.parts.MODELS.values())
    with pytest.raises(ValueError, match="resnet18_v1"):
        vision.get_model("resnet19")


@pytest.fixture
def published(tmp_path, monkeypatch):
    """A loopback repository with a small model: its network, archive and place in the cache."""
    net = vision.squeezenet1_1(classes=2)
    net.initialize()
    net.infer_shape(mx.nd.zeros((1, 3, 224, 224)))
    for param in net.collect_params().values():
        param._finish_deferred_init()
    net.save_parameters(tmp_path / "weights")
    sha1 = hashlib.sha1((tmp_path / "weights").read_bytes()).hexdigest()
    stem = f"squeezenet1.1-{sha1[:8]}"
    archive = tmp_path / "repo/gluon/models" / f"{stem}.zip"
    archive.parent.mkdir(parents=True)
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("../stray", "unwanted")
        file.write(tmp_path / "weights", f"{stem}.params")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "repo")
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("MXNET_GLUON_REPO", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("MXNET_HOME", str(tmp_path / "home"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(model_store._model_sha1, "squeezenet1.1", sha1)
        yield net, archive, tmp_path / "home/models" / f"{stem}.params"
        server.shutdown()


def test_pretrained_fetches_once_and_unpacks_one_file(published, monkeypatch, capsys):
    net, archive, cached = published
    monkeypatch.setattr(_download, "_QUIET", 0)
    loaded = vision.get_model("SqueezeNet1.1", classes=2, pretrained=True)
    assert "100%" in capsys.readouterr().err
    for ours, theirs in zip(loaded.collect_params().values(), net.collect_params().values()):
        np.testing.assert_array_equal(ours.data().asnumpy(), theirs.data().asnumpy())
    assert set(cached.parents[1].rglob("*")) == {cached.parent, cached}
    archive.unlink()
    assert model_store.get_model_file("squeezenet1.1") == str(cached)
    model_store.purge()
    assert not cached.exists()


def test_damaged_file_is_replaced_from_an_archive_beside_it(published):
    _, archive, cached = published
    cached.parent.mkdir(parents=True)
    cached.write_bytes(b"damaged")
    archive.rename(cached.with_suffix(".zip"))
    model_store.get_model_file("squeezenet1.1")
    assert mx.gluon.utils.check_sha1(cached, model_store._model_sha1["squeezenet1.1"])


@pytest.mark.parametrize("fault", ["missing", "no zip", "other name", "other hash"])
def test_failure_says_where_to_put_the_file(published, fault):
    _, archive, cached = published
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("other" if fault == "other name" else cached.name, "other")
    if fault == "missing":
        archive.unlink()
    elif fault == "no zip":
        archive.write_text("<html>")
    with pytest.raises(mx.MXNetError, match="MXNET_GLUON_REPO") as caught:
        model_store.get_model_file("squeezenet1.1")
    assert str(cached) in str(caught.value)
    assert not list(cached.parent.iterdir())
