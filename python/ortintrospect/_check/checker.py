"""`check`: the steps in order, and the reconciling of our findings with ORT's answer."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace

from ortintrospect import _ort as runtime
from ortintrospect import _scan as scanner
from ortintrospect._check import libraries as supply
from ortintrospect._check import rules, standard
from ortintrospect._check.names import Names
from ortintrospect._check.nodes import Judge
from ortintrospect._check.observer import Observer
from ortintrospect._check.problems import Problem, Problems
from ortintrospect._check.runtime_checks import Answer, Runtime
from ortintrospect._check.walk import Walk
from ortintrospect._model import description as describing
from ortintrospect._model.graph import Model
from ortintrospect._model.reading import ModelLike, on_disk
from ortintrospect._ort.catalog import Catalog
from ortintrospect._ort.schemas import read_builtins
from ortintrospect._report import waivers
from ortintrospect._semantics.providers import KNOWN_PROVIDERS, Provider, Providers, normalize
from ortintrospect._util.text import count, near
from ortintrospect.errors import InputError, MissingRuntimeError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library, Target
from ortintrospect.schema import CPU


def check(
    model: ModelLike,
    libraries: Target | Iterable[Target] = (),
    *,
    static: bool = False,
    providers: Provider | Iterable[Provider] | None = None,
    waive: str | Iterable[str] = (),
    strict: bool = False,
    entry: str | None = None,
    imports: str | Iterable[str] = (),
    timeout: float | None = None,
    stub_missing: bool = False,
) -> Report:
    """List every reason why a model would not load with these libraries, and what would go unnoticed.

    `model` is a path, bytes or an `onnx.ModelProto`. Unless `static` is set, the installed ONNX Runtime then
    loads it in a worker, and has the last word. `providers` are those of the intended session; by default,
    any of the installed build. The last four options are `scan`'s.
    """
    waived = waivers.parse_all(waive)
    with ExitStack() as stack:
        read = stack.enter_context(on_disk(model))
        scanned = scanner.resolve(
            libraries, entry=entry, imports=imports, timeout=timeout, stub_missing=stub_missing
        )
        ort = None
        with suppress(MissingRuntimeError):
            ort = stack.enter_context(Runtime(timeout)) if runtime.is_installed() else None
        asked = None if providers is None else _providers(providers, scanned, ort)
        report = _check(read, _catalog(scanned, ort, timeout), asked or None, ort, static, timeout)
    return replace(waivers.apply(report, waived), strict=strict)


def _providers(
    given: Provider | Iterable[Provider], libraries: Sequence[Library], ort: Runtime | None
) -> Providers:
    known = [*(name for library in libraries for op in library.ops for name in op.providers)]
    known += [*sorted(KNOWN_PROVIDERS), *(ort.known if ort else ())]
    providers = normalize(given, known)
    for name in providers:
        if name not in known:
            similar = near(name, known, 1) or [CPU]
            raise InputError(f"There is no provider {name}.", f"Give a name like {similar[0]}.")
    return providers


def _catalog(libraries: tuple[Library, ...], ort: Runtime | None, timeout: float | None) -> Catalog:
    if ort:
        builtins = read_builtins(timeout)
        return Catalog(libraries, builtins.ops, builtins.version, builtins.kernels_unknown)
    return Catalog(libraries, standard.all_ops(), None, "there is no ONNX Runtime")


def _check(
    model: Model,
    catalog: Catalog,
    asked: Providers | None,
    ort: Runtime | None,
    static: bool,
    timeout: float | None,
) -> Report:
    libraries = catalog.libraries
    order = [*asked, CPU] if asked else [CPU, *(ort.available if ort else ())]
    with Observer(timeout) as observer:
        judge = Judge(model, catalog, list(dict.fromkeys(order)), observer)
        walk = Walk(model, Names(model, catalog), judge)
    versions = ort.version_problems(model) if ort and model.format == "onnx" else ()
    for problem in (
        *versions,
        *(Problem(rules.EXTERNAL_DATA, text) for text in describing.data_problems(model)),
        *(Problem(rules.BAD_METADATA, text) for text in describing.metadata_problems(model)),
        *supply.problems(model, libraries, catalog.runtime_version),
    ):
        walk.problems.add(problem)

    reference = ort.name if ort else "the ONNX standard"
    checked = [f"{count(walk.nodes, 'node')} against {reference}", *supply.supplies(libraries, walk.used)]
    gaps = observer.gaps()
    if spare := len(model.functions) - len(walk.called):
        gaps.append(f"{count(spare, 'function')} that nothing calls")

    providers = asked or {name: {} for name in (*sorted(judge.needed_providers.keys() - {CPU}), CPU)}
    obstacles = (
        list(ort.obstacles(libraries, providers)) if ort else ["it is not installed, or does not import"]
    )
    if static or obstacles or not ort:
        if catalog.kernels_unknown:
            gaps.append(f"the kernels of built-in ops: {catalog.kernels_unknown}")
        gaps.append(f"loading in ONNX Runtime: {'the check is static' if static else obstacles[0]}")
        findings = walk.problems.findings(model.name, with_doubts=True)
    else:
        answer = ort.load(model, libraries, providers)
        findings = _reconciled(walk.problems, answer, model.name)
        checked.append(answer.failure or f"{ort.name} loads the model with {', '.join(answer.providers)}")
        if not answer.failure:
            gaps += [f"{name}: it did not start" for name in providers if name not in answer.providers]
    return Report(tuple(findings), tuple(checked), tuple(gaps))


def _reconciled(problems: Problems, answer: Answer, subject: str) -> list[Finding]:
    """There is an error if and only if ORT failed."""
    findings = problems.findings(subject, with_doubts=bool(answer.failure))
    if not answer.failure:
        return [
            replace(each, severity="warning", message=f"{each.message} This ONNX Runtime loads it even so.")
            if each.severity == "error"
            else each
            for each in findings
        ]
    if not any(each.severity == "error" for each in findings):
        findings.append(rules.LOAD_FAILS.finding(answer.failure, subject=subject, remedy=answer.remedy))
    return findings
