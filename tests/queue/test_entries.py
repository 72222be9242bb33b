"""What is queued, in which order it starts, and what follows a run."""

import json
from dataclasses import replace

import pytest

from bylgja.health.report import health, system_health
from bylgja.model.runs import RunRequest
from bylgja.queue.broker import Broker
from bylgja.runner.queue_work import run_next
from bylgja.store.store import open_store

FAILED = {"status": "failed", "cause": "unreachable"}


def die(_):
    raise SystemExit


def test_another_org_s_run_starts_next_although_fifty_wait(each_store, desk, bench):
    desk.queue(*desk.add(*(f"big{n}" for n in range(53)), org="big"))
    assert bench.work(3) == ["big0", "big1", "big2"]
    desk.queue(*desk.add("small0", "small1", org="small"), *desk.add("nobody"))
    assert bench.work(6) == ["small0", "nobody", "big3", "small1", "big4", "big5"]


def test_priority_comes_before_turns_and_age(desk, bench):
    desk.add("low", schedule={"cron": "0 6 * * *", "priority": "low"})
    desk.queue("low", *desk.add("normal", org="other"))
    desk.queue(*desk.add("high0", "high1"), priority="high")
    assert bench.work() == ["high0", "high1", "normal", "low"]


def test_a_waiting_source_gets_no_second_entry_but_the_higher_priority(each_store, desk, bench):
    desk.queue(*desk.add("a", "b"))
    [again] = json.loads(desk.cli("crawl", "--source", "b", "--queue", "--json").stdout)
    assert (again["source"], again["already_queued"]) == ("b", True)
    desk.queue("b", priority="high")
    assert bench.work() == ["b", "a"]


def test_the_worker_gets_the_whole_request_of_a_library_run(each_store, desk, bench):
    how = {"mode": "incremental", "max_items": 7, "timeout_seconds": 5, "accept": True}
    how |= {"tags": ("é'?", "domain:shop.example"), "is_workflow": True, "max_age_days": 1.5}
    desk.queue(*desk.add("a"), **how)
    bench.work()
    assert bench.run_requests == [RunRequest("a", **how)]


def test_a_failed_run_is_retried_three_times_a_minute_apart(each_store, desk, bench):
    bench.script = [FAILED] * 9
    desk.queue(*desk.add("a"))
    for _ in range(4):
        assert bench.work() == ["a"]
        bench.wait(59)
        assert bench.work() == []
        bench.wait(1)
    assert (bench.work(), desk.entries()) == ([], [])


@pytest.mark.parametrize("end", [{"status": "partial"}, {"status": "failed", "cause": "config"}])
def test_a_partial_run_and_a_broken_config_are_not_retried(desk, bench, end):
    bench.script = [end]
    desk.queue(*desk.add("a"))
    assert (bench.work(), desk.entries()) == (["a"], [])


def test_a_source_that_another_crawl_holds_waits_and_lets_others_by(each_store, desk, bench):
    desk.queue(*desk.add("a", "b"))
    with open_store(desk.home.workspace) as store, store.locks.acquire("a", "a manual run"):
        assert bench.work() == ["b"]
    assert bench.work() == ["a"]


def test_a_source_queued_during_its_own_failed_run_waits_only_once(desk, bench):
    bench.script = [lambda _: desk.queue("a") and FAILED]
    desk.queue(*desk.add("a"))
    bench.work(1)
    assert [entry.failures for entry in desk.entries()] == [0]


def test_a_run_that_takes_down_every_worker_is_given_up_with_a_trace(desk, bench):
    bench.script = [die] * 9
    desk.queue(*desk.add("a"))
    for _ in range(4):
        with pytest.raises(SystemExit):
            bench.work()
        assert not desk.queue("a")[0].is_new
    assert (bench.work(), desk.entries()) == ([], [])
    assert "was lost 4 times" in (desk.home.workspace.log_dir / "a.log").read_text()


def test_a_worker_s_own_fault_is_a_failed_run_and_does_not_use_up_the_entry(desk, redis):
    desk.queue(*desk.add("a"))
    desk.home.env["BYLGJA_PARALLEL"] = "many"
    for _ in range(5):
        run_next(desk.home.workspace, "w")
    [run], [entry] = desk.runs(), desk.entries()
    assert run.status == "failed" and "worker w " in run.detail and "BYLGJA_PARALLEL" in run.detail
    assert (entry.failures, entry.losses) == (1, 0)


def test_a_run_that_ended_just_before_its_worker_died_is_not_repeated(desk, bench):
    def finish_and_die(run):
        with open_store(desk.home.workspace) as store:
            ended = replace(run, status="success", started_at=bench.now, finished_at=bench.now)
            store.runs.save(ended)
        raise SystemExit

    bench.script = [finish_and_die]
    desk.queue(*desk.add("a"))
    with pytest.raises(SystemExit):
        bench.work()
    assert (bench.work(), desk.entries(), len(desk.runs())) == ([], [], 1)


def test_health_shows_work_that_no_worker_takes(each_store, desk, bench):
    workspace = desk.home.workspace

    def states():
        [queue] = [check for check in system_health(workspace) if check.check == "queue"]
        return health(workspace)[0].state, queue.state

    desk.add("a")
    assert states() == ("never_run", "warning")
    assert "No worker is running" in desk.cli("crawl", "--source", "a", "--queue").stderr
    assert states() == ("never_run", "failing")
    Broker.of(workspace).announce("busy elsewhere")
    assert states() == ("never_run", "ok")
    bench.wait(21 * 60)
    assert states() == ("overdue", "failing")
    assert "no worker has taken it" in desk.cli("health", code=1).output
    bench.work()
    assert states() == ("ok", "ok")


def test_clearing_the_queue_leaves_what_is_running(desk, bench):
    def clear(_):
        assert desk.cli("worker", "--clear").stdout == "Removed 1 waiting run.\n"
        [entry] = json.loads(desk.cli("worker", "--list", "--json").stdout)
        assert (entry["source"], entry["status"], entry["worker"]) == ("a", "taken", "w")
        return {}

    bench.script = [clear]
    desk.queue(*desk.add("a", "b"))
    assert bench.work() == ["a"]
    assert desk.cli("worker", "--list").stdout == "The queue is empty.\n"
