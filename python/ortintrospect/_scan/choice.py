"""Choosing ops by name or glob, for `verify --op` and for waivers."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from ortintrospect._util import bare_name, did_you_mean, near, some
from ortintrospect.errors import InputError

_FORMS = "Give an op's name, with or without its domain, or a glob of either. A leading ! excludes."


def matches_op(pattern: str, op: str) -> bool:
    """Whether a qualified name, a bare name or a glob of either fits the op with this qualified name."""
    return any(name == pattern or fnmatchcase(name, pattern) for name in (op, bare_name(op)))


class OpChoice:
    """The ops that some patterns choose. An exclusion wins, and exclusions alone start from all ops."""

    def __init__(self, patterns: str | Iterable[str] | None = ()) -> None:
        if patterns is None:
            patterns = ()
        self.patterns = (patterns,) if isinstance(patterns, str) else tuple(patterns)
        for pattern in self.patterns:
            if not isinstance(pattern, str) or pattern in ("", "!"):
                raise InputError(f"{pattern!r:.80} is not a pattern for --op (op=).", _FORMS)
        self._wanted = [pattern for pattern in self.patterns if not pattern.startswith("!")]
        self._excluded = [pattern[1:] for pattern in self.patterns if pattern.startswith("!")]

    def includes(self, op: str) -> bool:
        """Whether the op with this qualified name is chosen."""
        if any(matches_op(pattern, op) for pattern in self._excluded):
            return False
        return not self._wanted or any(matches_op(pattern, op) for pattern in self._wanted)

    def check(self, ops: Collection[str]) -> None:
        """Raise `InputError` if a pattern matches none of these qualified names, or if none is chosen."""
        listing = (
            f"The ops are {some(dict.fromkeys(map(bare_name, ops)), 10)}." if ops else "There are no ops."
        )
        for given in self.patterns:
            pattern = given.removeprefix("!")
            if not any(matches_op(pattern, op) for op in ops):
                similar = near(pattern, ops if "::" in pattern else map(bare_name, ops))
                raise InputError(f"The pattern {given} matches no op.", did_you_mean(similar) or listing)
        if self.patterns and not any(map(self.includes, ops)):
            raise InputError(
                f"No op is left to verify by {', '.join(self.patterns)}.",
                f"Drop an exclusion, or choose more ops. {listing}",
            )
