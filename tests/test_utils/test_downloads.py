"""Downloads, from a server on the loopback interface."""

import bz2
import gzip
import io
import os
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np
import pytest

from mxnet.test_utils import downloads


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        if self.path not in self.server.files:
            return self.send_error(404)
        content = self.server.files[self.path]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content) + ("cut" in self.path)))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.asked = {}, []
        running.url = f"http://127.0.0.1:{running.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(downloads, "DATA_URL", running.url)
        monkeypatch.chdir(tmp_path)
        threading.Thread(target=running.serve_forever, args=(0.01,)).start()
        yield running
        running.shutdown()


def test_a_file_is_fetched_once_unless_overwritten(server):
    server.files["/a.txt"] = b"one"
    path = Path(downloads.download(f"{server.url}/a.txt", dirname="new"))
    server.files["/a.txt"] = b"two"
    downloads.download(f"{server.url}/a.txt", dirname="new")
    assert path.read_bytes() == b"one"
    downloads.download(f"{server.url}/a.txt", str(path), overwrite=True)
    assert path.read_bytes() == b"two"


@pytest.mark.parametrize("name", ["missing", "cut"])
def test_a_failure_is_retried_and_leaves_nothing(server, name):
    server.files["/cut"] = b"part"
    with pytest.raises((OSError, RuntimeError), match=r"404|IncompleteRead"):
        downloads.download(f"{server.url}/{name}", retries=2)
    assert len(server.asked) == 3
    assert not os.listdir()


def test_archives_are_unpacked(server):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        archive.writestr("cifar/train.rec", "records")
    server.files = {"/mxnet/data/cifar10.zip": packed.getvalue(), "/b": bz2.compress(b"text")}
    downloads.get_cifar10()
    downloads.get_bz2_data("data", "plain", f"{server.url}/b", "b.bz2")
    assert Path("data/cifar/train.rec").read_text() == "records"
    assert Path("data/plain").read_text() == "text"


def test_mnist_is_parsed(server):
    for name in downloads._MNIST_FILES.values():
        shape = (2, 28, 28) if "images" in name else (2,)
        header = np.array([0x800 + len(shape), *shape], ">u4").tobytes()
        content = header + np.full(shape, 51, np.uint8).tobytes()
        server.files[f"/data/mnist/{name}.gz"] = gzip.compress(content)
    mnist = downloads.get_mnist()
    np.testing.assert_array_equal(mnist["test_data"], np.full((2, 1, 28, 28), 0.2, np.float32))
    assert mnist["train_label"].tolist() == [51, 51]


def test_a_model_is_saved_as_a_checkpoint(server):
    server.files = {"/s": b"symbol", "/p": b"params"}
    known = {"net": {"symbol": f"{server.url}/s", "params": f"{server.url}/p"}}
    prefix, epoch = downloads.download_model("net", "models", known)
    assert Path(f"{prefix}-{epoch:04}.params").read_bytes() == b"params"
    assert downloads.download_model("other", meta_info=known) == (None, 0)
