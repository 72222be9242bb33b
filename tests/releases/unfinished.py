"""Makes a workspace with work left over, which a later version must be able to take up.

It holds a cut run, failed pages, queued runs with their Celery messages, and a cron file.
"""

import json
import re
import shutil
import socket
import sqlite3
import sys
from contextlib import closing

from redis import Redis

from tests.releases.fixture import serve
from tests.support.home import ROOT, wait_until
from tests.support.site import Reply

SHOP = "http://shop.example"
SOURCES = ("cut", "failed", "queued", "scheduled")
QUEUE = "bylgja"
SCHEDULES = """\
schedules:
  nightly: {source: scheduled, cron: "0 3 * * *", timezone: UTC}
"""


def pages():
    """Each source has three listing pages of two items."""
    made = {}
    for source in SOURCES:
        for page in (1, 2, 3):
            paths = [f"/{source}/item/{number}" for number in (2 * page - 1, 2 * page)]
            links = "".join(f'<a class="item" href="{path}">{path}</a>' for path in paths)
            onward = f'<a class="next" href="{page + 1}">Next</a>' * (page < 3)
            made[f"{SHOP}/{source}/list/{page}"] = links + onward
            made |= {SHOP + path: f"<h1>{path}</h1>" for path in paths}
    return made


def sql(home, statement, *parameters):
    with closing(sqlite3.connect(home.path / "data" / "bylgja.db", isolation_level=None)) as db:
        db.execute(statement, parameters)


def make_schedules_due(home):
    sql(home, "UPDATE schedule_marks SET at = '2020-01-01T00:00:00.000Z'")


def write(folder, home, site, broker):
    serve(site, home, pages())
    for source in SOURCES:
        start = {"url": f"{SHOP}/{source}/list/1", "pagination": {"next_selector": "a.next"}}
        config = {
            "sources": [start],
            "request": {"concurrency": 1},
            "listing": {"link_selector": "a.item"},
            "fields": {"title": {"selector": "h1"}},
        }
        home.config(source, config)
    home.workspace.schedule_file.write_text(SCHEDULES)
    _cut_a_run(home, site)
    site[f"{SHOP}/failed/item/2"] = site[f"{SHOP}/failed/list/3"] = Reply("", 500)
    home.crawl("failed", code=3)

    folder.mkdir(exist_ok=True)
    (folder / "cron").write_text(_cron_file(home))
    (folder / "messages.json").write_text(json.dumps(_queue_runs(home, broker), indent=1) + "\n")
    shutil.copytree(home.workspace.configs_dir, folder / "configs", dirs_exist_ok=True)
    shutil.copy(home.workspace.schedule_file, folder)
    _save_database(home, folder / "bylgja.db")


def _cut_a_run(home, site):
    site[f"{SHOP}/cut/item/4"] = Reply(delay=60)
    process = home.start("crawl", "--source", "cut")
    wait_until(lambda: f"{SHOP}/cut/item/4" in site.paths() and len(home.records()) == 3)
    process.terminate()
    process.wait()


def _cron_file(home):
    """Return the installed file, with placeholders for this machine's paths."""
    home.run("install-cron", "--target", home.path / "cron", "--log-dir", home.path / "cron-logs")
    text = (home.path / "cron").read_text()
    for name, path in {"WORKSPACE": home.path, "PYTHON": sys.executable}.items():
        text = text.replace(str(path), f"@{name}@")
    assert str(ROOT) in text
    return text.replace(str(ROOT), "@CHECKOUT@")


def _queue_runs(home, broker):
    home.env["BYLGJA_BROKER"] = broker
    home.run("crawl", "--source", "queued", "-n", 3, "--queue")
    make_schedules_due(home)
    shutil.rmtree(home.path / "data" / "wakes", ignore_errors=True)  # it says that nothing is due
    home.run("schedule", "run", "nightly", "--if-due")
    with Redis.from_url(broker) as redis:
        messages = [message.decode() for message in redis.lrange(QUEUE, 0, -1)]
    assert len(messages) == 2
    return [re.sub(f"@{re.escape(socket.gethostname())}", "@host", each) for each in messages]


def _save_database(home, file):
    file.unlink(missing_ok=True)
    hide = "UPDATE schedule_notes SET value = replace(value, ?, '@WORKSPACE@')"
    sql(home, hide, str(home.path))
    with closing(sqlite3.connect(home.workspace.database, isolation_level=None)) as db:
        db.execute("PRAGMA page_size = 512")  # a small file, though it has many tables
        db.execute("VACUUM INTO ?", (str(file),))
    assert str(home.path).encode() not in file.read_bytes()
