"""A stray access on a kernel's own heap is always found, and no sound use of that heap is blamed."""

import pytest

import ortintrospect
from support.kernels import found, only, scanned

pytestmark = pytest.mark.runtime

FAULTS = {
    "ReadsFarPastBlock": ("reads-out-of-bounds", "past the end of one of its heap blocks in ReadsFar"),
    "WritesJustPastBlock": ("writes-out-of-bounds", "outside one of its heap blocks in WritesJust"),
    "ReadsJustPastTinyBlock": ("reads-out-of-bounds", "past the end of one of its heap blocks in ReadsJust"),
    "ReadsBeforeBlock": ("reads-out-of-bounds", "before the start of one of its heap blocks in ReadsBefore"),
    "WritesPastOneOfManyBlocks": ("writes-out-of-bounds", "outside one of its heap blocks in WritesPastOne"),
    "WritesBeforeBlock": (
        "writes-out-of-bounds",
        "before the start of one of its heap blocks in WritesBefore",
    ),
    "ReadsFreedBlock": ("reads-out-of-bounds", "a heap block that is freed in ReadsFreed"),
    "ConstructorOverruns": (
        "writes-out-of-bounds",
        "constructor writes outside one of its heap blocks in Con",
    ),
    "ConstructorOverrunsAndRefuses": ("writes-out-of-bounds", "constructor writes outside one of its heap"),
}


def test_each_stray_access_is_named():
    report = ortintrospect.verify(only(scanned("own_heap.cc"), *FAULTS), run=True)
    assert found(report) == sorted((op, rule, "error") for op, (rule, _) in FAULTS.items())
    for finding in report.findings:
        assert FAULTS[finding.op.removeprefix("cases::")][1] in finding.message
        assert "guarded heap" in finding.remedy


def test_sound_uses_of_the_heap():
    sound = [op.name for op in scanned("own_heap.cc") if op.name.startswith("Sound")]
    report = ortintrospect.verify(only(scanned("own_heap.cc"), *sound), run=True)
    assert not report.findings and not report.not_checked and report.kernels_run == 6
