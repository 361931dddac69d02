"""The errors that the utilities and the data model raise. Users find them in `ortintrospect.errors`."""

from ortintrospect._util.text import printable, sanitizer_report

_SHOWN_LINES = 20


class Error(Exception):
    """The base of this package's errors: a cause, and a remedy where there is one.

    `output` is the end of what a library printed, if one ran.
    """

    def __init__(self, cause: str, remedy: str = "", *, output: str = "") -> None:
        super().__init__(cause)
        self.cause = cause
        self.remedy = remedy
        self.output = output

    def __str__(self) -> str:
        lines = [printable(text) for text in (self.cause, self.remedy) if text]
        report = sanitizer_report(self.output)[:_SHOWN_LINES]
        if printed := report or self.output.strip().splitlines()[-_SHOWN_LINES:]:
            lines += ["It printed:", *(f"  | {printable(line[-400:])}" for line in printed)]
        return "\n".join(lines)

    def __reduce__(self) -> tuple[object, ...]:
        return (type(self), (self.cause,), self.__dict__)


class InputError(Error, ValueError):
    """An argument or a file that cannot be used as it is."""


class MissingFileError(InputError):
    """The path names nothing that can be read."""


class LimitError(InputError):
    """Input is past one of the limits in `ortintrospect.limits`."""


class UnknownOpError(Error, KeyError):
    """A name matches no op, or several."""


for _error in (Error, InputError, MissingFileError, LimitError, UnknownOpError):
    _error.__module__ = "ortintrospect.errors"  # for tracebacks and pickles
