"""The crawl's use of the extract package: interruptible, and with secrets masked."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from bylgja.config.source import Source
from bylgja.config.source.dates import RunTimes
from bylgja.crawl.stopping import Stopper
from bylgja.extract.blocks import looks_blocked, page_headings
from bylgja.extract.extractor import Extractor
from bylgja.extract.fields.provenance.search import Clue, Question
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step, Unreadable
from bylgja.model.fetching import Page
from bylgja.model.records import Values

if TYPE_CHECKING:
    from bylgja.extract.listing.rows import RowFile, RowPage


class Parser:
    """All but `detail_in_thread` are for the main thread, and may raise Interrupted."""

    def __init__(self, source: Source, stopper: Stopper) -> None:
        self.source = source
        self._extractor = Extractor(source)
        self._secrets = source.secrets
        self.interruptible = stopper.interruptible
        self._interruptible_once = stopper.interruptible_once
        self.reads_json = self._extractor.reads_json
        self.rules = self._extractor.rules
        self.detail_reads_listing = self._extractor.detail_reads_listing
        self.may_run_long = self._extractor.may_run_long
        self.last_url = ""  # The page to name if parsing is interrupted.

    def first_steps(self, times: RunTimes) -> list[Step]:
        return self._extractor.first_steps(times)

    def listing(self, step: Step, page: Page) -> ListingPage | Unreadable:
        self.last_url = page.url
        return self.interruptible(self._extractor.read_listing, step, page)

    def open_file(self, step: Step, page: Page) -> "RowFile | Unreadable | None":
        self.last_url = page.url
        return self.interruptible(self._extractor.open_file, step, page)

    def advance(self, pages: Iterator["RowPage"]) -> "RowPage":
        """Return a file's next page of rows. Raises ParseError."""
        return self._interruptible_once(pages.__next__)

    def detail(self, page: Page) -> Reading | Unreadable:
        self.last_url = page.url
        return self.interruptible(self._extractor.read_detail, page)

    def detail_in_thread(self, page: Page) -> Reading | Unreadable:
        """Parse a detail page in any thread. Use it only if `may_run_long` is false."""
        return self._extractor.read_detail(page)

    def item(self, entry: Entry, reading: Reading | None) -> Item | Unreadable:
        """Return a record's values, from its entry and from its detail page if that was read."""
        item = self.unmasked_item(entry, reading)
        return item if isinstance(item, Unreadable) else self.masked(item)

    def unmasked_item(self, entry: Entry, reading: Reading | None) -> Item | Unreadable:
        """Return the values for further requests, which may need a secret that a page shows."""
        self.last_url = reading.url if reading else entry.page_url
        return self.interruptible(self._extractor.combine, entry, reading)

    def unchecked_values(self, entry: Entry, reading: Reading) -> Values:
        return self.interruptible(self._extractor.unchecked_values, entry, reading)

    def masked(self, item: Item) -> Item:
        if not self._secrets.values:
            return item
        mask = self._secrets.mask_data
        return replace(
            item,
            values={name: mask(value) for name, value in item.values.items()},
            temporary={name: mask(value) for name, value in item.temporary.items()},
        )

    def examine(self, entry: Entry, page: Page | None, question: Question) -> Clue | None:
        """Look for evidence about a value on its detail page, or in its box of the listing."""
        self.last_url = page.url if page else entry.page_url
        page = page if page and page.body else None  # A shared page is not kept for later items.
        return self.interruptible(self._extractor.examine, question, entry, page)

    def headings(self, page: Page) -> list[str]:
        return self.interruptible(page_headings, page)

    def looks_blocked(self, page: Page) -> bool:
        return self.interruptible(looks_blocked, page)
