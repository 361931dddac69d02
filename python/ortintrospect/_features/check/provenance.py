"""What a model says of where it was made: the processor that optimised it, and its libraries' versions."""

from collections.abc import Iterator, Sequence

from ortintrospect._binary import is_same_name
from ortintrospect._lint import Problem, check_rules as rules
from ortintrospect._model import Model, stamps
from ortintrospect._util import count, some
from ortintrospect.library import Library

_NCHWC = "com.microsoft.nchwc"


def problems(model: Model, libraries: Sequence[Library]) -> Iterator[Problem]:
    if ops := model.op_counts.get(_NCHWC):
        yield Problem(
            rules.PROCESSOR_SPECIFIC,
            f"The model has {count(sum(ops.values()), 'node')} of {_NCHWC} ({some(ops)}), laid out for the"
            " kind of processor that optimised it. On another kind it may fail, or give wrong results.",
        )
    given = dict.fromkeys(library.package for library in libraries if library.package)
    for stamped in dict.fromkeys(stamps.read_packages(model.metadata).values()):
        for package in given:
            if is_same_name(package, stamped) and package.version != stamped.version:
                message = f"The model was stamped with {stamped}, and {package.version} is given."
                yield Problem(rules.OTHER_PACKAGE_VERSION, message)
