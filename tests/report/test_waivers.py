import pytest

from ortintrospect import Finding, InputError, Report
from ortintrospect._lint import Settings, apply_waivers, parse_waivers, read_settings

FINDING = Finding("op-removed", "error", "It is gone.", op="my.domain::Foo")


@pytest.mark.parametrize(
    ("waiver", "covers"),
    [
        ("op-removed", True),
        ("op-removed:Foo", True),
        ("op-removed:my.domain::Foo", True),
        ("op-removed:my.*::F*", True),
        ("op-removed:other::Foo", False),
        ("op-removed:foo", False),
        ("type-removed:Foo", False),
    ],
)
def test_a_waiver_covers_a_finding_or_is_reported(waiver, covers):
    report = apply_waivers(Report((FINDING,)), parse_waivers(waiver))
    assert report.ok == covers
    assert [finding.rule for finding in report.findings] == (
        [] if covers else ["op-removed", "unused-waiver"]
    )


def test_settings_come_from_the_nearest_table_in_the_project(tmp_path):
    inner = tmp_path / "project/inner"
    inner.mkdir(parents=True)
    (inner / "pyproject.toml").write_text("not ours, and not TOML")
    table = 'strict = true\nwaive = ["no-ops", {rule = "op-removed", op = "Foo", reason = "renamed"}]'
    (tmp_path / "pyproject.toml").write_text(f"[tool.ortintrospect]\n{table}", "utf-8-sig")
    settings = read_settings(start=inner)
    assert settings.strict and list(map(str, settings.waivers)) == ["no-ops", "op-removed:Foo"]
    (inner.parent / ".git").mkdir()
    assert read_settings(start=inner) == Settings()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("waive = [", "not valid TOML"),
        ('waive = "no-ops"', "is not a setting"),
        ("strikt = true", "is not a setting"),
        ("waive = [1]", "is not a waiver"),
        ('waive = [{op = "Foo"}]', "is not a waiver"),
        ('waive = ["no-op"]', "Did you mean no-ops"),
        ('waive = ["no-ops:"]', "names no op"),
    ],
)
def test_bad_settings(tmp_path, line, words):
    (tmp_path / "pyproject.toml").write_text(f"[tool.ortintrospect]\n{line}")
    with pytest.raises(InputError, match=words) as caught:
        read_settings(start=tmp_path)
    assert "pyproject.toml" in caught.value.cause
