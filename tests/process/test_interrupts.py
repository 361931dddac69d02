"""After Ctrl-C at any moment, the next request gets its own result."""

import random
import subprocess
import sys

import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect._process import MakeScratchFolder, Worker
from ortintrospect._scan import LiveLibrary
from support import kernels
from support.building import example_library

LOOP = """
import itertools, random, signal, sys, numpy, ortintrospect
rng, numbers, wrong = random.Random(0), itertools.count(), 0
signal.signal(signal.SIGALRM, signal.default_int_handler)

def is_right():
    number, size = next(numbers), rng.choice([2, 1 << 15])  # The larger travels through a file.
    return (ops.Twice(numpy.full(size, number, "f4")) == 2 * number).all()

with ortintrospect.load_ops(sys.argv[1], probe=False) as ops:
    for _ in range(int(sys.argv[2])):
        wrong += sum(not is_right() for _ in range(3))
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(0.0001, 0.004))
            for _ in range(1000):  # Python drops an interrupt that comes in a destructor.
                wrong += not is_right()
        except KeyboardInterrupt:
            pass
    print(wrong + (not is_right()))
"""


def test_real_interrupts_in_a_loop_of_calls():
    command = [sys.executable, "-c", LOOP, kernels.path("calls.cc"), "8"]
    assert subprocess.check_output(command, text=True) == "0\n"


def interrupt_at(line, call):
    """Interrupt the call at that line of those that its host runs. Gives the number of lines run."""
    seen = 0

    def trace(frame, event, _):
        nonlocal seen
        if event == "line" and (seen := seen + 1) == line:
            raise KeyboardInterrupt
        return trace if "/_process/" in frame.f_code.co_filename else None

    earlier = sys.gettrace()
    sys.settrace(trace)
    try:
        call()
    except KeyboardInterrupt:
        pass
    finally:
        sys.settrace(earlier)
    return seen


def test_an_interrupt_at_a_seeded_line_of_a_host():
    foo = ortintrospect.scan(example_library(), probe=False)["Foo"]
    with LiveLibrary(foo.source) as live:

        def size_for(size):
            result = live.call_shape_function(foo, [TensorType("tensor(float)", (size,))], {}, None)
            return result.output_types[0].shape[0]

        size_for(1)
        lines = interrupt_at(0, lambda: size_for(1))
        for line in random.Random(0).sample(range(1, lines), 12):
            interrupt_at(line, lambda: size_for(1))
            assert size_for(line + 1) == line + 1


def test_a_host_takes_no_request_while_a_reply_is_unread():
    with Worker("nothing") as worker:
        worker.submit(MakeScratchFolder())
        with pytest.raises(ortintrospect.WorkerError, match="interrupted"):
            worker.call(MakeScratchFolder())
