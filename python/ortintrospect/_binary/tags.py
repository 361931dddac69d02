"""The machines that a wheel's platform tag, or a folder of an AAR, stands for.

auditwheel's policy says which versions of libstdc++, and which libraries, each manylinux has.
"""

import functools
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from importlib import resources
from typing import Any

from ortintrospect._semantics import floors
from ortintrospect._util import did_you_mean, near
from ortintrospect.errors import InputError
from ortintrospect.library import Demands

# Each architecture's name in a tag, and in `Demands`
_LINUX = {
    "x86_64": "x86-64", "aarch64": "aarch64", "i686": "32-bit x86", "armv7l": "32-bit ARM",
    "ppc64le": "ppc64", "s390x": "big-endian s390x", "riscv64": "RISC-V", "loongarch64": "LoongArch",
}  # fmt: skip
_ANDROID = {"arm64_v8a": "aarch64", "x86_64": "x86-64", "armeabi_v7a": "32-bit ARM", "x86": "32-bit x86"}
_WINDOWS = {"win_amd64": "x86-64", "win_arm64": "arm64", "win32": "x86"}
_APPLE = {"x86_64": ("x86-64",), "arm64": ("arm64",), "universal2": ("x86-64", "arm64")}
_IOS = {"iphoneos": "iOS", "iphonesimulator": "iOS simulator"}
_FIRST_ON_ARM = {"macOS": "11.0", "iOS simulator": "14.0"}  # The linker raises a lower deployment target.
# A file of these formats may not say which system it is for.
_UNNAMED_SYSTEMS = {
    "ELF": ("Linux", floors.MUSL, "Android"),
    floors.MUSL_OR_ANDROID: (floors.MUSL, "Android"),
    "Mach-O": ("macOS", *_IOS.values()),
}


@dataclass(frozen=True)
class TaggedMachine:
    """The oldest machine that a tag promises to work on."""

    tag: str
    systems: tuple[str, ...]  # one, unless the tag leaves the C library open
    architecture: str
    versions: Mapping[str, str] = field(default_factory=dict)  # the newest of each part that it surely has
    libraries: frozenset[str] | None = None  # that it surely has, if that is known
    is_folder: bool = False  # of an archive that has one for each architecture

    def is_kind_for(self, demands: Demands) -> bool:
        """Whether a binary is for this system and architecture, whatever versions it needs."""
        systems = _UNNAMED_SYSTEMS.get(demands.system, (demands.system,))
        return demands.architecture == self.architecture and not set(systems).isdisjoint(self.systems)


def parse(given: object) -> tuple[TaggedMachine, ...]:
    """Give the machines of a tag, or of several in a list or joined by dots. Raises for an unknown one."""
    machines: list[TaggedMachine] = []
    texts = given if isinstance(given, list | tuple) else [given]
    for tag in (tag for text in texts for tag in str(text).split(".")):
        if not (found := _machines(tag)):
            raise _unknown(tag)
        machines += found
    return tuple(machines)


def of_wheel(path: str) -> str | None:
    """Give the platform tag in a wheel's name. Returns None for another name."""
    parts = os.path.basename(path).removesuffix(".whl").split("-")
    # A browser numbers a second download.
    return re.sub(r" ?\(\d+\)$", "", parts[-1]) if path.endswith(".whl") and len(parts) >= 5 else None


def of_folder(member: str) -> TaggedMachine | None:
    """Give the machine for a file of an AAR or an APK, like `jni/arm64-v8a/libops.so`."""
    found = re.fullmatch(r"((?:jni/|lib/|prefab/modules/[^/]+/libs/android\.)([\w-]+))/[^/]+", member)
    architecture = _ANDROID.get(found[2].replace("-", "_")) if found else None
    return (
        TaggedMachine(found[1], ("Android",), architecture, is_folder=True)
        if found and architecture
        else None
    )


def _machines(tag: str) -> list[TaggedMachine]:
    if tag in _WINDOWS:
        return [TaggedMachine(tag, ("Windows",), _WINDOWS[tag])]
    if found := re.fullmatch(r"(manylinux(?:1|2010|2014|_2_\d{1,3}))_(\w+)", tag):
        return _manylinux(tag, found[1], found[2])
    if (found := re.fullmatch(r"(musllinux_1_[12]|linux)_(\w+)", tag)) and found[2] in _LINUX:
        systems = ("Linux", floors.MUSL) if found[1] == "linux" else (floors.MUSL,)
        return [TaggedMachine(tag, systems, _LINUX[found[2]])]
    if (found := re.fullmatch(r"android_(\d\d)_(\w+)", tag)) and found[2] in _ANDROID:
        return [TaggedMachine(tag, ("Android",), _ANDROID[found[2]], {floors.ANDROID: found[1]})]
    if (found := re.fullmatch(r"macosx_(\d\d)_(\d\d?)_(\w+)", tag)) and found[3] in _APPLE:
        halves = _APPLE[found[3]]
        names = {each: f"the {each} half of {tag}" if len(halves) > 1 else tag for each in halves}
        return [_apple(name, "macOS", each, f"{found[1]}.{found[2]}") for each, name in names.items()]
    if found := re.fullmatch(rf"ios_(\d\d)_(\d)_(x86_64|arm64)_({'|'.join(_IOS)})", tag):
        return [_apple(tag, _IOS[found[4]], _APPLE[found[3]][0], f"{found[1]}.{found[2]}")]
    return []


def _apple(tag: str, system: str, architecture: str, release: str) -> TaggedMachine:
    if architecture == "arm64":
        release = floors.highest((release, _FIRST_ON_ARM.get(system, release)))
    return TaggedMachine(tag, (system,), architecture, {system: release})


def _manylinux(tag: str, name: str, architecture: str) -> list[TaggedMachine]:
    """Give the machine of a policy. A tag between two has its own glibc, and the rest of the later one."""
    policies = [each for each in _policies() if architecture in each["symbol_versions"]]
    name = next((each["name"] for each in policies if name in each["aliases"]), name)
    if architecture not in _LINUX or not name.startswith("manylinux_"):
        return []
    policy = next(
        (each for each in policies if not floors.is_above(_glibc(name), _glibc(each["name"]))), None
    )
    if policy is None or floors.is_above(_glibc(policies[0]["name"]), _glibc(name)):
        return []
    machine = TaggedMachine(tag, ("Linux",), _LINUX[architecture], {}, frozenset(policy["lib_whitelist"]))
    versions = {
        family: floors.highest(each for each in listed if each[0].isdigit())
        for family, listed in policy["symbol_versions"][architecture].items()
        if listed and family in floors.SYMBOL_FAMILIES
    }
    return [replace(machine, versions=versions | {"GLIBC": _glibc(name)})]


def _glibc(name: str) -> str:
    return name.removeprefix("manylinux_").replace("_", ".")


@functools.cache
def _policies() -> list[Any]:
    """List auditwheel's manylinux policies, the oldest first."""
    listed = json.loads((resources.files("auditwheel") / "policy" / "manylinux-policy.json").read_bytes())
    named = (each for each in listed if each["name"].startswith("manylinux_"))
    return sorted(named, key=lambda each: floors.numbers(_glibc(each["name"])))


def _unknown(tag: str) -> InputError:
    names = [name for each in _policies() for name in (*each["aliases"], each["name"])]
    names += ["musllinux_1_1", "musllinux_1_2", "linux"]
    whole = [*_WINDOWS, *(f"{name}_{each}" for name in names for each in _LINUX)]
    similar = [f"{tag}_x86_64"] if tag in names else near(tag.replace("win64", "win_amd64"), whole, 1)
    known = (
        f"The known ones are {', '.join(names)}, each followed by _ and one of {', '.join(_LINUX)};"
        f" {', '.join(_WINDOWS)}; macosx_11_0 and the like, with {', '.join(_APPLE)};"
        f" android_24 and the like, with {', '.join(_ANDROID)}; and ios_13_0_arm64_iphoneos and the like."
    )
    return InputError(f"There is no platform tag {tag!r:.80}.", f"{did_you_mean(similar)} {known}".strip())
