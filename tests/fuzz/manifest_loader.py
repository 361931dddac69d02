"""Fuzzes the manifest loader and what reads its result: only our own errors may come out.

pip install atheris
mkdir corpus && cp tests/data/manifests/*.json corpus
python tests/fuzz/manifest_loader.py corpus -max_total_time=180 -timeout=10
"""

import json
import random
import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["ortintrospect"]):
    from ortintrospect import Error, ManifestError, diff, export, verify
    from ortintrospect.manifest import dumps, loads

JUNK = [
    None,
    True,
    0,
    -1,
    2**64,
    1e39,
    "",
    "any",
    "variadic",
    "1.x",
    "\udcff",
    [],
    [[]],
    {},
    {"float": "nan"},
]


def mutate(data, most, seed):
    """Changes to bytes seldom leave valid JSON, so most changes are to values."""
    chance = random.Random(seed)
    with suppress(ValueError, RecursionError):
        document = json.loads(data)
        places, holders = [], [document]
        for holder in holders:
            for key in (
                holder if isinstance(holder, dict) else range(len(holder) if isinstance(holder, list) else 0)
            ):
                places.append((holder, key))
                holders += [holder[key]] * isinstance(holder[key], dict | list)
        if places and chance.random() < 0.9:
            (holder, key), (other, name) = chance.choice(places), chance.choice(places)
            holder[key] = json.loads(json.dumps(chance.choice([chance.choice(JUNK), other[name]])))
            if chance.random() < 0.3:
                del holder[key]
            return json.dumps(document).encode()[:most]
    return atheris.Mutate(data, most)


def try_text(data):
    try:
        libraries = loads(data.decode("utf-8", "replace"))
    except ManifestError as error:
        str(error).encode()
        return
    assert dumps(loads(dumps(libraries))) == dumps(libraries)
    for form in ("markdown", "python"):
        export(libraries, format=form).encode()
    with suppress(Error):
        f"{libraries[0]}{verify(libraries, runtime='1.20')}{diff(libraries[0], libraries[-1])}".encode()


if __name__ == "__main__":
    atheris.Setup(sys.argv, try_text, custom_mutator=mutate)
    atheris.Fuzz()
