"""Turns what a listing page answered into items, an end, or an error."""

from collections.abc import Callable, Iterable, Iterator

from bylgja.config.source import Pagination, Source
from bylgja.crawl.checkpoint import Leftovers
from bylgja.crawl.paginator import END_STATUSES, Leg, Walk
from bylgja.crawl.parsing import Parsing
from bylgja.crawl.stats import Findings
from bylgja.model.extraction import Entry, ListingPage, Step, Unreadable
from bylgja.model.fetching import Failed, Outcome, Page, Refused, Request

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
        self._missing_ends: list[Step] = []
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

    def has_hole(
        self, ask_all: Callable[[Iterable[tuple[Step, Request]]], Iterator[tuple[Step, Outcome]]]
    ) -> bool:
        """Ask for the page past each end. If it shows new items, or fails, that is an error."""
        steps = [*self.walk.past_the_end, *filter(None, map(self._step_after, self._missing_ends))]
        for step, outcome in list(ask_all((step, step.request) for step in steps)):
            page = self._parsing.listing(step, outcome) if isinstance(outcome, Page) else None
            if isinstance(page, ListingPage) and self.walk.is_new(page):
                why = "it has items, but the listing page before it had none"
            elif isinstance(outcome, Failed) and outcome.status not in END_STATUSES:
                why = f"it should confirm the listing's end, but gave: {outcome.message}"
            else:
                continue
            self._findings.error(step.request.url, "empty_page", f"{why}; nothing is removed")
            self.walk.has_gaps = True
        return self.walk.has_gaps

    def _step_after(self, missing: Step) -> Step | None:
        """Where a numbered listing would go on, had this page been there but empty."""
        is_json = self._source.listing and self._source.listing.items_path
        page = self._parsing.listing(missing, Page(missing.request.url, b"{}" if is_json else b""))
        return page.next if isinstance(page, ListingPage) else None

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
        is_sitemap = self._source.origins[step.origin].kind == "sitemap"
        branches = {branch.request.url for branch in listing.branches}
        if is_sitemap and branches & {page.url, step.request.url}:
            message = f"the sitemap lists itself{self._findings.saved_as(step, page)}"
            self._findings.error(step.request.url, "parse", message)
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
            self._missing_ends += [step] if status in END_STATUSES else []
        return _NOTHING
