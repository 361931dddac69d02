"""The installed ONNX Runtime: its client and catalog, sessions, a call as a node, and arrays."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
