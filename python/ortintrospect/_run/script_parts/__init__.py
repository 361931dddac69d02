"""The lines of a reproduction script that differ between systems. A script is for the one that found it."""

import sys

if sys.platform == "win32":
    from ortintrospect._run.script_parts.windows import ALONE, FILL_HEAP, PAGES, PROTECT_GAP
else:
    from ortintrospect._run.script_parts.linux import ALONE, FILL_HEAP, PAGES, PROTECT_GAP

__all__ = ["ALONE", "FILL_HEAP", "PAGES", "PROTECT_GAP"]
