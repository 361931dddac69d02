"""What every result offers in Python: its JSON, a short repr, and a table for a notebook."""

import json
from dataclasses import replace

import pytest

import ortintrospect
from ortintrospect import Finding, Library, Report
from ortintrospect.findings import Check, SkippedCheck
from support import kernels
from support.cli import run_cli
from support.scripted import domain, make, op

HOSTILE = "<script>$x$"


@pytest.mark.slow
def test_json_is_what_the_commands_print(tmp_path):
    lib = kernels.path("calls.cc")
    (model := tmp_path / "m.onnx").write_bytes(
        kernels.model(
            "(float[2] x) => (float[2] y) { y = cases.Scale <alpah = 1.0> (x) }"
        ).SerializeToString()
    )
    scanned = kernels.scanned("calls.cc")
    results = {
        ("scan", lib): scanned,
        ("scan", lib.parent): ortintrospect.scan_all(scanned),
        ("ops", "--lib", lib): ortintrospect.catalog(scanned),
        ("verify", lib): ortintrospect.verify(lib),
        ("diff", lib, kernels.path()): ortintrospect.diff(scanned, kernels.scanned()),
        ("check", model, "--lib", lib): ortintrospect.check(model, lib),
        ("placement", model, "--lib", lib): ortintrospect.placement(model, libraries=lib),
        ("model", "show", model): ortintrospect.read_model(model),
    }
    for command, result in results.items():
        assert result.to_json() == json.loads(run_cli(*command, "--json").stdout), command
        assert len(repr(result)) < 160 and "\n" not in repr(result)


def test_len_and_get():
    one = domain(op(name="Same"), op(name="Differs"), op(name="Only"), name="one")
    two = domain(op(name="Same"), op("int64 -> int64", "Differs"), name="two")
    library = ortintrospect.scan(make(one + two))
    assert len(library) == 5 and library.get("Absent") is None
    assert library.get("Only") is library.get("one::Only") is library.get("one", "Only") is library["Only"]
    assert library.get("Same").domain == "one"
    with pytest.raises(ortintrospect.UnknownOpError, match="several domains"):
        library.get("Differs")
    assert len(Library("empty", ())) == 0 and Library("empty", ())


def test_reprs_stay_short():
    finding = Finding("a-rule", "error", "words " * 1000, reproduction="code\n" * 1000)
    assert repr(Report((finding,) * 100)) == "<Report failed: 100 errors, 0 warnings, 0 notes (a-rule)>"
    library = kernels.scanned("calls.cc")
    tensor = ortintrospect.Tensor("uint8", (9999,), bytes(9999))
    for each in (finding, tensor, library["Scale"].kernels[0], replace(library["Scale"], name="n" * 999)):
        assert len(repr(each)) < 200


def test_a_notebook_shows_tables_of_text():
    library = kernels.scanned("calls.cc")
    library = replace(library, name=HOSTILE, ops=(replace(library["Scale"], name=HOSTILE, doc=HOSTILE),))
    report = Report(
        (Finding("a-rule", "error", HOSTILE),), skipped_checks=(SkippedCheck(Check.SCAN, HOSTILE),)
    )
    for each in (
        library,
        library.ops[0],
        ortintrospect.Libraries([library]),
        ortintrospect.Catalog((library,)),
        report,
    ):
        page = each._repr_html_()
        assert "<table>" in page and "&lt;script&gt;" in page and "<script>" not in page and "$" not in page
