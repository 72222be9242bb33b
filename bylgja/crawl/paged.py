"""What a run keeps of a listing's pages: their sizes, their items' hashes, and how they end."""

from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from bylgja.crawl.checkpoint import ListingEnd
from bylgja.crawl.tails import Outline
from bylgja.model.extraction import ListingPage, Step, Total
from bylgja.model.fetching import Interaction

# A request's URL, a hash of its body, what the browser does on the page, its combination of `each`,
# and the forms that led to it.
PageAddress = tuple[str, int, Interaction | None, int, str]


@dataclass(frozen=True, slots=True)
class PageSummary:
    step: Step
    content: ListingPage  # Without its items, which would fill the memory.
    items: Sequence[int]  # A hash of each item's identity.
    rows: Sequence[int]  # Of each item with what is said about it, as items may share a link.
    marks: Sequence[int]  # Like `items`, but the same in every run.
    next: PageAddress | None


@dataclass(frozen=True, slots=True)
class PagedListing:
    pages: Sequence[PageSummary]  # From its first page on, without a last one that repeats.
    repeated: int | None = None  # The position of the page that came again after the last.

    @property
    def count(self) -> int:
        """The number of items, where one that moved to the next page meanwhile counts once."""
        rows: dict[int, int] = {}
        for page in self.pages:
            for row, times in Counter(page.rows).items():
                rows[row] = max(times, rows.get(row, 0))
        return sum(rows.values())

    @property
    def ends_short(self) -> bool:
        """Whether the last page has fewer items than every other."""
        *earlier, last = (len(page.items) for page in self.pages)
        return last < min(earlier, default=0)

    @property
    def end(self) -> ListingEnd:
        sizes, last = [len(page.items) for page in self.pages if page.items], self.pages[-1]
        end = ListingEnd(len(sizes), min(sizes[:-1], default=0), "plain")
        if self.repeated == len(self.pages) - 1:
            return end._replace(way="repeat")
        is_placeholder = last.items and last.content.next_mark == "on" and last.next is None
        return end._replace(way="placeholder") if is_placeholder else end

    def is_cut_since(self, before: ListingEnd) -> bool:
        """Whether it has lost pages, and stops at a full one in a way that this site did not use.

        Many sites do end in these ways, so only the change speaks against them.
        """
        end, is_full = self.end, len(self.pages[-1].items) >= before.page_size
        return is_full and end.pages < before.pages and end.way not in ("plain", before.way)

    @property
    def marks(self) -> Sequence[int]:
        return array("I", chain.from_iterable(page.marks for page in self.pages))

    def has_lost_its_end(self, outline: Outline, before: ListingEnd | None) -> bool:
        """A listing of several pages that now stops within a page has only become shorter."""
        sizes = [len(page.items) for page in self.pages if page.items]
        stops_within_a_page = before and sizes and sizes[-1] < before.page_size
        return not stops_within_a_page and outline.is_cut_to(self.marks)

    @property
    def total(self) -> Total | None:
        """The lowest count that the pages gave, since the list may change while it is read."""
        # A page past the end may say "0 results".
        pages = [self.pages[0], *(page for page in self.pages[1:] if page.items)]
        totals = [page.content.total for page in pages if isinstance(page.content.total, Total)]
        plausible = (total for total in totals if 2 * total.count >= totals[0].count)
        return min(plausible, key=lambda total: total.count, default=None)
