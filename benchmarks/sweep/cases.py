"""The table of operators in the tests, as calls that any contestant can make."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from benchmarks.contestants import ROOT
from remx.operators import OPERATORS
from remx.operators.attributes import to_text

sys.path.append(str(ROOT / "tests"))
from operators import benchmark_sizes, table

SIZES = {"small": benchmark_sizes.small_case, "large": benchmark_sizes.large_case}


def first_rows() -> dict[str, table.Row | None]:
    """For each operator's main name, the row that stands for it."""
    rows = {row.operator.name: row for row in reversed(table.all_rows())}
    return {name: rows.get(name) for name in sorted({op.name for op in OPERATORS.values()})}


def is_numpy(name: str) -> bool:
    return name.startswith(("_np_", "_npi_", "_npx_"))


def obstacle(row: table.Row | None) -> str | None:
    """Why the row cannot be handed to another process as plain data."""
    if row is None:
        return "it has no row in the table of operators"
    if "op_type" in row.attributes:
        return "it runs the user's Python code"
    if any(name.startswith("_") for name in row.attributes):
        return "it holds subgraphs, which a call on arrays cannot pass"
    return None


def describe(row: table.Row, size: str) -> tuple[dict[str, Any], list[np.ndarray]]:
    """What JSON can hold of a call, and its inputs."""
    arrays, attributes = SIZES[size](row)
    call = {
        "names": row.operator.names,
        "attributes": {name: _plain(value) for name, value in attributes.items()},
        "variadic": bool(row.operator.schema.variadic),
        "counted_by": row.operator.counted_by,
        "written": _written(row, len(arrays)),
        "training": row.training,
        "differentiated": row.differentiated(arrays) if _has_backward(row, len(arrays)) else [],
    }
    return call, arrays


def _written(row: table.Row, count: int) -> list[int]:
    """The inputs to pass as `out`: an optimizer has its new weights written over the old."""
    if "update" not in row.name or row.name.endswith("phase1"):
        return [0] * (row.name == "_scatter_set_nd")
    weights = row.attributes.get("num_weights") or row.attributes.get("num_tensors") or 1
    shared = 2 if row.name.startswith("preloaded") else count % weights
    return [number * ((count - shared) // weights) for number in range(weights)]


def _has_backward(row: table.Row, count: int) -> bool:
    return bool(row.order) and (row.training or not (row.updated or _written(row, count)))


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, int | float | None) else to_text(value)
