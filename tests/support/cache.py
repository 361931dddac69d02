"""A folder of downloads and builds that outlives a test run, safe under xdist."""

import fcntl
import os
import shutil
from pathlib import Path

_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
ROOT = Path(os.environ.get("ORTINTROSPECT_TEST_CACHE") or _HOME / "ortintrospect-tests")


def refuse_during_collection(what):
    """Raise while tests are collected. Every xdist worker would wait for `what`, even if no test used it."""
    if "PYTEST_IS_COLLECTING" in os.environ:  # conftest.py sets it
        raise RuntimeError(f"{what} is needed during collection. Ask for it in a test or a fixture.")


def cached(name, fill, root=ROOT):
    """Return the folder `name`. The first caller fills it with `fill(folder)`, while others wait."""
    refuse_during_collection(name)
    folder, done = root / name, root / f"{name}.done"
    if not done.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with open(root / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not done.exists():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                fill(folder)
                done.touch()
    return folder
