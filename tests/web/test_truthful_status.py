"""The dashboard shows a failure, a skip and a wait as what they are."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.model import clock
from bylgja.model.runs import Run, RunRequest
from bylgja.queue.turns import add_local_entries
from bylgja.store.store import open_store
from tests.web.clients import text_of

RUN_NOW = "//form[contains(@action, 'prices/run')]"


def store_run(home, source="shop", **changes):
    run = Run.begin(RunRequest(source, schedule="prices"), None)
    run = replace(run, **{"status": "success", "finished_at": clock.now()} | changes)
    with open_store(home.workspace) as store:
        store.runs.save(run)
    return run


def prices_row(dashboard):
    [row] = dashboard.open("/schedules").xpath("//tr[.//span[@class='name']='prices']")
    return " ".join(row.text_content().split())


@pytest.fixture
def two_sources(api, home, site):
    home.config("other", {"sources": [{"url": site.url("/p/1")}], "fields": {"title": "h1"}})
    api("PATCH /schedules/prices", {"source": ["other", "shop"]})


def test_a_schedule_shows_its_worst_source_until_that_recovers(
    each_store, two_sources, api, dashboard, home
):
    store_run(home, "other", status="failed", detail="Nobody answers.")
    for _ in range(60):
        newest = store_run(home)
    store_run(home, "other", status="skipped")
    shown = api("GET /schedules/prices")
    assert (shown["lastStatus"], shown["lastRunAt"]) == ("failed", clock.iso(newest.started_at))
    assert "Nobody answers." in prices_row(dashboard) and "success" not in prices_row(dashboard)
    store_run(home, "other")
    assert api("GET /schedules/prices")["lastStatus"] == "success"


def test_run_now_on_a_locked_source_says_that_it_was_skipped_and_why(
    each_store, api, dashboard, home
):
    with open_store(home.workspace) as store, store.locks.acquire("shop", "process 77"):
        page = dashboard.submit("/schedules", form=RUN_NOW)
    assert "prices was skipped. shop is being crawled by process 77" in text_of(page)
    assert "skipped shop, just now: The source is being crawled" in prices_row(dashboard)
    assert [each["source"] for each in api("GET /schedules/prices")["skipped"]] == ["shop"]
    store_run(home)
    assert "skipped" not in prices_row(dashboard)


def test_a_successful_run_that_leaves_its_source_failing_has_a_red_bar_for_good(dashboard, home):
    def bars():
        return dashboard.open("/").xpath("//svg/a/@class")

    runs = [store_run(home, records_updated=count) for count in (100, 100, 10, 10, 10, 10)]
    assert bars() == ["success"] * 2 + ["failing"] * 4
    page = text_of(dashboard.open(f"/runs/{runs[2].run_id}"))
    assert "left the source failing. It found 10 items" in page
    store_run(home, records_updated=100)
    assert bars() == ["success"] * 2 + ["failing"] * 4 + ["success"]


def test_a_long_cause_is_shown_in_full(dashboard, home):
    detail = f"{'It went wrong. ' * 40}The end."
    store_run(home, status="failed", cause="unreachable", detail=detail)
    [folded] = dashboard.open("/").xpath("//details")
    assert detail in folded.text_content()
    assert len(folded.find("summary").text_content()) < 250


def test_a_next_step_that_runs_python_with_sudo_is_shown_as_a_command(dashboard):
    commands = dashboard.open("/").xpath("//p[strong='Cron.']/code/text()")
    assert [(each.split()[0], each.split()[-1]) for each in commands] == [("sudo", "install-cron")]


def add_entry(home, store, lock, is_claimed):
    schedule = load_timetable(home.workspace).find("prices")
    return add_local_entries(home.workspace, store, schedule, ["shop"], lock, is_claimed=is_claimed)


def test_a_run_that_waits_for_its_retry_says_when(app, api, dashboard, home, monkeypatch):
    monkeypatch.setattr(app.config["TRIGGERS"], "running", lambda: {"prices"})
    due_at = clock.now() + timedelta(minutes=3)
    run = store_run(home, status="failed")
    with open_store(home.workspace) as store, store.locks.acquire("owner", "process 77"):
        [entry] = add_entry(home, store, "owner", is_claimed=False)
        store.queue.update(replace(entry, failures=1, due_at=due_at))
        row = prices_row(dashboard)
        assert "retrying at" in row and f"{due_at:%H:%M} UTC" in row and "running" not in row
        assert api("GET /schedules/prices")["retryAt"] == clock.iso(due_at)
        for path in ("/", f"/runs/{run.run_id}"):
            assert "retrying at" in text_of(dashboard.open(path))
    assert "retrying" not in prices_row(dashboard)  # its process has died


def test_a_turn_waits_for_a_slot_and_then_runs(api, dashboard, home):
    store_run(home)
    with open_store(home.workspace) as store, store.locks.acquire("owner", "process 77"):
        [turn] = add_entry(home, store, None, is_claimed=True)
        assert "waiting for a slot" in prices_row(dashboard)
        assert "waiting for a slot" in text_of(dashboard.open("/"))
        assert api("GET /schedules/prices")["waiting"] == ["shop"]
        store.queue.update(replace(turn, lock="owner", taken_at=clock.now()))
        assert "running" in prices_row(dashboard) and "waiting" not in prices_row(dashboard)
