"""Turns and queue entries that release 1.0.0 stored keep their meaning."""

import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.model import clock
from bylgja.queue.entries import is_running
from bylgja.queue.turns import orphaned_turns
from bylgja.store.store import open_store
from tests.releases.test_releases import old_home

__all__ = ["old_home"]


@pytest.fixture
def release():
    return "1.0.0"


@pytest.fixture
def sql(old_home, request):
    """Changes the database before it is migrated."""

    def sql(statement):
        if url := old_home.env.get("BYLGJA_DB"):
            request.getfixturevalue("postgres").sql(url, statement)
        else:
            with closing(sqlite3.connect(old_home.workspace.database)) as db, db:
                db.execute(statement)

    return sql


@pytest.mark.parametrize(("is_restart", "restarted"), [(0, ["gone"]), (1, [])])
def test_a_lost_turn_is_restarted_unless_it_had_been_already(old_home, sql, is_restart, restarted):
    sql(f"UPDATE schedule_turns SET is_restart = {is_restart}")
    workspace = old_home.workspace
    late = load_timetable(workspace).find("late")
    with open_store(workspace) as store:
        [turn] = store.queue.local_entries("late")
        assert turn.is_turn and turn.run_request.schedule == "late"
        with store.locks.acquire("schedule:late:0", "its process"):
            assert orphaned_turns(workspace, store, late) == []
        assert [each.source for each in orphaned_turns(workspace, store, late)] == restarted
        assert len(store.queue.local_entries("late")) == len(restarted)


def test_an_entry_that_a_worker_had_taken_still_follows_that_worker_s_lock(old_home, sql):
    sql(f"UPDATE queue_entries SET taken_at = '{clock.iso(clock.now())}', worker = 'w'")
    with open_store(old_home.workspace) as store:
        [entry] = store.queue.entries()
        assert (entry.batch.id, entry.retry_policy.retries) == ("batch-blog", 3)
        assert not is_running(store, entry)
        with store.locks.acquire("queue:blog", "w"):
            assert is_running(store, entry)
        store.queue.update(replace(entry, failures=1))
        assert store.queue.entries() == [replace(entry, failures=1)]
