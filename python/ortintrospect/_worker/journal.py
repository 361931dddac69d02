"""The page that a process shares with its host, and that outlives a crash.

It holds the stage that the process is in, and the journal in which the native shim notes what foreign code
does. docs/architecture.md lists the journal's events.
"""

from ortintrospect import _native
from ortintrospect._process import Cause, Ending, Stray, Trace
from ortintrospect._semantics import ApiFunction, ApiUse, RuntimeBug, bug_behind_crash, releases
from ortintrospect._util import Blocked, decode, encode
from ortintrospect.errors import Stage


def set_stage(stage: Stage, subject: str = "") -> None:
    """Note what runs next, so that the host can say where a crash or a hang happened."""
    _native.set_stage(encode(f"{stage.name} {subject}"))


class Journal:
    """A parsed journal. Each of its `events` has a name, a subject and a detail."""

    def __init__(self, raw: bytes) -> None:
        fields = decode(raw).split("\0")
        self.events = list(zip(fields[0::3], fields[1::3], fields[2::3], strict=False))
        self.calls: dict[str, int] = {}  # the API functions called, each with the release that brought it
        self.blocked: Blocked | None = None  # the first call that confinement refused
        for event, name, detail in self.events:
            if event in ("call", "unanswered"):
                is_spare_slot = name.startswith("slot")
                self.calls[name] = releases.NEWEST + 1 if is_spare_slot else int(detail or 1)
            elif event == "null-name":
                self.calls[releases.NULL_NAME_CALL] = releases.NULL_DIMENSION_NAMES
            elif event == "blocked" and not self.blocked:
                self.blocked = Blocked(kind=detail, target=name)

    def subjects(self, wanted: str) -> list[str]:
        """List the distinct subjects of the events named `wanted`, in order."""
        return list(dict.fromkeys(subject for event, subject, _ in self.events if event == wanted))

    def lookups(self, kind: str) -> list[str]:
        """List the environment variables (`variable`) or the files (`file`) that the code looked at."""
        names = (name for event, name, detail in self.events if event == "lookup" and detail == kind)
        return list(dict.fromkeys(filter(None, names)))

    def api_use(self) -> ApiUse:
        """Say how the libraries in this process have used the API of real ORT."""
        names = [event for event, _, _ in self.events]
        if "registered" not in names or "overflow" in names:
            return ApiUse()
        later = self.events[names.index("registered") :]
        return ApiUse(
            is_known=True,
            functions=frozenset(
                ApiFunction(name, int(since)) for event, name, since in later if event == "call"
            ),
            newest_api=max(map(int, self.subjects("api")), default=0),
            reads_version="version" in names or "GetBuildInfoString" in self.calls,
            bug=self._runtime_bug(),
        )

    def _runtime_bug(self) -> RuntimeBug | None:
        """Return the bug of real ORT by which the process crashed, if that is why."""
        release = next((int(detail) for event, _, detail in self.events if event == "registered"), None)
        for event, function, bits in self.events:
            if event == "unfinished" and release:
                pointers = [place for place in range(int(bits).bit_length()) if int(bits) >> place & 1]
                if bug := bug_behind_crash(release, function, pointers):
                    return bug
        return None

    def with_trace(self, ending: Ending) -> Ending:
        """Add to `ending` what the process noted as it ended: its stack, a stray access or a cap."""
        frames = tuple((path, int(address)) for event, path, address in self.events if event == "frame")
        facts = {name: int(number) for event, name, number in self.events if event == "stray"}
        stray = None
        if facts:
            is_write = bool(facts["is_write"]) if "is_write" in facts else None
            stray = Stray(
                facts.get("owner"), facts["offset"], facts["size"], bool(facts["is_stale"]), is_write
            )
        reasons = self.subjects("ended")
        if "out of time" in reasons:
            ending = ending._replace(cause=Cause.TIMEOUT, how="timeout")
        for error in self.subjects("gpu-fault"):
            ending = ending._replace(cause=Cause.GPU_FAULT, how=error)
        return ending._replace(trace=Trace(frames, stray, "out of memory" in reasons, self._runtime_bug()))
