"""Rules, the collector of findings and skipped checks, and waivers."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
