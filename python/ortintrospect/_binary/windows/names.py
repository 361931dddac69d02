"""How libraries are named."""

import re

SUFFIXES = (".dll", ".pyd")
MODULE_SUFFIX = ".pyd"  # of a Python extension module
LIBRARY_NAME = re.compile(r"(?i)\.(dll|pyd)$")


def quote(path: str) -> str:
    """For cmd, which knows no single quotes, and for PowerShell."""
    return path if re.fullmatch(r"[\w.:\\/-]+", path) else f'"{path}"'
