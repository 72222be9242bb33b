import json
import os
import pty
import re
import resource
import signal
import threading

import pytest

from tests.support.home import wait_until
from tests.support.processes import children_of, is_alive
from tests.support.shop import FIELDS, Shop
from tests.support.site import Reply

RUNAWAY = {"selector": ".colour", "retrieve": "regexp", "pattern": "^(?:red|(a+)+b)"}


@pytest.fixture
def gate(shop):
    """Holds /p/7 until it is set."""
    gate = threading.Event()
    shop.site["/p/7"] = lambda visit: gate.wait(60) and shop.detail(7)
    yield gate
    gate.set()


def start_until_gate(shop):
    process = shop.home.start("crawl", "--source", "shop", "--json")
    wait_until(lambda: "/p/7" in shop.site.paths() and len(shop.records()) == 9)
    return process


@pytest.mark.usefixtures("runs_in_process")
def test_a_crawl_prints_its_run_and_a_second_adds_nothing(shop, home):
    first = home.run("crawl", "--source", "shop")
    second = home.crawl("shop")

    assert first.stdout.splitlines()[1].split()[:3] == ["shop", "success", "10"]
    assert first.stderr == ""
    assert (second["records_added"], second["records_processed"]) == (0, 10)
    assert home.json("runs")[0] == second


@pytest.mark.usefixtures("runs_in_process")
def test_the_log_has_a_line_for_the_start_progress_each_error_and_the_end(shop, home):
    shop.site["/p/2"] = shop.site["/p/3"] = Reply("", 500)

    run = home.crawl("shop", code=3)

    lines = (home.path / "logs/shop.log").read_text().splitlines()
    heading = rf"\d{{4}}-\d\d-\d\dT[\d:.]+Z (\w+) source=shop run={run['run_id']} "
    kinds = [re.match(heading, line)[1] for line in lines]
    assert (kinds[0], kinds.count("ERROR"), kinds[-1]) == ("START", 2, "END")
    assert re.search("status=partial .* added=8 .* errors=2 .* duration=", lines[-1])


def test_a_rotated_log_goes_on_in_a_new_file(shop, home, gate):
    process = start_until_gate(shop)
    log = home.path / "logs/shop.log"
    wait_until(lambda: " PROGRESS " in log.read_text())
    log.rename(log.with_suffix(".log.1"))
    gate.set()

    assert process.wait() == 0
    assert " END " not in log.with_suffix(".log.1").read_text()
    assert " END " in log.read_text()


def test_a_log_that_cannot_be_written_is_a_warning(shop, home):
    (home.path / "logs").write_text("a file in the way")

    result = home.run("crawl", "--source", "shop")

    assert "BYLGJA_LOG_DIR" in result.stderr
    assert len(shop.records()) == 10


@pytest.mark.usefixtures("runs_in_process")
def test_of_two_at_once_one_is_skipped_and_names_the_other_unless_it_waits(shop, home, gate):
    first = start_until_gate(shop)
    waiting = home.start("crawl", "--source", "shop", "--wait", "--json")

    skipped = home.crawl("shop")
    gate.set()

    [holder], [waited] = (json.loads(each.communicate()[0]) for each in (first, waiting))
    assert skipped["status"] == "skipped"
    assert holder["run_id"] in skipped["detail"]
    assert (waited["status"], waited["records_updated"]) == ("success", 10)
    assert waited["started_at"] >= holder["finished_at"]


@pytest.mark.usefixtures("runs_in_process")
def test_a_broken_config_is_named_and_stops_no_other_source(shop, home):
    home.config("bad", {"sources": [{"url": shop.site.url("/")}], "feilds": {}})

    bad, good = home.json("crawl", "--source", "all", code=3)

    assert (bad["status"], bad["cause"], good["status"]) == ("failed", "config", "success")
    assert "bad.json" in bad["detail"]
    assert "feilds" in home.cli("crawl", "--source", "bad", code=2).stderr


@pytest.mark.usefixtures("runs_in_process")
def test_sources_that_all_fail_exit_with_1(shop, home):
    shop.items.clear()
    home.config("bad", {"feilds": {}})

    home.cli("crawl", "--source", "all", code=1)
    assert "zero_items" in home.cli("crawl", "--source", "shop", code=1).stderr


@pytest.mark.parametrize(
    ("args", "hint"),
    [
        ([], "--source"),
        (["--source", "shpo"], "'shop'"),
        (["--source", "shop", "-n", "0"], "range"),
        (["--source", "shop", "--timeout", "soon"], "30s"),
        (["--source", "shop", "--incremental", "--retry-failed"], "Choose one"),
    ],
)
def test_wrong_usage_says_what_to_type(shop, home, args, hint):
    assert hint in home.cli("crawl", *args, code=2).stderr
    assert shop.site.visits == []


@pytest.mark.usefixtures("runs_in_process")
def test_sources_start_by_priority_and_turns(home, site):
    site.fallback = lambda visit: "<h1>x</h1>"
    for name, org, priority in ("a", "x", "normal"), ("b", "x", "normal"), ("c", "y", "normal"):
        config = {"sources": [{"url": site.url(f"/{name}")}], "fields": {"t": {"selector": "h1"}}}
        schedule = {"cron": "0 3 * * *", "priority": priority}
        home.config(name, {**config, "org": org, "schedule": schedule})
    home.config("d", {**config, "schedule": {**schedule, "priority": "high"}})
    home.env["BYLGJA_PARALLEL"] = "1"

    runs = home.json("crawl", "--source", "all")

    assert [run["source"] for run in sorted(runs, key=lambda r: r["started_at"])] == list("dacb")


def test_sources_run_at_once(home, site):
    meeting = threading.Barrier(2, timeout=60)
    for name in "ab":
        site[f"/{name}"] = lambda visit: f"<h1>{meeting.wait()}</h1>"
        config = {"sources": [{"url": site.url(f"/{name}")}], "fields": {"t": {"selector": "h1"}}}
        home.config(name, config)
    home.env["BYLGJA_PARALLEL"] = "2"

    runs = home.json("crawl", "--source", "a", "--source", "b")

    assert [run["records_added"] for run in runs] == [1, 1]


def test_a_pattern_that_never_returns_is_ended_and_then_taken_last(shop, home):
    shop.configure(fields={**FIELDS, "colour": RUNAWAY}, request={"concurrency": 1})
    shop.items[4]["colour"] = "a" * 64

    run = home.crawl("shop", "--timeout", "2s", code=3)

    assert (run["stopped_by"], run["cause"], run["records_added"]) == ("timeout", "timeout", 3)
    assert "/p/4" in run["detail"]
    assert home.crawl("shop", "--timeout", "2s", code=3)["records_added"] == 6


def test_a_process_that_cannot_end_itself_is_killed_at_the_timeout(shop, home, gate):
    process = home.start("crawl", "--source", "shop", "--json", "--timeout", "3s")
    wait_until(lambda: shop.site.visits and shop.records())
    [child] = children_of(process.pid)
    os.kill(child, signal.SIGSTOP)

    [run] = json.loads(process.communicate()[0])

    assert (run["status"], run["stopped_by"], process.returncode) == ("partial", "timeout", 3)
    assert not is_alive(child)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_run_cleanly_and_keeps_what_was_fetched(shop, home, gate, number):
    process = start_until_gate(shop)

    process.send_signal(number)

    stdout, stderr = process.communicate()
    [run] = json.loads(stdout)
    assert (run["status"], run["stopped_by"], run["records_added"]) == ("partial", "signal", 9)
    assert (process.returncode, "Traceback" in stderr) == (3, False)


def test_a_full_disk_is_a_clear_failure_that_leaves_the_database_whole(site, home):
    shop = Shop(site, home, count=120, per_page=50)
    shop.crawl(max_items=5)
    for item in shop.items.values():
        item["colour"] = os.urandom(2000).hex()
    limit = (home.path / "data/bylgja.db").stat().st_size + 100_000

    result = home.run(
        *("crawl", "--source", "shop"),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        code=1,
    )

    assert "(storage)" in result.stderr
    home.cli("db", "check")
    assert (shop.crawl().status, shop.values()) == ("success", shop.items)


def test_a_terminal_gets_a_progress_bar(shop, home):
    shop.delay = 0.3
    ours, theirs = pty.openpty()
    home.env["TERM"] = "xterm"
    process = home.start("crawl", "--source", "shop", stderr=theirs)
    os.close(theirs)

    screen = b""
    with os.fdopen(ours, "rb", buffering=0) as terminal:
        while b"/10" not in screen:
            screen += terminal.read(4096)
        process.communicate()

    assert (b"shop" in screen, process.returncode) == (True, 0)


def test_a_run_that_loses_its_database_connection_is_stored_with_that_cause(
    on_postgres, postgres, shop, home, gate
):
    process = start_until_gate(shop)

    postgres.disconnect(on_postgres)

    assert json.loads(process.communicate()[0])[0]["cause"] == "storage"
    assert [run["cause"] for run in home.json("runs")] == ["storage"]
