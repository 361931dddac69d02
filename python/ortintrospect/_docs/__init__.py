"""A docs file: what a vendor writes about their ops, and a binary cannot say."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
