"""`check`: the steps in order, and the reconciling of our findings with ORT's answer."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import reduce
from typing import Any, NamedTuple

from ortintrospect._features.check import functions, libraries as supply, provenance, runtime_checks, standard
from ortintrospect._features.check.names import Names
from ortintrospect._features.check.nodes import NodeChecker
from ortintrospect._features.check.observer import Observer
from ortintrospect._features.check.omissions import Omissions
from ortintrospect._features.check.providers import choose_providers, lack_of_device, with_plugins
from ortintrospect._features.check.runtime_checks import LoadAttempt
from ortintrospect._features.check.walk import Walk
from ortintrospect._lint import Problem, Problems, broken_runtime, check_rules as rules, overlapping_runtimes
from ortintrospect._model import (
    Model,
    ModelLike,
    is_standard_domain,
    metadata_problems,
    on_disk,
    paused_collector,
)
from ortintrospect._output import describe_blocked
from ortintrospect._process import system
from ortintrospect._runtime import Catalog, OrtClient, installed_runtime, plugins, with_builtins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import Provider, Providers
from ortintrospect._util import BlockedError, Permissions, count
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library, Targets
from ortintrospect.schema import CPU


class Running(NamedTuple):
    inputs: Mapping[str, Any]  # by name: arrays, or what `read_feeds` makes them from
    seed: int
    permissions: Permissions | None = None  # If inputs are made up, all that runs the model is confined.


def check_model(
    model: ModelLike,
    libraries: Targets,
    providers: Provider | Iterable[Provider] | None,
    options: ScanOptions,
    *,
    static: bool,
    running: Running | None,
) -> Report:
    if running and static:
        raise InputError("A static check does not run the model.", "Leave out --static or --run.")
    if running:
        installed_runtime.require("Running a model")
        system.require_core("Running a model")
    with (
        paused_collector() if static else nullcontext(),
        OrtClient(options.timeout).with_head_start() as ort,
        on_disk(model) as read,
    ):
        if running:
            from ortintrospect._features.check.feeds import read_feeds

            running = running._replace(inputs=read_feeds(read, running.inputs))
        scanned = resolve(libraries, options.for_ops(name for ops in read.op_counts.values() for name in ops))
        scanned, asked = (
            (scanned, {}) if providers is None else choose_providers(providers, scanned, options, ort)
        )
        if running and any(value.name not in running.inputs for value in read.inputs):
            given = (library.source.permissions for library in scanned if library.source)
            running = running._replace(permissions=reduce(Permissions.joined, given, options.permissions))
        if ort.works:
            catalog = with_builtins(scanned, ort)
        else:
            catalog = Catalog(scanned, standard.all_ops(), None, "only ONNX Runtime knows them")
        return _check(read, catalog, asked, ort, static, running)


def _check(
    model: Model, catalog: Catalog, asked: Providers, ort: OrtClient, static: bool, running: Running | None
) -> Report:
    libraries = catalog.libraries
    given = plugins.provider_names(libraries)
    order = [*asked, CPU] if asked else [*given, CPU, *(ort.build.providers if ort.works else ())]
    omissions = Omissions(libraries, ort if ort.works and not static else None)
    permissions = running.permissions if running else None
    with Observer(ort.timeout, catalog, is_confined=permissions is not None) as observer, omissions:
        checker = NodeChecker(model, catalog, list(dict.fromkeys(order)), observer, omissions)
        names = Names(model, catalog)
        walk = Walk(model, names, checker, release=catalog.release)
    versions = runtime_checks.version_problems(ort, model, libraries, walk.builtin_domains)
    for problem in (
        *(versions if model.format == "onnx" else ()),
        *functions.problems(model, catalog, walk.called, catalog.release),
        *walk.tensors.problems(),
        *(Problem(rules.BAD_METADATA, text) for text in metadata_problems(model)),
        *supply.problems(model, libraries, catalog.runtime_version, names.wanted),
        *provenance.problems(model, libraries),
    ):
        walk.problems.add(problem)

    reference = ort.name if ort.works else "the ONNX standard"
    checked = [f"{count(walk.nodes, 'node')} against {reference}", *supply.supplies(libraries, walk.used)]
    gaps = observer.gaps() + omissions.gaps()
    gaps += describe_blocked(op for library in libraries for op in library.ops if model.uses(op))
    if spare := len(model.functions) - len(walk.called):
        gaps.append(f"{count(spare, 'function')} that nothing calls")

    providers = asked or {name: {} for name in (*sorted(checker.needed_providers.keys() - {CPU}), CPU)}
    obstacle = ort.first_obstacle(libraries, list(providers)) if ort.works else ort.absence
    if not (static or obstacle):
        providers = asked or with_plugins(providers, libraries, ort)
        obstacle = lack_of_device(providers, libraries, ort)
        for plugin in () if asked or obstacle else libraries:
            if plugin.factories and ort.devices_of(plugin) == []:
                gaps.append(f"a session with {plugin.name}: it finds no device here")
    if not (static or obstacle):
        try:
            answer = runtime_checks.load(ort, model, libraries, providers, permissions)
        except BlockedError as error:
            obstacle = error.cause
    if static or obstacle:
        if catalog.kernels_unknown:
            gaps.append(f"the kernels of built-in ops: {catalog.kernels_unknown}")
        gaps.append(f"loading in ONNX Runtime: {'the check is static' if static else obstacle}")
        findings = walk.problems.findings(model.name, with_doubts=True)
    else:
        findings = _reconciled(walk.problems, answer, model.name)
        checked.append(answer.failure or f"{ort.name} loads the model with {', '.join(answer.providers)}")
        if not answer.failure:
            gaps += [f"{name}: it did not start" for name in providers if name not in answer.providers]
    if running and (obstacle or answer.failure):
        gaps.append(f"running the model: {obstacle or 'it does not load'}")
    elif running:
        ran = _run(ort, model, libraries, providers, running)
        if ran.checked and not ran.findings:  # A node of the main graph has then run as it is.
            findings = [each for each in findings if not _is_settled_by_a_run(each, model)]
        findings += ran.findings
        checked += ran.checked
        gaps += ran.not_checked
    if ort.defect:
        findings.append(broken_runtime(ort.defect))
    elif ort.works and not set(providers) <= set(ort.providers_with(libraries)):
        findings += overlapping_runtimes()
    secrets = tuple(secret for library in libraries for secret in library.secrets)
    return Report(tuple(findings), tuple(checked), tuple(gaps), secrets=secrets)


def _run(
    ort: OrtClient, model: Model, libraries: Sequence[Library], providers: Providers, running: Running
) -> Report:
    from ortintrospect._features.check.model_run import ModelRun
    from ortintrospect._runtime import ModelRunner

    files = list(map(ort.file_of, libraries))
    in_empty_folder = running.permissions is not None and not _names_a_file_here(model)
    runner = ModelRunner(ort, model, files, providers, running.permissions, in_empty_folder)
    try:
        return ModelRun(runner, libraries).report(running.inputs, running.seed)
    except BlockedError as error:
        return Report(skipped_checks=(f"running the model: {error.cause}",))


def _names_a_file_here(model: Model) -> bool:
    """Whether a custom node has a relative path that leads somewhere from the current folder."""
    nodes = (node for node in model.all_nodes() if not is_standard_domain(node.domain))
    values = (value for node in nodes for value in node.attributes.values())
    texts = (item for value in values for item in (value if isinstance(value, tuple) else [value]))
    return any(isinstance(text, str) and not os.path.isabs(text) and os.path.exists(text) for text in texts)


def _is_settled_by_a_run(finding: Finding, model: Model) -> bool:
    if finding.rule not in (rules.NEEDED_PARAMETER.id, rules.UNSEEN_RANK.id):
        return False
    return set(finding.nodes) <= set(map(model.graph.label, range(len(model.graph.nodes))))


def _reconciled(problems: Problems, answer: LoadAttempt, subject: str) -> list[Finding]:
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
