"""The rules of `verify` that need only a library's headers and symbols."""

import os
import re
from collections.abc import Iterator

from ortintrospect._binary import DamagedError, Image, UnreadableError, explain_exports
from ortintrospect._features.verify.binaries import Binaries, base_name
from ortintrospect._features.verify.reports import join
from ortintrospect._lint import is_runtime_library, links_runtime, loading_rules, verify_rules as rules
from ortintrospect._semantics import PLUGIN_ENTRY, PLUGIN_EXIT, entry_names
from ortintrospect.findings import Finding, Report

RULES = (
    rules.NOT_A_LIBRARY,
    rules.NO_ENTRY_POINT,
    rules.LINKS_ONNXRUNTIME,
    loading_rules.API_NOT_LINKED,
    loading_rules.INCOMPLETE_PLUGIN,
)

_API = "OrtGetApiBase"
_SYSTEM_LIBRARY = re.compile(
    r"/usr/lib/|/System/|ld[-6.]"
    r"|lib(c|m|dl|rt|pthread|atomic|gomp|gcc_s|stdc\+\+|c\+\+\w*|log|android)\."
)
_CANNOT_REGISTER = "ONNX Runtime cannot register it."


def unreadable(problem: UnreadableError) -> Finding:
    what = str(problem) if isinstance(problem, DamagedError) else f"{problem}, not a native shared library"
    return rules.NOT_A_LIBRARY.finding(f"It is {what}. Nothing can load it.", remedy=problem.remedy)


def check(path: str, image: Image, binaries: Binaries, entry: str | None) -> Report:
    imports = [name if how == "required" else f"{name} ({how})" for name, how in image.dependencies.items()]
    listing = Report(tuple(_links(image)), (f"it imports {', '.join(imports) or 'no library'}",))
    return join([_entry_point(path, image, binaries, entry), listing, _api(path, image, binaries)])


def _entry_point(path: str, image: Image, binaries: Binaries, entry: str | None) -> Report:
    for name in entry_names(entry):
        if definer := binaries.definer(path, image, name):
            break
    else:
        return Report((_no_entry_point(path, image, binaries, entry),))
    if name in image.forwards:
        report = _forwarded(path, image, binaries, name)
    elif definer == path:
        report = Report(checked=(f"it exports {name}",))
    else:
        report = Report(checked=(f"its dependency {os.path.basename(definer)} exports {name}",))
    if name == PLUGIN_ENTRY and not binaries.definer(path, image, PLUGIN_EXIT):
        message = f"It exports {PLUGIN_ENTRY} but not {PLUGIN_EXIT}. {_CANNOT_REGISTER}"
        remedy = f'Export {PLUGIN_EXIT} as extern "C".'
        return join([report, Report((loading_rules.INCOMPLETE_PLUGIN.finding(message, remedy=remedy),))])
    return report


def _no_entry_point(path: str, image: Image, binaries: Binaries, entry: str | None) -> Finding:
    uses = [*map(base_name, image.dependencies), *image.undefined]
    error = explain_exports(os.path.basename(path), image.exports, uses, entry, is_dll=image.format == "PE")
    unseen = [
        name
        for name, how in image.dependencies.items()
        if how == "re-exported" and not binaries.find(path, image, name)
    ]
    if not unseen:
        return rules.NO_ENTRY_POINT.finding(f"{error.cause} {_CANNOT_REGISTER}", remedy=error.remedy)
    return rules.NO_ENTRY_POINT.finding(
        f"{error.cause} It re-exports {', '.join(unseen)}, which was not found and may have it.",
        remedy=f"If so, put that library beside it. Otherwise: {error.remedy}",
    )


def _forwarded(path: str, image: Image, binaries: Binaries, name: str) -> Report:
    library, symbol = image.forwards[name]
    checked = (f"it forwards {name} to {symbol} in {library}",)
    found = binaries.find(path, image, library)
    if found is None or symbol.startswith("#"):
        why = "that is an ordinal" if found else "that library was not found"
        return Report(checked=checked, skipped_checks=(f"whether {library} exports {symbol}: {why}",))
    if binaries.definer(*found, symbol):
        return Report(checked=checked)
    message = f"It forwards {name} to {symbol} in {library}, which does not export that. {_CANNOT_REGISTER}"
    return Report((rules.NO_ENTRY_POINT.finding(message, remedy=f"Export {symbol} from {library}."),))


def _links(image: Image) -> Iterator[Finding]:
    for name, how in image.dependencies.items():
        if is_runtime_library(base_name(name)):
            yield links_runtime(name, is_required=how not in ("lazy", "weak"))


def _api(path: str, image: Image, binaries: Binaries) -> Report:
    if _API not in image.undefined or binaries.definer(path, image, _API):
        return Report()
    unseen = [
        name
        for file, each in binaries.load_order(path, image)
        for name in each.dependencies
        if is_runtime_library(base_name(name))
        or not (_SYSTEM_LIBRARY.match(name) or binaries.find(file, each, name))
    ]
    if any(is_runtime_library(base_name(name)) for name in unseen):
        return Report()
    if unseen:
        return Report(skipped_checks=(f"whether {' or '.join(unseen)} defines {_API}, which it uses",))
    message = (
        f"It uses {_API} and does not link ONNX Runtime, as happens without ORT_API_MANUAL_INIT. From"
        " Python, registering it fails on that undefined symbol."
    )
    return Report((loading_rules.API_NOT_LINKED.finding(message),))
