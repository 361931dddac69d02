"""How libraries are named."""

import re
from shlex import quote as quote

SUFFIXES = (".so",)
MODULE_SUFFIX = ".so"  # of a Python extension module
LIBRARY_NAME = re.compile(r"\.so(\.\d+)*$")
