"""`source rename` and `source retire`."""

import re
from pathlib import Path

import pytest

import bylgja.store
from bylgja.config.catalog import source_names
from bylgja.config.schedule.loader import load_timetable
from bylgja.crawl.sources import checked_source
from bylgja.model import clock
from bylgja.model.alerts import Incident, Message
from bylgja.model.runs import RunRequest
from bylgja.model.schedules import Batch, QueueEntry, RetryPolicy
from bylgja.schedule.splice import with_source_renamed
from bylgja.store.checkpoints import CheckpointRow
from bylgja.store.moving import HISTORY_COLUMNS, MENTION_COLUMNS, STATE_COLUMNS
from bylgja.store.sqlite.schema import empty_database
from bylgja.store.store import open_store

COVERED = HISTORY_COLUMNS | STATE_COLUMNS | MENTION_COLUMNS
YAML = "schedules:\n  both: {every: 1h, source: [other, shop]}  # kept\n"


def test_every_table_that_names_a_source_is_renamed_and_purged():
    db = empty_database(Path("none"))
    tables = [name for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")]
    columns = {(t, row[1]) for t in tables for row in db.execute(f"PRAGMA table_info({t})")}
    db.close()
    naming = {(table, column) for table, column in columns if re.search("source|subject", column)}
    assert naming | {("sources", "name")} == set(COVERED.items()), "list it in store/moving.py"


def test_every_folder_in_data_is_known_to_hold_a_source_s_files_or_not():
    code = "".join(file.read_text() for file in Path(bylgja.__file__).parent.rglob("*.py"))
    per_source = set(re.findall(r'data_dir / "(\w+)" / (?:source|f")', code))
    assert per_source == {"cache", "downloads", "repairs"}, "add it to fleet.editing.data_files"


def with_state(fleet):
    fleet.start(schedule={"frequency": "daily"})
    fleet.home.workspace.schedule_file.write_text(YAML)
    fleet.home.cli("schedule", "enable", "shop")
    now = clock.now()
    with open_store(fleet.home.workspace) as store:
        store.alerts.add(Message("failing", ("shop", "other"), "title", "body"), now)
        store.alerts.set_incident(Incident("shop", now, now))
        store.alerts.set_cursor("shop", 2)
        store.checkpoints.replace("shop:library", [], [CheckpointRow("x", now, {})])
        store.queue.add(
            QueueEntry(RunRequest("shop"), Batch("b"), RetryPolicy(), "normal", None, now, now)
        )


def mentions(fleet, name):
    sql = "SELECT CAST({1} AS TEXT) FROM {0}"
    return {t for t, c in COVERED.items() if name in str(fleet.sql(sql.format(t, c)))}


def test_a_rename_killed_at_any_step_is_finished_by_running_it_again(fleet, killed_at_each_step):
    home = fleet.home
    with_state(fleet)
    tables, files, marks = (
        mentions(fleet, "shop"),
        fleet.files(),
        fleet.sql("SELECT at FROM schedule_marks"),
    )
    home.cli("source", "rename", "shop", "lamps", "--dry-run")
    assert (fleet.files(), mentions(fleet, "shop")) == (files, tables)

    for _ in killed_at_each_step(lambda: home.cli("source", "rename", "shop", "lamps")):
        assert not load_timetable(home.workspace).errors
        assert not any(fleet.crawl(name).records_added for name in source_names(home.workspace))

    assert (mentions(fleet, "shop"), mentions(fleet, "lamps")) == (set(), tables)
    assert not [file for file in fleet.files() if "shop" in file]
    assert home.workspace.schedule_file.read_text() == YAML.replace("shop", "lamps")
    assert fleet.sql("SELECT at FROM schedule_marks WHERE schedule = 'lamps'") == marks
    assert fleet.sql("SELECT change_id FROM watch_cursors") == [(2,)]
    assert len(fleet.sql("SELECT title FROM lamps")) == 3
    assert len(home.json("changes", "--source", "lamps")) == 4
    with open_store(home.workspace) as store:
        assert [entry.source for entry in store.queue.entries()] == ["lamps"]
    run = fleet.crawl("lamps")
    assert (run.status, run.records_added, run.records_changed) == ("success", 0, 0)
    home.cli("db", "check")
    assert "already" in home.cli("source", "rename", "shop", "lamps").stdout


def test_a_renamed_file_gets_its_data_and_an_old_config_starts_no_empty_source(fleet):
    fleet.start()
    home, loaded = fleet.home, checked_source(fleet.home.workspace, "shop")
    loaded.file.rename(loaded.file.with_stem("lamps"))
    home.cli("source", "rename", "shop", "lamps")
    assert len(home.records("--source", "lamps")) == 3
    assert "older than the rename" in fleet.crawl("shop", loaded).detail
    home.config("shop", fleet.config)
    assert fleet.crawl("shop").records_added == 3


def test_a_rename_is_refused_if_the_name_is_taken_or_the_source_is_busy(fleet):
    fleet.start()
    for old, new in (("shop", "other"), ("shop", "all"), ("shop", "../x"), ("none", "x")):
        fleet.home.cli("source", "rename", old, new, code=2)
    with open_store(fleet.home.workspace) as store, store.locks.acquire("shop", "a crawl"):
        for words in ("rename shop x", "rename-field shop price x", "retire shop"):
            assert "in use by a crawl" in fleet.home.cli("source", *words.split(), code=1).stderr


@pytest.mark.parametrize(
    "text",
    [
        "schedules:\n  shop:\n    source: 'NAME'  # shop\n",
        "schedules:\n  a: &a {source: &s NAME}\n  b: {<<: *a}\n  c: {workflow: *s}\n",
        "schedules:\n  a:\n    source:\n      - shop2\n      - NAME\n    vertical: shop\n",
    ],
)
def test_only_the_source_s_name_changes_in_the_schedule_file(text):
    assert with_source_renamed(text.replace("NAME", "shop"), "shop", "x")[0] == text.replace(
        "NAME", "x"
    )


def test_a_retired_source_stops_and_is_silent_but_keeps_its_data(fleet):
    home = fleet.home
    with_state(fleet)
    fleet.site["/"] = "<p>closed</p>"
    assert fleet.crawl("shop").status == "failed"
    home.cli("source", "retire", "shop")
    assert home.json("health", "--source", "shop")[0]["state"] == "ok"
    listed = {each["name"]: each["sources"] for each in home.json("schedule", "list")}
    assert listed == {"both": ["other"], "shop": []}
    assert "is retired" in home.cli("crawl", "--source", "shop", code=2).stderr
    assert "is retired" in fleet.crawl("shop").detail
    assert not mentions(fleet, "shop") & {"incidents", "queue_entries"}
    assert len(home.records("--source", "shop")) == 3


def test_a_purge_asks_backs_up_and_survives_being_killed(fleet, killed_at_each_step):
    home = fleet.home
    with_state(fleet)
    last_id = fleet.sql("SELECT max(id) FROM changes")[0][0]
    assert "--yes" in home.cli("source", "retire", "shop", "--purge", code=1).stderr
    assert "retired" not in fleet.written("shop")

    for _ in killed_at_each_step(lambda: home.cli("source", "retire", "shop", "--purge", "--yes")):
        assert len(home.records("--source", "shop")) == 3

    assert not mentions(fleet, "shop") and len(home.records()) == 3
    assert [f for f in fleet.files() if "shop" in f and "backups" not in f] == ["configs/shop.json"]
    home.cli("db", "check")
    fleet.crawl("other")
    assert len(home.json("changes", "--after", last_id)) == 1
    home.env["BYLGJA_DB"] = str(max(home.path.glob("data/backups/purged-*/bylgja.db")))
    assert len(home.records("--source", "shop")) == 3
    assert len(home.json("changes", "--source", "shop")) == 4


def test_a_purge_clears_only_the_partial_backup_of_a_killed_one(fleet):
    fleet.start()
    backups = fleet.home.path / "data/backups"
    files = [backups / f"purged-{each}" for each in ("shop-1/.a.tmp", "shop-2/bylgja.db", "x-1/.a")]
    for file in files:
        file.parent.mkdir(parents=True)
        file.touch()
    fleet.home.cli("source", "retire", "shop", "--purge", "--yes")
    assert [file.exists() for file in files] == [False, True, True]
