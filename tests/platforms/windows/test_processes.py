"""How a worker ends on Windows, and what it leaves behind."""

import json
import subprocess

import pytest

from support import windows

pytestmark = windows.only

ENDINGS = """
import json, os, sys, ortintrospect
found = {}
for os.environ["WITH"] in sys.argv[2:]:
    try:
        ortintrospect.scan(sys.argv[1], probe=False)
    except ortintrospect.Error as error:
        found[os.environ["WITH"]] = [type(error).__name__, error.cause, error.output]
print(json.dumps(found))
"""
# The file can be removed only once no process has it open.
LEFT_BEHIND = """
import os, sys, ortintrospect
try:
    ortintrospect.scan(sys.argv[1], probe=False, timeout=5)
except ortintrospect.WorkerTimeoutError:
    print("timeout")
os.remove(os.environ["HELD"])
"""
KILLED = """
import os, subprocess, sys, time
caller = subprocess.Popen([sys.executable, "-m", "ortintrospect", "scan", sys.argv[1]])
while not os.path.exists(os.environ["HELD"]):
    assert caller.poll() is None
    time.sleep(0.1)
time.sleep(1)
caller.kill()
for _ in range(200):
    try:
        sys.exit(os.remove(os.environ["HELD"]))
    except PermissionError:
        time.sleep(0.1)
sys.exit("a process is left")
"""


@pytest.fixture
def library():
    return windows.build("windows.cc", flags=["-UNDEBUG"])


def test_each_ending_is_named_and_opens_no_dialog(library):
    """A dialog or a debugger would keep the process until the timeout."""
    expected = {
        "segfault": "crashed with EXCEPTION_ACCESS_VIOLATION while",
        "overflow": "crashed with EXCEPTION_STACK_OVERFLOW while",
        "abort": "crashed with abort() while",
        "assert": "crashed with abort() while",
        "exit": "ended the process with exit(-1) while",
        "throw": "threw an exception: naïve",
    }
    done = windows.python("-c", ENDINGS, library, *expected)
    found = json.loads(done.stdout)
    assert all(words in found[how][1] for how, words in expected.items()), found
    assert "with.empty()" in found["assert"][2]
    assert "debugger" not in "".join(output for _, _, output in found.values())


@pytest.mark.parametrize("how", ["program", pytest.param("program, hang", marks=pytest.mark.slow)])
def test_nothing_outlives_a_scan(library, tmp_path, temporary, how):
    variables = {"WITH": how, "HELD": tmp_path / "held", "PYTHONPATH": temporary.parent}
    done = windows.python("-c", LEFT_BEHIND, library, env=variables)
    assert (done.returncode, done.stdout) == (0, "timeout\n" if "hang" in how else ""), done.stderr
    assert temporary.stat().st_mtime > 0 and list(temporary.iterdir()) == []  # It was used.


def test_no_process_outlives_a_caller_that_is_killed(library, tmp_path):
    variables = {"WITH": "program, hang", "HELD": tmp_path / "held"}
    done = windows.python("-c", KILLED, library, env=variables)
    assert done.returncode == 0, done.stderr


@pytest.mark.slow
def test_a_misbehaving_constructor_costs_only_its_trial(library):
    done = windows.cli("scan", library, "--json", env={"WITH": "unruly"})
    assert done.returncode == 0, done.stderr
    ops = {op["name"]: op for op in json.loads(done.stdout)["libraries"][0]["ops"]}
    attributes = {name: {each["name"]: each for each in op["attributes"]} for name, op in ops.items()}
    assert {name: found["after"].get("default") for name, found in attributes.items()} == dict.fromkeys(
        ops, 7
    )
    # A hang, or a lack of memory, proves nothing.
    required = {name: found["trigger"].get("required") for name, found in attributes.items()}
    assert required == {"Throws": True, "Segfaults": True, "Hangs": None, "Allocates": None, "Floods": False}


@pytest.mark.slow
def test_a_missing_dll_that_is_delay_loaded_is_named(tmp_path):
    (tmp_path / "late.def").write_text("LIBRARY late.dll\nEXPORTS\nlate\n")
    (tmp_path / "ops.c").write_text("void late(void); void* RegisterCustomOps(void) { late(); return 0; }")
    for command in ("dlltool -d late.def -y late.a", "gcc -shared ops.c late.a -o ops.dll"):
        subprocess.run(f"x86_64-w64-mingw32-{command}".split(), cwd=tmp_path, check=True)
    done = windows.cli("scan", tmp_path / "ops.dll", "--no-probe")
    assert done.returncode != 0 and "delay-loaded" in done.stderr and "late.dll was not found" in done.stderr
