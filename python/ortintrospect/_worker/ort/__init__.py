"""The part of a worker that drives the installed ONNX Runtime."""
