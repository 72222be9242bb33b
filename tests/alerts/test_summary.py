"""`bylgja summary`, and `summary` in schedule.yaml."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from bylgja.alerts import raising
from bylgja.alerts.scheduled_summary import store_due_summary
from bylgja.config.schedule.loader import load_timetable
from bylgja.cron.plan import CronOptions, plan_cron
from bylgja.runner import scheduler, watchdog_steps
from bylgja.schedule.state import Current
from bylgja.store.store import open_store
from tests.support.shop import Shop, product

pytestmark = pytest.mark.usefixtures("send_here")


@pytest.fixture
def daily(station, home):
    def write(cron="0 9 * * *", zone="UTC"):
        home.workspace.schedule_file.write_text(
            f'defaults: {{timezone: {zone}}}\nsummary: "{cron}"'
        )
        station.date(home.workspace.schedule_file)

    station.config()
    return write


def summaries(station):
    return [alert for alert in station.alerts() if alert.message.kind == "summary"]


def test_it_says_what_is_broken_what_changed_and_what_moved_most(each_store, home, site, hook):
    shop = Shop(site, home, count=6, per_page=50)
    shop.crawl()
    shop.items[1]["price"], shop.items[2]["price"], shop.items[7] = 9.9, 18, product(7)
    del shop.items[6]
    shop.crawl()
    home.config("jobs", {"sources": []})
    report = home.json("summary", "--send")
    assert [each["source"] for each in report["broken"]] == ["jobs"] and report["sent"]
    assert report["sources"][0] == {"source": "shop", "added": 7, "changed": 2, "removed": 1}
    assert [(m["name"], m["percent"]) for m in report["moves"]] == [("Lamp 2", 50), ("Lamp 1", -10)]
    assert hook.titles() == ["bylgja: summary: 1 broken, 7 added, 2 changed, 1 removed"]
    body = hook.taken[0]["message"]
    assert body.index("Next: ") < body.index("shop: 7 added") < body.index("price 12 → 18 (+50.0%)")


def test_sending_says_when_it_did_not_arrive(home, hook):
    hook.is_up = False
    assert "HTTP 503" in home.cli("summary", "--send", code=1).stderr
    del home.env["BYLGJA_ALERT_URLS"]
    assert "BYLGJA_ALERT_URLS is not set" in home.cli("summary", "--send", code=2).stderr


@pytest.mark.parametrize(
    ("start", "times"),
    [
        (datetime(2027, 3, 27, tzinfo=UTC), ["27 01:30", "28 01:00", "29 00:30"]),
        (datetime(2027, 10, 30, tzinfo=UTC), ["30 00:30", "31 00:30", "01 01:30"]),
    ],
)
def test_one_is_made_each_day_across_a_clock_change(station, home, daily, start, times):
    station.now = start
    daily("30 2 * * *", "Europe/Berlin")
    timetable = load_timetable(home.workspace)
    with open_store(home.workspace) as store:
        for _ in range(3 * 48):
            store_due_summary(home.workspace, store, timetable)
            station.wait(minutes=30)
    assert [f"{alert.at:%d %H:%M}" for alert in summaries(station)] == times


def test_the_watchdog_sends_it_once_and_is_idle_otherwise(station, daily, hook, monkeypatch):
    daily("30 8 * * *")
    station.watchdog(), station.watchdog()
    steps, passes = watchdog_steps.run_steps, []
    monkeypatch.setattr(watchdog_steps, "run_steps", lambda *a: passes.append(1) or steps(*a))
    for _ in range(10):
        station.wait(minutes=5)
        station.watchdog()
    assert len(passes) <= 2 and hook.titles() == ["bylgja: summary: nothing broken, no changes"]
    assert f"{summaries(station)[0].at:%H:%M}" == "08:30"


def test_simultaneous_wakes_and_a_kill_give_one(each_store, station, home, daily, hook):
    daily("0 8 * * *")
    timetable = load_timetable(home.workspace)

    def killed_before_sending(_):
        with open_store(home.workspace) as store:
            store_due_summary(home.workspace, store, timetable)

    station.store()
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(killed_before_sending, range(4)))
    station.watchdog()
    assert len(hook.taken) == len(summaries(station)) == 1


def test_after_an_outage_one_covers_all_since_the_last(station, home, site, daily):
    daily("0 8 * * *")
    shop = Shop(site, home, count=3)
    shop.crawl()
    station.watchdog()
    shop.items[4] = product(4)
    shop.crawl()
    station.wait(days=3, hours=5)
    station.watchdog(), station.watchdog()
    assert [a.message.title.split(", ")[1] for a in summaries(station)] == ["3 added", "1 added"]


def test_the_scheduler_makes_it_on_time(station, home, daily, monkeypatch):
    monkeypatch.delattr(raising, "start_delivery")
    daily("2 8 * * *")
    loop = scheduler._Scheduler(Current(home.workspace), lambda *_: None)
    for _ in range(4):
        loop.tick()
        station.wait(minutes=1)
    assert [f"{alert.at:%H:%M}" for alert in summaries(station)] == ["08:02"]


@pytest.mark.parametrize("value", ['"0 25 * * *"', "*/5 * * * *", "8:00", "{at: 8}", '"0 8 * * *'])
def test_a_mistake_in_the_key_stops_no_schedule(station, home, value):
    station.config()
    text = f'summary: {value}\nschedules:\n  a: {{source: shop, cron: "0 3 * * *"}}\n'
    home.workspace.schedule_file.write_text(text)
    timetable = load_timetable(home.workspace)
    assert list(timetable.schedules) == ["a"] and timetable.summary is None
    assert [error.where for error in timetable.errors] == ["line 1: summary"]
    assert "schedule run a --if-due" in plan_cron(home.workspace, CronOptions(user="root")).text
