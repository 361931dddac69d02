"""The terminal, Markdown, HTML and onnx say the same of an op."""

import pytest

from ortintrospect import Attribute, Library, export
from ortintrospect._output import print_op
from support.ops import make_op

PHRASES = {"crash": "absence crashes", "uninitialised": "uninitialised memory", "refused": "needed when"}


@pytest.mark.parametrize("when_absent", PHRASES)
def test_what_absence_does(when_absent, capsys):
    attribute = Attribute("n", "int", None, other_types=("float",), when_absent=when_absent)
    op = make_op("my.domain", "Foo", attributes=[attribute], attributes_complete=True)
    print_op(op)
    pages = [export(Library("lib.so", (op,)), format=format) for format in ("markdown", "html")]
    for text in (capsys.readouterr().out, *pages, op.to_onnx().attributes["n"].description):
        assert [name for name, phrase in PHRASES.items() if phrase in text] == [when_absent]
        assert "also read as float" in text and "unknown" in text
