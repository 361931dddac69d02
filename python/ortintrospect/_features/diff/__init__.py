"""`diff`: can a model that worked with the old library break with the new one?"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
