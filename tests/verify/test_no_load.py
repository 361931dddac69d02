"""`verify --no-load` on binaries of every format, alone and in packages; and what `scan` skips."""

import ctypes
import random
import shutil
import stat
import subprocess
import sys
import zipfile

import pytest

import ortintrospect
from support.building import example_library, link
from support.cache import cached
from support.cli import run_cli
from support.foreign import (
    ARM64,
    ENTRY,
    LOAD,
    MAC_X64,
    REEXPORT,
    WEAK,
    X86,
    archive,
    dll,
    dylib,
    fat,
    trie,
)

ITANIUM = "_Z17RegisterCustomOpsP17OrtSessionOptionsPK10OrtApiBase"
MSVC = "?RegisterCustomOps@@YAPEAUOrtStatus@@PEAUOrtSessionOptions@@PEBUOrtApiBase@@@Z"
PLUGIN = ["CreateEpFactories", "ReleaseEpFactory"]
EXTENSIONS = "onnxruntime-extensions==0.15.0"
JAVA_CLASS = b"\xca\xfe\xba\xbe\0\0\0\x34" + bytes(99)


def read(path, **options):
    return ortintrospect.verify(path, load=False, **options)


def rules(report):
    return [finding.rule for finding in report.findings]


def elf_for(machine):
    content = example_library().read_bytes()
    return content[:18] + machine.to_bytes(2, "little") + content[20:]


# The file, its one rule or None, and words of the report.
CASES = {
    "dll": (dll(imports=["KERNEL32.dll"]), None, "(Windows x86-64): it imports KERNEL32.dll"),
    "32-bit dll": (dll(machine=X86), None, "(Windows x86): it exports RegisterCustomOps"),
    "many exports": (dll([ENTRY, "Aé", *(f"A{n}" for n in range(8200))]), None, "it exports"),
    "not exported": (dll([]), "no-entry-point", "__declspec(dllexport)"),
    "msvc": (dll([MSVC], machine=ARM64), "no-entry-point", 'extern "C"'),
    "mingw": (dll([ITANIUM]), "no-entry-point", "C++-mangled"),
    "stdcall": (dll([f"_{ENTRY}@8"], machine=X86), "no-entry-point", ".def"),
    "runtime dll": (dll(imports=["ONNXRUNTIME.DLL"]), "links-onnxruntime", "loads only where"),
    "delay-loaded": (dll(delayed=["onnxruntime.dll"]), "links-onnxruntime", "onnxruntime.dll (lazy)"),
    "not the runtime": (dll(imports=["onnxruntime_providers_shared.dll"]), None, "providers_shared"),
    "forwarded": (dll([], forwards={ENTRY: "core.Go"}), None, "whether core.dll exports Go"),
    "managed": (dll([], managed=True), "not-a-library", ".NET"),
    "plugin": (dll(PLUGIN), None, "it exports CreateEpFactories"),
    "half a plugin": (dll(PLUGIN[:1]), "incomplete-plugin", "ReleaseEpFactory"),
    "truncated dll": (dll()[:600], "not-a-library", "truncated"),
    "dylib": (dylib(), None, "(macOS arm64): it exports RegisterCustomOps"),
    "mangled dylib": (dylib([ITANIUM]), "no-entry-point", "C++-mangled"),
    "weak": (dylib(links=[(WEAK, "@rpath/libonnxruntime.1.20.0.dylib")]), "links-onnxruntime", "(weak)"),
    "framework": (dylib(links=[(LOAD, "@rpath/onnxruntime.framework/onnxruntime")]), "links-onnxruntime", ""),
    "re-exported symbol": (dylib(links=[(LOAD, "libc.dylib")], tree=trie({ENTRY: 1})), None, "forwards"),
    "re-exported library": (dylib([], [(REEXPORT, "libcore.dylib")]), "no-entry-point", "may have it"),
    "one bad slice": (fat(dylib(), dylib([], machine=MAC_X64)), "no-entry-point", "(macOS x86-64): ops does"),
    "truncated slice": (fat(dylib(), dylib())[:-9], "not-a-library", "truncated"),
    "a trie with a loop": (dylib(tree=b"\0\1a\0\0"), "not-a-library", "damaged"),
    "program": (dylib(kind=2), "not-a-library", "executable"),
    "java class": (JAVA_CLASS, "not-a-library", "no ELF, PE or Mach-O header"),
    "empty": (b"", "not-a-library", "empty"),
    "foreign text": (dll(imports=["a\x1b[2J\n::b"]), None, "a\\x1b[2J\\n::b"),
}


@pytest.mark.parametrize("case", CASES)
def test_one_file(tmp_path, case):
    content, rule, words = CASES[case]
    (tmp_path / "ops").write_bytes(content)
    report = read(tmp_path / "ops")
    assert rules(report) == ([rule] if rule else [])
    assert words in str(report)
    assert "nothing ran" in report.not_checked[-1]


def test_elf_and_its_dependencies(tmp_path):
    core = link(tmp_path / "deep/libcore.so", f"void {ENTRY}() {{}}")
    front = link(tmp_path / "libfront.so", "", core, "-Wl,-rpath,$ORIGIN/deep")
    assert f"its dependency libcore.so exports {ENTRY}" in str(read(front))
    unlinked = link(tmp_path / "libops.so", "void OrtGetApiBase(); void Go() { OrtGetApiBase(); }")
    assert rules(read(unlinked, entry="Go")) == ["api-not-linked"]
    (tmp_path / "arm.so").write_bytes(elf_for(183))
    assert "(ELF aarch64): it exports" in str(read(tmp_path / "arm.so"))


HELPERS = {
    "Main.class": JAVA_CLASS,
    "lib/net8.0/Ops.dll": dll([], managed=True),
    "win/onnxruntime.dll": dll(["OrtGetApiBase"]),
    "win/ops_jni.dll": dll(["JNI_OnLoad", "_ZN4Lite17RegisterCustomOpsEv"], ["onnxruntime.dll"]),
    "mac/libops.dylib.dSYM/libops.dylib": dylib(kind=10),
    "__MACOSX/._libops.dylib": b"\0\5\26\7",
}
SOUND = {"win/ops.dll": dll(), "mac/libops.dylib": dylib(), "mac/libops.1.dylib": b"libops.dylib"}


@pytest.mark.parametrize(
    ("members", "rule"),
    [
        ({}, None),
        ({"win/ops.dll": dll()[:600]}, "not-a-library"),
        ({"win/ops.dll": b""}, "not-a-library"),
        ({"win/ops.dll": dll([])}, "no-entry-point"),
        ({"win/more.dll": dll([MSVC])}, "no-entry-point"),
        ({"win/more.dll": dll([], forwards={ENTRY: "ops.Absent"})}, "no-entry-point"),
        ({"win/ops.dll": dll(imports=["Part.dll"]), "win/part.dll": dll([MSVC])}, None),
    ],
)
def test_an_archive(tmp_path, members, rule):
    report = read(archive(tmp_path / "ops.nupkg", {**HELPERS, **SOUND, **members}))
    assert rules(report) == ([rule] if rule else [])
    assert all(next(iter(members)) in finding.subject for finding in report.findings)
    assert "taken for helpers: win/onnxruntime.dll, win/ops_jni.dll" in str(report)


def test_a_package_without_op_libraries_does_not_pass(tmp_path):
    assert rules(read(archive(tmp_path / "ops.jar", HELPERS))) == ["no-entry-point"]
    inner = archive(tmp_path / "ops.aar", SOUND).read_bytes()
    with pytest.raises(ortintrospect.InputError, match=r"android/ops\.aar"):
        read(archive(tmp_path / "ops.nupkg", {"android/ops.aar": inner}))


def test_a_folder_and_an_installed_package(tmp_path, monkeypatch):
    (tmp_path / "acme_ops").mkdir()
    (tmp_path / "acme_ops/ops.pyd").write_bytes(dll([MSVC]))
    monkeypatch.syspath_prepend(tmp_path)
    assert rules(read(tmp_path)) == rules(read("acme_ops")) == ["no-entry-point"]


def test_damage_is_a_finding_or_harmless(tmp_path):
    chance = random.Random(0)
    samples = dll(imports=["a.dll"], delayed=["b.dll"]), fat(dylib(links=[(LOAD, "a")])), elf_for(183)
    for sample in samples * 20:
        content = bytearray(sample)
        for _ in range(6):
            content[chance.randrange(4, min(len(content), 700))] = chance.choice([0, 0x7F, 0xFF])
        (tmp_path / "ops").write_bytes(content)
        assert set(rules(read(tmp_path / "ops"))) <= {"not-a-library", "no-entry-point"}


@pytest.mark.parametrize(
    "option",
    [{"run": True}, {"runtime": "1.17"}, {"against": "a.json"}, {"docs": "a.toml"}, {"imports": "a"}],
)
def test_what_needs_loading_is_refused(option):
    with pytest.raises(ortintrospect.InputError, match=f"cannot be combined with .*{next(iter(option))}="):
        read(example_library(), **option)


def test_a_manifest_is_refused(tmp_path):
    (tmp_path / "ops.json").write_text("{}")
    with pytest.raises(ortintrospect.InputError, match="is a manifest"):
        read(tmp_path / "ops.json")


def test_no_process_starts(tmp_path):
    code = """if True:
        import sys
        def refuse(event, _):
            assert event not in ("os.fork", "os.posix_spawn", "subprocess.Popen"), event
        sys.addaudithook(refuse)
        sys.modules["ortintrospect._native"] = None
        import ortintrospect
        assert ortintrospect.verify(sys.argv[1], load=False)"""
    subprocess.run([sys.executable, "-c", code, archive(tmp_path / "ops.jar", SOUND)], check=True)


def test_the_command_with_a_projects_settings(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.ortintrospect]\ndocs = "ops.toml"\nwaive = ["no-ops"]')
    done = run_cli("verify", "--no-load", archive(tmp_path / "ops.jar", SOUND), cwd=tmp_path)
    assert done.returncode == 0
    assert "ops.toml: a docs file" in done.stdout
    assert "unused-waiver" not in done.stdout


def test_scan_and_verify_name_what_they_skip(tmp_path):
    linux = {"x64/libops.so": example_library().read_bytes(), "s390x/libops.so": elf_for(22)}
    jar = archive(tmp_path / "ops.jar", {**HELPERS, **SOUND, **linux, "win/ops.dll": dll()[:600]})
    scanned, verified = run_cli("scan", jar, "--no-probe"), ortintrospect.verify(jar, probe=False)
    assert scanned.returncode == 0
    assert verified.ok
    for text in (scanned.stderr, str(verified)):
        for words in ("win/ops.dll (Windows, damaged)", "s390x/libops.so (ELF s390x)", "--no-load"):
            assert words in text
        assert "net8.0" not in text


@pytest.mark.parametrize("name", ["ops.dll", "ops.jar"])
def test_only_foreign_libraries_point_to_the_flag(tmp_path, name):
    (tmp_path / "ops.dll").write_bytes(dll())
    archive(tmp_path / "ops.jar", SOUND)
    with pytest.raises(ortintrospect.Error, match="--no-load"):
        ortintrospect.scan(tmp_path / name)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("platform", "expected"),
    [("win_amd64", ["Windows x86-64"]), ("macosx_11_0_universal2", ["macOS x86-64", "macOS arm64"])],
)
def test_real_wheels(platform, expected):
    def download(folder):
        options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.11", f"--dest={folder}"]
        command = [sys.executable, "-m", "pip", "download", *options, f"--platform={platform}", EXTENSIONS]
        subprocess.run(command, check=True)

    report = read(next(cached(f"wheels/{EXTENSIONS}-{platform}", download).glob("*.whl")))
    assert not report.findings
    assert all(f"({name}): it exports {ENTRY}" in str(report) for name in expected)


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["x86_64-w64-mingw32-g++", "aarch64-linux-gnu-g++"])
def test_cross_compiled(tmp_path, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    for linkage, expected in (('extern "C"', []), ("", ["no-entry-point"])):
        command = [compiler, "-shared", "-xc++", "-", "-o", tmp_path / "ops.bin"]
        subprocess.run(command, input=f"{linkage} void {ENTRY}() {{}}", text=True, check=True)
        assert rules(read(tmp_path / "ops.bin")) == expected


def versioned(tmp_path, symbol):
    (tmp_path / "versions.map").write_text(f"V1 {{ global: {ENTRY}; local: *; }};")
    code = f'void* entry() {{ return 0; }} __asm__(".symver entry, {symbol}");'
    return link(tmp_path / "libops.so", code, f"-Wl,--version-script={tmp_path / 'versions.map'}")


@pytest.mark.parametrize("load", [False, True])
def test_an_entry_point_with_a_hidden_version(tmp_path, load):
    path = versioned(tmp_path, f"{ENTRY}@V1")
    assert not hasattr(ctypes.CDLL(str(path)), ENTRY)
    for target in (path, tmp_path):
        (finding,) = ortintrospect.verify(target, load=load).findings
        assert (finding.rule, finding.severity) == ("no-entry-point", "error")
        assert f"{ENTRY}@@VERSION" in finding.remedy and "It exports" not in finding.remedy


def test_an_entry_point_with_a_default_version(tmp_path):
    assert rules(read(versioned(tmp_path, f"{ENTRY}@@V1"))) == []


def test_an_entry_point_that_is_a_variable(tmp_path):
    (finding,) = read(link(tmp_path / "libops.so", f"static void f() {{}} void (*{ENTRY})() = f;")).findings
    assert finding.rule == "no-entry-point" and "is a variable" in finding.message


@pytest.mark.parametrize("load", [False, True])
def test_a_library_that_dlopen_refuses(tmp_path, load):
    closed = link(tmp_path / "libclosed.so", f"void {ENTRY}() {{}}", "-Wl,-z,nodlopen")
    for path in (closed, link(tmp_path / "libops.so", f"void {ENTRY}() {{}}", closed, "-Wl,-rpath,$ORIGIN")):
        (finding,) = ortintrospect.verify(path, load=load).findings
        assert (finding.rule, finding.severity) == ("not-a-library", "error")
        assert "libclosed.so" in finding.message and "-z nodlopen" in finding.remedy


@pytest.mark.parametrize(
    ("size", "model", "opens"),
    [(8, "initial-exec", True), (1 << 16, "initial-exec", False), (1 << 16, "global-dynamic", True)],
)
def test_thread_local_storage_that_dlopen_has_no_room_for(tmp_path, size, model, opens):
    code = f"__thread char state[{size}]; char* {ENTRY}() {{ return state; }}"
    path = link(tmp_path / "libops.so", code, f"-ftls-model={model}")
    opening = subprocess.run(
        [sys.executable, "-c", f"import ctypes; ctypes.CDLL({str(path)!r})"], capture_output=True
    )
    assert (opening.returncode == 0) == opens
    assert rules(read(path)) == ([] if opens else ["not-a-library"])


def symbolic_link(name):
    entry = zipfile.ZipInfo(name)
    entry.create_system, entry.external_attr = 3, (stat.S_IFLNK | 0o755) << 16
    return entry


@pytest.mark.parametrize("name", ["ops.zip", "ops.whl"])
@pytest.mark.parametrize("entry", [symbolic_link, str])
def test_a_framework_with_its_links(tmp_path, name, entry):
    members = {
        "Ops.framework/Versions/A/Ops": dylib(),
        entry("Ops.framework/Versions/Current"): b"A",
        entry("Ops.framework/Ops"): b"Versions/Current/Ops",
    }
    report = read(archive(tmp_path / name, members))
    assert rules(report) == [] and str(report).count("it exports") == 1


def test_a_dependency_behind_links_in_an_archive(tmp_path):
    core = link(tmp_path / "libcore.so.1", "")
    members = {
        "libops.so": link(tmp_path / "libops.so", "", core, "-Wl,-rpath,$ORIGIN", ops=True).read_bytes(),
        symbolic_link("libcore.so.1"): b"libcore.so.1.2",
        symbolic_link("libcore.so.1.2"): b"real/libcore.so.1.2.3",
        "real/libcore.so.1.2.3": core.read_bytes(),
    }
    assert "Foo" in ortintrospect.scan(archive(tmp_path / "ops.zip", members), probe=False)


def test_no_link_leads_out_of_an_archive(tmp_path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "libmore.so").write_bytes(dll([MSVC]))
    members = {
        "ops.dll": dll(),
        symbolic_link("libabsolute.so"): bytes(outside / "libmore.so"),
        symbolic_link("librelative.so"): b"../" * 30 + bytes(outside / "libmore.so"),
        symbolic_link("libloop.so"): b"libloop.so",
        symbolic_link("out"): b"../" * 30 + bytes(outside),
        "out/escaped": b"x",
    }
    assert rules(read(archive(tmp_path / "ops.zip", members))) == []
    assert [file.name for file in outside.iterdir()] == ["libmore.so"]
