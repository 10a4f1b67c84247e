import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest

import mxnet as mx
from mxnet import nd
from mxnet.gluon import utils

CONTENT = b"weights" * 100
SHA1 = hashlib.sha1(CONTENT).hexdigest()


def test_splitting_a_batch():
    parts = utils.split_and_load(np.arange(5), [mx.cpu(1), mx.cpu(2)], even_split=False)
    assert [x.asnumpy().tolist() for x in parts] == [[0, 1, 2], [3, 4]]
    assert [x.context for x in parts] == [mx.cpu(1), mx.cpu(2)]
    assert [x.shape[1] for x in utils.split_data(nd.ones((4, 2)), 3, 1, False)] == [1, 1, 0]
    with pytest.raises(ValueError, match="evenly"):
        utils.split_data(nd.ones(5), 2)


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize(("limit", "wanted"), [(5, [3, 4]), (1000, [300, 400])])
def test_clipping_scales_all_arrays_alike(dtype, limit, wanted):
    arrays = [nd.array([300], dtype=dtype), nd.array([[400]], dtype=dtype)]
    assert utils.clip_global_norm(arrays, limit) == 500
    assert [x.asscalar() for x in arrays] == pytest.approx(wanted)


def test_clipping_warns_of_nan():
    with pytest.warns(UserWarning, match="nan"):
        utils.clip_global_norm([nd.array([np.nan])], 1)


@pytest.fixture
def server(monkeypatch):
    """A loopback server that sends `CONTENT`, after failing `failures` times."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(503 if server.requests <= server.failures else 200)
            self.end_headers()
            self.wfile.write(CONTENT)

        def log_message(self, *_):
            pass

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = server.failures = 0
        server.url = f"http://127.0.0.1:{server.server_port}/net.params"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_download_is_retried_and_then_kept(server, tmp_path):
    server.failures = 2
    for _ in range(2):
        path = utils.download(server.url, tmp_path, sha1_hash=SHA1)
    assert path == str(tmp_path / "net.params") and utils.check_sha1(path, SHA1)
    assert server.requests == 3


def test_a_bad_download_leaves_the_old_file(server, tmp_path):
    target = tmp_path / "old"
    target.write_bytes(b"old")
    with pytest.raises(UserWarning, match="hash"):
        utils.download(server.url, target, sha1_hash="0" * 40, retries=1)
    assert server.requests == 2
    assert list(tmp_path.iterdir()) == [target] and target.read_bytes() == b"old"
