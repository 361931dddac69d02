"""The fixtures, given a plugin execution provider."""

import subprocess
import sys

import numpy as np
import pytest

import ortintrospect
from ortintrospect.errors import InputError
from support.plugins import PROVIDER, needs_plugin_ops, plugin
from support.scripted import domain, make, op

pytestmark = [pytest.mark.runtime, pytest.mark.slow, needs_plugin_ops]


def test_its_op_runs_and_its_provider_is_in_the_options(pytester, monkeypatch):
    """In a process of its own, for a plugin stays registered."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.makepyfile(f"""
        import numpy as np, onnx.parser, onnxruntime, pytest

        X = np.float32([-1, 2])
        MODEL = '<ir_version: 8, opset_import: ["": 17]> g (float[2] x) => (float[2] y) {{ y = Neg(x) }}'

        def test_op(run_op, opcheck):
            assert run_op("Twice", X)[0].tolist() == [-2, 4]
            assert opcheck("Twice", X)
            assert len(run_op("Op", X)) == 1  # of another library, for the plugin's provider

        @pytest.mark.parametrize("time", [1, 2])
        def test_options(ort_session_options, time):
            model = onnx.parser.parse_model(MODEL).SerializeToString()
            session = onnxruntime.InferenceSession(model, ort_session_options)
            assert session.get_providers()[0] == {PROVIDER!r}
            assert session.run(None, dict(x=X))[0].tolist() == [1, -2]
    """)
    options = [f"--ort-library={plugin()}", f"--ort-library={make(domain(op(name='Op', provider=PROVIDER)))}"]
    result = pytester.runpytest_subprocess("-p", "ortintrospect.testing.plugin", *options)
    result.assert_outcomes(passed=3)


def test_an_op_library_uses_a_plugin_that_the_caller_has_registered():
    script = f"""if True:
        import sys, numpy, onnxruntime, ortintrospect
        onnxruntime.register_execution_provider_library("any", sys.argv[1])
        print(ortintrospect.verify(sys.argv[2], strict=True))
        print(ortintrospect.opcheck(sys.argv[2], "Op", numpy.float32([1]), _provider={PROVIDER!r}))
    """
    library = make(domain(op(name="Op", provider=PROVIDER)))
    command = [sys.executable, "-c", script, plugin("NO_OPS"), library]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert "a node for 1 of 1" in printed and printed.count("ok: 0 errors, 0 warnings") == 2, printed


def test_without_a_device_they_say_so():
    with pytest.raises(InputError, match="finds no device here"):
        ortintrospect.opcheck(plugin("NO_DEVICE"), "Twice", np.float32([1]))
