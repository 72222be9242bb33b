"""Judges whether each listing really ended, once all the listing pages of a run have been read."""

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from zlib import crc32

from bylgja.config.source import Source
from bylgja.crawl.checkpoint import Checkpoint, ListingEnd
from bylgja.crawl.job import Job
from bylgja.crawl.paged import PageAddress, PagedListing, PageSummary
from bylgja.crawl.stats import RunStats
from bylgja.crawl.tails import FEWEST_ITEMS, Outline, outline_of
from bylgja.model.extraction import Entry, ListingPage, NextControl, Step, Total
from bylgja.model.fetching import Request
from bylgja.model.steady import steady_values
from bylgja.model.text import count_of, shorten
from bylgja.model.urls import canonical, without_fragment

_FEWEST_MISSING = 2
_MISSING_SHARE = 0.05
_MISSING_SHARE_OF_LONG_LIST = 0.01
_MISSING_SHARE_OF_ESTIMATE = 0.2


class ListingAudit:
    """Keeps a summary of each listing page, and reports the listings that stopped early.

    A listing is put together only at the end, because a resumed run reads its pages out of order.
    """

    def __init__(self, job: Job, checkpoint: Checkpoint, stats: RunStats) -> None:
        self._source = job.source
        self._accepts = job.run_request.accept
        self._checkpoint = checkpoint
        self._stats = stats
        self._pages: dict[PageAddress, PageSummary] = {}
        self._file_marks: dict[PageAddress, array[int]] = {}
        self._unlinked = 0
        self._unlinked_warning: tuple[int, str] | None = None  # Its position, and its example.

    def add(self, step: Step, content: ListingPage) -> None:
        """Note a page that was read whole. A listing with any other page is not judged."""
        if self._source.origins[step.origin].kind in ("sitemap", "feed"):
            return
        branches = map(address_of, content.branches)
        others = list(map(hash, (*content.unlinked, *content.filtered_out, *branches)))
        names = [(identity_of(entry, self._source), entry.signal) for entry in content.entries]
        address, identities = address_of(step), (name for name, _ in names)
        self._pages[address] = PageSummary(
            _without_body(step) if step.number else step,
            ListingPage(
                control=content.control,
                next_mark=content.next_mark,
                total=content.total,
                guess=content.guess,
                is_json=content.is_json,
            ),
            items=array("q", [*(hash(name) for name, _ in names), *others]),
            rows=array("q", [*map(hash, names), *others]),
            marks=self._file_marks.pop(address, ()) or self._marks(content.entries, identities),
            next=address_of(content.next) if content.next else None,
        )

    def add_rows(self, step: Step, entries: Sequence[Entry]) -> None:
        """Note a part of a data file. `add` follows once, at the file's end."""
        marks = self._marks(entries, (identity_of(entry, self._source) for entry in entries))
        self._file_marks.setdefault(address_of(step), array("I")).extend(marks)

    def _marks(self, entries: Sequence[Entry], names: Iterator[str]) -> "array[int]":
        """`names` are the entries' identities, which are used unless the entries have the key."""
        source = self._source
        if not (entries and source.track_removals):
            return array("I")
        if source.key and all(name in entries[0].values for name in source.key):
            names = (repr([entry.values.get(name) for name in source.key]) for entry in entries)
        return array("I", (crc32(name.encode(errors="replace")) for name in names))

    def count_unlinked(self, step: Step, items: Sequence[str]) -> None:
        """Keep one warning up to date with the number of JSON items that have no link."""
        if not items:
            return
        warnings, listing = self._stats.warnings, self._source.listing
        if self._unlinked_warning is None:
            example = shorten(self._source.secrets.mask(items[0]), 120)
            self._unlinked_warning = len(warnings), f"{example} at {step.request.url}"
            warnings.append("")
        position, example = self._unlinked_warning
        self._unlinked += len(items)
        levels = self._source.origins[step.origin].follow
        part = levels[step.depth] if step.depth < len(levels) else listing
        where = "listing" if part is listing else f"sources[{step.origin}].follow[{step.depth}]"
        key = "link_template" if part and part.link_template else "link_path"
        warnings[position] = (
            f"{count_of(self._unlinked, 'item')} with no link, passed over: {example}. "
            f"Check {where}.{key}."
        )

    def report(self) -> bool:
        """Warn of each listing that stopped early, and return whether there was none."""
        listings, ends = list(self._listings()), self._checkpoint.listing_ends()
        counted = {each.pages[0].step.origin for each in listings if each.total}
        warnings: defaultdict[str, list[str]] = defaultdict(list)
        all_ended, outlines = True, self._checkpoint.outlines()
        for listing in listings:
            step, total, count = listing.pages[0].step, listing.total, listing.count
            if problem := _total_problem(listing, count, step.origin in counted):
                warnings["total"].append(f"{problem} at {step.request.url}, so it checks nothing.")
                total = None
            name, kind, reason = self._checkpoint.listing_name(step), "", ""
            if self._accepts:
                outlines.pop(name, None)
            before, outline = None, None
            if not (total and total.precision == "exactly" and count >= total.count):
                before = None if self._accepts else ends.get(name)
                outline = outlines.get(name)
                kind, reason = self._early_end(listing, count, before)
            if total and is_clearly_fewer(count, total, len(listing.pages[0].items)):
                self._report_shortfall(step, count, total, reason)
                all_ended = False
            elif outline and listing.has_lost_its_end(outline, before):
                self._report_lost_end(listing, outline, reason)
                all_ended = False
            elif reason:
                warnings[kind].append(
                    f"The listing at {step.request.url} may go on past the "
                    f"{count_of(count, 'item')} read, so no record is removed for being unlisted. "
                    f"{reason}"
                )
                all_ended = False
            elif count:
                ends[name] = listing.end
                if len(marks := listing.marks) >= FEWEST_ITEMS:
                    outlines[name] = outline_of(marks, outlines.get(name))
        self._checkpoint.set_outlines(outlines)
        self._checkpoint.set_listing_ends(ends)
        for first, *others in warnings.values():
            more = f" The same goes for {count_of(len(others), 'other listing')}." if others else ""
            self._stats.warnings.append(first + more)
        self._pages = {}
        return all_ended

    def _report_shortfall(self, step: Step, count: int, total: Total, reason: str) -> None:
        is_only_listing = len(self._source.origins) == 1 and not step.depth
        is_only_listing &= not self._source.origins[0].each
        if not count and is_only_listing and not self._source.may_be_empty:
            return  # The run fails with the cause `zero_items`, which says more.
        precision = "" if total.precision == "exactly" else f"{total.precision} "
        message = (
            f"the listing gave {count_of(count, 'item')}, but the site counts "
            f"{precision}{total.count:,}, so no record is removed for being unlisted. {reason}"
        )
        self._stats.error(step.request.url, "incomplete_listing", message.strip())

    def _report_lost_end(self, listing: PagedListing, outline: Outline, reason: str) -> None:
        message = (
            f"the listing gave {count_of(len(listing.marks), 'item')}, down from "
            f"{outline.items:,}, and the missing ones all stood at its end, so no record is "
            f"removed for being unlisted. {reason}"
        )
        self._stats.error(listing.pages[0].step.request.url, "lost_end", message.strip())

    def _listings(self) -> Iterator[PagedListing]:
        # An index may link to a listing's later pages too, and those start no listing.
        led_to = {page.next for page in self._pages.values()}
        starts = [address for address, page in self._pages.items() if page.step.number == 0]
        passed: set[PageAddress] = set()
        for start in sorted(starts, key=led_to.__contains__):
            if start not in passed and (listing := self._listing_from(start, passed)):
                yield listing

    def _listing_from(self, start: PageAddress, passed: set[PageAddress]) -> PagedListing | None:
        """Return None if a page is missing, as after an error or at `max_pages`."""
        pages: list[PageSummary] = []
        positions: dict[int, int] = {}
        first_only: set[int] = set()  # Items that are pinned to every page do not mark the first.
        address: PageAddress | None = start
        while address:
            if (page := self._pages.get(address)) is None:
                return None
            passed.add(address)
            items = frozenset(page.items)
            if (position := positions.setdefault(hash(items), len(pages))) < len(pages):
                return PagedListing(pages, position)
            if len(pages) == 1:
                first_only = set(pages[0].items) - items
            elif 2 * len(first_only & items) > len(first_only) and self._is_last(page):
                return PagedListing(pages, 0)  # The first page, which has changed a little since.
            pages.append(page)
            if not items and page.next not in self._pages:
                break
            address = page.next
        return PagedListing(pages)

    def _is_last(self, page: PageSummary) -> bool:
        """Return whether the page is followed by nothing but itself or an earlier page."""
        following = self._pages.get(page.next) if page.next else None
        return following is not None and (
            following.step.number <= page.step.number or set(following.items) == set(page.items)
        )

    def _early_end(
        self, listing: PagedListing, count: int, before: ListingEnd | None
    ) -> tuple[str, str]:
        """Return the kind of early end and its explanation, which are empty for a real end."""
        pages, last = listing.pages, listing.pages[-1]
        if listing.ends_short:
            return "", ""
        control = last.content.control
        target = (
            control and control.url and replace(last.step, request=Request(control.url), trail="")
        )
        if control and not (target and address_of(target) in self._pages):
            return "control", self._about_control(last, control, listing.repeated is not None)
        if last.content.next_mark == "off" or pages[0].content.guess == Total(count):
            return "", ""
        key = "total_path" if last.content.is_json else "total_selector"
        is_rewound = listing.repeated is not None and listing.repeated < len(pages) - 1
        if is_rewound and self._source.listing:
            assert listing.repeated is not None
            check = f" If it does end there, pagination.{key} can confirm that."
            return "cap", (
                f"Page {len(pages):,} is full and is followed by page {listing.repeated + 1} "
                "again, as when a site caps its results. Split the listing into narrower ones in "
                f"sources.{'' if listing.total else check}"
            )
        if before and listing.is_cut_since(before):
            how = "comes again" if listing.end.way == "repeat" else "has a Next that leads nowhere"
            return "cut", (
                f"It had {before.pages:,} pages, but now page {len(pages):,} is full and {how}. "
                "Correct url_template or pagination.next_selector. If it does end there, "
                f"pagination.{key} or a run with --accept can confirm that."
            )
        return "", ""

    def _about_control(self, page: PageSummary, control: NextControl, is_repeated: bool) -> str:
        origin = self._source.origins[page.step.origin]
        found = f'Page {page.step.number + 1:,} has a "{control.label}" control'
        if page.next and (interaction := page.next[2]) and interaction.clicks:
            return (
                f"{found}, but a click on pagination.next_selector gave no new items. Check that "
                "selector. If the listing does end there, pagination.total_selector or "
                "last_page_text can confirm that."
            )
        if control.url:
            return f"{found} that leads to {control.url}. Make pagination.next_selector match it."
        if control.submits and not is_repeated:
            return f"{found} that submits a form. Make pagination.next_selector match it."
        template = "put {n} for the page number in url_template"
        if origin.kind == "url_template" and is_repeated:
            template = "correct url_template, whose second page repeats the first"
        return (
            f"{found} that needs a script. Either {template}, or have it clicked: with "
            '"render_mode": "playwright", make pagination.next_selector match it or, if it adds '
            "items to the page, listing.load_more_selector."
        )


def is_clearly_fewer(count: int, total: Total, page_size: int) -> bool:
    """Return whether more items are missing than changes to the list during a run would explain."""
    if total.precision == "about":
        return count < total.count * (1 - _MISSING_SHARE_OF_ESTIMATE)
    under_a_page = max(page_size - 1, total.count * _MISSING_SHARE_OF_LONG_LIST)
    few = min(_FEWEST_MISSING, max(1, total.count // 4))
    return total.count - count > max(few, min(total.count * _MISSING_SHARE, under_a_page))


def _total_problem(listing: PagedListing, count: int, works_elsewhere: bool) -> str | None:
    """Return what is wrong with the config's key for the total, if anything."""
    if total := listing.total:
        key = "total_path" if listing.pages[0].content.is_json else "total_selector"
        is_too_low = total.precision == "exactly" and count > 2 * total.count + _FEWEST_MISSING
        return f"pagination.{key} reads {total.count:,} for {count:,} items" if is_too_low else None
    # Many sites show no count for a list that fits on one page.
    is_small = sum(bool(page.items) for page in listing.pages) == 1 and works_elsewhere
    problem = listing.pages[0].content.total
    return problem if isinstance(problem, str) and count and not is_small else None


def address_of(step: Step) -> PageAddress:
    request, url = step.request, without_fragment(step.request.url)
    return (
        url,
        hash((request.body, request.headers)),
        request.interaction,
        step.combination,
        step.trail,
    )


def _without_body(step: Step) -> Step:
    """A form's view state can be larger than its page."""
    return replace(step, request=replace(step.request, body=None))


def identity_of(entry: Entry, source: Source) -> str:
    """Return the same text for an item wherever the listing shows it."""
    if entry.link is None or entry.link == entry.page_url:
        return repr(list(steady_values(entry.values, source.volatile_names).items()))
    return canonical(entry.link, source.ignore_params) + entry.link.partition("#")[2]
