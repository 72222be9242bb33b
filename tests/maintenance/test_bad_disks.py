"""A full disk, a read-only one, and a database that another program has locked."""

import shutil
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from bylgja.alerts import stamps
from bylgja.model import clock
from bylgja.store import waiting
from bylgja.store.store import open_store
from tests.health.support import Hook
from tests.store.making import add, run
from tests.support.disks import small_disk
from tests.support.shop import Shop

WATCHDOG = ("schedule", "run", "--if-due")


@pytest.fixture
def disk(home, tmp_path, monkeypatch):
    monkeypatch.setattr(stamps, "_PUBLIC_FOLDERS", [tmp_path])
    with small_disk(home.path / "data") as disk:
        with open_store(home.workspace) as store:
            add(store, {"a": {"title": "Lamp"}})
        yield disk


@pytest.fixture
def hook(home, make_site):
    hook = Hook(make_site())
    home.env["BYLGJA_ALERT_URLS"] = hook.url
    return hook


def add_old_runs(home, count):
    with open_store(home.workspace) as store, store.transaction():
        for _ in range(count):
            store.runs.save(run(at=clock.now() - timedelta(days=100)))


def test_a_full_disk_can_be_read_and_backed_up_elsewhere(disk, home, tmp_path):
    disk.fill()
    assert [record["title"] for record in home.records()] == ["Lamp"]
    assert home.json("db", "check")["ok"]
    copy = home.json("db", "backup", "-o", tmp_path / "copy.db")["file"]
    home.env["BYLGJA_DB"] = copy
    assert len(home.records()) == 1


def test_a_full_disk_is_read_with_the_writes_that_a_crash_left_in_the_log(disk, home, tmp_path):
    with open_store(home.workspace) as store:
        add(store, {"b": {"title": "Desk"}})
        for ending in ("", "-wal"):
            shutil.copy(disk.path / f"bylgja.db{ending}", disk.path / f"crashed.db{ending}")
    home.env["BYLGJA_DB"] = "data/crashed.db"
    disk.fill()
    assert len(home.records()) == 2
    home.env["BYLGJA_DB"] = home.json("db", "backup", "-o", tmp_path / "copy.db")["file"]
    assert len(home.records()) == 2


def test_pruning_frees_a_full_disk(disk, home):
    add_old_runs(home, 3)
    for _ in range(3):
        home.cli("db", "backup")
    disk.fill()
    pruned = home.json("db", "prune", "--keep", 1)
    assert (pruned["deleted_runs"], len(pruned["deleted_backups"])) == (2, 2)
    assert disk.free_bytes > 0


def test_pruning_frees_a_full_disk_that_has_no_file_to_delete(disk, home):
    add_old_runs(home, 450)
    disk.fill()
    assert home.json("db", "prune")["deleted_runs"] == 449
    with open_store(home.workspace) as store:
        add(store, {"b": {"title": "Desk"}})
    assert disk.free_bytes > 500_000


def test_pruning_that_can_free_nothing_does_not_advise_pruning(disk, home):
    add_old_runs(home, 3)
    (disk.path / "bylgja.db-reserve").unlink()
    disk.fill()
    said = home.cli("db", "prune", code=1).stderr
    assert "still too full" in said
    assert "db prune" not in said


@pytest.mark.parametrize("fault", ["full", "read-only"])
def test_a_disk_that_takes_no_write_stops_the_heartbeat_and_alerts_once(
    disk, home, site, hook, fault
):
    home.env |= {"BYLGJA_BACKUP_EVERY": "0", "BYLGJA_HEARTBEAT_URL": site.url("/beat")}
    site.fallback = lambda _: "OK"
    with pytest.MonkeyPatch.context() as patch:  # so small a disk would raise an alert of its own
        patch.setattr("bylgja.health.disk._LEVELS", ())
        home.cli(*WATCHDOG)
    disk.fill() if fault == "full" else disk.make_read_only()
    mails = [home.cli(*WATCHDOG, code=1).stderr for _ in range(3)]
    assert site.paths() == ["/beat"]
    assert hook.titles() == ["bylgja: the database cannot be used"]
    assert fault in mails[0]
    assert mails[1:] == ["", ""]


def test_without_room_no_backup_is_made_and_health_says_so(disk, home):
    home.cli(*WATCHDOG)
    [check] = [c for c in home.json("health", "--system", code=1) if c["check"] == "backup"]
    assert check["state"] == "failing"
    assert "no room for a backup" in check["detail"]
    assert not list(disk.path.glob("backups/*"))


def test_the_oldest_backup_makes_room_for_a_new_one(home, tmp_path, monkeypatch):
    with small_disk(tmp_path / "other") as other:
        home.env["BYLGJA_BACKUP_DIR"] = str(other.path)
        with open_store(home.workspace):
            made = [home.json("db", "backup")["file"] for _ in range(3)]
        other.fill(leaving=100_000)
        tomorrow = clock.now() + timedelta(days=1)
        monkeypatch.setattr(clock, "now", lambda: tomorrow)
        home.cli(*WATCHDOG)
        left = sorted(map(str, other.path.glob("*.db")))
    assert (left[:2], len(left)) == (made[1:], 3)


def test_a_crawl_gives_up_on_a_locked_database_at_its_timeout_and_alerts(
    each_store, home, site, hook, monkeypatch
):
    monkeypatch.setattr(waiting, "_GRACE_SECONDS", 0.1)
    Shop(site, home)
    with open_store(home.workspace) as store, store.transaction():
        ended = home.crawl("shop", "--timeout", "1s", code=1)
    assert ended["cause"] == "storage"
    assert "keeps it locked" in ended["detail"]
    assert hook.titles() == ["bylgja: the database cannot be used"]


@pytest.mark.parametrize(("left", "wait"), [(30, 30), (1, 3), (-5, 3), (3600, 120)])
def test_a_wait_for_a_lock_ends_at_the_timeout_but_is_never_very_short(left, wait):
    with waiting.waits_limited_by(lambda: left):
        assert waiting.longest_wait_seconds() == wait


def test_a_lock_that_keeps_readers_out_too_ends_the_crawl(home, site, hook, monkeypatch):
    monkeypatch.setattr(waiting, "_GRACE_SECONDS", 0.1)
    Shop(site, home).crawl()
    with closing(sqlite3.connect(home.workspace.database)) as other:
        other.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        said = home.cli("crawl", "--source", "shop", "--timeout", "1s", code=1).stderr
    assert "keeps it locked" in said
    assert len(hook.titles()) == 1
