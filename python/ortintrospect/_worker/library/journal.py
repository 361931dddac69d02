"""The native journal of what foreign code asked, as Python values."""

from __future__ import annotations

from ortintrospect._semantics import releases


def read() -> list[tuple[str, str, str]]:
    from ortintrospect import _native  # callers, which only read events, must not load it

    return parse(_native.read_journal())


def parse(raw: bytes) -> list[tuple[str, str, str]]:
    """(event, subject, detail), in order. csrc/journal.h lists the events."""
    fields = raw.decode("utf-8", "surrogateescape").split("\0")
    return list(zip(fields[0::3], fields[1::3], fields[2::3], strict=False))


def calls(events: list[tuple[str, str, str]]) -> dict[str, int]:
    """The API functions called, each with the release that brought it."""
    return {
        name: int(since) if since else releases.NEWEST + 1 if name.startswith("slot") else 1
        for event, name, since in events
        if event in ("call", "unanswered")
    }


def subjects(events: list[tuple[str, str, str]], wanted: str) -> list[str]:
    return list(dict.fromkeys(subject for event, subject, _ in events if event == wanted))
