"""Scans that are made once in a test run, and shared by all its tests and xdist workers."""

import hashlib
import os
import pickle
from pathlib import Path

import ortintrospect
from support.building import build
from support.cache import cached

# Names a folder that lasts for one run, because a scan depends on the code under test. conftest.py sets it.
FOLDER_VARIABLE = "PYTEST_SHARED_SCANS"

_libraries = {}


def scan(path, **options):
    """Return `ortintrospect.scan(path, **options)`, from an earlier test if one has asked for the same.

    Results are frozen, so sharing is safe. A changed file or environment gives a new scan. Call
    `ortintrospect.scan` itself to test an error, a warning or a side effect, or after patching the package.
    """
    key = _key(path, options)
    if key not in _libraries:
        _libraries[key] = _scan_once(key, path, options)
    return _libraries[key]


def scanned(source, *defines, **options):
    """The shared scan of `build(source, *defines)`."""
    return scan(build(source, *defines), **options)


def _key(path, options):
    status = os.stat(path)
    file = os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns
    variables = sorted(item for item in os.environ.items() if not item[0].startswith("PYTEST_"))
    return hashlib.sha256(pickle.dumps((repr((file, variables)), sorted(options.items())))).hexdigest()


def _scan_once(key, path, options):
    if FOLDER_VARIABLE not in os.environ:  # outside pytest
        return ortintrospect.scan(path, **options)

    def save(folder):
        (folder / "library").write_bytes(pickle.dumps(ortintrospect.scan(path, **options)))

    return pickle.loads((cached(key, save, Path(os.environ[FOLDER_VARIABLE])) / "library").read_bytes())
