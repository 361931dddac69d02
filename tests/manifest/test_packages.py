"""The package that holds a library: in scans, manifests, pages and diffs."""

import json
import shutil
from pathlib import Path

import jsonschema
import pytest

from ortintrospect import BrokenOpError, diff, load_manifest, manifest, save_manifest, scan
from ortintrospect._binary.packages import owner
from ortintrospect.library import Package
from support import cases, packages, real
from support.cli import run_cli

ACME = Package("acme-ops", "1.10")


@pytest.fixture
def file(tmp_path):
    return packages.install(
        tmp_path / "site", "Acme_Ops", "1.10", {"lib/a,b/libx.so": cases.library("plain")}
    )


def test_only_the_file_that_was_installed_is_the_packages(file, tmp_path):
    (link := tmp_path / "link.so").symlink_to(file)
    assert owner(str(file)) == owner(str(link)) == ACME
    assert owner(shutil.copy(file, file.parent.parent)) is None
    file.write_bytes(file.read_bytes() + b"rebuilt")
    assert owner(str(file)) is None
    assert owner(str(real.library("onnxruntime-extensions"))).name == "onnxruntime-extensions"


def test_a_library_with_a_broken_op_has_its_package_too(tmp_path):
    file = packages.install(tmp_path, "Acme_Ops", "1.10", {"lib/libx.so": cases.library("null_op")})
    with pytest.raises(BrokenOpError) as caught:
        scan(file)
    assert caught.value.library.package == ACME


@pytest.mark.parametrize("name", ["RECORD", "METADATA"])
@pytest.mark.parametrize("content", [b"", b'\xff\0"libx.so', b"libx.so," + b"x" * 200_000], ids=range(3))
def test_damaged_records_name_no_package(file, tmp_path, name, content):
    next(tmp_path.glob(f"site/*/{name}")).write_bytes(content)
    assert owner(str(file)) is None


def test_a_contract_holds_across_versions(file, tmp_path):
    save_manifest(scan(file, probe=False), contract := tmp_path / "ops.json")
    schema = json.loads(Path(manifest.__file__).with_name("schema.json").read_text())
    jsonschema.validate(json.loads(contract.read_text()), schema)
    assert load_manifest(contract)[0].package == ACME
    packages.install(tmp_path / "new", "acme-ops", "2.0", {"acme_ops/libx.so": file})
    report = diff(contract, packages.wheel(tmp_path / "new", tmp_path / "any.whl"), probe=False)
    assert report.findings == ()
    assert report.checked[0].startswith(
        "libx.so (acme-ops 2.0): changes from the earlier libx.so (acme-ops 1.10)"
    )


@pytest.mark.slow
@pytest.mark.parametrize("command", ["scan", "export --format markdown", "export --format html"])
def test_headers_name_the_package_as_text(tmp_path, command):
    file = packages.install(tmp_path, "acme", "1<b>\x1b", {"acme/libx.so": cases.library("plain")})
    printed = run_cli(*command.split(), file).stdout
    assert ("the package acme 1<b>" if command == "scan" else "the package acme 1&lt;b&gt;") in printed
    assert "\x1b" not in printed
