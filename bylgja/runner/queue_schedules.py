"""Hands a schedule's orders to the workers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from uuid import uuid4

from bylgja.config.catalog import heading
from bylgja.config.workspace import Workspace
from bylgja.crawl.endings import end_outside
from bylgja.crawl.sources import fitted
from bylgja.model import clock
from bylgja.model.errors import BylgjaError
from bylgja.model.queue import Receipt, Terms
from bylgja.model.runs import Run, RunRequest
from bylgja.model.schedules import Cron, Schedule
from bylgja.queue.entries import add_entries, wake_workers
from bylgja.queue.state import is_running, waiting_entries
from bylgja.schedule.log import log_event
from bylgja.schedule.pings import ping_schedule
from bylgja.store.store import Store


@dataclass(frozen=True, slots=True)
class Handover:
    receipts: tuple[Receipt, ...]
    skipped: tuple[Run, ...]
    error: str | None  # why no worker was woken; what was queued stays so


def hand_over(
    workspace: Workspace,
    store: Store,
    schedule: Schedule,
    run_requests: Sequence[RunRequest],
    fault: str | None,
    *,
    is_claimed: bool,
) -> Handover:
    """Queue the orders, and ping the start. The worker that ends the last pings the verdict."""
    overlapping = _overlapping(store, schedule)
    skipped = [
        _skip(workspace, store, run_request)
        for run_request in run_requests
        if run_request.source in overlapping
    ]
    run_requests = [
        fitted(workspace, run_request)
        for run_request in run_requests
        if run_request.source not in overlapping
    ]
    # First, because an idle worker may have sent the verdict before a slow ping has arrived.
    if (
        fault
        or {run_request.source for run_request in run_requests} - waiting_entries(store).keys()
    ):
        ping_schedule(workspace, schedule.name, schedule.ping_url, "start")
    retries, delay_seconds = schedule.worker_retries, schedule.retry_delay_seconds
    terms = Terms(str(uuid4()), retries, delay_seconds, schedule.ping_url, is_claimed)
    with store.transaction():
        receipts = add_entries(workspace, store, run_requests, terms, is_batch_failed=bool(fault))
        # A source that waits for other work keeps its turn, which the watchdog queues later.
        owned = {r.entry.source for r in receipts if r.entry.run_request.schedule == schedule.name}
        for turn in store.claims.turns(schedule.name) if is_claimed else ():
            if turn.source in owned | overlapping:
                store.claims.close_turn(turn)
    for receipt in receipts:
        event = "queued" if receipt.is_new else "already_queued"
        log_event(workspace, event, receipt.entry.source, schedule=schedule.name)
    if fault:
        log_event(workspace, "unrouted", schedule=schedule.name, detail=fault)
        if not any(receipt.is_new for receipt in receipts):
            ping_schedule(workspace, schedule.name, schedule.ping_url, "fail")
    return Handover(tuple(receipts), tuple(skipped), _wake(workspace, schedule, receipts))


def _overlapping(store: Store, schedule: Schedule) -> set[str]:
    """The sources to skip because the schedule's last run of them is still going."""
    if schedule.overlap == "wait" or not isinstance(schedule.timing, Cron):
        return set()
    own = (entry for entry in store.queue.entries() if entry.run_request.schedule == schedule.name)
    return {entry.source for entry in own if is_running(store, entry)}


def _skip(workspace: Workspace, store: Store, run_request: RunRequest) -> Run:
    run = replace(
        Run.begin(run_request, heading(workspace, run_request.source).vertical),
        status="skipped",
        finished_at=clock.now(),
        detail="A worker is still on the schedule's last run of this source.",
        next_step="Set `overlap: wait` to run after it instead.",
    )
    return end_outside(workspace, store, run)


def _wake(workspace: Workspace, schedule: Schedule, receipts: Sequence[Receipt]) -> str | None:
    try:
        wake_workers(workspace, receipts)
    except BylgjaError as error:
        log_event(workspace, "broker_failed", schedule=schedule.name, detail=error)
        return str(error)
    return None
