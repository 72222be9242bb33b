"""What the database remembers about the schedules: watermarks, claims, turns and daily tasks."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from bylgja.config.catalog import heading
from bylgja.config.inheritance import last_edited_at
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.crawl.slots import is_run_slot
from bylgja.model import clock
from bylgja.model.causes import skipped
from bylgja.model.runs import Run
from bylgja.model.schedules import OFF, QueueEntry, Schedule, Watermark
from bylgja.schedule.due import LOOK_BACK, Decision, current_watermark, decide, max_wait, next_due
from bylgja.schedule.events import log_event, ping_schedule
from bylgja.schedule.idle import cache_idle, inputs_digest
from bylgja.schedule.targets import plan_of
from bylgja.schedule.timetable_cache import cache_timetable, cached_timetable
from bylgja.store.store import Store, open_store
from bylgja.system.files import edited_at

_RUNS_SEARCHED = 200  # the run that served a turn is among the newest


class Current:
    """A workspace and its timetable, which a long-lived process can reload.

    With `may_be_cached`, the timetable may hold only the schedules, if none of them has an error.
    """

    def __init__(self, workspace: Workspace, *, may_be_cached: bool = False) -> None:
        self.workspace = workspace
        self._env_stamp = edited_at(workspace.env_file)
        # The digest comes first, so that an edit in between makes it stale and not falsely fresh.
        self.digest = inputs_digest(workspace)
        cached = cached_timetable(workspace, self.digest) if may_be_cached else None
        self.timetable: Timetable = cached or load_timetable(workspace)
        if not cached and inputs_digest(workspace) == self.digest:
            cache_timetable(workspace, self.digest, self.timetable)

    def refresh(self) -> bool:
        """Reload the files if any has changed, and return whether one had.

        Raises ConfigError if `.env` cannot be read.
        """
        if (stamp := edited_at(self.workspace.env_file)) != self._env_stamp:
            self.workspace, self._env_stamp = Workspace.at(self.workspace.home), stamp
        if (digest := inputs_digest(self.workspace)) == self.digest:
            return False
        self.digest, self.timetable = digest, load_timetable(self.workspace)
        return True

    def cache_idle(self, schedule: Schedule, watermark: Watermark) -> datetime | None:
        """Let the schedule's wakes exit early until one is needed, and return that time."""
        until = None
        if schedule.enabled:
            until = next_due(schedule, watermark, clock.now()) - max_wait(schedule)
        cache_idle(self.workspace, schedule.name, self.digest, until)
        return until


@dataclass(frozen=True, slots=True)
class ClaimedOccurrence:
    watermark: Watermark
    sources: tuple[str, ...] = ()  # to crawl now
    fault: str | None = None  # describes the library URLs that have no route
    occurrence: datetime | None = None


def decision_for(schedule: Schedule, stored: Watermark | None, now: datetime) -> Decision:
    return decide(schedule, stored, now, last_edited_at(schedule.file) or now)


def watermark_for(schedule: Schedule, stored: Watermark | None, now: datetime) -> Watermark | None:
    """Return the watermark as the next wake will find it, after any edit to the timing."""
    return current_watermark(schedule, stored, now, last_edited_at(schedule.file) or now)


def claim_due(workspace: Workspace, store: Store, schedule: Schedule) -> ClaimedOccurrence:
    """Claim the newest due occurrence, and record the older ones as missed.

    Call it in the transaction that stores the turns. Of several racing wakes, one gets the claim.
    """
    now, stored = clock.now(), store.claims.marks().get(schedule.name)
    decision = decision_for(schedule, stored, now)
    if decision.watermark != stored:
        store.claims.set_mark(schedule.name, decision.watermark)
    if not (decision.occurrence or decision.missed):
        return ClaimedOccurrence(decision.watermark)
    plan = plan_of(workspace, store, schedule)
    if not (plan.sources or plan.fault):
        log_event(workspace, "idle", schedule=schedule.name, detail=" ".join(plan.notes))
    if decision.missed:
        for source in plan.sources:
            _record_miss(workspace, store, schedule, source, decision.missed)
    if not decision.occurrence:
        return ClaimedOccurrence(decision.watermark)
    return ClaimedOccurrence(decision.watermark, plan.sources, plan.fault, decision.occurrence)


def _record_miss(
    workspace: Workspace, store: Store, schedule: Schedule, source: str, first: datetime
) -> None:
    if schedule.catch_up or clock.now() - first < LOOK_BACK:
        detail = f"one run stands in for the occurrences since {clock.iso(first)}"
        log_event(workspace, "missed", source, schedule=schedule.name, detail=detail)
        return
    run = Run.begin(schedule.run_request(source), heading(workspace, source).vertical)
    detail = f"Missed since {clock.iso(first)}, and not made up because catch_up is off."
    next_step = "Check that cron or `bylgja scheduler` was running then."
    end_outside(workspace, store, skipped(run, detail, next_step))


def start_counting(workspace: Workspace, store: Store, schedule: Schedule) -> Watermark:
    """If the schedule's timing is new, move its watermark to now, so that no earlier run is due."""
    with store.transaction():
        watermark = store.claims.marks().get(schedule.name)
        if watermark is None or watermark.timing_key != schedule.timing_key:
            watermark = Watermark(schedule.timing_key, clock.now())
            store.claims.set_mark(schedule.name, watermark)
            _cancel_local_entries(workspace, store, schedule.name)
    return watermark


def stop_counting(workspace: Workspace, store: Store, name: str) -> None:
    """Retire a removed schedule. It keeps a watermark, so that it repeats nothing if it returns."""
    with store.transaction():
        store.claims.set_mark(name, Watermark(OFF, clock.now()))
        _cancel_local_entries(workspace, store, name)


def _cancel_local_entries(workspace: Workspace, store: Store, name: str) -> None:
    for entry in store.queue.local_entries(name):
        if is_run_slot(entry.lock) and is_owned(store, entry):
            continue  # its process removes it, and sends the ping
        remove_entry(workspace, store, entry, has_failed=True)
        is_under_way = is_owned(store, entry) and has_begun(store, entry)
        if entry.is_turn and not (is_under_way or serving_run(store, entry)):
            log_missed_turn(workspace, entry, "its turn had not run when its schedule was edited")


def remove_entry(
    workspace: Workspace, store: Store, entry: QueueEntry, *, has_failed: bool
) -> None:
    """Remove the entry. If it was the last of a batch whose start was pinged, ping the verdict."""
    verdict, batch = store.queue.remove(entry, has_failed=has_failed), entry.batch
    name = entry.run_request.schedule
    if verdict is not None and name and (batch.is_started or not entry.is_local):
        # A ping can take seconds, for which no other writer should wait.
        store.on_commit(
            lambda: ping_schedule(workspace, name, batch.ping_url, "success" if verdict else "fail")
        )


def is_owned(store: Store, entry: QueueEntry) -> bool:
    """Return whether a live process is in charge of the entry."""
    return entry.lock is not None and store.locks.is_held(entry.lock)


def has_begun(store: Store, turn: QueueEntry) -> bool:
    runs = (run for run in _runs_of(store, turn) if not clock.is_ahead(run.started_at))
    return any(run.started_at >= turn.queued_at and run.status != "skipped" for run in runs)


def serving_run(store: Store, turn: QueueEntry) -> Run | None:
    """Return a run of the turn's schedule and source that has finished since it was claimed.

    With `overlap: skip`, the run of the previous occurrence counts if it was still going.
    """
    now = clock.now()
    for run in _runs_of(store, turn):
        at = run.started_at if turn.run_request.wait else run.finished_at
        has_ended = run.status not in ("running", "skipped")
        is_whole = has_ended and run.stopped_by not in ("crash", "signal")
        if is_whole and at and turn.queued_at <= at <= now:  # a later one had a wrong clock
            return run
    return None


def log_missed_turn(workspace: Workspace, turn: QueueEntry, detail: str) -> None:
    schedule, claimed = turn.run_request.schedule, clock.iso(turn.queued_at)
    log_event(workspace, "missed", turn.source, schedule=schedule, claimed=claimed, detail=detail)


def _runs_of(store: Store, turn: QueueEntry) -> list[Run]:
    return store.runs.recent(turn.source, _RUNS_SEARCHED, schedule=turn.run_request.schedule)


def claim_daily(workspace: Workspace, task: str, subject: str = "") -> bool:
    """Return True to one caller a day, or sooner if the task's subject has changed."""
    with open_store(workspace) as store, store.transaction():
        now, (done_at, done_subject) = clock.now(), last_done(store, task)
        is_recent = done_at and -clock.TOLERANCE <= now - done_at < timedelta(days=1)
        if is_recent and done_subject == subject:
            return False
        note_done(store, task, subject)
    return True


def note_done(store: Store, task: str, subject: str = "") -> None:
    store.claims.set_note(task, f"{clock.iso(clock.now())} {subject}")


def last_done(store: Store, task: str) -> tuple[datetime | None, str]:
    """Return the time and the subject that `note_done` last stored for the task."""
    at, _, subject = (store.claims.note(task) or "").partition(" ")
    return clock.parse_time(at) if at else None, subject
