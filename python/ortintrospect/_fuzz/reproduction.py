"""Writing a script that shows a fault or a mismatch in plain ONNX Runtime. It crashes, hangs or raises."""

import sys
from dataclasses import replace
from typing import NamedTuple

from ortintrospect import limits
from ortintrospect._fuzz import call_script
from ortintrospect._fuzz.calls import UNKNOWN_VALUE
from ortintrospect._fuzz.comparing import Mismatch
from ortintrospect._fuzz.faults import (
    FaultKind,
    KernelFault,
    PaddingOverwritten,
    WrongOutputShape,
    WrongOutputType,
)
from ortintrospect._fuzz.tolerance import Aspect
from ortintrospect._process import Repeated
from ortintrospect._runtime import (
    Declared,
    kind_of,
    literal,
    type_of,
)
from ortintrospect._util import credentials, elements, hide
from ortintrospect.library import Library
from ortintrospect.schema import Op

_SESSION = "session = new_session()"
_RUN = "session.run(None, feeds)"
_UNSURE = "  # The stray access may go unnoticed here. Valgrind shows it."
_FENCE_INPUT = """\
x, room = {given}[{name!r}], 1 << 26
memory = np.frombuffer(mmap.mmap(-1, 3 * room), "uint8")
for gap in (memory, memory[2 * room :]):  # Make both sides untouchable.
    {protect_gap}
{given}[{name!r}] = np.ndarray(x.shape, x.dtype, memory, {start})
{given}[{name!r}][...] = x
{run}"""
_FENCE_PACKED_INPUT = """\
tensor, room = numpy_helper.from_array(feeds[{name!r}]), 1 << 26
x = np.frombuffer(tensor.raw_data, "uint8")  # Several values share a byte.
memory = np.frombuffer(mmap.mmap(-1, 3 * room), "uint8")
for gap in (memory, memory[2 * room :]):  # Make both sides untouchable.
    {protect_gap}
memory[{start} :][: x.size] = x
view, values = np.ndarray(tensor.dims, "uint8", memory, {start}), {{k: to_value(v) for k, v in feeds.items()}}
values[{name!r}] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(view, tensor.data_type)
session.run_with_ort_values(None, values)"""
_RUN_WITH_WEIGHT = """\
weight = {value}(weights[{name!r}])
options.add_initializer({name!r}, weight)  # ONNX Runtime then uses this memory for the constant.
new_session().run(None, feeds)"""
_UNALIGNED = """\
for name, x in feeds.items():
    if x.dtype != object:
        room = np.empty(x.nbytes + 128, "uint8")
        feeds[name] = np.ndarray(x.shape, x.dtype, room, -room.ctypes.data % 64 + x.itemsize)
        feeds[name][...] = x
session.run(None, feeds)"""
_IN_PLACE = """\
expected, binding = session.run(None, feeds), session.io_binding()
for name, x in feeds.items():
    binding.bind_ortvalue_input(name, {value}(x))
results = [None if y is None or y.dtype == object else np.empty_like(y) for y in expected]
results[{output}] = feeds[{name!r}].view(expected[{output}].dtype)
for info, y in zip(session.get_outputs(), results):
    if y is not None:
        binding.bind_ortvalue_output(info.name, {value}(y))
session.run_with_iobinding(binding)
for y, wanted in zip(results, expected):
    if y is not None:
        np.testing.assert_array_equal(y, wanted)"""
_NOT_UTF8 = """\
try:
    session.run(None, feeds)
except UnicodeDecodeError as error:
    raise AssertionError(error.object) from None"""
_MARGINS = """\
binding, buffers = session.io_binding(), []
for name, x in feeds.items():
    binding.bind_ortvalue_input(name, {value}(x))
for info, y in zip(session.get_outputs(), session.run(None, feeds)):
    if y is not None and y.size and y.dtype != object:
        buffers.append(np.full(y.nbytes + 2 * 65536, 0x3B, "uint8"))
        binding.bind_ortvalue_output(info.name, {value}(np.ndarray(y.shape, y.dtype, buffers[-1], 65536)))
session.run_with_iobinding(binding)
assert all((b[:65536] == 0x3B).all() and (b[-65536:] == 0x3B).all() for b in buffers)"""
_UNWRITTEN = """\
y, binding = session.run(None, feeds)[{output}], session.io_binding()
assert y is not None
for name, x in feeds.items():
    binding.bind_ortvalue_input(name, {value}(x))
buffers = [np.full(y.nbytes, fill, "uint8") for fill in (0x7B, 0xFF)]
for buffer in buffers:
    output = {value}(np.ndarray(y.shape, y.dtype, buffer))
    binding.bind_ortvalue_output(session.get_outputs()[{output}].name, output)
    session.run_with_iobinding(binding)
np.testing.assert_array_equal(*buffers)"""
_ON_GPU = """\
def between_margins(x, fill):
    return np.frombuffer(fill * 65536 + x + fill * 65536, "uint8")
def run(around_inputs, in_outputs):  # Each tensor lies between two margins, and must leave them alone.
    binding, on_gpu = session.io_binding(), {{}}
    before = {{name: between_margins(x.tobytes(), around_inputs) for name, x in feeds.items()}}
    before.update({{name: between_margins(in_outputs * y.nbytes, in_outputs) for name, y in outputs.items()}})
    for name, x in {{**feeds, **outputs}}.items():
        on_gpu[name] = ort.OrtValue.ortvalue_from_numpy(before[name], "cuda", 0)
        bind = binding.bind_input if name in feeds else binding.bind_output
        bind(name, "cuda", 0, {element}, x.shape, on_gpu[name].data_ptr() + 65536)
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    after = {{name: value.numpy() for name, value in on_gpu.items()}}
    for name in after:
        checked = slice(None) if name in feeds else np.r_[:65536, -65536:0]
        np.testing.assert_array_equal(after[name][checked], before[name][checked], name)
    return {{name: after[name][65536:-65536] for name in outputs}}
outputs = {{o.name: y for o, y in zip(session.get_outputs(), session.run(None, feeds)) if y is not None}}
first = run(b"\\x00", b"\\x7b")
for fills in ((b"\\x5b", b"\\x7b"), (b"\\x00", b"\\xff"), (b"\\x00", b"\\x00")):
    np.testing.assert_equal(run(*fills), first)"""
_FILLS = """\
results = []
for fill in (0x7B, 0xFF, 0xFB, 0x00):
    {filled_session}
    results.append(session.run(None, feeds)[{output}])
assert all(y is not None for y in results)
for y in results:
    np.testing.assert_array_equal(y, results[0])"""
_CHANGED = """\
before = {given}[{name!r}].copy()
with contextlib.suppress(Exception):  # It may be refused.
    {indented_run}
np.testing.assert_array_equal({given}[{name!r}], before)"""
_EXPECT_AS_ALONE = """\
def alone():
    return new_session().run(None, feeds)[{output}]
{alone}
"""
_HISTORY = f"""\
{_EXPECT_AS_ALONE}\
for each in earlier:
    session.run(None, each)
np.testing.assert_array_equal(session.run(None, feeds)[{{output}}], expected)"""
_BOTH_BUILDS = """\
def alone():  # The two builds must not share a process.
    return run({old!a})
{alone}
actual = run({new!a})"""
_AFTER_EARLIER = """\
for each in earlier:
    with contextlib.suppress(Exception):
        session.run(None, each)
session.run(None, feeds)
del session"""
_SHAPE = """\
said, shape = {sizes}, session.run(None, feeds)[{output}].shape
assert len(shape) == len(said) and all(a in (b, None) for a, b in zip(said, shape)), shape"""
_TYPE = "assert session.get_outputs()[{output}].type == {predicted!r}  # the shape function's"
_VARIES = """\
first = session.run(None, feeds)[{output}]
for _ in range(2000):
    for each in (session, new_session()):
        np.testing.assert_array_equal(each.run(None, feeds)[{output}], first)"""
_OTHER_NODES = f"""\
{_EXPECT_AS_ALONE}\
others = [new_session(neighbour)]
others[0].run(None, feeds)
session = new_session()
others.append(new_session(neighbour))
others[1].run(None, feeds)
np.testing.assert_array_equal(session.run(None, feeds)[{{output}}], expected)"""
_RUNAWAY = """\
{resident}
start = resident()
run = threading.Thread(target=session.run, args=(None, feeds), daemon=True)
run.start()
while run.is_alive():
    if resident() > start + {most_bytes}:
        print("AssertionError: the kernel has filled {most_bytes} bytes.", file=sys.stderr, flush=True)
        os._exit(1)
    run.join(0.002)"""
_THREADS = """\
def repeat(feeds, expected):
    for _ in range(20000):
        np.testing.assert_equal(session.run(None, feeds), expected)
calls = [feeds, *beside]
with concurrent.futures.ThreadPoolExecutor(len(calls)) as pool:
    list(pool.map(repeat, calls, [session.run(None, each) for each in calls]))"""
_GROWTH = """\
def repeat():
    {repeat}
repeat()
{pages}
start = pages()
for _ in range(1_000_000):
    repeat()
    assert pages() < start + 2500"""
_REPEATS = {
    Repeated.RUN: _RUN,
    Repeated.REFUSED_RUN: f"with contextlib.suppress(Exception):\n        {_RUN}",
    Repeated.SESSION: "new_session().run(None, feeds)",
}


class _SystemLines(NamedTuple):
    """The lines of a script that differ between systems. A script is for the system that found the fault."""

    protect_gap: str  # makes `gap` untouchable
    filled_session: str  # makes a `session` whose new memory holds `fill`
    pages: str  # defines `pages()`, the memory in use
    resident: str  # defines `resident()`, the bytes that have been touched
    alone: str  # sets `expected` to what `alone()` gives in a new process


_LINUX = _SystemLines(
    protect_gap="ctypes.CDLL(None).mprotect(ctypes.c_void_p(gap.ctypes.data), room, 0)",
    filled_session="""\
ctypes.CDLL(None).mallopt(-6, 0x1FF ^ fill)  # M_PERTURB: glibc fills new memory.
    session = new_session()""",
    pages="pages = lambda: int(open('/proc/self/statm').read().split()[5])  # of writable memory",
    resident="resident = lambda: int(open('/proc/self/statm').read().split()[1]) * mmap.PAGESIZE",
    alone="""\
with multiprocessing.get_context("fork").Pool(1) as pool:
    expected = pool.apply(alone)""",
)
_WINDOWS_COUNTERS = """\
    counters = (ctypes.c_size_t * 9)()
    ctypes.windll.psapi.GetProcessMemoryInfo(ctypes.c_void_p(-1), counters, ctypes.sizeof(counters))"""
_WINDOWS = _SystemLines(
    protect_gap="""\
address, before = ctypes.c_void_p(gap.ctypes.data), ctypes.c_ulong()
    ctypes.windll.kernel32.VirtualProtect(address, ctypes.c_size_t(room), 1, ctypes.byref(before))""",
    filled_session="""\
def fill_heap():  # Freed memory keeps its content, so new memory is likely to hold the fill.
        crt, sizes = ctypes.CDLL("ucrtbase"), [*range(16, 8192, 16)] * 32
        crt.malloc.restype = ctypes.c_void_p
        for block in [ctypes.memset(crt.malloc(size), fill, size) for size in sizes]:
            crt.free(ctypes.c_void_p(block))
    fill_heap()
    session = new_session()
    fill_heap()""",
    pages=f"""\
def pages():  # of private memory
{_WINDOWS_COUNTERS}
    return counters[7] // 4096""",
    resident=f"""\
def resident():
{_WINDOWS_COUNTERS}
    return counters[2]""",
    alone="""\
if sys.argv[1:]:  # Run this from a file: it starts itself again, to make the call alone.
    sys.exit(pickle.dump(alone(), open(sys.argv[1], "wb")))
subprocess.run([sys.executable, __file__, __file__ + ".alone"], check=True)
expected = pickle.load(open(__file__ + ".alone", "rb"))""",
)
_SYSTEM = _WINDOWS if sys.platform == "win32" else _LINUX


def reproduction_script(fault: KernelFault, op: Op, entry: str | None) -> str:
    """Write the script for a fault. `op` is the fault's own, or the same op in another domain."""
    assert op.source
    source = op.source._replace(entry=entry)
    binds_outputs = _template(fault) in (_MARGINS, _UNWRITTEN)
    if binds_outputs:  # ORT binds no strings, so those become constants.
        strings = {index for index, array in fault.call.given() if array.dtype.kind == "O"}
        fault = replace(fault, call=replace(fault.call, constants=fault.call.constants | strings))
    call, others = replace(fault.call, op=op), (*fault.earlier, *fault.beside)
    declared = Declared.SHAPES
    if any(other.shapes != call.shapes for other in others):
        ranks = {tuple(array.ndim for _, array in each.given()) for each in (call, *others)}
        declared = Declared.RANKS if len(ranks) == 1 else Declared.NOTHING
    lines = [
        *call_script.preparation(source),
        *call_script.options(call, source, ascii(call_script.path_of(source))),
    ]
    if fault.neighbour:  # No session may exist before the one that runs alone.
        lines += [*call_script.model(replace(fault.neighbour, op=op), declared), "neighbour = model"]
    lines += [
        *call_script.model(call, declared),
        call_script.new_session(call, source, takes_model=bool(fault.neighbour)),
    ]
    lines += [*([] if fault.neighbour else [_SESSION]), f"feeds = {call_script.feeds(call)}"]
    if others:
        lines.append(
            f"{'earlier' if fault.earlier else 'beside'} = [{', '.join(map(call_script.feeds, others))}]"
        )
    return call_script.assemble(call, source, lines, _trigger(fault))


def comparison_script(mismatch: Mismatch, op: Op, new: Library, old: Library | None = None) -> str:
    """Write the script for a result that differs, or a call that fails in `new`.

    If `old` is a build that can run, the script runs both. Otherwise it quotes what is expected.
    """
    if mismatch.actual.fault:
        return reproduction_script(mismatch.actual.fault, op, new.entry)
    assert new.source
    call, source = replace(mismatch.call, op=op), new.source._replace(entry=new.entry)
    body = [
        *call_script.model(call, Declared.SHAPES),
        call_script.new_session(call, source),
        _SESSION,
        f"feeds = {call_script.feeds(call)}",
    ]
    if old is None or old.source is None:
        lines = [
            *call_script.preparation(source),
            *call_script.options(call, source, ascii(call_script.path_of(source))),
            *body,
        ]
        return call_script.assemble(
            call, source, lines, f"actual = {_RUN}{_assertion(mismatch, is_quoted=True)}"
        )
    body = ["global options", *call_script.options(call, source, "path"), *body, f"return {_RUN}"]
    lines = [
        *call_script.preparation(old.source, "old"),
        *call_script.preparation(source, "new"),
        "def run(path):",
    ]
    lines += [f"    {line}" for line in body]
    paths = {"old": call_script.path_of(old.source, "old"), "new": call_script.path_of(source, "new")}
    trigger = _BOTH_BUILDS.format(**paths, alone=_SYSTEM.alone) + _assertion(mismatch, is_quoted=False)
    return call_script.assemble(call, source, lines, trigger)


def _assertion(mismatch: Mismatch, is_quoted: bool) -> str:
    """Give the line that fails on a difference, if any. Unless `is_quoted`, the script has `expected`."""
    if (found := mismatch.difference) is None:
        return ""
    wanted, old, new = found.expected, f"expected[{found.output}]", f"actual[{found.output}]"
    if found.aspect is Aspect.PRESENCE or wanted is None:
        return f"\nassert ({new} is None) == {wanted is None}"
    if found.aspect is not Aspect.VALUES:
        form = repr((wanted.dtype.name, wanted.shape)) if is_quoted else f"({old}.dtype.name, {old}.shape)"
        return f"\nnp.testing.assert_equal(({new}.dtype.name, {new}.shape), {form})"
    value = f"{old}[{found.worst}]"
    if is_quoted:
        value = (
            UNKNOWN_VALUE if mismatch.call.is_private else literal(wanted.reshape(-1).tolist()[found.place])
        )
        value = value if hide(value, credentials()) == value else UNKNOWN_VALUE
    if kind_of(wanted) != "f":
        return f"\nnp.testing.assert_equal({new}[{found.worst}], {value})"
    return (
        f"\nnp.testing.assert_allclose(float({new}[{found.worst}]), float({value}), 0, {found.allowed:.3g})"
    )


def _trigger(fault: KernelFault) -> str:
    """Give the lines that run the session and expose the fault."""
    call, name = fault.call, fault.shared.input if fault.shared else fault.input
    value = "to_value" if call_script.needs_ort_values(call) else "ort.OrtValue.ortvalue_from_numpy"
    predicted = (
        fault.symptom.predicted if isinstance(fault.symptom, WrongOutputShape | WrongOutputType) else ()
    )
    run = _RUN_WITH_WEIGHT.format(name=name, value=value) if name in call.weights else _RUN
    return _template(fault).format(
        name=name,
        output=fault.shared.output if fault.shared else fault.output or 0,
        given="weights" if name in call.weights else "feeds",
        run=run,
        indented_run=run.replace("\n", "\n    "),
        value=value,
        element="h.np_dtype_to_tensor_dtype(x.dtype)" if call_script.needs_ort_values(call) else "x.dtype",
        start="room" if fault.is_before_start else "2 * room - x.nbytes",
        repeat=_REPEATS[fault.repeated or Repeated.RUN],
        most_bytes=limits.RUNAWAY_MEMORY,
        predicted=predicted,
        sizes=[size if isinstance(size, int) and size >= 0 else None for size in predicted],
        **_SYSTEM._asdict(),
    )


def _template(fault: KernelFault) -> str:
    kind = fault.kind
    is_stray = kind in (FaultKind.READS_OUT_OF_BOUNDS, FaultKind.WRITES_OUT_OF_BOUNDS)
    if kind is FaultKind.DEPENDS_ON_EARLIER_RUNS:
        return _HISTORY
    if fault.earlier:
        return _AFTER_EARLIER + (_UNSURE if is_stray else "")
    if fault.repeated:
        return _GROWTH
    if fault.is_on_gpu:
        return f"{_ON_GPU}\n{_FILLS}" if kind is FaultKind.UNINITIALISED_RESULT else _ON_GPU
    if fault.shared:
        return _IN_PLACE
    if fault.is_unaligned:
        return _UNALIGNED
    if fault.input and (is_stray or kind is FaultKind.OPTIONAL_IS_NEEDED):
        fed = fault.call.feeds.get(fault.input)
        is_packed = fed is not None and fed.size and elements.BITS[elements.element_name(type_of(fed))] < 8
        return _FENCE_PACKED_INPUT if is_packed else _FENCE_INPUT
    is_scratch = isinstance(fault.symptom, PaddingOverwritten) and fault.symptom.is_scratch
    if kind is FaultKind.WRITES_OUT_OF_BOUNDS and not (
        is_scratch or fault.is_on_heap or fault.before_refusal
    ):
        return _MARGINS
    if is_stray:
        return _RUN + _UNSURE
    if kind is FaultKind.OUTPUT_MISMATCH:
        return _TYPE if isinstance(fault.symptom, WrongOutputType) else _SHAPE
    templates = {
        FaultKind.OUTPUT_NOT_WRITTEN: _UNWRITTEN,
        FaultKind.UNINITIALISED_RESULT: _FILLS,
        FaultKind.INPUT_CHANGED: _CHANGED,
        FaultKind.RESULT_VARIES: _VARIES,
        FaultKind.NOT_THREAD_SAFE: _THREADS,
        FaultKind.RACES_WITHIN_CALL: _VARIES,
        FaultKind.DEPENDS_ON_OTHER_NODES: _OTHER_NODES,
        FaultKind.MEMORY_RUNS_AWAY: _RUNAWAY,
        FaultKind.OUTPUT_NOT_UTF8: _NOT_UTF8,
    }
    return templates.get(kind, _RUN)
