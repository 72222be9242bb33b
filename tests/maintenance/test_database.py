"""`db check`, `backup`, `restore` and `prune`."""

import json
import os
from datetime import timedelta
from pathlib import Path

import pytest

from bylgja.model import clock
from bylgja.store.sqlite import coordination
from bylgja.store.store import open_store
from tests.store.making import add, keys, run, sql


@pytest.fixture
def stocked(home):
    """A database that nobody has open."""
    with open_store(home.workspace) as store:
        store.records.describe("shop", "retail", ["title", "price"])
        add(store, {"a": {"title": "Brass lamp", "price": 5}, "b": {"title": "東京", "price": 6}})
    return Path(home.workspace.database)


def exported(cli):
    return [record["_key"] for record in json.loads(cli("export").stdout)]


@pytest.mark.parametrize(
    ("damage", "problem"),
    [
        ("INSERT INTO record_words (record_words) VALUES ('delete-all')", "index of words"),
        ("INSERT INTO record_words (rowid, c1) VALUES (2, 'lamp')", "index of words"),
        ("UPDATE record_words_data SET block = x'ffffffffff' WHERE id > 10", "index of words"),
        ("UPDATE records SET data = replace(data, 'Brass', 'Steel')", "index of words"),
        ("UPDATE records SET data = json_set(data, '$.extra', 1)", "fields that the search"),
        ("UPDATE record_terms SET record_id = 3 - record_id", "index of values"),
        ("DELETE FROM records WHERE key = 'b'", "counts"),
        ("DROP INDEX records_by_url", "records_by_url is missing"),
        ("DROP TABLE record_words", "record_words is missing"),
        ("ALTER TABLE record_counts DROP COLUMN records", "lacks its column records"),
        ("DROP VIEW shop", "view of shop"),
    ],
)
def test_a_check_finds_what_disagrees_and_a_rebuild_mends_it(stocked, home, cli, damage, problem):
    assert "is ok: 2 records, 2 changes, 0 runs" in cli("db", "check").stdout
    sql(home, damage)
    found = cli("db", "check", code=1).stdout
    assert problem in found
    assert "--rebuild" in found
    assert json.loads(cli("db", "check", "--rebuild", "--json").stdout)["ok"]
    with open_store(home.workspace) as store:
        assert keys(store, "lamp", where="price=5") == ["a"]
    assert sql(home, "SELECT min(price) FROM shop") == [(5,)]


def test_a_column_that_was_dropped_takes_a_backup(stocked, home, cli):
    sql(home, "ALTER TABLE runs DROP COLUMN cause")
    found = cli("db", "check", "--rebuild", code=1).stdout
    assert "runs lacks its column cause" in found
    assert "db restore" in found


def test_a_record_that_is_no_longer_json_is_named(stocked, home, cli):
    sql(home, "UPDATE records SET data = '{' WHERE id = 2")
    assert "record 2" in cli("db", "check", "--rebuild", code=1).stdout
    assert "record 2" in cli("export", code=1).stderr


def test_backups_beyond_keep_are_deleted_but_not_the_users_own_files(stocked, cli):
    made = [json.loads(cli("db", "backup", "--json").stdout)["file"] for _ in range(3)]
    own = stocked.parent / "backups" / "bylgja-mine.db"
    cli("db", "backup", "-o", own)
    last = json.loads(cli("db", "backup", "--keep", 2, "--json").stdout)
    assert last["deleted_backups"] == made[1::-1]
    assert {str(each) for each in own.parent.iterdir()} == {made[2], last["file"], str(own)}


def test_a_restore_brings_back_the_newest_backup_and_keeps_what_it_replaces(stocked, home, cli):
    cli("db", "backup")
    with open_store(home.workspace) as store:
        add(store, {"later": {}})
    restored = json.loads(cli("db", "restore", "--json").stdout)
    assert exported(cli) == ["a", "b"]
    home.env["BYLGJA_DB"] = restored["replaced"]
    assert exported(cli) == ["a", "b", "later"]


def test_a_restore_replaces_a_damaged_database_and_its_stale_log(stocked, cli):
    name = Path(json.loads(cli("db", "backup", "--json").stdout)["file"]).name
    stocked.write_bytes(b"garbage" * 999)
    Path(f"{stocked}-wal").write_bytes(b"stale")
    kept = json.loads(cli("db", "restore", name, "--json").stdout)["replaced"]
    assert Path(kept).read_bytes() == b"garbage" * 999
    assert Path(f"{kept}-wal").read_bytes() == b"stale"
    assert exported(cli) == ["a", "b"]


@pytest.mark.parametrize("length", [0, 50, 30_000])
def test_a_damaged_backup_replaces_nothing(stocked, cli, tmp_path, length):
    before = stocked.read_bytes()
    (tmp_path / "cut.db").write_bytes(before[:length])
    assert "nothing was replaced" in cli("db", "restore", tmp_path / "cut.db", code=1).stderr
    assert stocked.read_bytes() == before
    assert "no backup" in cli("db", "restore", code=2).stderr


def test_a_restore_is_refused_while_the_database_or_a_source_is_in_use(
    stocked, home, cli, monkeypatch
):
    monkeypatch.setattr(coordination, "_MOST_PAUSES", 2)
    cli("db", "backup")
    with open_store(home.workspace) as store:
        assert "Another bylgja command" in cli("db", "restore", code=1).stderr
        lock = store.locks.acquire("shop", "a crawl")
    with lock:
        assert "shop is running" in cli("db", "restore", code=1).stderr
    cli("db", "restore")


def test_pruning_trims_old_runs_and_backups_but_no_record_or_change(stocked, home, cli):
    with open_store(home.workspace) as store:
        for days in (91, 89, 1):
            store.runs.save(run(at=clock.now() - timedelta(days=days)))
    cli("db", "backup")
    cli("db", "backup")
    page = home.path / "data/pages/shop/failed-1.html.about"
    page.parent.mkdir(parents=True)
    page.touch()
    os.utime(page, (0, 0))
    assert "Deleted 1 run, 1 saved page and 1 backup." in cli("db", "prune", "--keep", 1).stdout
    rows = json.loads(cli("db", "check", "--json").stdout)["rows"]
    assert rows == {"records": 2, "changes": 2, "runs": 2}


@pytest.mark.parametrize("command", ["export", "export --format json", "db backup"])
def test_no_output_goes_to_a_file_of_the_database_or_to_a_url(stocked, cli, command, monkeypatch):
    monkeypatch.chdir(stocked.parent)
    before = set(stocked.parent.iterdir())
    for name in ("bylgja.db", "bylgja.db-wal", "../data/bylgja.db-shm", "bylgja.db-journal"):
        assert "of the database itself" in cli(*command.split(), "-o", name, code=2).stderr
    message = cli(*command.split(), "-o", "mongodb://me:hunter2@127.0.0.1/x", code=2).stderr
    assert ("not a URL" in message, "hunter2" in message) == (True, False)
    assert set(stocked.parent.iterdir()) == before


def test_a_url_is_no_backup(stocked, cli):
    message = cli("db", "restore", "postgres://me:hunter2@127.0.0.1/x", code=2).stderr
    assert ("not a URL" in message, "hunter2" in message) == (True, False)


@pytest.mark.parametrize(
    "address", ["port=1 password=hunter2 dbname=x", "postgresql:/me:hunter2@127.0.0.1/x"]
)
def test_a_misspelt_address_does_not_become_the_name_of_a_file(home, cli, address):
    home.env["BYLGJA_DB"] = address
    message = cli("urls", "add", "https://shop.example/a", code=2).stderr
    assert ("write postgresql://" in message, "hunter2" in message) == (True, False)
    assert [each.name for each in home.path.iterdir()] == ["configs"]
