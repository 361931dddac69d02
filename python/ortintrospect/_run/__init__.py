"""Running kernels in real ONNX Runtime to find their faults. docs/run.md explains the method."""
