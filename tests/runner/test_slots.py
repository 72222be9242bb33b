"""One limit for all invocations: the slots, and the line of turns that wait for them."""

import os
import random
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from pathlib import Path

import pytest

from bylgja.cli.main import home_of_wake
from bylgja.config.schedule.loader import load_timetable
from bylgja.crawl.slots import take_slot
from bylgja.model import clock
from bylgja.runner import slot_work
from bylgja.runner.watchdog import watchdog_pass
from bylgja.schedule.state import Current, start_counting
from bylgja.store.sqlite.connection import SqliteDatabase
from bylgja.store.store import open_store
from tests.support.home import wait_until

NINE = "cron: 0 9 * * *"


class PowerCut(BaseException):
    pass


def cut_the_power(*_):
    raise PowerCut


def install(box, slots=1, **schedules):
    """A schedule that names no target gets a source of its own name."""
    box.home.env["BYLGJA_MAX_RUNS"] = str(slots)
    lines = []
    for name, keys in schedules.items():
        if "vertical" not in keys and "source" not in keys:
            keys = f"source: {name}, {keys}"
            if not (box.home.path / "configs" / f"{name}.json").exists():
                add_source(box, name)
        lines.append(f"  {name}: {{{keys}}}\n")
    box.write(f"schedules:\n{''.join(lines)}")
    with open_store(box.workspace) as store:
        for schedule in load_timetable(box.workspace).schedules.values():
            start_counting(box.workspace, store, schedule)


def add_source(box, name, **keys):
    config = {"sources": [{"url": "http://127.0.0.1/"}], "fields": {"title": {"selector": "h1"}}}
    box.home.config(name, config | keys)


def order(box):
    return [run_request.source for _, run_request in box.started]


def entries(workspace):
    with open_store(workspace) as store:
        return store.queue.local_entries()


@contextmanager
def all_taken(workspace, kind="slot"):
    with open_store(workspace) as store, ExitStack() as held:
        assert take_slot(store, kind, 1, held)
        yield


def test_wakes_without_a_slot_leave_and_the_holder_runs_them_by_priority_and_org(each_store, box):
    for name, org in {"x1": "x", "x2": "x", "x3": "x", "y1": "y"}.items():
        add_source(box, name, org=org)
    waiting = {"low": f"{NINE}, priority: low", "x2": NINE, "x3": NINE, "y1": NINE}
    waiting["high"] = f"{NINE}, priority: high"
    install(box, x1=NINE, **waiting)

    def others_wake():
        for name in waiting:
            assert box.cli("schedule", "run", name, "--if-due").output == ""
        assert order(box) == ["x1"]
        table = box.cli("schedule", "list").stdout.split("\n\n")[1]
        listed.extend(line.split()[0] for line in table.splitlines()[1:])

    listed = []
    box.script = [others_wake]
    box.at("09:00").wake("x1")
    assert order(box) == ["x1", "high", "y1", "x2", "x3", "low"] == ["x1", *listed]
    assert entries(box.workspace) == []


def test_a_schedule_of_many_sources_takes_a_slot_for_each(box):
    install(box, 2, s=f"vertical: dmc, {NINE}", t=NINE)
    results = []
    box.script = [lambda: results.append(box.wake("t"))]
    own, other = box.at("09:00").wake()
    assert (results, order(box)) == ([[]], ["a", "b", "t"])
    assert ([run.source for run in own.runs], other.other_schedule) == (["a", "b"], "t")


def test_a_turn_that_is_added_just_before_the_slot_is_freed_is_not_left_behind(box, monkeypatch):
    install(box, s=NINE, t=NINE)
    settle = slot_work.settle

    def settle_then_wake(*arguments):
        again = settle(*arguments)
        assert box.wake("t") == []
        return again

    monkeypatch.setattr(slot_work, "settle", settle_then_wake)
    box.at("09:00").wake()
    assert order(box) == ["s", "t"]


def test_manual_runs_and_loops_need_no_slot_but_a_long_interval_does(box):
    install(box, s=NINE, loop="every: 5s", hourly="every: 1h")
    with all_taken(box.workspace):
        box.cli("schedule", "run", "s")
        box.at("10:00").wake("hourly")
        box.at("11:30").wake("hourly")
        box.script = [lambda: setattr(box.shutdown, "is_requested", True)]
        box.wake("loop")
    assert order(box) == ["s", "loop"]
    assert [turn.source for turn in entries(box.workspace)] == ["hourly"]


def test_a_turn_that_waits_for_a_browser_lets_the_others_pass(box):
    add_source(box, "heavy", render_mode="playwright")
    install(box, 2, heavy=f"{NINE}, priority: high", light=NINE)
    with all_taken(box.workspace, "browser"):
        box.at("09:00").wake("heavy")
        box.wake("light")
        assert "a slot with a browser" in box.cli("schedule", "list").stdout
    box.at("09:05").watchdog()
    assert order(box) == ["light", "heavy"]


def test_the_monitor_and_cron_hear_of_a_turn_that_another_process_ran(box, site, monkeypatch):
    monkeypatch.setattr("bylgja.system.signals.Shutdown", lambda: box.shutdown)
    site.fallback = "OK"
    ping = f"{NINE}, ping_url: '{site.url('/%s')}'"
    install(box, s=NINE, good=ping % "good", bad=f"{ping % 'bad'}, retries: 1, retry_delay: 2s")

    def others_wake():
        box.wake("good"), box.wake("bad")
        assert site.paths() == []

    box.script = [others_wake, "success", "failed", "failed"]
    said = box.at("09:00").cli("schedule", "run", "s", "--if-due").stderr
    assert site.paths() == ["/good/start", "/good", "/bad/start", "/bad/fail"]
    assert order(box) == ["s", "good", "bad", "bad"]
    assert said.count("did not succeed") == said.count("The schedule bad did not succeed") == 1


def test_a_schedule_that_is_disabled_during_its_run_still_pings_the_verdict(box, site):
    site.fallback = "OK"
    install(box, s=f"vertical: dmc, {NINE}, ping_url: '{site.url('/p')}'")
    box.script = [lambda: [box.cli("schedule", "disable", "s")]]
    box.at("09:00").wake()
    assert (order(box), site.paths()) == (["a"], ["/p/start", "/p/fail"])


def test_one_process_stays_for_the_delays_of_all_and_holds_no_slot(box, monkeypatch):
    monkeypatch.setattr("random.uniform", lambda _, most: most)
    install(box, s=f"{NINE}, jitter: 9s", t=f"{NINE}, jitter: 4s", u=NINE)
    pause = box.shutdown.pause

    def others_wake(_seconds):
        box.shutdown.pause = cut_the_power  # neither may wait
        box.wake("t"), box.wake("u")
        box.shutdown.pause = pause

    box.shutdown.pause = others_wake
    box.at("09:00").wake()
    assert (order(box), box.starts("%S")) == (["u", "t", "s"], ["00", "04", "09"])


@pytest.mark.parametrize("keys", [f"{NINE}, jitter: 9s", "every: 90s"])
def test_a_wake_stays_for_no_delay_or_interval_while_every_slot_is_in_use(box, monkeypatch, keys):
    monkeypatch.setattr("random.uniform", lambda _, most: most)
    monkeypatch.setattr("bylgja.runner.schedules.max_wait", lambda _: timedelta(minutes=2))
    install(box, s=NINE, t=keys)
    pause = box.shutdown.pause

    def other_wakes():
        box.shutdown.pause = cut_the_power
        assert box.wake("t") == []
        box.shutdown.pause = pause

    box.script = [other_wakes]
    box.at("09:00").wake()
    assert order(box) == ["s", "t"]


@pytest.mark.parametrize(
    ("line", "home"),
    [
        ("--home /w schedule run s --if-due", "/w"),
        ("--home=/w schedule run --if-due --restart-lost -- s", "/w"),
        ("schedule run s --if-due", "."),
        ("--home /w schedule run --if-due --foreground", None),
        ("schedule run s", None),
        ("--home", None),
    ],
)
def test_only_the_wake_of_a_schedule_waits_at_the_gate(line, home, monkeypatch):
    monkeypatch.delenv("BYLGJA_HOME", raising=False)
    assert home_of_wake(line.split()) == home


def test_a_turn_keeps_its_place_when_its_next_occurrence_comes(box):
    install(box, often="cron: '* * * * *', catch_up: true", later="cron: 1 9 * * *")
    with all_taken(box.workspace):
        box.at("09:00").wake("often")
        box.at("09:01").wake("later")
        [result] = box.at("09:02").wake("often")
    box.watchdog()
    assert order(box) == ["often", "later"]
    assert ([run.status for run in result.runs], result.exit_code) == (["skipped"], 0)


def test_a_turn_that_waited_behind_its_own_schedule_is_recorded_as_skipped(box):
    install(box, s="cron: 0 * * * *")
    box.script = [lambda: box.at("10:00").wake()]
    box.at("09:00").wake()
    assert Counter(run.status for run in box.runs()) == {"success": 1, "skipped": 1}
    assert entries(box.workspace) == []


@pytest.mark.parametrize("edit", ["", f"  t: {{source: t, {NINE}, enabled: false}}\n"])
def test_a_waiting_turn_of_a_deleted_or_disabled_schedule_does_not_run(box, edit):
    install(box, s=NINE, t=NINE)
    rest = f"schedules:\n  s: {{source: s, {NINE}}}\n{edit}"
    box.script = [lambda: (box.wake("t"), box.write(rest))]
    box.at("09:00").wake()
    box.at("09:05").watchdog()
    assert (order(box), entries(box.workspace)) == (["s"], [])
    assert "MISSED" in box.log("t")


def test_the_watchdog_starts_one_process_for_fifty_missed_schedules(box):
    install(box, 4, **{f"s{number}": NINE for number in range(50)})
    woken = []
    watchdog_pass(box.at("14:00").workspace, woken.append)
    assert (len(woken), len(entries(box.workspace))) == (1, 50)
    box.wake(*woken, restart_lost=True)
    assert sorted(order(box)) == sorted(f"s{number}" for number in range(50))


def test_health_and_the_list_show_a_wait_and_judge_it_by_the_line(box):
    install(box, s=f"{NINE}, timeout: 2d", t=NINE)

    def look(time, code=0):
        [row] = box.at(time).home.json("health", "--source", "t", code=code)
        checks = box.home.json("health", "--system", code=None)
        [slots] = [each for each in checks if each["check"] == "slots"]
        return row["state"], slots["state"], row["detail"]

    def while_it_runs():
        box.wake("t")
        state, slots, detail = look("11:00")
        assert (state, slots) == ("never_run", "ok") and "waited 2h for a slot" in detail
        assert "1 turn waiting, first t" in box.cli("health", code=None).stdout
        listed = box.home.json("schedule", "list")
        assert [(e["waiting"], e["overdue_since"]) for e in listed] == [([], None), (["t"], None)]
        state, slots, detail = look("15:30")
        assert (state, slots) == ("warning", "warning") and "has not cleared" in detail
        raise PowerCut

    box.script = [while_it_runs]
    with pytest.raises(PowerCut):
        box.at("09:00").wake()
    assert look("15:31", code=1)[:2] == ("overdue", "failing")
    box.watchdog()
    assert sorted(order(box)) == ["s", "s", "t"]


@pytest.mark.parametrize("setting", ["BYLGJA_MAX_RUNS", "BYLGJA_MAX_BROWSERS"])
def test_a_bad_limit_is_named_and_loses_no_turn(box, setting):
    install(box, s=NINE)
    box.home.env[setting] = "0"
    assert setting in box.at("09:00").cli("schedule", "run", "s", "--if-due", code=2).stderr
    assert setting in box.cli("health", "--system", code=1).stdout
    box.home.env[setting] = "1"
    box.at("09:05").watchdog()
    assert order(box) == ["s"]


def test_the_cached_timetable_equals_the_one_that_is_read(box):
    install(box, s=f"{NINE}, timezone: Asia/Tokyo", t="every: 90s, ping_url: '${PING}'")
    box.write(f"{box.workspace.schedule_file.read_text()}  u: {{tags: [x], frequency: daily}}\n")
    read, cached = Current(box.workspace), Current(box.workspace, may_be_cached=True)
    assert not cached.timetable.paths and len(read.timetable.schedules) == 3
    assert repr(cached.timetable.schedules) == repr(read.timetable.schedules)


@pytest.mark.parametrize("seed", range(12))
def test_no_turn_is_lost_or_doubled_wherever_a_process_dies(box, monkeypatch, seed):
    """Processes die at a random SQL statement, and other wakes come in the middle of runs."""
    chance = random.Random(seed)
    install(box, chance.randint(1, 3), v=f"vertical: dmc, {NINE}", p=NINE, q=NINE, r=NINE)
    execute, fuses, deaths = SqliteDatabase.execute, [], []

    def mortal(self, sql, parameters=()):
        fuses[-1] -= 1
        if fuses[-1] == 0:
            deaths.append(sql)
            raise PowerCut
        return execute(self, sql, parameters)

    def process(work, *arguments):
        fuses.append(chance.randint(1, 120))
        with suppress(PowerCut):
            work(*arguments)
        fuses.pop()

    def next_wake():
        if names:
            process(box.wake, names.pop())

    names = chance.sample("vpqr", 4)
    box.at("09:00").script = [next_wake] * 3
    with monkeypatch.context() as patch:
        patch.setattr(SqliteDatabase, "execute", mortal)
        while names:
            next_wake()
        process(box.at("09:05").watchdog)
    box.at("09:10").watchdog()

    ended = Counter((run.source, run.status) for run in box.runs())
    assert deaths and entries(box.workspace) == []
    for source in "abpqr":
        cuts = ended[source, "failed"] + ended[source, "running"]
        assert ended[source, "success"] == (1 if cuts < 2 else 0), (source, ended)
        assert cuts < 2 or "not started again" in box.log(source)


def real_sources(home, site, names, slots, **keys):
    home.env["BYLGJA_MAX_RUNS"] = str(slots)
    due = clock.now() - timedelta(minutes=1)
    for name in names:
        config = {"sources": [{"url": site.url(f"/{name}")}], "request": {"robots": False}}
        config["schedule"] = {"cron": f"{due.minute} {due.hour} * * *", "enabled": True}
        home.config(name, config | {"fields": {"title": {"selector": "h1"}}} | keys)


def stored_runs(home):
    with open_store(home.workspace) as store:
        return Counter((run.source, run.status) for run in store.runs.recent(limit=100))


def test_after_kill_9_of_the_slot_s_holder_the_watchdog_restarts_the_line(home, site):
    is_open = threading.Event()
    site.fallback = lambda _: is_open.wait(120) and "<h1>Lamp</h1>"
    real_sources(home, site, "ab", 1)
    holder = home.start("schedule", "run", "a", "--if-due")
    wait_until(site.paths, 60)

    words = ["-X", "importtime", "-m", "bylgja", "--home", home.path, "schedule", "run", "b"]
    left = subprocess.run(
        [sys.executable, *words, "--if-due"],
        env=os.environ | home.env,
        capture_output=True,
        text=True,
        check=True,
    )
    in_order = [line.rpartition("|")[2].strip() for line in left.stderr.split("\n")]
    imported = set(in_order)
    assert not {"click", "hashlib"} & set(in_order[: in_order.index("bylgja.schedule.gate")])
    assert "lxml" not in Path(f"/proc/{holder.pid}/maps").read_text()
    assert "bylgja.queue.line" in imported
    assert not imported & {"jsonschema", "ruamel", "requests", "lxml", "bylgja.runner.crawl"}

    holder.send_signal(signal.SIGKILL)
    holder.wait()
    with open_store(home.workspace) as store:
        wait_until(lambda: not store.locks.held())
    is_open.set()
    home.run("schedule", "run", "--if-due", "--foreground")
    assert stored_runs(home) == {("a", "failed"): 1, ("a", "success"): 1, ("b", "success"): 1}
    assert sorted(site.paths()) == ["/a", "/a", "/b"]


def test_a_turn_whose_selector_does_not_compile_fails_before_any_request(home, site):
    real_sources(home, site, "a", 1, fields={"title": {"selector": "h1["}})
    said = home.cli("schedule", "run", "a", "--if-due", code=2).stderr
    assert "fields.title.selector" in said
    assert (stored_runs(home), site.paths()) == ({("a", "failed"): 1}, [])


def test_a_run_that_turns_to_the_browser_goes_back_to_the_line_if_none_is_free(home, site):
    site["/plain"], site["/shell"] = "<h1>Lamp</h1>", "<div id=app></div>"
    real_sources(home, site, ["plain", "shell"], 2, render_mode="auto")
    home.env["BYLGJA_BROWSER"] = "/bin/false"
    with all_taken(home.workspace, "browser"):
        for name in ("plain", "shell"):
            assert home.cli("schedule", "run", name, "--if-due").output == ""
    assert stored_runs(home) == {("plain", "success"): 1, ("shell", "skipped"): 1}
    [turn] = entries(home.workspace)
    assert (turn.source, turn.needs_browser, turn.is_new) == ("shell", True, True)
