"""Decides which listing page comes next, reads it, and knows whether every listing really ended."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from bylgja.config.source import Pagination, Source
from bylgja.config.source.dates import RunTimes
from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.combinations import Combinations, resumed_steps
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.job import Job
from bylgja.crawl.listings import ListingAudit, address_of, identity_of
from bylgja.crawl.paged import PageAddress
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import Listed, ListingVisit, Visit
from bylgja.model.extraction import Entry, ListingPage, NoListing, Step, Unreadable
from bylgja.model.fetching import END_STATUSES, Failed, Outcome, Page, Refused, Request
from bylgja.model.files import DOCUMENT_TYPE

if TYPE_CHECKING:
    from bylgja.crawl.files import OpenFile
    from bylgja.extract.listing.rows import RowFile

# Takes requests, each with a tag, and yields each tag with its outcome.
FetchAll = Callable[[Iterable[tuple[Any, Request]]], Iterator[tuple[Any, Outcome]]]


class Paginator:
    """Reads listings one page at a time, depth first, so that items come in listing order.

    After an interrupted run it starts at the resume point, and then goes back to the first pages.
    No page is read twice, which also ends every loop of next links or sitemaps.
    """

    def __init__(
        self,
        job: Job,
        parser: Parser,
        checkpoint: Checkpoint,
        copies: FileCopies,
        stats: RunStats,
        times: RunTimes,
    ) -> None:
        self._job, self._copies, self._times = job, copies, times
        self._source = job.source
        self._parser = parser
        self._checkpoint = checkpoint
        self._stats = stats
        self._reads_listings = job.run_request.mode != "retry" and not job.is_library
        first = parser.first_steps(times) if self._reads_listings else checkpoint.failed_steps()
        point = checkpoint.resume_point
        resumed = resumed_steps(point.steps, first, point.is_cut) if point else []

        self._first = [ListingVisit(step) for step in first]
        self._queue: deque[ListingVisit] = deque()
        self._current: ListingVisit | None = None
        self._file: OpenFile | None = None  # The open page, if it is a data file.
        self._arrived: deque[tuple[ListingVisit, Page]] = deque()  # See `take_over`.
        self._seen_addresses: set[PageAddress] = set()
        self._seen_contents: set[int] = set()
        self._only_resumed: set[PageAddress] = set()  # No page of this run has linked to these.
        self._push([ListingVisit(step, is_resumed=True) for step in resumed])
        self._only_resumed.update(map(address_of, resumed))

        self._audit = ListingAudit(job, checkpoint, stats)
        self._combinations = Combinations(job.source)
        self._has_gaps = False
        self._after_unlinked: set[PageAddress] = set()  # The page before had no linked item.
        self._after_empty_ends: list[Step] = []  # The page after each empty last page.
        self._missing_ends: list[Step] = []  # The pages whose 400, 404 or 410 ended a listing.
        self.empty_pages: list[Step] = []  # First pages and linked pages that had no items.
        self.blank_urls: set[str] = set()  # The pages that were read and had no items.
        self.hit_max_pages = False

    @property
    def is_finished(self) -> bool:
        return not (self._current or self._arrived or self._queue or self._first)

    @property
    def saw_whole_listing(self) -> bool:
        """Whether every listing was read to its end, so that an unlisted record may be gone."""
        is_cut_short = self._has_gaps or self.hit_max_pages
        return self._reads_listings and self.is_finished and not is_cut_short

    def unread(self) -> list[ListingVisit]:
        arrived = (listing for listing, _ in self._arrived)
        return [*([self._current] if self._current else ()), *arrived, *self._queue, *self._first]

    def next_step(self) -> Step | None:
        """Open the next page. Return None if a page is still open or none is left."""
        if self._current or self._arrived:
            return None
        if not self._queue:
            self._push(self._first)
            self._first = []
        self._current = self._queue.popleft() if self._queue else None
        self._audit_if_finished()
        return self._current.step if self._current else None

    def as_detail_page(self, step: Step) -> Listed | None:
        """If the open page is itself the record, close it and return its entry.

        It is then requested as a detail page, so that a 304 can confirm it.
        """
        origin, url = self._source.origins[step.origin], step.request.url
        is_lone = origin.kind == "url" and not origin.follow and origin.pagination == Pagination()
        if self._source.listing or not is_lone or origin.steps or step.request.method != "GET":
            return None
        if step.request.file_rule and (
            origin.file.is_set or origin.names_rows or self._copies.has(step.request)
        ):
            return None
        entries = (Entry(url, url, step.meta, is_whole=False),)
        return Listed(entries, self._advance(ListingPage(entries)))

    def take_over(self, visit: Visit, page: Page) -> None:
        """Read a page of `sources` as a listing, now that its type has shown it to hold rows."""
        first = () if visit.listing else self._parser.first_steps(self._times)
        steps = (each for each in first if each.request.url == visit.entry.link)
        if listing := visit.listing or next(map(ListingVisit, steps), None):
            self._arrived.append((ListingVisit(listing.step, listing.is_resumed), page))

    def read_on(self) -> Listed | None:
        """Return the next rows of the open file, or None if no file is open."""
        if self._arrived and not self._current:
            self._current, page = self._arrived.popleft()
            return self.receive(self._current.step, page)
        if self._file is None:
            return None
        listed = self._read_rows(self._file)
        self._audit_if_finished()
        return listed

    def receive(self, step: Step, outcome: Outcome) -> Listed:
        """Close the open page with the outcome of its request, and return its entries."""
        listed = self._receive(step, outcome)
        self._audit_if_finished()
        return listed

    def _audit_if_finished(self) -> None:
        if not (self.is_finished and self._reads_listings):
            return
        for step, kind, message in self._combinations.failures():
            self._stats.error(step.request.url, kind, message)
            self._has_gaps = True
        if not self._audit.report():
            self._has_gaps = True

    def _receive(self, step: Step, outcome: Outcome) -> Listed:
        if isinstance(outcome, Page):
            rows = self._parser.open_file(step, outcome) if step.request.file_rule else None
            if rows is not None:
                return self._open_file(outcome, rows)
            return self._read(step, outcome, self._parser.listing(step, outcome))
        is_branch = step.depth and not step.number  # An index may well link to refused pages.
        if is_branch and isinstance(outcome, Refused) and self._stats.note_refusal(outcome):
            return Listed((), self._advance(ListingPage()))
        assert isinstance(outcome, Refused | Failed)
        status = outcome.status if isinstance(outcome, Failed) else None
        if status in (404, 410) and self._combinations.is_first_page(step):
            return self._pass_over(outcome.kind, outcome.message)
        return self._fail(outcome.kind, outcome.message, status)

    def confirm_ends(self, fetch_all: FetchAll) -> bool:
        """Request the page after each listing's last, and return whether the listings had ended.

        If such a page has new items or fails, that is recorded as an error.
        """
        steps = [*self._after_empty_ends, *filter(None, map(self._step_after, self._missing_ends))]
        for step, outcome in list(fetch_all((step, step.request) for step in steps)):
            page = self._parser.listing(step, outcome) if isinstance(outcome, Page) else None
            if isinstance(page, ListingPage) and self._has_new_items(page):
                why = "it has items, but the listing page before it had none"
            elif isinstance(outcome, Failed) and outcome.status not in END_STATUSES:
                why = f"it should confirm the listing's end, but gave: {outcome.message}"
            else:
                continue
            self._stats.error(step.request.url, "empty_page", f"{why}; nothing is removed")
            self._has_gaps = True
        return not self._has_gaps

    def _open_file(self, page: Page, rows: "RowFile | Unreadable") -> Listed:
        from bylgja.crawl.files import OpenFile

        assert self._current
        if isinstance(rows, Unreadable):
            return self._read(self._current.step, replace(page, spool=None), rows)
        self._current.is_file = True
        self._file = OpenFile(
            self._job, self._current, page, rows, self._copies, self._checkpoint, self._stats
        )
        return Listed()

    def _read_rows(self, file: "OpenFile") -> Listed:
        """Read a page of rows. The first that has items stands for the whole file at its end."""
        step = file.listing.step
        page, content = file.read_page(self._parser)
        if isinstance(content, Unreadable):
            self._file = None
            return self._read(step, page, content)
        self._audit.add_rows(step, content.entries)
        if file.is_finished:
            self._file = None
            self._read(step, *(file.first or (page, content)))
            if file.bad_rows:
                self._has_gaps = True
                self._checkpoint.add_failure(step)
        return Listed(content.entries, file.listing)

    def _read(self, step: Step, page: Page, content: ListingPage | Unreadable) -> Listed:
        stats = self._stats
        is_empty = isinstance(content, Unreadable) or not (content.entries or content.branches)
        if is_empty and self._parser.looks_blocked(page):
            return self._fail("blocked", "the listing looks like a block page", page=page)
        if isinstance(content, NoListing) and self._combinations.is_first_page(step):
            return self._pass_over(content.kind, content.message)
        if isinstance(content, Unreadable):
            return self._fail(content.kind, content.message, page=page)
        self._combinations.add_read(step)
        self._checkpoint.clear_failure(step)
        self.blank_urls.update([step.request.url] if is_empty else ())
        self._has_gaps |= page.is_unfinished
        if content.control and not content.next and not self._is_within_limit(step, ahead=1):
            self.hit_max_pages = True
        elif not page.is_unfinished:
            self._audit.add(step, content)
        listing = self._advance(content)
        if listing is None:
            return Listed()
        self._audit.count_unlinked(step, content.unlinked)
        if not is_empty:
            stats.samples.listing(step, page)
        elif not (step.number or step.depth or stats.empty_sample):
            stats.empty_sample = stats.save_failed_page(step, page)
        for link in content.bad_links:
            stats.note("bad_link", link)
        is_sitemap = self._source.origins[step.origin].kind == "sitemap"
        branches = {branch.request.url for branch in content.branches}
        if is_sitemap and branches & {page.url, step.request.url}:
            message = f"the sitemap lists itself{stats.save_failed_page(step, page)}"
            stats.error(step.request.url, "parse", message)
        return Listed(content.entries, listing)

    def _advance(self, content: ListingPage) -> ListingVisit | None:
        """Close the open page and queue the pages that it leads to.

        Return the listing page just read, or None if it repeats an earlier one.
        """
        listing, following = self._close(), content.next
        if not content.shows_items:
            step = listing.step
            # One page whose items all lack links is not the end, but two suggest a wrong config.
            if following and content.unlinked and address_of(step) not in self._after_unlinked:
                self._after_unlinked.add(address_of(following))
                self._push(self._next_page(listing, following))
            elif following:
                self._after_empty_ends.append(following)
            is_unexpected = step.is_promised if step.number else not step.depth
            if is_unexpected and self._combinations.is_first_page(step):
                is_unexpected = self._combinations.add_empty(step)
            if is_unexpected:
                self.empty_pages.append(step)
            return listing
        items = _hash_of_items(content, self._source)
        if items in listing.earlier_pages:
            return None
        listing.earlier_pages.add(items)
        self._seen_contents.add(items)
        pages = [ListingVisit(step, listing.is_resumed) for step in content.branches]
        self._push(pages + (self._next_page(listing, following) if following else []))
        return listing

    def _next_page(self, listing: ListingVisit, following: Step) -> list[ListingVisit]:
        """Return the visit to the following page, or none if that is past `max_pages`."""
        if self._is_within_limit(following):
            return [ListingVisit(following, listing.is_resumed, listing.earlier_pages)]
        self.hit_max_pages |= address_of(following) not in self._seen_addresses
        return []

    def _is_within_limit(self, step: Step, ahead: int = 0) -> bool:
        return step.number + ahead < self._source.origins[step.origin].pagination.max_pages

    def _fail(
        self, kind: str, message: str, status: int | None = None, page: Page | None = None
    ) -> Listed:
        """Close the open page, which gave nothing. That is an error unless it ends its listing."""
        step = self._close().step
        address, is_missing = address_of(step), status in END_STATUSES
        if address in self._only_resumed:
            # The resume point may be stale. If the page matters, a first page leads to it again.
            self._only_resumed.discard(address)
            self._seen_addresses.discard(address)
        elif not (is_missing and step.number > 0 and not step.is_promised):
            self._has_gaps = True
            message += self._stats.save_failed_page(step, page)
            self._stats.error(step.request.url, kind, message)
            self._checkpoint.add_failure(step)
            return Listed()
        else:
            self._audit.add(step, ListingPage())
        self._checkpoint.clear_failure(step)
        self._missing_ends += [step] if is_missing else []
        return Listed()

    def _pass_over(self, kind: str, message: str) -> Listed:
        """Close the open page, with which a site says that a combination has no results."""
        step = self._close().step
        self._combinations.add_missing(step, kind, message)
        self._checkpoint.clear_failure(step)
        return Listed()

    def _close(self) -> ListingVisit:
        assert self._current
        listing, self._current = self._current, None
        return listing

    def _push(self, pages: Sequence[ListingVisit]) -> None:
        unseen = []
        for page in pages:
            address = address_of(page.step)
            self._only_resumed.discard(address)
            if address not in self._seen_addresses:
                self._seen_addresses.add(address)
                unseen.append(page)
        self._queue.extendleft(reversed(unseen))

    def _has_new_items(self, content: ListingPage) -> bool:
        items = _hash_of_items(content, self._source)
        return content.shows_items and items not in self._seen_contents

    def _step_after(self, missing: Step) -> Step | None:
        """Return the page that would follow in a numbered listing if this one had been empty."""
        is_json = self._source.listing and self._source.listing.items_path
        empty = Page(missing.request.url, b"{}", DOCUMENT_TYPE) if is_json else None
        page = self._parser.listing(missing, empty or Page(missing.request.url, b""))
        return page.next if isinstance(page, ListingPage) else None


def _hash_of_items(content: ListingPage, source: Source) -> int:
    """Return the same number for two pages that show the same items, in any order."""
    entries = (identity_of(entry, source) for entry in content.entries)
    return hash(frozenset((*entries, *map(address_of, content.branches), *content.filtered_out)))
