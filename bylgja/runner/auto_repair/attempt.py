"""Repairs the config after a bad run, crawls again, and then keeps the repair or takes it back.

It all happens in the run's own process, so it keeps the run's slot and ends at the run's deadline.
"""

import socket
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from shlex import quote

from bylgja.alerts.delivery import log_alert
from bylgja.alerts.incidents import plain_message
from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.repair.command import Repair, repair, replace_config
from bylgja.config.workspace import Workspace
from bylgja.crawl.job import Job
from bylgja.crawl.log import RunLog
from bylgja.crawl.run import run_source
from bylgja.crawl.sources import checked_source
from bylgja.crawl.stopping import Interrupted, Stopper
from bylgja.data.undo import undo
from bylgja.health.report import Health, health
from bylgja.model import clock
from bylgja.model.alerts import REPAIR_NOTE, REPAIR_TAKEN_BACK, Audience, repair_lock_name
from bylgja.model.causes import next_step
from bylgja.model.errors import BylgjaError
from bylgja.model.records import Write
from bylgja.model.runs import Progress, Run
from bylgja.model.text import count_of
from bylgja.notify.routing import health_recipients
from bylgja.runner.auto_repair.journal import Journal, changes_in
from bylgja.runner.auto_repair.pause import GIVEN_UP, recent_outcome
from bylgja.store.store import Store, open_store

_CAUSES = ("zero_items", "layout_changed", "wrong_values", "incomplete_listing", "few_items")
_LONGEST_SEARCH_SECONDS = 300
_MOST_DIFF_LINES = 80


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
            attempt.note([f"{GIVEN_UP} {error}"])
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
        journal = Journal.load(self._journal_file, self._file)
        first = self._crawl(self._job)
        if first.status == "skipped" or first.stopped_by == "signal":
            return
        if journal:
            self._settle(store, journal, first)
            return
        before = self._health()
        if not (before.is_bad and before.cause in _CAUSES):
            return
        if first.suspects and all(each.field == "_url" for each in first.suspects):
            return  # No selector can mend a redirect.
        if notes := recent_outcome(store, first, self._file):
            self.note(notes)
            return
        left = first.timeout_seconds - (first.duration_seconds or 0)
        deadline = time.monotonic() + left
        if (found := self._search(min(left / 2, _LONGEST_SEARCH_SECONDS))) is None:
            return
        if doubts := list(_doubts(found)):
            reasons = (f"nothing was changed, because {each}." for each in doubts)
            self.note([*reasons, *self._proposal(changes_in(found))])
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
        self.note([f"{GIVEN_UP} {why[:1].lower()}{why[1:]}"])
        return None

    def _apply(self, store: Store, found: Repair, before: Health) -> Journal:
        validated_source(self._workspace, found.new)
        self._provenance = {each.key: each.provenance for each in store.records.scan(self._name)}
        journal = Journal.begin(store, self._job.source, found, before)
        journal.save(self._journal_file)
        replace_config(found.old, found.new)
        return journal

    def _settle(self, store: Store, journal: Journal, run: Run) -> None:
        """Keep the repair and say so, or take back both it and what it stored."""
        if fault := self._fault(store, journal, run):
            self._take_back(store, journal, run, fault)
        else:
            self._announce(store, journal, run)
        self._journal_file.unlink()

    def _fault(self, store: Store, journal: Journal, run: Run) -> str | None:
        now = self._health()
        is_stopped = run.stopped_by not in (None, "max_items", "max_pages")
        if run.status in ("failed", "skipped") or is_stopped or run.records_held:
            return run.detail or f"It held {count_of(run.records_held, 'record')}."
        if now.is_bad or now.cause in _CAUSES:
            return now.detail
        return journal.fault_in_records(store, self._name)

    def _announce(self, store: Store, journal: Journal, run: Run) -> None:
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
        log_alert(self._workspace, message)

    def _take_back(self, store: Store, journal: Journal, run: Run, fault: str) -> None:
        """The config is put back last, so that a kill leaves the repair to be judged again."""
        if run.status != "skipped":
            step = next_step(journal.cause, run)
            self.run = replace(
                run, status="failed", cause=journal.cause, detail=journal.detail, next_step=step
            )
        taken_back = REPAIR_TAKEN_BACK.removeprefix(REPAIR_NOTE)
        reason = f"the crawl with it was not good. {fault}"
        self.note([taken_back, reason, *self._proposal(journal.changes)])
        try:
            for each in store.runs.begun_since(self._name, clock.parse_time(journal.since)):
                if each.schedule and each.status not in ("skipped", "running"):
                    undo(self._workspace, each.run_id)
            self._restore_provenance(store)
        finally:
            if journal.is_applied_to(self._file):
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


def _doubts(found: Repair) -> Iterator[str]:
    yield from (f"it has no proposal for {each.where}: {each.reason}" for each in found.doubts)
    yield from (each.caveat for each in found.proposals if each.caveat)
    if found.disproof:
        yield found.disproof
    if not (found.proposals or found.doubts):
        yield "it found no broken selector"
