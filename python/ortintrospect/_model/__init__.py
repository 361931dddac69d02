"""Model files: reading them without their weights, rewriting them, and building small ones."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
