"""Presenting results: on a terminal, for CI systems, and as Markdown, HTML or Python source."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
