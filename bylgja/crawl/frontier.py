"""Which listed item is visited next: each once, in listing order, the unreached first."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import islice

from bylgja.crawl.checkpoint import Leftovers
from bylgja.crawl.identity import Identities
from bylgja.crawl.paginator import Leg
from bylgja.crawl.stats import Findings
from bylgja.crawl.visits import Visit
from bylgja.model.extraction import Entry, Item, Reading, Unreadable

_LOOKED_UP_AT_ONCE = 50


class Agenda:
    """An item that was tried since `reached_since`, by a run that was cut, waits until the end."""

    def __init__(
        self,
        identities: Identities,
        read_item: Callable[[Entry, Reading | None], Item | Unreadable],
        leftovers: Leftovers,
        findings: Findings,
        reached_since: datetime | None,
    ) -> None:
        self._identities = identities
        self._read_item = read_item
        self._leftovers = leftovers
        self._findings = findings
        self._pages: deque[tuple[Leg | None, deque[Entry]]] = deque()
        self._reached: list[tuple[datetime, Leg | None, Entry]] = []
        self._met: dict[str, int] = {}
        self._by_link: defaultdict[str, list[Entry]] = defaultdict(list)
        self._looked_ahead = 0
        self.reached_since = reached_since
        self.waiting = 0
        self.listed = 0

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self._reached)

    def legs(self) -> Iterator[Leg | None]:
        """The listing pages that still have items waiting."""
        return (leg for leg, _ in self._pages)

    def add(self, entries: Iterable[Entry], leg: Leg | None) -> None:
        if not (page := deque(entries)):
            return
        self._pages.append((leg, page))
        self.waiting += len(page)
        self.listed += len(page)
        if self._identities.pages_are_shared:
            for entry in page:
                if entry.link and not entry.is_whole:
                    self._by_link[self._identities.stored_url(entry.link)].append(entry)

    def take(self) -> Visit | None:
        """The next waiting item's visit; None if it is a repeat, or must wait until the end."""
        leg, page = self._pages[0]
        if not self._looked_ahead:
            self._looked_ahead = min(len(page), _LOOKED_UP_AT_ONCE)
            self._identities.look_ahead(islice(page, self._looked_ahead))
        self._looked_ahead -= 1
        entry = page[0]
        visit = self._visit(entry, leg)
        page.popleft()
        self.waiting -= 1
        if not page:
            self._pages.popleft()
        if reached_at := self._reached_at(visit):
            self._reached.append((reached_at, leg, entry))
            return None
        if self._is_repeat(visit):
            self.listed -= 1
            return None
        return visit

    def admit_reached(self) -> None:
        """Nothing else is left: queue what had to wait, the longest unvisited first."""
        # Of two entries for one record, the resumed one comes later in the listing.
        self._reached.sort(key=lambda each: (each[0], bool(each[1] and each[1].is_resumed)))
        self._pages.extend((leg, deque([entry])) for _, leg, entry in self._reached)
        self.waiting += len(self._reached)
        self._reached, self.reached_since = [], None

    def sharing_page(self, visit: Visit) -> list[Visit]:
        """The other items listed so far that link to the same page."""
        entries = self._by_link.pop(visit.link or "", ())
        return [self._visit(entry, None) for entry in entries if entry is not visit.entry]

    def _visit(self, entry: Entry, leg: Leg | None) -> Visit:
        return self._identities.visit(entry, leg, self._read_item(entry, None))

    def _reached_at(self, visit: Visit) -> datetime | None:
        if self.reached_since is None:
            return None
        times = (visit.known and visit.known.crawled_at, self._leftovers.failed_at(visit))
        return max((at for at in times if at and at >= self.reached_since), default=None)

    def _is_repeat(self, visit: Visit) -> bool:
        name = self._identities.name_of(visit)
        if name is None:
            return False
        look = hash((visit.link, repr(visit.values)))
        if name not in self._met:
            self._met[name] = look
            return False
        if self._met[name] != look:
            self._findings.note("duplicate", visit.key or visit.link or name)
        return True
