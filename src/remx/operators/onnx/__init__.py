"""ONNX's operators over primitives, for imported nodes that no MXNet operator fits."""
