"""Reviews a run, and repairs, accepts or undoes it once the user has confirmed that.

A confirmation is a digest of the source's last run and its config's time of change. An action is
refused if the digest that the user saw is no longer the current one.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass
from difflib import unified_diff
from functools import partial
from hashlib import sha256
from typing import Any

from werkzeug.exceptions import Conflict, TooManyRequests

from bylgja.authoring.configtext import validated_source
from bylgja.authoring.preview.command import preview
from bylgja.authoring.repair.command import Repair, keep_copy, repair, replace_config
from bylgja.config.catalog import config_file, heading, refuse_if_extended
from bylgja.config.inheritance import last_edited_at
from bylgja.config.jsonedit import tidy_json
from bylgja.config.schedule.loader import load_timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.guard.doubts import FAULT_WORDS
from bylgja.crawl.sources import checked_source
from bylgja.data.undo import SourceBusyError, Undo, undo
from bylgja.model.errors import UsageError
from bylgja.model.records import Value, is_filled
from bylgja.model.runs import Run, RunRequest
from bylgja.model.text import count_of
from bylgja.practice.serving import practice_site_for_source
from bylgja.store.pages import Pages
from bylgja.store.store import Store, open_store
from bylgja.web.actions.limits import READING, allowed_part, check_edit
from bylgja.web.actions.tasks import WebTask, start_crawl, tasks
from bylgja.webhooks.background import send_events_of

_REPAIR_SECONDS = 600
_COMPARISON_SECONDS = 20
_RUNS_SEARCHED = 200
# With fewer records, too few would be left for the search once a third is kept back for the proof.
_LEAST_FOR_PROOF = 12


@dataclass(frozen=True, slots=True)
class HeldValue:
    url: str
    field: str
    stored: Value
    read: Value
    reason: str


@dataclass(frozen=True, slots=True)
class RunReview:
    run: Run
    later_run_id: str | None  # the source's last crawl, if that is not this run
    records_stored: int
    confirmation: str

    @property
    def can_accept(self) -> bool:
        is_doubted = self.run.records_held or "--accept" in (self.run.next_step or "")
        return bool(is_doubted) and self._is_current

    @property
    def can_repair(self) -> bool:
        is_wrong = self.run.records_held or self.run.status in ("failed", "partial")
        return bool(is_wrong and self.records_stored) and self._is_current

    @property
    def _is_current(self) -> bool:
        return not self.later_run_id and self.run.status != "running"


@dataclass(frozen=True, slots=True)
class RepairOffer:
    repair: Repair
    run: Run
    diff: str
    is_proven: bool  # it gave the stored values of records that the search did not see
    refusal: str | None  # why the web may not write it
    records_stored: int
    confirmation: str

    @property
    def can_apply(self) -> bool:
        return bool(self.repair.proposals) and not self.refusal

    def as_json(self) -> dict[str, Any]:
        proposals = [
            {"where": each.where, "reproduced": each.reproduced, "sampled": each.sampled}
            for each in self.repair.proposals
        ]
        return {
            "source": self.repair.source,
            "diff": self.diff,
            "proposals": proposals,
            "unresolved": list(map(asdict, self.repair.doubts)),
            "notes": list(self.repair.notes),
            "disproof": self.repair.disproof,
            **{name: getattr(self, name) for name in ("is_proven", "refusal", "can_apply")},
            "records_stored": self.records_stored,
            "records_held": self.run.records_held,
            "confirmation": self.confirmation,
        }


def review_of(workspace: Workspace, run: Run) -> RunReview:
    with open_store(workspace, create=False) as store:
        confirmation = _confirmation(workspace, store, run.source)
        crawls = (each for each in _runs(store, run.source) if each.mode != "undo")
        last = next(crawls, run)
        stored = store.records.tally(run.source).live
    return RunReview(run, None if last.run_id == run.run_id else last.run_id, stored, confirmation)


def held_values(workspace: Workspace, review: RunReview) -> tuple[list[HeldValue], str | None]:
    """Return examples of what the run held, and the reason if some could not be worked out.

    A run keeps examples of wrong values. Missing values are found by reading its saved pages.
    """
    run = review.run
    values = [
        HeldValue(each.url, suspect.field, each.stored, each.read, _reason(suspect.kind))
        for suspect in run.suspects
        for each in suspect.examples
    ]
    if review.later_run_id or run.records_held <= len({each.url for each in values}):
        return values, None
    task = WebTask("comparison", run.source, _COMPARISON_SECONDS, "Reading.", asked=run.run_id)
    try:
        task = tasks().start(task, partial(_lost_values, workspace, run))
    except TooManyRequests as error:
        return values, error.description
    task.ended.wait()
    shown = {(each.url, each.field) for each in values}
    values += (each for each in task.result or () if (each.url, each.field) not in shown)
    return values, task.error


def accept(workspace: Workspace, run: Run, confirmation: str) -> WebTask:
    """Crawl again with the guard off, as `crawl --accept` does."""
    review = review_of(workspace, run)
    _check_unchanged(review.confirmation, confirmation, run.source)
    if not review.can_accept:
        raise Conflict(_why_not(review, "accept"))
    purpose = f"Accepting {count_of(run.records_held, 'held record')}, with the guard off."
    return start_crawl(workspace, _again(workspace, run, accepts=True), purpose)


def start_repair(workspace: Workspace, run: Run) -> WebTask:
    review = review_of(workspace, run)
    if not review.can_repair:
        raise Conflict(_why_not(review, "repair"))
    task = WebTask("repair", run.source, _REPAIR_SECONDS, "Starting.", asked=run.run_id)
    return tasks().start(task, partial(_offer_repair, workspace, review), reports_progress=True)


def apply_repair(workspace: Workspace, task_id: str, confirmation: str) -> WebTask | None:
    """Write the repair, keep a copy of the old config, and crawl again if a task can start."""
    offer: RepairOffer = tasks().finished(task_id, "repair").result
    name, old, new = offer.repair.source, offer.repair.old, offer.repair.new
    if not offer.can_apply:
        raise Conflict(offer.refusal or "The repair proposes no change, so none can be applied.")
    _check_unchanged(offer.confirmation, confirmation, name)
    with open_store(workspace) as store:
        if not (lock := store.locks.acquire(name, "a repair from the dashboard")):
            raise Conflict(f"{name} is being crawled. Try again when that run has ended.")
        with lock:
            _check_unchanged(_confirmation(workspace, store, name), confirmation, name)
            refuse_if_extended(workspace, name)
            validated_source(workspace, new)
            backup = keep_copy(old)
            replace_config(old, new)
    purpose = f"Wrote configs/{old.file.name}. The old config is kept as {backup.name}."
    with suppress(TooManyRequests):
        return start_crawl(workspace, _again(workspace, offer.run, accepts=False), purpose)
    return None


def plan_undo(workspace: Workspace, run: Run) -> tuple[Undo, str]:
    """Return what an undo would do, and its confirmation."""
    confirmation = review_of(workspace, run).confirmation
    try:
        return undo(workspace, run.run_id, dry_run=True), confirmation
    except SourceBusyError as error:
        raise Conflict(str(error)) from None


def confirmed_undo(workspace: Workspace, run: Run, confirmation: str) -> Undo:
    def check(store: Store) -> None:
        _check_unchanged(_confirmation(workspace, store, run.source), confirmation, run.source)

    try:
        done = undo(workspace, run.run_id, before_writing=check)
    except SourceBusyError as error:
        raise Conflict(str(error)) from None
    if done.run:
        send_events_of(workspace, done.run)
    return done


def _runs(store: Store, source: str) -> Iterator[Run]:
    recent = store.runs.recent(source, _RUNS_SEARCHED, with_undos=True)
    return (run for run in recent if run.status != "skipped")


def _confirmation(workspace: Workspace, store: Store, source: str) -> str:
    last = next(_runs(store, source), None)
    state = (last and (last.run_id, last.status), last_edited_at(config_file(workspace, source)))
    return sha256(repr(state).encode()).hexdigest()[:32]


def _check_unchanged(current: str, confirmed: str, source: str) -> None:
    if confirmed != current:
        raise Conflict(
            f"Nothing was done, because {source} has had another run or its config has changed "
            "since you looked. Review it again."
        )


def _why_not(review: RunReview, verb: str) -> str:
    if review.later_run_id:
        return f"{review.run.source} has been crawled since. Review run {review.later_run_id}."
    return f"This run has left nothing to {verb}."


def _reason(kind: str) -> str:
    if kind.startswith("redirect_"):
        return "leads to a page that is not the record's own"
    return FAULT_WORDS.get(kind, kind.replace("_", " "))


def _again(workspace: Workspace, run: Run, accepts: bool) -> RunRequest:
    """Return the request for a whole crawl of what the run covered."""
    is_library = run.mode == "library" or heading(workspace, run.source).is_library_only
    schedule = load_timetable(workspace).schedules.get(run.schedule or "") if is_library else None
    return RunRequest(
        run.source,
        "shallow" if run.mode == "shallow" else "full",
        timeout_seconds=run.timeout_seconds,
        accept=accepts,
        tags=(tuple(schedule.tags) if schedule else ()) if is_library else None,
        is_workflow=bool(schedule and schedule.workflow == run.source),
    )


def _lost_values(workspace: Workspace, run: Run) -> list[HeldValue]:
    """Compare the stored records with the failing pages that the run saved."""
    saved = Pages(workspace, run.source).load("failed")
    files = {str(file) for file, each in saved.items() if each.run_id == run.run_id}
    if not files:
        return []
    return [
        HeldValue(record.url, name, pair["old"], pair["new"], _difference(pair["new"]))
        for record in preview(workspace, run.source, None, True).records
        if record.file in files
        for name, pair in (record.differences or {}).items()
    ]


def _difference(read: Value) -> str:
    return "differs from the stored value" if is_filled(read) else "is no longer found on the page"


def _offer_repair(
    home: Workspace, review: RunReview, on_progress: Callable[[str], None]
) -> RepairOffer:
    name, proves = review.run.source, review.records_stored >= _LEAST_FOR_PROOF
    on_progress("Fetching a few pages, and looking for the stored values in them.")
    with practice_site_for_source(home, name) as workspace:
        found = repair(workspace, name, prove=proves)
    old, new, refusal = found.old.document(), found.new.document(), None
    try:
        check_edit(old, new)
    except UsageError as error:
        refusal = str(error)
    # The file's own diff has lines of context, which may hold a password or a webhook's URL.
    before, after = (tidy_json(allowed_part(each, READING)).split("\n") for each in (old, new))
    file = f"configs/{found.file.name}"
    diff = "\n".join(unified_diff(before, after, file, file, n=2, lineterm=""))
    mask = checked_source(home, name).secrets.mask
    is_proven = bool(proves and found.proposals and not (found.doubts or found.disproof))
    return RepairOffer(
        found,
        review.run,
        mask(diff),
        is_proven,
        refusal,
        review.records_stored,
        review.confirmation,
    )
