"""Compiles a source's config once, and reads listings and detail pages with it."""

import re
from dataclasses import replace
from typing import TYPE_CHECKING

from bylgja.config.source import Field, Source, Within
from bylgja.config.source.dates import RunTimes
from bylgja.extract.blocks import is_refusal, tree_looks_blocked
from bylgja.extract.document import Document, Format, Scope, parse_document
from bylgja.extract.errors import ConversionError, NoFieldsError, NoListingError, ParseError
from bylgja.extract.fields.fieldset import Merged, or_default, required_fault
from bylgja.extract.fields.provenance.evidence import find_clue
from bylgja.extract.fields.provenance.search import Clue, PageSearch, Question
from bylgja.extract.further.plan import MainFields, further_plan
from bylgja.extract.gone import Gone, GoneRules
from bylgja.extract.listing.reader import ListingReader
from bylgja.model import clock
from bylgja.model.extraction import (
    BoxPosition,
    Entry,
    Item,
    ListingPage,
    NoListing,
    Reading,
    Step,
    Unreadable,
)
from bylgja.model.fetching import Page
from bylgja.model.records import Values, is_filled

if TYPE_CHECKING:
    from bylgja.extract.listing.rows import RowFile

_TOO_DEEP = Unreadable("parse", "the page's data is nested too deeply")
TOO_BIG = Unreadable("parse", "the page does not fit in the memory that is left")
_NOTHING_YET = Item({}, frozenset())
_NO_FIELDS = Unreadable("no_fields", "no field matches anything on the page")
_NO_PRODUCT = Unreadable(
    "no_fields",
    'it does not look like one product\'s page; if a script builds it, set "render_mode"',
)


class Extractor:
    """Reads the pages of a source that has passed `checks.problems`.

    It leaves the fields that need a further page to `further.finisher`.

    No page makes a method raise, and several threads may call the methods at once.
    """

    def __init__(self, source: Source) -> None:
        self._source = source = further_plan(source).main
        self._listing_fields = source.listing_fields
        self._listing_names = source.listing_names
        fields = (*source.listing_fields, *source.fields)
        self._defaults = {each.name: each.default for each in fields if each.default is not None}
        self._fields = MainFields(source, self._defaults)
        self._page_names = (*source.page_names, *self._fields.extra_names)
        self._listings = [
            ListingReader(source, origin, self._fields, self._defaults) for origin in source.origins
        ]
        self.reads_json = self._fields.is_json
        # A listing's link vouches for the item, even if its page has nothing for a plain list.
        self._may_match_nothing = self._fields.only_lists and bool(
            source.listing or self._fields.has_nested_list
        )
        self._gone_rules = GoneRules(source.gone_when)
        self._examined: tuple[Page, list[Scope]] | None = None
        # For each traced field, the hashes of the ways in which the config now reads it.
        self.rules: dict[str, set[str]] = {}
        for group in (*(each.box_fields for each in self._listings), self._fields):
            for name, tracer in group.tracers.items():
                self.rules.setdefault(name, set()).add(tracer.rule)
        # A regular expression can hold the GIL without end, and only a signal can interrupt it.
        rules: list[Field | Within] = [*fields, *(source.listing.within if source.listing else ())]
        has_match = any(origin.match for origin in source.origins)
        self.may_run_long = has_match or any(map(_has_regex, rules))
        # If so, a change in the listing can change the record though its page answers 304.
        self.detail_reads_listing = bool(source.transform) or any(
            stage.needs.intersection(source.listing_names) for stage in self._fields.stages
        )

    def __reduce__(self) -> tuple[type["Extractor"], tuple[Source]]:
        """Compiled selectors cannot be pickled, so another process compiles its own."""
        return Extractor, (self._source,)

    def first_steps(self, times: RunTimes | None = None) -> list[Step]:
        """Without `times`, the dates are those of a first run that starts now."""
        times = times or RunTimes(clock.now())
        readers = enumerate(self._listings)
        return [step for index, reader in readers for step in reader.first_steps(index, times)]

    def open_file(self, step: Step, page: Page) -> "RowFile | Unreadable | None":
        """Return the listing page as a data file, or None if it is none."""
        files, origin = self._listings[step.origin].files, self._source.origins[step.origin]
        if files is None or step.depth < len(origin.follow):
            return None
        if step.number and not page.body:  # Past the last file, a site may answer 204.
            return None
        try:
            return files.open(page)
        except ParseError as error:
            return Unreadable(error.kind, str(error))

    def read_listing(self, step: Step, page: Page) -> ListingPage | Unreadable:
        """Read a listing page. The caller must enforce `max_pages` and notice repeated pages.

        Of a data file, this reads only the first rows. `open_file` gives them all.
        """
        if isinstance(file := self.open_file(step, page), Unreadable):
            return file
        try:
            page = next(file.pages()).page if file else page
            if self._is_gone_record(step, page):
                return ListingPage()
            return self._listings[step.origin].read(step, page)
        except NoListingError as error:
            return NoListing("parse", str(error))
        except NoFieldsError:
            return _NO_FIELDS
        except ParseError as error:
            return Unreadable(error.kind, str(error))
        except ConversionError as error:
            return Unreadable("parse", str(error))
        except MemoryError:
            return TOO_BIG
        except RecursionError:
            return _TOO_DEEP

    def read_detail(self, page: Page, predicts_copies: bool = True) -> Reading | Unreadable:
        """Read a detail page's `fields`. Their stages are run later, by `combine`.

        For `predicts_copies`, see `check_html_size`.
        """
        try:
            document = self._parse_detail(page, predicts_copies)
            scope = Scope.of(document)
            if gone := self._gone_rules.match(scope):
                return gone
            reading, has_match = self._fields.read(scope)
        except ParseError as error:
            return self._gone_in_any_format(page) or Unreadable(error.kind, str(error))
        except MemoryError:
            return TOO_BIG
        except RecursionError:
            return _TOO_DEEP
        is_empty_list = not has_match and self._may_match_nothing and not is_refusal(page, scope)
        if self._fields.reads_page and not (has_match or is_empty_list):
            is_product = any(each.retrieve == "product" for each in self._source.fields)
            return _NO_PRODUCT if is_product else _NO_FIELDS
        # The guard will ask this about a half-empty page, and would have to parse it again.
        values = reading.values.values()
        if document.html and 2 * sum(map(is_filled, values)) <= len(values):
            return replace(reading, looks_blocked=tree_looks_blocked(document.html.root, page))
        return reading

    def combine(self, entry: Entry, reading: Reading | None) -> Item | Unreadable:
        """Return a record's values. Without the detail page's reading, return the listing's."""
        if not (reading or entry.values or entry.is_whole or self._listing_names):
            return _NOTHING_YET
        merged = self._fields.merge(entry.values, reading) if reading else Merged(entry.values)
        has_page = reading is not None or entry.is_whole
        filled = {name for name, value in merged.values.items() if is_filled(value)}
        # A field of another origin's `follow` is not in the entry, and is not asked of it.
        fields = [field for field in self._listing_fields if field.name in entry.values]
        fields += self._source.fields if has_page else ()
        unconverted = entry.unconverted + merged.unconverted
        for field in fields:
            if field.required and field.name not in filled:
                return required_fault(field.name, unconverted)
        names = (*self._listing_names, *entry.values, *(self._page_names if has_page else ()))
        values = {n: or_default(merged.values.get(n), self._defaults.get(n)) for n in names}
        kept = {name: value for name, value in values.items() if not name.startswith("_")}
        return Item(
            values=kept,
            filled=frozenset(filled & kept.keys()),
            from_detail=merged.own.intersection(kept, (*self._listing_names, *entry.values)),
            temporary={name: value for name, value in values.items() if name not in kept},
            unconverted=unconverted,
            provenance={**entry.provenance, **merged.provenance},
        )

    def unchecked_values(self, entry: Entry, reading: Reading) -> Values:
        """Return the values that `combine` starts from, even if a required one is empty."""
        return self._fields.merge(entry.values, reading).values

    def examine(self, question: Question, entry: Entry, page: Page | None) -> Clue | None:
        """Look for evidence about a field on the detail page or in the box that it is read from.

        Only one thread may call this, because it keeps the page that it parsed last.
        """
        position, name = entry.position, question.field
        in_box = self._listings[position.step.origin].box_fields.tracers if position else {}
        try:
            if (tracer := self._fields.tracers.get(name)) and tracer.rule == question.rule:
                where = position if entry.is_whole else page
            else:
                tracer, where = in_box.get(name), position
            if tracer is None or where is None or tracer.rule != question.rule:
                return None
            return find_clue(PageSearch(tracer, self._scope_of(where), question))
        except (ParseError, ConversionError, MemoryError, RecursionError):
            return None

    def _is_gone_record(self, step: Step, page: Page) -> bool:
        """With no `listing`, each page is a record. A real listing may quote `gone_when`."""
        origin = self._source.origins[step.origin]
        is_record = origin.kind.startswith("url") and step.depth == len(origin.follow)
        return is_record and not self._source.listing and bool(self._gone_in_any_format(page))

    def _gone_in_any_format(self, page: Page) -> Gone | None:
        """An API that otherwise answers in JSON may say in HTML that an item is gone."""
        if not self._source.gone_when:
            return None
        options = self._source.request
        try:
            document = parse_document(page, options.encoding, None, options.max_bytes)
            return self._gone_rules.match(Scope.of(document))
        except (ParseError, MemoryError, RecursionError):
            return None

    def _scope_of(self, where: Page | BoxPosition) -> Scope:
        page = where if isinstance(where, Page) else where.page
        if self._examined is None or self._examined[0] is not page:
            if isinstance(where, Page):
                scopes = [Scope.of(self._parse_detail(page))]
            else:
                scopes = self._listings[where.step.origin].box_scopes(where.step, page)
            self._examined = page, scopes
        return self._examined[1][0 if isinstance(where, Page) else where.index]

    def _parse_detail(self, page: Page, predicts_copies: bool = True) -> Document:
        options = self._source.request
        expected: Format | None = "json" if self._fields.is_json else None
        return parse_document(page, options.encoding, expected, options.max_bytes, predicts_copies)


def _has_regex(rule: Field | Within) -> bool:
    if rule.pattern or "re:" in (rule.xpath or ""):
        return True
    if isinstance(rule, Within):
        return False
    calls_one = re.search(r"\bre_(?:find|sub)", f"{rule.expression} {rule.stage}")
    return bool(calls_one) or any(map(_has_regex, rule.within)) or any(map(_has_regex, rule.fields))
