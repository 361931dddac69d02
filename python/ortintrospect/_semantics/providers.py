"""Execution providers as users name them."""

from collections.abc import Iterable, Mapping

from ortintrospect.errors import InputError

Provider = str | tuple[str, Mapping[str, object]]
Providers = dict[str, dict[str, str]]  # in order of preference, each with its options

_SUFFIX = "ExecutionProvider"
# Of every build, past ones included: a library for one machine is often verified on another.
KNOWN_PROVIDERS = frozenset(
    f"{name}ExecutionProvider"
    for name in (
        "ACL", "ArmNN", "Azure", "CANN", "CPU", "CUDA", "CoreML", "Dml", "Dnnl", "Js", "MIGraphX", "Nnapi",
        "NvTensorRTRTX", "OpenVINO", "QNN", "ROCM", "Rknpu", "SNPE", "Tensorrt", "Tvm", "VSINPU", "VitisAI",
        "WebGpu", "WebNN", "Xnnpack",
    )
)  # fmt: skip


def parse(text: str) -> tuple[str, dict[str, str]]:
    """`NAME` or `NAME:key=value,...`. A comma that no `key=` follows belongs to the value."""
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
    """From ORT's forms, or the command line's. A name without the suffix may be in any case: `cuda`."""
    full = {name.removesuffix(_SUFFIX).casefold(): name for name in known}
    providers: Providers = {}
    for each in [given] if _is_one(given) else given:
        match parse(each) if isinstance(each, str) else each:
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
    is_pair = isinstance(given, tuple) and len(given) == 2 and isinstance(given[1], Mapping)
    return is_pair or isinstance(given, str) or not isinstance(given, Iterable)
