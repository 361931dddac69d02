"""The loop that serves requests in a worker and in each of its children."""

import errno
import gc
import os
import sys
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, NoReturn

from ortintrospect import _native
from ortintrospect._process import (
    Channel,
    MakeScratchFolder,
    Message,
    OrtRequest,
    PrepareProcess,
    PrepareSearch,
    RegisterLibrary,
    Registration,
    Reply,
    Request,
    SearchRequest,
    system,
)
from ortintrospect._worker.context import Context
from ortintrospect.errors import Error, WorkerError, explain_os_error

if TYPE_CHECKING:
    from ortintrospect._worker.ort.handler import OrtHandler
    from ortintrospect._worker.search.handler import SearchHandler


def main(role: str, address: str, scratch: str) -> None:
    """Start serving in a new Python process: a caller's worker under its guardian, or a spawned child."""
    _native.crash_quietly()
    if role == "guardian":
        _native.adopt_orphans()
        channel = system.start_worker(scratch)
    else:
        channel = system.connect(address)
    channel.send(Reply.PROGRESS)  # From here on, time counts against the foreign code.
    Server(scratch).serve(channel)


class Server(Context):
    """Passes each request to its handler. A handler is imported on first use, for few processes need both."""

    def serve(self, channel: Channel) -> NoReturn:
        try:
            _native.die_with_parent()
            _native.attach_page(channel.page)
            self.channel, process = channel, os.getpid()
            while request := channel.receive():
                _native.set_stage(b"")
                reply = self._reply(request)
                if os.getpid() != process:  # Foreign code forked, and its child came back here.
                    break
                _native.flush_output()
                channel.send(*reply)
                _native.destroy_kernel()  # only now, so that a faulty destructor does not cost the result
                if not gc.isenabled():  # The first request has done the imports.
                    gc.freeze()  # A collection in a fork would copy every page that holds an object.
                    gc.enable()
        except BaseException:
            sys.excepthook(*sys.exc_info())
        finally:
            os._exit(1)  # A library's destructors are no part of any request.

    def _reply(self, request: Request[object]) -> Message:
        """Serve one request. Any exception becomes an `Error` for the host to raise."""
        try:
            return Reply.RESULT, self._handle(request)
        except Error as error:
            return Reply.ERROR, error
        except OSError as error:
            return Reply.ERROR, explain_os_error(error)
        except MemoryError:
            return Reply.ERROR, explain_os_error(OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)))
        except Exception as error:
            import traceback

            remedy = "If the lines below do not explain it, please report this as a bug."
            cause = f"The worker failed: {type(error).__name__}: {error}"
            return Reply.ERROR, WorkerError(cause, remedy, output=traceback.format_exc())

    def _handle(self, request: Request[object]) -> object:
        match request:
            case SearchRequest():
                return self._search.handle(request)
            case OrtRequest():
                return self._ort.handle(request)
            case PrepareProcess():
                return self.prepare(request.source, request.timeout)
            case RegisterLibrary():
                return self._register(request)
            case PrepareSearch():
                self._search.prepare_probing()
                return None
            case MakeScratchFolder():
                return self.scratch()
        raise TypeError(request)

    @cached_property
    def _search(self) -> "SearchHandler":
        from ortintrospect._worker.search.handler import SearchHandler

        return SearchHandler(self)

    @cached_property
    def _ort(self) -> "OrtHandler":
        from ortintrospect._worker.ort.handler import OrtHandler

        return OrtHandler(self)

    def _register(self, request: RegisterLibrary) -> Registration:
        stubbed = self.prepare(request.source, request.timeout)
        if request.will_probe:
            self._search.prepare_probing().keep_unloaded_copies()
        self.setup = RegisterLibrary(request.source, request.timeout, will_probe=False)
        registration = self.load(request.source)
        return replace(registration, library=replace(registration.library, stubbed=stubbed))
