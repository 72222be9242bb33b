"""Matches a listed item with its stored record."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from itertools import islice

from bylgja.config.source import Source
from bylgja.crawl.keys import extraction_fingerprint, rule_for, rule_from
from bylgja.crawl.visits import ListingVisit, Skipped, Visit
from bylgja.model.extraction import Entry, Item, Unreadable
from bylgja.model.fetching import NotModified, Refused
from bylgja.model.records import DUE, Record, Values, Write
from bylgja.model.steady import steady_values
from bylgja.model.urls import canonical
from bylgja.store.scratch import ScratchMap
from bylgja.store.store import Store

_REKEYED_AT_ONCE = 500


class Identities:
    """Finds the key and the stored record of each item, also after an edit to `key`."""

    def __init__(self, source: Source, store: Store) -> None:
        self.fingerprint = extraction_fingerprint(source)
        self.source = source
        self._store = store
        self._ignored = source.ignore_params
        self._rules = {has_link: rule_for(source, has_link) for has_link in (False, True)}
        self._old_specs: set[str] = set()
        self._has_records = bool(store.records.key_specs(source.name))
        self.stored_url = source.stored_url
        self.listed = ScratchMap()  # The links that the run has found so far.
        self._ahead: dict[str, Record | None] = {}
        self._listed_key_names = [name for name in source.key if name not in source.page_names]
        self.key_needs_page = len(self._listed_key_names) < len(source.key)
        self.pages_are_shared = not set(source.key).isdisjoint(source.listing_names)
        if source.transform:  # It may change any key, and needs the page's text for each item.
            self.key_needs_page, self.pages_are_shared = True, False

    def visit(self, entry: Entry, listing: ListingVisit | None, listed: Item | Unreadable) -> Visit:
        """Return the entry's visit, with its stored record, and its key if the listing has it."""
        link = self.stored_url(entry.link) if entry.link else None
        visit = Visit(entry, listing, link, listed, key=None)
        if self.source.transform:
            visit.known = self._last_made(link, entry.signal) if link else self._made_of_box(visit)
            return visit
        if isinstance(listed, Item) and (entry.is_whole or not self.key_needs_page):
            visit.key = self.key(link, visit.values)
        elif isinstance(listed, Unreadable) and link and not self.source.key:
            visit.key = link
        if entry.is_from_library and visit.key is None and self._listed_key_names:
            # Such a key needs a listing's values, so take it from the one record with this link.
            linked = self.linked(link)
            visit.key = linked[0].key if len(linked) == 1 else None
        visit.known = self.find(visit.key, link, visit.values)
        if link and not self.source.key and (moved := self._moved_to(link, visit.known)):
            visit.known, visit.key = moved, moved.key
        return visit

    def _last_made(self, link: str | None, signal: str) -> Record | None:
        """Return one of the records that a transform last made of an item: a due one, if any."""
        linked = self.linked(link)
        last = max(linked, key=lambda each: (each.signal == signal, _recency(each)), default=None)
        due = (e for e in linked if last and (e.signal, e.crawled_at) == (DUE, last.crawled_at))
        return next(due, last)

    def _made_of_box(self, visit: Visit) -> Record | None:
        """Return the one record of an unchanged box with no link, if it has kept the box's key."""
        key = self.key(None, visit.values) if self._has_records else None
        found = self._store.records.find(self.source.name, key) if key else None
        return found if found and found.signal == visit.entry.signal else None

    def made_with(self, visit: Visit) -> list[Record]:
        """Return the visit's record, and the others that a transform made at the same time."""
        known = visit.known
        if not (known and visit.link and self.source.transform):
            return [known] if known else []
        return [
            each
            for each in self.linked(known.url)
            if each.crawled_at == known.crawled_at
            and (DUE in (each.signal, known.signal) or each.signal == known.signal)
        ]

    def key_of_made(self, visit: Visit, values: Values, is_listed: bool) -> tuple[str | None, str]:
        """Return the key of a transform's record, and its rule. Those in a list share a link."""
        rule, known = self._rules[visit.link is not None and not is_listed], visit.known
        if rule.kind == "link" and known and known.key_spec == rule.spec:
            return known.key, rule.spec  # A record that has moved keeps its first link as its key.
        return rule.key(visit.link, values), rule.spec

    def _moved_to(self, link: str, found: Record | None) -> Record | None:
        """Return the record that has moved to this link, and still has its first link as key."""
        if not self._has_records or (found and found.url == link):
            return None
        moved = (each for each in self.linked(link) if each.key_spec == self.spec(link))
        return max((each for each in moved if each.has_page), key=_recency, default=None)

    def target_of(self, visit: Visit) -> str | None:
        """Return the URL that the visit's link leads to, as this run or an earlier one found it."""
        if page := visit.page:
            return visit.link if page.url == visit.link else self.stored_url(page.url)
        if isinstance(visit.result, Refused):
            return visit.result.target and self.stored_url(visit.result.target)
        is_as_before = isinstance(visit.result, NotModified | Skipped)
        return visit.known.validators_url if visit.known and is_as_before else None

    def look_ahead(self, entries: Iterable[Entry]) -> None:
        """If links are the keys, load the records of the next entries with one query."""
        if not (self.source.key or self._old_specs):
            keys = [self.stored_url(entry.link) for entry in entries if entry.link]
            self._ahead = dict.fromkeys(keys) | self._store.records.find_all(self.source.name, keys)

    def name_of(self, visit: Visit) -> str | None:
        """Return a name that all entries of one item share, or None if there is none."""
        if self.source.transform and visit.entry.is_whole:
            return None
        if visit.key or not visit.link:
            return visit.key
        return repr([visit.link, *map(visit.values.get, self._listed_key_names)])

    def is_in_library(self, url: str) -> bool:
        """Return whether a record's URL is in the library."""
        is_respelled = self._ignored or self.source.secrets.values
        return url in self._library_urls if is_respelled else self._store.library.holds(url)

    @cached_property
    def _library_urls(self) -> set[str]:
        library = self._store.library
        return {self.stored_url(each.url) for each in library.select((), library.domains())}

    def key(self, link: str | None, values: Values) -> str | None:
        rule = self._rules[link is not None]
        if rule.kind == "values":
            values = steady_values(values, self.source.volatile_names)
        return rule.key(link, values)

    def spec(self, link: str | None) -> str:
        return self._rules[link is not None].spec

    def missing(self, values: Values) -> list[str]:
        """Return the names of the key fields that are empty."""
        return self._rules[True].missing(values)

    def linked(self, link: str | None) -> list[Record]:
        return self._store.records.linked(self.source.name, link) if link else []

    def find(self, key: str | None, link: str | None, values: Values) -> Record | None:
        """Return the stored record with this key, or with no key the newest with this link."""
        records, name = self._store.records, self.source.name
        if key is None:
            return max(self._agreeing(self.linked(link), values), key=_recency, default=None)
        if found := self._ahead.pop(key) if key in self._ahead else records.find(name, key):
            return found
        if former := self.source.secrets.former:  # It may be stored with more of its key masked.
            masked = {
                field: former.mask_data(value, restorable=True) for field, value in values.items()
            }
            old_key = self.key(link and former.mask_url(link), masked)
            if old_key and old_key != key and (found := records.find(name, old_key)):
                return found
        for spec in self._old_specs:
            rule = rule_from(spec)
            old_key = rule.key(link and rule.link_form(link), values)
            found = records.find(name, old_key) if old_key else None
            if found and found.key_spec == spec:
                return found
        if not (self.source.key or self._old_specs):
            return None
        # An edit to the config may change an item's key, but its link still identifies it.
        old = [each for each in self.linked(link) if self._is_from_old_config(each)]
        return max(
            old if len(old) == 1 else self._agreeing(old, values), key=_recency, default=None
        )

    def rekey(self) -> int:
        """Give stored records the keys of the current rule, and return how many got one.

        A record that lacks the values for it, or whose new key is taken, keeps its key and its old
        rule, which `find` still tries.
        """
        records, name = self._store.records, self.source.name
        current = {rule.spec for rule in self._rules.values()}
        if records.key_specs(name) <= current:
            return 0
        count = 0
        stale = (r for r in records.scan(name, include_removed=True) if r.key_spec not in current)
        while batch := list(islice(stale, _REKEYED_AT_ONCE)):
            with self._store.transaction():
                count += sum(map(self._rekey_one, batch))
        self._old_specs = records.key_specs(name) - current
        return count

    def _rekey_one(self, record: Record) -> bool:
        listing = self.source.listing
        is_linked = record.has_page or bool(listing and listing.link_selector)
        link = canonical(record.url, self._ignored) if is_linked else None
        rule, old_rule = self._rules[is_linked], rule_from(record.key_spec)
        key = rule.key_after(old_rule, link, record.values)
        if key is None or (key != record.key and self._store.records.find(record.source, key)):
            return False
        rekeyed = record._replace(key=key, key_spec=rule.spec, url=link or record.url)
        self._store.records.write([Write(record, rekeyed)])
        return True

    def _is_from_old_config(self, record: Record) -> bool:
        was_read_otherwise = record.fingerprint not in (self.fingerprint, "")
        return record.key_spec in self._old_specs or (was_read_otherwise and not record.removed_at)

    def _agreeing(self, records: list[Record], values: Values) -> list[Record]:
        """Of the records that share a page, return those that match the listing's key fields."""
        return [
            record
            for record in records
            if all(
                record.values.get(name, values.get(name)) == values.get(name)
                for name in self._listed_key_names
            )
        ]


def _recency(record: Record) -> tuple[bool, datetime]:
    return record.removed_at is None, record.crawled_at or record.first_seen_at
