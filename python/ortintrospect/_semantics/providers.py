"""Execution providers as users name them, the libraries that they need, and the entry points of a library."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ortintrospect.errors import InputError

ENTRY = "RegisterCustomOps"  # of an op library
PLUGIN_ENTRY = "CreateEpFactories"  # of a plugin execution provider
PLUGIN_EXIT = "ReleaseEpFactory"
# A plugin that also exports this is a part of ORT's own build, and its providers are made through it.
BRIDGE_ENTRY = "GetProvider"


Provider = str | tuple[str, Mapping[str, object]]
Providers = dict[str, dict[str, str]]  # in order of preference, each with its options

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


# The providers that have a library of their own, each with the end of that file's name
PROVIDER_LIBRARIES = {
    "CUDAExecutionProvider": "cuda",
    "TensorrtExecutionProvider": "tensorrt",
    OPENVINO: "openvino",
}
# By a library's name, the package on PyPI that has it, without its version of CUDA
_NVIDIA_PACKAGES = {
    "cudart": "nvidia-cuda-runtime", "cublas": "nvidia-cublas", "cublasLt": "nvidia-cublas",
    "cufft": "nvidia-cufft", "curand": "nvidia-curand", "nvrtc": "nvidia-cuda-nvrtc",
    "nvJitLink": "nvidia-nvjitlink",
}  # fmt: skip
_LAST_CUDA_IN_NAMES = 12  # The packages for later ones have no suffix, but for cuDNN.
_VENDOR_LIBRARY = re.compile(
    rf"(?:lib)?(?P<stem>{'|'.join(_NVIDIA_PACKAGES)}|(?:cudnn|nvinfer|nvonnxparser|openvino)[a-z_]*?)"
    r"(?:\.so\.(?P<major>\d+)(?:\.\d+)*|(?:64)?_(?P<dll>\d\d?)0?(?:_0)?\.dll)"
)


class VendorLibrary(NamedTuple):
    """A library of CUDA, cuDNN, TensorRT or OpenVINO."""

    stem: str  # like `cublasLt`
    major: int

    @classmethod
    def named(cls, path: str) -> "VendorLibrary | None":
        """Recognise a file like libcudart.so.12 or cudart64_12.dll."""
        found = _VENDOR_LIBRARY.fullmatch(os.path.basename(path))
        return cls(found["stem"], int(found["major"] or found["dll"])) if found else None

    @property
    def product(self) -> str | None:
        """The product and its version, if this library's own version tells that."""
        names = {"cudart": "CUDA", "cudnn": "cuDNN", "nvinfer": "TensorRT"}
        if self.stem == "openvino":
            return f"OpenVINO {self._openvino_version}"
        return f"{names[self.stem]} {self.major}" if self.stem in names else None

    @property
    def is_preloaded(self) -> bool:
        """Whether `onnxruntime.preload_dlls` loads it from pip's folders."""
        return self.stem in _NVIDIA_PACKAGES or self.stem.startswith("cudnn")

    def requirement(self, cuda: int | None) -> str:
        """Give what pip installs it by, for that major version of CUDA."""
        if self.stem.startswith("openvino"):
            return f"openvino=={self._openvino_version}"
        if self.stem in _NVIDIA_PACKAGES:
            suffix = f"-cu{cuda}" if cuda and cuda <= _LAST_CUDA_IN_NAMES else ""
            return f"{_NVIDIA_PACKAGES[self.stem]}{suffix}=={self.major}.*"
        name = f"nvidia-cudnn-cu{cuda}" if self.stem.startswith("cudnn") else f"tensorrt-cu{cuda}-libs"
        return f"{name}=={self.major}.*"

    def folder(self, cuda: int | None, last: str) -> str:
        """Give the folder below site-packages in which pip puts it. NVIDIA's end in `last`."""
        if self.stem.startswith("openvino"):
            return "openvino/libs"
        if self.stem not in _NVIDIA_PACKAGES:
            return f"nvidia/cudnn/{last}" if self.stem.startswith("cudnn") else "tensorrt_libs"
        if cuda and cuda > _LAST_CUDA_IN_NAMES:
            return f"nvidia/cu{cuda}/{last}"
        return f"{_NVIDIA_PACKAGES[self.stem].replace('-', '/', 1).replace('-', '_')}/{last}"

    @property
    def _openvino_version(self) -> str:
        """libopenvino.so.2541 is of 2025.4.1."""
        return f"{2000 + self.major // 100}.{self.major // 10 % 10}.{self.major % 10}"
