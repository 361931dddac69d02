"""What a live `InferenceSession` was made from, so that a worker can make its like."""

from __future__ import annotations

import ctypes
import os
from typing import Any

from ortintrospect import _scan as scanner
from ortintrospect._model.graph import Model, is_standard_domain
from ortintrospect._semantics.providers import Providers
from ortintrospect.errors import InputError
from ortintrospect.library import Library

# These options hold addresses, which mean nothing in another process.
_ADDRESSES = ("user_compute_stream", "_external_")


def is_session(thing: object) -> bool:
    return hasattr(thing, "get_providers") and hasattr(thing, "get_session_options")


def model_of(session: Any) -> str | bytes:
    """A session has no public way to tell."""
    model: str | bytes | None = getattr(session, "_model_path", None) or getattr(
        session, "_model_bytes", None
    )
    if model is None:
        raise InputError("The session does not say which model it was made from.", "Give the model instead.")
    return model


def providers_of(session: Any) -> Providers:
    options = session.get_provider_options()
    return {
        name: {k: v for k, v in options.get(name, {}).items() if not any(word in k for word in _ADDRESSES)}
        for name in session.get_providers()
    }


def optimises(session: Any) -> bool:
    return int(session.get_session_options().graph_optimization_level) > 0


def libraries_for(model: Model, timeout: float | None) -> tuple[Library, ...]:
    """Session options do not list their libraries, but those are loaded in this process."""
    if all(map(is_standard_domain, model.op_counts)):
        return ()
    found = [
        library
        for library in scanner.scan_each(_loaded_libraries(), probe=False, timeout=timeout)
        if any(map(model.uses, library.ops))
    ]
    domains = [domain for library in found for domain in library.domains]
    if len(domains) > len(set(domains)):
        names = ", ".join(library.name for library in found)
        raise InputError(f"The session may use any of {names}.", "Say which with `libraries`.")
    return tuple(found)


def _loaded_libraries() -> list[str]:
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        rows = [line.rstrip("\n").split(maxsplit=5) for line in maps]
    found = []
    for path in dict.fromkeys(row[5] for row in rows if len(row) == 6 and "x" in row[1]):
        try:
            loaded = ctypes.CDLL(path, os.RTLD_NOLOAD | os.RTLD_LAZY)
        except OSError:  # the program itself, or a file that is gone
            continue
        if hasattr(loaded, "RegisterCustomOps"):
            found.append(path)
    return found
