import subprocess
import sys
from datetime import timedelta

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.runner.watchdog_steps import start_due
from bylgja.schedule.edits import set_enabled
from bylgja.schedule.idle import WATCHDOG, inputs_digest, is_cached_idle, is_idle, watchdog_seen_at
from bylgja.schedule.state import Current
from bylgja.schedule.status import statuses_of
from bylgja.store.store import open_store
from tests.support.site import Reply

DAILY = "source: shop, cron: 0 9 * * *"


class PowerCut(BaseException):
    pass


def is_watchdog_idle(workspace):
    return is_cached_idle(workspace, WATCHDOG, inputs_digest(workspace))


def cut_the_power():
    raise PowerCut


def test_a_doubled_line_the_watchdog_and_the_scheduler_start_an_occurrence_once(box):
    box.install(DAILY)
    box.at("09:00:01")
    seen_by_scheduler = []
    start_due(Current(box.workspace), seen_by_scheduler.append)
    box.wake()
    box.wake()
    box.watchdog()
    box.wake(*seen_by_scheduler, restart_lost=True)
    assert box.starts() == ["09:00"]
    assert len(box.runs()) == 1


@pytest.mark.parametrize(("day", "expected"), [("2027-03-28", "01:00"), ("2027-10-31", "00:30")])
def test_half_past_two_runs_once_when_the_clock_changes(box, day, expected):
    box.at(f"{day}T00:00Z").install("source: shop, cron: 30 2 * * *, timezone: Europe/Berlin")
    for _ in range(16):
        box.now += timedelta(minutes=15)
        box.wake()
        box.watchdog()
    assert box.starts() == [expected]


def test_three_days_down_gives_one_run_and_a_line_in_the_log(box):
    box.install(DAILY)
    box.wake()
    box.at("2027-01-07T14:00Z").watchdog()
    box.at("14:05").watchdog()
    assert box.starts() == ["14:00"]
    assert "2027-01-04T09:00" in box.log("shop")


def test_without_catch_up_an_old_miss_is_one_skipped_run(box):
    box.install(f"{DAILY}, catch_up: false")
    box.at("2027-01-06T09:21Z").watchdog()
    box.at("09:26").watchdog()
    assert [run.status for run in box.runs()] == ["skipped"]
    box.at("2027-01-07T09:19Z").watchdog()
    assert box.starts() == ["09:19"]


@pytest.mark.parametrize(("time", "starts"), [("09:19", ["09:19"]), ("09:21", [])])
def test_with_no_watermark_a_wake_looks_back_twenty_minutes(box, time, starts):
    box.write(f"schedules:\n  s: {{{DAILY}}}")
    box.at(time).wake()
    assert box.starts() == starts
    assert len(box.runs()) == len(starts)


def test_a_failed_run_stops_neither_the_next_nor_is_it_repeated(box):
    box.install(DAILY)
    box.script = ["failed"]
    assert box.at("09:00").wake()[0].exit_code == 1
    box.at("09:05").watchdog()
    box.at("2027-01-05T09:00Z").wake()
    assert [run.status for run in box.runs()] == ["failed", "success"]


def test_a_new_timing_counts_from_the_edit_though_it_is_noticed_later(box):
    box.install(DAILY)
    box.wake()
    box.at("08:31").write("schedules:\n  s: {source: shop, cron: 30 8 * * *}")
    box.at("08:32").watchdog()
    assert box.starts() == []
    box.at("08:33").write("schedules:\n  s: {source: shop, cron: 34 8 * * *}")
    box.at("08:35").watchdog()
    assert box.starts() == ["08:35"]


def test_no_run_is_made_up_for_the_time_that_a_schedule_was_off(box):
    box.install(DAILY)
    set_enabled(box.workspace, "s", False)
    box.at("09:00").wake()
    set_enabled(box.at("09:02").workspace, "s", True)
    box.at("09:05").watchdog()
    assert box.starts() == []
    box.at("2027-01-05T09:00Z").wake()
    assert box.starts() == ["09:00"]


def test_a_watermark_left_by_a_wrong_clock_does_not_silence_a_schedule(box):
    box.at("2031-01-01T00:00Z").install(DAILY)
    box.wake()
    box.at("2027-01-04T09:00Z").wake()
    assert box.starts() == ["09:00"]


def test_a_clock_that_is_set_back_repeats_no_occurrence_and_says_so(box):
    box.install(DAILY)
    box.at("09:00").wake()
    box.at("08:30").watchdog()

    [listed] = box.home.json("schedule", "list")
    assert listed["next_runs"] == ["2027-01-05T09:00:00Z"]
    assert "set back" in listed["warnings"][0]
    assert "set back" in box.log("+schedules")
    box.at("09:00").wake()
    assert box.starts() == ["09:00"]


def test_a_turn_that_an_edit_closes_leaves_a_line_in_the_log(box):
    box.install(DAILY)
    with open_store(box.workspace) as store, store.locks.acquire("shop", "by hand"):
        box.at("09:00").wake()
    set_enabled(box.workspace, "s", False)
    assert "had not run" in box.log("shop")


def test_the_line_of_a_loop_is_idle_only_while_the_loop_lives(box):
    box.install("source: shop, every: 5s")
    idle = []

    def look():
        idle.append(is_idle(box.workspace, "s"))
        box.shutdown.is_requested = True

    box.script = [look]
    box.wake()
    assert [*idle, is_idle(box.workspace, "s")] == [True, False]


def test_a_turn_lost_to_a_manual_run_starts_when_that_ends(box):
    box.install(DAILY)
    with open_store(box.workspace) as store, store.locks.acquire("shop", "by hand"):
        box.at("09:00").wake()
        box.at("09:05").watchdog()
    box.at("09:10").watchdog()
    box.at("09:15").watchdog()
    assert box.starts() == ["09:10"]


def test_after_a_crash_only_the_sources_that_had_not_ended_start_once_more(box):
    box.install("vertical: dmc, cron: 0 9 * * *")
    box.script = ["success", cut_the_power, cut_the_power]
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    with pytest.raises(PowerCut):
        box.at("09:05").watchdog()
    box.at("09:10").watchdog()
    assert [run_request.source for _, run_request in box.started] == ["a", "b", "b"]
    assert "not started again" in box.log("b")


def test_a_turn_that_overlaps_its_own_schedule_is_skipped_for_good(box):
    box.install("source: shop, cron: 0 * * * *")
    box.script = [lambda: (box.at("10:00").wake(), box.at("10:05").watchdog())]
    box.at("09:00").wake()
    box.at("10:10").watchdog()
    assert [run.status for run in box.runs()] == ["success", "skipped"]


def test_at_most_one_run_waits(box):
    box.install("source: shop, cron: 0 * * * *, overlap: wait")
    box.script = [lambda: (box.at("10:00").wake(), box.at("11:00").wake(), box.at("11:30"))]
    box.at("09:00").wake()
    assert box.starts() == ["09:00", "11:30"]
    assert sorted(run.status for run in box.runs()) == ["skipped", "success", "success"]


def test_every_five_seconds_counts_from_each_start_and_never_overlaps(box):
    box.install("source: shop, every: 5s")

    def second_wake():
        assert box.wake() == []
        return 2

    def last():
        set_enabled(box.workspace, "s", False)

    box.script = [2, 8, second_wake, last]
    box.wake()
    assert box.starts("%S") == ["05", "10", "18", "23"]


@pytest.mark.parametrize(
    ("every", "starts"), [("2m", ["02:01", "04:01", "06:01"]), ("150s", ["02:31", "05:01"])]
)
def test_longer_intervals_keep_time_though_cron_wakes_unevenly(box, every, starts):
    box.at("08:00:01.500").install(f"source: shop, every: {every}")
    for minute in range(1, 7):
        box.at(f"08:0{minute}:01.{900 if minute % 4 else 100}").wake()
    assert box.starts("%M:%S") == starts


def test_the_options_reach_the_run_request(box):
    options = "incremental: yes, max_age_days: 2, max_items: 7, timeout: 5m, priority: high"
    box.install(f"{DAILY}, {options}")
    box.at("09:00").wake()
    [(_, run_request)] = box.started
    assert (run_request.mode, run_request.max_age_days, run_request.max_items) == (
        "incremental",
        2,
        7,
    )
    assert (run_request.timeout_seconds, run_request.priority, run_request.schedule) == (
        300,
        "high",
        "s",
    )


def test_jitter_delays_and_only_failed_sources_are_retried(box, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda _, most: most)
    box.install("vertical: dmc, cron: 0 9 * * *, jitter: 5s, retries: 2, retry_delay: 10s")
    box.script = ["success", "failed", "failed", "success"]
    [outcome] = box.at("09:00").wake()
    assert box.starts("%S") == ["05", "05", "15", "25"]
    assert outcome.exit_code == 0


def test_the_monitor_hears_of_start_success_and_failure(box, site):
    box.home.env["PING"] = site.url("/SECRET?x=1")
    site.fallback = Reply("", 500)
    box.install(f"{DAILY}, ping_url: '${{PING}}'")
    box.script = ["success", "failed"]
    assert box.at("09:00").wake()[0].exit_code == 0
    box.at("2027-01-05T09:00Z").wake()
    assert site.paths() == [f"/SECRET{end}?x=1" for end in ("/start", "", "/start", "/fail")]
    assert "HTTP 500" in box.log("+schedules")
    assert "SECRET" not in box.log("+schedules")


def test_a_broken_schedule_is_told_once_a_day_and_catches_up_when_fixed(box):
    box.install(DAILY)
    box.write(f"schedules:\n  s: {{{DAILY}, evry: 1}}\n  t: {{source: a, cron: 0 9 * * *}}")
    assert len(box.at("09:00").watchdog()) == 1
    assert box.at("09:05").watchdog() == []
    assert "evry" in box.cli("schedule", "run", "s", "--if-due", code=2).stderr
    assert box.cli("schedule", "run", "t", "--if-due").output == ""
    box.at("11:00").write(f"schedules:\n  s: {{{DAILY}}}")
    box.watchdog()
    assert [run_request.source for _, run_request in box.started] == ["a", "shop"]


def test_a_scheduled_run_prints_nothing_unless_it_fails(box):
    box.install(DAILY)
    box.script = ["success", "failed"]
    assert box.at("09:00").cli("schedule", "run", "s", "--if-due").output == ""
    failure = box.at("2027-01-05T09:00Z").cli("schedule", "run", "s", "--if-due", code=1)
    assert "did not succeed" in failure.stderr


def test_the_line_of_a_removed_schedule_is_silent_but_an_unknown_name_is_not(box):
    box.install(DAILY)
    box.cli("schedule", "remove", "s")
    assert box.cli("schedule", "run", "s", "--if-due").output == ""
    assert "no schedule 'x'" in box.cli("schedule", "run", "x", "--if-due", code=2).stderr


def test_the_idle_cache_ends_with_the_occurrence_an_edit_or_damage(box):
    box.install(DAILY)
    box.watchdog()
    assert is_idle(box.at("08:59:59").workspace, "s") and is_watchdog_idle(box.workspace)
    assert not is_idle(box.at("09:00").workspace, "s") and not is_watchdog_idle(box.workspace)
    box.at("08:30").home.config("new", {})
    assert not is_idle(box.workspace, "s")
    box.watchdog()
    assert watchdog_seen_at(box.workspace) == box.now
    for file in (box.workspace.data_dir / "wakes").iterdir():
        file.write_text("[1")
    assert not is_idle(box.workspace, "s")


def test_the_watchdog_prunes_old_runs(box):
    with open_store(box.workspace) as store:
        for name in ("old", "new"):
            store.runs.save(Run(name, "shop", "full", box.now, status="success"))
            box.now += timedelta(days=100)
    box.watchdog()
    assert [run.run_id for run in box.runs()] == ["new"]


def test_a_standing_has_the_overdue_occurrence_and_the_next_run_of_each_source(box):
    box.install("vertical: dmc, cron: 0 9 * * *")
    schedules = load_timetable(box.workspace).schedules.values()
    assert statuses_of(box.at("09:19").workspace, schedules)[0].overdue_since is None
    [late] = statuses_of(box.at("09:21").workspace, schedules)
    assert (late.overdue_since, late.interval_seconds) == (box.at("09:00").now, 86400)
    assert (late.sources, late.next_runs) == (("a", "b"), (clock.parse_time("2027-01-05T09:00"),))


def test_a_wake_with_nothing_due_imports_no_slow_library(home):
    home.config("shop", {"schedule": {"cron": "0 0 29 2 *", "enabled": True}})
    home.run("schedule", "run", "--if-due")
    for name in (["shop"], []):
        words = ["-X", "importtime", "-m", "bylgja", "--home", home.path, "schedule", "run", *name]
        result = subprocess.run(
            [sys.executable, *words, "--if-due"], capture_output=True, text=True, check=True
        )
        imported = {line.rpartition("|")[2].strip() for line in result.stderr.split("\n")}
        assert "click" in imported
        assert not imported & {"jsonschema", "croniter", "ruamel", "crontab", "requests", "lxml"}


def test_respelling_a_schedule_loses_no_occurrence(box):
    box.install("source: shop, timezone: UTC, cron: '0 9 * * 1'")

    box.at("12:00").write("schedules:\n  s: {source: shop, timezone: UTC, cron: '0 9 * * mon'}\n")
    box.wake()

    assert box.starts() == ["12:00"]


def test_the_line_of_a_broken_schedule_speaks_once_a_day(box):
    box.install(DAILY)
    box.write("schedules:\n  s: {source: shop, cron: 'soon'}\n")

    for time, code in (("09:00", 2), ("09:15", 0), ("2027-01-05T09:15Z", 2)):
        assert bool(box.at(time).cli("schedule", "run", "s", "--if-due", code=code).output) == bool(
            code
        )


def test_a_skipped_turn_pings_no_success(box, site):
    site.fallback = "OK"
    box.install(f"{DAILY}, ping_url: '{site.url('/ping')}'")

    with open_store(box.workspace) as store, store.locks.acquire("shop", "a manual run"):
        box.at("09:00").wake()

    assert site.paths() == ["/ping/start"]
