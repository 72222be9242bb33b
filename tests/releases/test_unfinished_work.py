"""What a release left running or unfinished is taken up after an upgrade."""

import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime

import pytest
from redis import Redis

from tests.releases import unfinished
from tests.releases.fixture import FOLDER, serve
from tests.releases.unfinished import QUEUE, SHOP, make_schedules_due, sql
from tests.support.home import ROOT, wait_until
from tests.support.ports import free_port
from tests.support.redis_server import redis_server


def copy_workspace(folder, home):
    shutil.copytree(folder / "configs", home.path / "configs", dirs_exist_ok=True)
    shutil.copy(folder / "schedule.yaml", home.path)
    (home.path / "data").mkdir()
    shutil.copyfile(folder / "bylgja.db", home.path / "data" / "bylgja.db")


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def finished_runs(home, source):
    return [run for run in home.json("runs", "--source", source) if run["finished_at"]]


def requested(site, source):
    prefix = f"{SHOP}/{source}/"
    return [path.removeprefix(prefix) for path in site.paths() if path.startswith(prefix)]


@pytest.fixture(
    params=sorted(FOLDER.glob("interfaces/*/unfinished")), ids=lambda folder: folder.parent.name
)
def left(request, home, site):
    """Fill `home` as the release left it a moment ago, and return the folder of its files."""
    copy_workspace(request.param, home)
    serve(site, home, unfinished.pages())
    fill_in = "UPDATE schedule_notes SET value = replace(value, '@WORKSPACE@', ?)"
    sql(home, fill_in, str(home.path))
    sql(home, "UPDATE queue_entries SET queued_at = ?1, due_at = ?1", now())
    sql(home, "UPDATE schedule_marks SET at = ?", now())
    return request.param


@pytest.fixture
def cron_file(left, home):
    text = (left / "cron").read_text()
    for name, path in {"WORKSPACE": home.path, "PYTHON": sys.executable, "CHECKOUT": ROOT}.items():
        text = text.replace(f"@{name}@", str(path))
    (home.path / "cron").write_text(text)
    return home.path / "cron"


def test_a_cut_run_is_resumed_at_its_checkpoint(left, home, site):
    assert home.crawl("cut")["status"] == "success"

    paths = requested(site, "cut")
    assert paths[0] == "list/2"
    assert paths.index("item/4") < paths.index("item/1")
    assert len(home.records("--source", "cut")) == 6


def test_failed_pages_are_retried_and_no_others(left, home, site):
    assert home.crawl("failed", "--retry-failed")["records_added"] == 3
    assert sorted(requested(site, "failed")) == ["item/2", "item/5", "item/6", "list/3"]


def test_a_worker_takes_the_queued_messages_and_runs(left, home, tmp_path):
    log = tmp_path / "worker.log"
    with redis_server(free_port()) as url, Redis.from_url(url) as redis, log.open("w") as file:
        home.env["BYLGJA_BROKER"] = url
        redis.rpush(QUEUE, *json.loads((left / "messages.json").read_text()))
        worker = home.start("worker", "-c", 1, stdout=file, stderr=file)
        wait_until(lambda: worker.poll() is not None or not home.json("worker", "--list"), 120, 0.3)
        wait_until(lambda: not redis.llen(QUEUE))
        worker.terminate()
        assert worker.wait(60) == 0, log.read_text()

    # A worker also looks at the queue by itself, so only its log shows a refused message.
    assert not re.search("unregistered|unknown message|invalid task|TypeError", log.read_text())
    [queued], [scheduled] = finished_runs(home, "queued"), finished_runs(home, "scheduled")
    assert (queued["status"], queued["records_added"]) == ("success", 3)
    assert (scheduled["status"], scheduled["schedule"]) == ("success", "nightly")


# Cron files of a checkout name crawler.py, and those of an installed package name the module.
@pytest.mark.parametrize(
    ("ending", "program"),
    [("run nightly --if-due", f"{ROOT}/crawler.py"), ("run --if-due", "-P -m bylgja")],
    ids=["a schedule", "the watchdog"],
)
def test_a_line_of_the_cron_file_starts_a_due_run(left, cron_file, home, ending, program):
    sql(home, "DELETE FROM queue_entries")
    if left.parent.name == "1.0.0":  # Later releases keep their turns in the queue.
        sql(home, "DELETE FROM schedule_turns")
    make_schedules_due(home)
    text = cron_file.read_text()
    variables = dict(re.findall(r"(?m)^(\w+)=(.*)$", text))
    [command] = re.findall(rf"(?m)^[\d*]\S* (?:\S+ ){{5}}(.* {ending})$", text)

    done = subprocess.run(
        command.replace(f"{ROOT}/crawler.py", program),
        shell=True,
        env={"PATH": os.defpath, **home.env, **variables},
        cwd="/",
        capture_output=True,
        text=True,
    )

    assert done.returncode == 0, done.stderr
    [run] = wait_until(lambda: finished_runs(home, "scheduled"), 90, 0.3)
    assert (run["status"], run["schedule"], run["records_added"]) == ("success", "nightly", 6)
    assert (home.path / "cron-logs" / "scheduled.log").exists()


def test_install_cron_still_owns_the_cron_file(cron_file, home):
    home.cli("install-cron", "--target", cron_file, "--log-dir", home.path / "other-logs")
    assert "other-logs" in cron_file.read_text()


def test_a_claimed_run_that_a_crash_cut_is_started_again(home, site):
    copy_workspace(FOLDER / "1.0.0", home)
    serve(site, home, {"http://blog.example/gone": "<h1>Back</h1>"})
    sql(home, "UPDATE schedule_marks SET at = ?", now())  # so that no new run is due
    sql(home, "UPDATE schedule_turns SET claimed_at = ?", now())

    home.run("schedule", "run", "--if-due", code=None)

    [run] = wait_until(
        lambda: home.json("runs", "--source", "gone", "--status", "success"), 90, 0.3
    )
    assert run["schedule"] == "late"
