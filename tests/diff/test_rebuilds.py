"""The same source, built by either compiler and with any optimisation, never breaks its own contract."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

import ortintrospect
from ortintrospect.manifest import dumps, loads
from support import scans
from support.building import build

pytestmark = pytest.mark.slow

FLAGS = [("-O0",), ("-O2",), ("-Os",), ("-O2", "-flto")]


def builds_of(source, compilers):
    def scan(compiler, flags):
        return scans.scan(build(source, flags=flags, compiler=compiler))

    builds = list(itertools.product(compilers, FLAGS))
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(builds, pool.map(scan, *zip(*builds, strict=True)), strict=True))


@pytest.mark.parametrize("source", ["attributes.cc", "rebuilt.cc"])
def test_no_pair_of_builds_breaks(source):
    """Without clang++, only the builds of g++ are compared."""
    compilers = [name for name in ("g++", "clang++") if shutil.which(name)]
    if not compilers:
        pytest.skip("needs g++ or clang++")
    libraries = builds_of(source, compilers)
    contracts = {}  # Most builds give equal manifests, and one of those stands for all.
    for how, library in libraries.items():
        if (manifest := loads(dumps(library))[0]) not in contracts.values():
            contracts[how] = manifest
    breaks = [
        (old, how, new.path, finding.op, finding.message)
        for old, contract in contracts.items()
        for how, new in (*libraries.items(), *contracts.items())
        for finding in ortintrospect.diff(contract, new).findings
        if finding.severity != "note"
    ]
    assert breaks == []
