"""Registering an op library and making a session in the caller's own process, where nothing isolates it."""

import importlib
import os
from collections.abc import Mapping
from typing import Protocol

from ortintrospect._process import Session, system
from ortintrospect._runtime import session_setup
from ortintrospect._runtime.installed_runtime import import_runtime
from ortintrospect._semantics import ENTRY, PLUGIN_ENTRY
from ortintrospect._util import Source, encode
from ortintrospect.errors import InputError, RegistrationError

_first_inodes: dict[str, int] = {}  # of the libraries that `open_session_in_caller` has loaded, by path


class SessionOptions(Protocol):
    enable_profiling: bool

    def register_custom_ops_library(self, path: bytes, /) -> None: ...

    def get_session_config_entry(self, key: str, /) -> str: ...

    def add_session_config_entry(self, key: str, value: str, /) -> None: ...


def register_in_caller(options: SessionOptions, name: str, file: Source) -> None:
    """`file` is on disk, not in a wheel."""
    if file.preload and not system.loaded_libraries("__asan_init"):  # Loading it would end the process.
        raise InputError(
            f"{name} is built with AddressSanitizer, whose runtime is not in this process.",
            f"Start Python with LD_PRELOAD='{' '.join(file.preload)}'.",
        )
    for module in file.imports:
        importlib.import_module(module)
    try:
        options.register_custom_ops_library(encode(file.path))
    except Exception as error:  # ORT's exceptions have no common root.
        cause = f"ONNX Runtime did not register {name}: {error}"
        raise RegistrationError(cause, "Run `ortintrospect verify` on it.") from None


def open_session_in_caller(session: Session, values: Mapping[str, object]) -> session_setup.InferenceSession:
    """`values` are for its SessionOptions."""
    options = import_runtime().SessionOptions()
    session_setup.set_options(options, values)
    plugins = [source for source in session.sources if source.entry == PLUGIN_ENTRY]
    for source in session.sources:
        if source not in plugins:
            register_in_caller(options, source.name, source)
            _refuse_older_build(source)
    return session_setup.new_session(session.model, options, session.providers, plugins)


def _refuse_older_build(file: Source) -> None:
    """Raise if the library was rebuilt, and loading its path gave the old build that this process holds."""
    inode = os.stat(file.path).st_ino
    if _first_inodes.setdefault(file.path, inode) == inode:
        return
    if not any(os.path.samefile(path, file.path) for path in system.loaded_libraries(ENTRY)):
        raise InputError(
            f"{file.name} has changed since this process loaded it, and the old build would run.",
            "Restart Python, or load it with isolated=True.",
        )
