"""The steps of a watchdog pass."""

from collections.abc import Callable
from datetime import datetime, timedelta
from hashlib import sha256

from bylgja.alerts.raising import alert_unstored, watch_over
from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.crashes import settle_crashes
from bylgja.model import clock
from bylgja.model.errors import Problem, StorageError
from bylgja.model.runs import Priority
from bylgja.model.schedules import OFF, Schedule, held_back_in_words
from bylgja.notify.destinations import SETTING
from bylgja.runner.daily import claim_chore, last_done
from bylgja.runner.priority import starting_order
from bylgja.runner.processes import wake_detached
from bylgja.schedule.due import held_back_until
from bylgja.schedule.idle import REVIEW, loop_name, note_quiet
from bylgja.schedule.log import log_event
from bylgja.schedule.state import Current, decision_for, stop_counting
from bylgja.schedule.turns import lost_turns
from bylgja.store.store import Store, open_store

_DAY = timedelta(days=1)
_PRUNED = "pruned"
_PROBLEMS_TOLD = "problems_told"
_UNDELIVERED_TOLD = "undelivered_told"
_UNDELIVERED_TOLD_AFTER = timedelta(hours=1)
_ALERTS_KEPT = timedelta(days=90)


def do_chores(workspace: Workspace, wake: Callable[[str], None] | None) -> list[Problem]:
    """Start what is due, check health, resend alerts and prune. Returns the new faults."""
    current = Current(workspace)
    try:
        start_due(current, wake or (lambda name: wake_detached(workspace, name)))
        check_health(current)
        prune_daily(workspace)
        return [*new_problems(current), *_undelivered_problems(workspace)]
    except StorageError as error:
        alert_unstored(workspace, error)
        raise


def start_due(current: Current, wake: Callable[[str], None]) -> datetime | None:
    """Wake each schedule that is due or has a lost turn. Returns when the next one falls due."""
    schedules = list(current.timetable.schedules.values())
    with open_store(current.workspace) as store:
        settle_crashes(current.workspace, store)
        _retire_removed(current, store)
        times = [_next_wake(current, store, schedule) for schedule in schedules]
        now = clock.now()
        due = [each for each, at in zip(schedules, times, strict=True) if at and at <= now]
        for position in starting_order([_rank(current.workspace, each) for each in due]):
            if not store.locks.is_held(loop_name(due[position].name)):
                wake(due[position].name)
        # A turn that is open now may be lost by the next pass.
        is_busy = due or any(store.claims.turns(schedule.name) for schedule in schedules)
        pruned_at = last_done(store, _PRUNED)[0] or now
    coming = min((at for at in times if at and at > now), default=None)
    until = now if is_busy else min(coming or now + _DAY, pruned_at + _DAY)
    note_quiet(current.workspace, None, current.digest, until)
    return coming


def check_health(current: Current) -> None:
    with open_store(current.workspace) as store:
        # Read first: a run that begins meanwhile then makes the note stale, never falsely fresh.
        stamp = str(store.runs.last_id())
        until = watch_over(current.workspace, store, current.timetable)
    note_quiet(current.workspace, REVIEW, current.digest + stamp, until)


def prune_daily(workspace: Workspace) -> None:
    if claim_chore(workspace, _PRUNED):
        from bylgja.maintenance.database import prune

        prune(workspace)
        with open_store(workspace) as store:
            store.alerts.prune(clock.now() - _ALERTS_KEPT)


def new_problems(current: Current) -> list[Problem]:
    """What keeps schedules from running: when that changes, and then daily, as cron mails it."""
    workspace, timetable = current.workspace, current.timetable
    problems = timetable.errors
    with open_store(workspace) as store:
        for name, mark in store.claims.marks().items():
            if mark.timing_key != OFF and name not in timetable.schedules:
                problems += timetable.unreadable_configs.get(name, [])
    subject = sha256(repr(problems).encode()).hexdigest()
    if not claim_chore(workspace, _PROBLEMS_TOLD, subject):
        return []
    for problem in problems:
        log_event(workspace, "invalid", detail=problem)
    return problems


def _undelivered_problems(workspace: Workspace) -> list[Problem]:
    """A dead destination cannot report itself, so cron's mail does, once a day."""
    with open_store(workspace) as store:
        waiting = store.alerts.undelivered()
    is_late = waiting and clock.now() - waiting[0].at > _UNDELIVERED_TOLD_AFTER
    if not (is_late and claim_chore(workspace, _UNDELIVERED_TOLD)):
        return []
    message = (
        f"alerts have been waiting since {clock.iso(waiting[0].at)}. Read them with: "
        "bylgja alerts list --undelivered --full. Try the URLs with: bylgja alerts test"
    )
    return [Problem(workspace.env_file, SETTING, message)]


def _next_wake(current: Current, store: Store, schedule: Schedule) -> datetime | None:
    """When the schedule next needs a process. What is due is left for that one to claim."""
    with store.transaction():
        now, stored = clock.now(), store.claims.marks().get(schedule.name)
        decision = decision_for(schedule, stored, now)
        if decision.occurrence or decision.missed:
            return now
        if decision.mark != stored:
            store.claims.set_mark(schedule.name, decision.mark)
        if lost_turns(current.workspace, store, schedule):
            return now
    if until := held_back_until(schedule, decision.mark, now):
        detail = held_back_in_words(until)
        log_event(current.workspace, "clock_set_back", schedule=schedule.name, detail=detail)
    return current.note_quiet(schedule, decision.mark)


def _retire_removed(current: Current, store: Store) -> None:
    """A schedule that is only mistyped keeps its mark, and catches up once it is mended."""
    timetable = current.timetable
    if timetable.errors:
        return
    for name, mark in store.claims.marks().items():
        is_known = name in timetable.schedules or name in timetable.unreadable_configs
        if not is_known and mark.timing_key != OFF:
            stop_counting(current.workspace, store, name)
            log_event(current.workspace, "removed", schedule=name)


def _rank(workspace: Workspace, schedule: Schedule) -> tuple[Priority, str | None]:
    if not schedule.source:
        return schedule.priority or "normal", None
    source = heading(workspace, schedule.source)
    return schedule.priority or source.priority, source.org
