import os
from datetime import timedelta
from pathlib import Path
from typing import get_args

import pytest

from bylgja.health.report import health, system_health
from bylgja.model.causes import step_for
from bylgja.model.runs import Cause
from bylgja.store.store import open_store
from tests.health.support import bad, good, moved
from tests.support.shop import BLOCK_PAGE, Shop
from tests.support.site import Reply

RUNNING = {"status": "running", "finished_at": None}


def states(home):
    return {check.check: check.state for check in system_health(home.workspace)}


def test_among_fifty_sources_each_fault_is_named_and_the_rest_are_ok(station, home):
    last_runs = {cause: bad(cause) for cause in get_args(Cause)} | {
        "few_items": good(20),
        "slow": good(seconds=100),
        "crash": good(**RUNNING),
        "config": good(),
        "stuck": good(timeout_seconds=60, **RUNNING),
        "overdue": good(),
    }
    last_runs |= {f"fine{n}": good() for n in range(50 - len(last_runs))}
    for name in last_runs:
        station.config(name)
    station.config("config", fields={"title": {"selector": "h1["}})
    for _ in range(3):
        station.store(*(good(source=name) for name in last_runs))
    station.store(*(moved(run, station.now, name) for name, run in last_runs.items()))
    station.schedule(
        late={"source": "overdue", "cron": "10 8 * * *"},
        soon={"source": "fine0", "cron": "0 9 * * *"},
    )
    station.wait(minutes=30)

    with open_store(home.workspace) as store, store.locks.acquire("stuck", "the test"):
        rows = home.json("health", code=1)

    expected = dict.fromkeys(last_runs, ("ok", None))
    expected |= {cause: ("failing", cause) for cause in get_args(Cause)}
    expected |= {"slow": ("warning", "slow"), "stuck": ("stuck", "timeout")}
    expected |= {"overdue": ("overdue", None)}
    assert {row["source"]: (row["state"], row["cause"]) for row in rows} == expected
    assert [row["state"] for row in rows[13:18]] == ["failing", "stuck", "overdue", "warning", "ok"]
    assert all(row["detail"] and row["next_step"] for row in rows[:17])
    assert rows[17]["next_run_at"] == "2027-01-04T09:00:00Z"
    assert rows[17]["last_success_at"].startswith("2027-01-04T08:03:10")


def test_a_real_redesign_is_explained_with_its_field(station, home, site):
    shop = Shop(site, home)
    shop.crawl()
    shop.classes["price"] = "cost"
    shop.crawl()
    shown = home.cli("health", code=1).stdout
    assert "shop: failing (layout_changed)\n  price was filled in 100% of records, now 0%." in shown
    assert "Next: Find new selectors" in shown


def _block_the_pages(shop):
    shop.detail = lambda _: BLOCK_PAGE


def _answer_the_listing(status):
    return lambda shop: shop.site.pages.update({"/list?page=1": Reply("no", status)})


def _forbid(shop):
    shop.site["/robots.txt"] = Reply("User-agent: *\nDisallow: /p/")


@pytest.mark.parametrize(
    ("plant", "cause", "evidence"),
    [
        (lambda shop: shop.unlisted.update(shop.items), "zero_items", "The listing gave no items"),
        (lambda shop: shop.unlisted.update(range(3, 11)), "few_items", "It found 2 items, where"),
        (_block_the_pages, "blocked", "Held 10 records, because block pages came"),
        (_answer_the_listing(403), "blocked", "1 error, such as"),
        (_answer_the_listing(429), "rate_limited", "1 error, such as"),
        (_answer_the_listing(500), "unreachable", "1 error, such as"),
        (_forbid, "robots", "Nothing was stored. 10 pages forbidden"),
    ],
)
def test_a_fault_met_by_a_real_crawl_is_named(station, home, site, plant, cause, evidence):
    shop = Shop(site, home)
    shop.crawl()
    plant(shop)
    station.wait(days=2)
    shop.crawl()
    found = station.health()
    assert (found.state, found.cause) == ("failing", cause)
    assert found.detail.startswith(evidence)


def test_skipped_and_retry_runs_clear_nothing_however_many(station):
    station.config()
    station.store(bad())
    for _ in range(30):
        station.store(good(status="skipped"), good(mode="retry"), good(5, max_items=5))
    assert station.health().state == "failing"


@pytest.mark.parametrize("lesser", [{"max_items": 2}, {"mode": "retry"}, {"mode": "shallow"}])
def test_after_a_lesser_run_went_well_the_next_step_is_a_whole_one(station, home, site, lesser):
    shop = Shop(site, home)
    site.pages = {f"/p/{number}": Reply("down", 500) for number in range(5, 10)}
    shop.crawl()
    site.pages = {}
    assert shop.crawl(**lesser).status == "success"
    assert station.health().next_step.endswith("clears this: bylgja crawl --source shop")


def test_a_config_that_failed_a_run_and_was_mended_asks_for_a_crawl(station):
    station.config()
    station.store(bad("config"))
    assert station.health().next_step.endswith("Then: bylgja crawl --source shop")


def test_a_failed_try_outlasts_a_few_skipped_runs(station):
    station.config()
    for run in (good(), bad(max_items=5), *[good(status="skipped")] * 8):
        station.store(run)
    assert station.health().state == "failing"


def test_a_new_workspace_is_never_run_and_health_creates_no_database(station, home):
    station.config()
    assert home.json("health")[0]["state"] == "never_run"
    assert not Path(home.workspace.database).exists()
    home.cli("health", "--source", "shpo", code=2)


def test_a_mended_config_is_seen_at_once(station, home):
    station.config(request={"headers": {"X-Key": "${SHOP_KEY}"}})
    assert "SHOP_KEY" in station.health().detail
    home.env["SHOP_KEY"] = "set"
    assert station.health().state == "never_run"
    station.config(schedule={"cron": "61 * * * *", "enabled": True})
    assert station.health().cause == "config"


def test_a_config_that_was_sound_is_checked_again_when_it_or_a_variable_changes(station, home):
    station.config(sources=[{"url": "${SHOP_URL}"}], health={"required_fields": ["price"]})
    home.env["SHOP_URL"] = "http://127.0.0.1/"
    station.store(good(price=0.5))
    assert station.health().cause == station.health().cause == "layout_changed"
    del home.env["SHOP_URL"]
    assert station.health().cause == "config"
    station.config()
    assert station.health().state == "ok"
    (home.workspace.data_dir / "sound-configs.json").write_text('{"shop": [1')
    assert station.health().state == "ok"


def test_an_interval_schedule_is_not_overdue_while_its_own_run_goes_on(station, home):
    station.config()
    station.schedule(s={"source": "shop", "every": "5m"})
    station.store(good())
    station.store(good(schedule="s", **RUNNING))
    station.wait(minutes=40)
    with open_store(home.workspace) as store, store.locks.acquire("shop", "the test"):
        assert station.health().state == "ok"


def test_a_damaged_database_fails_every_source_and_the_machine(station, home):
    station.config()
    home.workspace.data_dir.mkdir()
    Path(home.workspace.database).write_bytes(b"not a database" * 100)
    assert [(row.state, row.cause) for row in health(home.workspace)] == [("failing", "storage")]
    checks = home.json("health", "--system", code=1)
    assert (checks[0]["check"], checks[0]["state"]) == ("database", "failing")


def test_the_cron_file_and_the_watchdog_are_watched(station, home, tmp_path):
    station.config()
    assert set(states(home).values()) == {"ok"}
    station.schedule(s={"source": "shop", "cron": "0 3 * * *"})
    assert (states(home)["cron"], states(home)["watchdog"]) == ("failing", "warning")
    target = tmp_path / "cronfile"
    home.cli("install-cron", "--target", target, "--log-dir", tmp_path / "logs")
    station.watchdog()
    assert set(states(home).values()) == {"ok"}
    station.schedule(s={"source": "shop", "cron": "0 4 * * *"})
    assert states(home)["cron"] == "warning"
    target.unlink()
    station.wait(minutes=21)
    assert (states(home)["cron"], states(home)["watchdog"]) == ("failing", "failing")


@pytest.mark.parametrize(
    ("free_mb", "total_mb", "state"),
    [
        (50, 1000, "failing"),
        (900, 100_000, "failing"),
        (3000, 50_000, "warning"),
        (50_000, 10**6, "ok"),
    ],
)
def test_a_filling_disk_is_reported_and_a_full_one_alerts(
    station, home, monkeypatch, free_mb, total_mb, state
):
    disk = os.statvfs_result((10**6, 10**6, total_mb, free_mb, free_mb, 0, 0, 0, 0, 255))
    monkeypatch.setattr(os, "statvfs", lambda _: disk)
    station.watchdog()
    assert states(home)["disk"] == state
    assert station.kinds() == ["trouble"] * (state == "failing")


def test_prometheus_gets_one_file_with_escaped_labels(station, home, tmp_path):
    station.config()
    station.config('odd"name')
    [run] = station.store(good())
    assert not home.cli(
        "health", "--format", "prometheus", "-o", tmp_path / "b.prom", code=1
    ).stdout
    lines = (tmp_path / "b.prom").read_text().splitlines()
    ended = int(run.finished_at.timestamp())
    assert {
        'bylgja_source_up{source="shop"} 1',
        'bylgja_source_cause{source="odd\\"name",cause="config"} 1',
        f'bylgja_source_last_success_timestamp_seconds{{source="shop"}} {ended}',
        'bylgja_system_ok{check="database"} 1',
    } <= set(lines)


def test_stats_and_health_suggest_an_interval(station, home):
    station.config()
    for _ in range(20):
        station.store(good())
        station.now += timedelta(minutes=59)
    station.schedule(s={"source": "shop", "frequency": "hourly"})
    assert home.json("stats")[0]["suggested_interval"] == "6h"
    assert "Suggested interval: 6h" in home.cli("stats").stdout
    assert (station.health().state, station.health().next_step[:17]) == ("ok", "Crawl it every 6h")


def test_each_cause_has_a_command_and_an_entry_in_the_runbook():
    runbook = (Path(__file__).parents[2] / "docs" / "runbook.md").read_text()
    for cause in get_args(Cause):
        assert f"(`{cause}`)\n" in runbook
        assert "bylgja " in step_for(cause, "shop")
