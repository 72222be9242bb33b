"""Every release's database opens whole, and is crawled on from where it was left."""

import json
import shutil
import sqlite3
from contextlib import closing
from shlex import split

import pytest

from bylgja import __version__
from bylgja.config.schedule.loader import load_timetable
from bylgja.model import clock
from bylgja.model.records import Write
from bylgja.store.store import open_store
from tests.releases.fixture import FOLDER, migration_digests, serve

RELEASES = sorted(file.parent.name for file in FOLDER.glob("*/bylgja.db"))
# All but the indexes, which `db check` holds to the records.
TABLES = (
    "SELECT name FROM sqlite_master WHERE type = 'table' "
    "AND name NOT GLOB 'record_*' AND name NOT GLOB 'sqlite_*'"
)


def read(release, name):
    return json.loads((FOLDER / release / name).read_bytes())


@pytest.fixture(params=RELEASES)
def release(request):
    return request.param


@pytest.fixture(params=["sqlite", "postgres"])
def old_home(request, release, home):
    """A copy of the release's workspace, on each store in turn."""
    folder = FOLDER / release
    shutil.copytree(folder / "configs", home.workspace.configs_dir, dirs_exist_ok=True)
    shutil.copy(folder / "schedule.yaml", home.path)
    if request.param == "sqlite":
        home.workspace.data_dir.mkdir()
        shutil.copy(folder / "bylgja.db", home.workspace.data_dir)
        yield home
        return
    server = request.getfixturevalue("postgres")
    with server.database(blank=True) as url:
        server.sql(url, (folder / "postgresql.sql").read_text(encoding="utf-8"))
        home.env["BYLGJA_DB"] = url
        yield home


def test_this_release_has_a_fixture():
    assert __version__ in RELEASES, "Make it with: python -m tests.releases.make"


def test_a_released_migration_never_changes(release):
    assert read(release, "migrations.json").items() <= migration_digests().items()


def test_commands_answer_as_that_release_did(release, old_home):
    for line, expected in read(release, "answers.json").items():
        assert without_new_keys(old_home.json(*split(line)), expected) == expected, line
    assert old_home.json("db", "check")["ok"]
    states = {each["source"]: each["state"] for each in old_home.json("health", code=1)}
    assert states["gone"] in ("failing", "overdue")


def test_no_table_loses_a_row(release, old_home, request):
    """A migration that moves rows elsewhere must say here where they went."""
    with open_store(old_home.workspace):
        pass
    with closing(sqlite3.connect(f"file:{FOLDER / release}/bylgja.db?immutable=1", uri=True)) as db:
        tables = [name for [name] in db.execute(TABLES)]
        then = {table: db.execute(f"SELECT count(*) FROM {table}").fetchall() for table in tables}
    assert [(0,)] not in then.values()
    if turns := then.pop("schedule_turns", None):  # Migration 0002 moved them into the queue.
        then["queue_entries"] = [(then["queue_entries"][0][0] + turns[0][0],)]
    for table, count in then.items():
        query = f"SELECT count(*) FROM {table}"
        if url := old_home.env.get("BYLGJA_DB"):
            assert request.getfixturevalue("postgres").sql(url, query) == count, table
        else:
            with closing(sqlite3.connect(old_home.workspace.database)) as db:
                assert db.execute(query).fetchall() == count, table


def without_new_keys(now, then):
    """A later release may add to an object, and nothing else."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_keys(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_keys, now, then))
    return now


def test_what_was_owed_is_still_owed(old_home):
    schedules = load_timetable(old_home.workspace).schedules
    with open_store(old_home.workspace) as store:
        marks = {name: mark.timing_key for name, mark in store.claims.marks().items()}
        assert marks == {name: schedule.timing_key for name, schedule in schedules.items()}
        assert [turn.source for turn in store.queue.local_entries("late")] == ["gone"]
        assert [(e.source, e.run_request.tags) for e in store.queue.entries()] == [
            ("blog", ("reading",))
        ]


def test_its_records_stay_fresh_and_its_history_goes_on(release, old_home, site):
    pages = read(release, "pages.json")
    serve(site, old_home, pages)
    last_change = old_home.json("changes")[-1]["id"]
    with open_store(old_home.workspace) as store:  # Once a fixture is 30 days old, all is overdue.
        records = list(store.records.scan("shop"))
        store.records.write([Write(each, each._replace(read_at=clock.now())) for each in records])

    def details():
        visits, site.visits = site.visits, []
        return sorted((visit.path[-4:], visit.status) for visit in visits if "/p/" in visit.path)

    runs = old_home.json(
        "crawl", "--source", "shop", "--source", "tours", "--incremental", "--max-age-days", 36500
    )
    assert [run["status"] for run in runs] == ["success", "success"]
    assert details() == [("/p/3", 304)]  # it was held, so it is due
    assert old_home.json("changes", "--after", last_change) == []

    site["http://shop.example/p/0"] = pages["http://shop.example/p/0"].replace("19.90", "9.90")
    old_home.crawl("shop")
    assert details() == [("/p/0", 200), *((f"/p/{number}", 304) for number in range(1, 6))]
    [change] = old_home.json("changes", "--after", last_change)
    assert change["fields"]["price"] == {"old": 19.9, "new": 9.9}
    assert old_home.json("db", "check")["ok"]


@pytest.mark.parametrize("release", ["1.0.0"])
def test_an_upgrade_indexes_amounts_in_text_anew(old_home, request):
    """The stored term is that of 1999.5, so it is as stale as 1.0.0's term of `$1.299`."""
    edit = "UPDATE records SET data{0} = replace(data{0}, '$1,999.50', '$1.299')"
    if url := old_home.env.get("BYLGJA_DB"):
        request.getfixturevalue("postgres").sql(url, edit.format("_text"))
    else:
        with closing(sqlite3.connect(old_home.workspace.database)) as db, db:
            db.execute(edit.format(""))
    found = old_home.json("search", "--where", "price_text=1299")
    assert [each["price_text"] for each in found] == ["$1.299"]
    with open_store(old_home.workspace) as store:
        faults = [fault.message for fault in store.checker.faults()]
    assert faults == ["The index of words does not agree with the records."]  # from the edit
