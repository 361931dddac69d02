"""Libraries that take more from their host than an API table, or leave registering to another library."""

import shutil
import sys
import zipfile

import pytest

import ortintrospect
from support import headers
from support.building import build, example_library, link
from support.cli import run_cli

ENTRY = """
#include <dlfcn.h>
#include <onnxruntime_c_api.h>
OrtStatus* RegisterCustomOps(OrtSessionOptions* options, const OrtApiBase* base) {
  const OrtApi* api = base->GetApi(14);
  void* handle;
  BODY
}
"""


def with_entry(path, body):
    return link(path, ENTRY.replace("BODY", body), f"-I{headers.include_dir()}")


def found(report):
    return [(finding.rule, finding.severity) for finding in report.findings]


def names(target):
    scans = ortintrospect.scan_all(target, probe=False)
    assert not scans.failures
    return {library.name: [op.name for op in library.ops] for library in scans}


@pytest.mark.runtime
def test_a_library_that_lacks_ort_api_manual_init(monkeypatch):
    path = build("entry.cc", "LINKED")
    report = ortintrospect.verify(path, probe=False)
    assert found(report) == [("api-not-linked", "error")] and "agrees" in report.text()
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    (finding,) = ortintrospect.verify(path, probe=False).findings
    assert finding.severity == "error" and "ORT_API_MANUAL_INIT" in finding.message


def test_only_a_need_of_ort_get_api_base_counts(tmp_path):
    call = "void* OrtGetApiBase(void) {}; void* use(void) {{ return OrtGetApiBase(); }}"
    helper = link(tmp_path / "libhelper.so", call.format(""))
    through = link(tmp_path / "libthrough.so", "", helper, f"-Wl,-rpath,{tmp_path}", ops=True)
    weak = link(tmp_path / "libweak.so", call.format("__attribute__((weak))"), ops=True)
    assert ortintrospect.scan(through, probe=False).unlinked == ("libhelper.so",)
    assert ortintrospect.scan(weak, probe=False).unlinked == ()


@pytest.mark.slow
@pytest.mark.runtime
def test_ops_that_depend_on_the_builds_providers():
    usual = build("entry.cc", 'NEEDS_PROVIDER="AzureExecutionProvider"')
    report = ortintrospect.verify(usual)
    assert found(report) == [("ops-depend-on-build", "note")]
    assert "may get other ops" in run_cli("scan", usual, "--no-probe").stderr
    report = ortintrospect.verify(build("entry.cc", 'NEEDS_PROVIDER="CUDAExecutionProvider"'))
    assert found(report) == [("incomplete-scan", "warning")]


@pytest.mark.slow
@pytest.mark.runtime
def test_ort_has_the_last_word_on_no_ops(tmp_path):
    body = f"""OrtRunOptions* run;
        if (api->CreateRunOptions(&run)) return NULL;
        return api->RegisterCustomOpsLibrary_V2(options, "{example_library()}");"""
    report = ortintrospect.verify(with_entry(tmp_path / "libshy.so", body), probe=False)
    assert report.ok and "adds a domain" in report.text()
    empty = with_entry(tmp_path / "libempty.so", "return NULL;")
    assert found(ortintrospect.verify(empty, probe=False)) == [("no-ops", "error")]


@pytest.mark.parametrize(
    "body",
    [
        "return api->RegisterCustomOpsLibrary_V2(options, INNER);",
        pytest.param(
            "return api->RegisterCustomOpsLibrary(options, INNER, &handle);", marks=pytest.mark.slow
        ),
        pytest.param(
            """dlopen(INNER, RTLD_NOW | RTLD_GLOBAL);
            return api->RegisterCustomOpsUsingFunction(options, "RegisterCustomOps");""",
            marks=pytest.mark.slow,
        ),
    ],
    ids=["V2", "with a handle", "by function"],
)
@pytest.mark.runtime
def test_an_entry_point_that_registers_another_library(tmp_path, body):
    library = ortintrospect.scan(
        with_entry(tmp_path / "libouter.so", body.replace("INNER", f'"{example_library()}"'))
    )
    assert library["Foo"].attributes["alpha"].default == 0.5
    report = ortintrospect.verify(library)
    assert not report.findings and any("a node for 1 of 1" in line for line in report.checked)


def test_the_other_library_is_missing(tmp_path):
    path = with_entry(
        tmp_path / "libouter.so", 'return api->RegisterCustomOpsLibrary_V2(options, "gone.so");'
    )
    with pytest.raises(ortintrospect.errors.RegistrationError, match=r"gone\.so: cannot open"):
        ortintrospect.scan(path)


@pytest.mark.slow
def test_an_entry_point_in_a_dependency(tmp_path):
    inner = link(tmp_path / "deps/libinner.so", "", ops=True)
    front = link(tmp_path / "ops/libfront.so", "", inner, "-Wl,-rpath,$ORIGIN/../deps")
    assert not ortintrospect.verify(front).findings
    assert names(front) == names(front.parent) == {"libfront.so": ["Foo"]}
    assert names(tmp_path) == {"libinner.so": ["Foo"]}  # once

    link(inner, "int of_the_front(void); int use(void) { return of_the_front(); }", ops=True)
    link(front, "int of_the_front(void) { return 1; }", inner, "-Wl,-rpath,$ORIGIN/../deps")
    with zipfile.ZipFile(wheel := tmp_path / "ops-1-py3-none-any.whl", "w") as archive:
        for file in (inner, front):
            archive.write(file, file.relative_to(tmp_path))
    assert names(tmp_path) == {"libfront.so": ["Foo"]}
    shutil.rmtree(inner.parent)
    assert names(wheel) == {"libfront.so": ["Foo"]}
