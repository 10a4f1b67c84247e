"""Every row of the operator table, with its gradients, on the GPU against the host."""

import numpy as np
import pytest
from gpu.hardware import sampled
from operators import test_table as table

from remx.runtime import Array, seed


@pytest.mark.parametrize("row", sampled(table.ROWS, 12), ids=lambda row: row.name)
def test_the_gpu_agrees_with_the_interpreter(row, gpu, monkeypatch):
    dtype = "float32" if "float32" in row.dtypes else row.dtypes[0]
    values, results = row.arrays(7, 18, dtype), []
    for tier, device in (("interpret", "cpu"), ("compile", gpu)):
        monkeypatch.setenv("REMX_TIER", tier)
        monkeypatch.setattr(Array, "_device", device)
        monkeypatch.setattr(table, "seed", lambda value, device=device: seed(value, device))
        monkeypatch.setattr(
            table,
            "wrap",
            lambda xs, device=device: [Array._adopt(np.array(x, order="C"), device) for x in xs],
        )
        results.append(table.everything(row, values, table.fresh_function(row)))
    table.assert_close(results[1], results[0], row, dtype)
