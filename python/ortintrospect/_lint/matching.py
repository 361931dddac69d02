"""Recognising the findings of an earlier report, after a rebuild, with another seed or in another ORT.

A kernel's fault is known by its place in the code. Any other finding is known by its message, less what
differs between builds and machines.
"""

import itertools
import operator
import re
from collections.abc import Callable, Collection, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from typing import NamedTuple

from ortintrospect._binary import MODEL_SUFFIXES
from ortintrospect._lint import check_rules, diff_rules, run_rules, verify_rules
from ortintrospect._lint.problems import list_names
from ortintrospect._lint.registry import BROKEN_RUNTIME, OVERLAPPING_RUNTIMES
from ortintrospect._util import one_line, without_folders
from ortintrospect.findings import SEVERITIES, Finding

KERNEL_FAULTS = {rule.id for rule in run_rules.RULES} - {run_rules.KERNEL_NOT_RUN.id}

# Their messages tell of inputs, counts or this machine, and not of which finding it is.
_KNOWN_WITHOUT_MESSAGE = {
    run_rules.KERNEL_NOT_RUN.id,
    *(rule.id for rule in (*run_rules.REFERENCE_RULES, *diff_rules.RESULT_RULES)),
    BROKEN_RUNTIME.id,
    OVERLAPPING_RUNTIMES.id,
    verify_rules.NOT_A_LIBRARY.id,
    verify_rules.NO_ENTRY_POINT.id,
    verify_rules.API_NOT_LINKED.id,
    verify_rules.LINKS_ONNXRUNTIME.id,
    verify_rules.REGISTRATION_CRASHES.id,
    verify_rules.REGISTRATION_HANGS.id,
    verify_rules.REGISTRATION_GROWS.id,
    verify_rules.SECOND_REGISTRATION.id,
    verify_rules.STRUCT_TOO_NEW.id,
    verify_rules.UNRELEASED_API.id,
    verify_rules.KERNEL_NOT_CONFIRMED.id,
}
_KNOWN_BY_NODES = {rule.id for rule in check_rules.RUN_RULES}  # Their messages tell of generated inputs.
# Which input shows these first depends on what memory holds, or on timing.
_FOUND_BY_CHANCE = {
    run_rules.UNINITIALISED_RESULT.id,
    run_rules.RESULT_VARIES.id,
    run_rules.DEPENDS_ON_EARLIER_RUNS.id,
    run_rules.NOT_THREAD_SAFE.id,
    run_rules.RACES_WITHIN_CALL.id,
}
# Their messages name a step and then, after a colon, quote ORT, whose words change with its release.
_KNOWN_BY_STEP = {verify_rules.RUNTIME_FAILURE.id, verify_rules.PLUGIN_DOES_NOT_START.id}

_RELEASE = r"1\.\d+(\.\d+)?([-+.]?[a-z]+\d*)?"
_RUNTIME_VERSION = re.compile(rf"(?<=ONNX Runtime ){_RELEASE}|{_RELEASE}(?= is installed)")
_ADDRESS = re.compile(r"0x[0-9a-fA-F]{6,}|\+0x[0-9a-fA-F]+")
_SUFFIX = r"\.(?:so|dll|dylib|pyd|whl|onnx|ort|json|toml)(?:\.\d+)*"
_SOURCE_SUFFIX = r"\.(?:c|cc|cpp|cxx|cu|cuh|h|hpp|rs)(?=:\d)"
_FILE = re.compile(rf"""(?<![^\s'"(\[])(?P<path>[^\s'"(\[]+(?:{_SUFFIX}|{_SOURCE_SUFFIX}))(?::\d+)*(?!\w)""")
# A number counts as a version if it is set off or dotted: ops-2, ops_v1.2rc1 or ops1.2, and not ops_cuda12.
_FILE_VERSION = re.compile(r"([-_.]v?\d+|v?\d+(?=\.\d))(\.\d+)*(\.?(a|b|rc|dev|post)\d*)?(\+\w+)?(?![a-z])")
_PLATFORM = re.compile(r" \(([^()/\\]+)\)$")  # what --no-load puts after a file's name

_Test = Callable[[Finding, Finding], bool]  # of an earlier finding and a present one


# Libraries and models


def pair_subjects(earlier: Collection[str], present: Collection[str]) -> dict[str, str]:
    """Map earlier libraries and models to the present ones of the same name, but for folder and version."""
    pairs = {name: name for name in earlier if name in present}
    candidates = [(old, new) for old in earlier for new in present if _are_named_alike(old, new)]
    candidates.sort(key=lambda names: SequenceMatcher(None, *names).ratio(), reverse=True)
    for old, new in candidates:
        if old not in pairs and new not in pairs.values():
            pairs[old] = new
    return pairs


def _are_named_alike(one: str, other: str) -> bool:
    platforms = {found[1] for name in (one, other) if (found := _PLATFORM.search(name))}
    is_same_kind = one.lower().endswith(MODEL_SUFFIXES) == other.lower().endswith(MODEL_SUFFIXES)
    return is_same_kind and len(platforms) < 2 and _stem(one) == _stem(other)


@lru_cache(maxsize=1024)
def _stem(path: str) -> str:
    """Reduce a file's name to what stays between builds: `ops` for `out/libops-1.2.so` and for `ops.dll`."""
    name = re.split(r"[/\\]|: ", _PLATFORM.sub("", path))[-1].casefold()
    return _FILE_VERSION.sub("", re.sub(f"{_SUFFIX}$", "", name)).removeprefix("lib")


# Findings


class Pairing(NamedTuple):
    """How some findings compare with earlier ones, by their indices."""

    accepted: set[int]  # the present findings that are known, and no worse
    recurring: set[int]  # the earlier findings that are still there


def pair_findings(earlier: Sequence[Finding], present: Sequence[Finding]) -> Pairing:
    """Compare findings of one rule, op and subject. As a rule, an earlier one accepts one present one."""
    is_fault = any(finding.rule in KERNEL_FAULTS for finding in present)
    tests: Sequence[_Test] = (_has_same_words, _has_same_meaning)
    if is_fault:
        tests = (_is_on_same_line, _is_in_same_function, _may_be_same_place, _may_be_inlined)
    unpaired, waiting, accepted = dict(enumerate(earlier)), dict(enumerate(present)), set()
    # A finding that got worse is paired last. It is new, but the earlier one is not gone.
    for grade, fits in itertools.product((_is_as_bad, _is_no_worse, None), tests):
        for index, new in list(waiting.items()):
            alike = {i: old for i, old in unpaired.items() if _may_be_about_same(old, new) and fits(old, new)}
            fitting = (i for i, old in alike.items() if not grade or grade(old, new))
            if (partner := next(fitting, None)) is not None:
                del unpaired[partner], waiting[index]
                if grade:
                    accepted.add(index)
    recurring = set(range(len(earlier))) - unpaired.keys()
    if is_fault:  # Without lines, the number of places says nothing: a compiler copies and merges code.
        for (i, old), (index, new) in itertools.product(enumerate(earlier), enumerate(present)):
            if _may_be_about_same(old, new) and _may_be_same_place(old, new) and None in (old.line, new.line):
                recurring.add(i)
                if _is_no_worse(old, new):
                    accepted.add(index)
    return Pairing(accepted, recurring)


def _is_no_worse(old: Finding, new: Finding) -> bool:
    """Whether its severity has not risen, and it has not spread to more nodes or more ordinary inputs."""
    has_spread = (
        0 < len(old.nodes) < len(new.nodes)
        or new.on_every_input > old.on_every_input
        or new.is_crash > old.is_crash
        or (new.rule not in _FOUND_BY_CHANCE and new.input_looks_valid > old.input_looks_valid)
    )
    return SEVERITIES.index(new.severity) >= SEVERITIES.index(old.severity) and not has_spread


def _is_as_bad(old: Finding, new: Finding) -> bool:
    return old.severity == new.severity and _is_no_worse(old, new)


def _is_on_same_line(old: Finding, new: Finding) -> bool:
    return (old.function, old.line) == (new.function, new.line)


def _is_in_same_function(old: Finding, new: Finding) -> bool:
    return old.function == new.function


def _may_be_same_place(old: Finding, new: Finding) -> bool:
    return old.function == new.function or None in (old.function, new.function)


def _may_be_about_same(old: Finding, new: Finding) -> bool:
    return old.about == new.about or None in (old.about, new.about)


def _may_be_inlined(old: Finding, new: Finding) -> bool:
    """Whether only one side has debug information. The other names an inlined function's caller."""
    return (old.line is None) != (new.line is None)


def _has_same_words(old: Finding, new: Finding) -> bool:
    return (old.message, old.nodes) == (new.message, new.nodes)


def _has_same_meaning(old: Finding, new: Finding) -> bool:
    """Whether the messages agree. One may go on with further sentences, on what this machine showed."""
    if old.rule in _KNOWN_BY_NODES:
        return old.nodes == new.nodes and _may_be_same_place(old, new)
    return old.rule in _KNOWN_WITHOUT_MESSAGE or all(map(operator.eq, _sentences(old), _sentences(new)))


@lru_cache(maxsize=4096)
def _sentences(finding: Finding) -> tuple[str, ...]:
    """Split a message into sentences, without its nodes, folders, line numbers, addresses and versions."""

    def file_name(file: re.Match[str]) -> str:
        stem = _stem(file["path"])
        return "<subject>" if stem == _stem(finding.subject or "") else stem

    text = finding.message
    if finding.nodes:
        text = text.rsplit(f" {list_names('node', finding.nodes)}", 1)[0]
    if finding.rule in _KNOWN_BY_STEP:
        text = text.partition(": ")[0]
    if finding.rule != verify_rules.RUNTIME_TOO_OLD.id:  # Its releases are the library's and the user's.
        text = _RUNTIME_VERSION.sub("", text)
    text = _ADDRESS.sub("", _FILE.sub(file_name, without_folders(one_line(text))))
    return tuple(text.rstrip(".").split(". "))
