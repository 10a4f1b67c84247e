import os
import tempfile

# The tests neither depend on the user's kernel cache nor fill it.
_cache = tempfile.TemporaryDirectory(prefix="remx-tests-")
os.environ["REMX_CACHE_DIR"] = _cache.name
