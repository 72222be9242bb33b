"""A short run of the year's simulation, and proof that its checks can fail."""

import json
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from random import Random
from types import SimpleNamespace

from benchmarks.guard import generated
from benchmarks.year.audit import Audit
from benchmarks.year.designs import first_design
from benchmarks.year.ledger import Fault, Ledger
from benchmarks.year.report import details, met, shortfalls
from benchmarks.year.simulation import Settings, simulate
from benchmarks.year.timetable import Occurrences
from benchmarks.year.website import Website, item_in


def test_eleven_unattended_days_keep_every_promise(tmp_path):
    settings = Settings(sources=4, days=11, calm_days=1, idle_minutes=720, is_warm=True)

    ledger = simulate(17, settings, tmp_path)

    assert shortfalls(ledger) == [], "\n".join(details(ledger))
    assert len({fault.kind for fault in met(ledger)}) >= 3
    assert ledger.counts["automatic repairs"] and ledger.counts["webhook events"]
    assert ledger.counts["occurrences"] == 4 * 11


def test_a_wrong_value_and_a_false_removal_are_counted():
    design = first_design("pages", generated.shop("audit"), Random(0))
    site, ledger = Website("shop", "127.0.0.1", design, Random(0)), Ledger()
    site.server.close()
    site.live.remove(4)
    source = SimpleNamespace(name="shop", site=site, item_of=lambda url, _: item_in(url))
    right = json.dumps({"title": {"old": "", "new": site.items[1]["title"]}})
    events = [
        ("changed", 1, right),
        ("changed", 2, right),
        ("removed", 3, "{}"),
        ("removed", 4, "{}"),
    ]
    with closing(sqlite3.connect(":memory:")) as database:
        database.row_factory = sqlite3.Row
        database.executescript(
            "CREATE TABLE changes (id INTEGER PRIMARY KEY, run_id, source, key, kind, url, fields);"
            "CREATE TABLE records (source, key, url, data, removed_at)"
        )
        query = "INSERT INTO changes VALUES (NULL, 'r', 'shop', '', ?, '/p/' || ?, ?)"
        database.executemany(query, events)

        Audit(source, ledger).check_changes(database)

    assert "title of item 2" in "".join(ledger.failures["wrong values"])
    assert ledger.failures["false removals"] == ["day 0, shop: item 3"]
    assert shortfalls(ledger) == ["Wrong values, and false removals"]


def test_a_late_alert_misses_the_target():
    ledger = Ledger([Fault(0, "shop", "outage", "503", runs_met=2, alerted_at_run=2)])

    assert shortfalls(ledger) == ["Faults alerted by the first run that met them"]


def test_a_night_that_lacks_its_hour_has_one_occurrence_and_a_second_run_is_a_double():
    start = datetime(2027, 3, 27, 12, tzinfo=UTC)
    occurrences = Occurrences({"shop": "night"}, start, days=1)
    for minute in range(24 * 60):
        occurrences.note_minute(start + timedelta(minutes=minute))
    gap_end = datetime(2027, 3, 28, 1, tzinfo=UTC)
    for hours in (0, 1):
        occurrences.note_run("night", "shop", gap_end + timedelta(hours=hours))

    assert occurrences.expected == {("night", "shop", gap_end): 1}
    assert occurrences.seen - occurrences.expected == occurrences.expected
