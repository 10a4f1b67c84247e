"""The row for imported ONNX nodes. `tests/exchange` compares each kind with ONNX Runtime."""

import json

import numpy as np
from operators.table import Row

# Reshape to a shape that is computed from another input's, then apply Softsign.
STEPS = [["Shape", [1], {}, 1], ["Reshape", [0, 2], {}, 1], ["Softsign", [3], {}, 1]]

ROWS = [
    Row(
        "_onnx",
        lambda d: [d.positive(d.n, d.m), d.normal(d.m, d.n)],
        lambda x, like: (x / (1 + np.abs(x))).reshape(like.shape),
        {"steps": json.dumps(STEPS), "opset": 18, "takes": "float64 float64", "gives": "float64"},
        dtypes=("float64",),
        empty=False,
    )
]
