"""Local retries and restarts are stored, so they outlast the process that began them."""

import pytest

from bylgja.queue.entries import list_entries
from bylgja.runner.schedules import run_now
from bylgja.store.store import open_store

DAILY = "source: shop, cron: 0 9 * * *"


class PowerCut(BaseException):
    pass


def cut_the_power(*_):
    raise PowerCut


def pending(box):
    with open_store(box.workspace) as store:
        return store.queue.local_entries("s")


def test_no_process_stays_for_a_distant_retry_and_it_still_starts_on_time(each_store, box):
    box.install(f"{DAILY}, retries: 1, retry_delay: 601s")
    box.script = ["failed"]
    [result] = box.at("09:00").wake()
    [entry] = pending(box)
    assert (result.exit_code, result.pending, box.now.minute) == (1, ("shop",), 0)
    assert (entry.due_at.strftime("%H:%M"), entry.failures, entry.lock) == ("09:10", 1, None)
    assert list_entries(box.workspace) == []
    box.at("09:03").watchdog()
    assert box.now.minute == 3
    box.at("09:09:58").watchdog()
    assert (box.starts("%M:%S"), pending(box)) == (["00:00", "10:01"], [])


def test_the_watchdog_starts_a_retry_whose_process_died_once_it_is_due(each_store, box):
    box.install(f"{DAILY}, retries: 1, retry_delay: 4m")
    box.script, box.shutdown.pause = ["failed"] * 9, cut_the_power
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    for time in ("09:05", "09:10", "09:15", "09:20"):
        box.at(time).watchdog()
    assert (box.starts(), pending(box)) == (["09:00", "09:05"], [])


def test_the_next_occurrence_replaces_a_lost_turn(box):
    box.install("source: shop, cron: 0 * * * *")
    box.script = [cut_the_power]
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    box.at("10:00").wake()
    box.at("10:05").watchdog()
    assert (box.starts(), pending(box)) == (["09:00", "10:00"], [])
    assert "the next occurrence came first" in box.log("shop")


def test_a_lost_turn_and_the_one_skipped_for_it_give_one_restart(box):
    box.install("source: shop, cron: 0 * * * *")
    box.script = [lambda: (box.at("10:00").wake(), cut_the_power())]
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    for time in ("10:05", "10:10"):
        box.at(time).watchdog()
    assert (box.starts(), pending(box)) == (["09:00", "10:05"], [])


def test_a_restart_uses_the_schedule_s_present_options(box):
    box.install(DAILY)
    box.script = [cut_the_power]
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    box.install(f"{DAILY}, max_items: 3")
    box.at("09:05").watchdog()
    assert [run_request.max_items for _, run_request in box.started] == [None, 3]


def test_a_run_by_hand_is_retried_but_not_restarted(box):
    box.install(f"{DAILY}, retries: 2")
    box.script = ["failed", cut_the_power]
    with pytest.raises(PowerCut):
        run_now(box.workspace, "s", box.shutdown)
    box.at("08:05").watchdog()
    assert (box.starts(), pending(box)) == (["08:00", "08:01"], [])
