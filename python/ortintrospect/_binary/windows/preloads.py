"""Windows loads nothing before Python starts. A sanitizer's runtime is a dependency like any other."""


def find_preload(path: str) -> tuple[str, ...]:
    return ()


def preloaded_op_libraries() -> list[str]:
    return []
