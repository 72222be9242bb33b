"""Carries out `health.auto_repair`: repairs the config after a bad run, and crawls again.

It all happens in the run's own process, so it keeps the run's slot and ends at the run's deadline.
A journal is written before the config, so that the next scheduled run can judge a repair whose
process was killed.
"""

import json
import socket
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from hashlib import sha256
from shlex import quote

from bylgja.alerts.delivery import log_alert_event
from bylgja.alerts.incidents import plain_message
from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.repair.churn import Churn
from bylgja.authoring.repair.command import Repair, keep_copy, repair, replace_config
from bylgja.config.inheritance import last_edited_at
from bylgja.config.workspace import Workspace
from bylgja.crawl.job import Job
from bylgja.crawl.log import RunLog
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Interrupted, Stopper
from bylgja.data.undo import undo
from bylgja.extract.fields.provenance.places import STRUCK, Provenance
from bylgja.health.report import Health, health
from bylgja.model import clock
from bylgja.model.alerts import REPAIR_NOTE, REPAIR_TAKEN_BACK, Audience, repair_lock_name
from bylgja.model.causes import next_step
from bylgja.model.errors import BylgjaError
from bylgja.model.records import Change, Record, Write, is_filled
from bylgja.model.runs import Cause, Progress, Run
from bylgja.model.text import count_of
from bylgja.notify.routing import health_recipients
from bylgja.store.store import Store, open_store
from bylgja.system.files import make_folder, replacing

_CAUSES = ("zero_items", "layout_changed", "wrong_values", "incomplete_listing", "few_items")
_LONGEST_SEARCH_SECONDS = 300
_PAUSE_AFTER_FAILURE = timedelta(hours=1)
# The second crawl may differ from the stored records by this share of them, or by this many.
_MOST_DIFFERENT = 0.2
_FEW = 2
_MOST_EMPTIED = 0.02  # of the records, for a repaired field that all of them had
_MOST_DIFF_LINES = 80


@dataclass(frozen=True, slots=True)
class _Journal:
    """A repair that is in the config file, and that no crawl has confirmed yet."""

    since: str
    digest: str  # of the repaired file
    backup: str  # a file beside the config
    cause: Cause | None  # this and the detail are those of the run that failed
    detail: str | None
    most_changed: dict[str, int]  # for each repaired field, the records in which it may change
    always_filled: list[str]  # the repaired fields that every record had
    never_struck: list[str]  # those that no record had read from struck-out text
    changes: list[str]
    diff: str


def run_and_repair(
    workspace: Workspace, job: Job, stopper: Stopper, on_progress: Callable[[Progress], None]
) -> Run:
    """Run the job as `run_source` does. If a repair is tried, return the run that followed it."""
    attempt = _Attempt(workspace, job, stopper, on_progress)
    try:
        with open_store(workspace) as store:
            # While this is held, the watchdog leaves the source's alerts to this run.
            if lock := store.locks.acquire(repair_lock_name(job.source.name), "a repair"):
                with lock:
                    attempt.carry_out(store)
    except (BylgjaError, OSError) as error:
        if attempt.run:
            attempt.note([f"it was given up. {error}"])
    return attempt.run or run_source(workspace, job, stopper, on_progress)


class _Attempt:
    def __init__(
        self, workspace: Workspace, job: Job, stopper: Stopper, report: Callable[[Progress], None]
    ) -> None:
        self._workspace, self._job, self._stopper, self._report = workspace, job, stopper, report
        self._name, self._file = job.source.name, job.source.file
        self._journal_file = workspace.data_dir / "repairs" / f"{self._name}.json"
        self._provenance: dict[str, Mapping[str, str]] = {}
        self.run: Run | None = None  # the latest that has ended

    def carry_out(self, store: Store) -> None:
        journal = self._unfinished()
        first = self._crawl(self._job)
        if first.status == "skipped" or first.stopped_by == "signal":
            return
        if journal:
            self._settle(store, journal, first)
            return
        before = self._health()
        if not (before.is_bad and before.cause in _CAUSES):
            return
        if notes := self._recent_notes(store, first):
            self.note(notes)
            return
        left = first.timeout_seconds - (first.duration_seconds or 0)
        deadline = time.monotonic() + left
        if (found := self._search(min(left / 2, _LONGEST_SEARCH_SECONDS))) is None:
            return
        if doubts := list(_doubts(found)):
            self.note(
                [
                    *(f"nothing was changed, because {d}." for d in doubts),
                    *self._proposal(_changes(found)),
                ]
            )
            return
        journal = self._apply(store, found, before)
        request = replace(self._job.run_request, timeout_seconds=deadline - time.monotonic())
        source = checked_source(self._workspace, self._name)
        begun = Run.begin(request, first.vertical)
        second = self._crawl(replace(self._job, source=source, run_request=request, run=begun))
        if second.status == "skipped":
            self.run = first
        self._settle(store, journal, second)

    def note(self, lines: Sequence[str]) -> None:
        """Add lines to the latest run's record, from which the usual alert takes them."""
        assert self.run
        notes = [self._job.source.secrets.mask(f"{REPAIR_NOTE}{line}") for line in lines]
        self.run = replace(self.run, warnings=(*self.run.warnings, *notes))
        RunLog(self._workspace.log_dir, self.run).line("repair", detail=" ".join(notes))
        with suppress(BylgjaError), open_store(self._workspace) as store:
            store.runs.save(self.run)

    def _proposal(self, changes: Sequence[str]) -> list[str]:
        command = f"to apply this: bylgja repair --source {quote(self._name)} --apply"
        return [*(f"proposed for {each}" for each in changes), command] if changes else []

    def _crawl(self, job: Job) -> Run:
        self.run = run_source(self._workspace, job, self._stopper, self._report)
        return self.run

    def _health(self) -> Health:
        return health(self._workspace, [self._name])[0]

    def _recent_notes(self, store: Store, run: Run) -> list[str]:
        """Return the outcome of a recent attempt at the same problem, which would only repeat."""
        same = []
        for each in store.runs.begun_since(self._name, clock.now() - _PAUSE_AFTER_FAILURE, 100):
            if each.status == "success" and not each.warnings and each.run_id != run.run_id:
                break
            same.append(each)
        written_at = last_edited_at(self._file)
        for each in same:
            notes = [
                w.removeprefix(REPAIR_NOTE) for w in each.warnings if w.startswith(REPAIR_NOTE)
            ]
            is_alike = (each.cause, each.coverage) == (run.cause, run.coverage)
            is_current = written_at and each.finished_at and written_at <= each.finished_at
            is_original = notes and not notes[0].startswith("the last attempt")
            if is_original and ((is_alike and is_current) or REPAIR_TAKEN_BACK in each.warnings):
                return [f"the last attempt was at {clock.iso_seconds(each.started_at)}.", *notes]
        return []

    def _search(self, seconds: float) -> Repair | None:
        self._stopper.before_slow_parse(lambda: None, only_if=lambda: False)
        self._stopper.start(seconds)
        try:
            return self._stopper.interruptible(
                lambda: repair(self._workspace, self._name, prove=True)
            )
        except Interrupted:
            why = f"the search was stopped by a {self._stopper.reason}."
        except Exception as error:  # The first run is over, and must still be reported.
            why = str(error) if isinstance(error, BylgjaError) else f"of a fault: {error!r}"
        self.note([f"nothing was changed, because {why[:1].lower()}{why[1:]}"])
        return None

    def _unfinished(self) -> _Journal | None:
        """Return the journal of a killed repair, unless the config is no longer as it left it."""
        with suppress(FileNotFoundError, ValueError, TypeError):
            journal = _Journal(**json.loads(self._journal_file.read_bytes()))
            if journal.digest == sha256(self._file.read_bytes()).hexdigest():
                return journal
        self._journal_file.unlink(missing_ok=True)
        return None

    def _apply(self, store: Store, found: Repair, before: Health) -> _Journal:
        validated_source(self._workspace, found.new)
        names = sorted({name for each in found.proposals for name in each.names})
        if any(name.startswith("_") for name in names):
            names += [each.name for each in self._job.source.fields if each.expression]
        always_filled, never_struck = set(names), set(names)
        for record in store.records.scan(self._name):
            self._provenance[record.key] = record.provenance
            always_filled &= record.filled
            never_struck -= _struck_names(record)
        churn, count = Churn(self._job.source, store), len(self._provenance)
        journal = _Journal(
            clock.iso(clock.now()),
            sha256(found.new.encoded()).hexdigest(),
            keep_copy(found.old).name,
            before.cause,
            before.detail,
            {name: churn.most_changed(name, count) for name in names},
            sorted(always_filled),
            sorted(never_struck),
            [self._job.source.secrets.mask(line) for line in _changes(found)],
            found.diff,
        )
        make_folder(self._journal_file.parent)
        with replacing(self._journal_file) as file:
            file.write(json.dumps(asdict(journal)).encode())
        replace_config(found.old, found.new)
        return journal

    def _settle(self, store: Store, journal: _Journal, run: Run) -> None:
        """Keep the repair and say so, or take back both it and what it stored."""
        if fault := self._fault(store, journal, run):
            self._take_back(store, journal, run, fault)
        else:
            self._announce(store, journal, run)
        self._journal_file.unlink()

    def _fault(self, store: Store, journal: _Journal, run: Run) -> str | None:
        now = self._health()
        is_stopped = run.stopped_by not in (None, "max_items", "max_pages")
        if run.status in ("failed", "skipped") or is_stopped or run.records_held:
            return run.detail or f"It held {count_of(run.records_held, 'record')}."
        if now.is_bad or now.cause in _CAUSES:
            return now.detail
        for record in store.records.scan(self._name):
            if struck := _struck_names(record).intersection(journal.never_struck):
                return f"At {record.url} it read a {min(struck)} that is struck out."
        changes = store.changes.select([self._name], since=clock.parse_time(journal.since))
        # A change that is dated ahead was made by an earlier run, with a wrong clock.
        own = (each for each in changes if not clock.is_ahead(each.at))
        return next(_excesses(own, journal, store.records.tally(self._name).live), None)

    def _announce(self, store: Store, journal: _Journal, run: Run) -> None:
        diff, backup = journal.diff.split("\n"), self._file.with_name(journal.backup)
        lines = [
            f"{self._name} was failing ({journal.cause}). {journal.detail}",
            f"Its config on {socket.gethostname()} was repaired, and the next crawl was good "
            f"({count_of(run.records_processed, 'record')}):",
            # An alert's lines are shortened, which can hide the change in a config of one line.
            *(f"  {each}" for each in journal.changes),
            "",
            *diff[:_MOST_DIFF_LINES],
            *["…"] * (len(diff) > _MOST_DIFF_LINES),
            "",
            f"To go back: cp {quote(str(backup))} {quote(str(self._file))}",
            f"To take back what it stored: bylgja undo {run.run_id}",
            "Set health.auto_repair to false as well, or the next run repairs it again.",
        ]
        title, secrets = f"{self._name} was repaired", self._job.source.secrets
        message = replace(
            plain_message("repair", [self._name], title, lines, secrets),
            audience=Audience(health_recipients(self._workspace, self._name)),
        )
        with store.transaction():
            store.alerts.close_incident(self._name)  # This alert also tells of the recovery.
            store.alerts.add(message, clock.now())
        log_alert_event(
            self._workspace, "alert", kind="repair", title=message.title, body=message.body
        )

    def _take_back(self, store: Store, journal: _Journal, run: Run, fault: str) -> None:
        """The config is put back last, so that a kill leaves the repair to be judged again."""
        if run.status != "skipped":
            step = next_step(journal.cause, run)
            self.run = replace(
                run, status="failed", cause=journal.cause, detail=journal.detail, next_step=step
            )
        taken_back = REPAIR_TAKEN_BACK.removeprefix(REPAIR_NOTE)
        self.note(
            [
                taken_back,
                f"the crawl with it was not good. {fault}",
                *self._proposal(journal.changes),
            ]
        )
        try:
            for each in store.runs.begun_since(self._name, clock.parse_time(journal.since)):
                if each.schedule and each.status not in ("skipped", "running"):
                    undo(self._workspace, each.run_id)
            self._restore_provenance(store)
        finally:
            if journal.digest == sha256(self._file.read_bytes()).hexdigest():
                backup = self._file.with_name(journal.backup)
                replace_config(ConfigText.read(self._file), ConfigText.read(backup))
                backup.unlink()

    def _restore_provenance(self, store: Store) -> None:
        """The guard does not judge a field that was last read with another config."""
        with store.transaction():
            for record in store.records.scan(self._name):
                provenance = self._provenance.get(record.key, record.provenance)
                if provenance != record.provenance:
                    store.records.write([Write(record, record._replace(provenance=provenance))])


def _struck_names(record: Record) -> set[str]:
    known = ((name, text) for name, text in record.provenance.items() if text)
    return {name for name, text in known if STRUCK in Provenance.parse(text).marks}


def _excesses(changes: Iterable[Change], journal: _Journal, records: int) -> Iterator[str]:
    """Yield each way in which a crawl has changed more than the site is likely to have."""
    counts: Counter[tuple[str, str]] = Counter()
    for change in changes:
        counts[change.kind, ""] += 1
        for name, (old, new) in change.fields.items() if change.kind == "changed" else ():
            counts["changed", name] += is_filled(old)
            counts["emptied", name] += not is_filled(new)
    most = max(_FEW, _MOST_DIFFERENT * records)
    limits = {
        **{("changed", name): max(most, each) for name, each in journal.most_changed.items()},
        **{("emptied", name): _MOST_EMPTIED * records for name in journal.always_filled},
        ("added", ""): most,
        ("removed", ""): most,
    }
    for (kind, name), limit in limits.items():
        if (count := counts[kind, name]) > limit:
            what = f"{name} in " * bool(name) + count_of(count, "record")
            yield f"It {kind} {what}, too many to be sure."


def _doubts(found: Repair) -> Iterator[str]:
    yield from (f"it has no proposal for {each.where}: {each.reason}" for each in found.doubts)
    yield from (each.caveat for each in found.proposals if each.caveat)
    if found.disproof:
        yield found.disproof
    if not (found.proposals or found.doubts):
        yield "it found no broken selector"


def _changes(found: Repair) -> list[str]:
    """A change that only removes keys is shown as those keys with the value null."""
    keys = ((each.where, each.new or dict.fromkeys(each.old)) for each in found.proposals)
    return [f"{where}: {json.dumps(new, ensure_ascii=False)}" for where, new in keys]
