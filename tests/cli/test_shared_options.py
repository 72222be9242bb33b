"""An option means the same in every command that has it."""

import pytest

from tests.support.shop import Shop


@pytest.mark.parametrize("extension", ["csv", "jsonl"])
def test_changes_writes_to_a_file_what_it_would_print(home, site, runs_in_process, extension):
    Shop(site, home).crawl()
    file = home.path / "output" / f"changes.{extension}"
    home.cli("changes", "-o", str(file))
    printed = home.cli("changes", "--format", extension, "-o", "-").stdout
    assert "added" in printed and file.read_text().splitlines() == printed.splitlines()


def test_validate_checks_only_the_named_source(home, site):
    Shop(site, home)
    home.config("broken", {"fields": 1})
    home.cli("validate", "--source", "shop")
    home.cli("validate", "--source", "broken", code=2)
