"""Will a model load, and if not, why? A walk that follows ORT's own steps, which ORT then confirms."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
