"""ONNX's tensor element types: their numbers, names and widths."""

ANY = "any"

# Name and bits per element, in the order of TensorProto.DataType, from 1.
_TYPES = (
    ("float", 32), ("uint8", 8), ("int8", 8), ("uint16", 16), ("int16", 16), ("int32", 32), ("int64", 64),
    ("string", 0), ("bool", 8), ("float16", 16), ("double", 64), ("uint32", 32), ("uint64", 64),
    ("complex64", 64), ("complex128", 128), ("bfloat16", 16), ("float8e4m3fn", 8), ("float8e4m3fnuz", 8),
    ("float8e5m2", 8), ("float8e5m2fnuz", 8), ("uint4", 4), ("int4", 4), ("float4e2m1", 4),
    ("float8e8m0", 8), ("uint2", 2), ("int2", 2), ("float6e2m3", 6), ("float6e3m2", 6),
)  # fmt: skip

NAMES = {number: name for number, (name, _) in enumerate(_TYPES, start=1)}
BITS = dict(_TYPES)
NUMBERS = {name: number for number, name in NAMES.items()}

# ORT's C enum follows ONNX's up to 23, orders the next types differently, and has no 6-bit ones.
C_NAMES = {**{number: NAMES[number] for number in range(1, 24)}, 24: "uint2", 25: "int2", 26: "float8e8m0"}
C_NUMBERS = {name: number for number, name in C_NAMES.items()}

# The types that numpy lacks, each with its name in the ml_dtypes package.
ML_DTYPES = {
    "bfloat16": "bfloat16", "float8e4m3fn": "float8_e4m3fn", "float8e4m3fnuz": "float8_e4m3fnuz",
    "float8e5m2": "float8_e5m2", "float8e5m2fnuz": "float8_e5m2fnuz", "float8e8m0": "float8_e8m0fnu",
    "float6e2m3": "float6_e2m3fn", "float6e3m2": "float6_e3m2fn", "float4e2m1": "float4_e2m1fn",
    "uint4": "uint4", "int4": "int4", "uint2": "uint2", "int2": "int2",
}  # fmt: skip

# What ORT means by "any": it has no tensors of complex or 6-bit numbers.
ORT_TENSORS = tuple(f"tensor({name})" for name in NUMBERS if not name.startswith(("complex", "float6")))


def type_string(number: int, names: dict[int, str] = NAMES) -> str:
    """Name the tensor type of an element's number: `tensor(float)`, `any` for 0, or `tensor(unknown:99)`."""
    return f"tensor({names.get(number, f'unknown:{number}')})" if number else ANY


def is_float(element: str) -> bool:
    return element == "double" or "float" in element


def is_tensor_type(type_text: str | None) -> bool:
    return (type_text or "").startswith("tensor(")


def element_name(type_text: str) -> str:
    """Take `float` from `tensor(float)`. Anything else is returned as it is."""
    return type_text[7:-1] if is_tensor_type(type_text) else type_text
