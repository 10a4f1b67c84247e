"""What is fuzzed: for each parser, a function of bytes, and valid inputs to start from.

A target may return or raise MXNetError. Anything else is a fault.
"""

import contextlib
import io
import json
import tempfile
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet.optimizer import state_files

# `arrays` and `numpy_files` load on first use, which would be too late for atheris to watch them.
from remx.formats import arrays, idx, libsvm, numpy_files, recordio, text  # noqa: F401
from remx.operators import OPERATORS

_folder = tempfile.TemporaryDirectory(prefix="remx-fuzz-")
_FILE = Path(_folder.name, "input")
_PARSERS = list(
    {
        str(slot.annotation): slot.parse
        for _, operator in sorted(OPERATORS.items())
        for slot in operator.schema.attributes.values()
    }.values()
)


def _as_file(content):
    _FILE.write_bytes(content)
    return _FILE


def params(content):
    mx.nd.load_frombuffer(content)


def params_seeds():
    dense = mx.nd.array([[0, 1], [2, 0]])
    for saved in [dense.astype("int8")], {s: dense.tostype(s) for s in ("csr", "row_sparse")}:
        mx.nd.save(_FILE, saved)
        yield _FILE.read_bytes()
    for save in np.save, np.savez, np.savez_compressed:
        save(file := io.BytesIO(), dense.asnumpy())
        yield file.getvalue()


def symbol(content):
    loaded = mx.sym.load(_as_file(content))
    loaded.tojson(), loaded.attr_dict(), loaded.list_outputs()
    loaded.infer_shape_partial(), loaded.infer_type_partial()


def symbol_seeds():
    x = mx.sym.var("x", shape=(2, 3, 4, 4), dtype="float32")
    features = mx.sym.BatchNorm(mx.sym.Convolution(x, kernel=(3, 3), num_filter=2))
    for graph in (
        mx.sym.Pooling(features, kernel=(2, 2)),
        mx.sym.concat(*mx.sym.split(x.reshape((0, -1)), 2), dim=0),
        mx.sym.RNN(x.sum(0), mode="lstm", state_size=2, num_layers=1),
        mx.sym.contrib.foreach(lambda row, total: (row, total + row), x, x.sum(0))[0],
    ):
        yield json.dumps(json.loads(graph.tojson()), separators=(",", ":")).encode()


def attributes(content):
    value = content.decode(errors="replace")
    for parse in _PARSERS:
        with contextlib.suppress(ValueError):  # The operator adds its name, and raises MXNetError.
            parse(value)


def attributes_seeds():
    return [b"(1, 2L)", b"[[1,2],[3,4]]", b"None", b"-1e-05", b"True", b"float16", b"(None, 3,)"]


def records(content):
    with mx.recordio.MXRecordIO(_as_file(content), "r") as reader:
        while (record := reader.read()) is not None:
            mx.recordio.unpack(record)


def records_seeds():
    file = io.BytesIO()
    for label, payload in (1, b"abc"), ([1, 2], b"\x0a\x23\xd7\xce" * 2):
        recordio.write_record(file, recordio.pack((0, label, 1, 2), payload))
    return [file.getvalue()]


def sparse_text(content):
    table = libsvm.parse(content, 10)
    assert table.indptr[-1] == table.indices.size == table.values.size
    assert ((table.indices >= 0) & (table.indices < 10)).all()


def sparse_text_seeds():
    return [b"1 0:2.5 3:-1e3\r\n# note\n-1 qid:4 9:.5\n"]


def tables(content):
    path = _as_file(content)
    for read in (
        lambda: text.read_csv(path, 2, np.dtype("float32")),
        lambda: text.read_csv(path, 2, np.dtype("int32")),
        lambda: text.read_image_list(path),
        lambda: text.read_index(path),
        lambda: idx.read_idx(path, 1),
    ):
        with contextlib.suppress(mx.MXNetError):
            list(read())


def tables_seeds():
    return [b'1,"2"\n3, 4\n', b"0\t1.5\ta.png\n", b"0\t0\n1\t48\n", b"\0\0\x08\1\0\0\0\2ab"]


def states(content):
    state_files.loads(content)


def states_seeds():
    optimizer = mx.optimizer.Adam(lr_scheduler=mx.lr_scheduler.FactorScheduler(2))
    updater = mx.optimizer.get_updater(optimizer)
    updater(0, mx.nd.ones(2), mx.nd.ones(2))
    return [updater.get_states(), updater.get_states(True), state_files.dumps({0: np.ones(2)})]


TARGETS = {
    "params": (params, params_seeds),
    "symbol": (symbol, symbol_seeds),
    "attributes": (attributes, attributes_seeds),
    "records": (records, records_seeds),
    "libsvm": (sparse_text, sparse_text_seeds),
    "tables": (tables, tables_seeds),
    "states": (states, states_seeds),
}
