"""The line: the turns that wait for one of the workspace's slots, and who takes the next.

A turn in the line is a local queue entry that no process owns. Its taker holds a slot, and the
entry names that slot as its lock. A process looks at the line after it has added a turn, and after
it has freed a slot, so whichever of the two comes second sees both.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from bylgja.config.schedule.loader import Timetable
from bylgja.config.workspace import Workspace
from bylgja.crawl.slots import has_free_slot, is_run_slot, take_slot
from bylgja.model import clock
from bylgja.model.runs import Run
from bylgja.model.schedules import Cron, QueueEntry, Schedule, Watermark
from bylgja.queue.broker import is_queueing
from bylgja.queue.entries import take
from bylgja.queue.rules import due_in_order, starting_order
from bylgja.queue.turns import add_local_entries, adopt, disown, settle_orphans, skip_turn
from bylgja.schedule.due import LOOK_BACK, WATCHDOG_MINUTES, is_looping
from bylgja.schedule.state import claim_due, has_begun, is_owned, last_done, note_done
from bylgja.store.store import Store, open_store

# The lock of the one process that stays alive for a turn whose jitter or retry delay ends soon.
TIMER = "line:timer"
_SOON = timedelta(minutes=WATCHDOG_MINUTES + 1)  # a later turn can be left to the next watchdog

_UNCLEARED = "line_uncleared"
_MOVED = "line_moved"


def uses_line(workspace: Workspace, schedule: Schedule) -> bool:
    """Return whether the schedule's turns need a slot. Workers and loops have none."""
    return not (is_queueing(workspace) or is_looping(schedule))


@dataclass(frozen=True, slots=True)
class Line:
    """The line at one moment."""

    running: tuple[QueueEntry, ...]  # each holds a slot
    waiting: tuple[QueueEntry, ...]  # due, in the order in which they will start
    delayed: tuple[QueueEntry, ...]  # by jitter or a retry delay

    @classmethod
    def read(cls, workspace: Workspace, store: Store, timetable: Timetable) -> "Line":
        """The turns of a schedule that is broken, disabled or removed are left out."""
        running, unowned, now = [], [], clock.now()
        for entry in store.queue.local_entries():
            schedule = timetable.schedules.get(entry.run_request.schedule or "")
            if is_owned(store, entry):
                if is_run_slot(entry.lock):
                    running.append(entry)
            elif entry.is_turn and schedule and schedule.enabled and uses_line(workspace, schedule):
                unowned.append(entry)
        waiting = due_in_order(unowned, store.queue.last_starts(), now) if unowned else []
        delayed = (each for each in unowned if each.due_at > now)
        return cls(tuple(running), tuple(waiting), tuple(delayed))

    def startable(
        self, workspace: Workspace, store: Store, claimed: Collection[int] = ()
    ) -> Iterator[QueueEntry]:
        """Yield the waiting turns that could start now, in order.

        A turn whose source is busy keeps its place. `claimed` has the ids of the turns that the
        caller has just claimed, which `overlap` may instead skip, or have wait for a manual run.
        """
        if not self.waiting or len(self.running) >= workspace.max_runs:
            return
        has_browser = has_free_slot(store, "browser", workspace.max_browsers)
        in_slots = {entry.source for entry in self.running}
        for turn in self.waiting:
            if turn.source in in_slots:
                is_ready = turn.id in claimed and not turn.run_request.wait
            else:
                is_ready = turn.id in claimed or not store.locks.is_held(turn.source)
            if is_ready and (has_browser or not turn.needs_browser):
                yield turn

    def due_soon(self) -> QueueEntry | None:
        """Return the first delayed turn, if it may fall due before the watchdog's next pass."""
        first = min(self.delayed, key=lambda turn: turn.due_at, default=None)
        return first if first and first.due_at - clock.now() <= _SOON else None

    def uncleared_since(self, store: Store) -> datetime | None:
        """Return the time since which some turn has always been waiting."""
        noted, is_uncleared = last_done(store, _UNCLEARED)
        times = [turn.waiting_since for turn in self.waiting]
        return min([*times, noted] if noted and is_uncleared else times) if times else None

    def is_moving(self, store: Store) -> bool:
        """Return whether a run has a slot and is within its timeout, or a slot was just taken."""
        moved_at, now = last_done(store, _MOVED)[0], clock.now()
        return (moved_at is not None and abs(now - moved_at) <= LOOK_BACK) or any(
            (now - (each.taken_at or now) - LOOK_BACK).total_seconds()
            <= each.run_request.timeout_seconds
            for each in self.running
        )

    def note_waiting(self, store: Store) -> None:
        """Keep what `uncleared_since` reads up to date."""
        if bool(self.waiting) != bool(last_done(store, _UNCLEARED)[1]):
            note_done(store, _UNCLEARED, "waiting" if self.waiting else "")


def starting_places(workspace: Workspace, timetable: Timetable) -> dict[int, int]:
    """Return each due turn's place, by its id. Orgs of one priority take turns."""
    with open_store(workspace, create=False) as store:
        waiting = Line.read(workspace, store, timetable).waiting
    groups: dict[tuple[str, str | None], list[QueueEntry]] = {}
    for turn in waiting:
        groups.setdefault((turn.priority, turn.org), []).append(turn)
    turns = [turn for group in groups.values() for turn in group]
    order = starting_order([(turn.priority, turn.org) for turn in turns])
    return {turns[index].id: place for place, index in enumerate(order)}


@dataclass(frozen=True, slots=True)
class Joined:
    """What the claim of an occurrence added to the line."""

    watermark: Watermark | None  # None if an `every` schedule's last turn has not ended
    turns: tuple[QueueEntry, ...] = ()
    skips: tuple[Run, ...] = ()  # for the sources whose earlier turn is still waiting
    fault: str | None = None  # describes the library URLs that have no route


def join_line(workspace: Workspace, store: Store, schedule: Schedule) -> Joined:
    """Claim the schedule's due occurrence, if it has one, and put its turns in the line.

    A source waits once for each schedule. Its earlier turn keeps its place, so that a frequent
    schedule is not sent to the back again and again.
    """
    with store.transaction():
        waiting = {
            each.source for each in settle_orphans(workspace, store, schedule) if each.is_new
        }
        earlier = [each for each in store.queue.local_entries(schedule.name) if each.is_turn]
        owned = [each for each in earlier if is_owned(store, each)]
        is_unfinished = owned or any(not each.losses for each in earlier)
        if is_unfinished and not isinstance(schedule.timing, Cron):
            return Joined(None)
        if schedule.overlap == "wait":
            waiting |= {each.source for each in owned if not has_begun(store, each)}
        claim = claim_due(workspace, store, schedule)
        detail = "The schedule's earlier turn for this source is still waiting."
        skips = [
            skip_turn(workspace, store, schedule.run_request(source), detail)
            for source in claim.sources
            if source in waiting
        ]
        sources = [source for source in claim.sources if source not in waiting]
        # A turn for a missed occurrence is late already, and is overdue if nothing starts it.
        late = clock.now() - (claim.occurrence or clock.now())
        turns = add_local_entries(
            workspace,
            store,
            schedule,
            sources,
            None,
            is_claimed=True,
            delay_seconds=schedule.random_delay_seconds() or -late.total_seconds(),
            is_batch_failed=bool(claim.fault),
        )
        if turns and earlier:
            settle_orphans(workspace, store, schedule)  # the new turns replace lost ones
    return Joined(claim.watermark, tuple(turns), tuple(skips), claim.fault)


@dataclass(frozen=True, slots=True)
class TakenTurn:
    turn: QueueEntry
    slots: ExitStack  # closing it frees them
    is_first: bool  # of its batch


def take_next(
    workspace: Workspace,
    store: Store,
    timetable: Timetable,
    passed_over: Collection[int],
    claimed: Collection[int] = (),
) -> TakenTurn | None:
    """Take the first turn that can start, with its slots. The two collections hold ids."""
    with ExitStack() as slots:
        with store.transaction():
            line = Line.read(workspace, store, timetable)
            candidates = line.startable(workspace, store, claimed)
            wanted = (each for each in candidates if each.id not in passed_over)
            found = _take_first(workspace, store, timetable.schedules, wanted, slots)
            if not found:
                return None
            turn, is_first = found, not found.batch.is_started
            if is_first:
                ping_url = timetable.schedules[turn.run_request.schedule or ""].ping_url
                turn = replace(turn, batch=replace(turn.batch, ping_url=ping_url, is_started=True))
                update_batch(store, turn)
            store.queue.record_start(turn)
            note_done(store, _MOVED)
        return TakenTurn(turn, slots.pop_all(), is_first)


def _take_first(
    workspace: Workspace,
    store: Store,
    schedules: Mapping[str, Schedule],
    candidates: Iterator[QueueEntry],
    slots: ExitStack,
) -> QueueEntry | None:
    for candidate in candidates:
        schedule = schedules[candidate.run_request.schedule or ""]
        settled = settle_orphans(workspace, store, schedule, candidate.source)
        turn = next((each for each in settled if each.id == candidate.id), None)
        if turn is None or turn.due_at > clock.now():
            continue
        # A run that has just turned to the browser may have taken the last one.
        if turn.needs_browser and not take_slot(store, "browser", workspace.max_browsers, slots):
            continue
        if not (slot := take_slot(store, "slot", workspace.max_runs, slots)):
            return None
        disown(store, slot)
        return take(store, adopt(workspace, store, schedule, turn, slot), slot)
    return None


def update_batch(store: Store, turn: QueueEntry) -> None:
    """Store the turn's batch with every entry that belongs to it."""
    with store.transaction():
        for each in store.queue.local_entries(turn.run_request.schedule):
            if each.batch.id == turn.batch.id:
                store.queue.update(replace(each, batch=turn.batch))
