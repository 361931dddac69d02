"""`check`: every reason why a model would not load, found by our rules and then confirmed by ORT."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
