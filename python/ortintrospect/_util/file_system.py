"""The seam for what systems do differently with files."""

import sys

if sys.platform == "win32":
    from ortintrospect._util import windows_files as file_calls
else:
    from ortintrospect._util import posix_files as file_calls

__all__ = ["file_calls"]
