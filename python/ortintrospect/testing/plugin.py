"""The pytest plugin: its options, hooks and fixtures.

pytest imports this in every run, so the rest of the package is imported only once a test asks for a fixture.
For the same reason it uses nothing that pytest 6 lacks, such as the stash.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from ortintrospect.findings import Report
    from ortintrospect.library import Library
    from ortintrospect.schema import Op
    from ortintrospect.testing.running import Clients, OpRunner
    from ortintrospect.testing.scanning import Contract, Selector

_SELECTOR = "ortintrospect-selector"  # its name among pytest's plugins
_contracts: dict[pytest.Item, Contract] = {}  # of the tests that are running


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("ortintrospect", "ONNX Runtime custom ops")
    what = "library, manifest, wheel, folder or package for the ort_*, run_op and opcheck fixtures"
    group.addoption("--ort-library", action="append", default=[], metavar="LIB", help=f"A {what}.")
    group.addoption(
        "--ort-update-contract", action="store_true", help="Make ort_contract rewrite its manifest."
    )
    accepts = "An earlier --json report, whose findings opcheck and ort_contract accept."
    group.addoption("--ort-baseline", metavar="REPORT.json", help=accepts)
    parser.addini("ort_baseline", accepts)
    parser.addini("ort_library", f"One {what} per line.", type="linelist")
    parser.addini("ort_contract", "The manifest for ort_contract.", default="ort-contract.json")


def pytest_configure(config: pytest.Config) -> None:
    marker = "ort_library(*libraries, **scan_options): the custom-op libraries of this test"
    config.addinivalue_line("markers", marker)


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    # The parameters go to private fixtures, so that a project's own `ort_op` is left alone.
    if "_ort_library" in metafunc.fixturenames:
        _selector(metafunc.config).parametrize(metafunc)


@pytest.hookimpl(trylast=True)
def pytest_runtest_call(item: pytest.Item) -> None:
    """Compare the contract for a test that asks for `ort_contract` and never calls it.

    Otherwise the test would pass with nothing compared.
    """
    __tracebackhide__ = True
    contract = _contracts.get(item)
    if contract and not contract.called:
        contract()


def _selector(config: pytest.Config) -> Selector:
    """Return the run's one `Selector`. It is kept as a plugin, for pytest 6 has no stash."""
    from ortintrospect.testing.scanning import Selector

    selector: Selector | None = config.pluginmanager.get_plugin(_SELECTOR)
    if selector is None:
        config.pluginmanager.register(selector := Selector(config), _SELECTOR)
    return selector


@pytest.fixture(scope="session")
def _ort_library(request: pytest.FixtureRequest) -> Library:
    return _selector(request.config).library(getattr(request, "param", None))


@pytest.fixture
def _ort_op(request: pytest.FixtureRequest, _ort_library: Library) -> Op:
    if not hasattr(request, "param"):
        pytest.fail("ort_op must be an argument of the test or of its fixtures.", pytrace=False)
    if not _ort_library.ops:
        pytest.fail(f"{_ort_library.summary}, so ort_op has nothing to test.", pytrace=False)
    return _ort_library.ops[int(request.param)]


@pytest.fixture(scope="session")
def _ort_clients() -> Iterator[Clients]:
    from ortintrospect.testing.running import Clients

    with Clients() as clients:
        yield clients


@pytest.fixture(scope="session")
def ort_library(_ort_library: Library) -> Library:
    """The library's scan, made once. With several libraries, the test runs for each."""
    return _ort_library


@pytest.fixture
def ort_op(_ort_op: Op) -> Op:
    """Runs the test for each op of the libraries."""
    return _ort_op


@pytest.fixture
def ort_contract(request: pytest.FixtureRequest) -> Iterator[Contract]:
    """`ort_contract(path=None)` fails the test if the libraries break that manifest, or if it is missing."""
    from ortintrospect.testing.scanning import Contract

    contract = Contract(request.node, _selector(request.config))
    _contracts[request.node] = contract
    yield contract
    del _contracts[request.node]


@pytest.fixture
def ort_session_options(request: pytest.FixtureRequest, _ort_clients: Clients) -> object:
    """A new `onnxruntime.SessionOptions` with the libraries registered, in pytest's own process."""
    return _ort_clients.session_options(_selector(request.config).select(request.node).require())


@pytest.fixture
def run_op(request: pytest.FixtureRequest, _ort_clients: Clients) -> OpRunner:
    """`run_op("Foo", x, y, alpha=1.0)` runs one op in ONNX Runtime, in a worker, and lists its outputs."""
    from ortintrospect.testing.running import OpRunner

    selection = _selector(request.config).select(request.node)
    return OpRunner(_ort_clients, selection.require(), selection.timeout)


@pytest.fixture
def opcheck(request: pytest.FixtureRequest, _ort_clients: Clients) -> Callable[..., Report]:
    """`assert opcheck("Foo", x, alpha=1.0)` looks for crashes, memory faults and races around one call."""
    from ortintrospect.testing.running import OpRunner

    selector = _selector(request.config)
    selection = selector.select(request.node)
    return partial(OpRunner(_ort_clients, selection.require(), selection.timeout).check, selector.policy())
