"""What probing recovers of the three real libraries, against their answer keys."""

import ortintrospect
from support import real
from support.real import Score


def _score(with_examples: bool) -> Score:
    score = Score()
    for name in real.KEYED:
        examples = real.examples() if with_examples and name == "onnxruntime-extensions" else None
        score.add(ortintrospect.scan(real.library(name), examples=examples), real.answer_key(name))
    return score


def _share(part: int, whole: int) -> str:
    return f"{part} of {whole} ({part / whole:.0%})"


def table() -> list[tuple[str, str, str, bool]]:
    """Each row's subject, result, target, and whether that is met."""
    plain, helped = _score(False), _score(True)
    total, misjudged, wrong = plain.attributes, len(plain.wrongly_decided), len(plain.wrong_defaults)
    return [
        ("names and types found", _share(plain.found, total), "95%", plain.found >= 0.95 * total),
        ("the same, with one example", _share(helped.found, total), "all", helped.found == total),
        ("invented", str(len(plain.invented)), "0", not plain.invented),
        (
            "required decided",
            f"{_share(plain.decided, total)}, {misjudged} wrong",
            "75%, none wrong",
            plain.decided >= 0.75 * total and not misjudged,
        ),
        (
            "defaults recovered",
            f"{_share(plain.recovered, plain.defaults)}, {wrong} wrong",
            "70%, none wrong",
            plain.recovered >= 0.7 * plain.defaults and not wrong,
        ),
    ]
