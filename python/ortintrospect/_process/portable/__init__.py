"""The backend without the native core, for any system. Its workers run only ONNX Runtime's own ops."""
