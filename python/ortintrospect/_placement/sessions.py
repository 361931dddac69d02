"""What a live `InferenceSession` was made from, so that a worker can make its like."""

from typing import Any, Protocol, runtime_checkable

from ortintrospect._model.graph import is_standard_domain
from ortintrospect._model.model import Model
from ortintrospect._process import system
from ortintrospect._scan.options import ScanOptions
from ortintrospect._scan.scans import scan_each
from ortintrospect._semantics.entry_points import ENTRY
from ortintrospect._semantics.providers import Providers
from ortintrospect.errors import InputError
from ortintrospect.library import Library

# These options hold addresses, which mean nothing in another process.
_ADDRESSES = ("user_compute_stream", "_external_")


@runtime_checkable
class LiveSession(Protocol):
    def get_providers(self) -> list[str]: ...
    def get_provider_options(self) -> dict[str, dict[str, str]]: ...
    def get_session_options(self) -> Any: ...


def model_of(session: LiveSession) -> str | bytes:
    """A session has no public way to tell."""
    model: str | bytes | None = getattr(session, "_model_path", None) or getattr(
        session, "_model_bytes", None
    )
    if model is None:
        raise InputError("The session does not say which model it was made from.", "Give the model instead.")
    return model


def providers_of(session: LiveSession) -> Providers:
    options = session.get_provider_options()
    return {
        name: {k: v for k, v in options.get(name, {}).items() if not any(word in k for word in _ADDRESSES)}
        for name in session.get_providers()
    }


def optimises(session: LiveSession) -> bool:
    return int(session.get_session_options().graph_optimization_level) > 0


def libraries_for(model: Model, options: ScanOptions) -> tuple[Library, ...]:
    """Session options do not list their libraries, but those are loaded in this process."""
    if all(map(is_standard_domain, model.op_counts)):
        return ()
    found = [
        library
        for library in scan_each(system.loaded_libraries(ENTRY), options)
        if any(map(model.uses, library.ops))
    ]
    domains = [domain for library in found for domain in library.domains]
    if len(domains) > len(set(domains)):
        names = ", ".join(library.name for library in found)
        raise InputError(f"The session may use any of {names}.", "Say which with `libraries`.")
    return tuple(found)
