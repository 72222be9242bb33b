"""Looks at the sources, and stores the alerts that they call for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from bylgja.alerts.incidents import Step, messages_of, next_step_of
from bylgja.config.catalog import config_file
from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_draft
from bylgja.health.configs import expectations
from bylgja.health.diagnosis import diagnose
from bylgja.health.history import Expectations, History
from bylgja.health.runs import histories
from bylgja.health.schedules import plans_by_source
from bylgja.model import clock
from bylgja.model.alerts import Incident, Message
from bylgja.model.errors import ConfigError
from bylgja.model.health import Finding
from bylgja.store.store import Store


def review(
    workspace: Workspace,
    store: Store,
    timetable: Timetable,
    names: Sequence[str],
    others: Mapping[str, Finding] | None = None,
    can_wait: Callable[[Finding], bool] = lambda _: False,
) -> Iterator[Message]:
    """Yields each message once it is stored. `others` are subjects that are not sources."""
    expected = expectations(workspace, timetable, names)
    plans = plans_by_source(workspace, store, timetable.schedules.values(), names)

    def decide() -> list[Step]:
        now, incidents = clock.now(), store.alerts.incidents()
        found = [(each, diagnose(each, now)) for each in histories(store, expected, plans)]
        found += [(History(subject), finding) for subject, finding in (others or {}).items()]
        steps = (
            next_step_of(history, finding, incidents.get(history.source), now)
            for history, finding in found
            if history.source in incidents or not can_wait(finding)
        )
        return [step for step in steps if step.incident != incidents.get(step.subject)]

    # Most reviews change nothing, and need not wait for the writers. The others decide again
    # as the only writer, so that two processes cannot both store one alert.
    if decide():
        with store.transaction():
            messages = _apply(store, decide())
        yield from messages
    yield from _digests(workspace, store, expected)


def forget_others(store: Store, subjects: Iterable[str]) -> None:
    """A source whose config is gone has not recovered, and is owed no reminder."""
    for subject in store.alerts.incidents().keys() - set(subjects):
        store.alerts.close_incident(subject)


def _apply(store: Store, steps: Sequence[Step]) -> list[Message]:
    for step in steps:
        _keep(store, step.subject, step.incident)
    messages = messages_of(steps, clock.now())
    for message in messages:
        store.alerts.add(message, clock.now())
    return messages


def _keep(store: Store, subject: str, incident: Incident | None) -> None:
    if incident:
        store.alerts.set_incident(incident)
    else:
        store.alerts.close_incident(subject)


def _digests(
    workspace: Workspace, store: Store, expected: Mapping[str, Expectations]
) -> Iterator[Message]:
    """A broken config keeps its cursor, so that nothing is lost while it is mended."""
    cursors = store.alerts.cursors()
    for name, each in expected.items():
        if each.fault:
            continue
        if each.is_watched:
            from bylgja.alerts.digests import store_digests

            with suppress(ConfigError):  # it broke since it was checked
                source = checked_draft(workspace, config_file(workspace, name)).finished()
                yield from store_digests(store, source)
        elif name in cursors:
            store.alerts.drop_cursor(name)
