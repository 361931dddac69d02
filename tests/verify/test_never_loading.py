"""Kernels that register and yet cannot load: `verify` and `check` say why, and ORT agrees."""

import sys

import pytest

import ortintrospect
from support import kernels, models
from support.runtime import RELEASE
from support.scripted import domain, make, op

SETS_TYPES = RELEASE >= 19  # Before, only the shape that a shape function set was used.
COUNTS_NUL = RELEASE < 23  # ReadOpAttr wrote a NUL after a string, and counted it.
CHECKS_SIZES = RELEASE >= 22  # SetDimensions refuses sizes below -1.
INNER_OPS = {
    "Misspelt": "asks CreateOp for SoftMax, which ONNX Runtime does not have (it has Softmax)",
    "MisspeltWithAxis": "asks CreateOp for SoftMax",
    "WrongVersion": "Softmax at version 15, and its kernels start at",
    "WrongType": "with T = int64",
    "WrongVariable": "with X = float, which no kernel of it has (its type variables: T)",
}


@pytest.fixture(scope="module")
def library():
    return kernels.scanned("loading.cc", *([] if SETS_TYPES else ["-DBEFORE_1_19"]))


@pytest.fixture(scope="module")
def findings(library):
    return {each.op.removeprefix("cases::"): each for each in ortintrospect.verify(library).findings}


def agreed(folder, library, text):
    """The static report, after holding it against ORT."""
    path = models.save(folder, kernels.model(text))
    report = ortintrospect.check(path, library, static=True)
    assert report.ok == (models.refusal(path, library.path) is None), report
    return report


@pytest.mark.runtime
def test_only_the_faulty_kernels_are_blamed(findings):
    assert {name: each.rule for name, each in findings.items()} == {
        **dict.fromkeys([*INNER_OPS, "LacksAttribute", "NoSuchInput", "Uninitialised"], "runtime-failure"),
        "DeadOverload": "kernel-never-loads",
        **dict.fromkeys(["Symbolic", "SoundSymbolic"], "symbolic-size-refused"),
        "CountsOnNul": "string-read-differs",
        "SoundChosenByAttribute": "kernel-not-confirmed",
        "SoundNamed": "kernel-not-confirmed",
        "SoundWithLength": "kernel-not-confirmed",
        **({"SoundTypeByAttribute": "kernel-not-confirmed"} if SETS_TYPES else {}),
    }
    assert (findings["Symbolic"].severity, findings["SoundSymbolic"].severity) == ("warning", "note")
    assert "Concat, whatever the node" in findings["LacksAttribute"].message
    assert "gives output 0 the type float" in findings["DeadOverload"].message


@pytest.mark.runtime
@pytest.mark.parametrize("name", ["Uninitialised", "SoundWithLength"])
def test_a_constructor_that_a_scan_passes_by_luck(findings, name):
    assert "uninitialised memory" in findings[name].message


def test_an_example_that_was_given_is_not_advised_again(library):
    report = ortintrospect.verify(library.path, examples={"SoundNamed": {"unread": 1}})
    notes = [each for each in report.findings if each.rule == "kernel-not-confirmed"]
    assert notes and not any("--example" in each.remedy for each in notes)


def test_inner_ops_are_known_only_for_the_installed_release(library):
    for release, is_open in (RELEASE, False), (RELEASE - 1, True):
        report = ortintrospect.verify(kernels.only(library, "SoundInner"), runtime=f"1.{release}")
        assert any("ask CreateOp for" in line for line in report.not_checked) == is_open


@pytest.mark.runtime
@pytest.mark.parametrize("name", INNER_OPS)
def test_an_inner_op_that_does_not_exist(tmp_path, library, findings, name):
    assert INNER_OPS[name] in findings[name].message and "--example" not in findings[name].remedy
    (finding,) = agreed(tmp_path, library, f"(float[2] x) => (float[2] y) {{ y = cases.{name}(x) }}").findings
    assert (finding.rule, INNER_OPS[name] in finding.message) == ("node-refused", True)


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("node", "loads"),
    [
        ("SoundFallback(x)", True),
        ('SoundChosenByAttribute<op="Softmax">(x)', True),
        ('SoundChosenByAttribute<op="Softer">(x)', False),
    ],
)
def test_inner_ops_that_depend_on_the_host_or_the_node(tmp_path, library, node, loads):
    assert agreed(tmp_path, library, f"(float[2] x) => (float[2] y) {{ y = cases.{node} }}").ok == loads


@pytest.mark.runtime
def test_a_constructor_sees_each_nodes_own_names(tmp_path, library):
    first = "(float[2] x) => (float[2] z) { y = cases.SoundNamed(x) z = "
    assert agreed(tmp_path, library, first + "cases.SoundNamed(x) }").findings == ()
    (finding,) = agreed(tmp_path, library, first + "cases.SoundNamed(y) }").findings
    assert (finding.rule, len(finding.nodes)) == ("node-refused", 1)


def test_the_shape_function_is_judged_without_ort(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    report = ortintrospect.verify(kernels.only(library, "DeadOverload", "SoundOverloads", "SoundOnlyType"))
    assert kernels.found(report) == [("DeadOverload", "kernel-never-loads", "error")]


@pytest.mark.runtime
def test_an_unreachable_overload_is_named(tmp_path, library):
    report = agreed(tmp_path, library, "(double[2] x) => (double y) { y = cases.DeadOverload(x) }")
    if SETS_TYPES:
        assert "Kernel 1" in report.findings[0].message and "shape function" in report.findings[0].message
    twins = ortintrospect.scan(make(domain(op("float -> float"), op("float -> double"), name="cases")))
    (finding,) = agreed(tmp_path, twins, "(float[2] x) => (double[2] y) { y = cases.Foo(x) }").findings
    assert "Kernel 1" in finding.message and "Cast" not in finding.remedy


@pytest.mark.runtime
def test_infer_shapes_answers_as_the_installed_release(library):
    assert library["Symbolic"].infer_shapes([[2, 3]])[0].shape == (2, 3)
    counted = library["CountsOnNul"].infer_shapes([[2]], text="abc")[0].shape
    assert counted == ((3,) if COUNTS_NUL else (2,))
    if CHECKS_SIZES:
        with pytest.raises(ortintrospect.ShapeInferenceError, match="below -1"):
            library["Symbolic"].infer_shapes([["N", 3]])
        with pytest.warns(UserWarning, match="below -1"):
            assert library["SoundSymbolic"].infer_shapes([["N", 3]])[0].shape == ("N", 3)


@pytest.mark.runtime
@pytest.mark.parametrize("size", ["2", "N"])
def test_a_refused_size_matters_only_where_the_type_is_lost(tmp_path, library, size):
    text = f"(float[{size}] x) => (float[{size}] z) {{ y = cases.Symbolic(x) z = Cast<to=1>(y) }}"
    assert agreed(tmp_path, library, text.replace("Symbolic", "SoundSymbolic")).findings == ()
    if SETS_TYPES:
        is_lost = size == "N" and CHECKS_SIZES
        assert ("below -1" in str(agreed(tmp_path, library, text))) == is_lost


def test_a_cpu_kernel_where_another_provider_is_asked_for(library):
    model = kernels.model("(float[2] x) => (float[2] y) { y = cases.SoundInner(x) }")
    (finding,) = ortintrospect.check(model, library, static=True, providers="cuda").findings
    assert (finding.rule, "only a CPU kernel" in finding.message) == ("cpu-kernel-only", True)


def test_a_model_runs_with_the_threads_that_its_kernels_start(library):
    model = kernels.model("(float[2] x) => (float[2] y) { y = cases.SoundHelperThread(x) }")
    assert ortintrospect.check(model, library, run=True, timeout=10).findings == ()
