"""Moved to `_worker.journal`."""

from ortintrospect._worker.journal import set_stage as set_stage
