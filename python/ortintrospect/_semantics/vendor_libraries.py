"""The libraries of CUDA, cuDNN, TensorRT and OpenVINO that providers link, and their packages."""

import os
import re
from typing import NamedTuple

from ortintrospect._semantics.providers import CUDA, OPENVINO

# The providers that have a library of their own, each with the end of that file's name
PROVIDER_LIBRARIES = {
    CUDA: "cuda",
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
