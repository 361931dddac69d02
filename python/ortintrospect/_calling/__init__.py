"""Ops as Python functions: `load_ops`, the module that `export` writes, and the snippet of `scan --op`."""
