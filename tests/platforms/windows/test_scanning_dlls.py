"""Scans of DLLs, held against scans of the Linux builds of the same source."""

import json

import pytest

import ortintrospect
from ortintrospect.manifest import dumps
from support import real, windows
from support.building import EXAMPLE, build
from support.real import Score

pytestmark = windows.only

EXTENSIONS = "onnxruntime-extensions==0.15.0"  # the newest release that has both builds


def scan(target, folder, *flags, env=None):
    done = windows.cli("scan", target, *flags, "-o", folder / "windows.json", env=env)
    assert done.returncode == 0, done.stderr
    return ortintrospect.scan(folder / "windows.json")


def write_contract(library, folder):
    (folder / "contract.json").write_text(dumps(library))
    return folder / "contract.json"


def interface(library):
    """All that a model depends on, apart from the defaults."""
    return {
        op.qualified_name: (
            op.inputs,
            op.outputs,
            op.providers,
            op.attributes_complete,
            {each.name: each.type for each in op.attributes},
        )
        for op in library.ops
    }


def facts(library):
    """Each default and each "required" that is known."""
    attributes = [(op.name, each) for op in library.ops for each in op.attributes]
    return {
        (name, each.name, field, value)
        for name, each in attributes
        for field, value in (("default", each.default), ("required", each.required))
        if value is not None
    }


def test_extensions_gives_what_its_linux_build_gives(tmp_path):
    on_linux = ortintrospect.scan(real.wheel(EXTENSIONS))
    on_windows = scan("onnxruntime-extensions", tmp_path)
    assert on_windows.package == on_linux.package
    assert interface(on_windows) == interface(on_linux) and len(on_windows.ops) == 64
    assert facts(on_windows) <= facts(on_linux)
    unknown = {fact[:3] for fact in facts(on_linux) - facts(on_windows)}
    assert unknown <= {
        ("BertTokenizerDecoder", "pad_token", "default"),
        ("DecodeImage", "color_space", "default"),
        ("EncodeImage", "color_space", "default"),
    }
    assert ortintrospect.diff(on_linux, on_windows).findings == ()


@pytest.mark.slow
def test_extensions_keeps_its_contract_from_linux(tmp_path):
    contract = write_contract(ortintrospect.scan(real.wheel(EXTENSIONS)), tmp_path)
    done = windows.cli("verify", "onnxruntime-extensions", "--against", contract)
    assert done.returncode == 0 and "in ONNX Runtime" in done.stdout, done.stdout + done.stderr


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mmdeploy", "onnx-extended", "onnx-extended-optim"])
def test_other_msvc_builds_give_what_their_linux_builds_give(name, tmp_path):
    """mmdeploy links to onnxruntime.dll, and calls it while it loads."""
    on_linux, on_windows = ortintrospect.scan(real.library(name)), scan(real.dll(name), tmp_path)
    assert interface(on_windows) == interface(on_linux)
    score = Score().add(on_windows, real.answer_key(name))
    assert score.invented == score.wrongly_decided == score.wrong_defaults == score.wrongly_complete == []
    assert facts(on_windows) >= facts(on_linux)
    done = windows.cli("diff", write_contract(on_linux, tmp_path), real.dll(name))
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.slow
def test_a_stub_for_onnxruntime_leads_to_us(tmp_path):
    (alone := tmp_path / "ops.dll").write_bytes(real.dll("mmdeploy").read_bytes())
    library = scan(alone, tmp_path, "--no-probe", "--stub-missing")
    assert library.stubbed == ("onnxruntime.dll",) and len(library.ops) == 6


@pytest.mark.slow
@pytest.mark.parametrize("compiler", ["zig", "MinGW"])
def test_the_tests_own_library_gives_nothing_else_than_on_linux(compiler, tmp_path):
    """Their strings and exceptions differ from each other's, and from MSVC's."""
    if compiler == "zig":
        dll = windows.build("attributes.cc", flags=["-O2"])
    else:
        dll = build(
            "attributes.cc", name="a.dll", flags=["-O2", "-static"], compiler="x86_64-w64-mingw32-g++"
        )
    on_linux, on_windows = ortintrospect.scan(build("attributes.cc", flags=["-O2"])), scan(dll, tmp_path)
    assert interface(on_windows) == interface(on_linux)
    assert facts(on_windows) <= facts(on_linux)
    assert {fact[0] for fact in facts(on_linux) - facts(on_windows)} <= {"Vocabulary"}


def test_only_a_default_that_holds_elsewhere_is_one(tmp_path):
    library = scan(windows.build("windows.cc", flags=["-UNDEBUG"]), tmp_path, env={"WITH": "defaults"})
    defaults = {op.name: {each.name: each.default for each in op.attributes} for op in library.ops}
    assert defaults["FromTheMachine"] == {"threads": None, "day": None, "process": None, "fixed": 12}
    assert defaults["LikeAString"] == {"first": 4096, "second": 0, "length": 0, "capacity": 15}
    assert defaults["AlignedByHand"] == {"size": None}
    assert not any(each.when_absent for op in library.ops for each in op.attributes)


@pytest.mark.slow
def test_a_break_of_a_contract_from_linux_shows(tmp_path):
    contract, library = tmp_path / "contract.json", windows.build(EXAMPLE / "custom_ops.cc")
    contract.write_text((EXAMPLE / "contract.json").read_text().replace('"default": 0.5', '"default": 0.25'))
    done = windows.cli("diff", contract, library, "--json")
    assert done.returncode == 1 and "alpha" in json.loads(done.stdout)["findings"][0]["message"]
