"""The oldest versions of a system's parts that a binary loads with, and those of ONNX Runtime itself."""

from collections.abc import Iterable

SYMBOL_FAMILIES = ("GLIBC", "GLIBCXX", "CXXABI", "GCC")  # of ELF's symbol versions
ANDROID, VC_RUNTIME = "Android API", "VC runtime"
MUSL = "musl Linux"  # as a system
MUSL_OR_ANDROID = "musl Linux or Android"  # Both call their C library libc.so.

# What the wheels of 1.32 need. A library that needs no more loses no machine that runs those.
# They ask only for GCC 4.3.0, but every libgcc beside such a libstdc++ has 4.8.0.
OF_RUNTIME = {
    "GLIBC": "2.28",
    "GLIBCXX": "3.4.22",
    "CXXABI": "1.3.11",
    "GCC": "4.8.0",
    VC_RUNTIME: "14.44",
    "macOS": "14.0",
}


def numbers(version: str) -> tuple[int, ...]:
    """Give a version in a form that can be compared. 14 and 14.0 are the same."""
    parts = [int(each) for each in version.split(".")]
    while parts and not parts[-1]:
        parts.pop()
    return tuple(parts)


def is_above(version: str, other: str) -> bool:
    return numbers(version) > numbers(other)


def highest(versions: Iterable[str]) -> str:
    return max(versions, key=numbers)


def is_above_runtime(part: str, version: str) -> bool:
    """Whether it is more than ONNX Runtime needs. That is assumed for a part that was not measured."""
    return is_above(version, OF_RUNTIME.get(part, "0"))


def name(part: str, version: str) -> str:
    """Write a floor as the system's tools do: `GLIBC_2.28`, or `macOS 14.0`."""
    return f"{part}_{version}" if part in SYMBOL_FAMILIES else f"{part} {version}"
