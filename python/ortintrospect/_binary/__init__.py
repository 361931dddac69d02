"""Files on disk: what kind a file is, ELF, stubs, wheels, and the installed ONNX Runtime."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
