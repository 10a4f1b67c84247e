import os
import tempfile

import pytest

# The tests neither depend on the user's kernel cache nor fill it.
_cache = tempfile.TemporaryDirectory(prefix="remx-tests-")
os.environ["REMX_CACHE_DIR"] = _cache.name


@pytest.fixture(autouse=True)
def _plans_are_made_afresh(monkeypatch):
    """Tests change the compiler's settings, which a plan on disk would not follow."""
    monkeypatch.setattr("remx.cpu.plan_cache._LEAST_NODES", float("inf"))
