"""Docs files, in which a vendor names and describes what a binary cannot, and pyproject.toml's table."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
