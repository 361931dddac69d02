"""Whether this installation has the native core."""

import sys

_NAME = "ortintrospect._native"


def _is_installed() -> bool:
    folders = sys.modules["ortintrospect"].__path__
    return any(finder.find_spec(_NAME, folders) for finder in sys.meta_path if hasattr(finder, "find_spec"))


HAS_CORE = sys.platform in ("linux", "win32") and _is_installed()
CAN_FORK = HAS_CORE and sys.platform == "linux"
