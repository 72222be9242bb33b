"""How the queue is shown to people."""

from collections.abc import Iterable

from bylgja.cli.output import show_table
from bylgja.model.queue import QueueEntry, Receipt


def show_receipts(receipts: Iterable[Receipt]) -> None:
    rows = (
        (each.entry.source, "queued" if each.is_new else "already waiting", each.entry.priority)
        for each in receipts
    )
    show_table(("source", "status", "priority"), rows)


def show_entries(entries: Iterable[QueueEntry]) -> None:
    rows = (
        (e.source, e.run_request.schedule, e.priority, e.org, e.due_at, e.failures, e.worker)
        for e in entries
    )
    show_table(("source", "schedule", "priority", "org", "due", "failures", "worker"), rows)
