"""The sessions that a child keeps for `load_ops`, from one call to the next."""

from functools import lru_cache

from ortintrospect import limits
from ortintrospect._process import KeepSession, RunKept, Shared, SharedFile
from ortintrospect._runtime import Run, runner_of
from ortintrospect._worker.ort import sessions
from ortintrospect._worker.stages import set_stage
from ortintrospect.errors import Stage

_file = lru_cache(maxsize=8)(SharedFile)  # Mapping one anew costs more than filling it.


class KeptSessions:
    def __init__(self) -> None:
        self._sessions: dict[bytes, Run] = {}  # the least recently used first

    def keep(self, request: KeepSession) -> None:
        if request.key not in self._sessions:
            session = sessions.open_for_running(request.session, request.options)
            self._sessions[request.key] = runner_of(session)
        if len(self._sessions) > limits.KEPT_SESSIONS:
            set_stage(Stage.RELEASING_SESSION)
            del self._sessions[next(iter(self._sessions))]

    def run(self, request: RunKept) -> list[object] | None:
        if request.key not in self._sessions:
            return None
        run = self._sessions[request.key] = self._sessions.pop(request.key)
        inputs = _file(request.inputs_file)
        feeds = {name: inputs.view(x) if isinstance(x, Shared) else x for name, x in request.feeds.items()}
        set_stage(Stage.RUNNING_MODEL)
        with sessions.refusals():
            outputs = run(feeds)
        return _file(request.results_file).put(outputs)
