"""Foreign text in a page, where it must stay text as HTML and as Markdown."""

import re

from ortintrospect._util import printable

# What HTML, Markdown (with GitHub's links, emoji and maths) or a site's templates would act on.
_ACTIVE = re.compile(
    r"""[&<>\\`*{}\[\]#|~!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//|\w+:)|(?<=www)\.""", re.IGNORECASE
)
_NAMED = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}


def escape(text: str, *, keep: str = "") -> str:
    return _ACTIVE.sub(lambda found: _NAMED.get(found[0], f"&#{ord(found[0])};"), printable(text, keep=keep))
