"""Moved to `_process.system`."""

from ortintrospect._process.system import HAS_CORE as HAS_CORE
