"""What a binary demands of a machine, the findings on how it was built, and platform tags."""

import ctypes
import json
import platform
import re
import shutil
import struct
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

import ortintrospect
from ortintrospect._binary import read_demands
from support import foreign, kernels, real, scans
from support.building import build, example_library, link
from support.cli import run_cli
from support.rules import rule_ids

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the flags are x86-64's")
CALLS_POW = "double pow(double, double); double power(double x) { return pow(x, x); }"
OLD_TAG = "manylinux_2_17_x86_64"


def square(*flags):
    return build("square.c", flags=["-O3", *flags, "-lm"])


def read(target, **options):
    return ortintrospect.verify(target, load=False, **options)


def found(report):
    return [(each.rule, each.severity) for each in report.findings]


def in_archive(path, members):
    return foreign.archive(path, {name: Path(file).read_bytes() for name, file in members.items()})


@pytest.mark.parametrize(
    ("flags", "finding", "fix"),
    [
        (["-Wl,-z,execstack"], ("executable-stack", "warning"), "noexecstack"),
        (
            ["-march=skylake-avx512", "-mprefer-vector-width=512"],
            ("rare-instruction-set", "warning"),
            "-march",
        ),
        (["-mfma4"], ("rare-instruction-set", "warning"), "-march"),
        (["-Wl,-rpath,/opt/build/lib"], ("absolute-run-path", "note"), "$ORIGIN"),
    ],
)
def test_a_flag_that_breaks_other_machines_is_named(flags, finding, fix):
    report = read(square(*flags))
    assert found(report) == [finding] and fix in report.findings[0].remedy


@pytest.mark.parametrize(
    ("flags", "sets", "asks"),
    [
        ([], (), False),
        (["-Wl,-rpath,$ORIGIN/lib", "-s"], (), False),
        (["-mavx2", "-mfma", "-s"], ("AVX", "FMA"), False),
        (["-DCHOOSES", "-s"], (), True),
    ],
)
def test_common_instructions_and_a_choice_at_run_time_are_sound(flags, sets, asks):
    demands = read_demands(str(square(*flags)))
    assert set(sets) <= set(demands.instruction_sets) <= {*sets, "AVX2"} and demands.asks_processor == asks
    assert found(read(square(*flags))) == []


@pytest.mark.parametrize("flags", [["-ffast-math"], ["-ffast-math", "-s"], ["-fno-math-errno"]])
def test_flush_to_zero_is_found_where_loading_turns_it_on(flags, tmp_path):
    code = "import ctypes, sys; ctypes.CDLL(sys.argv[1]); print(float('1e-310') * float(1) == 0)"
    flushes = subprocess.check_output([sys.executable, "-c", code, square(*flags)], text=True) == "True\n"
    assert found(read(square(*flags))) == [("flushes-to-zero", "warning")] * flushes
    shutil.copy(square(*flags), tmp_path / "libhelp.so")
    ops = link(tmp_path / "libops.so", "", f"-L{tmp_path}", "-lhelp", "-Wl,-rpath,$ORIGIN", ops=True)
    assert found(read(ops)) == [("flushes-to-zero", "warning")] * flushes


def test_a_scan_and_a_manifest_state_the_floors(tmp_path):
    listed = subprocess.check_output(["readelf", "-V", example_library()], text=True)
    newest = max(re.findall(r"GLIBC_([\d.]+)", listed), key=lambda each: list(map(int, each.split("."))))
    assert scans.scan(example_library()).demands.floors["GLIBC"] == newest
    assert f"It needs Linux x86-64, GLIBC_{newest}" in run_cli("scan", example_library()).stdout
    quick = ortintrospect.scan(example_library(), probe=False)
    ortintrospect.save_manifest(quick, tmp_path / "ops.json")
    (stored,) = ortintrospect.load_manifest(tmp_path / "ops.json")
    assert quick.demands is None and stored.demands == scans.scan(example_library()).demands
    assert not ortintrospect.verify(stored, platform="manylinux_2_28_aarch64").ok
    with pytest.raises(ortintrospect.InputError, match="does not say what"):
        ortintrospect.verify(replace(stored, demands=None), platform=OLD_TAG)


def test_a_floor_above_the_tag_names_its_symbol(tmp_path):
    library = square("-DCALLS_POW")
    (finding,) = read(library, platform="manylinux_2_28_x86_64").findings
    assert finding.rule == "wrong-platform" and "GLIBC_2.29 (for pow)" in finding.message
    assert read(library, platform="manylinux_2_29_x86_64").ok and read(library).ok
    assert "ONNX Runtime's wheels need only GLIBC_2.28" in str(read(library))
    for tag in ("manylinux_2_34_aarch64", "musllinux_1_2_x86_64", "android_24_x86_64", "win_amd64"):
        assert ("wrong-platform", "error") in found(read(library, platform=tag))


def test_a_wheel_is_held_to_its_tag_with_what_it_bundles(tmp_path):
    helper = link(tmp_path / "libhelp.so", CALLS_POW, "-lm")
    code = "void* RegisterCustomOps(void) { return 0; }"
    ops = link(tmp_path / "libops.so", code, helper, "-Wl,-rpath,$ORIGIN/../a.libs:/opt/build")
    members = {"a/libops.so": ops, "a.libs/libhelp.so": helper}
    wheel = in_archive(tmp_path / f"a-1-py3-none-{OLD_TAG}.whl", members)
    for report in (read(wheel), ortintrospect.verify(wheel, waive="no-ops", probe=False)):
        assert sorted(found(report)) == [("absolute-run-path", "warning"), ("wrong-platform", "error")]
        assert "Its dependency libhelp.so needs GLIBC_2.29" in str(report)
    assert read(wheel, platform="manylinux_2_34_x86_64").ok
    assert read(in_archive(tmp_path / "a-1-py3-none-any.whl", members)).ok


def test_a_dependency_counts_only_where_the_loader_looks(tmp_path):
    helper = link(tmp_path / "libhelp.so", CALLS_POW, "-lm")
    code = "void* RegisterCustomOps(void) { return 0; }"

    def wheel(tag, *flags):
        ops = link(tmp_path / "libops.so", code, helper, "-nostdlib", *flags)
        return in_archive(tmp_path / f"a-1-py3-none-{tag}.whl", {"a/libops.so": ops, "a/libhelp.so": helper})

    assert "whether a machine has libhelp.so" in str(read(wheel("manylinux_2_34_x86_64")))
    report = read(wheel("musllinux_1_2_x86_64", "-Wl,-rpath,$ORIGIN"))
    assert not report.ok and "Its dependency libhelp.so is built for Linux" in str(report)


def test_a_dependency_that_is_linked_by_its_path_does_not_come_with_a_wheel(tmp_path):
    helper = link(tmp_path / "libhelp.so", "", f"-Wl,-soname,{tmp_path}/libhelp.so")
    ops = link(tmp_path / "libops.so", "", helper, "-Wl,-rpath,$ORIGIN", ops=True)
    report = read(in_archive(tmp_path / "a-1-py3-none-manylinux_2_36_x86_64.whl", {"a/libops.so": ops}))
    assert found(report) == [("absolute-run-path", "warning")] and "soname" in report.findings[0].remedy
    assert f"whether a machine has {helper}" in str(report)
    helper.unlink()
    with pytest.raises(ortintrospect.MissingDependencyError, match="linked by that very path"):
        ortintrospect.scan(ops)
    for name, findings in {"/opt/homebrew/lib/libomp.dylib": 1, "/usr/lib/libc++.1.dylib": 0}.items():
        (path := tmp_path / "libops.dylib").write_bytes(foreign.dylib(links=[(0xC, name)]))
        assert found(read(path)) == [("absolute-run-path", "note")] * findings


def test_the_cpuid_of_a_static_libstdcxx_is_no_choice_at_run_time(tmp_path):
    device = "-Wl,-u,_ZNSt13random_device9_M_getvalEv", "-l:libstdc++.a"
    path = square("-march=skylake-avx512", "-mprefer-vector-width=512", *device)
    assert "cpuid" in subprocess.check_output(["objdump", "-d", path], text=True)
    assert found(read(path)) == [("rare-instruction-set", "warning")]
    assert found(read(square("-DCHOOSES", *device))) == []


def test_each_of_several_tags_counts():
    tags = ("--platform", "win_amd64", "--platform", "linux_x86_64")
    assert run_cli("verify", "--no-load", square(), *tags).returncode == 1


def test_an_aar_is_held_to_its_folders(tmp_path):
    def bare(page):
        return build("square.c", flags=["-nostdlib", f"-Wl,-z,max-page-size={page}"])

    def findings(folder, library, **options):
        return found(read(in_archive(tmp_path / "ops.aar", {f"jni/{folder}/libops.so": library}), **options))

    assert findings("x86_64", bare(16384)) == []
    assert findings("x86_64", bare(4096)) == [("android-page-size", "warning")]
    assert findings("arm64-v8a", bare(16384)) == [("wrong-platform", "error")]
    assert findings("arm64-v8a", bare(16384), platform="android_24_x86_64") == [("wrong-platform", "error")]
    assert ("wrong-platform", "error") in findings("x86_64", square("-DCALLS_POW"))  # It links glibc.
    assert found(read(bare(4096))) == []
    prefab = {"prefab/modules/ops/libs/android.arm64-v8a/libops.so": bare(16384)}
    assert found(read(in_archive(tmp_path / "prefab.aar", prefab))) == [("wrong-platform", "error")]


def test_a_tag_needs_only_its_own_build_in_an_archive_of_several(tmp_path):
    members = {"linux/libops.so": square().read_bytes(), "windows/ops.dll": foreign.dll()}
    jar = foreign.archive(tmp_path / "ops.jar", members)
    assert read(jar, platform="win_amd64").ok and not read(jar, platform="win_arm64").ok
    (debug := tmp_path / "debug.dll").write_bytes(foreign.dll(imports=["MSVCP140D.dll"]))
    assert "only Visual Studio installs" in read(debug, platform="win_amd64").findings[0].message


def test_each_slice_is_held_to_a_macos_tag(tmp_path):
    data = bytearray(foreign.dylib())
    struct.pack_into("<I", data, 44, 13 << 16 | 3 << 8)  # minos
    (path := tmp_path / "libops.dylib").write_bytes(data)
    assert "macOS 13.3" in str(read(path)) and read(path, platform="macosx_14_0_arm64").ok
    assert "-mmacosx-version-min=11.0" in read(path, platform="macosx_11_0_arm64").findings[0].remedy
    report = read(path, platform="macosx_14_0_universal2")
    assert "the x86-64 half of" in report.findings[0].message and "suits the arm64 half" in str(report)


def test_the_simulator_on_arm_starts_at_ios_14(tmp_path):
    data = bytearray(foreign.dylib())
    struct.pack_into("<II", data, 40, 7, 14 << 16)  # platform and minos
    (path := tmp_path / "libops.dylib").write_bytes(data)
    assert "it suits" in str(report := read(path, platform="ios_13_0_arm64_iphonesimulator")) and report.ok


@pytest.mark.parametrize("tag", ["manylinux_2_28", "manylinux_9_9_x86_64", "linux_vax", "any", "", 228])
def test_an_unknown_tag_lists_the_known_ones(tag):
    with pytest.raises(ortintrospect.InputError, match=r"(?s)manylinux_2_28.*win_amd64"):
        read(square(), platform=tag)


def test_a_dependency_of_another_architecture_is_there_and_useless(tmp_path):
    extra = link(tmp_path / "libextra.so", "int extra(void) { return 1; }")
    ops = link(tmp_path / "libops.so", "", extra, "-Wl,-rpath,$ORIGIN", ops=True)
    assert found(read(ops)) == []
    with open(extra, "r+b") as file:
        file.seek(18)
        file.write(b"\xb7\0")  # e_machine
    for report in (read(ops), ortintrospect.verify(ops)):
        assert found(report) == [("foreign-dependency", "error")] and "aarch64" in str(report)
    with pytest.raises(ortintrospect.MissingDependencyError, match="another architecture: aarch64"):
        ortintrospect.scan(ops)


def test_a_library_for_a_newer_glibc_is_sound(tmp_path):
    def hashed(name):
        elf_hash = 0
        for byte in name:
            elf_hash = (elf_hash << 4) + byte
            elf_hash = (elf_hash ^ (elf_hash & 0xF0000000) >> 24) & 0x0FFFFFFF
        return struct.pack("<I", elf_hash)

    old, new = b"GLIBC_2.29", b"GLIBC_2.99"
    data = square("-DCALLS_POW").read_bytes().replace(old, new).replace(hashed(old), hashed(new))
    (path := tmp_path / "libfuture.so").write_bytes(data)
    with pytest.raises(OSError, match=r"GLIBC_2\.99"):
        ctypes.CDLL(path)
    assert found(ortintrospect.verify(path)) == [("system-too-old", "error")]
    assert found(read(path)) == [] and "GLIBC_2.99 (for pow)" in str(read(path))


@pytest.mark.slow
@pytest.mark.skipif(" xop " in Path("/proc/cpuinfo").read_text(), reason="this processor has XOP")
def test_sigill_names_the_instruction_set_unless_it_is_a_trap():
    report = ortintrospect.verify(kernels.path("illegal.cc"), run=True)
    by_op = {each.op: each for each in report.findings if each.rule == "kernel-crashes"}
    assert "this processor lacks XOP" in by_op["cases::UsesXop"].message
    assert "-march" in by_op["cases::UsesXop"].remedy and "lacks" not in by_op["cases::Traps"].message


def test_real_wheels_suit_their_tags():
    for requirement in ("mmdeploy==1.3.1", "onnx-extended==0.5.0"):
        wheel = real.wheel(requirement)
        report = read(real.unpacked(requirement), platform=wheel.stem.rpartition("-")[2])
        assert not {each.rule for each in report.findings} & rule_ids("verify, for other machines")
        assert "it suits manylinux" in str(report)
    assert read_demands(str(real.library("onnx-extended"))).instruction_sets == ("AVX", "AVX2")
    plugin = real.unpacked("mmdeploy==1.3.1") / "mmdeploy/lib/libmmdeploy_tensorrt_ops.so"
    assert read_demands(str(plugin)).cuda_cubins[-4:] == ("75", "80", "86", "87")


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_cuda_architectures_are_those_that_nvcc_was_given(tmp_path):
    (source := tmp_path / "kernel.cu").write_text("__global__ void nothing() {}")
    targets = ["-gencode=arch=compute_80,code=[sm_80,compute_80]", "-gencode=arch=compute_90a,code=sm_90a"]
    subprocess.run(["nvcc", "-c", "-Xcompiler=-fPIC", *targets, source], cwd=tmp_path, check=True)
    # This step adds an empty cubin, for nvcc's default architecture.
    subprocess.run(["nvcc", "-shared", "kernel.o", "-o", "k.so"], cwd=tmp_path, check=True)
    demands = read_demands(str(tmp_path / "k.so"))
    assert (demands.cuda_cubins, demands.cuda_ptx) == (("80", "90a"), ("80",))


BASE = {
    "system": "Linux",
    "architecture": "x86-64",
    "floors": {"GLIBC": "2.17"},
    "instruction_sets": [],
    "cuda_cubins": ["70", "80", "86"],
    "cuda_ptx": ["86"],
}


@pytest.mark.parametrize(
    ("change", "findings"),
    [
        ({"floors": {"GLIBC": "2.5"}, "cuda_cubins": ["60", "70", "80", "86"]}, []),
        ({"floors": {"GLIBC": "2.28"}}, [("demands-raised", "note")]),
        ({"floors": {"GLIBC": "2.17", "GLIBCXX": "3.4.29"}}, [("demands-raised", "warning")]),
        ({"instruction_sets": ["AVX2"]}, [("demands-raised", "warning")]),
        ({"instruction_sets": None}, []),
        ({"cuda_cubins": ["80", "86"]}, [("cuda-architecture-removed", "error")]),
        ({"cuda_ptx": []}, [("cuda-architecture-removed", "error")]),
        ({"cuda_ptx": ["86a"]}, [("cuda-architecture-removed", "error")]),
        ({"cuda_cubins": ["70", "80"]}, [("cuda-architecture-removed", "warning")]),
        ({"architecture": "aarch64", "floors": {"GLIBC": "2.34"}}, []),
        (None, []),
    ],
)
def test_diff_grades_what_a_build_newly_demands(tmp_path, change, findings):
    def manifest(name, demands):
        library = {"name": "libops.so", "ops": [], **({"demands": demands} if demands else {})}
        (tmp_path / name).write_text(json.dumps({"format": 1, "libraries": [library]}))
        return tmp_path / name

    old, new = manifest("old.json", BASE), manifest("new.json", change and BASE | change)
    assert found(ortintrospect.diff(old, new)) == findings
    assert found(ortintrospect.diff(manifest("older.json", None), new)) == []


@pytest.mark.parametrize(("old", "new", "is_lost"), [("100", "100a", True), ("90", "90a", False)])
def test_a_target_for_one_gpu_may_leave_out_its_sibling(old, new, is_lost):
    def library(target):
        demands = replace(scans.scan(example_library()).demands, cuda_cubins=(target,))
        return replace(scans.scan(example_library()), demands=demands)

    report = ortintrospect.diff(library(old), library(new), static=True)
    assert found(report) == [("cuda-architecture-removed", "error")] * is_lost


def test_a_contract_sees_a_floor_rise(tmp_path):
    ortintrospect.save_manifest(scans.scan(example_library()), contract := tmp_path / "contract.json")
    report = ortintrospect.verify(link(tmp_path / "libcustom.so", CALLS_POW, "-lm", ops=True), contract)
    assert found(report) == [("demands-raised", "warning")] and "GLIBC_2.29" in report.findings[0].message
    contract.write_text(contract.read_text().replace('"GLIBC": "', '"GLIBC": "v'))
    with pytest.raises(ortintrospect.ManifestError, match="demands"):
        ortintrospect.load_manifest(contract)


@pytest.mark.parametrize("change", [{"cuda_cubins": ["sm_86"]}, {"cuda_ptx": [""]}])
def test_a_manifest_with_a_misspelt_cuda_architecture_is_refused(tmp_path, change):
    library = {"name": "libops.so", "ops": [], "demands": BASE | change}
    (path := tmp_path / "ops.json").write_text(json.dumps({"format": 1, "libraries": [library]}))
    with pytest.raises(ortintrospect.ManifestError, match='not an architecture, like "86"'):
        ortintrospect.diff(path, path)
