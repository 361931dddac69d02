"""The rules of `verify` that look at a whole library, or at several. They need no ONNX Runtime."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from ortintrospect._features.verify import plugin_checks
from ortintrospect._lint import loading_rules, verify_rules as rules
from ortintrospect._semantics import PLUGIN_ENTRY, kernels_conflict
from ortintrospect._util import count
from ortintrospect.findings import Finding
from ortintrospect.library import Library

# auditwheel and delvewheel add a hash to the name, and a framework's binary has no suffix.
_RUNTIME_LIBRARY = re.compile(r"(?i)(lib)?onnxruntime(-[0-9a-f]+)?(\.so|(\.\d+)*\.dylib$|\.dll$|$)")


def check(library: Library) -> Iterator[Finding]:
    yield from _domains(library)
    yield from _second_registration(library)
    yield from plugin_checks.check(library)
    yield from _host(library)
    yield from map(links_runtime, filter(is_runtime_library, library.dependencies))
    if library.unanswered_calls:
        yield rules.INCOMPLETE_SCAN.finding(
            f"It called {', '.join(library.unanswered_calls)}, which ortintrospect does not implement. In"
            " ONNX Runtime it may register more ops than were checked."
        )
    if library.stubbed:
        yield rules.STUBBED_DEPENDENCY.finding(
            f"Stubs replaced {', '.join(library.stubbed)}. Whether it loads with the real ones, and what"
            " its constructors do then, is unconfirmed."
        )


def is_runtime_library(name: str) -> bool:
    return bool(_RUNTIME_LIBRARY.match(name))


def links_runtime(name: str, is_required: bool = True) -> Finding:
    effect = "It loads only where that is found" if is_required else "It can load without that"
    return rules.LINKS_ONNXRUNTIME.finding(
        f"It links {name}. {effect}, and may bring a second runtime into the process."
    )


def _host(library: Library) -> Iterator[Finding]:
    if library.unlinked and not any(map(is_runtime_library, library.stubbed)):
        user = "It" if library.unlinked == (library.name,) else ", ".join(library.unlinked)
        yield loading_rules.API_NOT_LINKED.finding(
            f"{user} uses OrtGetApiBase and does not link libonnxruntime, as happens without"
            " ORT_API_MANUAL_INIT. From Python, registering it fails on that undefined symbol."
        )
    if library.asks_for_providers and library.ops:
        yield loading_rules.OPS_DEPEND_ON_BUILD.finding(
            "It asks which providers ONNX Runtime has. The ops checked are those that it registers for Azure"
            " and the CPU, and another build may get others."
        )


def clashes(libraries: Sequence[Library]) -> Iterator[Finding]:
    owners: dict[str, Library] = {}
    for library in libraries:
        for domain in library.domains:
            if (owner := owners.setdefault(domain, library)) is not library:
                effect = "every model fails to load"
                if owner.factories or library.factories:
                    effect = "the ops of one are lost, or every model fails to load"
                yield rules.DOMAIN_CLASH.finding(
                    f"It claims the domain '{domain}', as {owner.name} does. With both on one SessionOptions,"
                    f" {effect}.",
                    subject=library.name,
                )


def _domains(library: Library) -> Iterator[Finding]:
    forgotten = [domain for domain in library.domain_objects if domain.kernels and not domain.times_added]
    for domain in forgotten:
        yield rules.DOMAIN_NOT_ADDED.finding(
            f"The domain '{domain.name}' holds {count(domain.kernels, 'kernel')} but is never added to the"
            " session options, so models that use them fail to load."
        )
    if not (library.ops or library.factories or forgotten):
        yield _no_ops(library)
    added: Counter[str] = Counter()
    for domain in library.domain_objects:
        added[domain.name] += domain.times_added
    for name, times in added.items():
        if times > 1 and not library.factories:  # each factory of a plugin may publish the same domain
            yield rules.DOMAIN_ADDED_TWICE.finding(
                f"The domain '{name}' is added {times} times, so every model fails to load once the library"
                " is registered."
            )
    for op in library.ops:
        if op.domain == "ai.onnx":
            yield rules.RESERVED_DOMAIN.finding(
                "No node can reach the domain ai.onnx, so a model that uses the op fails to load.",
                op=op.qualified_name,
            )


def _no_ops(library: Library) -> Finding:
    if library.asks_for_providers or "GetBuildInfoString" in library.api_calls:
        return rules.INCOMPLETE_SCAN.finding(
            "It asks what build of ONNX Runtime it is in, and registers no ops for a scan's answer, which"
            " names only Azure and the CPU as providers. The ops that another build gets went unchecked.",
            remedy="Run `check` on a model that uses its ops, with the build that it is meant for.",
        )
    if library.entry == PLUGIN_ENTRY:
        return rules.NO_OPS.finding(
            "It is a plugin execution provider that gives no factory, so no session can use it.",
            remedy="Give a factory, and let that report no device where there is none.",
        )
    return rules.NO_OPS.finding("It registers no ops, so every model that needs one fails to load.")


def _second_registration(library: Library) -> Iterator[Finding]:
    second = library.second_registration
    if second is None or second.outcome == "same":
        return
    seen = (
        f"On a second registration in one process, {second.detail.rstrip('.') or 'it behaves differently'}."
    )
    kernels = (kernel for op in library.ops for kernel in op.kernels)
    if second.outcome == "more" and not any(kernels_conflict(kernel, kernel) for kernel in kernels):
        yield rules.REGISTRATION_GROWS.finding(f"{seen} The extra kernels pile up with every SessionOptions.")
        return
    effect = {
        "failed": "An application cannot use it for a second SessionOptions.",
        "fewer": "With a second SessionOptions, models that use the missing kernels fail to load.",
        "more": "Kernels that are added twice conflict, and then every model fails to load.",
        "invalidates": "A session made from the first SessionOptions then uses freed memory.",
    }[second.outcome]
    yield rules.SECOND_REGISTRATION.finding(f"{seen} {effect}")
