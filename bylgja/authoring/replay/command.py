"""Saves and checks a source's test, and says how its records differ."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from bylgja.authoring.replay.playing import NOT_SAVED, Player
from bylgja.authoring.replay.saved import SavedTest, read_test, write_test
from bylgja.config import catalog
from bylgja.config.workspace import Workspace
from bylgja.crawl.history import differences
from bylgja.crawl.keys import rule_from
from bylgja.crawl.sources import checked_source
from bylgja.model.errors import BylgjaError, ConfigError
from bylgja.model.records import Record, Values
from bylgja.model.runs import Run
from bylgja.model.text import count_of, shorten

_RECORDS_KEPT = 30
_LISTINGS_KEPT = 20
_LONGEST_VALUE = 200


@dataclass(frozen=True, slots=True)
class ReplayResult:
    source: str
    status: Literal["passed", "saved", "failed", "missing"]
    detail: str
    differences: tuple[str, ...] = ()

    @property
    def is_good(self) -> bool:
        return self.status in ("passed", "saved")


def sources_to_test(workspace: Workspace, names: Sequence[str]) -> list[str]:
    """Return the named sources, or all that are not retired. Raise NotFoundError."""
    known = catalog.source_names(workspace)
    for name in names or ["all"]:
        if name not in known and not (name == "all" and known):
            raise catalog.unknown_source(workspace, name)
    if names and "all" not in names:
        return list(dict.fromkeys(names))
    return [each.name for each in catalog.headings(workspace) if not each.is_retired]


def update_test(workspace: Workspace, name: str) -> ReplayResult:
    """Save a new test. If the site gives no record, the old test stays.

    The records are those of a replay, so they hold no secret and do not depend on timing.
    """
    from bylgja.authoring.replay.recording import record

    try:
        test, live = record(workspace, checked_source(workspace, name))
        player = Player(workspace, name, test)
        run, records = player.play()
        if not records or live.status == "failed":
            failure = live if live.status == "failed" or not live.records_added else run
            why = failure.detail or "The pages gave no record."
            return ReplayResult(name, "failed", f"Nothing was saved. {why}", tuple(_errors(live)))
        test = replace(
            test,
            outcomes={name: each for name, each in test.outcomes.items() if name in player.used},
            listings=tuple(sorted(player.listings)[:_LISTINGS_KEPT]),
            record_count=len(records),
            records=_rows(records)[:_RECORDS_KEPT],
        )
        size = write_test(workspace.tests_dir / name, test)
    except BylgjaError as error:
        return _failure(name, error)
    detail = f"{_size_of(test)}, {max(size // 1000, 1):,} kB in configs/tests/{name}"
    return ReplayResult(name, "saved", detail, tuple(_errors(live)))


def check_test(workspace: Workspace, name: str) -> ReplayResult:
    try:
        if (test := read_test(workspace.tests_dir / name)) is None:
            advice = f"It has no saved test. Save one with: bylgja test --update --source {name}"
            return ReplayResult(name, "missing", advice)
        player = Player(workspace, name, test)
        run, records = player.play()
    except BylgjaError as error:
        return _failure(name, error)
    found = list(_record_differences(test.records, _rows(records)))
    if len(records) != test.record_count:
        found.insert(0, f"{count_of(len(records), 'record')} instead of {test.record_count}")
    found += (f"no longer requested: {e}" for e in test.listings if e not in player.listings)
    if not found:
        return ReplayResult(name, "passed", _size_of(test))
    advice = f"If that is meant, run: bylgja test --update --source {name}"
    detail = f"{count_of(len(found), 'difference')}. {advice}"
    if len(test.listings) < _LISTINGS_KEPT:
        found += (
            f"now requested, but not saved: {e}" for e in sorted(player.listings - {*test.listings})
        )
    return ReplayResult(name, "failed", detail, (*found, *_errors(run)))


def _failure(name: str, error: BylgjaError) -> ReplayResult:
    if isinstance(error, ConfigError):
        return ReplayResult(
            name,
            "failed",
            "Its config is invalid, or has a variable that the test lacks.",
            tuple(map(str, error.problems)),
        )
    return ReplayResult(name, "failed", str(error))


def _size_of(test: SavedTest) -> str:
    return f"{count_of(test.record_count, 'record')} from {count_of(len(test.outcomes), 'page')}"


def _errors(run: Run) -> Iterator[str]:
    for error in run.errors:
        if error.kind != "stopped" and NOT_SAVED not in error.message:
            # The copy of the page was in a temporary folder.
            yield f"{error.url}: {error.message.partition(' (page saved as ')[0]}"


def _rows(records: Sequence[Record]) -> list[Values]:
    """Return the records as they are saved. A key is left out if it only repeats other values."""
    rows: list[Values] = []
    for each in sorted(records, key=lambda record: record.url):
        key = {"_key": each.key} if rule_from(each.key_spec).kind == "fields" else {}
        rows.append({"_url": each.url, **key, **each.values})
    return rows


def _label(row: Values) -> str:
    return str(row.get("_key") or row.get("_url"))


def _record_differences(saved: Sequence[Values], now: Sequence[Values]) -> Iterator[str]:
    """Records with the same label are paired in order, after those that are equal."""
    left = defaultdict(list)
    for row in now:
        left[_label(row)].append(row)
    changed = []
    for row in saved:
        alike = left[_label(row)]
        equal = (
            n
            for n, each in enumerate(alike)
            if each.keys() == row.keys() and not differences(row, each)
        )
        if (place := next(equal, None)) is None:
            changed.append(row)
        else:
            del alike[place]
    for row in changed:
        if not left[label := _label(row)]:
            yield f"{label}: the record is missing"
            continue
        new = left[label].pop(0)
        differing = differences(row, new).keys() | (row.keys() ^ new.keys())
        for name in (name for name in {**row, **new} if name in differing):
            yield f"{label}: {name}: {_shown(row, name)} → {_shown(new, name)}"


def _shown(row: Values, name: str) -> str:
    if name not in row:
        return "no such field"
    return shorten(json.dumps(row[name], ensure_ascii=False), _LONGEST_VALUE)
