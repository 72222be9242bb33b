"""Matches listed items with stored records, also across an edit to `key`."""

from collections.abc import Iterable
from datetime import datetime
from functools import cached_property
from itertools import islice

from bylgja.config.source import Source
from bylgja.crawl.keys import rule_for, rule_from
from bylgja.crawl.paginator import Leg
from bylgja.crawl.visits import Visit
from bylgja.model.extraction import Entry, Item, Unreadable
from bylgja.model.records import Record, Values, Write
from bylgja.model.urls import canonical
from bylgja.store.store import Store

_REKEYED_AT_ONCE = 500


class Identities:
    def __init__(self, source: Source, store: Store, fingerprint: str) -> None:
        self._fingerprint = fingerprint
        self._source = source
        self._store = store
        self._ignored = source.ignore_params
        self._rules = {has_link: rule_for(source, has_link) for has_link in (False, True)}
        self._old_specs: set[str] = set()
        self._ahead: dict[str, Record | None] = {}
        self._listed_key_names = [name for name in source.key if name not in source.page_names]
        self.key_needs_page = len(self._listed_key_names) < len(source.key)
        self.pages_are_shared = not set(source.key).isdisjoint(source.listing_names)

    def visit(self, entry: Entry, leg: Leg | None, listed: Item | Unreadable) -> Visit:
        """An entry with its key, if the listing tells it, and with its stored record."""
        link = self.stored_url(entry.link) if entry.link else None
        visit = Visit(entry, leg, link, listed, key=None)
        if isinstance(listed, Item) and (entry.is_whole or not self.key_needs_page):
            visit.key = self.key(link, visit.values)
        elif isinstance(listed, Unreadable) and link and not self._source.key:
            visit.key = link
        if entry.is_from_library and visit.key is None and self._listed_key_names:
            # Only a listing tells such a key, but the one record that has this link knows it.
            linked = self.linked(link)
            visit.key = linked[0].key if len(linked) == 1 else None
        visit.known = self.find(visit.key, link, visit.values)
        return visit

    def look_ahead(self, entries: Iterable[Entry]) -> None:
        """Where links are keys, load in one go the records that `visit` is about to want."""
        if not (self._source.key or self._old_specs):
            keys = [self.stored_url(entry.link) for entry in entries if entry.link]
            self._ahead = dict.fromkeys(keys) | self._store.records.find_all(
                self._source.name, keys
            )

    def name_of(self, visit: Visit) -> str | None:
        """The same for two entries that are one item; None if that cannot be told."""
        if visit.key or not visit.link:
            return visit.key
        return repr([visit.link, *map(visit.values.get, self._listed_key_names)])

    def stored_url(self, url: str) -> str:
        return self._source.secrets.mask_url(canonical(url, self._ignored))

    def is_in_library(self, url: str) -> bool:
        """Whether a record's URL is one of the library's."""
        is_respelled = self._ignored or self._source.secrets.values
        return url in self._library_urls if is_respelled else self._store.library.holds(url)

    @cached_property
    def _library_urls(self) -> set[str]:
        library = self._store.library
        return {self.stored_url(each.url) for each in library.select((), library.domains())}

    def key(self, link: str | None, values: Values) -> str | None:
        return self._rules[link is not None].key(link, values)

    def spec(self, link: str | None) -> str:
        return self._rules[link is not None].spec

    def missing(self, values: Values) -> list[str]:
        """The key fields that are null."""
        return self._rules[True].missing(values)

    def linked(self, link: str | None) -> list[Record]:
        return self._store.records.linked(self._source.name, link) if link else []

    def find(self, key: str | None, link: str | None, values: Values) -> Record | None:
        """The stored record with this key; with no key yet, the newest one with this link."""
        records, name = self._store.records, self._source.name
        if key is None:
            return max(self._agreeing(self.linked(link), values), key=_recency, default=None)
        if found := self._ahead.pop(key) if key in self._ahead else records.find(name, key):
            return found
        for spec in self._old_specs:
            rule = rule_from(spec)
            old_key = rule.key(link and rule.link_form(link), values)
            found = records.find(name, old_key) if old_key else None
            if found and found.key_spec == spec:
                return found
        if not (self._source.key or self._old_specs):
            return None
        # An edit to the config may spell the same item's key anew; its link still tells.
        old = [each for each in self.linked(link) if self._is_from_old_config(each)]
        return max(
            old if len(old) == 1 else self._agreeing(old, values), key=_recency, default=None
        )

    def rekey(self) -> int:
        """Give stored records the keys of today's rule. Returns how many got one.

        A record that lacks the values for it, or whose new key is taken, keeps its key and its old
        rule, by which `find` still knows it.
        """
        records, name = self._store.records, self._source.name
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
        listing = self._source.listing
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
        was_read_otherwise = record.fingerprint not in (self._fingerprint, "")
        return record.key_spec in self._old_specs or (was_read_otherwise and not record.removed_at)

    def _agreeing(self, records: list[Record], values: Values) -> list[Record]:
        """Of the records that share a page, those that the listing's key fields allow."""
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
