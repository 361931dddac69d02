"""The terminal, Markdown, HTML and onnx say the same of an op."""

import pytest

from ortintrospect import Attribute, Catalog, Library, Op
from ortintrospect._output import print_op, render_html, render_markdown
from ortintrospect._util import Named

PHRASES = {"crash": "absence crashes", "uninitialised": "uninitialised memory", "refused": "needed when"}


@pytest.mark.parametrize("when_absent", PHRASES)
def test_what_absence_does(when_absent, capsys):
    attribute = Attribute("n", "int", None, other_types=("float",), when_absent=when_absent)
    op = Op("my.domain", "Foo", 1, Named(), Named(), Named([attribute]), attributes_complete=True)
    catalog = Catalog((Library("lib.so", (op,)),))
    print_op(op)
    pages = [render(catalog) for render in (render_markdown, render_html)]
    for text in (capsys.readouterr().out, *pages, op.to_onnx().attributes["n"].description):
        assert [name for name, phrase in PHRASES.items() if phrase in text] == [when_absent]
        assert "also read as float" in text and "unknown" in text
