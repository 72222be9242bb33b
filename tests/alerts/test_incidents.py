import os
import random
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from bylgja.alerts.incidents import update_incident
from bylgja.alerts.raising import after_runs
from bylgja.health.diagnosis import diagnose
from bylgja.health.history import SourceHistory, SourceSchedule
from bylgja.model.alerts import Incident
from bylgja.model.errors import StorageError
from bylgja.model.runs import Run, RunRequest
from bylgja.runner import watchdog_steps
from bylgja.schedule.events import schedule_log
from bylgja.store.store import open_store
from tests.health.support import START, bad, good
from tests.support.shop import Shop, product
from tests.support.site import Reply

RUNNING = {"status": "running", "finished_at": None}


@pytest.fixture(autouse=True)
def shop_config(station):
    station.config()


def test_thirty_days_of_ordinary_churn_raise_no_alert(station, home, site):
    shop, chance = Shop(site, home, count=14, per_page=30), random.Random(6)
    shop.configure(health={"min_items": 10, "required_fields": ["title", "price"]})
    shop.items[1]["colour"] = None
    for day in range(30):
        if day % 3:
            del shop.items[chance.choice(list(shop.items))]
            shop.items[100 + day] = product(100 + day) | {"colour": "red" if day % 2 else None}
            shop.items[chance.choice(list(shop.items))]["price"] += 1
        orders = [{"mode": "incremental" if day % 7 else "full", "schedule": "s"}]
        for order in orders + [{"max_items": 2}] * (day % 8 == 4):
            after_runs(home.workspace, [shop.crawl(**order)])
        station.wait(days=1)
    station.watchdog()
    assert station.health().state == "ok"
    assert station.alerts() == []


@pytest.mark.parametrize("is_patchy", [True, False])
def test_a_few_known_records_may_lose_a_field(station, home, site, is_patchy):
    shop = Shop(site, home, count=20, per_page=30)
    shop.items[1]["colour"] = None if is_patchy else "red"
    shop.crawl()
    for number in (2, 3, 4):
        shop.items[number] |= {"title": f"Lamp {number}, sold out", "colour": None}
    assert shop.crawl(mode="incremental").records_held == 0
    assert station.health().state == "ok"


def _sell_out_half(shop):
    for number in range(2, 41, 2):
        shop.items[number]["price"] = None


def _start_a_sale(shop):
    for item in shop.items.values():
        item["price"] = item["price"] and round(item["price"] * 0.6, 2)


def _add_a_dearer_range(shop):
    shop.items |= {n: product(n) | {"price": 900 + 7 * n} for n in range(41, 81)}


@pytest.mark.parametrize("mode", ["full", "incremental"])
@pytest.mark.parametrize("unpriced", [(), (1, 3, 5)])
@pytest.mark.parametrize("change", [_sell_out_half, _start_a_sale, _add_a_dearer_range])
def test_an_honest_change_raises_no_alert(station, home, site, change, unpriced, mode):
    shop = Shop(site, home, count=40, per_page=100)
    shop.configure(listing={"item_selector": ".box", "link_selector": "a.item"})  # shows the price
    for number in unpriced:
        shop.items[number]["price"] = None
    shop.crawl()
    change(shop)
    for _ in range(2):
        after_runs(home.workspace, [shop.crawl(mode=mode)])
        assert station.health().state == "ok" or change is _sell_out_half
        assert not station.health().is_bad
    assert (shop.values(), station.alerts()) == (shop.items, [])


def _show_cents(shop, numbers):
    for number in numbers:
        shop.items[number]["price"] *= 100


@pytest.mark.parametrize(("failing", "fetched"), [("listing", 0), ("detail", 10)])
def test_the_next_step_after_an_outage_ends_the_incident(
    station, home, site, monkeypatch, runs_in_process, failing, fetched
):
    shop = Shop(site, home)
    shop.crawl()
    with monkeypatch.context() as outage:
        outage.setattr(shop, failing, lambda _: Reply("", 400))
        after_runs(home.workspace, [shop.crawl()])
    site.visits.clear()

    home.cli(*station.health().next_step.rpartition(": bylgja ")[2].split())

    assert station.kinds() == ["trouble", "recovery"]
    assert sum(path.startswith("/p/") for path in site.paths()) == fetched


def test_wrong_values_alert_with_an_example_until_the_held_records_are_read(
    station, each_store, home, site
):
    shop = Shop(site, home, count=20, per_page=30)

    def crawl(**order):
        after_runs(home.workspace, [shop.crawl(**order)])
        return station.health().state, station.health().cause

    crawl()
    _show_cents(shop, range(11, 21))
    assert crawl() == crawl(mode="incremental") == ("failing", "wrong_values")
    body = station.alerts()[0].message.body
    assert f"\n  Example of price: stored 21, read 2100, at {site.url('/p/11')}\n" in body
    shop.items = {number: product(number) for number in shop.items}
    for _ in range(25):
        assert crawl(max_items=2, schedule="quick") == ("failing", "wrong_values")
    assert "only a whole one clears this" in station.health().next_step
    assert crawl(mode="incremental") == ("ok", None)
    assert station.kinds() == ["trouble", "recovery"]


def test_one_misread_page_is_told_of_once_and_leaves_a_warning(station, home, site):
    shop = Shop(site, home, count=20, per_page=30)
    shop.items[7]["price"] = 17.95
    shop.crawl()
    shop.site.pages["/p/7"] = shop.detail(7).replace('class="price"', 'class="cost"')

    for _ in range(3):
        after_runs(home.workspace, [run := shop.crawl(schedule="daily")])

    assert (run.status, run.records_held) == ("success", 1)
    assert (station.health().state, station.health().cause) == ("warning", "layout_changed")
    assert station.kinds() == ["warning"]
    assert f"stored 17.95, read null, at {site.url('/p/7')}" in station.alerts()[0].message.body
    del shop.site.pages["/p/7"]
    after_runs(home.workspace, [shop.crawl(schedule="daily")])
    assert (station.health().state, station.kinds()) == ("ok", ["warning"])
    shop.site.pages["/p/7"] = shop.detail(7).replace('class="price"', 'class="cost"')
    for days, count in ((1, 1), (7, 2)):
        station.wait(days=days)
        after_runs(home.workspace, [shop.crawl(schedule="daily")])
        assert station.kinds() == ["warning"] * count


@pytest.mark.parametrize(
    ("page", "kinds"),
    [("<title>Lamp 7 | Shop</title><div>Lamp 7</div>", ["warning"]), ("<p>Oops</p>", [])],
)
def test_one_unreadable_page_is_told_of_only_if_it_names_its_item(station, home, site, page, kinds):
    shop = Shop(site, home, count=20, per_page=30)
    shop.crawl()
    site.pages["/p/7"] = page

    after_runs(home.workspace, [shop.crawl(schedule="daily")])

    assert station.kinds() == kinds


@pytest.mark.parametrize(("due", "kinds"), [(3, ["warning"]), (10, [])])
def test_two_failed_pages_are_told_of_if_few_were_due(station, home, site, due, kinds):
    shop = Shop(site, home, count=30, per_page=30)
    shop.crawl()
    for number in range(1, due + 1):
        shop.items[number]["title"] += " (new)"
    site.pages.update(dict.fromkeys(("/p/1", "/p/2"), Reply("down", 501)))

    after_runs(home.workspace, [shop.crawl(mode="incremental", schedule="daily")])

    assert (station.health().state, station.kinds()) == ("warning", kinds)


@pytest.mark.parametrize(("sold_out", "held"), [(12, 0), (20, 20)])
def test_most_but_not_all_items_may_sell_out_and_lose_their_price(
    station, home, site, sold_out, held
):
    shop = Shop(site, home, count=20, per_page=30)
    shop.crawl()
    for number in range(1, sold_out + 1):
        shop.items[number] |= {"price": None, "colour": "Sold out"}

    for _ in range(2):
        after_runs(home.workspace, [run := shop.crawl(schedule="daily")])

    assert (run.records_held, station.kinds()) == (held, ["trouble"] * bool(held))


def test_a_reminder_after_a_long_silence_is_about_the_failure_and_not_the_missed_run():
    run = replace(Run.begin(RunRequest("shop"), None), status="failed", cause="blocked")
    now = run.started_at + timedelta(days=3)
    plan = SourceSchedule("daily", "full", None, 86400, overdue_since=now - timedelta(hours=4))
    history = SourceHistory("shop", (run,), plans=(plan,))

    def state_told(days_ago):
        incident = Incident("shop", run.started_at, told_at=now - timedelta(days=days_ago))
        return update_incident(history, diagnose(history, now), incident, now).finding.state

    assert (state_told(3), state_told(1)) == ("failing", "overdue")


def test_one_failed_listing_page_is_told_of(station, home, site):
    shop = Shop(site, home, count=12, per_page=5)
    shop.crawl()
    site.pages["/list?page=3"] = Reply("down", 501)

    after_runs(home.workspace, [shop.crawl(schedule="daily")])

    assert (station.health().state, station.kinds()) == ("warning", ["warning"])


def test_a_lowered_max_loss_holds_a_sell_out(station, home, site):
    shop = Shop(site, home, count=20, per_page=30)
    shop.configure(health={"max_loss": 0.1})
    shop.crawl()
    for number in range(1, 7):
        shop.items[number] |= {"price": None, "colour": "Sold out"}

    assert shop.crawl().records_held == 6


def test_a_capped_schedule_clears_its_wrong_values_only_once_they_are_not_due(station, home, site):
    shop = Shop(site, home, count=20, per_page=30)
    capped = {"max_items": 6, "schedule": "quick"}
    shop.crawl(**capped)
    _show_cents(shop, range(1, 7))
    assert shop.crawl(**capped).cause == "wrong_values"
    shop.items = {number: product(number) for number in range(20, 0, -1)}
    assert shop.crawl(**capped).status == "success"
    assert station.health().cause == "wrong_values"
    shop.items = {number: product(number) for number in range(1, 21)}
    shop.crawl(**capped)
    assert station.health().state == "ok"


@pytest.mark.parametrize("is_failing", [False, True])
def test_an_undo_neither_raises_nor_clears_an_incident(station, home, site, is_failing):
    shop = Shop(site, home)
    first = shop.crawl()
    shop.classes = {"price": "cost"} if is_failing else {}
    after_runs(home.workspace, [shop.crawl()])
    before = station.health(), station.kinds(), home.json("stats")[0]["last_run"]
    for _ in range(25):
        home.cli("undo", first.run_id)
    station.watchdog()
    assert (station.health(), station.kinds(), home.json("stats")[0]["last_run"]) == before


@pytest.mark.parametrize("pages_stay", [True, False])
def test_a_site_that_shrank_alarms_until_it_is_accepted(station, home, site, pages_stay):
    shop = Shop(site, home, count=20, per_page=30)

    def crawl(**order):
        after_runs(home.workspace, [shop.crawl(**order)])
        return station.health().state, station.health().cause

    crawl()
    shop.unlisted = set(range(6, 21))
    if not pages_stay:
        shop.items = {number: product(number) for number in range(1, 6)}
    assert [crawl(), crawl(), crawl()] == [("failing", "few_items")] * 3
    assert [crawl(accept=True), crawl()] == [("ok", None)] * 2
    assert station.kinds() == ["trouble", "recovery"]


def test_a_lasting_fault_does_not_become_the_norm(station, each_store):
    for run in [good()] * 3 + [good(20)] * 25:
        station.invoke(run)
    assert (station.health().cause, station.kinds()) == ("few_items", ["trouble"])


def test_a_source_that_stays_bad_gets_a_reminder_a_day(station):
    station.invoke(bad())
    for _ in range(5):
        station.wait(hours=11)
        station.watchdog()
    assert station.kinds() == ["trouble", "reminder"]
    assert station.alerts()[1].message.title == "bylgja: shop is still failing (unreachable)"


def test_alert_after_waits_for_that_many_bad_runs_in_a_row(station):
    station.config(health={"alert_after": 3})
    for run in (bad(), bad(), good(), bad(), bad()):
        station.invoke(run)
        station.watchdog()
    assert station.kinds() == []
    station.invoke(bad())
    assert station.kinds() == ["trouble"]


def test_sources_that_fail_in_one_invocation_make_one_message(station, home):
    names = [f"s{number}" for number in range(8)]
    for name in names:
        station.config(name)
    early = station.store(*(bad(source=name) for name in names[:4]))
    with open_store(home.workspace) as store, store.locks.acquire("shop", "the test"):
        station.store(good(**RUNNING))
        station.watchdog()
        after_runs(home.workspace, early + station.store(*(bad(source=n) for n in names[4:])))
    [alert] = station.alerts()
    assert alert.message.title == "bylgja: 8 need attention: s0, s1, s2, s3, s4, …"
    assert alert.message.body.count("It was unreachable.") == 8


@pytest.mark.parametrize("last", [bad(), good(**RUNNING)])
def test_a_quiet_watchdog_notices_a_run_that_nobody_reported(station, last):
    station.watchdog()
    station.store(last)
    station.watchdog()
    assert station.kinds() == ["trouble"]


def test_the_watchdog_notices_a_run_that_sticks_after_it_last_looked(station, home):
    with open_store(home.workspace) as store, store.locks.acquire("shop", "the test"):
        station.store(good(timeout_seconds=300, **RUNNING))
        station.watchdog()
        station.wait(minutes=5)
        station.watchdog()
    assert [alert.message.title for alert in station.alerts()] == [
        "bylgja: shop is stuck (timeout)"
    ]


def test_an_overdue_source_alerts_once_the_watchdog_has_failed_to_start_it(station):
    station.schedule(s={"source": "shop", "cron": "30 8 * * *"})
    station.wait(hours=1)
    station.watchdog()
    assert station.kinds() == []
    station.wait(minutes=5)
    station.watchdog()
    assert [alert.message.title for alert in station.alerts()] == ["bylgja: shop is overdue"]


def test_a_schedule_that_an_error_keeps_from_running_alerts(station, hook, send_here):
    for cron in ("0 3 * * *", "0 33 * * *", "0 33 * * *", "0 3 * * *"):
        station.schedule(s={"source": "shop", "cron": cron})
        station.watchdog()
    assert hook.titles() == [
        "bylgja: the schedule file is failing (config)",
        "bylgja: the schedule file has recovered",
    ]
    assert "the hour cannot be '33'" in hook.taken[0]["message"]


def test_disabling_or_deleting_a_bad_source_ends_its_alerts(station, home):
    station.config("other")
    station.invoke(bad(), bad(source="other"))
    station.config(enabled=False)
    (home.path / "configs" / "other.json").unlink()
    station.wait(days=2)
    station.watchdog()
    assert station.kinds() == ["trouble"]


def test_each_pass_sends_the_heartbeat_and_a_quiet_one_does_no_more(
    station, home, site, monkeypatch
):
    site["/beat"] = "ok"
    home.env["BYLGJA_HEARTBEAT_URL"] = site.url("/beat")
    station.invoke(bad())
    station.watchdog()
    station.watchdog()
    monkeypatch.delattr(watchdog_steps, "run_steps")
    station.wait(minutes=5)
    station.watchdog()
    assert site.paths() == ["/beat"] * 3


def test_with_no_destination_a_scheduled_run_tells_cron_and_the_log(station, home, capsys):
    station.invoke(bad())
    assert capsys.readouterr() == ("", "")
    station.invoke(good(schedule="s"))
    station.watchdog()
    assert capsys.readouterr() == ("", "bylgja: shop has recovered\nshop: recovered\n\n")
    assert (home.path / "logs" / "+alerts.log").read_text().count(" ALERT ") == 2


def test_what_a_detached_run_cannot_mail_is_left_to_the_watchdog(
    station, home, capsys, monkeypatch
):
    log = schedule_log(home.workspace)
    log.parent.mkdir()
    log.touch()
    real = os.fstat
    with monkeypatch.context() as patch:
        patch.setattr(os, "fstat", lambda number: log.stat() if number == 2 else real(number))
        station.invoke(bad(schedule="s"))
    assert not capsys.readouterr().err
    station.watchdog()
    assert "shop is failing" in capsys.readouterr().err


def test_a_loop_that_never_ends_leaves_its_mail_to_the_watchdog(station, capsys):
    station.schedule(s={"source": "shop", "every": "5s"})
    station.invoke(bad(schedule="s"))
    assert not capsys.readouterr().err
    station.watchdog()
    assert "shop is failing" in capsys.readouterr().err


def test_delivered_alerts_are_trimmed_after_ninety_days(station):
    station.invoke(bad())
    station.invoke(good())
    station.wait(days=91)
    station.watchdog()
    assert station.alerts() == []


def test_a_damaged_database_is_told_of_once_a_day_without_it(station, home, hook):
    home.workspace.data_dir.mkdir()
    Path(home.workspace.database).write_bytes(b"not a database" * 100)
    after_runs(home.workspace, [bad("storage")])
    for hours in (1, 24):
        station.wait(hours=hours)
        with pytest.raises(StorageError):
            station.watchdog()
    assert hook.titles() == ["bylgja: the database cannot be used"] * 2


@pytest.mark.parametrize(
    ("tries", "kinds"), [((bad, bad, good), []), ((bad, bad), []), ((bad, bad, bad), ["trouble"])]
)
def test_only_the_last_try_of_a_schedule_alerts(station, tries, kinds):
    station.schedule(s={"source": "shop", "cron": "0 3 * * *", "retries": 2})
    for run in tries:
        station.invoke(run(schedule="s"))
    assert station.kinds() == kinds


def test_a_retry_that_never_comes_does_not_keep_the_alert_back(station):
    station.schedule(s={"source": "shop", "cron": "0 3 * * *", "retries": 2})
    station.invoke(bad(schedule="s"))
    station.wait(minutes=10)
    station.watchdog()
    assert station.kinds() == ["trouble"]


def test_a_schedule_that_waits_for_a_clock_set_back_is_a_warning_that_hides_no_failure(station):
    station.wait(days=1)
    station.schedule(s={"source": "shop", "cron": "0 9 * * *"})
    station.wait(days=-1)
    found = station.health()
    assert (found.state, found.next_run_at) == ("warning", START + timedelta(days=1, hours=1))

    station.invoke(bad())
    assert station.health().state == "failing"
