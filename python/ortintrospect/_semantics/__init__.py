"""What ONNX Runtime does, as pure functions. Each of its rules is written here once."""
