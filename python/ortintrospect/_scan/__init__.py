"""From what a user names (a library, a manifest, a wheel, a folder, a package) to `Library` objects."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
