"""`scan` on libraries of each style, sound and faulty."""

import dataclasses
import pickle
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ortintrospect
from ortintrospect import Parameter, scan
from ortintrospect.schema import Variadic
from support import cases, real, scans
from support.building import build, example_library
from support.cli import run_cli
from support.scripted import domain, make, op, step

CUDA = "CUDAExecutionProvider"


def test_all_that_a_struct_offers():
    terms = {"version": 18, "arity": (2, 3), "homogeneous": (1, 0), "inplace": "near", "alias": "far"}
    more = {"provider": CUDA, "quirk": "cpu_input", "opsets": (3, 5), "null": "CreateKernel", "shape": True}
    library = scan(make(domain(op("int64? any... -> float any...", **terms, **more))), probe=False)
    (found,) = library.ops
    assert found.inputs == (
        Parameter("Input0", ("tensor(int64)",), "optional"),
        Parameter("Input1", ("any",), "variadic", 2, True),
    )
    (kernel,) = found.kernels
    assert (found.since_version, kernel.opsets, kernel.provider, kernel.struct_version) == (
        3,
        "3..5",
        CUDA,
        18,
    )
    assert (kernel.variadic_output, kernel.input_memory) == (Variadic(3, False), ("cpu-input",) * 2)
    assert (kernel.may_inplace, kernel.aliases) == (((0, 0),), ((5, 0),))
    assert "CreateKernelV2" in kernel.callbacks and "CreateKernel" not in kernel.callbacks
    assert found.has_shape_function and not found.attributes_complete
    assert library.api_versions == (17,)
    assert library.api_calls == ("AddCustomOpDomain", "CreateCustomOpDomain", "CustomOpDomain_Add")


def test_a_short_struct_is_not_read_past_its_end():
    words = {1: 10, 7: 10, 8: 12, 13: 13, 15: 17, 16: 19, 17: 22}  # in the struct, by its version
    ops = (
        op("float? -> float", f"V{version}", version=version, guard=size, attributes=[("n", "int", 4)])
        for version, size in words.items()
    )
    library = scan(make(domain(*ops)))
    for version in words:
        assert library[f"V{version}"].inputs[0].option == ("optional" if version >= 8 else "single")
        assert library[f"V{version}"].attributes["n"].default == 4


def test_custom_op_base():
    assert str(scans.scan(example_library())["Foo"]) == "my.domain::Foo(float) -> float {alpha: float = 0.5}"


def test_lite_ops_and_merged_overloads():
    library = scans.scanned("lite.cc")
    assert library["Twice"].signature == "(float|double?, int64?) -> float|double?"  # all are optional
    assert [kernel.inputs[0] for kernel in library["Twice"].kernels] == ["tensor(float)", "tensor(double)"]
    assert (library["Pad"].since_version, library["Pad"].attributes["width"].required) == (2, True)
    assert library["Pad"].infer_shapes([["n", 3]], width=2)[0].shape == ("n", 5)


def test_a_library_linked_to_onnxruntime_talks_to_us():
    runtime = next(real.library("mmdeploy").parent.glob("libonnxruntime.so.1*"))
    library = scan(build("entry.cc", "LINKED", flags=[runtime, f"-Wl,-rpath,{runtime.parent}"]))
    assert library["Op0"].attributes["gain"].default == 1.5
    assert any(name.startswith("libonnxruntime") for name in library.dependencies)


def test_a_library_newer_than_us_lists():
    assert scan(cases.library("api_99"), probe=False).api_versions == (17, 99)


def test_another_entry_point():
    assert "Foo" in scan(cases.library("other_entry"), entry="RegisterMyOps", probe=False)


def test_results_are_frozen_picklable_and_found_by_name():
    library = scans.scan(cases.library("two_domains"))
    assert pickle.loads(pickle.dumps(library)) == library and hash(library) == hash(scan(library.path))
    with pytest.raises(dataclasses.FrozenInstanceError):
        library.ops[0].name = "Bar"
    assert library.domains == ("test.ops", "test.more") and library["test.more::Foo"] is library.ops[1]
    for name, said in (("Foo", "several domains"), ("test.ops::foo", "Did you mean test.ops::Foo")):
        with pytest.raises(ortintrospect.UnknownOpError, match=said):
            library[name]


def test_a_rebuilt_file_and_a_bare_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("Old", "New"):
        shutil.copy(make(domain(op(name=name))), "libc.so.6")  # not the system's
        assert scan("libc.so.6", probe=False).ops[0].name == name


def test_scans_from_several_threads():
    paths = [make(domain(op(name=f"Op{number}"))) for number in range(16)]
    with ThreadPoolExecutor(16) as pool:
        assert [library.ops[0].name for library in pool.map(scan, paths)] == [f"Op{n}" for n in range(16)]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="onnxruntime-extensions has no wheel to import")
def test_imports(tmp_path):
    (tmp_path / "my_ops.py").write_text(
        "from onnxruntime_extensions import PyCustomOpDef as P, onnx_op\n"
        "onnx_op(op_type='Mine', inputs=[P.dt_float], outputs=[P.dt_int64], attrs={'k': P.dt_int64})(print)\n"
    )
    done = run_cli("scan", "onnxruntime-extensions", "--import", "my_ops", "--op", "Mine", cwd=tmp_path)
    assert done.stdout.startswith("ai.onnx.contrib::Mine(float) -> int64")
    assert "\n  k  " in done.stdout
    with pytest.raises(ortintrospect.InputError, match="Cannot import no_such_module"):
        scan(cases.library("plain"), imports="no_such_module")


@pytest.mark.parametrize(
    ("name", "error", "said"),
    [
        ("error_status", "RegistrationError", "no licence found"),
        ("crash", "CrashError", "SIGSEGV while registering its ops"),
        ("abort", "CrashError", "SIGABRT"),
        ("exit_0", "CrashError", r"exit\(0\)"),
        ("endless_loop", "WorkerTimeoutError", "within 1 seconds while registering"),
        ("null_op", "BrokenOpError", "op 1 of the domain 'test.ops': the op pointer is null"),
        ("null_name", "BrokenOpError", "GetName returns null"),
        ("null_GetInputType", "BrokenOpError", "test.ops::Foo: GetInputType is null"),
        ("op_on_stack", "BrokenOpError", "local variable"),
        ("op_freed", "BrokenOpError", "freed"),
        ("domain_released", "BrokenOpError", "released"),
        ("absurd_inputs", "BrokenOpError", "limit is 1024"),
    ],
)
def test_a_faulty_library_gets_a_typed_error_with_a_remedy(name, error, said):
    with pytest.raises(getattr(ortintrospect, error), match=said) as caught:
        scan(cases.library(name), timeout=1 if name == "endless_loop" else None)
    assert caught.value.remedy
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_crash_names_the_op_and_keeps_what_was_printed():
    with pytest.raises(ortintrospect.CrashError, match="last words") as caught:
        scan(make(step("print", "last words") + domain(op(quirk="type_crashes"))))
    assert (caught.value.how, caught.value.op) == ("SIGSEGV", "test.ops::Foo")


def test_an_exception(monkeypatch):
    monkeypatch.setenv("DOES", "throw")
    with pytest.raises(ortintrospect.RegistrationError, match="threw an exception: no licence"):
        scan(build("entry.cc"))


def test_a_call_that_we_do_not_answer_is_owned_up_to(monkeypatch):
    monkeypatch.setenv("DOES", "unanswered")
    assert (
        "CreateRunOptions, which ortintrospect does not implement"
        in run_cli("scan", build("entry.cc")).stderr
    )


@pytest.mark.parametrize(
    "options", [{"target": 3}, {"target": ""}, {"timeout": 0}, {"timeout": float("nan")}]
)
def test_bad_arguments(options):
    with pytest.raises(ortintrospect.InputError):
        scan(**{"target": cases.library("plain"), **options})


@pytest.mark.parametrize("call", ["ortintrospect.scan(sys.argv[2], probe=False)", "ortintrospect.cli.main()"])
def test_a_scan_of_signatures_starts_its_worker_before_its_heavy_imports(call):
    """Its time target depends on that."""
    code = f"""if True:
        import sys, ortintrospect.cli
        def note(event, _):
            if event == "os.posix_spawn":
                print(*sys.modules, file=sys.stderr)
        sys.addaudithook(note)
        {call}"""
    command = [sys.executable, "-c", code, "scan", cases.library("plain"), "--no-probe"]
    imported = set(subprocess.run(command, capture_output=True, text=True, check=True).stderr.split())
    assert "ortintrospect._scan.scans" in imported
    assert not imported & {"ortintrospect.schema", "ortintrospect._binary.formats", "zipfile", "ctypes"}
