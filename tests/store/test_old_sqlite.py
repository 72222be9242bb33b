import re
import sqlite3

from tests.support.home import ROOT

# What SQLite gained after 3.34.
_TOO_NEW = re.compile(r"RETURNING (?!clause)|MATERIALIZED|DROP COLUMN|->>|unixepoch|\) STRICT")


def test_no_statement_needs_a_newer_sqlite_than_the_oldest_that_is_supported():
    files = [*ROOT.glob("bylgja/store/**/*.py"), *ROOT.glob("bylgja/store/**/*.sql")]
    shared = [file for file in files if file.parent.name != "postgres"]
    assert shared
    assert [file for file in shared if _TOO_NEW.search(file.read_text(encoding="utf-8"))] == []


def test_an_older_sqlite_is_refused_with_the_version_that_is_needed(cli, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 26, 0))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.26.0")
    assert "has SQLite 3.26.0, and bylgja needs 3.34 or newer" in cli("stats", code=1).stderr
