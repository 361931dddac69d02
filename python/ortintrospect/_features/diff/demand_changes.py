"""Comparing what two builds of a library need of the machine that loads them."""

from collections.abc import Iterator

from ortintrospect._binary import demands_of
from ortintrospect._features.diff.affected import Change
from ortintrospect._lint import Collector, diff_rules as rules
from ortintrospect._output import describe_machine
from ortintrospect._semantics import floors
from ortintrospect.findings import Check
from ortintrospect.library import Demands, Library

# Targets for one GPU alone, each with another GPU that the plain target serves too
_SIBLINGS = {"100a": "103", "120a": "121"}


def compare_demands(old: Library, new: Library, report: Collector) -> Iterator[Change]:
    """Yield each way in which the new build works on fewer machines. An older manifest has no demands."""
    was, now = demands_of(old), demands_of(new)
    if was is None or now is None:
        return
    systems = {was.system, now.system} - {"ELF"}
    if was.architecture != now.architecture or len(systems) > 1:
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
    def is_served(target: str, by: Demands = now) -> bool:
        return any(_serves(each, _gpu(target), is_ptx=False) for each in by.cuda_cubins) or any(
            _serves(each, _gpu(target), is_ptx=True) for each in by.cuda_ptx
        )

    def loses_gpus(ptx: str) -> bool:
        if ptx.isdigit():  # Only such PTX serves the GPUs that are yet to come.
            return not any(each.isdigit() and _gpu(each) <= _gpu(ptx) for each in now.cuda_ptx)
        return not is_served(ptx)

    gone = [each for each in was.cuda_cubins if _gpu(each) not in map(_gpu, now.cuda_cubins)]
    siblings = [_SIBLINGS[each] for each in now.cuda_cubins if each in _SIBLINGS]
    left_out = [each for each in siblings if is_served(each, by=was)]
    lost = [f"sm_{each}" for each in dict.fromkeys(gone + left_out) if not is_served(each)]
    lost += [f"the PTX for compute_{each}" for each in was.cuda_ptx if loses_gpus(each)][:1]
    if lost:
        message = f"It has lost {', '.join(lost)}, so its CUDA kernels fail on the GPUs that this served."
        yield Change(rules.CUDA_ARCHITECTURE_REMOVED, message)
    elif gone:
        names = ", ".join(f"sm_{each}" for each in gone)
        message = f"It has lost {names}. Those GPUs get the code for an earlier one, which may be slower."
        yield Change(rules.CUDA_ARCHITECTURE_REMOVED, message, lowered_to="warning")


def _gpu(target: str) -> int:
    return int(target.rstrip("af"))


def _serves(target: str, gpu: int, *, is_ptx: bool) -> bool:
    """Whether code for a target, like 86 or 90a, runs on a GPU.

    With an `a` it runs on that GPU alone. Plain PTX runs on all later ones, which compile it, and other code
    on the later ones of its major version.
    """
    if target.endswith("a"):
        return _gpu(target) == gpu
    return _gpu(target) <= gpu and ((is_ptx and target.isdigit()) or _gpu(target) // 10 == gpu // 10)
