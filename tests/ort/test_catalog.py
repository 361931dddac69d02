"""Listing, searching and resolving ops."""

import pickle

import pytest

import ortintrospect
from ortintrospect import Catalog, UnknownOpError, catalog
from support import cases, real, scans


@pytest.fixture(scope="module")
def known():
    return catalog(scans.scan(cases.library("attrs")))


def names(ops):
    return [op.qualified_name for op in ops]


@pytest.mark.runtime
def test_custom_and_built_in_ops_are_one_type(known):
    assert {type(op) for op in known} == {ortintrospect.Op}
    assert {op.origin for op in known} == {"libattrs.so", "builtin"}
    assert {"", "com.microsoft", "ai.onnx.ml", "test.ops"} <= set(known.domains)
    assert len(known) == len(set(names(known))) < len(known.all_versions)
    assert known["Foo"].attributes["alpha"].required
    assert pickle.loads(pickle.dumps(known)) == known
    assert repr(known).startswith("<Catalog 1 custom op from 1 library and ")


@pytest.mark.parametrize(("opset", "since"), [(1, 1), (10, 1), (11, 11), (12, 11), (13, 13), (18, 13)])
def test_resolve_takes_the_newest_version_in_the_opset(known, opset, since):
    assert known.resolve("", "Softmax", opset).since_version == since
    assert known.resolve("ai.onnx", "Softmax", opset) is known.get("", "Softmax", opset)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("", "HardSwish", 13), "opset 14 or later"),
        (("test.ops", "Foo", 0), "opset 1 or later"),
        (("test.ops", "Foo", 1001), "opset 1 to 1000"),
        (("test.ops", "foo", 1), "Did you mean test.ops::Foo"),
        (("test.op", "Foo", 1), "Did you mean test.ops::Foo"),
        (("", "Sofmax", 13), "Did you mean Softmax"),
        (("", "FusedConv", 13), "Did you mean com.microsoft::FusedConv"),
        (("", "Qqqqqq", 13), "add its library"),
    ],
)
def test_resolve_explains_a_miss(known, arguments, said):
    assert known.get(*arguments) is None
    with pytest.raises(UnknownOpError, match=said):
        known.resolve(*arguments)


def test_a_library_comes_before_the_built_in_op_that_it_shadows():
    known = catalog(cases.library("shadow_builtin"), probe=False)
    assert known.resolve("", "Relu", 14).origin == "libshadow_builtin.so"
    assert known.versions("", "Relu")[-1].origin == "builtin"


def test_indexing(known):
    assert known["Conv"].domain == known["ai.onnx::Conv"].domain == ""
    assert known["FusedConv"].domain == "com.microsoft"
    assert "test.ops::Foo" in known and "Foo" in known and known["Foo"] in known
    assert "other::Foo" not in known and "Nothing" not in known
    with pytest.raises(UnknownOpError, match=r"test\.ops::Foo or test\.more::Foo"):
        catalog(cases.library("two_domains"), builtins=False, probe=False)["Foo"]


@pytest.mark.runtime
def test_search(known):
    assert {"Conv", "ConvTranspose", "com.microsoft::FusedConv"} <= set(names(known.search("CONV")))
    assert names(known.search("*::Fused?onv")) == ["com.microsoft::FusedConv"]
    assert names(known.search("ai.onnx::LeakyRelu")) == ["LeakyRelu"]
    assert names(known.search(domain="test.ops")) == ["test.ops::Foo"]
    softmax = known.search("softma[x]", domain="ai.onnx", all_versions=True, opset=13)
    assert [op.since_version for op in softmax] == [1, 11, 13]
    assert names(known.search("HardSwish", opset=13)) == []
    assert known.search(provider="cpu") == known.search(provider="CPUExecutionProvider") != known.ops
    assert known.search("[") == ()


@pytest.mark.runtime
def test_docs_are_there_whether_or_not_the_build_has_them(known):
    documented = known.with_docs()
    assert "convolution" in documented["Conv"].doc
    assert "weight tensor" in documented["Conv"].inputs["W"].doc
    assert "Relu" in names(documented.search("rectified linear", in_docs=True))
    assert documented.search("rectified linear") == ()


def test_a_library_a_path_and_a_manifest_give_the_same_catalog(tmp_path):
    path = real.library("mmdeploy")
    library = scans.scan(path)
    ortintrospect.save_manifest([library], tmp_path / "ops.json")
    listings = [catalog(given, builtins=False).ops for given in (path, library, tmp_path / "ops.json")]
    assert listings == [library.ops] * 3
    assert len(library.ops) == 6


def test_an_empty_catalog_says_so():
    assert str(Catalog()) == "0 custom ops from 0 libraries"
