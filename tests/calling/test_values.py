"""A call's values reach the kernel and come back exactly, in every element type, or the call is refused."""

import sys

import ml_dtypes
import numpy as np
import onnx
import pytest

import ortintrospect
from ortintrospect import ArgumentError, InputError, load_ops
from ortintrospect._runtime import calls, make_call, to_array
from ortintrospect._util import C_NAMES
from ortintrospect._util.elements import ML_DTYPES
from ortintrospect.testing.running import Clients, OpRunner
from ortintrospect.values import to_tensor
from support import kernels
from support.runtime import RELEASE

LAST_TYPE = 26 if RELEASE >= 31 else 23 if RELEASE >= 24 else 22 if RELEASE >= 19 else 20
DTYPES = [np.dtype(getattr(ml_dtypes, ML_DTYPES[C_NAMES[number]])) for number in range(16, LAST_TYPE + 1)]
SOURCE = ("values.cc", f"-DLAST_TYPE={LAST_TYPE}")
INFERS_FLOAT8 = RELEASE >= 22  # From then on, a shape function can give an untyped output its type.
BFLOAT16 = np.dtype(ml_dtypes.bfloat16)
X = np.array([1, 2], np.float32)
MASKED = np.ma.array(X, mask=[False, True])


@pytest.fixture(scope="module")
def library():
    return kernels.scanned(*SOURCE)


@pytest.fixture(scope="module")
def in_caller(library):
    with load_ops(library, isolated=False) as loaded:
        yield loaded


@pytest.fixture(scope="module")
def isolated(library):
    with load_ops(library) as loaded:
        yield loaded


def shown(array):
    return array.dtype.name, array.tolist()


def assert_same(result, array):
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


def stored(array):
    return onnx.numpy_helper.from_array(array).raw_data


def sample(dtype, *shape):
    return np.random.default_rng(0).integers(1, 8, shape).astype(dtype)


@pytest.mark.parametrize(
    ("name", "given", "dtype"),
    [
        ("EchoUint64", [2**63 + 1, 1], "uint64"),
        ("EchoUint64", 2**64 - 1, "uint64"),
        ("EchoUint64", [[2**63 + 1], [1.0]], "uint64"),
        ("EchoUint64", [np.uint64(2**63 + 1), np.int8(1)], "uint64"),
        ("EchoUint64", [np.array([2**63 + 1], "u8"), np.array([1], "i8")], "uint64"),
        ("EchoAny", [2**63 + 1, 1], "uint64"),
        ("EchoAny", [np.uint64(2**62 + 1), -1], "int64"),
        ("EchoAny", [np.float32(1), np.float32(2)], "float32"),
        ("EchoAny", [True], "bool"),
        ("Wide", [1, 2], "int32"),
        ("Wide", [2**40 + 1], "float64"),
        ("Wide", [2**70], "float32"),
        ("Narrow", [0.5], "float16"),
        ("Narrow", [1 + 2**-20], "float32"),
        ("Narrow", [1e5, np.inf], "float32"),
        ("Narrow", [2**24 + 1, 1.0], "int32"),
    ],
)
def test_a_list_keeps_its_digits(in_caller, name, given, dtype):
    values = [np.asarray(each).tolist() for each in given] if isinstance(given, list) else given
    assert shown(in_caller[name](given)) == (dtype, values)


def test_a_float_is_rounded(in_caller):
    assert_same(in_caller.Narrow([0.1, np.nan, 1e-60]), np.array([0.1, np.nan, 0], "f4"))


@pytest.mark.parametrize(
    ("name", "given", "said"),
    [
        ("EchoUint64", [1, -1], "-1, which does not fit the type uint64"),
        ("EchoUint64", [2**64], "does not fit the type uint64"),
        ("EchoAny", [2**63 + 1, -1], "does not fit the type int64"),
        ("EchoAny", [2**53 + 1, 0.5], "does not fit the type double"),
        ("Wide", [2**60 + 1], "No kernel of cases::Wide takes these values"),
        ("Wide", [10**400], "does not fit the type double"),
        ("CountInputs", [[1], [2**24 + 1]], "16777217, which does not fit the type float"),
        ("CountInputs", [1e39], "does not fit the type float"),
        ("CountInputs", MASKED, "masked array"),
        ("CountInputs", [[X, MASKED]], "masked array"),
        ("CountInputs", (1.0, np.ma.masked), "masked array"),
    ],
)
def test_values_that_would_change_are_refused(in_caller, name, given, said):
    with pytest.raises(InputError, match=said):
        in_caller[name](given)


@pytest.mark.runtime
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_every_element_type_goes_in_and_comes_out(in_caller, dtype):
    values = sample(dtype, 3, 5)
    for array in (values, values.T, values[:0], values[1, 1, ...]):
        result, data = in_caller.Inspect(array, _outputs=[dtype, np.uint8])
        assert_same(result, array)
        assert data.tobytes() == stored(array)
    assert in_caller.Stored(values).tobytes() == stored(values)
    assert in_caller.Stored(values, table=values[0]).tobytes() == stored(values[0])


@pytest.mark.runtime
@pytest.mark.parametrize("dtype", [BFLOAT16, np.dtype(ml_dtypes.float8_e5m2), DTYPES[-1]], ids=str)
def test_large_arrays_and_strings_beside_them(isolated, dtype):
    array, strings = sample(dtype, 100_001), [["a\0b", "é"], ["", "\0"]]
    result, _, texts = isolated.Inspect(array, strings)
    assert_same(result, array)
    assert shown(texts) == ("object", strings)


@pytest.mark.runtime
def test_an_output_that_is_not_made_is_none(in_caller):
    assert in_caller.Inspect(X.astype(BFLOAT16))[2] is None


@pytest.mark.parametrize(
    ("name", "fitting", "unfitting"),
    [
        ("bfloat16", [256, 0.5, -np.inf], [257, 1e39]),
        ("float8_e4m3fn", [448, -1.5], [17, 500.0, np.inf]),
        ("float8_e8m0fnu", [4, 0.25], [0.0, -1.0, 3]),
        ("float4_e2m1fn", [6, -0.5], [100.0, np.nan, np.inf, 5]),
        ("int4", [-8, 7.0], [8, 2**64 + 1]),
        ("uint2", [0, 3], [-1, 4]),
    ],
)
def test_a_list_for_a_type_of_ml_dtypes(name, fitting, unfitting):
    (element,) = (element for element in ML_DTYPES if ML_DTYPES[element] == name)
    assert shown(to_array(fitting, f"tensor({element})")) == (name, fitting)
    for value in unfitting:
        with pytest.raises(InputError, match=f"does not fit the type {element}"):
            to_array([value], f"tensor({element})")


@pytest.mark.runtime
def test_a_float8_output_is_no_uint8(in_caller):
    assert shown(in_caller.Float8Ones(X)) == ("float8_e4m3fn", [1, 1])
    if INFERS_FLOAT8:
        assert shown(in_caller.InferredFloat8(X)) == ("float8_e4m3fn", [1, 1])


def test_without_ml_dtypes_only_its_types_are_refused(library, monkeypatch):
    monkeypatch.setitem(sys.modules, "ml_dtypes", None)
    with load_ops(library, isolated=False) as ops:  # with no session from a test that had the package
        assert shown(ops.Narrow([1, 2])) == ("int32", [1, 2])
        for function in (ops.Float8Ones, ops.Inspect):
            with pytest.raises(InputError, match="pip install --upgrade ml_dtypes numpy=="):
                function([1, 2, 3])


def test_a_release_that_is_too_old_is_named(in_caller, library, monkeypatch):
    monkeypatch.setattr(calls, "installed_or_newest", lambda: 15)
    with pytest.raises(InputError, match=r"uses float8\w+, for which ONNX Runtime 1.15 is too old"):
        in_caller.EchoUint64([[[1]]])
    monkeypatch.setattr(calls, "installed_or_newest", lambda: 17)
    op, table = library["Stored"], to_tensor(np.ones(1, ml_dtypes.int4))
    with pytest.raises(InputError, match=r"Upgrade ONNX Runtime to 1\.19"):
        make_call(op, [X.astype(BFLOAT16)], {"table": table}, None, "CPUExecutionProvider")


def test_no_keyword_is_dropped_or_guessed(in_caller):
    assert in_caller.Lambda.with_attributes({"lambda_": 3})(X) == 3
    with pytest.raises(ArgumentError, match="its attribute lambda twice"):
        in_caller.Lambda(X, lambda_=1, **{"lambda": 2})
    with pytest.raises(InputError, match="None is no dtype"):
        in_caller.EchoAny(X, _outputs=[None])


@pytest.mark.runtime
def test_run_op_makes_the_same_call(in_caller, library):
    with Clients() as clients:
        run_op = OpRunner(clients, [library], None)
        assert run_op("CountInputs", X, None) == [1] == [in_caller.CountInputs(X, None)]
        assert shown(run_op("EchoUint64", [2**64 - 1, 1])[0]) == ("uint64", [2**64 - 1, 1])
        assert shown(run_op("Inspect", [0.5, 3], ["a"])[0]) == ("bfloat16", [0.5, 3])
        with pytest.raises(InputError, match="16777217 does not fit"):
            run_op("Lambda", X, **{"lambda": 2**24 + 1})


@pytest.mark.runtime
def test_opcheck_makes_the_same_call(library):
    report = ortintrospect.opcheck(library, "InferredFloat8" if INFERS_FLOAT8 else "CountInputs", X, None)
    assert not report.findings and "on (float[2] = [1, 2]) in" in report.checked[0]


@pytest.mark.runtime
def test_check_runs_a_model_on_such_inputs(tmp_path):
    model = kernels.model("(bfloat16[2] x, uint64[2] n) => (bfloat16[2] y) { y = Identity (x) }")
    report = ortintrospect.check(model, inputs={"x": [0.5, 3], "n": [2**63 + 1, 1]})
    assert not report.findings and "runs the model on (x: bfloat16[2], n: uint64[2])" in report.checked[-2]
    np.save(tmp_path / "x.npy", X.astype(BFLOAT16))
    for given, said in ((tmp_path / "x.npy", "keeps no type of ml_dtypes"), (MASKED, "masked array")):
        with pytest.raises(InputError, match=said):
            ortintrospect.check(model, inputs={"x": given})
