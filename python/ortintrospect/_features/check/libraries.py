"""The libraries and providers of a check: which are meant, their own faults, and how they fit the model."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from ortintrospect._binary import is_same_name
from ortintrospect._lint import (
    Problem,
    check_clashes,
    check_library,
    check_op,
    check_rules as rules,
    lookup,
    verify_rules as library_rules,
)
from ortintrospect._model import Model, stamps
from ortintrospect._runtime import OrtClient, plugins
from ortintrospect._scan import ScanOptions, resolve
from ortintrospect._semantics import (
    KNOWN_PROVIDERS,
    PLUGIN_ENTRY,
    Provider,
    Providers,
    needs,
    normalize,
    releases,
)
from ortintrospect._util import count, near, some
from ortintrospect.errors import InputError
from ortintrospect.findings import Finding
from ortintrospect.library import Library
from ortintrospect.schema import CPU

REMOVE_IMPORT = "Remove that import from `opset_import`: no node uses it."
_NCHWC = "com.microsoft.nchwc"


def library_problems(
    model: Model,
    libraries: Sequence[Library],
    version: str | None,
    wanted: Container[str],
    is_installed: bool,
) -> Iterator[Problem]:
    """Find what in the libraries keeps this model from loading, and those that it does not use.

    `version` is that of ORT. `wanted` names the libraries that an unknown op is meant for.
    """
    for clash in check_clashes(libraries):
        yield Problem(rules.LIBRARIES_CLASH, f"{clash.subject}: {clash.message}")
    for library in libraries:
        yield from _faults(library, model, releases.parse(version) if version else releases.NEWEST)
        if version:
            yield from _too_new(library, model, version, is_installed)
        last = releases.LAST_CUSTOM_OPSET
        for domain in filter(None, library.domains):
            if (opset := model.opsets.get(domain, 0)) > last:
                message = f"The model imports {domain} at {opset}, past the last custom opset, {last}."
                remedy = "Import a lower opset." if domain in model.op_counts else REMOVE_IMPORT
                yield Problem(rules.UNSUPPORTED_VERSION, message, remedy)
        if not (library.factories or library.name in wanted or any(map(model.uses, library.ops))):
            yield Problem(rules.UNUSED_LIBRARY, f"The model uses no op of {library.name}.")


def needs_for_model(library: Library, model: Model) -> list[needs.Need]:
    """List the releases that the library needs. What only one op needs counts if the model uses that."""
    found = [
        need for op in library.ops for need in needs.of_op(op) if need.breaks_every_model or model.uses(op)
    ]
    of_ops = (need.reason for op in library.ops for need in (needs.of_struct(op), *needs.of_op(op)))
    if (needed := needs.of_library(library)) is None:
        return found
    found += [needed] if needed.reason not in of_ops else []
    # With an older release it may register other ops than the scan saw, so its own need is the most.
    return [need for need in found if (need.release, need.patch) <= (needed.release, needed.patch)]


def _too_new(library: Library, model: Model, version: str, is_installed: bool) -> Iterator[Problem]:
    for need in needs_for_model(library, model):
        if not need.is_met_by(version):
            here = f"{version} is installed" if is_installed else f"the check is for {version}"
            message = (
                f"{library.name} needs ONNX Runtime {need.version}, and {here}: {need.reason.rstrip('.')}."
            )
            yield Problem(rules.FAULTY_LIBRARY, message, "Upgrade ONNX Runtime.", need.breaks_every_model)


def _faults(library: Library, model: Model, release: int) -> Iterator[Problem]:
    """Find those errors of `verify` that can keep this model from loading."""
    found = [each for each in check_library(library) if each.rule != library_rules.SECOND_REGISTRATION.id]
    for op in library.ops:
        faults = check_op(op, KNOWN_PROVIDERS, releases.NEWEST)
        if needs.overlooks_lack_of_source(op, release):
            faults = [each for each in faults if each.rule != library_rules.UNTYPED_OUTPUT.id]
        found += [each for each in faults if _breaks_every_model(each) or model.uses(op)]
    for each in found:
        if each.severity == "error":
            message = ": ".join(filter(None, (library.name, each.op, each.message)))
            yield Problem(rules.FAULTY_LIBRARY, message, each.remedy, _breaks_every_model(each))


def _breaks_every_model(finding: Finding) -> bool:
    return lookup(finding.rule).breaks_every_model


def supplies(libraries: Sequence[Library], used: Mapping[tuple[str, str], int]) -> Iterator[str]:
    """Say which ops each library supplies. `used` holds the number of nodes, by domain and op."""
    for library in libraries:
        numbers = ((op.qualified_name, used.get((op.domain, op.name))) for op in library.ops)
        if ops := [f"{name} ({count(number, 'node')})" for name, number in numbers if number]:
            yield f"{library.name} supplies {', '.join(ops)}"


def provenance_problems(model: Model, libraries: Sequence[Library]) -> Iterator[Problem]:
    """Find what ties the model to another processor, or to another version of a package."""
    if ops := model.op_counts.get(_NCHWC):
        yield Problem(
            rules.PROCESSOR_SPECIFIC,
            f"The model has {count(sum(ops.values()), 'node')} of {_NCHWC} ({some(ops)}), laid out for the"
            " kind of processor that optimised it. On another kind it may fail, or give wrong results.",
        )
    given = dict.fromkeys(library.package for library in libraries if library.package)
    for stamped in dict.fromkeys(stamps.read_packages(model.metadata).values()):
        for package in given:
            if is_same_name(package, stamped) and package.version != stamped.version:
                message = f"The model was stamped with {stamped}, and {package.version} is given."
                yield Problem(rules.OTHER_PACKAGE_VERSION, message)


def choose_providers(
    given: Provider | Iterable[Provider], libraries: Sequence[Library], options: ScanOptions, ort: OrtClient
) -> tuple[tuple[Library, ...], Providers]:
    """Resolve the providers that were asked for to their full names.

    Returns them after the libraries, to which those of the caller's plugins are added that they need.
    """
    known = [*(name for library in libraries for op in library.ops for name in op.providers)]
    known += [*sorted(KNOWN_PROVIDERS), *(ort.build.provider_names if ort.works else ())]
    known += [*plugins.registered_in_caller(), *plugins.provider_names(libraries)]
    providers = normalize(given, known)
    as_plugins = ScanOptions(probe=options.probe, entry=PLUGIN_ENTRY, timeout=options.timeout)
    libraries = [*libraries, *resolve(plugins.paths_to_add(providers, libraries), as_plugins)]
    libraries = plugins.named_as_asked(libraries, providers, ort.build.providers if ort.works else [CPU])
    for name in providers:
        if name not in known and name not in plugins.provider_names(libraries):
            if name in plugins.providers_in_caller():
                cause = (
                    f"This process has registered {name}, but its ONNX Runtime does not say from which file."
                )
                raise InputError(cause, "Give the plugin as a library.")
            similar = near(name, known, 1) or [CPU]
            remedy = f"Give a name like {similar[0]}, or give the plugin that supplies it as a library."
            raise InputError(f"There is no provider {name}.", remedy)
    return tuple(libraries), providers


def with_plugins(needed: Providers, libraries: Sequence[Library], ort: OrtClient) -> Providers:
    """Put the provider of each given plugin that has a device first, for a check that names none."""
    meant: list[str] = []
    for library in libraries:
        if needed.keys().isdisjoint(plugins.provider_names([library])):
            meant += ort.providers_with_devices(library)[:1]
    return {name: {} for name in (*meant, *needed)}


def lack_of_device(providers: Providers, libraries: Sequence[Library], ort: OrtClient) -> str | None:
    """Say which plugin's provider finds no device, if any.

    A plugin that cannot be registered at all is no such case: loading the model shows that.
    """
    for library in libraries:
        asked = [name for name in plugins.provider_names([library]) if name in providers]
        if asked and isinstance(devices := ort.devices_of(library), list):
            found = {device.provider for device in devices}
            for name in asked:
                if found.isdisjoint((name, library.name)):  # The second, if it takes any name.
                    return f"{name} finds no device here"
    return None
