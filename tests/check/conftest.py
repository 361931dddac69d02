import pytest


@pytest.fixture
def no_installed_libraries(monkeypatch):
    """Spare each unknown op the search of the installed packages, which test_suppliers.py covers."""
    monkeypatch.setattr("ortintrospect._binary.packages.installed_libraries", lambda: ())
