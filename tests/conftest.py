import os
import tempfile

import pytest
from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# numpy's threads would spin after its import, for a fifth of the time of each process that the tests start.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


def pytest_configure(config):
    """Make the folder of `support.scans`. xdist's workers start later, and inherit the variable."""
    if not hasattr(config, "workerinput"):
        folder = tempfile.TemporaryDirectory(prefix="shared-scans-")
        config.add_cleanup(folder.cleanup)
        os.environ["PYTEST_SHARED_SCANS"] = folder.name


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    """Have `support.cache` refuse to download or compile while a module is collected."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTEST_IS_COLLECTING", "1")
        return (yield)


def pytest_collection_modifyitems(items):
    """Start with the modules whose fixtures are dear. Near the end, a second worker would make them too."""
    items.sort(key=lambda item: item.path.name not in ("test_verifying.py", "test_replay.py"))
