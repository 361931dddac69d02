"""`load_ops` on real kernels in real ONNX Runtime."""

import gc
import inspect
import os
import pydoc
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import ArgumentError, CrashError, InputError, RunError, UnknownOpError, limits, load_ops
from ortintrospect.testing.running import Clients, OpRunner
from support import kernels
from support.runtime import RELEASE
from support.scripted import domain, make, op

X = np.array([1, 2], np.float32)


def library():
    return kernels.scanned("calls.cc")


@pytest.fixture(scope="module")
def isolated():
    with load_ops(library()) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def in_caller():
    with load_ops(library(), isolated=False) as loaded:
        yield loaded


@pytest.fixture(params=["isolated", "in_caller"])
def ops(request):
    return request.getfixturevalue(request.param)


def shown(array):
    return array.dtype.name, array.tolist()


def is_running(process):
    try:
        os.kill(int(process), 0)
    except ProcessLookupError:
        return False
    return True


@pytest.mark.runtime
def test_arrays_lists_and_strings(ops):
    assert shown(ops.Scale(X, alpha=3.0)) == ("float32", [3, 6])
    assert shown(ops["cases::Scale"]([[1, 2]], [10], alpha=3)) == ("float32", [[13, 16]])
    assert shown(ops.Scale(Input1=[1], Input0=4)) == ("float32", 3)
    assert shown(ops.Scale(X, None, alpha=None)) == ("float32", [0.5, 1])
    assert shown(ops.Scale(np.arange(4, dtype=">f4")[::2])) == ("float32", [0, 1])
    assert shown(ops.Suffix(["a", "é"], suffix="?")) == ("object", ["a?", "é?"])
    assert shown(ops.Suffix("one")) == ("object", "one!")
    assert shown(ops.Suffix([])) == ("object", [])


@pytest.mark.runtime
def test_the_inputs_choose_the_overload(ops):
    assert shown(ops.Twice(X)) == ("float32", [2, 4])
    assert shown(ops.Twice(X.astype("i4"))) == shown(ops.Twice([1, 2])) == ("int32", [2, 4])
    assert shown(ops.Twice([1.0, 2.5])) == ("float32", [2, 5])
    with pytest.raises(InputError, match=r"no CPUExecutionProvider kernel for \(double\)"):
        ops.Twice(np.ones(2))


@pytest.mark.runtime
def test_several_outputs_are_a_tuple(ops):
    assert [each.tolist() for each in ops.Fan([1], [2], [4], _outputs=2)] == [7, 7]
    assert isinstance(ops.Who(X), tuple) and ops.Fan(X) == 1


def test_values_that_are_equal_in_python_are_not_confused(ops):
    signs = [bool(np.signbit(ops.Scale(X, alpha=zero))[0]) for zero in (0.0, -0.0, 0.0)]
    assert signs == [False, True, False]
    ops.Who(X, tag=1)
    with pytest.raises(ArgumentError, match="reads tag as int"):
        ops.Who(X, tag=1.0)


@pytest.mark.parametrize(
    ("inputs", "keywords", "said"),
    [
        ([X], {"alpah": 3.0}, "no attribute alpah.\nDid you mean alpha?"),
        ([X], {"zeta": 3.0}, "Its attributes are alpha."),
        ([X], {"alpha": "3"}, "reads alpha as float, and was given '3'"),
        ([X], {"alpha": lambda: 1}, "cannot be an attribute's value"),
        ([], {}, "needs its input Input0"),
        ([None, X], {}, "needs its input Input0"),
        ([X, X, X], {}, "was given 3 inputs"),
        ([X], {"Input0": X}, "given its input Input0 twice"),
    ],
)
def test_a_wrong_call_says_what_is_wrong(isolated, inputs, keywords, said):
    with pytest.raises(TypeError) as caught:
        isolated.Scale(*inputs, **keywords)
    assert isinstance(caught.value, ArgumentError) and said in str(caught.value)


def test_no_input_or_attribute_is_changed_or_ignored_in_silence(isolated):
    with pytest.raises(InputError, match="holds 1, which is not UTF-8 text"):
        isolated.Suffix(["a", 1])
    with pytest.raises(ArgumentError, match="Did you mean alpha"):
        isolated.Scale.with_attributes({"alhpa": 3})
    with pytest.warns(UserWarning, match="reads alpha as float, and ignores it as int") as caught:
        isolated[onnx.helper.make_node("Scale", ["x"], ["y"], domain="cases", alpha=3)]
    assert caught[0].filename == __file__
    with (
        load_ops(library().path, isolated=False, probe=False) as ops,
        pytest.warns(UserWarning, match="was not probed"),
    ):
        ops.Scale(X, alpha=3)


def test_help_and_completion(isolated):
    assert str(inspect.signature(isolated.Scale)) == "(Input0, Input1=None, *, alpha=0.5)"
    assert str(inspect.signature(isolated.Fan)) == "(*Input0)"
    text = pydoc.render_doc(isolated.Scale, renderer=pydoc.plaintext)
    assert (
        "Scale(Input0, Input1=None, *, alpha=0.5)" in text and "alpha (float, optional, default 0.5)" in text
    )
    assert {"Scale", "Twice"} < set(dir(isolated)) and len(isolated) == len(library())
    assert "Scale" in isolated and not hasattr(isolated, "Scael")
    with pytest.raises(UnknownOpError, match="Did you mean Scale"):
        isolated.Scael(X)


@pytest.mark.runtime
def test_a_session_serves_later_calls_of_any_size(ops):
    (process, first), (again, second) = ops.Who(X, tag=7), ops.Who([1, 2, 3], tag=7)
    assert (again, first, second) == (process, 1, 2)
    assert ops.Who(X, tag=8)[1] == 1


@pytest.mark.runtime
def test_a_constructor_sees_the_real_sizes(ops):
    sizes = [4, 2, 4, 0, 3]
    assert [ops.KeepsWidth(np.ones(size, "f4"), mode=777) for size in sizes] == sizes


def test_only_so_many_sessions_are_kept(ops):
    for tag in range(100, 101 + limits.KEPT_SESSIONS):
        ops.Who(X, tag=tag)
    assert [ops.Who(X, tag=each)[1] for each in (tag, 100)] == [2, 1]


@pytest.mark.parametrize("is_isolated", [True, False])
def test_where_it_runs_and_what_outlasts_it(is_isolated):
    large = np.ones(1 << 18, "f4")
    with load_ops(library(), isolated=is_isolated) as ops:
        process, _ = ops.Who(X)
        part = ops.Twice(large)[5:9]
        changed = ops.Twice(2 * large)
        changed += 1
        for number in range(6):
            assert ops.Twice(number * large)[0] == 2 * number
    assert (process == os.getpid()) == is_running(process) == (not is_isolated)
    assert part.tolist() == [2] * 4 and changed.min() == 5  # No later call has touched a large result.
    with pytest.raises(InputError, match="are closed"):
        ops.Who(X)


def test_the_worker_outlives_the_thread_that_started_it_and_ends_with_the_last_reference():
    function = load_ops(library()).Who
    gc.collect()
    with ThreadPoolExecutor(1) as pool:
        process, _ = pool.submit(function, X).result()
    time.sleep(0.05)
    assert function(X) == (process, 2)
    del function
    gc.collect()
    assert not is_running(process)


@pytest.mark.runtime
def test_constant_inputs_and_static_sizes(ops):
    assert [ops.AddWeight(X, [weight]).tolist() for weight in (1, 2)] == [[2, 3], [3, 4]]
    assert [ops.NeedsSizes(values).tolist() for values in ([1], [1, 2])] == [[1], [1, 2]]


@pytest.mark.runtime
@pytest.mark.skipif(RELEASE < 19, reason="a shape function sets types from ONNX Runtime 1.19")
def test_the_overload_that_the_outputs_select_decides_which_inputs_are_constant():
    with load_ops(kernels.scanned("output_overloads.cc")) as ops:
        picked = [shown(ops.Pick(X, [weight], _outputs=[np.int32])) for weight in (3, 4)]
        assert picked == [("int32", 3), ("int32", 4)]


@pytest.mark.runtime
def test_run_op_feeds_every_input_and_opcheck_gives_a_constructor_its_constant():
    with Clients() as clients, pytest.raises(RunError, match="constant"):
        OpRunner(clients, [library()], None)("AddWeight", X, [3])
    report = ortintrospect.opcheck(library(), "AddWeight", X, [3])
    assert not report.findings and report.checked


@pytest.mark.runtime
def test_a_kernels_error_raises(ops):
    with pytest.raises(RunError, match="not today"):
        ops.Moody([1])
    assert ops.Moody([0]) == 0


def test_after_a_crash_or_a_hang_the_next_call_works(capsys):
    large = np.arange(1 << 21, dtype="f4")
    with load_ops(library(), timeout=2) as ops:
        assert np.array_equal(ops.Twice(large), 2 * large)
        with pytest.raises(CrashError, match="cases::Moody ended the process with SIGSEGV"):
            ops.Moody([2])
        assert np.array_equal(ops.Twice(large), 2 * large)
        with pytest.raises(ortintrospect.WorkerTimeoutError):
            ops.Moody([3])
        assert ops.Moody([4]) == 4 and "hello from the kernel" in capsys.readouterr().err


def test_after_an_interrupt_the_next_call_works():
    code = """if True:
        import signal, sys, numpy, ortintrospect
        ops, large = ortintrospect.load_ops(sys.argv[1], probe=False), numpy.ones(1 << 21, "f4")
        ops.Twice(large), ops.Moody([0])
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            ops.Moody([3])
        except KeyboardInterrupt:
            print(ops.Twice(large).min())
    """
    assert subprocess.check_output([sys.executable, "-c", code, library().path], text=True) == "2.0\n"


def test_a_copy_that_an_interrupt_leaves_running_spoils_no_later_call(isolated, monkeypatch):
    large, late_copies, copy = np.ones(1 << 21, "f4"), [], np.copyto
    has_begun = threading.Event()

    def interrupted(target, source):
        if threading.current_thread() is threading.main_thread():
            raise KeyboardInterrupt
        late_copies.append(lambda: copy(target, source))
        has_begun.set()

    def overtaken(target, source):
        copy(target, source)
        for late_copy in late_copies:
            late_copy()

    monkeypatch.setattr(np, "copyto", interrupted)
    with pytest.raises(KeyboardInterrupt):
        isolated.Twice(5 * large)
    assert has_begun.wait(60)
    monkeypatch.setattr(np, "copyto", overtaken)
    assert np.array_equal(isolated.Twice(large), 2 * large)


def test_a_cleaned_temporary_folder_brings_back_no_earlier_input(isolated):
    assert isolated.Fan(np.full(1 << 15, 1, "f4")) == 1
    shutil.rmtree(isolated.Fan._pool._transport.folder)
    assert isolated.Fan(np.full(1 << 15, 2, "f4")) == 2


@pytest.mark.runtime
def test_an_old_build_in_this_process_does_not_run_for_a_new_one(tmp_path):
    path = shutil.copy(library().path, tmp_path)
    with load_ops(path, isolated=False, probe=False) as ops:
        assert ops.Twice(X).tolist() == [2, 4]
        os.replace(shutil.copy(path, tmp_path / "rebuilt"), path)
        with pytest.raises(InputError, match="the old build would run"):
            ops.Scale(X)


@pytest.mark.runtime
def test_large_results_keep_their_values(isolated):
    inputs = [
        np.arange(size, 2 * size, dtype="f4") for size in (1 << 15, 1 << 21, 1 << 21, 3_000_001, 1 << 16)
    ] * 2
    inputs.append(inputs[1].reshape(2048, -1).T)
    results = [isolated.Scale(each, [index], alpha=1.0) for index, each in enumerate(inputs)]
    for index, (given, result) in enumerate(zip(inputs, results, strict=True)):
        assert np.array_equal(result, given + np.float32(index)) and result.flags.writeable


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_fork_keeps_its_results_and_leaves_the_worker_alone():
    large, (wait, go) = np.ones(1 << 18, "f4"), os.pipe()
    with load_ops(library()) as ops:
        result = ops.Twice(large)
        if (child := os.fork()) == 0:
            try:
                os.read(wait, 1)
                with pytest.raises(InputError, match="after a fork"):
                    ops.Twice(large)
                ops.close()
                os._exit(int(result.max()))
            finally:
                os._exit(99)
        del result
        ops.Twice(5 * large)
        os.write(go, b"!")
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 2 and ops.Twice(large)[0] == 2
    os.close(wait), os.close(go)


def test_threads_may_share_the_ops(ops):
    def work(number):
        return ops.Scale(np.full(1 << 15, number, "f4"), alpha=float(number % 3)).max()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == [number * (number % 3) for number in range(40)]


def test_attributes_from_a_node_or_a_model(isolated, tmp_path):
    model = kernels.model("""(float[2] x) => (float[2] z, float[] a, float[] b) {
        y = cases.Scale <alpha = 2.0, comment = "not read"> (x)
        z = cases.Scale <alpha = 3.0> (y)
        a, b = cases.Fan (x) }""")
    onnx.save(model, path := tmp_path / "model.onnx")
    assert isolated[model.graph.node[0]](X).tolist() == [2, 4]
    assert isolated[ortintrospect.read_model(path).graph.nodes[1]](X).tolist() == [3, 6]
    assert isolated.Scale.with_attributes(path, node="z")(X).tolist() == [3, 6]
    assert isolated.Scale.with_attributes({"alpha": 4})(X, alpha=5).tolist() == [5, 10]
    assert len(isolated.Fan.with_attributes(model)(X)) == 2
    for function, node, said in (
        (isolated.Scale, None, "2 nodes of cases::Scale, and they differ"),
        (isolated.Scale, "w", "no Scale node named w"),
        (isolated.Twice, None, "no node of cases::Twice"),
    ):
        with pytest.raises(InputError, match=said):
            function.with_attributes(path, node)


def test_nodes_that_are_equal_only_in_python_differ(isolated):
    model = kernels.model("""(float[2] x) => (float[2] z) {
        y = cases.Scale <alpha = 0.0> (x)
        z = cases.Scale <alpha = -0.0> (y) }""")
    with pytest.raises(InputError, match="they differ"):
        isolated.Scale.with_attributes(model)


def test_a_name_needs_its_domain_only_where_the_ops_differ():
    one = domain(op(name="Same"), op(name="Differs", writes=1), op(name="close"), op(name="a-b"), name="one")
    other = domain(op(name="Same"), op("int64 -> int64", "Differs", writes=2), name="other")
    with load_ops(make(one + other), isolated=False) as ops:
        assert ops.Same(X)[0] == ops["Same"](X)[0] == ops["close"](X)[0] == ops.a_b(X)[0] == 42
        assert (ops.one_Differs(X)[0], ops["other::Differs"]([0])[0]) == (1, 2)
        with pytest.raises(UnknownOpError, match=r'ops\["one::Differs"\] or ops\["other::Differs"\]'):
            ops.Differs(X)


def test_a_manifest_cannot_be_called(tmp_path):
    ortintrospect.save_manifest(library(), path := tmp_path / "ops.json")
    with pytest.raises(InputError, match="is given as a manifest"):
        load_ops(path)


@pytest.mark.runtime
def test_session_options():
    with (
        load_ops(library(), session_options={"intra_op_threads": 1}) as ops,
        pytest.raises(InputError, match="intra_op_num_threads"),
    ):
        ops.Twice(X)


@pytest.mark.runtime
@pytest.mark.slow
@pytest.mark.skipif(sys.version_info >= (3, 14), reason="onnxruntime-extensions has no wheel to import")
def test_a_real_library_and_its_python_ops(tmp_path, monkeypatch):
    (tmp_path / "my_ops.py").write_text(
        "from onnxruntime_extensions import PyCustomOpDef as P, onnx_op\n"
        "@onnx_op(op_type='Shift', inputs=[P.dt_float] * 2, outputs=[P.dt_float], attrs={'k': P.dt_int64})\n"
        "def shift(values, offset, k):\n"
        "    '''Adds an offset k times.'''\n"
        "    return values + k * offset\n"
    )
    monkeypatch.chdir(tmp_path)
    with load_ops("onnxruntime-extensions", imports="my_ops") as ops:
        assert ops.StringUpper(["abc"]).tolist() == ["ABC"]
        assert ops.Shift(values=[1, 2], offset=[1], k=3).tolist() == [4, 5]
        assert ops.Shift.__doc__.startswith("Adds an offset k times.")
