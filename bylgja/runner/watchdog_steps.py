"""The steps of a watchdog pass."""

from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import sha256

from bylgja.alerts.raising import alert_unstored, review_all
from bylgja.alerts.scheduled_summary import store_due_summary
from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import settle_crashes
from bylgja.maintenance.daily_backup import back_up_if_due
from bylgja.model import clock
from bylgja.model.errors import Problem, StorageError, UsageError
from bylgja.model.runs import Priority
from bylgja.model.schedules import OFF, Schedule, held_back_in_words
from bylgja.queue.line import TIMER, Line, join_line, uses_line
from bylgja.queue.rules import starting_order
from bylgja.queue.turns import orphaned_turns
from bylgja.runner.processes import wake_detached
from bylgja.runner.schedules import report_unrouted
from bylgja.schedule.due import held_back_until
from bylgja.schedule.events import log_event
from bylgja.schedule.gate import await_empty_gate
from bylgja.schedule.idle import BACKUP, HEALTH_CHECK, WATCHDOG, cache_idle, loop_name
from bylgja.schedule.state import Current, claim_daily, decision_for, last_done, stop_counting
from bylgja.store.store import Store, check_disk, open_store
from bylgja.webhooks.background import send_due

_DAY = timedelta(days=1)
_PRUNED = "pruned"
_PRUNED_AS_OF = "pruned_as_of"
_LONGEST_PRUNING_STEP = timedelta(days=7)
_PROBLEMS_REPORTED = "problems_told"
_UNDELIVERED_REPORTED = "undelivered_told"
_UNDELIVERED_REPORTED_AFTER = timedelta(hours=1)
_ALERTS_KEPT = timedelta(days=90)


def run_steps(workspace: Workspace, wake: Callable[[str], None] | None) -> list[Problem]:
    """Start what is due, back up, check health, resend alerts and prune. Return any problems."""
    current = Current(workspace)
    # Cron mails the failures of its own wakes, so they come first.
    await_empty_gate(str(workspace.home))
    try:
        # An alert whose delivery cannot be recorded would be sent again at every pass.
        check_disk(workspace)
        start_due(current, wake or (lambda name: wake_detached(workspace, name)))
        back_up_daily(current)
        check_health(current)
        prune_daily(workspace)
        return [*new_problems(current), *_undelivered_problems(workspace)]
    except StorageError as error:
        alert_unstored(workspace, error)
        raise


def start_due(current: Current, wake: Callable[[str], None]) -> datetime | None:
    """Start what is due, and the turns that were lost. Return when the next falls due.

    Turns that need a slot are put in the line here, and only enough processes to fill the slots
    are woken. Any other schedule is woken to claim its own occurrence.
    """
    schedules = list(current.timetable.schedules.values())
    with open_store(current.workspace) as store:
        settle_crashes(current.workspace, store)
        _retire_removed(current, store)
        times = [_next_wake(current, store, schedule) for schedule in schedules]
        now = clock.now()
        due = [each for each, at in zip(schedules, times, strict=True) if at and at <= now]
        for position in starting_order([_rank(current.workspace, each) for each in due]):
            schedule = due[position]
            if store.locks.is_held(loop_name(schedule.name)):
                continue
            if uses_line(current.workspace, schedule):
                joined = join_line(current.workspace, store, schedule)
                report_unrouted(current.workspace, schedule, joined)
            else:
                wake(schedule.name)
        for name in _wakes_for_line(current, store):
            wake(name)
        # A turn that is running now may have been lost by the next pass.
        is_busy = due or store.queue.local_entries()
        pruned_at = last_done(store, _PRUNED)[0] or now
    coming = min((at for at in times if at and at > now), default=None)
    until = now if is_busy else min(coming or now + _DAY, pruned_at + _DAY)
    cache_idle(current.workspace, WATCHDOG, current.digest, until)
    return coming


def _wakes_for_line(current: Current, store: Store) -> list[str]:
    """Return a schedule's name for each process that the line needs."""
    workspace = current.workspace
    line = Line.read(workspace, store, current.timetable)
    line.note_waiting(store)
    try:
        ready = list(line.startable(workspace, store))
        turns = ready and ready[: workspace.max_runs - len(line.running) : workspace.parallel]
    except UsageError:  # a bad limit, which the wake reports while this pass goes on
        turns = list(line.waiting[:1])
    soon = line.due_soon()
    if soon and not (turns or line.running or store.locks.is_held(TIMER)):
        turns = [soon]
    return [turn.run_request.schedule or "" for turn in turns]


def check_health(current: Current) -> None:
    with open_store(current.workspace) as store:
        # Read this first, so that a run that begins meanwhile makes the cache stale.
        stamp = str(store.runs.last_id())
        next_summary = store_due_summary(current.workspace, store, current.timetable)
        until = review_all(current.workspace, store, current.timetable)  # It sends the summary.
        until = min(until, next_summary or until)
        if send_due(current.workspace, store):
            until = clock.now()
    cache_idle(current.workspace, HEALTH_CHECK, current.digest + stamp, until)


def back_up_daily(current: Current) -> None:
    with open_store(current.workspace) as store:
        until = back_up_if_due(current.workspace, store)
    cache_idle(current.workspace, BACKUP, current.digest, until)


def prune_daily(workspace: Workspace) -> None:
    if claim_daily(workspace, _PRUNED):
        from bylgja.maintenance.commands import prune

        with open_store(workspace) as store:
            # A clock that jumps a year ahead must not make the whole history look old.
            now, last = clock.now(), last_done(store, _PRUNED_AS_OF)[0]
            now = min(now, last + _LONGEST_PRUNING_STEP) if last else now
            prune(workspace, now=now)
            store.alerts.prune(now - _ALERTS_KEPT)
            store.claims.set_note(_PRUNED_AS_OF, clock.iso(now))


def new_problems(current: Current) -> list[Problem]:
    """Return the errors that block schedules. Cron mails them, so repeat them only daily."""
    workspace, timetable = current.workspace, current.timetable
    problems = timetable.errors
    with open_store(workspace) as store:
        for name, watermark in store.claims.marks().items():
            if watermark.timing_key != OFF and name not in timetable.schedules:
                problems += timetable.unreadable_configs.get(name, [])
    subject = sha256(repr(problems).encode()).hexdigest()
    if not claim_daily(workspace, _PROBLEMS_REPORTED, subject):
        return []
    for problem in problems:
        log_event(workspace, "invalid", detail=problem)
    return problems


def _undelivered_problems(workspace: Workspace) -> list[Problem]:
    """Report undelivered alerts in cron's mail, once a day, since their destination is down."""
    with open_store(workspace) as store:
        waiting = store.alerts.undelivered()
    is_late = waiting and abs(clock.now() - waiting[0].at) > _UNDELIVERED_REPORTED_AFTER
    if not (is_late and claim_daily(workspace, _UNDELIVERED_REPORTED)):
        return []
    message = (
        f"alerts have been waiting since {clock.iso(waiting[0].at)}. Read them with: "
        "bylgja alerts list --undelivered --full. Try the URLs with: bylgja alerts test"
    )
    return [Problem(workspace.env_file, ", ".join(waiting[0].message.audience.names), message)]


def _next_wake(current: Current, store: Store, schedule: Schedule) -> datetime | None:
    """Return when the schedule next needs a process. That process claims what is due."""
    with store.transaction():
        now, stored = clock.now(), store.claims.marks().get(schedule.name)
        decision = decision_for(schedule, stored, now)
        if decision.occurrence or decision.missed:
            return now
        if decision.watermark != stored:
            store.claims.set_mark(schedule.name, decision.watermark)
        orphans = orphaned_turns(current.workspace, store, schedule)
        if orphans and not uses_line(current.workspace, schedule):
            return now
    if until := held_back_until(schedule, decision.watermark, now):
        detail = held_back_in_words(until)
        log_event(current.workspace, "clock_set_back", schedule=schedule.name, detail=detail)
    return current.cache_idle(schedule, decision.watermark)


def _retire_removed(current: Current, store: Store) -> None:
    """Retire removed schedules. A broken one keeps its watermark, to catch up once it is fixed."""
    timetable = current.timetable
    if timetable.errors:
        return
    with_turns = {
        entry.run_request.schedule for entry in store.queue.local_entries() if entry.is_turn
    }
    for name, watermark in store.claims.marks().items():
        is_known = name in timetable.schedules or name in timetable.unreadable_configs
        if not is_known and watermark.timing_key != OFF:
            stop_counting(current.workspace, store, name)
            log_event(current.workspace, "removed", schedule=name)
        elif not is_known and name in with_turns:  # it was running when its schedule was removed
            stop_counting(current.workspace, store, name)


def _rank(workspace: Workspace, schedule: Schedule) -> tuple[Priority, str | None]:
    if len(schedule.sources) != 1:
        return schedule.priority or "normal", None
    source = heading(workspace, schedule.sources[0])
    return schedule.priority or source.priority, source.org
