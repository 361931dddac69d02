"""Files on disk: what kind a file is, ELF, stubs, wheels, and the installed ONNX Runtime."""
