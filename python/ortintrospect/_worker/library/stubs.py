"""Stubs for a library's missing dependencies, so that it loads without them."""

from ortintrospect._binary.system import stubs

load_stubs = stubs.load_stubs
