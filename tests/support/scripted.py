"""Op libraries made without compiling: a script, written into a copy of tests/libraries/cases.c's binary."""

import functools
import hashlib

from support.building import build
from support.cache import cached

# The words of an OrtCustomOp.
FIELDS = """version CreateKernel GetName GetExecutionProviderType GetInputType GetInputTypeCount GetOutputType
GetOutputTypeCount KernelCompute KernelDestroy GetInputCharacteristic GetOutputCharacteristic
GetInputMemoryType GetVariadicInputMinArity GetVariadicInputHomogeneity GetVariadicOutputMinArity
GetVariadicOutputHomogeneity CreateKernelV2 KernelComputeV2 InferOutputShapeFn GetStartVersion GetEndVersion
GetMayInplace ReleaseMayInplace GetAliasMap ReleaseAliasMap""".split()  # noqa: SIM905
# ONNXTensorElementDataType of ORT's C API, in order. 0 is UNDEFINED, which a custom op gives for any type.
_ELEMENTS = """any float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64
complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 int4 float4e2m1
uint2 int2 float8e8m0""".split()  # noqa: SIM905
_OPEN = 2**31 - 1


def step(verb, argument=""):
    """A script of one step. Scripts are lists, joined with `+`. cases.c has the verbs."""
    return [(verb, str(argument))]


def op(signature="float -> float", name="Foo", *, opsets=(1, None), null="", attributes=(), **more):
    """An op added to the open domain. `signature` is like `float int64? any... -> 99`.

    An attribute is (name, type, default), or (name, type, "required", "crash", "uninitialised" or
    "secret"). `null` names callbacks. Other keywords are verbs, such as `version=12` or `shape=True`.
    """
    steps = step("op", name) + step("opsets", f"{opsets[0]} {_OPEN if opsets[1] is None else opsets[1]}")
    for verb, side in zip(("input", "output"), signature.split("->"), strict=True):
        for word in side.split():
            element = word.rstrip("?.")
            number = _ELEMENTS.index(element) if element in _ELEMENTS else element
            steps += step(verb, f"{number} {('', '?', '...').index(word[len(element) :])}")
    for attribute, kind, absent in attributes:
        terms = f"{absent[0]} 0" if isinstance(absent, str) else f"o {absent}"
        steps += step("attribute", f"{kind[0]} {terms} {attribute}")
    for verb, argument in {"writes": 42, "arity": (1, 1), "homogeneous": (1, 1), **more}.items():
        steps += step(verb, " ".join(map(str, argument)) if isinstance(argument, tuple) else argument)
    for field in null.split():
        steps += step("null", FIELDS.index(field))
    return steps + step("add_op")


def domain(*parts, name="test.ops", added=1):
    return [*step("domain", name), *(item for part in parts for item in part), *step("add_domain") * added]


def only(condition, argument, steps):
    """`steps`, if the condition holds: ("call", "first" or "later"), ("release", 20) or ("ort", "")."""
    return step(f"if_{condition}", argument) + steps + step("end_if")


@functools.cache
def _binary(variant):
    if variant == "mangled":
        return build("cases.c", "ENTRY=_Z17RegisterCustomOpsP17OrtSessionOptionsPK10OrtApiBase")
    if variant == "other_entry":
        return build("cases.c", "ENTRY=RegisterMyOps")
    if variant == "undefined":
        return build("cases.c", "pause=function_that_nothing_defines")
    if variant in ("libabsent.so.1", "libonnxruntime.so.1"):
        needed = build("cases.c", "ENTRY=Unused", name=variant, flags=[f"-Wl,-soname,{variant}"])
        found = [f"-Wl,-rpath,{needed.parent}"] if variant == "libonnxruntime.so.1" else []
        return build("cases.c", flags=["-Wl,--no-as-needed", needed, *found])
    return build("cases.c")


def _encode(text):
    return text.encode("utf-8", "surrogateescape")


def make(steps, name="libscripted.so", variant=None):
    """The path of a library that runs `steps` after GetApi(17). It is cached: copy it before changing it."""
    script = b"".join(_encode(word) + b"\0" for pair in step("api", 17) + steps for word in pair) + b"\0"
    assert len(script) <= 32768
    before, after = _binary(variant).read_bytes().split(b"@script@")
    content = before + script + after[len(script) - len(b"@script@") :]
    content = content[:3000] if variant == "truncated" else content
    digest = hashlib.sha256(content + _encode(name)).hexdigest()[:16]
    return cached(f"scripted/{digest}", lambda folder: (folder / name).write_bytes(content)) / name
