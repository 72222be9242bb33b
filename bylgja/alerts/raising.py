"""Reviews the sources and raises their alerts, after a command's runs and in each watchdog pass."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from datetime import datetime, timedelta

from bylgja.alerts.delivery import (
    LOCK,
    log_alert,
    log_alert_event,
    send_directly,
    start_delivery,
    with_directions,
)
from bylgja.alerts.incidents import (
    BACKUP,
    DATABASE,
    DELIVERY,
    DISK,
    REMINDER_AFTER,
    SCHEDULE_FILE,
    IncidentUpdate,
    due_warning,
    messages_of,
    plain_message,
    update_incident,
)
from bylgja.alerts.stamps import DailyStamp
from bylgja.config.catalog import config_file, source_names
from bylgja.config.schedule.loader import Timetable, load_timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.health.backups import backup_check, loss_check
from bylgja.health.deliveries import delivery_checks
from bylgja.health.diagnosis import diagnose
from bylgja.health.disk import disk_check
from bylgja.health.early_signs import early_sign
from bylgja.health.expectations import expectations, plans_by_source
from bylgja.health.history import Expectations, SourceHistory, histories
from bylgja.model import clock
from bylgja.model.alerts import SETTING, Message, repair_lock_name
from bylgja.model.errors import ConfigError, StorageError
from bylgja.model.health import Finding
from bylgja.model.runs import Run
from bylgja.model.secrets import Secrets
from bylgja.model.text import count_of
from bylgja.notify.destinations import Sender, destinations
from bylgja.notify.routing import AddressBook, health_recipients
from bylgja.schedule.due import is_looping
from bylgja.schedule.events import schedule_log
from bylgja.store.store import Store, open_store
from bylgja.store.waiting import waits_limited_to, without_waiting

_ALERTS_SEARCHED = 500
_LONGEST_UNREVIEWED = timedelta(hours=1)
_LONGEST_INVOCATION_WAIT = timedelta(minutes=30)


def after_runs(workspace: Workspace, runs: Sequence[Run]) -> None:
    """Store and send the alerts that these finished runs call for.

    This never raises an exception. The watchdog raises any alert that is missed here.
    """
    try:
        try:
            _after_runs(workspace, runs)
        except StorageError as error:
            alert_unstored(workspace, error)
    except Exception as error:  # the runs are stored, and the caller must still report them
        detail = Secrets().mask(f"{type(error).__name__}: {error}")
        log_alert_event(workspace, "error", detail=detail)


def review_all(workspace: Workspace, store: Store, timetable: Timetable) -> datetime:
    """Review all sources and the disk, and send any undelivered alerts.

    Return the time at which the next review is needed.
    """
    names, now = source_names(workspace), clock.now()
    busy = {run.schedule for run in store.runs.running()}

    def is_invocation_running(finding: Finding) -> bool:
        """Return whether the schedule that started the run still seems to be running.

        If so, it will raise one alert for all its sources when it ends.
        """
        run = finding.run
        if not (run and run.finished_at) or run.stopped_by == "crash":
            return False
        return run.schedule in busy and abs(now - run.finished_at) < _LONGEST_INVOCATION_WAIT

    others = {DISK: _disk_finding(workspace, store), BACKUP: _backup_finding(workspace, store)}
    others |= _loss_findings(workspace, store)
    for check in delivery_checks(workspace, store):
        others[DELIVERY] = Finding(check.state, None, check.detail, check.next_step)
    # With no destination, the watchdog already prints schedule errors for cron to mail.
    if destinations(workspace):
        others[SCHEDULE_FILE] = _schedule_file_finding(workspace, timetable)
    _close_other_incidents(store, [*names, *others])
    _log(workspace, _review(workspace, store, timetable, names, others, is_invocation_running))
    _send_waiting(workspace, store, is_mailed=True)
    incidents = store.alerts.incidents().values()
    if busy or store.alerts.undelivered() or store.queue.entries():
        return now
    reminders = (each.told_at + REMINDER_AFTER if each.told_at else now for each in incidents)
    return min((now + _LONGEST_UNREVIEWED, *reminders))


def alert_unstored(workspace: Workspace, error: StorageError) -> None:
    """Report a database error directly, at most once a day, since no alert can be stored."""
    stamp = DailyStamp(workspace, "storage-alert")
    if not stamp.claim():
        return
    lines = (str(error), "No source can be crawled, and no other alert sent, until it is fixed.")
    message = plain_message("trouble", (), "the database cannot be used", lines, Secrets())
    log_alert(workspace, message)
    faults = send_directly(workspace, list(map(Sender, destinations(workspace))), message)
    if not (faults and all(faults)):
        stamp.confirm()


def _loss_findings(workspace: Workspace, store: Store) -> dict[str, Finding]:
    """With no loss there is no finding, so its incident ends without a recovery alert."""
    loss = loss_check(workspace, store)
    return {DATABASE: Finding("failing", "storage", loss.detail, loss.next_step)} if loss else {}


def _backup_finding(workspace: Workspace, store: Store) -> Finding:
    check = backup_check(workspace, store)
    return Finding("failing" if check.is_bad else "ok", "storage", check.detail, check.next_step)


def _store_ends(store: Store, runs: Iterable[Run]) -> None:
    """Store the ends that could not be stored earlier, which no review would see, or raise."""
    for run in runs:
        stored = store.runs.get(run.run_id)
        if run.status != "skipped" and (stored is None or stored.status == "running"):
            with without_waiting():
                store.runs.save(run)


def _disk_finding(workspace: Workspace, store: Store) -> Finding:
    disk = disk_check(workspace)
    # An open incident lasts until the disk is fully `ok`, so that a disk near the limit does not
    # alert each time it crosses it.
    is_full = disk.is_bad or (disk.state != "ok" and DISK in store.alerts.incidents())
    return Finding("failing" if is_full else "ok", "storage", disk.detail, disk.next_step)


def _schedule_file_finding(workspace: Workspace, timetable: Timetable) -> Finding:
    """Report errors in schedule.yaml.

    A schedule with an error never runs, so its sources would otherwise stay `ok` indefinitely.
    """
    errors = [each for each in timetable.errors if each.file == workspace.schedule_file]
    if not errors:
        return Finding("ok")
    detail = f"A schedule with an error does not run. {count_of(len(errors), 'error')}, such as"
    return Finding("failing", "config", f"{detail} {errors[0]}", "bylgja validate")


def _after_runs(workspace: Workspace, runs: Sequence[Run]) -> None:
    ended = {run.source for run in runs if run.status != "skipped"}
    if not (names := [name for name in source_names(workspace) if name in ended]):
        return
    timetable, schedules = load_timetable(workspace), {run.schedule for run in runs if run.schedule}
    in_loop = any(is_looping(timetable.schedules[n]) for n in schedules & {*timetable.schedules})
    has_storage_error = any(run.cause == "storage" for run in runs)
    patience = waits_limited_to(0) if has_storage_error else nullcontext()
    with patience, open_store(workspace) as store:
        _store_ends(store, runs)
        others = _loss_findings(workspace, store)
        has_alerts = _log(workspace, _review(workspace, store, timetable, names, others))
        has_alerts |= _log(workspace, _warnings(workspace, store, timetable, runs))
        # A schedule may run every few seconds, so it leaves failed deliveries to the watchdog.
        is_untried = any(not alert.attempts for alert in store.alerts.undelivered())
        if has_alerts or is_untried or not schedules:
            # Cron mails a process's output only when it ends, so a loop leaves it to the watchdog.
            _send_waiting(workspace, store, is_mailed=bool(schedules), may_print=not in_loop)


def _warnings(
    workspace: Workspace, store: Store, timetable: Timetable, runs: Sequence[Run]
) -> list[Message]:
    """Store the alerts about the early signs that good scheduled runs show."""
    if not (warned := {run.run_id: run.source for run in runs if run.schedule and early_sign(run)}):
        return []
    names = sorted(set(warned.values()).difference(store.alerts.incidents()))
    found = histories(store, expectations(workspace, timetable, names), {})
    with store.transaction():
        earlier, now = store.alerts.recent(_ALERTS_SEARCHED), clock.now()
        updates = (due_warning(each, warned, earlier, now) for each in found)
        return _apply(workspace, store, list(filter(None, updates)))


def _log(workspace: Workspace, messages: Iterable[Message]) -> bool:
    """Write the messages to the alert log, and return whether there were any."""
    has_any = False
    for message in messages:
        has_any = True
        log_alert(workspace, message)
    return has_any


def _send_waiting(
    workspace: Workspace, store: Store, *, is_mailed: bool, may_print: bool = True
) -> None:
    """Send the undelivered alerts.

    One with no destination is printed on stderr if cron will mail it (`is_mailed`). Otherwise it
    appears only in the log.
    """
    book, waiting = AddressBook(workspace), store.alerts.undelivered()
    unaddressed = {alert.id for alert in waiting if not book.destinations(alert.message)}
    if len(unaddressed) < len(waiting):
        start_delivery(workspace)
    if not (unaddressed and may_print) or _is_detached(workspace):
        return
    if lock := store.locks.acquire(LOCK, "standard error"):
        with lock:
            for alert in (each for each in store.alerts.undelivered() if each.id in unaddressed):
                if is_mailed and SETTING not in alert.message.audience.others:
                    message = with_directions(workspace, alert.message)
                    sys.stderr.write(f"{message.title}\n{message.body}\n\n")
                    sys.stderr.flush()
                store.alerts.note_reached(alert.id, set(), set(), clock.now())


def _is_detached(workspace: Workspace) -> bool:
    """Return whether stderr goes to the schedule log, as in a run that the watchdog started.

    Cron does not mail that output, so the watchdog's next pass prints the alerts instead.
    """
    try:
        return os.path.samestat(os.fstat(2), schedule_log(workspace).stat())
    except OSError:
        return False


def _review(
    workspace: Workspace,
    store: Store,
    timetable: Timetable,
    names: Sequence[str],
    others: Mapping[str, Finding] | None = None,
    can_wait: Callable[[Finding], bool] = lambda _: False,
) -> Iterator[Message]:
    """Store the alerts that the named sources call for, and yield each once it is stored.

    `others` holds the findings about subjects that are not sources. A subject with no open incident
    is left for a later review if `can_wait` is true of its finding.
    """
    expected = expectations(workspace, timetable, names)
    plans = plans_by_source(workspace, store, timetable.schedules.values(), names)

    def is_repairing(name: str) -> bool:
        """Such a run may yet put right what it found, and then raises one alert of its own."""
        is_allowed = name in expected and expected[name].rules.auto_repair
        return is_allowed and store.locks.is_held(repair_lock_name(name))

    def decide() -> list[IncidentUpdate]:
        now, incidents = clock.now(), store.alerts.incidents()
        found = [(each, diagnose(each, now)) for each in histories(store, expected, plans)]
        found += [(SourceHistory(subject), finding) for subject, finding in (others or {}).items()]
        updates = (
            update_incident(history, finding, incidents.get(history.source), now)
            for history, finding in found
            if history.source in incidents or not can_wait(finding)
            if finding.state == "stuck" or not is_repairing(history.source)
        )
        return [update for update in updates if update.incident != incidents.get(update.subject)]

    # Most reviews change nothing, and need no write lock. The others decide again
    # inside a transaction, so that two processes cannot both store one alert.
    if decide():
        with store.transaction():
            messages = _apply(workspace, store, decide())
        yield from messages
    yield from _digests(
        workspace, store, {n: e for n, e in expected.items() if not is_repairing(n)}
    )


def _close_other_incidents(store: Store, subjects: Iterable[str]) -> None:
    """Silently close the incidents of all but these subjects.

    A source whose config was deleted gets neither a recovery alert nor reminders.
    """
    for subject in store.alerts.incidents().keys() - set(subjects):
        store.alerts.close_incident(subject)


def _apply(workspace: Workspace, store: Store, updates: Sequence[IncidentUpdate]) -> list[Message]:
    for update in updates:
        if update.incident:
            store.alerts.set_incident(update.incident)
        else:
            store.alerts.close_incident(update.subject)
    messages = messages_of(updates, clock.now(), lambda name: health_recipients(workspace, name))
    for message in messages:
        store.alerts.add(message, clock.now())
    return messages


def _digests(
    workspace: Workspace, store: Store, expected: Mapping[str, Expectations]
) -> Iterator[Message]:
    """Store and yield the digests of the sources that have watch rules.

    A source with an invalid config, or an unfinished `source` command, keeps its cursor, so no
    change is missed while it is being fixed.
    """
    cursors = store.alerts.cursors()
    for name, each in expected.items():
        if each.config_error or (each.is_watched and store.edits.pending(name)):
            continue
        if not each.is_watched:
            if name in cursors:
                store.alerts.drop_cursor(name)
        elif cursors.get(name, -1) < store.changes.last_id_of(name):
            from bylgja.alerts.watch import store_digests  # most reviews find no new change

            with suppress(ConfigError):  # the config became invalid after it was checked
                source = checked_draft(workspace, config_file(workspace, name)).finished()
                yield from store_digests(store, source)
