"""Compares what one source has stored, and has requested, with its site's truth."""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any

from benchmarks.year.ledger import Ledger
from benchmarks.year.sources import Source

_LISTED = ("title", "price", "stock", "path")
_LISTED_FIELDS = _LISTED[:3]
_MOST_RUNS_TO_REMOVE = 3


class Audit:
    def __init__(self, source: Source, ledger: Ledger) -> None:
        self._source, self._site, self._ledger = source, source.site, ledger
        self._last_change = 0
        self._stored: dict[int | None, dict[str, Any]] = {}  # the live records, by item
        self._entries: dict[int, list[Any]] = {}  # each item's listing entry, when last read well
        self._runs_since_leaving: dict[int, int] = {}

    def note_needs(self, run: sqlite3.Row) -> None:
        """Count the least that a scheduled run must request. Call this before `check_changes`.

        That is robots.txt, the listing, and each item's page if the run is full. If it is
        incremental, it is the pages of the items whose entries have changed.
        """
        site, counts = self._site, self._ledger.counts
        items = site.listed * site.design.has_item_pages
        changed = [n for n in items if n not in self._stored or self._untrue(n)]
        if run["mode"] == "incremental":
            items = [n for n in items if self._entries.get(n) != self._entry(n)]
        least, with_foresight = (1 + site.listing_pages + len(each) for each in (items, changed))
        if site.event and site.event.refuses_all:
            least = with_foresight = 2
        counts["least requests"] += least
        counts["least requests with foresight"] += with_foresight
        if run["mode"] == "incremental":
            counts["least incremental requests"] += least
            counts["incremental requests"] += run["requests"]

    def check_changes(self, database: sqlite3.Connection) -> set[str]:
        """Check each new event, and return the ids of the runs that made a wrong one."""
        site, name, wrong, culprits = self._site, self._source.name, [], set()
        query = "SELECT * FROM changes WHERE source = ? AND id > ? ORDER BY id"
        for change in database.execute(query, (name, self._last_change)):
            self._last_change, before = change["id"], len(wrong)
            number = self._source.item_of(change["url"], change["key"])
            values = {key: pair["new"] for key, pair in json.loads(change["fields"]).items()}
            if change["kind"] == "added":
                values = dict.fromkeys(site.design.item.fields) | values
            if number not in site.items:
                wrong.append(("wrong values", f"a record of no item, {change['key']}"))
            elif change["kind"] == "removed":
                wrong += [("false removals", f"item {number}")] * (number in site.live)
            else:
                truth = site.page(number).truth
                wrong += [
                    (
                        "wrong values",
                        f"{key} of item {number} is {values[key]!r}, not {truth[key]!r}",
                    )
                    for key in site.untrue_fields(number, values)
                ]
            self._ledger.counts["changes"] += 1
            if len(wrong) > before:
                culprits.add(change["run_id"])
        during = f" during {site.event.kind} ({site.event.variant})" if site.event else ""
        for measure, what in wrong:
            self._ledger.fail(measure, f"{name}: {what}{during}")
        self._read_records(database)
        return culprits

    def check_freshness(self, runs: Sequence[sqlite3.Row]) -> None:
        """After a good run on a sound site, nothing that the run could see may be out of date."""
        site, run = self._site, runs[-1]
        is_sound = not (site.event and site.event.is_fault)
        if not (is_sound and run["status"] == "success" and run["schedule"]):
            return
        for number in site.listed:
            stale = self._untrue(number) if number in self._stored else ["the record"]
            if run["mode"] == "incremental" and site.design.has_item_pages:
                stale = [name for name in stale if name in (*_LISTED_FIELDS, "the record")]
            if stale:
                self._ledger.fail("stale records", f"{site.name}: {stale[0]} of item {number}")
        for number in self._stored.keys() - {*site.live} if site.design.layout != "feed" else ():
            self._runs_since_leaving[number] = self._runs_since_leaving.get(number, 0) + 1
            if self._runs_since_leaving[number] == _MOST_RUNS_TO_REMOVE:
                self._ledger.fail("stale records", f"{site.name}: item {number} is not removed")

    def _read_records(self, database: sqlite3.Connection) -> None:
        query = "SELECT url, key, data FROM records WHERE source = ? AND removed_at IS NULL"
        rows = database.execute(query, (self._source.name,)).fetchall()
        blank = dict.fromkeys(self._site.design.item.fields)
        self._stored = {
            self._source.item_of(row["url"], row["key"]): blank | json.loads(row["data"])
            for row in rows
        }
        for asked, is_faulty in self._site.requests:
            if not is_faulty and asked.item in self._stored and not self._untrue(asked.item):
                self._entries[asked.item] = self._entry(asked.item)

    def _untrue(self, number: int) -> list[str]:
        return self._site.untrue_fields(number, self._stored[number])

    def _entry(self, number: int) -> list[Any]:
        truth = self._site.page(number).truth
        return [truth[name] for name in _LISTED]
