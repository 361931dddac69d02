"""A trial's time is its own: neither a busy machine nor the trials before it use it up."""

import os
import subprocess
import sys
import time

import pytest

from ortintrospect import _native
from ortintrospect._process import Cause, Reply, Request, system

LIMIT = 0.5


def compute(seconds):
    start = time.process_time()
    while time.process_time() - start < seconds:
        pass


def outcome(*trials):
    def serve(channel):
        _native.attach_page(channel.page)
        channel.receive()
        for trial in trials:
            _native.start_recording()
            trial()
        channel.send(Reply.RESULT, "returned")

    with system.fork_host(serve) as host:
        result = host.call_trials(Request(), LIMIT, 60)
    return getattr(result, "cause", result)


@pytest.mark.parametrize("spend", [compute, time.sleep])
def test_computing_and_sleeping_both_count(spend):
    assert outcome(lambda: spend(60)) is Cause.TIMEOUT


def test_each_trial_has_the_whole_limit():
    assert outcome(*[lambda: compute(LIMIT / 3)] * 5) == "returned"


@pytest.mark.slow
def test_waiting_for_a_processor_does_not_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    rivals = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(4)]
    try:
        assert outcome(lambda: compute(LIMIT * 0.6)) == "returned"
    finally:
        os.sched_setaffinity(0, allowed)
        for rival in rivals:
            rival.kill()
            rival.wait()
