"""What the pytest plugin costs a project that does not use it."""

import sys
import tempfile
from pathlib import Path

from measuring import Row, measure, time_ratio


def run() -> list[Row]:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_nothing.py").write_text("def test_nothing():\n    pass\n")
        # Other plugins would lengthen both runs, and so hide our share. -p finds ours by its entry point.
        alone = ["env", "PYTEST_DISABLE_PLUGIN_AUTOLOAD=1", sys.executable, "-m", "pytest", "-q"]
        ours, theirs = measure([*alone, "-p", "ortintrospect"], alone, rounds=31, cwd=folder)
    return [time_ratio("pytest start-up, plugin unused / absent", ours, theirs, 1.05)]
