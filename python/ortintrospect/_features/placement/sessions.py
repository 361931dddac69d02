"""What a live `InferenceSession` was made from, so that a worker can make its like."""

from collections.abc import Sequence
from typing import Any, Protocol, runtime_checkable

from ortintrospect._model import Model, is_standard_domain
from ortintrospect._process import LEVELS, Level, system
from ortintrospect._runtime import plugins
from ortintrospect._scan import ScanOptions, scan_each
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY, Providers
from ortintrospect.errors import InputError
from ortintrospect.library import Library

# These options hold addresses, which mean nothing in another process.
_ADDRESSES = ("user_compute_stream", "_external_")


@runtime_checkable
class LiveSession(Protocol):
    def get_providers(self) -> list[str]: ...
    def get_provider_options(self) -> dict[str, dict[str, str]]: ...
    def get_session_options(self) -> Any: ...
    def get_inputs(self) -> Any: ...
    def get_outputs(self) -> Any: ...


def model_of(session: LiveSession) -> str | bytes:
    """A session has no public way to tell."""
    model: str | bytes | None = getattr(session, "_model_path", None) or getattr(
        session, "_model_bytes", None
    )
    if model is None:
        raise InputError("The session does not say which model it was made from.", "Give the model instead.")
    return model


def require_same_model(session: LiveSession, model: Model) -> None:
    """Raise if `model` is not the session's. That keeps only a path, which may name another file by now."""
    theirs = [{value.name for value in side} for side in (session.get_inputs(), session.get_outputs())]
    ours = [{value.name for value in side} for side in (model.inputs, model.outputs)]
    if theirs != ours:
        raise InputError(
            f"{model.path} has other inputs or outputs than the session: the file, or the current folder,"
            " has changed since the session was made.",
            "Make the session again, or give the model instead.",
        )


def providers_of(session: LiveSession) -> Providers:
    options = session.get_provider_options()
    return {
        name: {k: v for k, v in options.get(name, {}).items() if not any(word in k for word in _ADDRESSES)}
        for name in session.get_providers()
    }


def level_of(session: LiveSession) -> Level:
    number = int(session.get_session_options().graph_optimization_level)
    return next((level for level in LEVELS if LEVELS[level] == number), "all")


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


def plugins_for(asked: Providers, known: Sequence[str], options: ScanOptions) -> tuple[Library, ...]:
    """ORT 1.23 does not say where a plugin's file is, but that is loaded in this process."""
    if not (missing := set(asked) - set(known)):
        return ()
    loaded = scan_each(system.loaded_libraries(PLUGIN_ENTRY), options)
    return tuple(plugin for plugin in loaded if missing & set(plugins.provider_names([plugin])))
