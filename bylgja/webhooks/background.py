"""Starts the sender as a process of its own, after a run and from the watchdog.

A crawl imports this, so keep the imports light.
"""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime, timedelta

from bylgja.config.catalog import heading, headings
from bylgja.config.source import Source, Webhook
from bylgja.config.source.loader import read_draft
from bylgja.config.workspace import Workspace
from bylgja.model import clock
from bylgja.model.errors import ConfigError, StorageError
from bylgja.model.runs import Run
from bylgja.store.store import Store, open_store
from bylgja.system.background import await_senders, start_sender
from bylgja.system.log import log_if_possible

LONGEST_BACKOFF = timedelta(hours=1)

_SENDING_SECONDS = 1.0


def log_delivery_event(workspace: Workspace, event: str, **details: object) -> None:
    log_if_possible(workspace.log_dir / "+deliveries.log", event, details)


def update_cursors(store: Store, source: Source) -> None:
    """Start the source's new destinations from now, and forget those that it no longer has.

    A run must not call this, because a worker's copy of the config may be out of date.
    """
    names = [webhook.name for webhook in source.deliver]
    store.deliveries.register(source.name, names)
    store.deliveries.keep_only(source.name, names)


def due_webhooks(store: Store, source: Source, now: datetime | None) -> list[Webhook]:
    """Return the destinations for which events wait. With `now`, leave out those that back off."""
    cursors, last = store.deliveries.cursors(source.name), store.changes.last_id_of(source.name)
    return [
        webhook
        for webhook in source.deliver
        if (cursor := cursors.get(webhook.name)) and cursor.change_id < last
        # A time further off than the longest back-off means that the clock was set back.
        if not (now and cursor.retry_at and now < cursor.retry_at <= now + LONGEST_BACKOFF)
    ]


class BackgroundSenders:
    """The sender processes that one command starts. They keep running after it has ended."""

    def __init__(self) -> None:
        self._expected: dict[str, tuple[Workspace, Source]] = {}
        self._awaited: list[subprocess.Popen[bytes]] = []

    def before_run(self, workspace: Workspace, source: Source) -> None:
        if source.deliver:
            self._expected[source.name] = workspace, source

    def after_run(self, store: Store, run: Run) -> None:
        """If the run has ended, start sending its events and return at once. This never raises."""
        if run.status == "running" or run.source not in self._expected:
            return
        workspace, source = self._expected[run.source]
        try:
            # A manual crawl ignores the back-off, since the user may just have fixed the receiver.
            obeys_backoff = run.schedule is not None
            if due := due_webhooks(store, source, clock.now() if obeys_backoff else None):
                cursors = store.deliveries.cursors(source.name).values()
                is_reachable = any(
                    not c.failures and c.name in {w.name for w in due} for c in cursors
                )
                self.start(
                    workspace, [source.name], obeys_backoff=obeys_backoff, is_awaited=is_reachable
                )
        except (StorageError, OSError) as error:  # The watchdog sends what is missed here.
            log_delivery_event(workspace, "error", source=source.name, detail=error)

    def start(
        self, workspace: Workspace, names: Sequence[str], *, obeys_backoff: bool, is_awaited: bool
    ) -> None:
        """Start a sender for these sources. If `is_awaited`, `linger` waits briefly for it."""
        args = (str(workspace.home), "due" if obeys_backoff else "now", *names)
        process = start_sender(
            "bylgja.webhooks.commands", args, workspace.variables, is_awaited=is_awaited
        )
        for ended in [each for each in self._awaited if each.poll() is not None]:
            self._awaited.remove(ended)
            assert ended.stdout
            ended.stdout.close()
        if is_awaited:
            self._awaited.append(process)

    def linger(self) -> None:
        """Wait until the senders have started, and then one second for them to finish.

        Under systemd or in a container, they would be killed as soon as this process exits.
        """
        awaited, self._awaited = self._awaited, []
        await_senders(awaited, _SENDING_SECONDS)


def send_events_of(workspace: Workspace, run: Run) -> None:
    """Start sending the events of a run that was no crawl, such as an undo. This never raises."""
    found = heading(workspace, run.source)
    if not found.delivers or found.is_retired:
        return
    senders = BackgroundSenders()
    with suppress(ConfigError, StorageError), open_store(workspace) as store:
        senders.before_run(workspace, read_draft(workspace, found.file).finished())
        senders.after_run(store, run)
    senders.linger()


def send_due(workspace: Workspace, store: Store) -> bool:
    """Start sending to each destination that is due. Return whether events wait for any."""
    with_cursors, due, is_waiting = store.deliveries.sources(), [], False
    for each in headings(workspace):
        if (each.delivers or each.name in with_cursors) and not each.is_retired:
            with suppress(ConfigError):  # `health` reports it, and the cursors stay where they are
                source = read_draft(workspace, each.file).finished()
                update_cursors(store, source)
                is_waiting |= bool(due_webhooks(store, source, None))
                if due_webhooks(store, source, clock.now()):
                    due.append(each.name)
    if due:
        senders = BackgroundSenders()
        senders.start(workspace, due, obeys_backoff=True, is_awaited=True)
        senders.linger()
    return is_waiting
