"""Taking what is private out of text that people publish: values, and the folders of this machine."""

import os
import re
from collections.abc import Iterable

from ortintrospect._util.text import one_line

HIDDEN = "<private>"

_PIECE = 8  # characters of a value that give a part of it away
_LONG_VALUE, _LONG_PIECE = 256, 24  # A vocabulary has the words of any message, so its pieces are longer.
_CREDENTIAL = "(?i)TOKEN|SECRET|PASSW|CREDENTIAL|LICEN[CS]E|(^|_|API)KEY($|_)"

# A folder's name may have a few spaces in it, but no punctuation that would end a path in a sentence.
_FOLDER = r"""[^\s/\\'"]*[^\s/\\'",;:](?: [^\s/\\'",;:]+){0,3}"""
_PATH = (
    rf"""(?<![\w./\\:<>~])(?P<root>/|[A-Za-z]:[/\\]+|\\\\+)(?P<folders>(?:{_FOLDER}[/\\]+)*)"""
    r"""(?P<name>[^\s/\\'"]*)"""
)
_USUAL_ROOTS = "Users|build|data|home|mnt|opt|root|src|tmp|usr|var|workspace"
_FILE_NAME = r"\.(so|dll|dylib|whl|onnx|py|json|toml|txt|bin|c|cc|cpp|cxx|cu|cuh|h|hpp|rs)\b"


def hide(text: str, values: Iterable[str]) -> str:
    """Replace each of the values in `text`, also where a message quotes only a piece of it."""
    for value in values:
        if len(value) < _PIECE:
            text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", HIDDEN, text)
        else:
            for spelling in {value, one_line(value)}:
                text = _hide_pieces(text, spelling)
    return text


def _hide_pieces(text: str, value: str) -> str:
    width, step = (_PIECE, 1) if len(value) < _LONG_VALUE else (_LONG_PIECE, _LONG_PIECE // 2)
    parts, shown_from = list[str](), 0
    for start in range(0, len(text) - width + 1, step):
        if text[start : start + width] in value:
            if start > shown_from or not parts:
                parts += [text[shown_from:start], HIDDEN]
            shown_from = start + width
    return "".join([*parts, text[shown_from:]])


def values_of(variables: Iterable[str]) -> list[str]:
    """Give the values of these environment variables, but for those so short that any text has them."""
    return [value for name in variables if len(value := os.environ.get(name, "")) >= 4]


def credentials() -> list[str]:
    """Give the values of the environment variables whose names say that they are secret."""
    names = (name for name in os.environ if re.search(_CREDENTIAL, name))
    return [value for value in values_of(names) if len(value) >= _PIECE]


def without_folders(text: str, stand_in: str = "") -> str:
    """Cut each absolute path in `text` to its last name, and put `stand_in` before that.

    Exporters give nodes names like `/encoder/Add`, and those stay.
    """

    def shorten(path: re.Match[str]) -> str:
        top = path["folders"].partition("/")[0]
        is_folder = re.fullmatch(_USUAL_ROOTS, top) or os.path.isdir(f"/{top}")
        is_path = path["root"] != "/" or is_folder or re.search(_FILE_NAME, path["name"])
        return stand_in + path["name"] if path["folders"] and is_path else path[0]

    return re.sub(_PATH, shorten, text)
