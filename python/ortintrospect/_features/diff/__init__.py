"""`diff`: compares two libraries or two models, and says which changes can break their users."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
