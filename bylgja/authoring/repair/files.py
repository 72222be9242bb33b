"""Shows a data file to the search as a JSON listing of its first rows, whatever its columns are."""

from contextlib import suppress
from dataclasses import replace

from bylgja.authoring.inputs import PageError, SiteClient, StoredRecords
from bylgja.config.source import Listing, Source
from bylgja.extract.errors import ParseError
from bylgja.extract.extractor import Extractor
from bylgja.extract.listing.rows import RowFile, RowFiles
from bylgja.model.extraction import ListingPage, Step
from bylgja.model.fetching import Page
from bylgja.model.files import ROWS_TYPE


def listing_page(source: Source, step: Step, client: SiteClient) -> Page | PageError:
    """Fetch a listing page. Of a data file, return the first rows that have items."""
    page, extractor = client.get(step.request), Extractor(source)
    if isinstance(page, PageError) or not isinstance(extractor.open_file(step, page), RowFile):
        return page
    # The needed columns also choose a workbook's sheet, so they are dropped only if they must be.
    for needs_columns in (True, False):
        with suppress(ParseError):
            file = RowFiles(source, source.origins[step.origin], needs_columns).open(page)
            for rows in file.pages() if file else ():
                read = extractor.read_listing(step, rows.page)
                is_empty = isinstance(read, ListingPage) and not read.entries and read.filtered_out
                if rows.is_last or not is_empty:
                    return rows.page if rows.page.content_type == ROWS_TYPE else page
    return page


def has_unlisted_rows(source: Source, stored: StoredRecords, client: SiteClient) -> bool:
    """Return whether the records are a file's rows, though the config names no items."""
    extractor = Extractor(source)
    if not (source.origins and extractor.reads_json) or (source.listing or Listing()).has_items:
        return False
    if len({record.url for record in stored.records}) == len(stored.records):
        return False  # Each record has a URL of its own.
    step = extractor.first_steps()[0]
    while isinstance(page := listing_page(source, step, client), Page):
        read = extractor.read_listing(step, page)
        if not (isinstance(read, ListingPage) and read.branches):
            return page.content_type == ROWS_TYPE
        step = read.branches[0]
    return False


def with_rows_listed(source: Source) -> Source:
    return replace(source, listing=replace(source.listing or Listing(), items_path="@"))
