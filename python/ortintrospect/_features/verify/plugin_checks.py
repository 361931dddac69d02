"""Plugin execution providers: what their factories lack, and their way through ONNX Runtime."""

from collections.abc import Iterator, Sequence

from ortintrospect._lint import loading_rules, verify_rules as rules
from ortintrospect._model import CustomNode, serialize
from ortintrospect._process import Device, ListDevices, LoadModel, Session, UnregisterPlugins
from ortintrospect._runtime import OrtClient, OrtFailure
from ortintrospect._util import Named, last_words
from ortintrospect.findings import Finding, Report
from ortintrospect.library import Library
from ortintrospect.schema import Op
from ortintrospect.values import TensorType


def confirm(ort: OrtClient, plugin: Library, known: Sequence[Finding]) -> Report:
    """Register it, make a session with each provider that has a device, and unregister it."""
    is_explained = any(finding.rule == loading_rules.INCOMPLETE_PLUGIN.id for finding in known)
    devices = ort.devices_of(plugin)
    if isinstance(devices, OrtFailure):
        failed = _blame(ort, "registering it", devices, is_explained)
        return Report(failed.findings, failed.checked, (f"its devices: {ort.name} does not register it",))
    file, started = ort.file_of(plugin), list(dict.fromkeys(device.provider for device in devices))
    for name in started:
        result, _ = ort.call_in_child(LoadModel(Session(_one_node(), {name: {}}, [file])))
        if isinstance(result, OrtFailure) and (result.ending or is_explained):
            return _blame(ort, f"making a session with {name}", result, is_explained)
        if isinstance(result, OrtFailure):
            message = f"In {ort.name}, making a session with {name} {result}"
            return Report((loading_rules.PLUGIN_DOES_NOT_START.finding(message),))
    ort.call_in_child(ListDevices(file), keep=True)
    failure, _ = ort.call_in_child(UnregisterPlugins(), fresh=False)
    if failure:
        return _blame(ort, "unregistering it", failure, is_explained=False)
    steps = ["registering", *(f"a session with {name}" for name in started), "unregistering"]
    return Report(
        checked=(f"in {ort.name}: {', '.join(steps)}", *_listing(devices)),
        skipped_checks=tuple(_gaps(plugin, started)),
    )


def _one_node() -> bytes:
    """ORT does not ask a provider what it takes of a model without nodes."""
    value = TensorType("tensor(float)", (2, 2))
    return serialize(CustomNode(Op("", "Relu", 14, Named(), Named()), [value], [value]))


def _listing(devices: Sequence[Device]) -> list[str]:
    return [f"its devices here: {', '.join(map(str, devices))}"] if devices else []


def _gaps(plugin: Library, started: Sequence[str]) -> Iterator[str]:
    for factory in plugin.factories:
        if factory.name not in started:
            yield f"a session with {factory.name}: it finds no device here"
    if started:
        yield "the built-in ops that it takes: `check --run` and `placement` try those of a model"


def _blame(ort: OrtClient, doing: str, failure: OrtFailure, is_explained: bool) -> Report:
    if is_explained:
        return Report(checked=(f"{ort.name} agrees: {doing} {'crashes' if failure.ending else 'fails'}",))
    printed = last_words(failure.printed) if failure.ending else ""
    return Report((rules.RUNTIME_FAILURE.finding(f"In {ort.name}, {doing} {failure}{printed}"),))
