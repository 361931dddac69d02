"""See what is inside an ONNX Runtime custom-op library.

`__init__.pyi` lists the public names. Each is imported on first use, because workers and the pytest plugin
import this package too, and need little of it.
"""

import lazy_loader

__version__ = "0.1.0"

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
