import os

from hypothesis import settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# numpy's threads would spin after its import, for a fifth of the time of each process that the tests start.
os.environ["OPENBLAS_THREAD_TIMEOUT"] = "4"

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")
