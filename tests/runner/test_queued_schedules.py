"""Schedules that hand their runs to the workers."""

import pytest

from bylgja.runner.watchdog import watchdog_pass
from bylgja.store.store import open_store
from tests.support.ports import free_port
from tests.support.redis_server import redis_url
from tests.support.servers import PASSWORD

FAILED = {"status": "failed", "cause": "unreachable"}
HOUR = 3600


@pytest.fixture
def write(desk, site):
    """Writes the hourly schedule `s`, which is due as a test begins."""
    desk.add("a", "b", vertical="v")
    site.fallback = "ok"

    def write(keys):
        common = f"cron: 0 * * * *, timezone: UTC, ping_url: '{site.url('/ping')}'"
        (desk.home.path / "schedule.yaml").write_text(f"schedules:\n  s: {{{common}, {keys}}}\n")

    return write


def wake(desk, *flags, code=0):
    return desk.cli("schedule", "run", "s", "--if-due", *flags, code=code).output


def test_an_occurrence_is_queued_once_and_pings_when_its_last_run_ends(
    each_store, write, desk, bench, site
):
    write("vertical: v")
    assert wake(desk) + wake(desk, "--restart-lost") == ""
    assert (bench.work(1), site.paths()) == (["a"], ["/ping/start"])
    assert (bench.work(), site.paths()) == (["b"], ["/ping/start", "/ping"])
    wake(desk, "--restart-lost")
    assert (desk.entries(), [run.schedule for run in desk.runs()]) == ([], ["s", "s"])


@pytest.mark.parametrize(("keys", "tries"), [("", 4), (", retries: 1", 2), (", retries: 0", 1)])
def test_a_schedule_s_own_retries_win_and_the_ping_waits_for_them(
    write, desk, bench, site, keys, tries
):
    write(f"source: a, retry_delay: 5s{keys}")
    bench.script = [FAILED] * 9
    wake(desk)
    for _ in range(tries):
        assert site.paths() == ["/ping/start"]
        assert bench.work() == ["a"]
        bench.wait(5)
    assert (desk.entries(), site.paths()) == ([], ["/ping/start", "/ping/fail"])


def test_one_failed_source_fails_the_ping_although_the_last_succeeds(write, desk, bench, site):
    write("vertical: v, retries: 0")
    bench.script = [FAILED]
    wake(desk)
    assert (bench.work(), site.paths()) == (["a", "b"], ["/ping/start", "/ping/fail"])


def test_occurrences_that_find_the_last_one_waiting_add_no_entry_and_no_ping(
    write, desk, bench, site
):
    write("source: a")
    for _ in range(3):
        wake(desk)
        bench.wait(HOUR)
    assert (len(desk.entries()), site.paths()) == (1, ["/ping/start"])


@pytest.mark.parametrize(
    ("overlap", "statuses"), [("skip", ["skipped", "success"]), ("wait", ["success", "success"])]
)
def test_overlap_holds_for_a_run_on_a_worker(write, desk, bench, overlap, statuses):
    def outlast(_):
        bench.wait(HOUR)
        wake(desk)
        assert bench.work() == []
        return {}

    write(f"source: a, overlap: {overlap}")
    bench.script = [outlast]
    wake(desk)
    bench.work()
    assert sorted(run.status for run in desk.runs()) == statuses


def test_a_turn_that_found_other_work_waiting_is_queued_by_the_watchdog(write, desk, bench):
    def watchdog():
        watchdog_pass(desk.home.workspace, lambda _: wake(desk, "--restart-lost"))

    write("source: a")
    desk.queue("a", max_items=1)
    wake(desk)
    watchdog()
    assert bench.work() == ["a"]
    watchdog()
    assert bench.work() == ["a"]
    assert [
        (run_request.schedule, run_request.max_items) for run_request in bench.run_requests
    ] == [(None, 1), ("s", None)]


def test_disabling_a_schedule_withdraws_its_waiting_runs_but_it_can_be_run_by_hand(
    write, desk, bench, site
):
    write("source: a")
    wake(desk)
    desk.cli("schedule", "disable", "s")
    assert (bench.work(), site.paths()) == ([], ["/ping/start", "/ping/fail"])
    assert "queued" in desk.cli("schedule", "run", "s").stdout
    assert bench.work() == ["a"]


def test_with_redis_down_the_wake_fails_and_the_turn_waits_in_the_database(write, desk, bench):
    write("source: a, catch_up: false")
    desk.home.env["BYLGJA_BROKER"] = redis_url(free_port())
    said = wake(desk, code=1)
    assert "Connection refused" in said and "stay queued" in said
    assert PASSWORD not in said + (desk.home.workspace.log_dir / "+schedules.log").read_text()
    bench.wait(HOUR / 2)
    assert bench.work() == ["a"]


def test_with_postgresql_down_the_wake_fails_and_a_later_one_has_the_turn(
    on_postgres, postgres, write, desk, bench
):
    write("source: a")
    with open_store(desk.home.workspace) as store:
        assert not store.claims.marks()
    desk.home.env["BYLGJA_DB"] = on_postgres.replace(f":{postgres.port}/", f":{free_port()}/")
    said = wake(desk, code=1) + desk.cli("crawl", "--source", "a", "--queue", code=1).output
    said += desk.cli("worker", code=1).output
    assert said.count("Connection refused") >= 3 and PASSWORD not in said
    desk.home.env["BYLGJA_DB"] = on_postgres
    bench.wait(300)
    wake(desk)
    assert bench.work() == ["a"]
