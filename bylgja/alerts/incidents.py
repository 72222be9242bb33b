"""Decides when to alert: when a source turns bad, each day that it stays bad, and on recovery."""

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from itertools import takewhile

from bylgja.health.diagnosis import diagnose
from bylgja.health.early_signs import early_sign
from bylgja.health.history import SourceHistory, is_trial
from bylgja.model.alerts import REPAIR_NOTE, SETTING, Alert, AlertKind, Incident, Message
from bylgja.model.clock import TOLERANCE, format_duration
from bylgja.model.health import Finding
from bylgja.model.runs import Run
from bylgja.model.secrets import Secrets
from bylgja.model.text import one_line, shorten
from bylgja.notify.routing import shares

REMINDER_AFTER = timedelta(days=1)
# Subjects that are not sources. These cannot clash, because no source's name has a space.
DISK = "the disk"
SCHEDULE_FILE = "the schedule file"
BACKUP = "the backup"
DELIVERY = "the delivery of changes"
DATABASE = "the database"
_NOT_SOURCES = (DISK, SCHEDULE_FILE, BACKUP, DATABASE, DELIVERY)

# The watchdog starts overdue schedules just before it checks health, so an alert is raised only for
# a schedule that is still overdue afterwards.
_OVERDUE_GRACE = timedelta(minutes=2)
_LONG_SILENCE = REMINDER_AFTER + timedelta(minutes=15)
_WARNING_PAUSE = timedelta(days=7)
_RETRY_GRACE = timedelta(minutes=5)
_LONGEST_LINE = 600
_MOST_NAMES_IN_TITLE = 5
_MOST_EXAMPLES = 3
_WORDS: dict[AlertKind, tuple[str, str]] = {
    "trouble": ("is {state}", "need attention"),
    "reminder": ("is still {state}", "still need attention"),
    "recovery": ("has recovered", "have recovered"),
    "warning": ("has a few bad pages", "have a few bad pages"),
}


@dataclass(frozen=True, slots=True)
class IncidentUpdate:
    """A subject's incident after a review (None if closed), and the alert to raise, if any."""

    subject: str
    finding: Finding
    incident: Incident | None
    kind: AlertKind | None = None


def update_incident(
    history: SourceHistory, finding: Finding, incident: Incident | None, now: datetime
) -> IncidentUpdate:
    """Decide whether the finding opens, keeps or closes an incident, and whether to alert."""
    subject = history.source
    if not finding.is_bad:
        has_recovered = incident and incident.told_at and not history.is_disabled
        return IncidentUpdate(subject, finding, None, "recovery" if has_recovered else None)
    incident = incident or _new_incident(history, finding, now)
    if incident.since > now + TOLERANCE:  # the clock was wrong when it began
        incident = replace(incident, since=now)
    if incident.told_at:
        is_due = not -TOLERANCE <= now - incident.told_at < REMINDER_AFTER
    else:
        is_due = _is_confirmed(history, finding, incident, now)
    if not is_due:
        return IncidentUpdate(subject, finding, incident)
    if finding.state == "overdue" and incident.told_at and now - incident.told_at > _LONG_SILENCE:
        # The machine has just come back, and is starting its missed runs. That is no news.
        earlier = diagnose(replace(history, plans=()), now)
        finding = earlier if earlier.is_bad else finding
    kind: AlertKind = "reminder" if incident.told_at else "trouble"
    return IncidentUpdate(subject, finding, replace(incident, told_at=now), kind)


def due_warning(
    history: SourceHistory, run_ids: Collection[str], earlier: Iterable[Alert], now: datetime
) -> IncidentUpdate | None:
    """Tell of an early sign that one of these runs shows, unless its like was told this week.

    Without this, a few pages could stay out of date for months in a source that is never failing.
    """
    signs = list(takewhile(bool, map(early_sign, history.runs)))
    is_confirmed = len(signs) >= history.expected.rules.alert_after
    if not (is_confirmed and signs[0] and history.runs[0].run_id in run_ids):
        return None
    head = f"{history.source}: {_label(signs[0])}"
    told = (e for e in earlier if e.message.kind == "warning" and abs(now - e.at) < _WARNING_PAUSE)
    if any(head in each.message.body.split("\n") for each in told):
        return None
    return IncidentUpdate(history.source, signs[0], None, "warning")


def messages_of(
    updates: Sequence[IncidentUpdate], now: datetime, recipients_of: Callable[[str], Sequence[str]]
) -> list[Message]:
    """Return a message for each kind of alert and each audience, about that audience's subjects."""
    messages = []
    for kind in _WORDS:
        group = {update.subject: update for update in updates if update.kind == kind}
        lists = {name: [SETTING] if name in _NOT_SOURCES else recipients_of(name) for name in group}
        for names, audience in shares(lists).items():
            message = _message(kind, [group[name] for name in names], now)
            messages.append(replace(message, audience=audience))
    return messages


def plain_message(
    kind: AlertKind, sources: Iterable[str], title: str, lines: Iterable[str], secrets: Secrets
) -> Message:
    """Build a message in which text from a site cannot start a line of its own.

    Secrets are masked before lines are shortened, so that no part of a secret is left.
    """

    def plain(text: str) -> str:
        return shorten(one_line(secrets.mask(text)), _LONGEST_LINE)

    return Message(kind, tuple(sources), plain(f"bylgja: {title}"), "\n".join(map(plain, lines)))


def _new_incident(history: SourceHistory, finding: Finding, now: datetime) -> Incident:
    if run := finding.run:
        return Incident(history.source, run.started_at, first_run=run.sequence)
    last = history.running or history.last_attempt
    return Incident(history.source, now, first_run=last.sequence + 1 if last else 1)


def _is_confirmed(
    history: SourceHistory, finding: Finding, incident: Incident, now: datetime
) -> bool:
    """Return whether the problem has lasted long enough for its first alert."""
    if finding.run is None:
        return finding.state != "overdue" or abs(now - incident.since) >= _OVERDUE_GRACE
    if _awaits_retry(history, finding.run, incident, now):
        return False
    bad_runs = sum(
        run.sequence >= incident.first_run and (run is finding.run or not is_trial(run))
        for run in history.runs
    )
    return max(bad_runs, 1) >= history.expected.rules.alert_after


def _awaits_retry(history: SourceHistory, run: Run, incident: Incident, now: datetime) -> bool:
    """Return whether the run's schedule has a retry left, and that retry is not too late."""
    plan = next((plan for plan in history.plans if plan.name == run.schedule), None)
    if not (plan and run.is_worth_retrying and run.finished_at):
        return False
    tries = sum(each.sequence >= incident.first_run for each in history.runs)
    latest = run.finished_at + timedelta(seconds=plan.retry_delay_seconds) + _RETRY_GRACE
    is_running = bool(history.running and history.running.schedule == plan.name)
    is_coming = run.finished_at - TOLERANCE <= now < latest or is_running
    return tries <= plan.retries and is_coming and run.stopped_by != "crash"


def _message(kind: AlertKind, updates: Sequence[IncidentUpdate], now: datetime) -> Message:
    names = [update.subject for update in updates]
    of_one, of_many = _WORDS[kind]
    if len(updates) == 1:
        title = f"{names[0]} {of_one.format(state=_label(updates[0].finding))}"
    else:
        more = ", …" if len(names) > _MOST_NAMES_IN_TITLE else ""
        title = f"{len(names)} {of_many}: {', '.join(names[:_MOST_NAMES_IN_TITLE])}{more}"
    lines = [line for update in updates for line in ("", *_paragraph(update, now))]
    sources = [name for name in names if name not in _NOT_SOURCES]
    return plain_message(kind, sources, title, lines[1:], Secrets())


def _paragraph(update: IncidentUpdate, now: datetime) -> Iterable[str]:
    finding, head = update.finding, f"{update.subject}: {_label(update.finding)}"
    if update.kind == "recovery":
        yield f"{update.subject}: recovered"
        if finding.state != "warning":
            return
    elif update.kind == "reminder" and update.incident:
        yield f"{head}, for {format_duration((now - update.incident.since).total_seconds())}"
    else:
        yield head
    if finding.detail:
        yield f"  {finding.detail}"
    for suspect in finding.run.suspects[:_MOST_EXAMPLES] if finding.run else ():
        for example in suspect.examples[:1]:
            stored, read = (
                json.dumps(v, ensure_ascii=False) for v in (example.stored, example.read)
            )
            yield f"  Example of {suspect.field}: stored {stored}, read {read}, at {example.url}"
    warnings = finding.run.warnings if finding.run else ()
    yield from (f"  {each}" for each in warnings if each.startswith(REPAIR_NOTE))
    if finding.next_step:
        yield f"  Next: {finding.next_step}"


def _label(finding: Finding) -> str:
    return f"{finding.state} ({finding.cause})" if finding.cause else finding.state
