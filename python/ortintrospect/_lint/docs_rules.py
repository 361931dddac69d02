"""The rules of `verify --docs`."""

from ortintrospect.findings import Rule

DOCS_DRIFT = Rule(
    "docs-drift",
    "warning",
    "The docs file describes an op, a parameter or an attribute that the library does not have in that form,"
    " so its readers write nodes that fail or that do something else.",
    "Correct the docs file, or the library.",
)
UNDOCUMENTED = Rule(
    "undocumented",
    "note",
    "The library has an op or an attribute that its docs file does not mention.",
    "`ortintrospect docs LIB -o FILE` adds the blanks for it.",
)

RULES = (DOCS_DRIFT, UNDOCUMENTED)
