"""Saving and loading manifests."""

import copy
import json
import math
from dataclasses import replace
from importlib import resources
from pathlib import Path

import jsonschema
import pytest
from hypothesis import given, strategies as st

import ortintrospect
from ortintrospect import Attribute, ManifestError, load_manifest, save_manifest
from ortintrospect.manifest import dumps, loads
from support import real, scans
from support.ops import changed_op

STORED = Path(__file__).parents[1] / "data/manifests/format-1.json"
DOCUMENT = json.loads(STORED.read_text())
SCHEMA = json.loads((resources.files("ortintrospect.manifest") / "schema.json").read_text())
MINIMAL = """{"format": 1, "libraries": [{"name": "libcustom.so", "ops": [{
  "domain": "my.domain", "name": "Foo", "since_version": 1, "a later key": [],
  "inputs": [{"name": "Input0", "types": ["tensor(float)"], "option": "single"}], "outputs": [],
  "attributes": [{"name": "alpha", "type": "float", "required": null, "default": 1}],
  "kernels": [{"provider": "CPUExecutionProvider", "inputs": ["tensor(float)"], "outputs": []}]}]}]}"""


def places(value, place=()):
    yield place
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[key], (*place, key))


def changed(place, value):
    document = holder = copy.deepcopy(DOCUMENT)
    for step in place[:-1]:
        holder = holder[step]
    holder[place[-1]] = value
    return json.dumps(document)


def test_the_stored_manifest_opens_whole():
    """This file stands for what users have committed: it is never rewritten."""
    assert json.loads(dumps(load_manifest(STORED))) == DOCUMENT


def test_a_scan_survives_and_fits_the_schema(tmp_path):
    scanned = (scans.scan(real.library("onnxruntime-extensions")),)
    save_manifest(scanned, tmp_path / "any name")
    assert ortintrospect.scan_all(tmp_path / "any name") == scanned
    jsonschema.validate(json.loads(dumps(scanned)), SCHEMA)


def test_the_schema_describes_every_key():
    jsonschema.validate(DOCUMENT, SCHEMA)
    jsonschema.validate(json.loads(MINIMAL), SCHEMA)
    described = {place[-1] for place in places(SCHEMA) if place[-2:-1] == ("properties",)}
    used = {place[-1] for place in places(DOCUMENT) if place and "example" not in place[:-1]}
    assert {key for key in used if isinstance(key, str)} <= described


def test_a_minimal_manifest():
    (library,) = loads(MINIMAL)
    assert str(library["Foo"]) == "my.domain::Foo(float) -> () {alpha: float = 1.0, ...}"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "utf-32"])
def test_as_editors_and_shells_save_it(tmp_path, encoding):
    (tmp_path / "контракт").write_bytes(MINIMAL.replace("Foo", "运算").replace("\n", "\r\n").encode(encoding))
    assert "运算" in ortintrospect.scan(tmp_path / "контракт")


@pytest.mark.parametrize(
    "default", [math.inf, -math.inf, (math.inf, 0.1), "inf", "\udcff\0", -(2**63), 1e-45]
)
def test_awkward_values(default):
    (library,) = loads(MINIMAL)
    attribute = Attribute("a", ortintrospect.values.type_of(default), False, default)
    library = replace(library, ops=(changed_op(library["Foo"], attributes=[attribute]),))
    json.loads(dumps(library), parse_constant=pytest.fail)
    assert loads(dumps(library)) == (library,)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("", "line 1, column 1"),
        (MINIMAL[:-20], "line 5"),
        ("[" * 100_000, "nesting"),
        ("{}", 'lacks "format"'),
        ('{"format": 2}', "Upgrade"),
        ('{"format": 1, "libraries": []}', "empty"),
        (
            MINIMAL.replace('"single"', '"many"'),
            r"libraries\[0\].ops\[0\].inputs\[0\].option: expected one of",
        ),
        (MINIMAL.replace('"since_version": 1,', ""), r'ops\[0\]: the key "since_version" is missing'),
        (
            MINIMAL.replace('"default": 1', '"default": "x"'),
            r"attributes\[0\]: the default is not of the type",
        ),
        (MINIMAL.replace("Foo", r"\ud800"), "surrogate"),
    ],
    ids=lambda text: text[:12],
)
def test_a_malformed_manifest_names_the_place(text, said):
    with pytest.raises(ManifestError, match=said):
        loads(text)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["float", "shape", "a"]), inner)
    ),
    max_leaves=3,
)


@given(st.sampled_from(list(places(DOCUMENT))[1:]), JUNK)
def test_any_damage_is_refused_or_survives(place, junk):
    try:
        libraries = loads(changed(place, junk))
    except ManifestError:
        return
    assert dumps(loads(dumps(libraries))) == dumps(libraries)
