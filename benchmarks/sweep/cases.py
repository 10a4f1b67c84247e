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
_SPREAD = ("_1d", "_2d", "_3d", "broadcast_arrays")  # Functions of `*arrays`, not of a list.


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
        "takes_list": bool(row.operator.schema.variadic) and not row.name.endswith(_SPREAD),
        "counted_by": row.operator.counted_by,
        "written": _written(row, len(arrays)),
        "training": row.training,
        "differentiated": row.differentiated(arrays) if _has_backward(row, arrays) else [],
    }
    return call, arrays


def _written(row: table.Row, count: int) -> list[int]:
    """The inputs to pass as `out`: an optimizer has its new weights written over the old."""
    if "update" not in row.name or row.name.endswith("phase1"):
        return [0] * (row.name == "_scatter_set_nd")
    weights = row.attributes.get("num_weights") or row.attributes.get("num_tensors") or 1
    shared = 2 if row.name.startswith("preloaded") else count % weights
    return [number * ((count - shared) // weights) for number in range(weights)]


def _has_backward(row: table.Row, arrays: list[np.ndarray]) -> bool:
    if not row.order or (not row.training and (row.updated or _written(row, len(arrays)))):
        return False
    attributes = row.operator.parse(row.attributes)
    unknown = [None] * len(row.operator.output_names(attributes))
    dtypes = row.operator.infer_dtypes([x.dtype for x in row.arrays()], unknown, attributes)[1]
    return any(dtype is None or dtype.kind == "f" for dtype in dtypes)


def _plain(value: Any) -> Any:
    if isinstance(value, tuple | list):
        return list(map(_plain, value))
    return value if isinstance(value, int | float | None) else to_text(value)
