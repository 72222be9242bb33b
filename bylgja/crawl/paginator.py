"""Which listing page comes next, and whether every listing was read to its end. No I/O."""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from bylgja.config.source import Source
from bylgja.model.extraction import ListingPage, Step
from bylgja.model.urls import canonical, without_fragment

END_STATUSES = (400, 404, 410)

Address = tuple[str, str | None]


@dataclass(eq=False, slots=True)
class Leg:
    """A step in this run. It is `resumed` if it is part of what a cut run left undone."""

    step: Step
    is_resumed: bool = False
    earlier_pages: set[int] = field(default_factory=set)  # of its own listing, by their items


def address_of(step: Step) -> Address:
    return without_fragment(step.request.url), step.request.body


class Walk:
    """Reads listings one page at a time, depth first, so that items come in listing order.

    With a `bookmark` it starts there, and then comes round to the `first` steps. No page is read
    twice, which also ends every loop of next links or sitemaps.
    """

    def __init__(self, source: Source, first: Iterable[Step], bookmark: Sequence[Step] = ()):
        self._source = source
        self._legs: deque[Leg] = deque()
        self._addresses: set[Address] = set()
        self._unconfirmed: set[Address] = set()
        self._all_pages: set[int] = set()
        self._first = [Leg(step) for step in first]
        self._push([Leg(step, is_resumed=True) for step in bookmark])
        self._unconfirmed = {address_of(step) for step in bookmark}
        self.current: Leg | None = None
        self.has_gaps = False
        self.hit_max_pages = False
        self.past_the_end: list[Step] = []  # the page after each empty or missing last page
        self.bare_ends: list[Step] = []  # first or promised pages that were empty

    @property
    def is_over(self) -> bool:
        return not (self.current or self._legs or self._first)

    def unread(self) -> list[Leg]:
        return [*([self.current] if self.current else ()), *self._legs, *self._first]

    def begin(self) -> Step | None:
        """The next page, which `read` or `fail` must end; None if one is open or none is left."""
        if self.current:
            return None
        if not self._legs:
            self._push(self._first)
            self._first = []
        self.current = self._legs.popleft() if self._legs else None
        return self.current.step if self.current else None

    def read(self, page: ListingPage) -> Leg | None:
        """End the open page. Returns its leg, or None if it only repeats an earlier page."""
        leg = self._close()
        if not (page.entries or page.branches):
            step = leg.step
            self.past_the_end += [page.next] if page.next else []
            if step.is_promised if step.number else not step.depth:
                self.bare_ends.append(step)
            return leg
        items = _items_of(page, self._source)
        if items in leg.earlier_pages:
            return None
        leg.earlier_pages.add(items)
        self._all_pages.add(items)
        legs = [Leg(step, leg.is_resumed) for step in page.branches]
        if page.next and page.next.number < self._max_pages(page.next):
            legs.append(Leg(page.next, leg.is_resumed, leg.earlier_pages))
        elif page.next and address_of(page.next) not in self._addresses:
            self.hit_max_pages = True
        self._push(legs)
        return leg

    def is_new(self, page: ListingPage) -> bool:
        """Whether it has items, and not those of a page that was read."""
        items = _items_of(page, self._source)
        return bool(page.entries or page.branches) and items not in self._all_pages

    def fail(self, status: int | None = None) -> bool:
        """End the open page, which gave nothing. Returns whether that is an error."""
        step = self._close().step
        if address_of(step) in self._unconfirmed:
            # The bookmark may be stale. If the page matters, the way round leads to it again.
            self._addresses.discard(address_of(step))
            self._unconfirmed.discard(address_of(step))
            return False
        is_end = status in END_STATUSES and step.number > 0 and not step.is_promised
        self.has_gaps |= not is_end
        return not is_end

    def _close(self) -> Leg:
        assert self.current
        leg, self.current = self.current, None
        return leg

    def _push(self, legs: Sequence[Leg]) -> None:
        fresh = []
        for leg in legs:
            address = address_of(leg.step)
            self._unconfirmed.discard(address)
            if address not in self._addresses:
                self._addresses.add(address)
                fresh.append(leg)
        self._legs.extendleft(reversed(fresh))

    def _max_pages(self, step: Step) -> int:
        return self._source.origins[step.origin].pagination.max_pages


def _items_of(page: ListingPage, source: Source) -> int:
    """The same for two pages that show the same items, in any order."""
    volatile, ignored = source.volatile_names, source.ignore_params
    entries = (
        repr([pair for pair in entry.values.items() if pair[0] not in volatile])
        if entry.link is None or entry.link == entry.page_url
        else canonical(entry.link, ignored) + entry.link.partition("#")[2]
        for entry in page.entries
    )
    return hash(frozenset((*entries, *map(address_of, page.branches))))
