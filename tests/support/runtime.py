"""The installed ONNX Runtime, for tests whose outcome depends on its release."""

import onnxruntime

RELEASE = int(onnxruntime.__version__.split(".")[1])  # 17 for 1.17.3
