"""`check`: inspect the model, have ORT load it, reconcile the two answers, and run it if asked."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

from ortintrospect import _fuzz, _runtime, limits
from ortintrospect._analysis import LoadedLibraries, standard
from ortintrospect._features.check import versions
from ortintrospect._features.check.inspection import GraphInspection
from ortintrospect._features.check.libraries import (
    choose_providers,
    lack_of_device,
    library_problems,
    provenance_problems,
    supplies,
    with_plugins,
)
from ortintrospect._features.check.oldest_release import OldestRelease
from ortintrospect._features.check.op_code import Omissions, OpCode
from ortintrospect._lint import (
    Collector,
    Problem,
    Problems,
    broken_runtime,
    check_rules as rules,
    overlapping_runtimes,
    start_alone,
    start_for_libraries,
)
from ortintrospect._model import (
    Model,
    ModelLike,
    metadata_problems,
    on_disk,
    paused_gc,
    with_sizes,
)
from ortintrospect._output import blocked_checks
from ortintrospect._process import Confinement, Level, LoadModel, SessionSpec, system
from ortintrospect._runtime import Catalog, OrtClient, OrtFailure, installed_runtime, plugins, recorded
from ortintrospect._scan import ScanOptions, listed, resolve
from ortintrospect._semantics import Provider, Providers, op_without_kernel, releases
from ortintrospect._util import BlockedError, Permissions, count, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Check, Finding, Report
from ortintrospect.library import Library, Targets
from ortintrospect.schema import CPU
from ortintrospect.values import TensorType, Tolerance

_MOST_OUTPUTS = 8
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
    shapes: Mapping[str, Sequence[int | str | None]] = {}  # of the outputs, as the session reports them
    level: Level | None = None  # after a failure: the highest level of optimisation at which it loads
    without_kernel: str | None = None  # the type of the op for which ORT has found none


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
    runtime: str | None,
) -> Report:
    """Serve `check`, which describes the arguments. Waivers are left to the caller."""
    if running and static:
        raise InputError(
            "A static check does not run the model.", "Leave out --static, or --run and its options."
        )
    if running:
        installed_runtime.require("Running a model")
        system.require_core("Running a model")
    libraries = listed(libraries)
    # A library's modules are otherwise imported as it is registered, in a child that keeps their threads.
    imports = options.imports if providers or not libraries else ()
    with (
        paused_gc() if static else nullcontext(),
        OrtClient.prestarted(options.timeout, imports) as ort,
        on_disk(model) as read,
    ):
        run, other_release = None, _other_release(runtime, ort)
        if running and other_release:
            raise InputError(
                f"Only the installed {ort.name} can run the model, and not {runtime}.",
                "Leave out --runtime, or --run and its options.",
            )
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
        if other_release:
            return _check_for_release(read, recorded.catalog_at(other_release, scanned), asked, ort, static)
        return _check(read, standard.catalog_of(scanned, ort), asked, ort, static, run)


def _other_release(runtime: str | None, ort: OrtClient) -> int | None:
    """Give the release that the user has named, unless it is the installed one."""
    if runtime is None:
        return None
    with suppress(InputError):
        if ort.works and releases.parse(runtime) == releases.parse(ort.build.version):
            return None
    return recorded.require(runtime)


def _check_for_release(
    model: Model, catalog: Catalog, asked: Providers, ort: OrtClient, static: bool
) -> Report:
    """Inspect the model for a release that is not installed. The installed one may only raise a doubt."""
    libraries, report, name = catalog.libraries, Collector(), f"ONNX Runtime {catalog.runtime_version}"
    report.subjects.append(model.name)
    inspection = _inspect(model, catalog, asked, ort, static, None, report, is_installed=False)
    _skip_unknown_kernels(inspection.problems, f"what is known of {name}", report)
    report.add(*inspection.problems.findings(model.name, with_doubts=True))
    report.skip(Check.LOAD, f"{catalog.runtime_version} is not installed")
    if expanded := sorted(inspection.node_checks.expanded):
        what = f"the kernels of the ops into which {name} expands {some(expanded)}"
        report.skip(Check.BUILTIN_KERNELS, what=what, ops=expanded)
    if model.format != "onnx":
        report.skip(Check.LOAD, what=f"whether {name} reads this version of the .ort format")
    # Another provider's failure here would say nothing about the model.
    providers = asked or {CPU: {}}
    can_load = (
        not static and ort.works and set(providers) == {CPU} and not ort.first_obstacle(libraries, [CPU])
    )
    is_new_enough = can_load and releases.parse(ort.build.version) >= (report.oldest_release or 0)
    if is_new_enough and report.report().ok:
        if (answer := _load(ort, model, libraries, providers, None)).failure:
            finding = rules.LOAD_FAILS.finding(
                f"{answer.failure} {name} may do the same.", subject=model.name
            )
            # It is settled if both releases lack a kernel for the same op.
            doubted = (each.op for each in report.findings if each.rule == rules.NO_KERNEL.id)
            is_settled = any(op and op.rpartition("::")[2] == answer.without_kernel for op in doubted)
            report.add(finding if is_settled else replace(finding, severity="warning"))
        else:
            report.done(f"the installed {ort.name} loads the model")
    report.secrets += (secret for library in libraries for secret in library.secrets)
    return report.report()


def _skip_unknown_kernels(problems: Problems, source: str, report: Collector) -> None:
    """Turn the problems of nodes that a provider with unlisted kernels may take into skipped checks."""
    for names, ops in problems.remove_unknown().items():
        reason = f"{source} lists no kernels of {some(names)}"
        report.skip(Check.BUILTIN_KERNELS, reason, what=f"the kernels for {some(ops)}", ops=ops)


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
            if answer.failure and not asked:
                unstarted = _unstarted_for_nodes(needed, libraries, ort)
            else:
                unstarted = _unstarted(asked, answer, libraries, ort)
            report.add(*(replace(each, subject=model.name) for each in unstarted.values()))
            if unstarted and answer.failure:  # That says nothing about the model.
                obstacle = f"{next(iter(unstarted))} does not start"
    if obstacle:
        if catalog.kernels_unknown:
            report.skip(Check.BUILTIN_KERNELS, catalog.kernels_unknown)
        _skip_unknown_kernels(inspection.problems, ort.name if ort.works else "the ONNX standard", report)
        report.skip(Check.LOAD, obstacle)
        report.add(*inspection.problems.findings(model.name, with_doubts=True))
    else:
        report.add(*_reconciled(inspection.problems, answer, model.name))
        report.done(answer.failure or f"{ort.name} loads the model with {', '.join(answer.providers)}")
        report.done(*_inferred_outputs(model, answer.shapes))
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
    *,
    is_installed: bool = True,
) -> GraphInspection:
    """Find the problems that need no session, and tell `report` what was and was not checked.

    `is_installed` says that the catalog is that of `ort`, and not of a recorded release.
    """
    libraries, asks_runtime = catalog.libraries, is_installed and ort.works
    in_any_build = list(dict.fromkeys([*(asked or plugins.provider_names(libraries)), CPU]))
    providers = list(
        dict.fromkeys([*in_any_build, *(ort.build.providers if asks_runtime and not asked else ())])
    )
    confinement = Confinement.NONE if permissions is None else Confinement.IN_PLACE
    with (
        LoadedLibraries(catalog.release, ort.timeout, confinement, limits.USES) as loaded,
        Omissions(libraries, ort if ort.works and not static else None) as omissions,
    ):
        code = OpCode(catalog, loaded)
        inspection = GraphInspection(model, catalog, providers, code, omissions)
        inspection.walk()
    reference = f"ONNX Runtime {catalog.runtime_version}" if catalog.runtime_version else "the ONNX standard"
    trials = versions.needed_versions(model, libraries, inspection.builtin_domains)
    oldest = OldestRelease(model, libraries, in_any_build, trials)
    problems = list(versions.absent_versions(model))
    if catalog.runtime_version:
        inspection.problems.rewrite(partial(oldest.explained, catalog.release))
        lower_ir_version = oldest.ir_version_for(catalog.release)
        problems += versions.unsupported(
            model, trials, catalog, ort if is_installed else None, lower_ir_version
        )
    for problem in (
        *problems,
        *inspection.definition_problems(),
        *(Problem(rules.BAD_METADATA, text) for text in metadata_problems(model)),
        *library_problems(
            model, libraries, catalog.runtime_version, inspection.unknown_ops.wanted, is_installed
        ),
        *provenance_problems(model, libraries),
    ):
        inspection.problems.add(problem)

    report.done(
        f"{count(inspection.nodes, 'node')} against {reference}", *supplies(libraries, inspection.used)
    )
    if inspection.compilers:
        report.done(f"it holds graphs that were compiled by {some(sorted(inspection.compilers))}")
    if model.format == "onnx":
        report.done(oldest.describe())
        report.oldest_release = oldest.release
    used = (op for library in libraries for op in library.ops if model.uses(op))
    report.skipped_checks += (*code.skipped_checks(), *omissions.skipped_checks(), *blocked_checks(used))
    if spare := len(model.functions) - len(inspection.called):
        report.skip(Check.NODES, what=f"{count(spare, 'function')} that nothing calls")
    return inspection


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
        return _LoadAttempt(None, providers=result.providers, shapes=result.output_shapes)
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
    return _LoadAttempt(failure, remedy, level=level, without_kernel=op_without_kernel(result.message))


def _inferred_outputs(model: Model, shapes: Mapping[str, Sequence[int | str | None]]) -> Iterator[str]:
    """Name the outputs for which ORT has inferred a size or a rank that the model leaves open."""
    graph, found = model.graph, []
    for value in graph.outputs:
        # A session gives no axes for an unknown rank too.
        shape, declared = tuple(shapes.get(value.name, ())), value.shape
        sizes = zip(shape, declared or (), strict=False)
        if shape and (
            declared is None or any(isinstance(size, int) and size != stated for size, stated in sizes)
        ):
            index = graph.producers.get(value.name)
            source = "" if index is None else f", from its {graph.nodes[index].op_type} node"
            stated = "with no shape" if declared is None else f"as {TensorType(value.type, declared)}"
            found.append(f"{value.name} as {TensorType(value.type, shape)}{source} (it is declared {stated})")
    if found:
        yield f"a session reports the output {some(found, _MOST_OUTPUTS)}"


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


def _unstarted_for_nodes(
    needed: Sequence[str], libraries: Sequence[Library], ort: OrtClient
) -> dict[str, Finding]:
    """Give a finding for each provider of the build that a node needs and that does not start."""
    findings = {}
    for name in needed:
        may_fail = name in ort.build.providers and not any(ort.starts(name, each) for each in libraries)
        if may_fail and (finding := start_for_libraries(name, libraries, ort.timeout)):
            findings[name] = finding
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
