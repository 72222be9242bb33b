"""A backup of 1.0.0 is restored, and pages that are now read differently make no event."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from datetime import timedelta

import pytest

from bylgja.store.sqlite import schema
from bylgja.store.store import open_store
from tests.releases import misread
from tests.releases.misread import ALERT_URL, BACKUPS, CONFIGS, SHOP, page, price
from tests.support.shop import crawl_here, stored

[BACKUP] = BACKUPS.glob("*.db")


@pytest.fixture
def restored(home, site):
    misread.configure(home, site)
    site.etags, site[ALERT_URL] = False, "ok"
    shutil.copytree(BACKUPS, home.workspace.data_dir / "backups")
    home.cli("db", "restore")
    return home


def events(home):
    return [(each["kind"], each["fields"]) for each in home.json("changes", "--after", 25)]


def second(home, source):
    return dict(stored(home, source)[1].values)


@pytest.fixture(params=["sqlite", "postgres"])
def on_each_store(request, restored):
    if request.param == "sqlite":
        yield restored
        return
    with request.getfixturevalue("postgres").database(blank=True) as url:
        restored.cli("db", "copy", url)
        restored.env["BYLGJA_DB"] = url
        yield restored


def test_misread_values_are_corrected_with_no_event(on_each_store):
    home = on_each_store
    assert home.json("changes")[-1]["id"] == 25

    runs = {name: crawl_here(home, name) for name in CONFIGS}

    results = {name: (run.status, run.records_updated) for name, run in runs.items()}
    assert results == dict.fromkeys(CONFIGS, ("success", 6))
    assert events(home) == []
    assert second(home, "pages") == {
        "listed": 32.49,
        "title": "Lamp 2",
        "price": 32.49,
        "loose": 25,
        "offer": 82,
        "day": "2016-03-02",
        "mail": "lamp2@shop.example",
        "link": "More of lamp 2",
        "bold": ["Brass", "and 2"],
    }
    assert second(home, "boxes") == {"title": "Lamp 2", "price": 32.49}
    assert second(home, "masked")["country"] == "Portugal"
    assert stored(home, "keyed")[1].key == "mailto:lamp2@shop.example"
    warnings = "\n".join(runs["pages"].warnings)
    assert "42 values that release 1.0.0 misread" in warnings
    assert "6 values that only release 1.0.0 could read" in warnings

    assert {crawl_here(home, name).status for name in CONFIGS} == {"success"}
    assert events(home) == []
    assert home.json("db", "check")["ok"]


def test_a_listing_value_is_corrected_while_its_page_answers_304(restored, site, monkeypatch):
    monkeypatch.setattr("bylgja.crawl.conditions.LONGEST_UNREAD", timedelta(days=36500))
    site.etags = True
    assert crawl_here(restored, "pages", mode="incremental").status == "success"
    assert {visit.status for visit in site.visits if "/p/" in visit.path} == {304}
    assert second(restored, "pages")["listed"] == 32.49
    assert events(restored) == []


def test_a_change_on_the_site_is_an_event_beside_the_corrections(restored, site):
    site[f"{SHOP}/p/2"] = page(2).replace("<h1>Lamp 2", "<h1>Lamp 2 XL")
    site[f"{SHOP}/p/3"] = page(3).replace(price(33), price(29))
    crawl_here(restored, "pages")
    assert events(restored) == [
        ("changed", {"title": {"old": "Lamp 2", "new": "Lamp 2 XL"}}),
        ("changed", {"price": {"old": 3349, "new": 29.49}}),
    ]


def test_a_record_that_this_release_has_read_is_never_corrected_in_silence(home, site):
    """To 1.0.0, both pages have no date."""
    fields = {"title": {"selector": "h1"}, "day": {"selector": "time", "type": "date"}}
    config = {"sources": [{"url": site.url("/")}], "listing": {"item_selector": "div"}}
    home.config("days", config | {"key": ["title"], "fields": fields})
    for text in ("", "<time>Tue, 01 Mar 16 10:00:00 GMT</time>"):
        site["/"] = f"<div><h1>Lamp</h1>{text}</div>"
        run = crawl_here(home, "days")
    assert run.records_changed == 1


def test_the_waiting_alert_is_delivered_once_and_no_other_is_raised(restored, site):
    restored.cli("crawl", "--source", "boxes")
    restored.cli("schedule", "run", "--if-due")
    sent = [json.loads(visit.body)["title"] for visit in site.visits if visit.path == ALERT_URL]
    assert sent == ["bylgja: pages: 1 changed"]
    assert len(restored.json("alerts", "list")) == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_an_upgrade_that_is_killed_before_its_commit_changes_nothing(home):
    home.workspace.data_dir.mkdir()
    shutil.copy(BACKUP, home.workspace.database)

    def dump():
        with closing(sqlite3.connect(home.workspace.database)) as db:
            tables = ("pragma_user_version", "sqlite_master", "records", "record_terms", "alerts")
            return [db.execute(f"SELECT * FROM {table}").fetchall() for table in tables]

    before = dump()
    if not (child := os.fork()):
        try:
            schema.refill_terms = lambda _: os.kill(os.getpid(), signal.SIGKILL)
            with open_store(home.workspace):
                pass
        finally:
            os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    assert dump() == before
    assert home.json("db", "check")["ok"]
    assert len(home.records()) == 24
