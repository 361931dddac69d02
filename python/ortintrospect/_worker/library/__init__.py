"""A worker's side of a scan: load a library against the recording OrtApi, and write down what it does.

Results are plain data. These modules import little, because every scan waits for them.
"""

ENTRY = "RegisterCustomOps"
PLUGIN_ENTRY = "CreateEpFactories"
