"""The C++ names behind the symbols of GCC and Clang, where libstdc++ is there to tell."""

import ctypes

from ortintrospect._util import decode, encode


def demangle(symbol: str) -> str:
    if not symbol.startswith("_Z"):  # "f" would become "float"
        return symbol
    try:
        function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    except OSError:
        return symbol
    function.restype = ctypes.c_char_p  # The few bytes of the result are not freed.
    return decode(function(encode(symbol), None, None, None) or encode(symbol))
