"""What ONNX Runtime does, as pure functions. Each of its rules is written here once."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
