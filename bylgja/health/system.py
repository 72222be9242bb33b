"""Checks what all sources depend on: cron, the watchdog, the disk, the database and the queue."""

from collections.abc import Iterator
from datetime import timedelta

from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.cron.plan import installed_state
from bylgja.health.backups import backup_check, loss_check
from bylgja.health.deliveries import delivery_checks
from bylgja.health.disk import disk_check
from bylgja.health.history import queue_delays
from bylgja.health.line import slots_checks
from bylgja.library.planning import plan
from bylgja.model import clock
from bylgja.model.alerts import SETTING, Alert
from bylgja.model.errors import BylgjaError, StorageError
from bylgja.model.health import Check, State
from bylgja.model.text import count_of
from bylgja.notify.destinations import destinations
from bylgja.queue.broker import SETTING as BROKER_SETTING
from bylgja.queue.broker import Broker, is_queueing
from bylgja.queue.entries import is_running
from bylgja.schedule.due import LOOK_BACK, WATCHDOG_MINUTES
from bylgja.schedule.idle import watchdog_seen_at
from bylgja.store.store import Store, open_store

_ALERTS_FAIL_AFTER = timedelta(hours=1)

_START_WORKER = "Start a worker, with this database in its BYLGJA_DB: bylgja worker"
_ADD_WORKERS = (
    "See the queue with: bylgja worker --list. Check each worker's BYLGJA_DB, or start more."
)


def system_checks(workspace: Workspace, timetable: Timetable, is_thorough: bool) -> Iterator[Check]:
    is_scheduled = any(schedule.enabled for schedule in timetable.schedules.values())
    watchdog = _watchdog(workspace, is_scheduled)
    yield _schedules(timetable)
    yield watchdog
    yield disk_check(workspace)
    try:
        yield _cron(workspace, is_scheduled, is_watchdog_running=watchdog.state == "ok")
        with open_store(workspace, create=False) as store:
            yield _alerts(workspace, store.alerts.undelivered())
            yield from delivery_checks(workspace, store)
            if fault := plan(workspace, store, (), None).fault:
                yield Check("library", "warning", fault, "bylgja urls list")
            yield from _queue_checks(workspace, store)
            yield from slots_checks(workspace, store, timetable)
            yield backup_check(workspace, store)
            loss = loss_check(workspace, store)
        found = _database(workspace) if is_thorough else Check("database", "ok", "It can be read.")
        yield loss if loss and found.state == "ok" else found
    except StorageError as error:
        yield Check("database", "failing", str(error), "bylgja db check")


def _schedules(timetable: Timetable) -> Check:
    if errors := timetable.errors:
        detail = f"{count_of(len(errors), 'error')}, such as {errors[0]}"
        return Check("schedules", "failing", detail, "bylgja validate")
    enabled = sum(schedule.enabled for schedule in timetable.schedules.values())
    return Check("schedules", "ok", f"{count_of(enabled, 'schedule')} enabled.")


def _watchdog(workspace: Workspace, is_scheduled: bool) -> Check:
    step = "Check that cron is running, and its file with: bylgja install-cron --check"
    if not is_scheduled:
        return Check("watchdog", "ok", "No schedule needs the watchdog.")
    if not (seen_at := watchdog_seen_at(workspace)):
        detail = f"It has never run. Cron should start it every {WATCHDOG_MINUTES} minutes."
        return Check("watchdog", "warning", detail, step)
    age = clock.now() - seen_at
    detail = f"Its last pass was {clock.format_duration(max(age.total_seconds(), 0))} ago."
    if clock.is_ahead(seen_at):
        return Check("watchdog", "warning", "It has not run since the clock was set back.", step)
    if age > LOOK_BACK:
        return Check("watchdog", "failing", detail, step)
    return Check("watchdog", "ok", detail)


def _cron(workspace: Workspace, is_scheduled: bool, is_watchdog_running: bool) -> Check:
    state, install = installed_state(workspace)
    match state:
        case "current":
            return Check("cron", "ok", "The cron file is up to date.")
        case "out_of_date":
            return Check("cron", "warning", "The cron file is out of date.", install)
        case "missing":
            return Check("cron", "failing", "The cron file that was installed is gone.", install)
    if not is_scheduled:
        return Check("cron", "ok", "No schedule needs a cron file.")
    if is_watchdog_running:
        return Check("cron", "ok", "There is no cron file, but something else runs the watchdog.")
    return Check("cron", "failing", "There is no cron file, so no schedule starts.", install)


def _alerts(workspace: Workspace, waiting: list[Alert]) -> Check:
    if waiting:
        age = abs(clock.now() - waiting[0].at)
        state: State = "failing" if age > _ALERTS_FAIL_AFTER else "warning"
        errors = [f" {alert.last_error}." for alert in waiting if alert.last_error]
        detail = (
            f"{count_of(len(waiting), 'alert')} undelivered, the oldest for "
            f"{clock.format_duration(max(age.total_seconds(), 0))}.{''.join(errors[:1])}"
        )
        return Check(
            "alerts", state, detail, f"Check {_lists_of(waiting)} with: bylgja alerts test"
        )
    if count := len(destinations(workspace)):
        return Check(
            "alerts", "ok", f"No alert is waiting for the {count_of(count, 'destination')}."
        )
    detail = f"{SETTING} is not set: alerts that no `notify` covers go to the log and cron's mail."
    return Check("alerts", "ok", detail)


def _lists_of(waiting: list[Alert]) -> str:
    has_notify = any(alert.message.audience.names != (SETTING,) for alert in waiting)
    return f"{SETTING} and `notify`" if has_notify else SETTING


def _database(workspace: Workspace) -> Check:
    from bylgja.maintenance.commands import check

    checked = check(workspace)
    if checked.problems:
        return Check("database", "failing", checked.problems[0], checked.next_step)
    return Check("database", "ok", "It is intact." if checked.exists else "There is none yet.")


def _queue_checks(workspace: Workspace, store: Store) -> Iterator[Check]:
    """Yield one check, or none if the queue is not in use."""
    waiting = sum(not is_running(store, entry) for entry in store.queue.entries())
    runs = f"{count_of(waiting, 'run')} waiting"
    if is_queueing(workspace):
        yield _with_broker(workspace, store, runs, bool(waiting))
    elif waiting:
        step = "Set it and start a worker, or give them up with: bylgja worker --clear"
        yield Check("queue", "failing", f"{runs}, but {BROKER_SETTING} is not set.", step)


def _with_broker(workspace: Workspace, store: Store, runs: str, has_work: bool) -> Check:
    try:
        workers = Broker.of(workspace).workers()
    except BylgjaError as error:
        return Check("queue", "failing", f"{runs}. {error}", "bylgja health --system")
    if not workers:
        state: State = "failing" if has_work else "warning"
        return Check("queue", state, f"{runs}, and no worker is running.", _START_WORKER)
    detail = f"{runs}, and {count_of(len(workers), 'worker')} running."
    if late := queue_delays(store):
        return Check("queue", "failing", f"{detail} {len(late)} should have started.", _ADD_WORKERS)
    return Check("queue", "ok", detail)
