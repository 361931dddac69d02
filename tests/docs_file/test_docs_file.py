"""A docs file: reading it, what uses it, its drift and its skeleton."""

import functools
import inspect
from dataclasses import replace

import onnx.defs
import pytest

import ortintrospect
from ortintrospect import InputError, export, scan, verify
from ortintrospect._docs import contradictions, new_skeleton, read_docs, write_skeleton
from support import kernels
from support.cli import run_cli
from support.ops import changed_op
from support.scripted import domain, make, op

DOCS = """\
title = "Acme ops"
doc = "Ops for **Acme**."

[ops."cases::Scale"]
doc = "Scales its input by `alpha`. Nothing else."
inputs = [{name = "x", doc = "Any shape."}, {name = "bias", required = true}]
outputs = [{name = "x"}]
attributes.alpha.doc = "The factor."
"""


@functools.cache
def library():
    return kernels.only(kernels.scanned("calls.cc"), "Scale")


def as_manifest(scanned):
    """`verify` then loads nothing."""
    return replace(scanned, source=None)


@pytest.fixture
def write(tmp_path):
    def write(text=DOCS, encoding="utf-8"):
        (tmp_path / "ops.toml").write_bytes(text.encode(encoding))
        return tmp_path / "ops.toml"

    return write


def drift(report):
    return [each.message.rpartition("/")[2] for each in report.findings if each.rule == "docs-drift"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_scan_gets_its_words(write, encoding):
    scanned = scan(library(), docs=write(DOCS.replace("\n", "\r\n"), encoding))
    found = scanned["Scale"]
    assert (scanned.title, scanned.doc) == ("Acme ops", "Ops for **Acme**.")
    assert [(each.name, each.doc, each.required) for each in found.inputs] == [
        ("x", "Any shape.", None),
        ("bias", "", True),
    ]
    assert (found.signature, found.attributes["alpha"].doc) == ("(float, float) -> float", "The factor.")


def test_a_manifest_keeps_them_and_a_contract_ignores_them(write, tmp_path):
    scanned = scan(library(), docs=write())
    ortintrospect.save_manifest(scanned, path := tmp_path / "ops.json")
    assert ortintrospect.load_manifest(path) == (scanned,)
    assert (
        not ortintrospect.diff(path, library()).findings and not ortintrospect.diff(library(), path).findings
    )


def test_the_onnx_schema_uses_them(write):
    schema = scan(library(), docs=write())["Scale"].to_onnx()
    assert schema.doc.startswith("Scales") and schema.attributes["alpha"].description == "The factor."
    assert [each.name for each in (*schema.inputs, *schema.outputs)] == ["x", "bias", "x"]
    assert schema.inputs[1].option == onnx.defs.OpSchema.FormalParameterOption.Single


def test_calls_and_wrappers_use_them(write):
    with ortintrospect.load_ops(library(), docs=write()) as ops:
        assert (
            str(inspect.signature(ops.Scale)) == "(x, bias, *, alpha=0.5)"
            and "Any shape." in ops.Scale.__doc__
        )
        assert ops.Scale(x=[2], bias=[1]) == 2
        with pytest.raises(ortintrospect.ArgumentError, match="needs its input bias"):
            ops.Scale([2])
    code = export(library(), format="python", docs=write())
    assert "bias: NDArray[np.float32] | Plain," in code and "The factor." in code


def test_check_uses_them(write):
    model = kernels.model("(float[2] x) => (float[2] y) { y = cases.Scale (x) }")

    def checked(**docs):
        return ortintrospect.check(model, as_manifest(library()), static=True, **docs)

    (finding,) = checked(docs=write()).findings
    assert finding.rule == "needed-parameter" and "input 1 (bias)" in finding.message
    assert not (plain := checked()).findings and "optional values" in str(plain)
    assert "optional values" not in str(checked(docs=write(DOCS.replace("true", "false"))))


def test_the_commands_find_it_through_pyproject(write, tmp_path):
    write()
    ortintrospect.save_manifest(library(), manifest := tmp_path / "ops.json")
    (tmp_path / "pyproject.toml").write_text('[tool.ortintrospect]\ndocs = "ops.toml"\n')
    (below := tmp_path / "build").mkdir()
    assert "Scales its input by `alpha`.\n" in run_cli("scan", manifest, cwd=below).stdout
    assert "Scales" not in run_cli("scan", manifest, "--docs=", cwd=below).stdout
    assert (
        "ops.toml: 1 entry against 1 op"
        in run_cli("verify", manifest, "--config", tmp_path / "pyproject.toml").stdout
    )
    write(DOCS.replace("attributes.alpha", "attributes.alpah"))
    done = run_cli("export", manifest, cwd=below)
    assert done.stdout.startswith("# Acme ops") and "Did you mean alpha?" in done.stderr
    write().unlink()
    assert "there is no docs file" in run_cli("scan", manifest, cwd=below).stderr


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("doc = 'a'\n[ops.my.domain::Foo]", "line 2, column"),
        ("\n\ndocs = 'a'", "ops.toml:3: docs is not a key of a docs file. Did you mean doc?"),
        (
            '[ops."a::B"]\ndoc = """\n[ops.C]\n"""\ninputs = [\n{},\n{nmae = "x"}]',
            ':5: ops."a::B".inputs[1].nmae is not',
        ),
        (
            "[[ops.B.inputs]]\n[[ops.B.inputs]]\nrequired = 'no'",
            ":3: ops.B.inputs[1].required is text, and must be true",
        ),
        ("[ops.B]\ninputs = ['x']", ':2: ops.B.inputs[0] is text, and must be a table, like {name = "..."}'),
        (
            "[ops.B]\nattributes.a = 'x'",
            ':2: ops.B.attributes.a is text, and must be a table, like {doc = "..."}',
        ),
        ("[ops.B]\noutputs = [{name = 'y'}, {name = 'y'}]", "outputs[1].name is also the name of outputs[0]"),
        ("[[ops.B.inputs]]\n[[ops.B.inputs]]\n\n[ops.B.inputs.x]", ":4: ops.B.inputs[1].x is not"),
        (
            "# [a] 'b\ndoc = '''\n\"''''\n[ops.\"\\U0001F600\"]\n'a.b' . c = 1",
            ':5: ops."\U0001f600"."a.b" is not',
        ),
        ("doc = 1\ntitle = 2020-01-01", "ops.toml:2: title is a date"),
    ],
)
def test_a_mistake_is_named_with_its_place(write, text, said):
    with pytest.raises(InputError) as caught:
        scan(library(), docs=write(text))
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        (
            "::Scale",
            "::Scael",
            'ops.toml:4: ops."cases::Scael" is not a registered op. Did you mean cases::Scale?',
        ),
        ("cases::", "old::", "is not a registered op. Did you mean cases::Scale?"),
        (
            "s.alpha",
            "s.alhpa",
            'ops.toml:8: ops."cases::Scale".attributes.alhpa is not read by the op. Did you',
        ),
        ('name = "x", doc = "Any shape."}, {name = "bias",', 'name = "Input1"}, {', "another has by default"),
        ('[{name = "x"}]', "[{}, {}]", "outputs lists 2 outputs, and the op has 1."),
        (', {name = "bias", required = true}', "", "inputs lists 1 input, and the op has 2."),
        ('doc = "Any shape."', "required = false", "inputs[0].required is false, and ONNX Runtime refuses"),
    ],
)
def test_each_kind_of_drift(write, old, new, said):
    (found,) = contradictions(read_docs(write(DOCS.replace(old, new))), library().ops)
    assert said in found.message


def test_verify_reports_drift_as_a_warning(write):
    assert not verify(as_manifest(library()), docs=write()).findings
    stale = write(DOCS.replace("s.alpha", "s.alhpa").replace('[{name = "x"}]', "[{}, {}]") + "[ops.Gone]")
    report = verify(as_manifest(library()), docs=stale)
    said = [each.message.rpartition("/")[2] for each in contradictions(read_docs(stale), library().ops)]
    assert report.ok and len(said) == 3 and sorted(drift(report)) == sorted(said)


def test_verify_notes_what_is_not_documented(write):
    both = as_manifest(kernels.only(kernels.scanned("calls.cc"), "Scale", "Twice"))
    report = verify(both, docs=write("[ops.Scale]"), strict=True)
    assert report.ok and kernels.found(report) == [
        ("Scale", "undocumented", "note"),
        ("Twice", "undocumented", "note"),
    ]


@pytest.mark.slow
def test_a_run_shows_that_an_input_is_required(write):
    needy = kernels.only(kernels.scanned(), "NeedsOptionalInput")
    docs = write("[ops.NeedsOptionalInput]\ninputs = [{}, {required = false}]")
    assert "the kernel was seen to need it" in drift(verify(needy, run=True, docs=docs))[0]
    assert "required = true" in new_skeleton([scan(needy, run=True)])


def test_what_contradicts_the_binary_is_not_shown(write):
    found = scan(
        library(), docs=write("[ops.Scale]\ninputs = [{name = 'a'}, {}, {}]\nattributes.gone.doc = 'x'")
    )["Scale"]
    assert (found.inputs, found.attributes) == (library()["Scale"].inputs, library()["Scale"].attributes)
    assert scan(library(), docs=write("doc = 'Of another library'\n[ops.Other]")) == library()


def test_an_attribute_that_the_scan_could_not_reach_is_shown_and_not_judged(write):
    unsure = replace(
        library(), ops=(changed_op(library()["Scale"], attributes=[], attributes_complete=False),)
    )
    assert scan(unsure, docs=write())["Scale"].attributes["alpha"].type is None
    report = verify(as_manifest(unsure), docs=write())
    assert not drift(report) and "whether cases::Scale reads alpha" in str(report)


def test_the_skeleton_is_valid_and_changes_no_signature(write):
    odd = op(
        "float float? -> any...",
        'O"d\nd\x7f\U0001f600',
        attributes=[("a.b c", "int", 1), ("\udcff", "int", 1)],
    )
    scanned = scan(make(domain(op(), odd, name="one") + domain(op(), op(name="\udcff"), name="")))
    path = write(new_skeleton([scanned]))
    assert list(read_docs(path).ops) == ["Foo", 'one::O"d\nd\x7f\U0001f600']
    assert list(map(str, scan(scanned, docs=path))) == list(map(str, scanned))
    assert not drift(verify(as_manifest(scanned), docs=path))


def test_a_rescan_only_adds_to_the_file(write):
    both = kernels.only(kernels.scanned("calls.cc"), "Scale", "Suffix")
    mine = DOCS.replace(
        'attributes.alpha.doc = "The factor."\n', "attributes.old.doc = 'Kept'  # mine"
    ).replace("\n", "\r\n")
    path = write(mine)
    assert [write_skeleton([both], str(path)) for _ in range(2)] == [2, 0]
    assert path.read_bytes().startswith(mine.encode()) and b"\n" not in path.read_bytes().replace(
        b"\r\n", b""
    )
    assert {key: list(each.attributes) for key, each in read_docs(path).ops.items()} == {
        "cases::Scale": ["old", "alpha"],
        "cases::Suffix": ["suffix"],
    }
    for text in ("ops = {}", "not toml"):
        with pytest.raises(InputError):
            write_skeleton([both], str(write(text)))
        assert path.read_text() == text
