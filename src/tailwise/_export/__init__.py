"""A table model as an ONNX graph."""
