"""The sessions that run the calls of `load_ops` and `run_op`: in a child of a worker, or in the caller.

A session is known by a key, and is kept for later calls. One that is gone, after a crash or for lack of room,
is opened again.
"""

import hashlib
import itertools
import mmap
import os
import sys
import threading
import weakref
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

from ortintrospect import limits
from ortintrospect._analysis import ShapeFunctions
from ortintrospect._binary import installed_or_newest
from ortintrospect._model import CustomNode, serialize
from ortintrospect._process import (
    KeepSession,
    OrtRequest,
    Refusal,
    RunKept,
    RunModel,
    SessionSpec,
    Shared,
    SharedFile,
    TrialOutcome,
)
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
from ortintrospect._util import Permissions, encode, file_calls, printable, remove_quietly
from ortintrospect.errors import CrashError, Error, InputError, RunError, WorkerError, WorkerTimeoutError
from ortintrospect.library import Library
from ortintrospect.schema import Kernel, Op
from ortintrospect.values import Tensor, TensorType

T = TypeVar("T")

# A session's threads otherwise spin between runs, and releasing it waits some 50 ms for them.
_DEFAULT_OPTIONS = {"session.force_spinning_stop": True}
# The calls by which a constructor can learn a shape. With a copy of its kernel info, a kernel can ask later.
_WAYS_TO_A_SHAPE = {"KernelInfo_GetInputTypeInfo", "KernelInfo_GetOutputTypeInfo", "CopyKernelInfo"}
# Each mapping takes a descriptor, so while this many are in use, further results are copied.
_MOST_HELD = 3 if file_calls.CAN_REMOVE_MAPPED_FILES else 0


class SessionPool(ABC):
    """Opens and keeps the sessions for one library's ops.

    `others` are the libraries that were loaded with it. One may be the plugin that a kernel's provider needs.
    """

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
        """Choose the provider for a call. Raises `InputError` if the library cannot be run here."""
        with self._lock:
            self._require_usable()
            require_types_of_library(self._library)
            return choose_provider(op, asked, [*self._ort.require_providers(self._library), *self._plugins()])

    def open(self, call: OpCall) -> bytes:
        """Open a session for the call unless one is kept, and return its key.

        The session declares no sizes, and so serves calls of any size, unless the op's code would look at
        them.
        """
        with self._lock:
            self._require_usable()
            exact = call.node()
            general = _without_sizes(exact)
            key, session = self._session(call, general)
            if key not in self._serves_all_sizes:
                serves_all = general != exact and _ignores_sizes(self._recording, general, call.kernel)
                self._serves_all_sizes[key] = serves_all
            if self._serves_all_sizes[key]:
                with suppress(RunError, CrashError):  # ORT may still refuse what its shape function gives.
                    self._open(call.op, key, session)
                    return key
                self._serves_all_sizes[key] = False
            key, session = self._session(call, exact)
            self._open(call.op, key, session)
            return key

    def _session(self, call: OpCall, node: CustomNode) -> tuple[bytes, SessionSpec]:
        """Describe the session that runs `node` for the call, and give its key."""
        model, provider = serialize(node, opset=call.opset), call.kernel.provider
        session = self._ort.session_for(self._library, provider, model)
        if (plugin := self._plugins().get(provider)) is not None:
            session = replace(session, sources=[self._ort.file_of(self._library), self._ort.file_of(plugin)])
        return hashlib.sha256(model).digest() + encode(provider), session

    @cached_property
    def _recording(self) -> ShapeFunctions:
        """The library loaded under the recording API, which shows what its code asks about a node."""
        assert self._library.source
        source = self._library.source._replace(permissions=Permissions())  # The real session follows.
        return self._ort.enter_context(ShapeFunctions(source, self._ort.timeout, installed_or_newest()))

    @abstractmethod
    def run(self, op: Op, key: bytes, feeds: Mapping[str, object]) -> list[Any] | None:
        """Run a session. Returns None if it is no longer kept."""

    def close(self) -> None:
        self._is_closed = True
        _close(self._ort, self._process)

    def own_client(self) -> None:
        """Close the client when nothing refers to this pool any more, or at exit."""
        weakref.finalize(self, _close, self._ort, self._process)

    @abstractmethod
    def _open(self, op: Op, key: bytes, session: SessionSpec) -> None: ...

    def _require_usable(self) -> None:
        if self._is_closed:
            raise InputError(
                f"The ops of {self._library.name} are closed.", "Call them inside the `with` block."
            )
        if os.getpid() != self._process:
            raise InputError("These ops were loaded by another process.", "Call load_ops again after a fork.")

    def _plugins(self) -> dict[str, Library]:
        """Return the other libraries that are plugins with a device, by their providers."""
        return {name: each for each in self._others for name in self._ort.providers_with_devices(each)}


def _without_sizes(node: CustomNode) -> CustomNode:
    """Return the node with a name in place of each size of the inputs that are fed."""
    inputs = list(node.inputs)
    for place, value in enumerate(inputs):
        if isinstance(value, TensorType) and value.shape:
            names = tuple(f"input{place}_{axis}" for axis in range(len(value.shape)))
            inputs[place] = TensorType(value.type, names)
    return replace(node, inputs=inputs)


def _ignores_sizes(recording: ShapeFunctions, node: CustomNode, kernel: Kernel) -> bool:
    """Whether the kernel's constructor and the shape function work without the sizes that are left open.

    A scan cannot tell, because a constructor may ask for a shape only under some value of an attribute. So
    the op's code is shown this very node through the recording API.
    """
    op, types = node.op, node.input_types
    constants = {place: value for place, value in enumerate(node.inputs) if isinstance(value, Tensor)}
    with suppress(WorkerError):
        made = recording.construct(
            op, op.kernels.index(kernel), node.attributes, types, node.outputs, constants
        )
        if made is None or made.outcome is not TrialOutcome.OK or _WAYS_TO_A_SHAPE & made.calls.keys():
            return False
        if not op.has_shape_function:
            return True
        answer = recording.ask(op, types, node.attributes, len(node.outputs))
        return answer.result.outcome is TrialOutcome.OK and not answer.unconfirmed
    return False


def _close(ort: OrtClient, owner: int) -> None:
    if os.getpid() == owner:  # A fork must leave its parent's worker alone.
        ort.close()


class InCaller(SessionPool):
    """Keeps the sessions in the user's own process, with no isolation and no time limit."""

    def __init__(
        self, ort: OrtClient, library: Library, others: Sequence[Library], options: Mapping[str, object]
    ) -> None:
        super().__init__(ort, library, others, options)
        self._sessions: dict[bytes, Run] = {}  # the oldest first

    def run(self, op: Op, key: bytes, feeds: Mapping[str, object]) -> list[Any] | None:
        if (run := self._sessions.get(key)) is None:
            return None
        try:
            return run(feeds)
        except Exception as error:  # ORT's exceptions have no common root.
            raise _refused(op, error) from None

    def close(self) -> None:
        self._sessions.clear()
        super().close()

    def _open(self, op: Op, key: bytes, session: SessionSpec) -> None:
        try:
            if key not in self._sessions:
                self._sessions[key] = runner_of(open_session_in_caller(session, self._options))
        except Error:
            raise
        except Exception as error:
            raise _refused(op, error) from None
        if len(self._sessions) > limits.KEPT_SESSIONS:
            del self._sessions[next(iter(self._sessions))]


def _refused(op: Op, error: Exception) -> RunError:
    return RunError(f"ONNX Runtime did not run {op.qualified_name}: {error}")


class InWorker(SessionPool):
    """Keeps the sessions in one child of a worker.

    A crash ends that child, and not the worker, which would have to import ORT again.
    """

    slow_remedy = "If it is only slow, pass a longer timeout to load_ops."
    crash_remedy = (
        "Check the inputs' shapes and values, and report this to its maker. The next call starts afresh."
    )

    _transport: "_Transport | None" = None

    def run(self, op: Op, key: bytes, feeds: Mapping[str, object]) -> list[Any] | None:
        with self._lock:
            self._require_usable()
            transport, self._transport = self._transport, None
            if transport is None or not self._ort.has_scratch_folder(transport.folder):
                transport = _Transport(self._ort.scratch_folder())
            sent, results = transport.send(feeds), transport.results_path()
            # It is kept only now, because a copy that Ctrl-C cuts short goes on in its second thread.
            self._transport = transport
            outputs = self._call(op, RunKept(key, sent, transport.inputs_path, results), keep=True)
            return None if outputs is None else transport.receive(results, outputs)

    def run_once(self, call: OpCall) -> list[Any]:
        """Run the call in a new process, which also releases the session."""
        __tracebackhide__ = True
        _, session = self._session(call, call.node())
        return self._call(call.op, RunModel(session, call.feeds, self._options), keep=False)

    def close(self) -> None:
        self._transport = None  # first, because not every system can remove a file that is mapped
        super().close()

    def _open(self, op: Op, key: bytes, session: SessionSpec) -> None:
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
        """Make the exception for a call that failed."""
        name = op.qualified_name
        if failure.ending is None:
            return RunError(f"ONNX Runtime did not run {name}: {failure.message}", output=failure.printed)
        error: WorkerError
        if failure.timed_out:
            cause = f"{name} did not finish within {self._ort.timeout:g} seconds."
            error = WorkerTimeoutError(cause, self.slow_remedy)
        else:
            place = locate(failure.ending, [self._ort.file_of(self._library).path])
            how = failure.how_it_ended + (f" in {place}" if place else "")
            what = "crashed on the GPU" if failure.is_gpu_fault else "ended the process"
            error = CrashError(f"Running {name} {what} with {how}.", self.crash_remedy)
            error.how = failure.ending.how
        error.op, error.output = name, failure.printed
        return error


_forks = 0  # how often this process has forked


def _count_fork() -> None:
    global _forks
    _forks += 1


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_count_fork)


class _HeldResult(NamedTuple):
    """A file of results that the user's arrays may still map."""

    mapping: "weakref.ref[mmap.mmap]"
    forks: int  # `_forks` when it was received


class _Transport:
    """The files through which large inputs go to a worker, and large results come back.

    A result is a copy-on-write mapping of its file, so it is not copied again. That file serves a later call
    only once nothing refers to the result. `folder` is removed when the worker ends, but the results outlive
    it.
    """

    def __init__(self, folder: str) -> None:
        self.folder = folder
        # A worker keeps its mappings by path, so no path of an earlier transport may come again.
        prefix = os.path.join(folder, os.urandom(6).hex())
        self.inputs_path = f"{prefix}-inputs"
        self._inputs = SharedFile(self.inputs_path)
        self._paths = (f"{prefix}-results-{number}" for number in itertools.count())
        self._free: list[str] = []
        self._held: dict[str, _HeldResult] = {}

    def send(self, feeds: Mapping[str, object]) -> dict[str, object]:
        """Write the large feeds to the file of inputs, and replace each of those by its place there."""
        return dict(zip(feeds, self._inputs.put(feeds.values()), strict=True))

    def results_path(self) -> str:
        """Return the path of a file that no earlier result maps."""
        for path, held in list(self._held.items()):
            if held.mapping() is None:
                del self._held[path]
                if held.forks == _forks:
                    self._free.append(path)
                else:  # A fork of this process may still use the result.
                    remove_quietly(path)
        if not self._free:
            self._free.append(next(self._paths))
        return self._free[-1]

    def receive(self, path: str, outputs: Sequence[object]) -> list[Any]:
        """Turn the outputs that lie in the file at `path` into arrays."""
        if not any(isinstance(each, Shared) for each in outputs):
            return list(outputs)
        with open(path, "rb") as file:
            memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)
        if len(self._held) >= _MOST_HELD:
            return [each.within(memory).copy() if isinstance(each, Shared) else each for each in outputs]
        self._free.remove(path)
        self._held[path] = _HeldResult(weakref.ref(memory), _forks)
        return [each.within(memory) if isinstance(each, Shared) else each for each in outputs]
