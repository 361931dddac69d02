"""Custom ops as schemas of the onnx package and of ONNX Runtime."""
