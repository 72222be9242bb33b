"""The watchdog's backups, and a database that is lost."""

from contextlib import closing
from pathlib import Path

import pytest

from bylgja.health.report import system_health
from bylgja.runner import watchdog_steps
from bylgja.store.sqlite.backups import Backups
from bylgja.store.store import open_store, server_at
from tests.health.support import good
from tests.store.making import add
from tests.support.shop import Shop


@pytest.fixture(autouse=True)
def with_room(monkeypatch):
    monkeypatch.setattr("bylgja.maintenance.daily_backup._MOST_LEFT_BYTES", 0)


def backups(home):
    workspace = home.workspace
    return [each.file for each in Backups(Path(workspace.database), workspace.backup_dir).all()]


def check(home, name):
    return next(each for each in system_health(home.workspace) if each.check == name)


def pass_days(station, days):
    for _ in range(days):
        station.wait(days=1)
        station.watchdog()


def test_one_backup_is_made_each_day_and_seven_are_kept(station, home, tmp_path, monkeypatch):
    home.env["BYLGJA_BACKUP_DIR"] = str(tmp_path / "safe")
    station.watchdog()
    station.wait(hours=23)
    station.watchdog()
    [first] = backups(home)
    assert (first.parent.name, check(home, "backup").state) == ("safe", "ok")
    pass_days(station, 7)
    assert (len(backups(home)), first.exists()) == (7, False)
    station.watchdog()
    monkeypatch.setattr(watchdog_steps, "run_steps", None)  # the next pass is an idle one
    station.watchdog()
    station.wait(days=3)
    assert check(home, "backup").state == "warning"


@pytest.mark.parametrize(("every", "made"), [("0", 0), ("1h", 3), ("7d", 1)])
def test_the_interval_can_be_set(station, home, every, made):
    home.env["BYLGJA_BACKUP_EVERY"] = every
    for _ in range(3):
        station.watchdog()
        station.wait(hours=1)
    assert (len(backups(home)), check(home, "backup").state) == (made, "ok")


@pytest.mark.parametrize("every", ["daily", "24", "-1d"])
def test_a_bad_interval_is_reported_and_stops_no_backup(station, home, every):
    station.config()
    home.env["BYLGJA_BACKUP_EVERY"] = every
    assert f"BYLGJA_BACKUP_EVERY is '{every}'" in home.cli("validate", code=2).stdout
    station.watchdog()
    assert (len(backups(home)), check(home, "backup").state) == (1, "failing")


def test_a_backup_that_fails_alerts_and_is_tried_again(station, home, tmp_path):
    (tmp_path / "safe").write_text("a file in the folder's place")
    home.env["BYLGJA_BACKUP_DIR"] = str(tmp_path / "safe")
    station.watchdog()
    assert [alert.message.title for alert in station.alerts()] == [
        "bylgja: the backup is failing (storage)"
    ]
    (tmp_path / "safe").unlink()
    station.wait(hours=1)
    station.watchdog()
    assert (len(backups(home)), station.kinds()) == (1, ["trouble", "recovery"])


def test_on_postgresql_health_says_that_no_backup_is_made(on_postgres, station, home):
    station.watchdog()
    assert not list(home.path.glob("data/backups/*"))
    assert (check(home, "backup").state, "pg_dump" in check(home, "backup").detail) == ("ok", True)
    home.env["BYLGJA_BACKUP_DIR"] = "safe"
    assert check(home, "backup").state == "warning"


def test_a_backup_dated_in_the_future_neither_delays_nor_outlives_the_next(station, home):
    station.wait(days=365)
    station.watchdog()
    station.wait(days=-365)
    station.watchdog()
    assert len(backups(home)) == 2
    made = home.json("db", "backup", "--keep", 1)["file"]
    assert backups(home) == [Path(made)]


def test_a_clock_that_jumps_ahead_prunes_no_recent_run(station, home):
    station.store(good(), good(), good())
    station.watchdog()
    station.wait(days=365)
    station.watchdog()
    assert len(home.json("runs")) == 3


@pytest.mark.parametrize("lose", [Path.unlink, lambda file: file.write_bytes(b"")])
def test_a_lost_database_alerts_and_its_last_backup_brings_it_back(station, home, lose):
    with open_store(home.workspace) as store:
        add(store, {"a": {"title": "Lamp"}})
    station.watchdog()
    [last] = backups(home)
    lose(Path(home.workspace.database))
    assert check(home, "database").state == "warning"
    station.watchdog()
    [alert] = station.alerts()
    assert f"bylgja db restore {last}" in alert.message.body
    for _ in range(2):
        home.cli("db", "backup", "--keep", 1)
    assert (backups(home)[0], len(backups(home))) == (last, 2)
    assert home.json("db", "restore")["backup"] == str(last)
    assert (len(home.records()), check(home, "database").state) == (1, "ok")


def test_a_loss_with_no_backup_is_reported_until_it_is_accepted(station, home):
    station.config()
    station.invoke(good())
    assert (station.kinds(), check(home, "database").state) == ([], "ok")
    Path(home.workspace.database).unlink()
    station.invoke(good())
    assert "No backup was found" in home.cli("db", "check").stderr
    assert not home.cli("db", "check", "--accept-loss").stderr
    pass_days(station, 1)
    assert (station.kinds(), check(home, "database").state) == (["trouble"], "ok")


@pytest.mark.usefixtures("runs_in_process")
def test_an_emptied_postgresql_database_is_reported_until_that_is_accepted(on_postgres, home, site):
    shop = Shop(site, home)
    shop.crawl()
    assert home.json("db", "check")["warning"] is None
    with closing(server_at(home.workspace, on_postgres).connect()) as connection:
        [(schema,)] = connection.execute("SELECT current_schema()")
        connection.execute(f'DROP SCHEMA "{schema}" CASCADE; CREATE SCHEMA "{schema}"')
    assert "has been deleted or emptied" in home.json("db", "check")["warning"]
    assert "pg_restore" in home.cli("crawl", "--source", "shop").stderr
    assert "started afresh" in home.cli("alerts", "list", "--full").stdout
    assert home.json("db", "check", "--accept-loss")["warning"] is None
