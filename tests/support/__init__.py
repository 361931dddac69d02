"""What the tests share: ORT's headers, built and real libraries, and ways to run the CLI and ORT."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # for scripts such as tests/fuzz, which have no conftest
