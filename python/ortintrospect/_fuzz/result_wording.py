"""The English for results that differ."""

from ortintrospect._fuzz.comparing import Mismatch
from ortintrospect._fuzz.tolerance import Aspect, Difference
from ortintrospect._fuzz.wording import describe_fault
from ortintrospect._process import Array
from ortintrospect._runtime import describe_form, kind_of
from ortintrospect._util import count, credentials, element_name, hide
from ortintrospect.schema import CPU, Kernel
from ortintrospect.values import show_value

_SHOWN_VALUES = 4
_LONGEST_REFUSAL = 200  # characters


def describe_mismatch(mismatch: Mismatch, source: str) -> str:
    """Say on which call the sides disagree, and how. `source` is as for `describe_difference`."""
    call, actual = mismatch.call, mismatch.actual
    start = f"On {call.describe(lambda array: _describe(array, is_private=False))}"
    if mismatch.difference:
        name = f"output {call.made[mismatch.difference.output]}"
        return (
            f"{start}, {describe_difference(mismatch.difference, name, source, is_private=call.is_private)}."
        )
    if actual.fault:
        return f"{describe_fault(actual.fault)} That call used to work."
    if actual.refusal is not None:
        what = "call" if actual.has_loaded else "node"
        said = hide(actual.refusal, credentials())[-_LONGEST_REFUSAL:].rstrip(".")
        return f'{start}, it refuses the {what}, which used to work: "{said}".'
    return f"{start}, it now works. That call was refused."


def kernel_types(kernel: Kernel) -> str:
    """Name a kernel among those of its op, like `double` or `float on CUDA`."""
    types = ", ".join(dict.fromkeys(map(element_name, (*kernel.inputs, *kernel.outputs))))
    return (
        types if kernel.provider == CPU else f"{types} on {kernel.provider.removesuffix('ExecutionProvider')}"
    )


def describe_difference(found: Difference, name: str, source: str, *, is_private: bool = False) -> str:
    """Say how an output differs, in words that start with its `name` and end without a full stop.

    `source` leads to the expected result, like "the old build gives". With `is_private`, no value is shown.
    """
    actual, expected = (_describe(each, is_private) for each in (found.actual, found.expected))
    if found.aspect is not Aspect.VALUES:
        return f"{name} is {actual}, where {source} {expected}"
    assert found.actual is not None and found.expected is not None
    share = f"{found.number:,} of {count(found.expected.size, 'element')}"
    if is_private:
        return f"{name} is not what {source}, in {share}. The worst is at {list(found.worst)}"
    text = f"{name} is {actual}, where {source} {_values(found.expected)}"
    if found.expected.size == 1:
        return text
    now, was = (_element(each, found.worst) for each in (found.actual, found.expected))
    return f"{text}. That differs in {share}, and most at {list(found.worst)}: {now} for {was}"


def _describe(array: Array | None, is_private: bool) -> str:
    if array is None:
        return "missing"
    form = describe_form(array)
    return form if is_private or not array.size else f"{form} = {_values(array)}"


def _values(array: Array) -> str:
    flat = array.reshape(-1)
    shown = [_element(flat, (index,)) for index in range(min(flat.size, _SHOWN_VALUES))]
    return f"[{', '.join(shown)}{', ...' if flat.size > _SHOWN_VALUES else ''}]"


def _element(array: Array, index: tuple[int, ...]) -> str:
    """Show one element. A float gets the digits that its type holds."""
    value = array[index]
    return show_value(hide(value, credentials()), 40) if kind_of(array) == "O" else str(value)
