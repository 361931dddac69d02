import os

import pytest

from support import windows


@pytest.fixture
def temporary(tmp_path):
    """With PYTHONPATH set to its parent, this is Python's temporary folder. Wine lets no TEMP through."""
    (folder := tmp_path / "site" / "témp 日本").mkdir(parents=True)
    code = f"import os\nos.environ['TEMP'] = {windows.path(folder)!a}\n"
    (folder.parent / "sitecustomize.py").write_text(code)
    os.utime(folder, (0, 0))
    return folder
