"""Running exported models in ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime


def session_of(model):
    """From a path or a ModelProto, which must pass the checker."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    return onnxruntime.InferenceSession(source, options)


def run(session, *arrays):
    names = [x.name for x in session.get_inputs()]
    return session.run(None, dict(zip(names, arrays, strict=True)))


def assert_agree(actual, expected, tolerance=1e-4):
    for a, b in zip(actual, expected, strict=True):
        b = b.asnumpy() if hasattr(b, "asnumpy") else b
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
