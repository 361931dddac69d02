"""What Windows Python says about library files: which it takes, where it finds them, and why one fails."""

import json
import re
import textwrap

import pytest

from support import foreign, windows
from support.foreign import dll

pytestmark = windows.only

ENTRY = "void* RegisterCustomOps(void* options, void* api) { %s; return 0; }"
PRELUDE = """
import json, ortintrospect
from ortintrospect._binary import held_strings, is_op_library, loader, packages, places_at, require_loadable

def outcome(function, *arguments, **keywords):
    try:
        error = function(*arguments, **keywords)
    except ortintrospect.Error as raised:
        error = raised
    if not isinstance(error, ortintrospect.Error):
        return None
    return [type(error).__name__, f"{error.cause} {error.remedy}", getattr(error, "missing", None)]

def scan(path, **keywords):
    return outcome(ortintrospect.scan, path, probe=False, **keywords)
"""


def ask(folder, expression, before=""):
    """The value of `expression` in Windows Python. Starting that is slow, so each test asks once."""
    code = f"{PRELUDE}\n{textwrap.dedent(before)}\nprint(json.dumps({expression}))"
    done = windows.python("-c", code, cwd=folder)
    assert done.returncode == 0, done.stderr
    assert not re.search(r"LD_LIBRARY_PATH|-fPIC|\(\.so\)|/proc", done.stdout)
    return json.loads(done.stdout)


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def as_program(content):
    return content.replace(b"\xf0\x00\x02\x20", b"\xf0\x00\x02\x00")


def elf():
    with open("/proc/self/exe", "rb") as file:
        return file.read(64)


@pytest.fixture(scope="module")
def chain(tmp_path_factory):
    """ops.dll needs middle.dll and direct.dll, and middle.dll needs deep.dll. Each has its own folder."""
    folder = tmp_path_factory.mktemp("chain")
    deep = windows.link(folder / "deep/deep.dll", "int deep(void) { return 1; }")
    middle = windows.link(folder / "middle/middle.dll", "int deep(); int middle() { return deep(); }", deep)
    direct = windows.link(folder / "direct/direct.dll", "int direct(void) { return 1; }")
    code = "int middle(), direct();" + ENTRY % "if (middle() + direct() == 1) return options"
    windows.link(folder / "ops/ops.dll", code, middle, direct)
    return {path.name: path.read_bytes() for path in folder.glob("*/*.dll")}


def test_a_file_that_is_no_dll_for_this_machine_is_named(tmp_path):
    files = {
        "x86.dll": (dll(machine=foreign.X86), "32-bit x86, where this machine is x86-64"),
        "arm.dll": (dll(machine=foreign.ARM64), "arm64, where this machine is x86-64"),
        "program.exe": (as_program(dll()), "an executable"),
        "managed.dll": (dll((), machine=foreign.X86, managed=True), ".NET assembly"),
        "managed64.dll": (dll((), managed=True), ".NET assembly"),
        "cut.dll": (dll()[:600], "truncated: it has 600 bytes"),
        "stump.dll": (dll()[:70], "truncated or damaged"),
        "libops.so": (elf(), "a Linux binary (ELF). Give the Windows build"),
        "libops.dylib": (foreign.dylib(), "a macOS binary"),
        "ops.lib": (b"!<arch>\n", "import library"),
        "empty.dll": (b"", "empty"),
        "text.dll": (b"hello", "no PE header"),
        "bare": (dll(), "Rename it to bare.dll"),
    }
    write(tmp_path, {name: content for name, (content, _) in files.items()})
    write(tmp_path, {"ops.PYD": dll(), "mixed.dll": dll(managed=True)})  # C++/CLI, with the entry point
    sound = """
    import sys
    assert 'pefile' not in sys.modules
    require_loadable('ops.PYD')
    require_loadable('mixed.dll')
    assert 'elftools' not in sys.modules
    """
    said = ask(tmp_path, f"[outcome(require_loadable, name) for name in {list(files)}]", sound)
    for (kind, text, _), (_, words) in zip(said, files.values(), strict=True):
        assert kind == "NotALibraryError"
        assert words in text


def test_a_folder_and_a_wheel_give_the_dlls_with_an_entry_point(tmp_path):
    files = {
        "pkg/A.DLL": dll(),
        "pkg/b.pyd": dll(),
        "pkg/front.dll": dll((), forwards={foreign.ENTRY: "a.RegisterCustomOps"}),
        "pkg/renamed.dll": dll((), forwards={foreign.ENTRY: "helper.Other"}),
        "pkg/helper.dll": dll(["Other"]),
        "pkg/cut.dll": dll()[:520],
        "pkg/tool.exe": as_program(dll()),
        "pkg/arm/a.dll": dll(machine=foreign.ARM64),
        "pkg/mac/libops.dylib": foreign.dylib(),
        "pkg/linux/libops.so": elf(),
    }
    write(tmp_path / "folder", files)
    foreign.archive(tmp_path / "ops.whl", files)
    before = """
    from ortintrospect._scan.targets import find_sources
    def found(target):
        sources, skipped = find_sources(target, None)
        return [each.member or each.name for each in sources], [each.member for each in skipped]
    """
    folder, wheel = ask(tmp_path, "[found('folder'), found('ops.whl')]", before)
    names = ["A.DLL", "b.pyd", "cut.dll", "renamed.dll"]
    skipped = ["pkg/arm/a.dll", "pkg/linux/libops.so", "pkg/mac/libops.dylib"]
    assert folder == [names, skipped]
    assert wheel == [[f"pkg/{name}" for name in names], skipped]


def test_an_installed_package_is_known_by_its_msvc_library(tmp_path):
    before = """
    library = ortintrospect.scan("onnxruntime-extensions", probe=False)
    files = [file for _, files in packages.installed_libraries() for file in files if "extensions" in file]
    answers = [
        library.package.name,
        packages.owner(library.path.upper()).name,
        list(filter(is_op_library, files)) == [library.path],
        sorted(held_strings(library.path, ["ai.onnx.contrib", "onnx.contrib", "com.absent"])),
    ]
    """
    name = "onnxruntime-extensions"
    assert ask(tmp_path, "answers", before) == [name, name, True, ["ai.onnx.contrib"]]


def test_every_missing_dll_is_named_with_where_we_looked(tmp_path, chain):
    write(tmp_path, {f"lib/{name}": chain[name] for name in ("ops.dll", "middle.dll")})
    write(tmp_path, {f"more/{name}": chain[name] for name in ("deep.dll", "direct.dll")})
    write(tmp_path, {f"mixed/{name}": chain[name] for name in ("ops.dll", "middle.dll", "direct.dll")})
    write(tmp_path, {"mixed/deep.dll": dll(["deep"], machine=foreign.X86)})
    before = """
    import os
    answers = [scan("lib/ops.dll"), scan("mixed/ops.dll")]
    answers.append(ortintrospect.scan("lib/ops.dll", probe=False, stub_missing=True).stubbed)
    os.environ["PATH"] += ";" + os.path.abspath("more")
    answers.append(scan("lib/ops.dll"))
    """
    (kind, text, missing), mixed, stubbed, on_path = ask(tmp_path, "answers", before)
    assert (kind, missing) == ("MissingDependencyError", ["direct.dll", "deep.dll"])
    for words in ("direct.dll, deep.dll (through middle.dll)", windows.path(tmp_path / "lib"), "PATH"):
        assert words in text
    assert "deep.dll is built for another architecture: 32-bit x86" in mixed[1]
    assert stubbed == ["deep.dll", "direct.dll"]
    assert on_path is None


def test_what_does_not_stop_a_load_is_not_missing(tmp_path):
    present = ["PYTHON311.dll", "api-ms-win-core-synch-l1-2-0.dll", "version.dll", "ops.dll"]
    absent = ["api-ms-win-absent-l1-1-0.dll", "ucrtbased.dll"]
    write(tmp_path, {"ops.dll": dll(imports=present + absent, delayed=["later.dll"])})
    path = windows.path(tmp_path / "ops.dll")
    call = f"outcome(loader.explain_load_failure, {path!r}, %r, None)"
    (_, text, missing), other = ask(
        tmp_path, f"[{call % 'error 126: Modul fehlt'}, {call % 'error 5: Nein'}]"
    )
    assert missing == absent
    assert "Debug build" in text
    assert other[0] == "LoadError"
    assert "error 5: Nein" in other[1]


def test_a_missing_function_is_named_with_its_dll(tmp_path, chain):
    """Wine loads such a DLL all the same, so the loader's error is given."""
    write(tmp_path, chain | {"deep.dll": dll(["other"])})
    path = windows.path(tmp_path / "ops.dll")
    call = f"outcome(loader.explain_load_failure, {path!r}, 'error 127: ?', None)"
    kind, text, _ = ask(tmp_path, call)
    assert kind == "UndefinedSymbolError"
    lacking = windows.path(tmp_path / "deep.dll")
    assert text.startswith(f"ops.dll uses, through middle.dll, deep, which {lacking} does not export. Put")


def test_a_dll_that_does_not_start_or_has_no_entry_point_is_explained(tmp_path):
    windows.link(tmp_path / "refusing.dll", "int DllMain() { return 0; }" + ENTRY % "")
    files = {
        "mangled.dll": (dll(["?RegisterCustomOps@@YAPEAXXZ"]), 'Declare it extern "C"'),
        "decorated.dll": (dll(["RegisterCustomOps@@16"]), "decorated name"),
        "other.dll": (dll(["RegisterOps"]), "__declspec(dllexport)"),
        "runtime.dll": (dll(["OrtGetApiBase"]), "is ONNX Runtime itself"),
        "torch_ops.dll": (dll(["f"], imports=["torch_cpu.dll"]), "a PyTorch extension"),
        "front.dll": (dll((), forwards={foreign.ENTRY: "kernel32.Absent"}), "to Absent in kernel32.dll"),
    }
    write(tmp_path, {name: content for name, (content, _) in files.items()})
    before = """
    import os
    def explain(name):
        return outcome(loader.explain_missing_entry, os.path.abspath(name), None)
    """
    refusing, *said = ask(tmp_path, f"[scan('refusing.dll'), *map(explain, {list(files)})]", before)
    assert "DllMain returned FALSE" in refusing[1]
    for (kind, text, _), (_, words) in zip(said, files.values(), strict=True):
        assert kind == "EntryPointError"
        assert words in text


def test_a_stub_has_functions_objects_and_ordinals(tmp_path):
    before = """
    import ctypes, os
    from ortintrospect._binary.windows.stubs import stub_library
    with open("stub.dll", "wb") as file:
        file.write(stub_library("stub.dll", ["b", 2, "?count@@3HA", "Z", 700, "?f@@YAHXZ"]))
    stub = ctypes.CDLL(os.path.abspath("stub.dll"))
    count = ctypes.c_int.in_dll(stub, "?count@@3HA")
    count.value += 5
    """
    calls = "[count.value, *(stub[symbol]() for symbol in ('b', 2, 'Z', 700, '?f@@YAHXZ'))]"
    assert ask(tmp_path, calls, before) == [5, 0, 0, 0, 0, 0]


def test_an_address_gets_its_own_functions_name_or_none(tmp_path):
    code = """
    int puts(const char*);
    __declspec(dllexport) int shown(void) { return puts("a") + 1; }
    static __attribute__((noinline)) int hidden(void) { return puts("b") + 2; }
    __declspec(dllexport) void* where(int which) { return which ? (void*)hidden : (void*)shown; }
    """
    path = windows.path(windows.link(tmp_path / "places.dll", code))
    before = f"""
    import ctypes
    library = ctypes.CDLL({path!r})
    library.where.restype = ctypes.c_size_t
    addresses = [library.where(which) - library._handle + 5 for which in (0, 1)]
    """
    places = f"[places_at({path!r}, at)[0].function for at in (*addresses, 1 << 30)]"
    assert ask(tmp_path, places, before) == ["shown", None, None]
