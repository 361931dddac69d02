"""Text, files and frozen containers. Nothing here knows about ONNX Runtime's behaviour."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
