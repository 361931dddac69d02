"""Whether an execution provider that was asked for starts, and the finding if it does not."""

from collections.abc import Sequence

from ortintrospect._lint import check_rules as rules
from ortintrospect._lint.provider_files import ProviderDiagnosis
from ortintrospect._process import FindProviderFiles, ProviderFiles, StartProvider
from ortintrospect._runtime import OrtClient, OrtFailure, installed_runtime, plugins
from ortintrospect._semantics import Providers
from ortintrospect._util import did_you_mean, near
from ortintrospect.findings import Finding
from ortintrospect.library import Library
from ortintrospect.schema import CPU


def plugins_of_provider(
    name: str, asked: Providers, libraries: Sequence[Library], ort: OrtClient
) -> list[Library]:
    """Find the plugins that may give the provider. One that takes any name prefers a name unknown to ORT."""
    named = [library for library in libraries if name in plugins.provider_names([library])]
    known = {*ort.build.provider_names, *plugins.provider_names(libraries)}
    if named or name in ort.build.providers or (name in known and not known.issuperset(asked)):
        return named
    return list(filter(plugins.takes_any_name, libraries))


def start_alone(name: str, asked: Providers, libraries: Sequence[Library], ort: OrtClient) -> Finding | None:
    """Start one provider alone, so that a failure is named and does not spoil the session.

    Returns None if it starts.
    """
    supplying = plugins_of_provider(name, asked, libraries, ort)
    if not supplying and name not in ort.build.providers:
        return _unavailable(name, ort.providers_with(libraries), ort)
    for plugin in supplying:
        if obstacle := ort.obstacle(plugin):
            remedy = "Give the plugin itself, with its dependencies, to ONNX Runtime 1.23 or later."
            return rules.PROVIDER_UNAVAILABLE.finding(f"{name}: {plugin.name} {obstacle}.", remedy=remedy)
        if isinstance(devices := ort.devices_of(plugin), OrtFailure):
            message = f"{name} does not start: registering {plugin.name} {devices}"
            return rules.PROVIDER_FAILS.finding(
                message, remedy="`ortintrospect verify` finds a plugin's faults."
            )
    if name == CPU:
        return None
    failure, _ = ort.call_in_child(StartProvider(name, asked[name], list(map(ort.file_of, supplying))))
    if failure is None:
        return None
    why = f"starting it {failure}" if failure.ending else failure.error.text
    files = None if supplying else ort.call_in_child(FindProviderFiles(name))[0]
    if not isinstance(files, ProviderFiles):
        return rules.PROVIDER_FAILS.finding(f"{name} does not start: {why}")
    diagnosis = ProviderDiagnosis(files)
    # ONNX Runtime names only the first library that it misses.
    said = "." if files.missing else f": {why.rstrip('. ')}."
    message = f"{name} does not start{said} {diagnosis.message()}"
    return rules.PROVIDER_FAILS.finding(message, remedy=diagnosis.remedy())


def start_for_libraries(name: str, libraries: Sequence[Library], timeout: float) -> Finding | None:
    """Start a provider of the build alone, after importing the modules that these libraries were given."""
    imports = (module for library in libraries if library.source for module in library.source.imports)
    with OrtClient(timeout, tuple(dict.fromkeys(imports))) as ort:
        return start_alone(name, {name: {}}, [], ort)


def _unavailable(name: str, available: Sequence[str], ort: OrtClient) -> Finding:
    known = [*ort.build.provider_names, *available]
    if name not in known:
        similar = near(name, known, 1) or near(f"{name}ExecutionProvider", known, 1)
        remedy = did_you_mean(similar) or f"There are {', '.join(available)}. Give a plugin with `--lib`."
        return rules.PROVIDER_UNAVAILABLE.finding(f"{ort.name} knows no provider {name}.", remedy=remedy)
    message = f"{name} is not in this build of {ort.name}, which has {', '.join(ort.build.providers)}."
    overlap = installed_runtime.find_overlap()
    return rules.PROVIDER_UNAVAILABLE.finding(message, remedy=overlap.remedy if overlap else None)
