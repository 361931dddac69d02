"""Ops as Python functions: `load_ops`, the module that `export` writes, and the snippet of `scan --op`."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
