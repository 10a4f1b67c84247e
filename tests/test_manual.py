"""The tutorials of the manual run as they stand, and its reference can be generated."""

import re
import runpy
from pathlib import Path

import pytest

from tools import reference

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["training.md", "checkpoints.md"])
def test_a_tutorial_runs(page, tmp_path, monkeypatch):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs" / page).read_text("utf-8"), re.S)
    assert blocks
    monkeypatch.chdir(tmp_path)
    Path("tutorial.py").write_text("\n".join(blocks), "utf-8")
    runpy.run_path("tutorial.py")


def test_the_reference_lists_classes_methods_and_operators():
    text = "\n".join(reference.pages().values())
    for entry in "\n- `Dense(units, ", "\n  - `asnumpy(", "\n- `Convolution(data, weight, bias, ":
        assert entry in text
    assert " at 0x" not in text
