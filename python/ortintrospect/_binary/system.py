"""The seam for the libraries that this system loads. Each backend has these modules.

A module is imported when it is first asked for, because most need a parser that is slower to import than a
scan is to run.
"""

import sys
from typing import TYPE_CHECKING

__all__ = ["contents", "definers", "failures", "header", "names", "preloads", "stubs", "symbols"]

_BACKEND = "windows" if sys.platform == "win32" else "linux"

if TYPE_CHECKING:
    if sys.platform == "win32":
        from ortintrospect._binary.windows import (
            contents,
            definers,
            failures,
            header,
            names,
            preloads,
            stubs,
            symbols,
        )
    else:
        from ortintrospect._binary.linux import (
            contents,
            definers,
            failures,
            header,
            names,
            preloads,
            stubs,
            symbols,
        )
else:

    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(name)
        return getattr(__import__(f"{__package__}.{_BACKEND}", fromlist=[name]), name)
