"""Comparing what two builds of a library need of the machine that loads them."""

from collections.abc import Iterator

from ortintrospect._binary import demands_of
from ortintrospect._features.diff.affected import Change
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._output import describe_machine
from ortintrospect._semantics import floors
from ortintrospect.findings import Check
from ortintrospect.library import Demands, Library


def compare_demands(old: Library, new: Library, report: Collector) -> Iterator[Change]:
    """Yield each way in which the new build works on fewer machines. An older manifest has no demands."""
    was, now = demands_of(old), demands_of(new)
    if was is None or now is None:
        return
    if was.architecture != now.architecture or len({was.system, now.system} - {"ELF"}) > 1:
        kinds = " and ".join(describe_machine(each.system, each.architecture) for each in (was, now))
        report.skip(Check.PLATFORM, f"the two are for {kinds}", what="what it needs of a machine")
        return
    yield from _floors(was, now)
    yield from _instruction_sets(was, now)
    yield from _cuda(was, now)


def _floors(was: Demands, now: Demands) -> Iterator[Change]:
    risen = [
        part for part, version in now.floors.items() if floors.is_above(version, was.floors.get(part, "0"))
    ]
    above = [part for part in risen if floors.is_above_runtime(part, now.floors[part])]

    def describe(parts: list[str]) -> str:
        earlier = (was.floors.get(part, "none") for part in parts)
        named = (floors.name(part, now.floors[part]) for part in parts)
        return " and ".join(
            f"{name} (before: {version})" for name, version in zip(named, earlier, strict=True)
        )

    if above:
        message = f"It needs {describe(above)}, so it no longer loads on some machines that run ONNX Runtime."
        yield Change(rules.DEMANDS_RAISED, message, about="versions")
    elif risen:
        message = f"It needs {describe(risen)}. ONNX Runtime's newest wheels need as much."
        yield Change(rules.DEMANDS_RAISED, message, about="versions", lowered_to="note")


def _instruction_sets(was: Demands, now: Demands) -> Iterator[Change]:
    if was.instruction_sets is None:
        return
    if added := [each for each in now.instruction_sets or () if each not in was.instruction_sets]:
        message = (
            f"It now uses {', '.join(added)} without asking, so it crashes on a processor that lacks that."
        )
        yield Change(rules.DEMANDS_RAISED, message, about="instruction sets")


def _cuda(was: Demands, now: Demands) -> Iterator[Change]:
    """A cubin serves the later GPUs of its major version. PTX serves all later ones, which compile it."""

    def has_cubin_for(gpu: int) -> bool:
        return any(each <= gpu and each // 10 == gpu // 10 for each in now.cuda_cubins)

    def has_ptx_for(gpu: int) -> bool:
        return any(each <= gpu for each in now.cuda_ptx)

    gone = [each for each in was.cuda_cubins if each not in now.cuda_cubins]
    lost = [f"sm_{each}" for each in gone if not (has_cubin_for(each) or has_ptx_for(each))]
    lost += [f"the PTX for compute_{each}" for each in was.cuda_ptx[:1] if not has_ptx_for(each)]
    if lost:
        message = f"It has lost {', '.join(lost)}, so its CUDA kernels fail on the GPUs that this served."
        yield Change(rules.CUDA_ARCHITECTURE_REMOVED, message)
    elif gone:
        names = ", ".join(f"sm_{each}" for each in gone)
        message = f"It has lost {names}. Those GPUs get the code for an earlier one, which may be slower."
        yield Change(rules.CUDA_ARCHITECTURE_REMOVED, message, lowered_to="warning")
