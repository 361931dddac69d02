"""The native journal of what foreign code asked, as Python values. docs/architecture.md lists the events."""

from ortintrospect._semantics import releases
from ortintrospect._util.text import decode


class Journal:
    def __init__(self, raw: bytes) -> None:
        fields = decode(raw).split("\0")
        self.events = list(
            zip(fields[0::3], fields[1::3], fields[2::3], strict=False)
        )  # with subject, detail
        self.calls: dict[str, int] = {}  # the API functions called, each with the release that brought it
        for event, name, since in self.events:
            if event in ("call", "unanswered"):
                is_spare_slot = name.startswith("slot")
                self.calls[name] = releases.NEWEST + 1 if is_spare_slot else int(since or 1)

    def subjects(self, wanted: str) -> list[str]:
        return list(dict.fromkeys(subject for event, subject, _ in self.events if event == wanted))
