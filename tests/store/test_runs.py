import json
from dataclasses import replace

from bylgja.model import clock
from bylgja.model.runs import RunError
from tests.store.making import add, day, remove, run


def test_a_run_comes_back_as_it_was_last_saved(store):
    started = run(status="running")
    store.runs.save(started)
    assert store.runs.running() == [started]
    ended = replace(
        started,
        status="partial",
        finished_at=day(2),
        complete=True,
        coverage={"title": 0.5},
        errors=(RunError(None, "timeout", "slow \ud800"),),
        warnings=("careful",),
        uniform_fields=("brand",),
    )
    store.runs.save(ended)
    assert (store.runs.get(started.run_id), store.runs.running()) == (ended, [])


def test_recent_runs_are_newest_first_and_can_be_narrowed(store):
    old, new, other = run(at=day(1), schedule="daily"), run(at=day(3)), run("jobs", at=day(2))
    for each in (old, other, new):
        store.runs.save(each)
    assert store.runs.recent() == [new, other, old]
    assert store.runs.recent("shop", limit=1) == [new]
    assert store.runs.recent(schedule="daily") == [old]
    assert store.runs.recent(since=day(2)) == [new, other]


def test_pruning_keeps_the_last_run_and_the_last_success(store):
    runs = [run(at=day(1)), run(at=day(2)), *(run(at=day(n), status="failed") for n in (3, 4))]
    for each in runs:
        store.runs.save(each)
    assert store.runs.prune(day(100)) == 2
    assert store.runs.recent() == [runs[3], runs[1]]


def test_one_run_is_shown_by_the_start_of_its_id(store, cli):
    errors = (RunError("https://shop.example/1", "blocked", "403 \x1b[2J"),)
    store.runs.save(
        run(run_id="abc1", errors=errors, error_count=9, warnings=("twins",), next_step="Wait")
    )
    store.runs.save(run(run_id="abd2"))
    shown = cli("runs", "ABC").stdout
    for part in ("twins", "Wait", "9, the first 1", "https://shop.example/1  403 \\x1b[2J"):
        assert part in shown
    assert json.loads(cli("runs", "abd", "--json").stdout)["run_id"] == "abd2"
    assert "abc1, abd2" in cli("runs", "ab", code=2).stderr
    assert "No run's id" in cli("runs", "f", code=2).stderr


def test_a_running_row_whose_lock_is_free_is_listed_as_crashed(store, cli):
    store.runs.save(run("dead", status="running"))
    store.runs.save(run("alive", at=day(2), status="running"))
    with store.locks.acquire("alive", "a test"):
        runs = json.loads(cli("runs", "--json").stdout)
    assert [(r["status"], r["stopped_by"]) for r in runs] == [
        ("running", None),
        ("failed", "crash"),
    ]
    assert "alive" not in cli("runs", "--source", "dead").stdout


def test_stats_count_records_and_measure_change_after_the_first_run(store, cli, home):
    home.config("unseen", {"vertical": "jobs"})
    add(store, {"a": {"title": "A", "price": 1}, "b": {"title": "B", "price": None}, "c": {}})
    remove(store, "c")
    store.runs.save(run(at=day(1), records_added=10))
    assert json.loads(cli("stats", "--json").stdout)[0]["change_rate"] is None
    store.runs.save(run(at=day(2), records_updated=9, records_changed=1, records_removed=1))
    store.runs.save(run(at=day(3), records_updated=1, records_changed=1, max_items=1))
    store.runs.save(run(at=day(4), status="failed"))
    shop, unseen = json.loads(cli("stats", "--json").stdout)
    assert shop.pop("last_run")["status"] == "failed"
    assert shop == {
        "source": "shop",
        "vertical": "retail",
        "records": 2,
        "removed": 1,
        "coverage": {"title": 1.0, "price": 0.5},
        "last_success_at": clock.iso(run(at=day(3)).finished_at),
        "change_rate": 0.2,
        "suggested_interval": None,
    }
    assert (unseen["vertical"], unseen["records"], unseen["last_run"]) == ("jobs", 0, None)
    assert "50%" in cli("stats", "--source", "shop").stdout
