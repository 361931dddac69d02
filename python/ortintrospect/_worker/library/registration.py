"""Moved to `_worker.registration`."""

from ortintrospect._worker.registration import import_modules as import_modules
