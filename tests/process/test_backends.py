"""Requests give the same results from a fork and from a newly spawned process."""

import pytest

import ortintrospect
from ortintrospect.manifest import dumps
from support import cases, real
from support.building import build
from support.model_cases import MODELS
from support.scripted import domain, make, op

LIBRARIES = {
    "real": lambda: real.library("onnxruntime-extensions"),
    "choices in the code": lambda: build("attributes.cc", flags=["-O2"]),
    "crashing trials": lambda: make(domain(op(attributes=[("n", "int", "crash"), ("m", "int", 4)]))),
    "second registration": lambda: cases.library("second_call_releases"),
    "releases": lambda: cases.library("more_ops_from_20"),
    "stubs": lambda: cases.library("missing_dependency"),
}


def with_each_backend(monkeypatch, function):
    for backend in ("fork", "spawn"):
        monkeypatch.setenv("ORTINTROSPECT_BACKEND", backend)
        yield function()


@pytest.mark.parametrize("name", LIBRARIES)
@pytest.mark.slow
def test_the_same_manifest(monkeypatch, name):
    path = LIBRARIES[name]()
    forked, spawned = with_each_backend(monkeypatch, lambda: ortintrospect.scan(path, stub_missing=True))
    assert forked.minimum_runtime and dumps(forked) == dumps(spawned)


@pytest.mark.parametrize("name", ["attrs", "create_crashes_in_ort"])
@pytest.mark.slow
def test_the_same_verdict_of_the_runtime(monkeypatch, name):
    forked, spawned = with_each_backend(monkeypatch, lambda: ortintrospect.verify(cases.library(name)))
    assert forked == spawned and forked.ok == (name == "attrs")


def test_the_same_check(monkeypatch):
    case = MODELS["constructor_crashes"]
    reports = with_each_backend(monkeypatch, lambda: ortintrospect.check(case.model(), case.library_path()))
    forked, spawned = reports
    assert forked == spawned and not forked.ok


@pytest.mark.parametrize("flags", [["-pthread"], pytest.param(["-fopenmp"], marks=pytest.mark.slow)], ids=str)
def test_a_library_that_starts_threads_gets_spawned_processes(flags):
    library = ortintrospect.scan(build("threads.cc", flags=flags))
    (found,) = library
    assert found.attributes_complete and library.second_registration.outcome == "same"
    assert {each.name: each.default for each in found.attributes} == {"alpha": 0.5, "n": 3}


def test_a_backend_that_does_not_exist(monkeypatch):
    monkeypatch.setenv("ORTINTROSPECT_BACKEND", "thread")
    with pytest.raises(ortintrospect.InputError, match="fork or spawn"):
        ortintrospect.scan(cases.library("plain"))


def test_a_library_that_ignores_sigchld(monkeypatch):
    monkeypatch.setenv("DOES", "ignore children")
    for library in with_each_backend(monkeypatch, lambda: ortintrospect.scan(build("entry.cc"))):
        assert library.second_registration.outcome == "same" and library["Op0"].attributes_complete
