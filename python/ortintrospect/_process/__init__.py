"""Processes that serve requests, with time limits and clean-up. This is crash isolation, not a sandbox.

`requests` has what can be asked, `host` the two ends of a connection, and `worker` the process that a caller
starts. `system` picks the platform's backend: `linux`, `windows` or `portable`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
