"""Where the node of a call runs: in a worker's child, or in the caller's own process."""

import hashlib
import os
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, TypeVar

from ortintrospect import limits
from ortintrospect._analysis import ShapeFunctions
from ortintrospect._binary import installed_or_newest
from ortintrospect._features.calling import sizes
from ortintrospect._features.calling.transport import Transport
from ortintrospect._model import CustomNode, serialize
from ortintrospect._process import KeepSession, OrtRequest, Refusal, RunKept, RunModel, Session
from ortintrospect._runtime import (
    OpCall,
    OrtClient,
    OrtFailure,
    Run,
    choose_provider,
    locate,
    open_session_in_caller,
    require_types_of_library,
    runner_of,
)
from ortintrospect._util import Permissions, encode, printable
from ortintrospect.errors import CrashError, Error, InputError, RunError, WorkerError, WorkerTimeoutError
from ortintrospect.library import Library
from ortintrospect.schema import Op

T = TypeVar("T")
Feeds = Mapping[str, object]

# A session's threads otherwise spin between runs, and releasing it waits some 50 ms for them.
_DEFAULT_OPTIONS = {"session.force_spinning_stop": True}


class Sessions(ABC):
    """The sessions of one library's ops. `others` may hold the plugin provider that a kernel is for."""

    def __init__(
        self, ort: OrtClient, library: Library, others: Sequence[Library], options: Mapping[str, object]
    ) -> None:
        if not isinstance(options, Mapping):
            remedy = 'Give a mapping, like {"intra_op_num_threads": 2}.'
            raise InputError("SessionOptions cannot be passed to the process that runs the op.", remedy)
        self._ort, self._library, self._options = ort, library, {**_DEFAULT_OPTIONS, **options}
        self._others = [each for each in others if each is not library]
        self._lock = threading.RLock()
        self._process = os.getpid()
        self._is_closed = False
        self._serves_all_sizes: dict[bytes, bool] = {}  # by the key of a session that has open sizes

    def choose_provider(self, op: Op, asked: str | None) -> str:
        with self._lock:
            self._require_usable()
            require_types_of_library(self._library)
            return choose_provider(op, asked, [*self._ort.require_providers(self._library), *self._plugins()])

    def open(self, call: OpCall) -> bytes:
        """Give the key of a session for the node. Only so many are kept, and none outlives a crash.

        The session has open sizes, and so serves later calls too, unless the op's code would see them.
        """
        with self._lock:
            self._require_usable()
            node, provider, opset = call.node(), call.kernel.provider, call.opset
            general = sizes.without_sizes(node)
            key, session = self._session(general, provider, opset)
            if key not in self._serves_all_sizes:
                is_blind = general != node and sizes.is_blind_to_sizes(self._recording, general, provider)
                self._serves_all_sizes[key] = is_blind
            if self._serves_all_sizes[key]:
                with suppress(RunError, CrashError):  # ORT may still refuse what its shape function gives.
                    self._open(node.op, key, session)
                    return key
                self._serves_all_sizes[key] = False
            key, session = self._session(node, provider, opset)
            self._open(node.op, key, session)
            return key

    def _session(self, node: CustomNode, provider: str, opset: int | None) -> tuple[bytes, Session]:
        model = serialize(node, opset=opset)
        return hashlib.sha256(model).digest() + encode(provider), self._describe(model, provider)

    @cached_property
    def _recording(self) -> ShapeFunctions:
        """The library under the recording API, for as long as the client lasts."""
        assert self._library.source
        source = self._library.source._replace(permissions=Permissions())  # The real session follows.
        return self._ort.enter_context(ShapeFunctions(source, self._ort.timeout, installed_or_newest()))

    @abstractmethod
    def run(self, op: Op, key: bytes, feeds: Feeds) -> list[Any] | None:
        """None if the session is no longer kept."""

    def close(self) -> None:
        self._is_closed = True
        _close(self._ort, self._process)

    def own_client(self) -> None:
        """Close the client, too, once nothing refers to this, or at exit."""
        weakref.finalize(self, _close, self._ort, self._process)

    @abstractmethod
    def _open(self, op: Op, key: bytes, session: Session) -> None: ...

    def _require_usable(self) -> None:
        if self._is_closed:
            raise InputError(
                f"The ops of {self._library.name} are closed.", "Call them inside the `with` block."
            )
        if os.getpid() != self._process:
            raise InputError("These ops were loaded by another process.", "Call load_ops again after a fork.")

    def _plugins(self) -> dict[str, Library]:
        return {name: each for each in self._others for name in self._ort.providers_with_devices(each)}

    def _describe(self, model: bytes, provider: str) -> Session:
        session = self._ort.session_for(self._library, provider, model)
        if (plugin := self._plugins().get(provider)) is not None:
            return session._replace(sources=[self._ort.file_of(self._library), self._ort.file_of(plugin)])
        return session


class InWorker(Sessions):
    """A crash costs the child and its sessions, and not the worker that has imported ORT."""

    slow_remedy = "If it is only slow, pass a longer timeout to load_ops."
    crash_remedy = (
        "Check the inputs' shapes and values, and report this to its maker. The next call starts afresh."
    )

    _transport: Transport | None = None

    def run(self, op: Op, key: bytes, feeds: Feeds) -> list[Any] | None:
        with self._lock:
            self._require_usable()
            transport, self._transport = self._transport, None
            if transport is None or not self._ort.has_scratch_folder(transport.folder):
                transport = Transport(self._ort.scratch_folder())
            sent, results = transport.send(feeds), transport.results_path()
            # It is kept only now, because a copy that Ctrl-C cuts short goes on in its second thread.
            self._transport = transport
            outputs = self._call(op, RunKept(key, sent, transport.inputs_path, results), keep=True)
            return None if outputs is None else transport.receive(results, outputs)

    def run_once(self, call: OpCall) -> list[Any]:
        """Run the call in a new process, which also releases the session."""
        __tracebackhide__ = True
        session = self._describe(serialize(call.node(), opset=call.opset), call.kernel.provider)
        return self._call(call.op, RunModel(session, call.feeds, self._options), keep=False)

    def close(self) -> None:
        self._transport = None  # first, for not every system can remove a file that is mapped
        super().close()

    def _open(self, op: Op, key: bytes, session: Session) -> None:
        self._call(op, KeepSession(key, session, self._options), keep=True)

    def _call(self, op: Op, request: OrtRequest[T | Refusal], *, keep: bool) -> T:
        __tracebackhide__ = True
        result, printed = self._ort.call_in_child(request, fresh=not keep, keep=keep)
        if isinstance(result, OrtFailure):
            raise self._explain(op, result)
        if printed:
            sys.stderr.write(printable(printed, keep="\n\t"))
        return result

    def _explain(self, op: Op, failure: OrtFailure) -> Error:
        name = op.qualified_name
        if failure.ending is None:
            return RunError(f"ONNX Runtime did not run {name}: {failure.message}", output=failure.printed)
        error: WorkerError
        if failure.timed_out:
            cause = f"{name} did not finish within {self._ort.timeout:g} seconds."
            error = WorkerTimeoutError(cause, self.slow_remedy)
        else:
            how = failure.ending.how + locate(failure.ending, [self._ort.file_of(self._library).path])
            error = CrashError(f"Running {name} ended the process with {how}.", self.crash_remedy)
            error.how = failure.ending.how
        error.op, error.output = name, failure.printed
        return error


class InCaller(Sessions):
    """Nothing isolates the library, and nothing bounds its time."""

    def __init__(
        self, ort: OrtClient, library: Library, others: Sequence[Library], options: Mapping[str, object]
    ) -> None:
        super().__init__(ort, library, others, options)
        self._sessions: dict[bytes, Run] = {}  # the oldest first

    def run(self, op: Op, key: bytes, feeds: Feeds) -> list[Any] | None:
        if (run := self._sessions.get(key)) is None:
            return None
        try:
            return run(feeds)
        except Exception as error:  # ORT's exceptions have no common root.
            raise _refused(op, error) from None

    def close(self) -> None:
        self._sessions.clear()
        super().close()

    def _open(self, op: Op, key: bytes, session: Session) -> None:
        try:
            if key not in self._sessions:
                self._sessions[key] = runner_of(open_session_in_caller(session, self._options))
        except Error:
            raise
        except Exception as error:
            raise _refused(op, error) from None
        if len(self._sessions) > limits.KEPT_SESSIONS:
            del self._sessions[next(iter(self._sessions))]


def _close(ort: OrtClient, owner: int) -> None:
    if os.getpid() == owner:  # A fork must leave its parent's worker alone.
        ort.close()


def _refused(op: Op, error: Exception) -> RunError:
    return RunError(f"ONNX Runtime did not run {op.qualified_name}: {error}")
