"""Text, files and frozen containers. Nothing here knows about ONNX Runtime's behaviour."""
