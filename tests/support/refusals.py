"""Says whether real ORT loads a model. Each is tried in a fork, for ORT may crash.

The forks are those of a small server, since a fork of pytest takes several times as long as the loading.
"""

import atexit
import functools
import os
import pickle
import signal
import subprocess
import sys

_ENVIRONMENT = dict(os.environ)  # before any test changes it
_SECONDS = 60


def ask(path, libraries):
    server = _server()
    try:
        pickle.dump((os.getcwd(), dict(os.environ), str(path), list(map(str, libraries))), server.stdin)
        server.stdin.flush()
        answer = pickle.load(server.stdout)
    except BaseException:  # Its next answer would be to this question.
        server.kill()
        _server.cache_clear()
        raise
    assert answer is not TimeoutError
    return answer


@functools.cache
def _server():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    server = subprocess.Popen([sys.executable, __file__], env=_ENVIRONMENT, **pipes)
    atexit.register(server.communicate)
    return server


def _load(path, libraries):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        for library in libraries:
            options.register_custom_ops_library(library)
        onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    except Exception as error:
        return str(error)
    return None


def _load_in_fork(folder, environment, path, libraries):
    ours, theirs = os.pipe()
    if os.fork() == 0:
        try:
            signal.alarm(_SECONDS)
            os.chdir(folder)
            os.environ.update(environment)
            with os.fdopen(theirs, "wb") as stream:
                pickle.dump(_load(path, libraries), stream)
        finally:
            os._exit(0)
    os.close(theirs)
    with os.fdopen(ours, "rb") as stream:
        answer = stream.read()
    if os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGALRM:
        return TimeoutError
    return pickle.loads(answer) if answer else "It crashed."


def _serve():
    replies = os.fdopen(os.dup(1), "wb")
    for descriptor in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
    _load(b"", ())  # ORT's set-up, once for all forks
    while sys.stdin.buffer.peek(1):
        pickle.dump(_load_in_fork(*pickle.load(sys.stdin.buffer)), replies)
        replies.flush()


if __name__ == "__main__":
    _serve()
