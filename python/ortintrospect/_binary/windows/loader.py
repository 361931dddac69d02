"""What the loader has in this process, and where it would look for more."""

import ctypes
import os
import re
from ctypes import c_uint, c_void_p, c_wchar_p

from ortintrospect._binary.pe import Symbol
from ortintrospect._util import encode

_API_SET = re.compile(r"(?i)(api|ext)-")
_SEARCH_SYSTEM32 = 0x800
_LONGEST_PATH = 32768

_kernel32 = ctypes.CDLL("kernel32")
_module_handle = ctypes.CFUNCTYPE(c_void_p, c_wchar_p)(("GetModuleHandleW", _kernel32))
_load_library = ctypes.CFUNCTYPE(c_void_p, c_wchar_p, c_void_p, c_uint)(("LoadLibraryExW", _kernel32))
_proc_address = ctypes.CFUNCTYPE(c_void_p, c_void_p, c_void_p)(("GetProcAddress", _kernel32))


def is_api_set(name: str) -> bool:
    """Such a name is no file's: Windows maps it to one of its own DLLs."""
    return bool(_API_SET.match(name))


def find_loaded(name: str) -> int | None:
    """The module that serves an import of `name` without a search."""
    handle: int | None = _module_handle(name)
    if handle is None and is_api_set(name):
        handle = _load_library(name, None, _SEARCH_SYSTEM32)
    return handle


def address_of(module: int, symbol: Symbol) -> int | None:
    address: int | None = _proc_address(module, symbol if isinstance(symbol, int) else encode(symbol))
    return address


def file_of(module: int) -> str:
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _kernel32.GetModuleFileNameW(c_void_p(module), buffer, len(buffer))
    return buffer.value


def windows_folder() -> str:
    buffer = ctypes.create_unicode_buffer(_LONGEST_PATH)
    _kernel32.GetSystemWindowsDirectoryW(buffer, len(buffer))
    return buffer.value


def own_folders(path: str) -> list[str]:
    """Those that LOAD_WITH_ALTERED_SEARCH_PATH searches before PATH, for indirect dependencies too.

    Python's folder is not among them, nor any that `os.add_dll_directory` added.
    """
    buffer, windows = ctypes.create_unicode_buffer(_LONGEST_PATH), windows_folder()
    _kernel32.GetDllDirectoryW(len(buffer), buffer)
    system = [os.path.join(windows, "System32"), os.path.join(windows, "System"), windows]
    return [os.path.dirname(path), *([buffer.value, *system] if buffer.value else [*system, os.getcwd()])]


def search_folders(path: str) -> list[str]:
    return [*own_folders(path), *filter(None, os.environ.get("PATH", "").split(os.pathsep))]
