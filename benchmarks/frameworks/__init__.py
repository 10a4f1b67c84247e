"""One module for each framework. Each has `VERSION` and `prepare(workload, **settings)`.

`prepare` gives a `Trial`, or None for a kind of workload that the contestant does not run.
`prepare_sparse` does the same for the workloads of `benchmarks.sparse`. Either may be absent.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Trial:
    run: Callable[[], Sequence[Any]]
    """Does the work once, and returns its outputs only when all of it has finished."""
    to_numpy: Callable[[Any], np.ndarray] = np.asarray
    optimize: Callable[[], object] = lambda: None
    """Graph optimisation done ahead of time, which counts towards the first call."""
