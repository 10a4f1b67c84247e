"""Graphs of operators to ONNX files and back."""

from remx.errors import MXNetError

try:
    import onnx
except ImportError as error:
    raise MXNetError("this needs the onnx package: pip install 'remx[onnx]'") from error
