"""The rules of `verify` about other machines than this one. They need only the library's file."""

from ortintrospect.findings import Rule

RULES = (
    WRONG_PLATFORM := Rule(
        "wrong-platform",
        "error",
        "The library cannot load on the platform that `--platform`, its wheel's tag or its folder in an AAR"
        " names: it is for another system or architecture, or needs newer versions.",
        "Build it for that platform, or name the one that it is for.",
    ),
    FOREIGN_DEPENDENCY := Rule(
        "foreign-dependency",
        "error",
        "A dependency that comes with the library is for another architecture, so registering it fails.",
        "Ship that dependency's build for the library's architecture.",
    ),
    EXECUTABLE_STACK := Rule(
        "executable-stack",
        "warning",
        "The library asks for an executable stack, as one assembly file without `.note.GNU-stack` causes."
        " glibc refuses to load it from 2.41 on.",
        "Link with `-Wl,-z,noexecstack`.",
    ),
    SMALL_PAGES := Rule(
        "android-page-size",
        "warning",
        "A 64-bit Android library is aligned to less than 16 KB, so devices with such pages cannot load it.",
        "Link with `-Wl,-z,max-page-size=16384`.",
    ),
    FLUSHES_TO_ZERO := Rule(
        "flushes-to-zero",
        "warning",
        "Loading the library turns on flush-to-zero in the application, which changes other code's results.",
        "Link without `-ffast-math`, `-Ofast` and `-funsafe-math-optimizations`. Compiling may keep them.",
    ),
    INSTRUCTION_SET := Rule(
        "rare-instruction-set",
        "warning",
        "The library has instructions of AVX-512, FMA4 or XOP, and never asks what the processor has. It"
        " crashes with SIGILL on the many that lack them.",
        "Compile with `-march=x86-64-v2` or `-march=x86-64-v3`, not `-march=native`. Or choose at run time,"
        " with `__builtin_cpu_supports` or `target_clones`.",
    ),
    ABSOLUTE_RUN_PATH := Rule(
        "absolute-run-path",
        "note",
        "The library looks for its dependencies in a folder of the machine that built it, or links one by its"
        " path there. CMake gives a run path to every build until it is installed. In a wheel or another"
        " archive, this is a warning.",
        "Link what you ship with `-Wl,-rpath,'$ORIGIN'`, or on macOS `@loader_path`. In CMake, set"
        " `INSTALL_RPATH` and ship the installed file.",
    ),
)
