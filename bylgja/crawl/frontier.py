"""Queues the listed items, decides what to request for each, and returns them in listing order."""

from collections import defaultdict, deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import islice
from random import Random
from typing import TYPE_CHECKING

from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.conditions import UNCONDITIONAL
from bylgja.crawl.freshness import Freshness
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import (
    AsListed,
    Fetched,
    LeftOut,
    Listed,
    ListingVisit,
    Skipped,
    Visit,
    VisitResult,
)
from bylgja.model.clock import is_ahead
from bylgja.model.extraction import Entry, Unreadable
from bylgja.model.fetching import NotModified, Request, Validators
from bylgja.model.urls import without_fragment
from bylgja.store.scratch import ScratchMap

if TYPE_CHECKING:
    from bylgja.crawl.further.stage import FurtherStage

_LOOKED_UP_AT_ONCE = 50
# These two bound what piles up in memory behind a slow page.
MOST_OPEN_VISITS = 256
MOST_OPEN_BYTES = 8_000_000
_SPARE_VISITS = 50


@dataclass(eq=False, slots=True)
class DetailRequest:
    """One request for a detail page, with the visits that are waiting for it."""

    request: Request
    visits: list[Visit]
    result: VisitResult | None = None

    def serves(self, validators: Validators) -> bool:
        """Whether it will do for a record with these validators. A 304 may not."""
        if self.request.validators in (validators, UNCONDITIONAL):
            return True
        return self.result is not None and not isinstance(self.result, NotModified)


class Frontier:
    """Each item is first waiting, then open, and then finished. It is visited only once.

    An item that an interrupted run has already tried is deferred until nothing else is left.
    """

    def __init__(
        self,
        job: Job,
        parser: Parser,
        identities: Identities,
        checkpoint: Checkpoint,
        stats: RunStats,
        further: "FurtherStage | None",
    ) -> None:
        self._further = further
        self._has_transform = job.source.transform is not None
        self._parser = parser
        self._identities = identities
        self._checkpoint = checkpoint
        self._stats = stats
        left_out = further.left_out if further else None
        self._freshness = Freshness(job, parser, identities, checkpoint, left_out)
        self._is_shallow = job.run_request.mode == "shallow"

        self._waiting: deque[tuple[ListingVisit | None, deque[Entry]]] = deque()
        self._deferred: list[tuple[datetime, ListingVisit | None, Entry]] = []
        self._open: deque[Visit] = deque()
        self._open_bytes = 0
        self._looked_ahead = 0
        self._seen = ScratchMap()  # For each item, a hash of what its first entry showed.
        # These two are used only if several items can share one detail page.
        self._entries_by_link: defaultdict[str, list[Entry]] = defaultdict(list)
        self._requests_by_link: dict[str, DetailRequest] = {}

        point = checkpoint.resume_point
        self.defers_since = point.since if point and not is_ahead(point.since) else None
        self.unasked = 0  # The skipped records that have a page of their own.
        self._spare: list[Visit] = []  # A few of them, evenly spread, to serve as controls.
        self._dice = Random(f"{job.source.name} {job.run.started_at.date()}")
        self.waiting = 0
        self.listed = 0
        self.add(Listed(_first_entries(job, checkpoint)))

    @property
    def is_empty(self) -> bool:
        return not (self.waiting or self._deferred or self._open)

    @property
    def open_count(self) -> int:
        return len(self._open)

    @property
    def openable(self) -> int:
        """The number of waiting items that may be opened now."""
        if self._open_bytes >= MOST_OPEN_BYTES:
            return 0
        return min(self.waiting, MOST_OPEN_VISITS - len(self._open))

    @property
    def has_finished(self) -> bool:
        """Whether the next visit in listing order is finished."""
        return bool(self._open and self._open[0].is_finished)

    def unfinished_listings(self) -> Iterator[ListingVisit | None]:
        """Yield the listing pages that still have open or waiting items, in order."""
        yield from (visit.listing for visit in self._open)
        yield from (listing for listing, _ in self._waiting)

    # Waiting items

    def add(self, listed: Listed) -> None:
        if not (entries := deque(listed.entries)):
            return
        self._waiting.append((listed.listing, entries))
        self.waiting += len(entries)
        self.listed += len(entries)
        stored_url = self._identities.stored_url
        self._identities.listed.update(stored_url(each.link) for each in entries if each.link)
        if self._identities.pages_are_shared:
            for entry in entries:
                if entry.link and not entry.is_whole:
                    self._entries_by_link[self._identities.stored_url(entry.link)].append(entry)

    def admit_deferred(self) -> None:
        """Queue the deferred items, starting with the one that was tried longest ago."""
        # Of two entries for one record, the resumed one comes later in the listing.
        self._deferred.sort(key=lambda each: (each[0], bool(each[1] and each[1].is_resumed)))
        self._waiting.extend((listing, deque([entry])) for _, listing, entry in self._deferred)
        self.waiting += len(self._deferred)
        self._deferred, self.defers_since = [], None

    def open_next(self) -> DetailRequest | None:
        """Open the next waiting item, and return the request to send for it, if it needs one."""
        visit = self._next_visit()
        tried_at = self._tried_at(visit)
        # The rows of a file are too many to defer, and cost no request.
        is_row = visit.entry.is_whole and visit.listing and visit.listing.is_file
        if tried_at and not is_row:
            needs_box = self._has_transform or (visit.known and visit.known.is_former)
            entry = visit.entry if needs_box else replace(visit.entry, position=None)
            self._deferred.append((tried_at, visit.listing, entry))
            return None
        # The filter comes first, or a row that it leaves out would hide a later one with its key.
        visit.result = self._further.screen(visit) if self._further else None
        if not visit.result and self._is_repeat(visit):
            self.listed -= 1
            return None
        if tried_at and not visit.result and self._freshness.is_stored_as_listed(visit):
            visit.result = Skipped()
        visit.result = visit.result or self._result_without_page(visit)
        wanted = None if visit.result else self._request_for(visit)
        self._open.append(visit)
        if self._further:
            self._further.admit(visit)
        if isinstance(visit.result, Skipped) and visit.known and visit.known.has_page:
            self._keep_spare(visit)
        return wanted

    def _keep_spare(self, visit: Visit) -> None:
        """Keep a uniform sample of the skipped visits, by reservoir sampling."""
        self.unasked += 1
        slot = (
            len(self._spare)
            if self.unasked <= _SPARE_VISITS
            else self._dice.randrange(self.unasked)
        )
        if slot < _SPARE_VISITS:
            entry = replace(visit.entry, position=None)
            self._spare[slot : slot + 1] = [replace(visit, entry=entry, result=None)]

    def open_controls(self, names: set[str], most: int) -> list[DetailRequest]:
        """Open again a few skipped items that have one of these fields, to fetch their pages."""
        spare, self._spare = self._spare, []
        fitting = [visit for visit in spare if visit.known and visit.known.filled & names]
        requests = []
        for visit in self._dice.sample(fitting, min(most, len(fitting))):
            assert visit.entry.link
            visit.is_control = True
            self._open.append(visit)
            self.unasked -= 1
            url, validators = without_fragment(visit.entry.link), self._freshness.validators(visit)
            request = Request(url, validators=validators, from_public=visit.entry.is_public)
            requests.append(DetailRequest(request, [visit]))
        return requests

    def _next_visit(self) -> Visit:
        listing, entries = self._waiting[0]
        if not self._looked_ahead:
            self._looked_ahead = min(len(entries), _LOOKED_UP_AT_ONCE)
            self._identities.look_ahead(islice(entries, self._looked_ahead))
        self._looked_ahead -= 1
        # The entry stays queued until it is parsed, so that an interruption does not lose it.
        visit = self._visit(entries[0], listing)
        entries.popleft()
        self.waiting -= 1
        if not entries:
            self._waiting.popleft()
        return visit

    def _visit(self, entry: Entry, listing: ListingVisit | None) -> Visit:
        return self._identities.visit(entry, listing, self._parser.item(entry, None))

    def _tried_at(self, visit: Visit) -> datetime | None:
        """Return when an interrupted run tried this item, or None if none did."""
        if self.defers_since is None:
            return None
        times = (visit.known and visit.known.crawled_at, self._checkpoint.failed_at(visit))
        tried = (at for at in times if at and at >= self.defers_since and not is_ahead(at))
        return max(tried, default=None)

    def _is_repeat(self, visit: Visit) -> bool:
        name = self._identities.name_of(visit)
        if name is None:
            return False
        values = visit.values
        if asked_with := self._identities.source.request_names:  # Searches may well overlap.
            values = {name: value for name, value in values.items() if name not in asked_with}
        shown = hash((visit.link, repr(values)))
        if (first := self._seen.get(name)) is None:
            self._seen[name] = shown
            return False
        # The old and the new link of a record that has moved may both be listed.
        has_moved = not self._identities.source.key and visit.known and visit.known.url != name
        if first != shown and not has_moved:
            self._stats.note("duplicate", visit.key or visit.link or name)
        return True

    # What to request

    def _result_without_page(self, visit: Visit) -> VisitResult | None:
        """Return the visit's result if the listing decides it, or None if it needs its page."""
        if isinstance(visit.listed, Unreadable):
            return visit.listed
        if visit.key is None and not (self._identities.key_needs_page or visit.entry.is_whole):
            names = ", ".join(self._identities.missing(visit.values))
            return Unreadable("required", f"the key field {names} is empty in the listing")
        if self._freshness.is_fresh(visit):
            return Skipped()
        if self._freshness.is_still_left_out(visit):
            return LeftOut()
        if visit.entry.is_whole or (self._is_shallow and not visit.is_named):
            return AsListed()
        return None

    def _request_for(self, visit: Visit) -> DetailRequest | None:
        """Return a new request, or None if the visit can share one that was already made."""
        assert visit.link and visit.entry.link
        validators = self._freshness.validators(visit)
        earlier = self._requests_by_link.get(visit.link)
        if earlier and earlier.serves(validators):
            visit.result = earlier.result
            earlier.visits += [] if earlier.result else [visit]
            return None
        for entry in self._entries_by_link.pop(visit.link, ()):
            if (
                entry is not visit.entry
                and self._freshness.validators(self._visit(entry, None)) != validators
            ):
                validators = UNCONDITIONAL  # A 304 would not do for every item on this page.
                break
        url = without_fragment(visit.entry.link)
        request = Request(url, validators=validators, from_public=visit.entry.is_public)
        if visit.is_named and self._parser.reads_json:
            request = replace(request, file_rule="if_named")
        wanted = DetailRequest(request, [visit])
        if self._identities.pages_are_shared:
            self._requests_by_link[visit.link] = wanted
        return wanted

    # Finished visits

    def receive(self, wanted: DetailRequest, result: VisitResult) -> None:
        for visit in wanted.visits:
            visit.result = result
            if self._further:
                self._further.admit(visit)
        self._open_bytes += _size(result) * len(wanted.visits)
        wanted.visits = []
        if self._identities.pages_are_shared:
            if isinstance(result, Fetched):
                result = Fetched(replace(result.page, body=b""), result.reading)
            wanted.result = result

    def withdraw(self, wanted: DetailRequest) -> None:
        """Forget the visits to a page that has turned out to be a listing."""
        for visit in wanted.visits:
            self._open.remove(visit)
            self._checkpoint.clear_failure(visit)
            self.listed -= 1

    def take_finished(self) -> Iterator[Visit]:
        """Yield finished visits in listing order, unless too many are waiting for a slow page."""
        while self._open and self._open[0].is_finished:
            yield self._close(self._open[0])
        if len(self._open) == MOST_OPEN_VISITS or self._open_bytes >= MOST_OPEN_BYTES:
            yield from self.take_overtaking()

    def take_overtaking(self) -> Iterator[Visit]:
        """Yield the finished visits that may go ahead of a slow page.

        None may if keys come from detail pages, because the first item with a key must win.
        """
        if not self._identities.key_needs_page:
            yield from self.take_all_finished()

    def take_all_finished(self) -> Iterator[Visit]:
        return map(self._close, [visit for visit in self._open if visit.is_finished])

    def _close(self, visit: Visit) -> Visit:
        self._open.remove(visit)
        self._open_bytes -= _size(visit.result)
        return visit


def _first_entries(job: Job, checkpoint: Checkpoint) -> tuple[Entry, ...]:
    """Return the entries that come from no listing: the library's URLs, or the failed pages."""
    if job.run_request.mode != "retry":
        return tuple(job.library_entries())
    failed = checkpoint.failed_entries()
    if not job.is_library:
        return tuple(failed)
    links = {entry.link for entry in failed}
    return tuple(entry for entry in job.library_entries() if entry.link in links)


def _size(result: VisitResult | None) -> int:
    return len(result.page.body) if isinstance(result, Fetched) else 0
