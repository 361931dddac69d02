"""The Markdown and HTML references, as a Markdown renderer and a browser read them."""

import os
import re
import shutil
from dataclasses import replace
from html.parser import HTMLParser

import pytest
from hypothesis import example, given, strategies as st
from markdown_it import MarkdownIt

import ortintrospect
from ortintrospect import Attribute, Catalog, Kernel, Library, Parameter
from ortintrospect._output import render_html, render_markdown
from ortintrospect._util import printable
from support import browser, cases, real, scans
from support.cli import run_cli
from support.ops import changed_op, make_op
from support.scripted import domain, make, op

HOSTILE = "</script></title><img src=x onerror=\"document.title='run'\">"
HOSTILE += "*a* [b](c) `d` |\n\n# e\x1b[2J\u202e\udcff&lt;"


class Document(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, [name for name, _ in attributes]))
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, *names):
        return [value for name, value in self.attributes if name in names]


def rendered(text):
    return Document(MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text))


def with_everywhere(text):
    """A catalog, as a manifest could give it, with `text` in each place that holds a name or a message."""
    parameters = [Parameter(text, (text,), type_variable=text, doc=text), Parameter(text, (text,))]
    attributes = [Attribute(text, text, None, text, (text,), (text,), doc=text)]
    fields = {"incomplete_reason": text, "kernels": (Kernel(text, (text,), (text,)),), "doc": text}
    only = make_op(text, text, parameters, parameters, attributes, **fields)
    return Catalog((Library(text, (only,), stubbed=(text,)),))


MARKUP = st.sampled_from(
    [*"<>&\"'`*_~[]()#|\\!-+=:.\n\t 1a\x1b\udcff", "    ", "</pre>", "<!--", "&amp;", "```"]
)


@given(st.lists(MARKUP, min_size=1).map("".join).filter(str.strip))
@example(HOSTILE)
def test_no_text_changes_a_pages_structure(text):
    for render, read in ((render_markdown, rendered), (render_html, Document)):
        source = render(with_everywhere(text), text, [text])
        assert source.replace("\n", "").isprintable()
        document = read(source)
        assert document.tags == read(render(with_everywhere("x"), "x", ["x"])).tags
        assert printable(text) in document.text


def test_markdown_gives_nothing_for_a_site_to_link_or_expand():
    text = ortintrospect.export(
        with_everywhere("https://a.example www.b.example c@d.example {{ e }} :smile: $f$").libraries
    )
    text = re.sub(r'(name|href)="[^"]*"', "", text)  # nothing is linked inside a tag
    assert [active for active in ("://", "www.", "@", "{{", ":smile:", "$") if active in text] == []


def test_markdown_of_a_real_library():
    path = real.library("mmdeploy")
    text = run_cli("export", path, "--format", "markdown").stdout
    document = rendered(text)
    key = real.answer_key("mmdeploy")["ops"]
    anchors = [f"{op['domain']}.{op['name']}" for op in key]
    assert sorted(document.values("name")) == sorted(anchors)
    assert document.values("href") == [f"#{name}" for name in document.values("name")]
    assert all(
        text.count(f"#### {heading}\n") == 6 for heading in ("Version", "Attributes", "Inputs", "Outputs")
    )
    assert "spatial_scale : float (required)" in document.text
    assert str(path.parent) not in text


def test_what_is_unknown_is_marked_and_nothing_else():
    library = scans.scan(cases.library("attrs"))

    def marks(**changes):
        known = replace(library, ops=(changed_op(library.ops[0], **changes),))
        found = [
            ortintrospect.export(known, format=each).split("Version")[-1] for each in ("markdown", "html")
        ]
        first, second = ([part.split("</mark>")[0] for part in text.split("<mark>")[1:]] for text in found)
        assert first == second
        return [mark.removesuffix(" unknown") for mark in first]

    assert marks() == []
    assert marks(attributes_complete=False) == ["Further attributes"]
    assert marks(attributes_complete=False, attributes=[]) == ["Attributes"]
    assert marks(attributes=[Attribute("a", "int", False)]) == ["default"]
    assert marks(attributes=[Attribute("a", None)]) == ["type", "required or optional"]


def test_a_manifest_gives_the_same_page_as_its_library(tmp_path):
    library = cases.library("attrs")
    ortintrospect.save_manifest([scans.scan(library)], tmp_path / "ops.json")
    target = tmp_path / "справка 1.HTML"
    assert run_cli("export", tmp_path / "ops.json", "-o", target).returncode == 0
    ascii_only = {**os.environ, "PYTHONIOENCODING": "ascii"}
    assert target.read_text("utf-8") == run_cli("export", library, "--format=html", env=ascii_only).stdout


def test_a_library_that_fails_is_named_and_hides_no_other():
    done = run_cli("export", cases.library("crash"), cases.library("plain"), cases.library("empty"))
    assert done.returncode == 2 and "SIGSEGV" in done.stderr
    for said in ("test.ops::Foo", "## libcrash.so\n\n<p><mark>Ops unknown", "It registers no ops."):
        assert said in done.stdout


def test_a_failure_loses_no_file(tmp_path):
    library, old = shutil.copy(cases.library("plain"), tmp_path), tmp_path / "ops.md"
    old.write_text("old")
    for arguments in (
        (cases.library("crash"), "-o", old),
        ("absent.so", "-o", old),
        ("-o", old),
        (library, "-o", library),
        (library, "-o", tmp_path / "absent/ops.md"),
        (library, "-o", tmp_path),
    ):
        assert run_cli("export", *arguments).returncode == 2
    assert old.read_text() == "old"
    assert (tmp_path / "libplain.so").read_bytes() == cases.library("plain").read_bytes()


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "ops.html"
    libraries = [cases.library(name) for name in ("attrs", "cuda_only", "any_type")]
    libraries.append(make(domain(op("double -> double", name=HOSTILE), name=HOSTILE), "lib<b>.so"))
    assert run_cli("export", *libraries, "--builtins", "-o", path).returncode == 0
    return path


def test_the_page_needs_no_other_file_and_each_op_has_its_own_link(site):
    document = Document(site.read_text("utf-8"))
    links = document.values("href", "src")
    assert len(set(links)) == len(links) > 300
    assert {f"#{name}" for name in document.values("id")} == {*links, "#nothing"}


_HELPERS = """
const form = document.querySelector("form");
const visible = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
const ids = () => visible("details").map((one) => one.id);
const choose = (values) => {
  form.reset();
  for (const [name, value] of Object.entries(values)) {
    form[name].value = value;
    form[name].dispatchEvent(new Event("input", { bubbles: true }));
  }
  return ids();
};
"""


def test_search_and_filters_in_a_browser(site):
    found = browser.drive(
        site,
        _HELPERS
        + """return {
          all: [ids().length, form.shown.value],
          name: choose({ search: "LEAKYrel" }),
          words: choose({ search: "test.ops axis" }),
          headings: visible("h2").map((one) => one.textContent),
          library: choose({ library: "libcuda_only.so" }),
          provider: choose({ domain: "test.ops", provider: "CUDAExecutionProvider" }),
          type: choose({ domain: "test.ops", type: "double" }),
          nothing: [choose({ search: "zzzz" }), visible("#nothing").length],
          hostile: [choose({ library: "lib<b>.so" }).length, visible("summary b")[0].textContent],
          harm: [document.title, document.images.length],
        };""",
    )
    count = len(ortintrospect.catalog()) + 5
    assert found == {
        "all": [count, f"{count} ops"],
        "name": ["ai.onnx.LeakyRelu", "com.microsoft.QLinearLeakyRelu"],
        "words": ["test.ops.Foo"],
        "headings": ["libattrs.so"],
        "library": ["test.ops.Bar", "test.ops.Foo--2"],
        "provider": ["test.ops.Foo--2"],
        "type": ["test.ops.Foo--3"],
        "nothing": [[], 1],
        "hostile": [1, printable(HOSTILE)],
        "harm": ["Operator reference", 0],
    }


def test_links_and_themes_in_a_browser(site):
    found = browser.drive(
        site,
        _HELPERS
        + """
        const opened = () => visible("details[open]").map((one) => one.id);
        const paper = () => getComputedStyle(document.body).backgroundColor;
        const result = { first: opened(), papers: [paper()] };
        choose({ search: "Foo" });
        location.hash = "ai.onnx.Relu";
        await new Promise((done) => addEventListener("hashchange", done));
        form.theme.click();
        result.papers.push(paper());
        return { ...result, then: opened(), search: form.search.value };""",
        fragment="#ai.onnx.Conv",
    )
    assert sorted(found.pop("papers")) == ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]
    assert found == {"first": ["ai.onnx.Conv"], "then": ["ai.onnx.Conv", "ai.onnx.Relu"], "search": ""}


def makers_pages(markdown_text):
    """Both formats, as a browser reads them, with the text as each description of a docs file."""
    parameters = [Parameter("x", ("tensor(float)",), doc=markdown_text)]
    only = make_op(
        "d", "Foo", parameters, parameters, attributes_complete=True, doc=markdown_text, has_docs_file=True
    )
    library = Library("lib.so", (only,), title="Acme", doc=markdown_text)
    return rendered(ortintrospect.export(library)), Document(ortintrospect.export(library, format="html"))


def test_a_docs_file_is_rendered_as_its_makers_page():
    text = (
        "# Use\n\nA **b** `c` [d](https://e.example/?a&b)\n\n| f |\n|--:|\n| g |\n\n```\nh\n\n*i*\n```\n3. j"
    )
    for page in makers_pages(text):
        assert {"h3", "h5", "strong", "code", "table", "pre", "ol"} <= {tag for tag, _ in page.tags}
        assert "https://e.example/?a&b" in page.values("href") and "h\n\n*i*" in page.text
        assert (
            "Acme" in page.text and "watching its code" not in page.text and "generated by" not in page.text
        )


ATTACKS = [
    *("<script>", "<img src=x onerror=y>", "[a](javascript:b)", "[a](JaVa&#115;cript:b)", "<vbscript:a>"),
    *(
        "![a](data:image/png,b)",
        "![a](http://b)",
        "[a]: data:text/html,b\n",
        "[a]",
        "[a](b 'c&#10;&#10;<i>')",
    ),
    *("\n\n", "```", "    ", "`", "> ", "- ", "</div>", "&lt;b&gt;", "\\<b>", "\x1b", "\udcff"),
]


@given(st.lists(st.sampled_from(ATTACKS), min_size=1).map("".join))
@example("```\n\n<script>\n\n[a](javascript:b)\n```")
def test_markdown_in_a_docs_file_runs_and_fetches_nothing(text):
    harmless = {"a", "blockquote", "br", "code", "div", "h3", "h4", "h5", "h6", "hr", "li", "p", "pre", "ul"}
    for page, plain in zip(makers_pages(text), makers_pages("x"), strict=True):
        assert [tag for tag, _ in page.tags if tag not in harmless] == [
            tag for tag, _ in plain.tags if tag not in harmless
        ]
        assert {name for name, _ in page.attributes} <= {name for name, _ in plain.attributes} | {"class"}
        assert not [url for url in page.values("href") if re.match(r"(?!https?:)\s*\w+:", url)]


@pytest.mark.parametrize("text", ["[UNK]", "a|b*", "^\\w{2,3}$", "##ing", "_x_ `y` ~z!", '{"a": [1]}', "@@"])
def test_a_value_reads_in_the_source_as_it_is(text):
    only = make_op("d", "Foo", attributes=[Attribute("a", "int", False, doc=text)], doc=text)
    for form, read in (("markdown", rendered), ("html", Document)):
        source = ortintrospect.export(Library("lib.so", (only,)), format=form)
        assert source.count(text) >= 2 and read(source).text.count(text) >= 2


@pytest.mark.parametrize("name", ["Acme [beta]", "C# ops!"])
def test_a_heading_reads_in_the_source_as_it_is(name):
    assert f"\n## {name}\n" in ortintrospect.export(Library(name, ()))
