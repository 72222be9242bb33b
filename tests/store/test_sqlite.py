"""The file itself: opening, migrating, sharing, and reading it with plain SQL."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from bylgja.config.workspace import Workspace
from bylgja.data.export import export
from bylgja.data.search import search
from bylgja.data.stats import stats
from bylgja.maintenance import commands as maintenance
from bylgja.model.errors import StorageError
from bylgja.model.query import Query
from bylgja.store.sqlite.connection import SqliteDatabase
from bylgja.store.store import open_store
from tests.store.making import (
    NOBODY,
    add,
    as_nobody,
    crawl_alone,
    keys,
    on_sqlite,
    remove,
    run,
    sql,
)
from tests.support.home import wait_until
from tests.support.needs import need_program, need_root


@pytest.mark.parametrize("command", ["search", "export", "stats", "runs", "changes"])
def test_reading_with_no_database_finds_nothing_and_creates_nothing(cli, home, command):
    assert json.loads(cli(command, "--json").stdout) == []
    cli(command)
    assert [each.name for each in home.path.iterdir()] == ["configs"]


def make_foreign(home):
    sql(home, "CREATE TABLE recipes (name)")


def make_newer(home):
    with open_store(home.workspace):
        pass
    sql(home, "PRAGMA user_version = 9999")


def make_garbage(home):
    Path(home.workspace.database).write_bytes(b"not a database\n" * 500)


def make_holed(home):
    with open_store(home.workspace) as store:
        add(store, {f"k{n}": {"n": n} for n in range(300)})
    [(page,)] = sql(home, "SELECT rootpage FROM sqlite_master WHERE name = 'records'")
    with Path(home.workspace.database).open("r+b") as file:
        file.seek((page - 1) * 4096)
        file.write(b"\xff" * 4096)


@pytest.mark.parametrize(
    ("make", "way_out"),
    [
        (make_foreign, "set BYLGJA_DB"),
        (make_newer, "Upgrade bylgja"),
        (make_garbage, "bylgja db restore"),
        (make_holed, "bylgja db restore"),
    ],
)
def test_a_foreign_newer_or_damaged_database_is_refused_untouched(home, cli, make, way_out):
    home.workspace.data_dir.mkdir()
    make(home)
    before = Path(home.workspace.database).read_bytes()
    with pytest.raises(StorageError, match=way_out), open_store(home.workspace) as store:
        store.runs.save(run())
    for command in (["search"], ["db", "backup"], ["db", "check", "--rebuild"]):
        assert way_out in cli(*command, code=1).output
    assert Path(home.workspace.database).read_bytes() == before
    assert not list(home.path.glob("data/backups/*"))


@pytest.fixture
def next_migration(tmp_path, monkeypatch):
    folder = shutil.copytree(SqliteDatabase._migrations, tmp_path / "migrations")
    monkeypatch.setattr(SqliteDatabase, "_migrations", folder)
    return folder / "0900_later.sql"


def test_a_migration_is_preceded_by_a_backup_and_may_take_a_views_name(home, next_migration):
    with open_store(home.workspace) as store:
        store.records.describe("shop", "retail", ["n"])
        add(store, {"a": {"n": 1}})
    next_migration.write_text("-- a; comment\nCREATE TABLE shop (note DEFAULT ';');\n")
    with open_store(home.workspace, create=False) as store:
        assert keys(store) == ["a"]
    assert sql(home, "SELECT n FROM source_shop") == [(1,)]
    [backup] = home.path.glob("data/backups/*-before-format-900.db")
    home.env["BYLGJA_DB"] = str(backup)
    assert sql(home, "SELECT n FROM shop") == [(1,)]


@on_sqlite
def test_a_migration_that_fails_changes_nothing(home, store, next_migration):
    schema = sql(home, "SELECT sql FROM sqlite_master")
    next_migration.write_text("CREATE TABLE half (a); CREATE TABLE records (a);")
    with pytest.raises(StorageError), open_store(home.workspace):
        pass
    assert sql(home, "SELECT sql FROM sqlite_master") == schema


FILES_AT_REST = {"bylgja.db", "bylgja.db-made", "bylgja.db-reserve"}
LATER = (
    "CREATE TABLE notes (note TEXT); CREATE INDEX notes_by_note ON notes (note);"
    "ALTER TABLE runs ADD COLUMN note TEXT; DROP INDEX runs_by_time;"
)


def test_writers_that_start_together_migrate_once(home, next_migration):
    with open_store(home.workspace) as store:
        add(store, {"a": {}})
    next_migration.write_text(LATER)
    context = multiprocessing.get_context("fork")
    start = context.Barrier(6)
    writers = [
        context.Process(target=crawl_alone, args=(home.workspace, f"s{n}", start), daemon=True)
        for n in range(6)
    ]
    for writer in writers:
        writer.start()
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 6
    assert len(list(home.path.glob("data/backups/*"))) == 1
    assert maintenance.check(home.workspace).problems == []


def test_an_older_backup_is_restored_and_then_migrated_and_checked(home, next_migration):
    with open_store(home.workspace) as store:
        add(store, {"a": {}})
    older = maintenance.back_up(home.workspace).file
    next_migration.write_text(LATER)
    with open_store(home.workspace) as store:
        add(store, {"b": {}})
    maintenance.restore(home.workspace, older)
    checked = maintenance.check(home.workspace)
    assert (checked.problems, checked.rows["records"]) == ([], 1)
    assert sql(home, "PRAGMA journal_mode") == [("wal",)]
    sql(home, "DROP INDEX notes_by_note")
    assert maintenance.check(home.workspace).problems == ["notes_by_note is missing."]


@on_sqlite
def test_a_rebuild_leaves_the_word_index_in_one_segment(store, home):
    add(store, {f"k{n}": {"title": "lamp"} for n in range(2001)})
    store.checker.rebuild()
    assert sql(home, "SELECT count(DISTINCT segid) FROM record_words_idx") == [(1,)]


def test_twenty_writers_an_export_and_a_backup_start_together_from_nothing(home, tmp_path):
    context = multiprocessing.get_context("fork")
    start = context.Barrier(21)
    writers = [
        context.Process(target=crawl_alone, args=(home.workspace, f"s{n}", start), daemon=True)
        for n in range(20)
    ]
    for writer in writers:
        writer.start()
    start.wait()
    wait_until(lambda: export(home.workspace, Query(), tmp_path / "r.json", "json").records)
    backup = maintenance.back_up(home.workspace).file
    for writer in writers:
        writer.join()
    assert [writer.exitcode for writer in writers] == [0] * 20
    assert len(json.loads((tmp_path / "r.json").read_text())) % 10 == 0
    checked = maintenance.check(home.workspace)
    assert (checked.problems, checked.rows) == ([], {"records": 2000, "changes": 2000, "runs": 20})
    home.env["BYLGJA_DB"] = str(backup)
    checked = maintenance.check(home.workspace)
    assert checked.problems == []
    assert checked.rows["records"] == checked.rows["changes"] > 0


@on_sqlite
def test_a_full_disk_is_named_and_leaves_the_database_whole(store):
    add(store, {"a": {"title": "lamp"}})
    [(pages,)] = store._db.execute("PRAGMA page_count")
    store._db.execute(f"PRAGMA max_page_count = {pages + 20}")
    with pytest.raises(StorageError, match="disk may be full"):
        add(store, {f"k{n}": {"text": "word " * 500} for n in range(500)})
    assert (keys(store), store.checker.faults()) == (["a"], [])


@pytest.fixture
def public():
    """A workspace that other users can reach."""
    need_root()
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Workspace(Path(folder), {})


def test_a_user_who_may_not_write_the_folder_can_read_but_not_crawl(public):
    with open_store(public) as store:
        add(store, {"a": {"title": "lamp"}})
        store.runs.save(run(status="running"))
        maintenance.check(public)  # also imports all that is needed, while that is allowed
        search(public, Query())
    with as_nobody():
        assert len(search(public, Query("lamp")).records) == stats(public)[0].records == 1
        assert maintenance.check(public).problems == []
        with pytest.raises(StorageError, match=f"user {NOBODY} read and write"), open_store(public):
            pass
    assert {each.name for each in public.data_dir.iterdir()} == FILES_AT_REST


def test_such_a_user_reads_an_older_database_as_if_it_were_migrated(public, next_migration):
    with open_store(public) as store:
        store.records.describe("shop", "retail", ["title"])
        add(store, {"a": {"title": "lamp"}})
        maintenance.check(public)  # also imports all that is needed, while that is allowed
        search(public, Query())
    next_migration.write_text(LATER)
    before = Path(public.database).read_bytes()
    SqliteDatabase._migrations = shutil.copytree(next_migration.parent, public.home / "migrations")
    with as_nobody(), open_store(public, create=False) as store:
        assert (keys(store, "lamp"), store.checker.faults()) == (["a"], [])
        assert store._db.execute("SELECT * FROM notes") == []
        assert not store.is_writable
        with pytest.raises(StorageError, match=f"Let user {NOBODY} read and write"):
            add(store, {"b": {}})
    assert Path(public.database).read_bytes() == before
    assert {each.name for each in public.data_dir.iterdir()} == FILES_AT_REST


def test_such_a_user_is_told_when_a_writer_overtook_them(public):
    with open_store(public) as store:
        add(store, {"a": {}})
    with (
        pytest.raises(StorageError, match="Run the command again"),
        as_nobody(),
        open_store(public, create=False) as reader,
        reader.snapshot(),
    ):
        os.seteuid(0)
        with open_store(public) as store:
            add(store, {f"k{n}": {} for n in range(100)})


def test_all_that_root_creates_belongs_to_the_workspaces_owner(public):
    os.chown(public.home, NOBODY, NOBODY)
    with open_store(public) as store, store.locks.acquire("shop", "root"):
        add(store, {"a": {}})
        store.pace.update("shop.example", lambda _: {"n": 1})
        maintenance.back_up(public)
        assert {each.stat().st_uid for each in public.home.rglob("*")} == {NOBODY}
    maintenance.restore(public)
    assert {each.stat().st_uid for each in public.home.rglob("*")} == {NOBODY}


@on_sqlite
def test_opening_the_database_needs_no_library_but_sqlite3(store, home):
    script = (
        "import sys, pathlib; from bylgja.config.workspace import Workspace\n"
        "from bylgja.store.store import open_store\n"
        "with open_store(Workspace(pathlib.Path(sys.argv[1]), {})): print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, home.path], text=True).split()
    assert "sqlite3" in loaded
    assert not {"sqlite_utils", "bylgja.store.records"} & set(loaded)


def in_shell(home, statement):
    command = [need_program("sqlite3"), "-json", home.workspace.database, statement]
    return json.loads(subprocess.check_output(command))


@on_sqlite
def test_a_view_has_the_live_records_and_a_column_for_any_field(store, home):
    values = {"Price": 1, "price": 2, "data": 3, "a.b": 4, 'say "hi"': 5, "it's": 6, "þ": [7]}
    store.records.describe("my-shop", "retail", ["Price"])
    store.records.describe("my-shop", "retail", list(values))
    add(store, {"a": values, "gone": values}, source="my-shop")
    remove(store, "gone", "my-shop")
    [row] = in_shell(home, 'SELECT * FROM "my-shop"')
    assert list(row.values())[:9] == [1, 2, 3, 4, 5, 6, "[7]", "my-shop", "retail"]
    assert list(row)[:3] == ["Price", "price_2", "data"]


@on_sqlite
def test_a_source_may_be_named_like_a_table_or_like_another_source(store, home):
    names = ["records", "Runs", "sqlite_x", "shop", "SHOP", "Shop"]
    for name in names:
        store.records.describe(name, None, ["n"])
        add(store, {"a": {"n": name}}, source=name)
    views = [row["view_name"] for row in in_shell(home, "SELECT * FROM sources ORDER BY id")]
    assert views[:4] == ["source_records", "source_Runs", "source_sqlite_x", "shop"]
    assert [in_shell(home, f'SELECT n FROM "{view}"')[0]["n"] for view in views] == names
