"""`model annotate`: a copy of a model with the types, shapes and input names that its libraries give."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
