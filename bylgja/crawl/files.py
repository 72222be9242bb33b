"""Reads a data file for the paginator, a page of rows at a time."""

from dataclasses import replace

from bylgja.crawl.checkpoint import Checkpoint, FileEnd
from bylgja.crawl.copies import FileCopies
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.stats import RunStats
from bylgja.crawl.visits import ListingVisit
from bylgja.extract.errors import ParseError
from bylgja.extract.listing.rows import RowFile, RowPage
from bylgja.model.extraction import ListingPage, Unreadable
from bylgja.model.fetching import Page

_BAD_ROWS_NAMED = 20
_LOST_END = (
    "the file seems cut short, so its last row was left out: it is smaller than it was, and no "
    "longer ends with a line break. If it is whole, crawl once with --accept"
)


class OpenFile:
    """A data file that the run has begun to read."""

    def __init__(
        self,
        job: Job,
        listing: ListingVisit,
        page: Page,
        rows: RowFile,
        copies: FileCopies,
        checkpoint: Checkpoint,
        stats: RunStats,
    ) -> None:
        self.listing = listing
        self._head = replace(page, spool=None)  # what is saved if the file cannot be read
        self._page, self._request = page, listing.step.request
        self._copies, self._checkpoint, self._stats = copies, checkpoint, stats
        self._secrets = job.source.secrets
        self._end = None if rows.ends_line is None else FileEnd(rows.size, rows.ends_line)
        before = None if job.run_request.accept else checkpoint.file_end(listing.step)
        is_cut = before and before.ends_line and rows.ends_line is False and rows.size < before.size
        self._pages = rows.pages(_LOST_END if is_cut else None)
        self._may_keep = True
        self.first: tuple[Page, ListingPage] | None = None  # the first rows that gave items
        self.bad_rows = 0
        self.is_finished = False

    def read_page(self, parser: Parser) -> tuple[Page, ListingPage | Unreadable]:
        """Return the next rows as a JSON page, with its items. Report the rows that are bad."""
        parser.last_url = self._page.url
        try:
            rows = parser.advance(self._pages)
        except ParseError as error:
            return self._head, Unreadable(error.kind, str(error))
        for message in rows.bad_rows:
            self.bad_rows += 1
            if self.bad_rows <= _BAD_ROWS_NAMED:
                self._stats.error(self._request.url, "bad_row", message)
        self.is_finished = rows.is_last
        self._mind_copy(rows)
        if rows.is_last and self.bad_rows > _BAD_ROWS_NAMED:
            message = f"in all, {self.bad_rows:,} rows of the file cannot be read"
            self._stats.error(self._request.url, "bad_row", message)
        if rows.is_last and self._end and not self.bad_rows:
            self._checkpoint.set_file_end(self.listing.step, self._end)
        content = parser.listing(self.listing.step, rows.page)
        if self.first is None and isinstance(content, ListingPage) and content.entries:
            self.first = rows.page, content
            if not rows.is_last:  # A run with `-n` may never come to the file's end.
                self._stats.samples.listing(self.listing.step, rows.page)
        return rows.page, content

    def _mind_copy(self, rows: RowPage) -> None:
        """Keep the file as soon as it is known to hold no secret, so that a stopped run has it."""
        # A file that was fetched while it was being written may keep its date once it is whole.
        may_be_cut = rows.is_last and rows.bad_rows
        if may_be_cut or (self._secrets.values and self._may_hold_secret(rows)):
            self._may_keep = False
            self._copies.drop(self._request)
        elif self._may_keep and (rows.is_last or not self._secrets.values):
            self._may_keep = False
            self._copies.keep(self._request, self._page)

    def _may_hold_secret(self, rows: RowPage) -> bool:
        text = rows.page.body.decode()
        return bool(rows.bad_rows) or self._secrets.mask_data(text) != text
