"""The examples of the manual run as they stand, and its reference can be generated."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from workers.jobs import needs_mpi

from tools import reference

ROOT = Path(__file__).parent.parent
PAGES = [
    "checkpoints", "data", "numpy", "onnx", "precision", "profiling", "sparse", "training",
    "../README", pytest.param("distributed", marks=needs_mpi),
]  # fmt: skip
PHOTOS = """
import mxnet as mx
with mx.recordio.MXIndexedRecordIO("photos.idx", "photos.rec", "w") as photos:
    for key in range(64):
        pixels = mx.nd.full((40, 50, 3), key, dtype="uint8").asnumpy()
        photos.write_idx(key, mx.recordio.pack_img((0, key, key, 0), pixels))
"""


@pytest.mark.parametrize("page", PAGES)
def test_the_examples_of_a_page_run(page, tmp_path):
    text = (ROOT / "docs" / f"{page}.md").read_text("utf-8")
    blocks = re.findall(r"```python\n(.*?)```", text, re.S)
    assert blocks
    (tmp_path / "page.py").write_text("\n".join([PHOTOS * (page == "data"), *blocks]), "utf-8")
    subprocess.run([sys.executable, "page.py"], cwd=tmp_path, check=True, timeout=120)


def test_the_reference_lists_classes_methods_and_operators():
    text = "\n".join(reference.pages().values())
    for entry in "\n- `Dense(units, ", "\n  - `asnumpy(", "\n- `Convolution(data, weight, bias, ":
        assert entry in text
    assert " at 0x" not in text
