"""The crawl loop: ask, receive, settle, commit."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

from bylgja.crawl.details import Details
from bylgja.crawl.frontier import Agenda
from bylgja.crawl.listings import Listings
from bylgja.crawl.paginator import Leg
from bylgja.crawl.pipeline import Ledger
from bylgja.crawl.pool import FetchPool
from bylgja.crawl.stopping import Stopper
from bylgja.crawl.visits import Visit
from bylgja.model.extraction import Step
from bylgja.model.fetching import Outcome, Request

T = TypeVar("T")

_WAIT_SECONDS = 0.1
_MOST_OPEN_VISITS = 256
_LOOK_AHEAD = 128  # items in hand before the next listing page is asked for


class Loop:
    """Visits are settled in listing order. Unless `is_strict`, a slow page may be overtaken."""

    def __init__(
        self,
        listings: Listings,
        agenda: Agenda,
        details: Details,
        ledger: Ledger,
        pool: FetchPool[Any],
        stopper: Stopper,
        max_items: int | None,
        is_strict: bool,
    ) -> None:
        self._listings = listings
        self._walk = listings.walk
        self._agenda = agenda
        self._details = details
        self._ledger = ledger
        self._pool = pool
        self._stopper = stopper
        self._max_items = max_items or float("inf")
        self._is_strict = is_strict
        self._open: deque[Visit] = deque()
        self._settling: list[Visit] = []
        self.was_capped = False

    @property
    def is_finished(self) -> bool:
        return self._walk.is_over and self._agenda.is_empty and not self._open

    @property
    def interrupted(self) -> list[Visit]:
        """The visits that a parser was busy with when it was interrupted."""
        return [*self._settling, *self._details.parsing_for]

    def run(self, commit_if_due: Callable[[], None]) -> None:
        """Until everything is visited, `max_items` is reached, or the run must stop."""
        parser = self._details.second_parser
        while not (self.is_finished or self._is_full or self._stopper.reason):
            self._ask_for_listing()
            self._open_visits()
            for ticket, outcome in self._pool.results(self._patience_seconds, parser.descriptor):
                self._receive(ticket, outcome)
            self._details.collect()
            self._settle_in_order()
            commit_if_due()
        self.was_capped = self._is_full and not self.is_finished
        parser.close()
        self._details.collect()

    def settle_early(self, is_last_chance: bool = False) -> None:
        """Settle the visits that only wait for a slower one before them."""
        if is_last_chance or not self._is_strict:
            for visit in [visit for visit in self._open if visit.result]:
                self._open.remove(visit)
                self._settle(visit)

    def unfinished(self) -> list[Leg]:
        """The listing pages that a run cut now would leave undone, in order."""
        legs = (*(visit.leg for visit in self._open), *self._agenda.legs(), *self._walk.unread())
        return [leg for leg in dict.fromkeys(legs) if leg]

    def ask_all(
        self, requests: Iterable[tuple[T, Request]], between: Callable[[], None]
    ) -> Iterator[tuple[T, Outcome]]:
        """After `run`: the outcomes of further requests, until the run must stop."""
        waiting = deque(requests)
        while (waiting or self._pool.pending) and not self._stopper.reason:
            while waiting and self._pool.has_room:
                self._pool.submit(*waiting.popleft())
            yield from self._pool.results(_WAIT_SECONDS)
            between()

    @property
    def _is_full(self) -> bool:
        return self._ledger.taken >= self._max_items

    @property
    def _room(self) -> float:
        return self._max_items - self._ledger.taken - len(self._open)

    @property
    def _patience_seconds(self) -> float:
        is_expecting = self._pool.pending or self._details.second_parser.descriptor is not None
        return _WAIT_SECONDS if is_expecting and not (self._open and self._open[0].result) else 0

    def _ask_for_listing(self) -> None:
        while self._agenda.waiting < min(_LOOK_AHEAD, self._room) and (step := self._walk.begin()):
            if found := self._listings.named_page(step):
                self._agenda.add(*found)
            else:
                self._pool.submit(step, step.request)
        if self._walk.is_over and not self._agenda.waiting:
            self._agenda.admit_reached()

    def _open_visits(self) -> None:
        for _ in range(
            int(min(self._agenda.waiting, self._room, _MOST_OPEN_VISITS - len(self._open)))
        ):
            if not self._pool.has_room:
                return
            if visit := self._agenda.take():
                self._details.plan(visit)
                self._open.append(visit)

    def _receive(self, ticket: Any, outcome: Outcome) -> None:
        if isinstance(ticket, Step):
            self._agenda.add(*self._listings.receive(ticket, outcome))
        else:
            self._details.receive(ticket, outcome)

    def _settle_in_order(self) -> None:
        while self._open and self._open[0].result:
            self._settle(self._open.popleft())
        if len(self._open) == _MOST_OPEN_VISITS:
            self.settle_early()

    def _settle(self, visit: Visit) -> None:
        self._settling = [visit]
        self._ledger.settle(visit)
        self._settling = []
