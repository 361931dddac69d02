"""`check`: inspect the model, have ORT load it, reconcile the two answers, and run it if asked."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import reduce
from itertools import chain
from typing import NamedTuple

from ortintrospect import _fuzz, _runtime, limits
from ortintrospect._analysis import LoadedLibraries, standard
from ortintrospect._features.check.inspection import GraphInspection
from ortintrospect._features.check.libraries import (
    REMOVE_IMPORT,
    choose_providers,
    lack_of_device,
    library_problems,
    provenance_problems,
    supplies,
    with_plugins,
)
from ortintrospect._features.check.op_code import Omissions, OpCode
from ortintrospect._lint import (
    Collector,
    Problem,
    Problems,
    broken_runtime,
    check_rules as rules,
    overlapping_runtimes,
    start_alone,
)
from ortintrospect._model import (
    Model,
    ModelLike,
    Node,
    canonical_domain,
    is_standard_domain,
    metadata_problems,
    on_disk,
    paused_gc,
    unrelated_model,
    with_sizes,
)
from ortintrospect._output import blocked_checks
from ortintrospect._process import Confinement, Level, LoadModel, SessionSpec, system
from ortintrospect._runtime import Catalog, OrtClient, OrtFailure, installed_runtime, plugins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import LAST_CUSTOM_OPSET, Provider, Providers
from ortintrospect._util import BlockedError, Permissions, count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Library, Targets
from ortintrospect.schema import CPU
from ortintrospect.values import Tolerance

_STANDARD_NODE = Node("", "", "Identity", ("x",), ("y",))
_LEVEL_NAMES: dict[Level, str] = {
    "disabled": "ORT_DISABLE_ALL",
    "basic": "ORT_ENABLE_BASIC",
    "extended": "ORT_ENABLE_EXTENDED",
}


class _LoadAttempt(NamedTuple):
    """What came of loading the model in ORT."""

    failure: str | None  # a sentence
    remedy: str | None = None
    providers: Sequence[str] = ()  # those that started
    level: Level | None = None  # after a failure: the highest level of optimisation at which it loads


class ModelRunOptions(NamedTuple):
    """How `check --run` is to run the model."""

    inputs: "_fuzz.InputSources"
    dims: Mapping[str, int] | None
    seed: int
    tolerance: Tolerance


class _Run(NamedTuple):
    """A run whose inputs have been read."""

    how: ModelRunOptions
    model: Model  # with the sizes that the user has set
    given: "_fuzz.GivenInputs"
    permissions: Permissions | None = None  # If inputs are made up, all that runs the model is confined.


def check_model(
    model: ModelLike,
    libraries: Targets,
    providers: Provider | Iterable[Provider] | None,
    options: ScanOptions,
    *,
    static: bool,
    running: ModelRunOptions | None,
) -> Report:
    """Serve `check`, which describes the arguments. Waivers are left to the caller."""
    if running and static:
        raise InputError(
            "A static check does not run the model.", "Leave out --static, or --run and its options."
        )
    if running:
        installed_runtime.require("Running a model")
        system.require_core("Running a model")
    with (
        paused_gc() if static else nullcontext(),
        OrtClient.prestarted(options.timeout) as ort,
        on_disk(model) as read,
    ):
        run = None
        if running:
            sized = with_sizes(read, running.dims)
            run = _Run(running, sized, _fuzz.read_inputs(sized, running.inputs))
        scanned = resolve(libraries, options.for_ops(name for ops in read.op_counts.values() for name in ops))
        asked: Providers = {}
        if providers is not None:
            scanned, asked = choose_providers(providers, scanned, options, ort)
        if run and any(value.name not in run.given.arrays for value in read.inputs):
            given = (library.source.permissions for library in scanned if library.source)
            run = run._replace(permissions=reduce(Permissions.joined, given, options.permissions))
        return _check(read, standard.catalog_of(scanned, ort), asked, ort, static, run)


def _check(
    model: Model, catalog: Catalog, asked: Providers, ort: OrtClient, static: bool, run: _Run | None
) -> Report:
    """Inspect, load and run the model. `asked` are the providers that the user named, if any."""
    libraries, report = catalog.libraries, Collector()
    report.subjects.append(model.name)
    permissions = run.permissions if run else None
    inspection = _inspect(model, catalog, asked, ort, static, permissions, report)

    needed = sorted(inspection.node_checks.needed_providers - {CPU})
    providers = asked or {name: {} for name in (*needed, CPU)}
    obstacle = ort.first_obstacle(libraries, list(providers)) if ort.works else ort.absence
    if static:
        obstacle = "the check is static"
    if not obstacle:
        providers = asked or with_plugins(providers, libraries, ort)
        obstacle = lack_of_device(providers, libraries, ort)
        for plugin in () if asked or obstacle else libraries:
            if plugin.factories and ort.devices_of(plugin) == []:
                report.skip(Check.PROVIDER, "it finds no device here", what=f"a session with {plugin.name}")
    if not obstacle:
        try:
            answer = _load(ort, model, libraries, providers, permissions)
        except BlockedError as error:
            obstacle = error.cause
        else:
            unstarted = _unstarted(asked, answer, libraries, ort)
            report.add(*(replace(each, subject=model.name) for each in unstarted.values()))
            if unstarted and answer.failure:  # That says nothing about the model.
                obstacle = f"{next(iter(unstarted))} does not start"
    if obstacle:
        if catalog.kernels_unknown:
            report.skip(Check.BUILTIN_KERNELS, catalog.kernels_unknown)
        for names, ops in inspection.problems.remove_unknown().items():
            reason = f"{ort.name if ort.works else 'the ONNX standard'} lists no kernels of {some(names)}"
            report.skip(Check.BUILTIN_KERNELS, reason, what=f"the kernels for {some(ops)}", ops=ops)
        report.skip(Check.LOAD, obstacle)
        report.add(*inspection.problems.findings(model.name, with_doubts=True))
    else:
        report.add(*_reconciled(inspection.problems, answer, model.name))
        report.done(answer.failure or f"{ort.name} loads the model with {', '.join(answer.providers)}")
        for name in () if answer.failure else providers:
            if name not in answer.providers and name not in asked:
                report.skip(Check.PROVIDER, "it did not start", what=name)

    if run and (obstacle or answer.failure):
        report.skip(Check.RUN_MODEL, obstacle or "it does not load")
    elif run:
        from ortintrospect._features.check.model_run import run_model  # It needs numpy.

        runner = _runtime.ModelRunner.of(ort, run.model, libraries, providers, permissions)
        ran = run_model(runner, libraries, answer.providers, run.given, run.how.seed, run.how.tolerance)
        if ran.checked and not ran.findings:  # A node of the main graph has then run as it is.
            report.findings = [each for each in report.findings if not _is_settled_by_a_run(each, model)]
        report.include(ran)
    if ort.defect:
        report.add(broken_runtime(ort.defect))
    elif ort.works and not set(providers) <= set(ort.providers_with(libraries)):
        report.add(*overlapping_runtimes())
    report.secrets += (secret for library in libraries for secret in library.secrets)
    return report.report()


def _inspect(
    model: Model,
    catalog: Catalog,
    asked: Providers,
    ort: OrtClient,
    static: bool,
    permissions: Permissions | None,
    report: Collector,
) -> GraphInspection:
    """Find the problems that need no session, and tell `report` what was and was not checked."""
    libraries = catalog.libraries
    available = [*plugins.provider_names(libraries), CPU, *(ort.build.providers if ort.works else ())]
    providers = list(dict.fromkeys([*asked, CPU] if asked else available))
    confinement = Confinement.NONE if permissions is None else Confinement.IN_PLACE
    with (
        LoadedLibraries(catalog.release, ort.timeout, confinement, limits.USES) as loaded,
        Omissions(libraries, ort if ort.works and not static else None) as omissions,
    ):
        code = OpCode(catalog, loaded)
        inspection = GraphInspection(model, catalog, providers, code, omissions)
        inspection.walk()
    versions = _version_problems(ort, model, libraries, inspection.builtin_domains)
    for problem in (
        *(versions if model.format == "onnx" else ()),
        *inspection.definition_problems(),
        *(Problem(rules.BAD_METADATA, text) for text in metadata_problems(model)),
        *library_problems(model, libraries, catalog.runtime_version, inspection.unknown_ops.wanted),
        *provenance_problems(model, libraries),
    ):
        inspection.problems.add(problem)

    reference = ort.name if ort.works else "the ONNX standard"
    report.done(
        f"{count(inspection.nodes, 'node')} against {reference}", *supplies(libraries, inspection.used)
    )
    used = (op for library in libraries for op in library.ops if model.uses(op))
    report.skipped_checks += (*code.skipped_checks(), *omissions.skipped_checks(), *blocked_checks(used))
    if spare := len(model.functions) - len(inspection.called):
        report.skip(Check.NODES, what=f"{count(spare, 'function')} that nothing calls")
    return inspection


def _version_problems(
    ort: OrtClient, model: Model, libraries: Sequence[Library], builtin_domains: Container[str]
) -> Iterator[Problem]:
    """Find the IR version and the opsets that ORT does not support.

    ORT tells its limits only by refusing, so it is given a tiny model for each version. `builtin_domains` are
    those in which the model uses one of its own ops.
    """
    if not model.has_ir_version:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model has no IR version.", "Set its `ir_version`.")
    if not model.imports:
        yield Problem(rules.UNSUPPORTED_VERSION, "The model imports no opset.", "Fill its `opset_import`.")
    if not ort.works:
        return
    trials = {f"IR version {model.ir_version}": unrelated_model(ir_version=model.ir_version)}
    # Every import is checked, also one that a later one replaces. There is no limit for the alias ai.onnx,
    # and a library raises the limit of its domain.
    raised = {domain for library in libraries for domain in library.domains}
    for domain, opset in chain(model.imports, *(function.imports for function in model.functions)):
        if is_standard_domain(domain) and (
            domain not in raised or (not domain and opset > LAST_CUSTOM_OPSET)
        ):
            trials[_import_name(domain, opset)] = unrelated_model(imports=((domain, opset),))
    # Even then, ORT does not find its own ops at an opset that it does not know.
    for domain, opset in model.opsets.items():
        if domain in builtin_domains:
            imports, node = ((domain or "ai.onnx", opset),), None if domain else _STANDARD_NODE
            trials.setdefault(_import_name(domain, opset), unrelated_model(imports=imports, node=node))
    remedies = dict(_idle_imports(model))
    for version, trial in trials.items():
        if not ort.loads(trial):
            message = f"{ort.name} does not support {version}."
            yield Problem(rules.UNSUPPORTED_VERSION, message, remedies.get(version))


def _import_name(domain: str, opset: int) -> str:
    return f"opset {opset} of {domain or 'ai.onnx'}"


def _idle_imports(model: Model) -> Iterator[tuple[str, str]]:
    """Name the imports that serve no node, in the model or in a function, each with its remedy."""
    # ORT inlines a function's nodes, which then need the model's import too.
    used = {(domain, model.opsets.get(domain)) for domain in model.op_counts}
    for function in model.functions:
        nodes = (node for graph in function.body.all_graphs() for node in graph.nodes)
        used.update((node.domain, function.opsets.get(node.domain)) for node in nodes)
    for imports in (model.imports, *(function.imports for function in model.functions)):
        for name, opset in imports:
            if (canonical_domain(name), opset) not in used:
                remedy = REMOVE_IMPORT if len(imports) > 1 else "Import a lower opset: no node uses this one."
                yield _import_name(name, opset), remedy


def _load(
    ort: OrtClient,
    model: Model,
    libraries: Sequence[Library],
    providers: Providers,
    permissions: Permissions | None,
) -> _LoadAttempt:
    """Load the model in a worker. With `permissions` it is confined, and may raise `BlockedError`."""
    session = SessionSpec(
        model.path, providers, list(map(ort.file_of, libraries)), model.format == "ort", permissions
    )
    # In a child, or a run that is forked from the worker later would lack the library's threads.
    result, _ = ort.call_in_child(LoadModel(session))
    if not isinstance(result, OrtFailure):
        return _LoadAttempt(None, providers=result)
    remedy = None
    if result.ending is None:
        failure = f"{ort.name} refuses the model: {result.error.text}"
    elif result.timed_out:
        failure = f"{ort.name} takes over {ort.timeout:g} seconds {result.ending.activity}."
        remedy = "If it is only slow, raise the timeout."
    else:
        failure = f"{ort.name} ends with {result.how_it_ended} while {result.ending.activity}."
    if level := _level_that_loads(ort, session):
        how = "without optimisations" if level == "disabled" else f"with only the {level} optimisations"
        failure += f" An optimisation is to blame: it loads {how}."
        lower = f"Set the session's `graph_optimization_level` to {_LEVEL_NAMES[level]}, or change the nodes."
        remedy = f"{lower} {remedy}" if remedy else lower
    return _LoadAttempt(failure, remedy, level=level)


def _level_that_loads(ort: OrtClient, session: SessionSpec) -> Level | None:
    """Find the highest level of optimisation that loads a model, which fails at ORT's default."""
    highest = None
    with suppress(BlockedError):
        for level in _LEVEL_NAMES:
            if isinstance(ort.call_in_child(LoadModel(session, level))[0], OrtFailure):
                break
            highest = level
    return highest


def _unstarted(
    asked: Providers, answer: _LoadAttempt, libraries: Sequence[Library], ort: OrtClient
) -> dict[str, Finding]:
    """Give a finding for each provider that was asked for and does not start, by its name."""
    findings = {}
    for name in asked:
        if name in answer.providers:
            continue
        if finding := start_alone(name, asked, libraries, ort):
            findings[name] = finding
        elif not answer.failure:
            message = f"{name} starts by itself, but not in this model's session."
            findings[name] = rules.PROVIDER_FAILS.finding(message, remedy="")
    return findings


def _is_settled_by_a_run(finding: Finding, model: Model) -> bool:
    """Whether the finding is only a doubt that nodes of the main graph can run."""
    if finding.rule not in (rules.NEEDED_PARAMETER.id, rules.UNSEEN_RANK.id):
        return False
    return set(finding.nodes) <= set(map(model.graph.label, range(len(model.graph.nodes))))


def _reconciled(problems: Problems, answer: _LoadAttempt, subject: str) -> list[Finding]:
    """Make the findings agree with ORT's answer: there is an error if and only if it failed."""
    findings = problems.findings(subject, with_doubts=bool(answer.failure))
    if not answer.failure:
        return [
            replace(each, severity="warning", message=f"{each.message} This ONNX Runtime loads it even so.")
            if each.severity == "error"
            else each
            for each in findings
        ]
    if answer.level or not any(each.severity == "error" for each in findings):
        findings.append(rules.LOAD_FAILS.finding(answer.failure, subject=subject, remedy=answer.remedy))
    return findings
