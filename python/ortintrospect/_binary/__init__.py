"""Files on disk: their kinds, ELF, PE and Mach-O, this system's loader, wheels and installed packages."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
