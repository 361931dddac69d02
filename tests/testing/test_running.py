"""`run_op`, `opcheck` and `ort_session_options`, used here as a vendor uses them."""

import zipfile

import numpy as np
import pytest

import ortintrospect
from ortintrospect import TensorType
from ortintrospect.testing.running import RunError
from support import kernels, scans
from support.building import example_library
from support.nodes import model_of
from support.scripted import domain, make, op

STEPS = domain(
    op("float float -> float", "Pair", writes=1),
    op("double double -> double", "Pair", writes=2),
    op("float float? -> float int64?", "Optional"),
    op("any -> any", "Any"),
    op("any... -> any...", "Many", homogeneous=(0, 0)),
    op("int64 -> int64", "Count", attributes=[("n", "int", "required")], quirk="writes_attribute"),
    op(name="Late", opsets=(3, 5)),
    op(name="Gpu", provider="AbsentExecutionProvider"),
    op(name="Crash", quirk="compute_crashes"),
    op(name="CrashAtEnd", quirk="destroy_crashes"),
    op(name="Hang", quirk="create_hangs_in_ort"),
)
X = np.ones(2, np.float32)


def use(request, *libraries, **options):
    """Mark a test as it starts. A decorator would build its libraries during collection."""
    request.node.add_marker(pytest.mark.ort_library(*libraries, **options), append=False)


@pytest.fixture(autouse=True)
def usual_libraries(request):
    if not request.node.get_closest_marker("ort_library"):
        use(request, make(STEPS), example_library())


@pytest.fixture
def computing_kernels(request):
    use(request, kernels.scanned())


@pytest.fixture
def short_timeout(request):
    use(request, make(STEPS), timeout=2, probe=False)


def shown(outputs):
    assert isinstance(outputs, list)
    return [(output.dtype.name, output.tolist()) for output in outputs]


@pytest.mark.runtime
def test_inputs_and_attributes_take_the_scanned_types(run_op):
    assert shown(run_op("Foo", [1, 2], alpha=3)) == [("float32", [3, 6])]
    assert shown(run_op("my.domain::Foo", np.float32(3))) == [("float32", 1.5)]
    assert shown(run_op("Count", [0], n=7)) == [("int64", [7])]


@pytest.mark.parametrize("array", [np.arange(6, dtype="f4")[::2], np.array([0, 2, 4], ">f4")])
def test_arrays_of_any_layout(run_op, array):
    assert shown(run_op("Foo", array)) == [("float32", [0, 1, 2])]


@pytest.mark.runtime
def test_the_inputs_choose_the_overload(run_op):
    assert shown(run_op("Pair", X, X)) == [("float32", [1, 1])]
    assert shown(run_op("Pair", X.astype("f8"), X.astype("f8"))) == [("float64", [2, 2])]


@pytest.mark.runtime
def test_optional_untyped_and_variadic_parameters(run_op):
    assert shown(run_op("Optional", X, None)) == [("float32", [42, 42]), ("int64", [42, 42])]
    assert len(run_op("Optional", X, _outputs=1)) == 1
    assert shown(run_op("Any", np.array([1]))) == [("int64", [42])]
    outputs = run_op("Many", X, np.array([1]), _outputs=[np.float64, np.int64])
    assert [output.dtype.name for output in outputs] == ["float64", "int64"]


@pytest.mark.runtime
def test_the_opset_suits_the_op(run_op):
    assert run_op("Late", X)
    with pytest.raises(RunError):
        run_op("Late", X, _opset=2)


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("arguments", "error", "words"),
    [
        (("Fooo", X), ortintrospect.UnknownOpError, "Did you mean Foo"),
        (("Pair", X), ortintrospect.InputError, "was given 1 input"),
        (("Foo", X, X), ortintrospect.InputError, "was given 2 inputs"),
        (("Pair", X, X.astype("f8")), ortintrospect.InputError, r"kernel for \(float, double\)"),
        (("Count", [0.5]), ortintrospect.InputError, r"kernel for \(double\)"),
        (("Gpu", X), ortintrospect.InputError, "needs AbsentExecutionProvider"),
        (("Count", [1]), RunError, "did not run test.ops::Count"),
        (("CrashAtEnd", X), ortintrospect.CrashError, "SIGSEGV"),
    ],
)
def test_failures(run_op, arguments, error, words):
    with pytest.raises(error, match=words):
        run_op(*arguments)


def test_a_misspelt_attribute_is_not_passed_over(run_op):
    with pytest.warns(UserWarning, match="Did you mean alpha"):
        run_op("Foo", X, alhpa=2.0)


def test_a_mistyped_attribute_is_not_passed_over(run_op):
    with pytest.warns(UserWarning, match="reads alpha as float, and ignores it as string"):
        assert shown(run_op("Foo", X, alpha="3")) == [("float32", [0.5, 0.5])]


@pytest.mark.usefixtures("short_timeout")
def test_a_hang(run_op):
    with pytest.raises(ortintrospect.WorkerTimeoutError, match="within 2 seconds"):
        run_op("Hang", X)
    assert run_op("Late", X)


@pytest.mark.ort_library("onnxruntime_extensions", probe=False)
def test_strings_in_a_real_library(run_op):
    assert run_op("StringUpper", np.array(["a", "long"]))[0].tolist() == ["A", "LONG"]
    assert run_op("StringUpper", [b"bytes"])[0].tolist() == ["BYTES"]


@pytest.mark.runtime
def test_a_crash_fails_one_test_and_a_wheel_lasts_for_the_session(pytester, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # other plugins take seconds to import
    with zipfile.ZipFile(pytester.path / "ops.whl", "w") as wheel:
        wheel.write(make(STEPS), "ops/libscripted.so")
        wheel.write(example_library(), "ops/libcustom.so")
    float_ = TensorType("tensor(float)")
    foo = scans.scan(example_library(), probe=False)["Foo"]
    (pytester.path / "foo.onnx").write_bytes(model_of(foo, [float_], [float_]))
    pytester.makepyfile("""
        import onnxruntime

        def test_crash(run_op):
            run_op("Crash", [1])

        def test_next(run_op):
            assert run_op("Foo", [4])[0] == 2

        def test_options(ort_session_options):
            onnxruntime.InferenceSession("foo.onnx", ort_session_options)
    """)
    result = pytester.runpytest_subprocess("-p", "ortintrospect", "--ort-library=ops.whl")
    result.assert_outcomes(passed=2, failed=1)
    result.stdout.fnmatch_lines(["*CrashError: Running test.ops::Crash ended the process with SIGSEGV*"])


@pytest.mark.usefixtures("computing_kernels")
def test_a_crash_has_its_place_and_a_refusal_no_colours(run_op):
    with pytest.raises(
        ortintrospect.CrashError, match=r"SIGFPE in CrashesOnEmpty::operator\(\) \(run.cc:\d+\)"
    ):
        run_op("CrashesOnEmpty", [])
    with pytest.raises(RunError, match="expected N x 3") as caught:
        run_op("SoundImage", X)
    assert caught.value.output and "x1b" not in str(caught.value)


@pytest.mark.runtime
def test_session_options(run_op, capsys):
    options = {"log_severity_level": 0, "logid": "ours", "session.disable_prepacking": True}
    run_op("Foo", X, _session_options=options)
    printed = capsys.readouterr().err
    assert ":ours," in printed
    for bad, words in (
        ({"log_severity": 0}, "log_severity_level"),
        ({"logid": 1}, "no value for logid"),
        (0, "mapping"),
    ):
        with pytest.raises(ortintrospect.InputError, match=words):
            run_op("Foo", X, _session_options=bad)


@pytest.mark.usefixtures("computing_kernels")
def test_opcheck(opcheck):
    assert opcheck("SoundScale", X, alpha=2)
    assert [finding.rule for finding in opcheck("WritesPastEnd", X).findings] == ["writes-out-of-bounds"]
