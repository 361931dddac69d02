"""Execution providers as users name them, and the functions through which ONNX Runtime enters a library."""

from collections.abc import Iterable, Mapping

from ortintrospect.errors import InputError

ENTRY = "RegisterCustomOps"  # of an op library
PLUGIN_ENTRY = "CreateEpFactories"  # of a plugin execution provider
PLUGIN_EXIT = "ReleaseEpFactory"
# A plugin that also exports this is a part of ORT's own build, and its providers are made through it.
BRIDGE_ENTRY = "GetProvider"


Provider = str | tuple[str, Mapping[str, object]]
Providers = dict[str, dict[str, str]]  # in order of preference, each with its options

CUDA = "CUDAExecutionProvider"
OPENVINO = "OpenVINOExecutionProvider"
_SUFFIX = "ExecutionProvider"
# The providers of every build, past and present, because a library is often verified on another machine.
KNOWN_PROVIDERS = frozenset(
    f"{name}ExecutionProvider"
    for name in (
        "ACL", "ArmNN", "Azure", "CANN", "CPU", "CUDA", "CoreML", "Dml", "Dnnl", "Js", "MIGraphX", "Nnapi",
        "NvTensorRTRTX", "OpenVINO", "QNN", "ROCM", "Rknpu", "SNPE", "Tensorrt", "Tvm", "VSINPU", "VitisAI",
        "WebGpu", "WebNN", "Xnnpack",
    )
)  # fmt: skip


def entry_names(entry: str | None) -> tuple[str, ...]:
    """Return the symbols to look for, in order: the user's choice, or else the two that ORT calls."""
    return (entry,) if entry else (ENTRY, PLUGIN_ENTRY)


def _parse(text: str) -> tuple[str, dict[str, str]]:
    """Read `NAME` or `NAME:key=value,...`. A comma that no `key=` follows belongs to the value."""
    name, _, rest = text.partition(":")
    options: dict[str, str] = {}
    key = None
    for part in rest.split(",") if rest else ():
        word, equals, value = part.partition("=")
        if equals and word:
            options[key := word] = value
        elif key is not None:
            options[key] += f",{part}"
        else:
            raise InputError(f"{text} is not a provider with options.", "Write NAME or NAME:key=value,...")
    return name, options


def normalize(given: Provider | Iterable[Provider], known: Iterable[str]) -> Providers:
    """Read providers that are given as for an `InferenceSession`, or as on the command line.

    A `known` provider may be named without its suffix and in any case, like `cuda`.
    """
    full = {name.removesuffix(_SUFFIX).casefold(): name for name in known}
    providers: Providers = {}
    for each in [given] if _is_one(given) else given:
        match _parse(each) if isinstance(each, str) else each:
            case (str(name), Mapping() as options) if name:
                providers.setdefault(
                    full.get(name.casefold(), name), {str(k): str(v) for k, v in options.items()}
                )
            case _:
                raise InputError(
                    f"{each!r:.80} is not a provider.", "Give a name, or a name and its options."
                )
    return providers


def _is_one(given: object) -> bool:
    """Whether this is a single provider, and not a list of them."""
    is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
    return is_pair or isinstance(given, str) or not isinstance(given, Iterable)
