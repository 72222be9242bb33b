"""Turns what a listing page answered into items, an end, or an error."""

from bylgja.config.source import Pagination, Source
from bylgja.crawl.findings import Findings
from bylgja.crawl.leftovers import Leftovers
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.walk import Leg, Walk
from bylgja.model.extraction import Entry, ListingPage, Step, Unreadable
from bylgja.model.fetching import Failed, Outcome, Page, Refused

Found = tuple[tuple[Entry, ...], Leg | None]

_NOTHING: Found = ((), None)


class Listings:
    def __init__(
        self, source: Source, walk: Walk, parsing: Parsing, leftovers: Leftovers, findings: Findings
    ) -> None:
        self._source = source
        self._parsing = parsing
        self._leftovers = leftovers
        self._findings = findings
        self.walk = walk

    def named_page(self, step: Step) -> Found | None:
        """A lone page that is itself the record is a detail page, so that a 304 can confirm it."""
        origin, url = self._source.origins[step.origin], step.request.url
        is_lone = origin.kind == "url" and not origin.follow and origin.pagination == Pagination()
        if self._source.listing or not is_lone or step.request.method != "GET":
            return None
        entries = (Entry(url, url, step.meta, is_whole=False),)
        return entries, self.walk.read(ListingPage(entries))

    def receive(self, step: Step, outcome: Outcome) -> Found:
        if isinstance(outcome, Page):
            return self._read(step, outcome)
        is_branch = step.depth and not step.number  # an index may well link to what is refused
        if is_branch and isinstance(outcome, Refused) and self._findings.note_refusal(outcome):
            return (), self.walk.read(ListingPage())
        assert isinstance(outcome, Refused | Failed)
        status = outcome.status if isinstance(outcome, Failed) else None
        return self._fail(step, outcome.kind, outcome.message, status)

    def has_hole(self, step: Step, outcome: Outcome) -> bool:
        """Whether the page after an empty one shows new items, so the listing had not ended."""
        page = self._parsing.listing(step, outcome) if isinstance(outcome, Page) else None
        if not isinstance(page, ListingPage) or not self.walk.is_new(page):
            return False
        message = "it has items, but the listing page before it was empty; nothing is removed"
        self._findings.error(step.request.url, "empty_page", message)
        self.walk.has_gaps = True
        return True

    def _read(self, step: Step, page: Page) -> Found:
        listing = self._parsing.listing(step, page)
        is_empty = isinstance(listing, Unreadable) or not (listing.entries or listing.branches)
        if is_empty and self._parsing.looks_blocked(page):
            return self._fail(step, "blocked", "the listing looks like a block page", page=page)
        if isinstance(listing, Unreadable):
            return self._fail(step, listing.kind, listing.message, page=page)
        self._leftovers.clear(step)
        self.walk.has_gaps |= page.is_unfinished
        leg = self.walk.read(listing)
        if leg is None:
            return _NOTHING
        if not is_empty:
            self._findings.samples.listing(step, page)
        elif not (step.number or step.depth or self._findings.empty_sample):
            self._findings.empty_sample = self._findings.saved_as(step, page)
        for link in listing.bad_links:
            self._findings.note("bad_link", link)
        return listing.entries, leg

    def _fail(
        self,
        step: Step,
        kind: str,
        message: str,
        status: int | None = None,
        page: Page | None = None,
    ) -> Found:
        if self.walk.fail(status):
            message += self._findings.saved_as(step, page)
            self._findings.error(step.request.url, kind, message)
            self._leftovers.fail(step)
        else:
            self._leftovers.clear(step)
        return _NOTHING
