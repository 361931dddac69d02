"""The oldest runtime and the second registration, as a scan records them."""

import pytest

from support import cases, real, scans
from support.judge import judging, node_of
from support.runtime import RELEASE
from support.scripted import make


@pytest.fixture(scope="module")
def judge():
    with judging() as function:
        yield function


@pytest.mark.runtime
@pytest.mark.parametrize(
    ("name", "release", "said"),
    [
        ("plain", 17, "API version 17"),
        ("api_24", 24, "API version 24"),
        ("version_24", 24, "op.version 24"),
        ("version_99", 28, "op.version 99"),
        ("api_of_host", 17, "op.version 17"),
        ("api_with_fallback", 17, ""),
        ("calls_api_18", 18, "calls KernelInfoGetAllocator"),
        ("any_output_infer_fn", 22, "only its shape function"),
        ("api_99", 99, "API version 99"),
    ],
)
def test_the_installed_runtime_works_just_if_it_is_new_enough(judge, name, release, said):
    minimum = scans.scan(cases.library(name)).minimum_runtime
    assert (minimum.release, minimum.all_ops_from) == (f"1.{release}", None)
    assert said in minimum.reason
    failed_at, _ = judge([cases.library(name)], node_of(cases.CASES[name]))
    assert (failed_at is None) == (release <= RELEASE)


def test_a_library_that_gives_older_releases_fewer_ops():
    minimum = scans.scan(cases.library("more_ops_from_20")).minimum_runtime
    assert (minimum.release, minimum.all_ops_from) == ("1.17", "1.20")


def test_a_library_that_adapts_to_the_version_string():
    library = scans.scan(real.library("onnxruntime-extensions"))
    assert library.api_versions == (32,)
    assert int(library.minimum_runtime.release[2:]) < 17


@pytest.mark.parametrize(
    ("name", "outcome"),
    [
        ("plain", "same"),
        ("domain_kept", "same"),
        ("second_call_fails", "failed"),
        ("second_call_crashes", "failed"),
        ("second_call_skips", "fewer"),
        ("second_call_releases", "invalidates"),
        ("second_call_grows", "more"),
    ],
)
def test_second_registration(name, outcome):
    assert scans.scan(make(cases.CASES[name].steps)).second_registration.outcome == outcome
