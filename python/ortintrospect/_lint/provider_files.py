"""Saying which libraries a provider lacks, where they are, and what makes it find them."""

import os
import re
from collections.abc import Iterator

from ortintrospect._binary import loader
from ortintrospect._process import ProviderFiles
from ortintrospect._semantics import VendorLibrary
from ortintrospect._util import some

_FIRST_PRELOADED_CUDA = 12
_CUDNN_REQUIREMENT = re.compile(r"nvidia-cudnn-cu\d+ ?[~=>]=(\d+)")
_PRELOAD = "call `onnxruntime.preload_dlls()` before making the session (here, `--import` a module that does)"


class ProviderDiagnosis:
    """Explains one provider's `ProviderFiles`."""

    def __init__(self, files: ProviderFiles) -> None:
        self._files = files
        self._needed = list(filter(None, map(VendorLibrary.named, files.needed)))
        self._cuda = next((each.major for each in self._needed if each.stem == "cudart"), None)
        paths = {os.path.basename(path): path for path in reversed(files.elsewhere)}
        # The missing libraries: the paths of those that the loader only does not see, and the others' names
        self._unseen = [paths[name] for name in files.missing if name in paths]
        self._absent = [name for name in files.missing if name not in paths]

    def message(self) -> str:
        """Say what the provider needs, and what of that is here."""
        sentences = [self._needs()]
        if self._absent:
            sentences.append(f"Not installed: {', '.join(map(self._with_other_versions, self._absent))}.")
        for folder, names in self._unseen_by_folder().items():
            sentences.append(f"In {folder}, where the loader does not look: {', '.join(names)}.")
        if not self._files.missing:
            sentences.append("All its libraries are found.")
        if self._cuda and self._files.driver_version:
            major, minor = divmod(self._files.driver_version // 10, 100)
            sentences.append(f"The NVIDIA driver supports CUDA {major}.{minor}.")
        elif self._cuda:
            sentences.append("No NVIDIA driver is installed.")
        return " ".join(filter(None, sentences))

    def remedy(self) -> str:
        text = "; then ".join(self._steps()) or "check the provider's options, and its device"
        return f"{text[0].upper()}{text[1:]}."

    def _needs(self) -> str:
        products = sorted({each.product for each in self._needed if each.product}, key=str.casefold)
        text = f"This build needs {', '.join(products)}" if products else ""
        if cudnn := self._cudnn_on_demand():
            text += f", and loads {cudnn.product} when a node needs it"
        return f"{text}." if text else ""

    def _cudnn_on_demand(self) -> VendorLibrary | None:
        asked = next(filter(None, map(_CUDNN_REQUIREMENT.match, self._files.requirements)), None)
        is_linked = any(each.stem == "cudnn" for each in self._needed)
        return VendorLibrary("cudnn", int(asked[1])) if self._cuda and asked and not is_linked else None

    def _with_other_versions(self, name: str) -> str:
        wanted, others = VendorLibrary.named(name), dict[int, str]()
        for path in self._files.elsewhere:
            found = VendorLibrary.named(path)
            if wanted and found and found.stem == wanted.stem and found.major != wanted.major:
                others.setdefault(found.major, path)
        return f"{name} (in another major version: {some(others.values(), 2)})" if others else name

    def _unseen_by_folder(self) -> dict[str, list[str]]:
        """Group them. pip's packages from NVIDIA, which have a folder each, count as one."""
        groups: dict[str, list[str]] = {}
        for path in self._unseen:
            folder = re.sub(r"(?<=[/\\]nvidia)[/\\].*", "", os.path.dirname(path))
            groups.setdefault(folder, []).append(os.path.basename(path))
        return groups

    def _steps(self) -> Iterator[str]:
        to_install = list(filter(None, map(VendorLibrary.named, self._absent)))
        if to_install and (cudnn := self._cudnn_on_demand()):
            to_install.append(cudnn)
        if packages := dict.fromkeys(f'"{each.requirement(self._cuda)}"' for each in to_install):
            yield f"run `pip install {' '.join(packages)}`"
        if others := [name for name in self._absent if not VendorLibrary.named(name)]:
            yield f"install {', '.join(others)}"
        if to_install or self._unseen:
            yield self._how_to_load(to_install)
        if self._cuda and (self._files.driver_version or 0) // 1000 < self._cuda:
            yield f"install an NVIDIA driver for CUDA {self._cuda} or later, on a machine with a GPU"

    def _how_to_load(self, to_install: list[VendorLibrary]) -> str:
        """Say how the provider comes to find the libraries that are unseen, or are yet to be installed."""
        folders = {each: self._folder_of_pip(each) for each in to_install}
        for path in self._unseen:
            if library := VendorLibrary.named(path):
                folders[library] = os.path.dirname(path)
        are_in_reach = all(
            each.is_preloaded and self._folder_of_pip(each) == folders[each] for each in folders
        )
        if self._files.can_preload and (self._cuda or 0) >= _FIRST_PRELOADED_CUDA and are_in_reach:
            return _PRELOAD
        return loader.how_to_search(list(dict.fromkeys(folders.values())))

    def _folder_of_pip(self, library: VendorLibrary) -> str:
        folder = library.folder(self._cuda, loader.NVIDIA_FOLDER)
        return os.path.normpath(os.path.join(self._files.site_packages, folder))
