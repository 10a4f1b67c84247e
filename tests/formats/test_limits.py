"""Small inputs that claim much are refused before anything is allocated for them."""

import gzip
import json
import struct
import tracemalloc

import pytest

import mxnet as mx
from mxnet.optimizer import state_files
from remx.formats.idx import read_idx


@pytest.fixture(autouse=True)
def little_memory():
    tracemalloc.start()
    yield
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 16 << 20


@pytest.mark.parametrize(
    "opcodes",
    [
        b"}r" + struct.pack("<I", 1 << 27),
        b"\x96" + struct.pack("<Q", 1 << 30),
        b"\x8e" + struct.pack("<Q", 1 << 30),
        b"\x95" + struct.pack("<Q", 1 << 30),
    ],
    ids=["memo", "bytearray", "bytes", "frame"],
)
def test_optimizer_states(opcodes):
    with pytest.raises(mx.MXNetError, match="optimizer states"):
        state_files.loads(b"\x80\x05" + opcodes + b".")


@pytest.mark.parametrize(
    ("op", "attrs"),
    [
        ("SliceChannel", {"num_outputs": "1000000000"}),
        ("_npi_split", {"sections": "1000000000"}),
        ("Concat", {"num_args": "1000000000"}),
        ("Cast", {"dtype": "(1, 2L)"}),
    ],
)
def test_attributes(op, attrs):
    nodes = [
        {"op": "null", "name": "x", "inputs": []},
        {"op": op, "name": "y", "attrs": attrs, "inputs": [[0, 0, 0]]},
    ]
    with pytest.raises(mx.MXNetError, match=next(iter(attrs))):
        mx.sym.load_json(json.dumps({"nodes": nodes, "heads": [[1, 0, 0]]}))


def test_an_idx_file_is_unpacked_no_further_than_its_header_says(tmp_path):
    with gzip.open(tmp_path / "labels.gz", "wb", 1) as file:
        file.writelines([b"\0\0\x08\1\0\0\0\2", *[bytes(1 << 20)] * 32])
    with pytest.raises(mx.MXNetError, match="more values"):
        read_idx(tmp_path / "labels.gz", 1)
