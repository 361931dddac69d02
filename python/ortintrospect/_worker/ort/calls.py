"""Running a user's calls: one in a session of its own for `run_op`, or many in the sessions of `load_ops`."""

from collections.abc import Mapping
from functools import lru_cache

from ortintrospect import _native, limits
from ortintrospect._process import KeepSession, RunKept, RunModel, SessionSpec, Shared, SharedFile
from ortintrospect._runtime import Run, runner_of
from ortintrospect._worker.journal import set_stage
from ortintrospect._worker.ort import loading
from ortintrospect.errors import Stage

_shared_file = lru_cache(maxsize=8)(SharedFile)  # Mapping one anew costs more than filling it.


class CallRunner:
    """Serves the requests for a user's calls, and keeps sessions from one call to the next."""

    def __init__(self) -> None:
        self._kept: dict[bytes, Run] = {}  # the least recently used first

    def run_once(self, request: RunModel) -> list[object]:
        run = _open(request.session, request.options)
        set_stage(Stage.RUNNING_MODEL)
        with loading.refusals(is_run=True):
            outputs = run(request.feeds)
            set_stage(Stage.RELEASING_SESSION)
            del run  # A kernel's destructor is under test too.
        return outputs

    def keep(self, request: KeepSession) -> None:
        if request.key not in self._kept:
            self._kept[request.key] = _open(request.session, request.options)
        if len(self._kept) > limits.KEPT_SESSIONS:
            set_stage(Stage.RELEASING_SESSION)
            del self._kept[next(iter(self._kept))]

    def run_kept(self, request: RunKept) -> list[object] | None:
        if request.key not in self._kept:
            return None
        run = self._kept[request.key] = self._kept.pop(request.key)
        inputs = _shared_file(request.inputs_file)
        feeds = {name: inputs.view(x) if isinstance(x, Shared) else x for name, x in request.feeds.items()}
        set_stage(Stage.RUNNING_MODEL)
        with loading.refusals(is_run=True):
            outputs = run(feeds)
        return _shared_file(request.results_file).put(outputs)


def _open(session: SessionSpec, values: Mapping[str, object]) -> Run:
    _native.trace_crashes()
    return runner_of(loading.register_and_load(session, loading.options_for_running(values)))
