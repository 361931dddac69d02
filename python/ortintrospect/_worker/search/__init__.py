"""Finding an op's attributes by calling its constructor and shape function. docs/attributes.md explains how.

    caller:  examples ─┐                                              ┌─> merging
    worker:            └─> scheduling ─> search, required, defaults ──┘
    forks:                               trials

`live` keeps a library loaded, for calls with a real node's values.
"""
