"""Checking an EPContext node, which stands for a graph that a provider has compiled."""

from collections.abc import Iterator, Sequence

from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import ExternalFile, Model, Node
from ortintrospect._semantics import KNOWN_PROVIDERS, normalize
from ortintrospect._util import some
from ortintrospect.schema import CPU

OP = "com.microsoft::EPContext"
_REMOTE = "AzureExecutionProvider"


def context_problems(node: Node, model: Model, providers: Sequence[str]) -> Iterator[Problem]:
    """Find that the session lacks the node's provider, or that the file with its compiled graph is absent."""
    attributes, compiled = node.attributes, f"It was compiled by {compiler_of(node)}"
    wanted = next(iter(normalize([(str(attributes.get("source") or "?"), {})], KNOWN_PROVIDERS)))
    if not any(_may_be(name, wanted) for name in providers):
        name = wanted if wanted in KNOWN_PROVIDERS else "that provider"
        yield Problem(
            rules.NO_KERNEL,
            f"{compiled}, and only {name} can run it. The session would have {some(providers)}.",
            f"Load it with {name}, from a build or a plugin that has it. For another provider, use the model"
            " from before it was compiled.",
        )
    location = attributes.get("ep_cache_context")
    has_file = attributes.get("embed_mode") == 0 and attributes.get("main_context") != 0
    file = ExternalFile.in_folder(model.origin.folder, str(location), 1) if has_file and location else None
    if file and file.problem:
        yield Problem(rules.CONTEXT_FILE, f"{compiled}, into the file {location}, which {file.problem}.")


def compiler_of(node: Node) -> str:
    """Name the provider that has compiled the node, with the version of its SDK."""
    source, version = (node.attributes.get(name) for name in ("source", "ep_sdk_version"))
    return str(source or "a provider that it does not name") + (f" (SDK {version})" if version else "")


def _may_be(provider: str, wanted: str) -> bool:
    """Whether a session's provider may be the node's. A plugin, and a node, may use any name."""
    are_known = provider in KNOWN_PROVIDERS and wanted in KNOWN_PROVIDERS
    return provider == wanted if are_known else provider not in (CPU, _REMOTE)
