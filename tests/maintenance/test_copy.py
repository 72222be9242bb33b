"""`db copy`, from SQLite to PostgreSQL."""

import json
import shutil
import time

import pytest

from bylgja.model.library import LibraryUrl
from bylgja.model.schedules import Watermark
from bylgja.store.checkpoints import CheckpointRow
from bylgja.store.postgres.connection import PostgresDatabase
from bylgja.store.sqlite.connection import SqliteDatabase
from bylgja.store.store import open_store
from tests.store.making import add, change, day, on_sqlite, remove, run, sql
from tests.support.servers import PASSWORD

QUESTIONS = [
    ["export", "--include-removed"],
    ["search", "lamp", "--sort", "-price"],
    ["changes"],
    ["runs"],
    ["stats"],
]


@pytest.fixture
def target(postgres):
    with postgres.database(blank=True) as url:
        yield url


@pytest.fixture
def stocked(store, home):
    store.records.describe("shop", "retail", ["title", "price"])
    add(store, {f"k{n}": {"title": f"Lamp {n}", "price": n * 1.0} for n in range(120)})
    change(store, "k1", {"title": "東京\x00\ud800", "price": 10**30}, at=day(2))
    remove(store, "k2", at=day(3))
    sql(home, "DELETE FROM changes WHERE id = 7")
    store.runs.save(run(coverage={"title": 1.0}, schedule="daily"))
    return store


@on_sqlite
def test_a_copy_answers_as_the_file_does_and_goes_on_from_its_ids(
    stocked, home, cli, postgres, target
):
    mark, leftover = Watermark("timing", day(1)), CheckpointRow("page", day(1), {"n": 1})
    held_until = time.time() + 600
    stocked.claims.set_mark("daily", mark)
    stocked.checkpoints.replace("shop", [], [leftover])
    stocked.library.add([LibraryUrl("https://shop.example/a", tags=("lamps",))], day(1))
    stocked.pace.update("shop.example:443", lambda _: {"held_until": held_until})
    sql(home, "INSERT INTO watch_cursors VALUES ('shop', 9)")
    answers = [cli(*question, "--json").stdout for question in QUESTIONS]
    home.workspace.env_file.write_text(f"NEW_DB={target}")
    copied = cli("db", "copy", "${NEW_DB}", "--json")
    assert PASSWORD not in copied.output
    assert json.loads(copied.stdout)["rows"]["changes"] == 121
    home.env["BYLGJA_DB"] = target
    assert [cli(*question, "--json").stdout for question in QUESTIONS] == answers
    assert postgres.sql(target, "SELECT count(*) FROM shop") == [(119,)]
    assert postgres.sql(target, "SELECT * FROM watch_cursors") == [("shop", 9)]
    with open_store(home.workspace) as copy:
        assert (copy.claims.marks(), copy.checkpoints.of("shop")) == ({"daily": mark}, [leftover])
        pace = copy.pace.update("shop.example:443", dict)
        assert pace == {"held_until": pytest.approx(held_until, abs=5)}
        add(copy, {"new": {"colour": "red"}}, source="jobs")
        copy.runs.save(run())
        copy.library.add([LibraryUrl("https://shop.example/b", tags=("lamps",))], day(2))
        assert copy.library.tag_counts()["lamps"] == 2
        assert [event.id for event in copy.changes.select(after=122)] == [123]
        assert copy.checker.faults() == []
    assert "already postgresql://tester@" in cli("db", "copy", f"{target}b", code=2).stderr


@on_sqlite
def test_a_copy_does_not_use_the_ids_of_deleted_events_again(stocked, home, cli, target):
    add(stocked, {"a": {"title": "A"}, "b": {"title": "B"}}, source="jobs")
    seen = stocked.changes.last_id()
    stocked.rows.delete("jobs")
    cli("db", "copy", target)
    home.env["BYLGJA_DB"] = target
    with open_store(home.workspace) as copy:
        add(copy, {"new": {"title": "New"}})
        assert [event.key for event in copy.changes.select(after=seen)] == ["new"]


@on_sqlite
@pytest.mark.parametrize(
    ("args", "is_set"),
    [("--to URL", False), ("FILE URL", False), ("URL", True), ("", True)],
)
def test_the_ends_may_be_named_in_several_ways(stocked, home, cli, target, args, is_set):
    words = {"URL": target, "FILE": home.workspace.database}
    if is_set:
        home.env["BYLGJA_DB"] = target
    copied = cli("db", "copy", *(words.get(word, word) for word in args.split()))
    assert "Copied 120 records" in copied.stdout


@pytest.mark.parametrize(
    ("args", "way"), [("", "Say where to"), ("URL a.db", "one way"), ("a b URL", "at most")]
)
def test_ends_that_make_no_sense_are_refused_without_the_password(cli, args, way):
    args = args.replace("URL", "postgres://me:hunter2@127.0.0.1:1/x").split()
    message = cli("db", "copy", *args, code=2).stderr
    assert (way in message, "hunter2" in message) == (True, False)


@on_sqlite
def test_a_copy_is_refused_while_a_crawl_runs_and_into_a_database_in_use(stocked, cli, target):
    with stocked.locks.acquire("shop", "a crawl"):
        assert "shop is running" in cli("db", "copy", target, code=1).stderr
    assert "Copied 120 records, 121 changes, 1 run" in cli("db", "copy", target).stdout
    assert "is not empty" in cli("db", "copy", target, code=2).stderr
    assert "names no PostgreSQL" in cli("db", "copy", "other.db", code=2).stderr
    assert "NEW_DB is not set" in cli("db", "copy", "${NEW_DB}", code=2).stderr


@on_sqlite
def test_a_copy_that_does_not_read_back_the_same_leaves_nothing(
    stocked, home, cli, postgres, target
):
    sql(home, "UPDATE runs SET requests = 1.5")
    assert "runs did not read back" in cli("db", "copy", target, code=1).stderr
    assert postgres.sql(target, "SELECT count(*) FROM records") == [(0,)]


def test_with_no_database_there_is_nothing_to_copy(cli, postgres):
    assert "nothing to copy" in cli("db", "copy", postgres.url("none"), code=2).stderr


def test_an_older_file_is_copied_with_what_a_new_migration_adds(
    home, cli, postgres, target, tmp_path, monkeypatch
):
    with open_store(home.workspace) as store:
        store.runs.save(run())
    for kind in (SqliteDatabase, PostgresDatabase):
        folder = shutil.copytree(kind._migrations, tmp_path / kind.__name__)
        monkeypatch.setattr(kind, "_migrations", folder)
        (folder / "0900_later.sql").write_text(
            "CREATE TABLE notes (note TEXT); INSERT INTO notes SELECT source FROM runs;"
            "ALTER TABLE runs ADD COLUMN note TEXT; UPDATE runs SET note = status;"
        )
    cli("db", "copy", target)
    assert postgres.sql(target, "SELECT notes.note, runs.note FROM notes, runs") == [
        ("shop", "success")
    ]
