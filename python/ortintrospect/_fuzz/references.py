"""The user's Python code for what an op should compute. It runs in the caller, under a time limit."""

import contextlib
import inspect
import os
import runpy
import sys
import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from ortintrospect._fuzz.calls import Call
from ortintrospect._fuzz.sides import Outcome, Side
from ortintrospect._model import serialize
from ortintrospect._process import Array, system
from ortintrospect._runtime import Declared, array_from_tensor, to_array
from ortintrospect._util import StrPath, credentials, hide, one_line, protect, shortened
from ortintrospect.errors import InputError, MissingFileError
from ortintrospect.values import Tensor, Value, float32

T = TypeVar("T")
Reference = Callable[..., object]  # a function, or a subclass of onnx's OpRun

_LONGEST_ERROR = 200  # characters
_ONE_AT_A_TIME = threading.Lock()  # The user's code need not be safe for threads.


class _TooSlowError(Exception):
    """The user's code has not returned in time."""


class _RaisedError(Exception):
    """The user's code has raised."""

    def __init__(self, error: BaseException) -> None:
        self.kind = type(error).__name__
        super().__init__(shortened(hide(one_line(f"{self.kind}: {error}"), credentials()), _LONGEST_ERROR))


def _call_users_code(function: Callable[[], T], seconds: float) -> T:
    """Call a function in a thread that can be left behind. What it prints goes to stderr."""
    outcomes: list[T | _RaisedError] = []

    def run() -> None:
        try:
            with np.errstate(all="ignore"):
                outcomes.append(function())
        except BaseException as error:  # It may call sys.exit, or pytest.skip.
            outcomes.append(_RaisedError(error))

    with _ONE_AT_A_TIME, contextlib.redirect_stdout(sys.stderr), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        thread.join(seconds)
    if not outcomes:
        system.stop_thread(thread.ident or 0)  # A loop in Python would slow all that follows.
        raise _TooSlowError
    if isinstance(outcomes[0], _RaisedError):
        raise outcomes[0]
    return outcomes[0]


def read_references(path: StrPath, seconds: float) -> dict[str, Reference]:
    """Run a Python file, and give its functions and classes by name. It can import the files beside it."""
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"A {type(path).__name__} is not a reference file.", "Give the path of a Python file."
        )
    name = os.fspath(path)
    if not os.path.isfile(name):
        raise MissingFileError(f"The reference {name} is no file.", "Give the path of a Python file.")
    protect([name])
    sys.path.insert(0, folder := os.path.dirname(os.path.abspath(name)))
    try:
        names = _call_users_code(lambda: runpy.run_path(name, run_name="reference"), seconds)
    except _RaisedError as error:
        raise InputError(
            f"The reference {name} does not import: {error}", "Run it with Python, and correct it."
        ) from None
    except _TooSlowError:
        remedy = 'Put slow work under `if __name__ == "__main__":`, or raise the timeout.'
        raise InputError(
            f"The reference {name} does not import within {seconds:g} seconds.", remedy
        ) from None
    finally:
        sys.path.remove(folder)
    if folder not in sys.path:  # A function may import when it is called.
        sys.path.append(folder)
    return {key: value for key, value in names.items() if callable(value)}


class ReferenceSide(Side):
    """A reference. It refuses a call by raising, and is not called again once it has hung."""

    has_own_types = takes_doubles = True

    def __init__(self, reference: Reference, seconds: float) -> None:
        super().__init__()
        self._reference, self._seconds = reference, seconds
        self.hung_on: Call | None = None
        self.missing_outputs: set[int] = set()  # that it did not give

    def compute(self, call: Call) -> Outcome:
        if self.hung_on:
            return Outcome()
        try:
            return Outcome(_call_users_code(lambda: self._outputs(call), self._seconds))
        except _RaisedError as error:
            return Outcome(refusal=error.kind if call.is_private else str(error))
        except _TooSlowError:
            self.hung_on = call
            return Outcome()

    def _outputs(self, call: Call) -> list[Array | None]:
        inputs = [None if array is None else array.copy() for array in call.inputs]
        if _is_op_run(self._reference):
            given: object = _run_op_class(self._reference, call, inputs)
        else:
            attributes = _attributes_for(self._reference, call)
            given = self._reference(
                *inputs, **{name: _in_python(value) for name, value in attributes.items()}
            )
        is_several = isinstance(given, tuple) or (isinstance(given, list) and len(call.op.outputs) > 1)
        if isinstance(given, list) and given and all(isinstance(each, np.ndarray) for each in given):
            is_several |= len(given) == len(call.outputs) and call.op.outputs[-1].option == "variadic"
        results: Sequence[object] = given if is_several and isinstance(given, Sequence) else [given]
        if all(each is None for each in results):
            raise ValueError("it returns nothing")
        outputs = [_as_array(results[index]) for index in call.made if index < len(results)]
        self.missing_outputs.update(call.made[len(outputs) :])
        return outputs


def _as_array(result: object) -> Array | None:
    try:
        return None if result is None else to_array(result, None)
    except InputError:
        raise TypeError(f"it returns a {type(result).__name__} that is no tensor") from None


def _is_op_run(reference: Reference) -> bool:
    """Whether it is a class for onnx's `ReferenceEvaluator`, whose module its author has then imported."""
    module = sys.modules.get("onnx.reference.op_run")
    return module is not None and isinstance(reference, type) and issubclass(reference, module.OpRun)


def _attributes_for(function: Reference, call: Call) -> Mapping[str, Value]:
    """Give the node's attributes, and the defaults that the function lacks or has with too many digits."""
    defaults = {}
    with contextlib.suppress(ValueError):  # numpy's own functions have no signature.
        for name, parameter in inspect.signature(function).parameters.items():
            attribute = call.op.attributes.get(name)
            lacks_default = parameter.default is None or parameter.default is parameter.empty
            if attribute and attribute.default is not None and lacks_default:
                defaults[name] = attribute.default
            elif attribute and attribute.type == "float" and isinstance(parameter.default, float):
                defaults[name] = parameter.default  # It is then rounded to 32 bits, as the kernel's is.
    return call.with_defaults(defaults).attributes


def _in_python(value: Value) -> object:
    """Give an attribute as the kernel has it: a float has 32 bits."""
    if isinstance(value, tuple):
        return list(map(_in_python, value))
    if isinstance(value, Tensor):
        return array_from_tensor(value)
    return float32(value) if isinstance(value, float) else value


def _run_op_class(op_class: Any, call: Call, inputs: Sequence[Array | None]) -> tuple[object, ...]:
    import onnx
    from onnx.reference import ReferenceEvaluator

    fed = call.with_defaults(_attributes_for(op_class._run, call))
    model = onnx.load_from_string(serialize(replace(fed, constants=frozenset()).node(Declared.NOTHING)))
    (node,) = model.graph.node
    node.domain, node.op_type = op_class.op_domain, op_class.__name__
    evaluator = ReferenceEvaluator(node, opsets={node.domain: call.op.since_version}, new_ops=[op_class])
    feeds = {name: array for name, array in zip(node.input, inputs, strict=True) if name}
    results = iter(evaluator.run([name for name in node.output if name], feeds))
    return tuple(next(results) if name else None for name in node.output)
