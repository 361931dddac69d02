"""The lines of a reproduction script that differ between systems. A script is for the one that found it."""

import sys

if sys.platform == "win32":
    from ortintrospect._fuzz.script_parts.windows import ALONE, FILLED_SESSION, PAGES, PROTECT_GAP
else:
    from ortintrospect._fuzz.script_parts.linux import ALONE, FILLED_SESSION, PAGES, PROTECT_GAP

__all__ = ["ALONE", "FILLED_SESSION", "PAGES", "PROTECT_GAP"]
