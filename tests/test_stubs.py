"""The stubs match the operators, and stand beside the hand-written names."""

import ast
import subprocess
import sys

from tools.stubs import FOLDER

# In a process of its own, since other tests register operators.
STALE = """
from tools.stubs import FOLDER, stubs
wanted, found = stubs(), {path: path.read_text("utf-8") for path in FOLDER.rglob("*.pyi")}
print(*sorted(str(path) for path in wanted | found if wanted.get(path) != found.get(path)))
"""


def test_the_stubs_are_up_to_date():
    run = subprocess.run(
        [sys.executable, "-c", STALE], cwd=FOLDER.parents[2], capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert not run.stdout.strip(), f"run `python tools/stubs.py`; out of date: {run.stdout}"


def test_each_module_imports_its_stub_and_defines_none_of_its_names():
    for stub in FOLDER.glob("*/*.pyi"):
        path = stub.relative_to(FOLDER)
        source = (FOLDER.parent / path.with_suffix(".py")).read_text("utf-8")
        name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
        assert f"from mxnet._stubs.{name} import *" in source, f"{path} is not imported"
        declared = ast.literal_eval(ast.parse(stub.read_text("utf-8")).body[-1].value)
        written = {getattr(statement, "name", None) for statement in ast.parse(source).body}
        assert written.isdisjoint(declared)


def test_no_stub_hides_a_module():
    assert all(FOLDER in stub.parents for stub in FOLDER.parent.rglob("*.pyi"))
