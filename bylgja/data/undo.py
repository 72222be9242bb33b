"""Undoes a run, by writing new events that reverse its events.

Each field of a record is undone on its own, and so is the record's being live or removed.
"""

import os
import socket
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Set
from dataclasses import asdict, dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple, TypeAlias

from bylgja.config.catalog import config_file
from bylgja.config.source.loader import read_draft
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.crawl.log import RunLog
from bylgja.data.runs import only_run_id
from bylgja.model import clock
from bylgja.model.causes import crawl_command
from bylgja.model.errors import BylgjaError
from bylgja.model.fetching import Validators
from bylgja.model.records import DUE, Change, ChangeKind, Record, Value, Values, Write, is_filled
from bylgja.model.runs import Run, RunRequest
from bylgja.model.text import count_of
from bylgja.store.store import Store, open_store

EXAMPLES_KEPT = 20

Pair: TypeAlias = tuple[Value, Value]  # old, new

_IS_LIVE = "_is_live"  # Treated like a field. No stored field's name starts with `_`.


class SourceBusyError(BylgjaError):
    """Another run holds the source's lock."""


@dataclass(frozen=True, slots=True)
class Reversal:
    """One value that the run changed. `field` is None for an addition, a removal or a return."""

    key: str
    url: str
    field: str | None
    before: Value  # before the run
    current: Value  # before the undo


@dataclass(slots=True)
class Undo:
    """What an undo did, or would do. The lists hold the first EXAMPLES_KEPT of each kind."""

    undone_run_id: str
    source: str
    run: Run | None = None  # the undo's own run; None for a dry run
    records: int = 0  # those that it writes, each counted once
    records_restored: int = 0
    values_restored: int = 0
    records_brought_back: int = 0
    records_removed: int = 0
    records_left_alone: int = 0  # those in which a later run's change stands
    records_already_undone: int = 0
    reversed: list[Reversal] = field(default_factory=list)
    left_alone: list[Reversal] = field(default_factory=list)

    def as_json(self) -> dict[str, Any]:
        run = self.run and self.run.as_json()
        return asdict(replace(self, run=None)) | {"run": run, "dry_run": run is None}

    def summary(self) -> str:
        """Return a few sentences that say what was done, or would be, and what was left alone."""
        name = f"run {self.undone_run_id}"
        done = [
            f"{count_of(number, 'record')} {what}"
            for number, what in (
                (self.records_restored, f"restored ({count_of(self.values_restored, 'value')})"),
                (self.records_brought_back, "brought back"),
                (self.records_removed, "marked as removed"),
            )
            if number
        ]
        verb = "Undid" if self.run else "Would undo"
        sentences = [
            f"{verb} {name}: {', '.join(done)}." if done else f"Nothing to undo in {name}."
        ]
        if self.records_left_alone:
            records = count_of(self.records_left_alone, "record")
            sentences.append(f"In {records}, what a later run changed again is left alone.")
        if self.records_already_undone:
            records = count_of(self.records_already_undone, "record")
            sentences.append(f"In {records}, everything is already as it was before that run.")
        if not (done or self.records_left_alone or self.records_already_undone):
            sentences.append("It changed no record.")
        return " ".join(sentences)


def undo(
    workspace: Workspace,
    run_id: str,
    *,
    dry_run: bool = False,
    before_writing: Callable[[Store], None] = lambda _: None,
) -> Undo:
    """Undo the run whose id is, or starts with, `run_id`, in one transaction.

    A dry run writes nothing and takes no lock. Raises UsageError if `run_id` does not name exactly
    one run, and SourceBusyError. `before_writing` is called under the source's lock, and may raise
    to call the undo off.
    """
    with open_store(workspace, create=False) as store:
        if not dry_run:
            settle_crashes(workspace, store)
        report = Undo(*_find_run(store, run_id))
        _refuse_if_running(store, report)
        defaults = _defaults(workspace, report.source)
        if dry_run:
            with store.snapshot():
                deque(_writes(store, report, defaults, ""), maxlen=0)
            return report
        holder = (
            f"an undo of run {report.undone_run_id} (pid {os.getpid()} on {socket.gethostname()})"
        )
        if not (lock := store.locks.acquire(report.source, holder)):
            raise SourceBusyError(
                f"{report.source} is in use by {store.locks.holder(report.source) or 'another run'}"
                ", so nothing was undone. Try again when that has ended."
            )
        with lock:
            before_writing(store)
            run = _carry_out(store, report, defaults)
    log = RunLog(workspace.log_dir, run)
    log.line("start", mode=run.mode, undoes=report.undone_run_id)
    report.run = log.end(run)
    return report


def _find_run(store: Store, prefix: str) -> tuple[str, str]:
    """Return the run's id and its source. A pruned run is found by its events."""
    start = prefix.strip().lower()
    sources = {run.run_id: run.source for run in store.runs.starting_with(start, 2)}
    sources |= store.changes.runs_starting_with(start, 2)
    run_id = only_run_id(prefix, sorted(sources) if start else [])
    return run_id, sources[run_id]


def _refuse_if_running(store: Store, report: Undo) -> None:
    run = store.runs.get(report.undone_run_id)
    if run and run.status == "running" and store.locks.is_held(run.source):
        raise SourceBusyError(
            f"Run {run.run_id} is still running, so nothing was undone. Stop it or let it end, and "
            "try again."
        )


def _defaults(workspace: Workspace, name: str) -> Values:
    """Return the defaults of the source's fields. Its config may be broken or gone."""
    source = read_draft(workspace, config_file(workspace, name)).source
    fields = (*source.listing_fields, *source.fields)
    return {each.name: each.default for each in fields if each.default is not None}


def _carry_out(store: Store, report: Undo, defaults: Values) -> Run:
    """Commit the run's row together with its writes, so that a killed undo leaves no trace."""
    with store.transaction():
        verticals = {each.name: each.vertical for each in store.catalog.sources()}
        run = Run.begin(RunRequest(report.source, "undo"), verticals.get(report.source))
        for writes in _writes(store, report, defaults, run.run_id):
            store.records.write(writes)
        report.run = run
        advice = f"Fix the cause, and then fetch these records again: {crawl_command(run.source)}"
        run = replace(
            run,
            status="success",
            finished_at=clock.now(),
            detail=report.summary(),
            next_step=advice if report.records else None,
            records_updated=report.records - report.records_removed,
            records_changed=report.records_restored,
            records_removed=report.records_removed,
        )
        store.runs.save_undo(run, report.undone_run_id)
    return run


def _writes(store: Store, report: Undo, defaults: Values, run_id: str) -> Iterator[list[Write]]:
    """Yield the writes for a few records at a time, and count them in `report`."""
    # All the events have one time, so that `--as-of` never shows half an undo.
    now, undo_ids = clock.now(), store.runs.undo_ids(report.source)
    first_id = store.changes.first_id_of_run(report.undone_run_id)
    for record_ids in store.changes.records_of_run(report.undone_run_id, first_id):
        histories = {each: _RecordEvents(report.undone_run_id, undo_ids) for each in record_ids}
        for record_id, change in store.changes.of_records(record_ids, from_id=first_id):
            histories[record_id].add(change)
        writes: list[Write] = []
        for record in store.records.load(record_ids):
            history = histories[record.id or 0]
            verdict = history.verdict(record)
            _count(report, record, verdict)
            if verdict.to_reverse:
                new = _reverted(record, verdict.to_reverse, defaults, history, now)
                events = _events(verdict.to_reverse)
                writes += [
                    Write(record, new, Change(now, run_id, new.source, new.key, new.url, *event))
                    for event in events
                ]
        yield writes


class _Verdict(NamedTuple):
    """Each pair is the current value, and the value before the run."""

    to_reverse: Mapping[str, Pair]
    to_leave: Mapping[str, Pair]


class _RecordEvents:
    """What the run did to one record, and which of the later changes to it still stand."""

    def __init__(self, run_id: str, undo_ids: Set[str]) -> None:
        self._run_id, self._undo_ids = run_id, undo_ids
        self._changed: dict[str, Pair] = {}
        self._later: dict[str, deque[Pair]] = {}
        self.is_addition = False
        self.old_provenance: dict[str, str] = {}

    def add(self, change: Change) -> None:
        """Take the record's next event. A change and the undo of it cancel each other out."""
        pairs = {} if change.kind == "added" else dict(change.fields)
        if change.kind != "changed":
            pairs[_IS_LIVE] = (change.kind == "removed", change.kind != "removed")
        if change.run_id == self._run_id:
            self.is_addition |= change.kind == "added"
            self.old_provenance = {**change.old_provenance, **self.old_provenance}
            for name, (old, new) in pairs.items():
                self._changed[name] = (self._changed.get(name, (old,))[0], new)
            return
        for name in pairs.keys() & self._changed.keys():
            # Each undo cancels at most one change, so more than these can never all be cancelled.
            later = self._later.setdefault(name, deque(maxlen=len(self._undo_ids) + 1))
            if later and change.run_id in self._undo_ids and later[-1] == pairs[name][::-1]:
                later.pop()
            else:
                later.append(pairs[name])

    def verdict(self, record: Record) -> _Verdict:
        values = {**record.values, _IS_LIVE: record.removed_at is None}
        to_reverse, to_leave = {}, {}
        for name, (old, new) in self._changed.items():
            current = values.get(name)
            if _is_same(current, old):
                continue
            # A field that has since been made volatile changes with no event.
            if self._later.get(name) or not _is_same(current, new):
                to_leave[name] = (current, old)
            else:
                to_reverse[name] = (current, old)
        return _Verdict(to_reverse, to_leave)


def _reverted(
    record: Record,
    pairs: Mapping[str, Pair],
    defaults: Values,
    history: _RecordEvents,
    now: datetime,
) -> Record:
    """Return the record with its earlier values, due to be fetched in full.

    It keeps its `fingerprint` and `crawled_at`, without which the guard would not compare the next
    reading with the restored values.
    """
    restored = {name: before for name, (_, before) in pairs.items() if name != _IS_LIVE}
    # An event does not say whether a value was the field's default, so assume that it was.
    filled = {
        name
        for name, value in restored.items()
        if is_filled(value) and not _is_same(value, defaults.get(name))
    }
    # The place where the run found a value must not vouch for that value on the next crawl.
    provenance = {name: text for name, text in record.provenance.items() if name not in restored}
    provenance |= {name: text for name, text in history.old_provenance.items() if name in restored}
    record = record._replace(
        values={**record.values, **restored},
        changed_at=now,
        filled=record.filled.difference(restored) | filled,
        lost=record.lost - filled,
        provenance=provenance,
        signal=DUE,
        validators=Validators(),
        validators_url=None,
    )
    if _IS_LIVE not in pairs:
        return record
    record = record._replace(removed_at=now if pairs[_IS_LIVE][0] else None, times_unlisted=0)
    # Nothing that the run read of a new record may serve as evidence if the record returns.
    return record._replace(provenance={}, fingerprint="") if history.is_addition else record


def _events(pairs: Mapping[str, Pair]) -> Iterator[tuple[ChangeKind, Mapping[str, Pair]]]:
    """Yield the kind and fields of each event. As in a crawl, a removal has no fields."""
    fields = {name: pair for name, pair in pairs.items() if name != _IS_LIVE}
    if pairs.get(_IS_LIVE) == (False, True):
        yield "returned", fields
        return
    if fields:
        yield "changed", fields
    if _IS_LIVE in pairs:
        yield "removed", {}


def _count(report: Undo, record: Record, verdict: _Verdict) -> None:
    to_reverse, to_leave = verdict
    values = len(to_reverse) - (_IS_LIVE in to_reverse)
    report.records += bool(to_reverse)
    report.records_restored += bool(values)
    report.values_restored += values
    report.records_brought_back += to_reverse.get(_IS_LIVE) == (False, True)
    report.records_removed += to_reverse.get(_IS_LIVE) == (True, False)
    report.records_left_alone += bool(to_leave)
    report.records_already_undone += not (to_reverse or to_leave)
    for examples, pairs in ((report.reversed, to_reverse), (report.left_alone, to_leave)):
        if len(examples) < EXAMPLES_KEPT:
            examples += _reversals(record, pairs)
            del examples[EXAMPLES_KEPT:]


def _reversals(record: Record, pairs: Mapping[str, Pair]) -> Iterable[Reversal]:
    for name, (current, before) in pairs.items():
        if name == _IS_LIVE:
            states = ("live", "removed") if before else ("removed", "live")
            yield Reversal(record.key, record.url, None, *states)
        else:
            yield Reversal(record.key, record.url, name, before, current)


def _is_same(one: Value, other: Value) -> bool:
    return one == other and isinstance(one, bool) == isinstance(other, bool)  # True equals 1
