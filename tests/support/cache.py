"""A folder of downloads and builds that outlives a test run, safe under xdist."""

import fcntl
import os
import shutil
from pathlib import Path

_HOME = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
ROOT = Path(os.environ.get("ORTINTROSPECT_TEST_CACHE") or _HOME / "ortintrospect-tests")


def cached(name, fill, root=ROOT):
    """The folder `name`, after `fill(folder)` has run to its end once."""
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
