"""A file too large to be read through before every write."""

import time
from pathlib import Path

import pytest

from bylgja.model.errors import StorageError
from bylgja.store.sqlite import connection
from bylgja.store.store import open_store
from tests.store.making import add, run, sql

PAGE = 4096


@pytest.fixture
def large(home, monkeypatch):
    monkeypatch.setattr(connection, "_MOST_PAGES_CHECKED", 10)
    with open_store(home.workspace) as store:
        add(store, {f"k{n}": {"n": n} for n in range(300)})
    write(home)
    time.sleep(0.03)  # a file's times move in ticks
    return Path(home.workspace.database)


def write(home):
    with open_store(home.workspace) as store:
        store.runs.save(run())


def with_a_hole(home, content):
    """In a table that neither a search nor a run's row touches."""
    [(page,)] = sql(home, "SELECT rootpage FROM sqlite_master WHERE name = 'changes'")
    return content[: (page - 1) * PAGE] + b"\xff" * PAGE + content[page * PAGE :]


@pytest.mark.parametrize(
    ("damage", "search_code"),
    [
        (lambda _, content: bytes(100) + content[100:], 1),
        (lambda _, content: content[: -5 * PAGE], 1),
        (lambda _, content: content[:-100], 1),
        (with_a_hole, 0),
    ],
    ids=["header", "pages cut off", "bytes cut off", "middle"],
)
def test_a_damaged_file_is_not_written_even_after_a_search(large, home, cli, damage, search_code):
    damaged = damage(home, large.read_bytes())
    large.write_bytes(damaged)
    cli("search", code=search_code)
    for _ in range(2):
        with pytest.raises(StorageError, match="bylgja db restore"):
            write(home)
    assert large.read_bytes() == damaged


@pytest.mark.parametrize("command", [["db", "check"], ["changes"]])
def test_damage_that_left_no_trace_stops_writes_once_it_is_met(large, home, cli, command):
    large.write_bytes(with_a_hole(home, large.read_bytes()))
    connection.IntegrityCache(large).refresh()
    cli(*command, code=1)
    with pytest.raises(StorageError, match="bylgja db restore"):
        write(home)


def test_it_is_read_through_only_after_another_program_wrote_to_it(large, home, monkeypatch):
    checks = []
    monkeypatch.setattr(connection.SqliteDatabase, "first_fault", lambda db: checks.append(db))
    with open_store(home.workspace):
        write(home)
    write(home)
    assert not checks
    time.sleep(0.03)
    sql(home, "DELETE FROM runs")
    write(home)
    write(home)
    assert len(checks) == 1


def test_no_backup_is_pruned_beside_a_damaged_file(large, home, cli):
    cli("db", "backup")
    cli("db", "backup")
    large.write_bytes(with_a_hole(home, large.read_bytes()))
    cli("db", "prune", "--keep", 1, code=1)
    assert len(list(home.path.glob("data/backups/*.db"))) == 2
