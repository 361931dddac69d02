"""Processes that serve requests, with time limits and clean-up. This is crash isolation, not a sandbox.

`host` says what any such process offers, `worker` is the one that a caller starts, and `system` is the seam
behind which each platform has its code.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
