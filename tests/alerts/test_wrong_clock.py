"""A clock that was a year ahead, and has since been corrected."""

from contextlib import contextmanager
from dataclasses import replace
from datetime import timedelta

import pytest

from bylgja.model.runs import RunRequest
from bylgja.model.schedules import Batch, QueueEntry, RetryPolicy
from bylgja.queue.entries import finished_run
from bylgja.store.store import open_store
from tests.health.support import bad, good


@contextmanager
def clock_off(station, days=365):
    station.wait(days=days)
    yield
    station.wait(days=-days)


def entry_at(moment, **others):
    keys = {"priority": "normal", "org": None, "queued_at": moment, "due_at": moment} | others
    return QueueEntry(
        run_request=RunRequest("shop"),
        batch=Batch("batch", None, False),
        retry_policy=RetryPolicy(1, 600),
        **keys,
    )


def test_a_success_in_the_future_hides_no_later_failure(each_store, station, home):
    station.config()
    with clock_off(station):
        station.invoke(good())
    station.invoke(bad())
    assert (station.health().state, station.kinds()) == ("failing", ["trouble"])
    assert [run["status"] for run in home.json("runs")] == ["failed", "success"]


def test_a_failure_in_the_future_counts_towards_the_alert_and_is_cleared(station):
    station.config(health={"alert_after": 2})
    with clock_off(station):
        station.invoke(bad())
    station.invoke(bad())
    station.wait(hours=25)
    station.invoke(bad())
    assert "for 1d" in station.alerts()[-1].message.body
    station.invoke(good())
    assert station.kinds() == ["trouble", "reminder", "recovery"]


@pytest.mark.parametrize("days", [365, -365])
def test_a_run_is_compared_with_those_before_it_whatever_their_dates(station, days):
    station.config()
    with clock_off(station, days):
        station.store(good(), good())
    station.store(good(10))
    assert station.health().cause == "few_items"


def test_a_run_in_the_future_starts_no_window_and_serves_no_turn(station, home):
    [earlier] = station.store(good(complete=True))
    with clock_off(station):
        station.store(good(complete=True))
    with open_store(home.workspace) as store:
        assert store.runs.last_whole_success("shop") == earlier
        entry = entry_at(station.now, taken_at=station.now)
        assert finished_run(store, entry) is None
        [own] = station.store(good())
        assert finished_run(store, entry) == own


def test_a_run_that_was_queued_or_put_off_in_the_future_is_due(station, home):
    now, year = station.now, timedelta(days=365)
    retry = entry_at(now, due_at=now + timedelta(seconds=600), failures=1)
    with open_store(home.workspace) as store:
        for entry in (entry_at(now + year), replace(retry, due_at=now + year), retry):
            store.queue.add(entry)
        assert [each.due_at <= now for each in store.queue.entries()] == [True, True, False]


def test_a_wrongly_dated_run_is_pruned_with_its_neighbours(station, home):
    with clock_off(station):
        station.store(good())
    station.store(good())
    station.wait(days=100)
    kept = station.store(good())
    with clock_off(station, -3650):
        kept += station.store(good())
    kept += station.store(good())
    with open_store(home.workspace) as store:
        assert store.runs.prune(station.now - timedelta(days=90)) == 2
        assert store.runs.recent() == kept[::-1]
