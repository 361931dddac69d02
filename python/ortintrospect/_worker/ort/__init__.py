"""Requests that real ONNX Runtime serves."""
