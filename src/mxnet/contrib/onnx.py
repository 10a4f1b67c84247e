"""The older home of `mxnet.onnx`."""

from mxnet.onnx import (
    export_model,
    get_model_metadata,
    import_model,
    import_to_gluon,
    mx2onnx,
    onnx2mx,
)

__all__ = [
    "export_model", "get_model_metadata", "import_model", "import_to_gluon", "mx2onnx", "onnx2mx",
]  # fmt: skip
