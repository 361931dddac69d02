"""Our declarations of ORT's ABI, held against its real headers by the compiler."""

import os
import re
import subprocess
from collections import Counter
from pathlib import Path

from support import headers

ROOT = Path(__file__).parents[2]
ABI = re.sub(r"//.*", "", (ROOT / "csrc/abi.h").read_text())
API = "\n".join(
    path.read_text() for path in sorted((ROOT / "csrc/api").glob("*.h")) if path.name != "plugin.h"
)
EP_API = (ROOT / "csrc/api/plugin.h").read_text()
TABLE = (ROOT / "third_party/onnxruntime/slots.tsv").read_text()
SIDE_TABLES = (ROOT / "third_party/onnxruntime/side-slots.tsv").read_text()
MINOR = int(headers.VERSION.split(".")[1])
FUNCTION = re.compile(r"^inline ([\w *]+?) ?([A-Z]\w+)\(([^)]*)\)", re.M)

# Function types are compared without noexcept, which does not change the ABI.
PRELUDE = """
#include <onnxruntime_c_api.h>
#include <cstddef>
#include <type_traits>
template <class T> struct Plain { using type = T; };
template <class R, class... A> struct Plain<R (*)(A...) noexcept> { using type = R (*)(A...); };
template <class A, class B>
constexpr bool same = std::is_same_v<typename Plain<A>::type, typename Plain<B>::type>;
template <class R, class... A> R result_of(R (*)(A...));
template <class F> using Result = decltype(result_of(F{}));
template <class F> constexpr bool gives_status = std::is_same_v<Result<F>, OrtStatus*>;
template <class F> constexpr bool gives_void = std::is_void_v<Result<F>>;
template <class F> constexpr bool gives_pointer = std::is_pointer_v<Result<F>> && !gives_status<F>;
template <class F> constexpr bool gives_integer = std::is_integral_v<Result<F>> || std::is_enum_v<Result<F>>;
"""


def complaints(declarations, claims):
    source = (
        PRELUDE + declarations + "".join(f'\nstatic_assert({claim}, "FALSE {claim}");' for claim in claims)
    )
    command = [
        os.environ.get("CXX", "c++"),
        "-std=c++17",
        "-fsyntax-only",
        f"-I{headers.include_dir()}",
        "-xc++",
        "-",
    ]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    return [line for line in done.stderr.splitlines() if "error" in line]


def declared_slots():
    """The table goes on past the pinned headers, which end with their own release's slots."""
    rows = (line.split("\t") for line in TABLE.splitlines())
    return {row[1]: int(row[0]) for row in rows if row[0].isdigit() and int(row[2]) <= MINOR}


def test_a_false_claim_is_caught():
    assert complaints("", ["offsetof(OrtApi, CreateStatus) == 8"])


def test_slots():
    slots = declared_slots()
    claims = [f"offsetof(OrtApi, {name}) == {slot} * sizeof(void*)" for name, slot in slots.items()]
    assert not complaints("", [*claims, f"sizeof(OrtApi) == {len(slots)} * sizeof(void*)"])


def test_the_signature_of_every_function_that_we_answer():
    functions = FUNCTION.findall(API)
    slots = declared_slots()
    assert len(functions) > 100
    assert not complaints(
        "",
        [
            f"same<decltype(OrtApi::{name}), {result} (*)({' '.join(parameters.split())})>"
            for result, name, parameters in functions
            if name in slots
        ],
    )
    assert [name for _, name, _ in functions if f"\t{name}\t" not in TABLE] == []


def test_the_side_tables():
    rows = [line.split("\t") for line in SIDE_TABLES.splitlines()[1:]]
    rows = [row for row in rows if int(row[3]) <= MINOR]
    sizes = Counter(table for table, *_ in rows)
    claims = [f"sizeof({table}) == {size} * sizeof(void*)" for table, size in sizes.items()]
    for table, slot, name, _, returns in rows:
        claims.append(f"offsetof({table}, {name}) == {slot} * sizeof(void*)")
        claims.append(f"gives_{returns}<decltype({table}::{name})>")
    functions = FUNCTION.findall(EP_API)
    for result, name, parameters in functions:
        claims.append(f"same<decltype(OrtEpApi::{name}), {result} (*)({' '.join(parameters.split())})>")
    assert len(sizes) == 4 and len(functions) > 5
    assert not complaints("", claims)


def test_enums():
    values = re.findall(r"\b(\w+) = (-?\d+)", ABI)
    enums = re.findall(r"enum (\w+) : int", ABI)
    assert len(values) > 15
    assert not complaints(
        "", [*(f"{a} == {b}" for a, b in values), *(f"sizeof({e}) == sizeof(int)" for e in enums)]
    )


def test_structs_and_entry_points():
    declarations, claims = "", ["sizeof(OurOrtCustomOp) == sizeof(OrtCustomOp)"]
    for name, body in re.findall(r"struct (\w+) \{(.*?)\};", ABI, re.S):
        declarations += f"struct Our{name} {{{body}}};"
        for field in ("".join(found) for found in re.findall(r"\(\*(\w+)\)|uint32_t (\w+);", body)):
            claims.append(f"offsetof(Our{name}, {field}) == offsetof({name}, {field})")
            claims.append(f"same<decltype(Our{name}::{field}), decltype({name}::{field})>")
        for field in re.findall(r"void\* (\w+);", body):
            claims.append(f"offsetof(Our{name}, {field}) == offsetof({name}, {field})")
    for name, signature in re.findall(r"using (\w+) = (.*?);", ABI, re.S):
        claims.append(f"same<{name}, {' '.join(signature.split())}>")
    assert len(claims) > 80
    assert not complaints(declarations, claims)
