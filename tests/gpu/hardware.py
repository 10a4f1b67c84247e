import pytest

from remx.cuda import devices

PRESENT = devices.count() > 0
needed = pytest.mark.skipif(not PRESENT, reason="needs a GPU")


def sampled(cases, step):
    """Emulation compiles each kernel three times, so it takes only a share of a long list."""
    return list(cases)[:: 1 if PRESENT else step]
