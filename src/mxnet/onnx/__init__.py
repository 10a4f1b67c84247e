"""Exchanging models with other frameworks through ONNX."""

from mxnet.onnx import mx2onnx, onnx2mx
from mxnet.onnx.mx2onnx import export_model
from mxnet.onnx.onnx2mx import get_model_metadata, import_model, import_to_gluon
