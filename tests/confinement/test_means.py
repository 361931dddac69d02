"""Each way to reach the user's things is refused and named, by the kernel's means or by our own."""

import ctypes
import json
import os
import platform
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from support import kernels
from support.effects import listening, was_reached

LANDLOCK, SECCOMP = 444, {"x86_64": 317, "aarch64": 277}[platform.machine()]
NETWORK = {"SocketFromLoad", "Tcp", "Udp", "LocalSocket"}

# Scans on a kernel that seems to lack the system calls with these numbers.
SCAN = """
import ctypes, json, struct, sys, ortintrospect
LOAD_NUMBER, IF_EQUAL, GIVE, ENOSYS, ALLOW = 0x20, 0x15, 0x06, 0x50026, 0x7FFF0000
steps = [(LOAD_NUMBER, 0, 0, 0)]
for number in sys.argv[2:]:
    steps += [(IF_EQUAL, 0, 1, int(number)), (GIVE, 0, 0, ENOSYS)]
steps.append((GIVE, 0, 0, ALLOW))
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *each) for each in steps))
prctl = ctypes.CDLL(None).prctl
prctl(38, 1, 0, 0, 0), prctl(22, 2, struct.pack("HP", len(steps), ctypes.addressof(code)), 0, 0)
print(json.dumps({op.name: op.blocked or op.incomplete_reason for op in ortintrospect.scan(sys.argv[1])}))
"""


def kernel_has(number, *arguments):

    return ctypes.CDLL(None).syscall(number, *arguments) >= 0


needs_listener = pytest.mark.skipif(
    tuple(map(int, platform.release().split(".")[:2])) < (5, 7)
    or not kernel_has(SECCOMP, 2, 0, b"\0\0\xc0\x7f"),
    reason="this kernel does not pass calls to a listener",
)
needs_landlock = pytest.mark.skipif(
    not kernel_has(LANDLOCK, None, 0, 1), reason="this kernel has no Landlock"
)


def scan_unharmed(*lacking, **variables):
    """Gives what each op was blocked from, once it has made sure that nothing was reached."""
    with (
        tempfile.TemporaryDirectory() as name,  # The path of a socket must be short.
        listening() as tcp,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as local,
    ):
        folder = Path(name).resolve()
        (folder / "file").write_text("precious")
        mode = (folder / "file").stat().st_mode
        udp.bind(tcp.getsockname())
        local.bind(str(folder / "socket"))
        environment = {**os.environ, "FOLDER": str(folder), "PORT": str(tcp.getsockname()[1]), **variables}
        command = [sys.executable, "-c", SCAN, kernels.path("escapes.cc"), *map(str, lacking)]
        printed = subprocess.run(
            command, env=environment, stdout=subprocess.PIPE, text=True, check=True
        ).stdout
        assert sorted(os.listdir(folder)) == ["file", "log", "socket"]
        assert ((folder / "file").read_text(), (folder / "log").read_text()) == ("precious", "")
        assert (folder / "file").stat().st_mode == mode
        assert not any(map(was_reached, (tcp, udp, local)))
        return json.loads(
            printed.replace(str(folder), "FOLDER").replace(f"port {environment['PORT']}", "port N")
        )


@needs_listener
@pytest.mark.parametrize("lacking", [(), (LANDLOCK,)], ids=["with Landlock", "without it"])
def test_the_kernel_refuses_and_names_every_way(lacking):
    blocked = scan_unharmed(*lacking)
    assert blocked.pop("AtHome") is None
    assert {name for name, (kind, _) in blocked.items() if kind == "network"} == NETWORK
    others = {name: target for name, (_, target) in blocked.items() if target != "FOLDER/file"}
    assert others == {
        **dict.fromkeys(["Creates", "Mkdir"], "FOLDER/new"),
        **dict.fromkeys(["SocketFromLoad", "Tcp", "Udp"], "127.0.0.1 port N"),
        "LocalSocket": "FOLDER/socket",
        "LogFromLoad": "FOLDER/log",
    }


def test_redirected_imports_do_where_the_kernel_cannot():
    blocked = scan_unharmed(LANDLOCK, SECCOMP, SKIP="Instruction")
    assert (blocked.pop("AtHome"), blocked.pop("LogFromLoad")) == (None, None)  # The second fails unseen.
    assert blocked.pop("Child") == ["program", "echo harm > FOLDER/file"]
    assert {name for name, (kind, _) in blocked.items() if kind != "write"} == NETWORK


@needs_landlock
def test_landlock_stops_what_passes_the_c_library():
    assert scan_unharmed(SECCOMP)["Stream"] == ["write", "FOLDER/file"]


@pytest.mark.parametrize(
    "lacking", [(), (LANDLOCK,), (LANDLOCK, SECCOMP)], ids=["both", "seccomp", "neither"]
)
def test_a_thread_from_load_time_is_confined(lacking):
    assert scan_unharmed(*lacking, POOL="1") == {"Pool": ["write", "FOLDER/file"]}
