"""Builds the record that a visit would store, from what was read and what is stored."""

from dataclasses import replace
from datetime import datetime

from bylgja.crawl.ageing import with_settled_dates
from bylgja.crawl.conditions import UNCONDITIONAL, last_read
from bylgja.crawl.history import differences
from bylgja.crawl.identity import Identities
from bylgja.crawl.visits import AsListed, Visit
from bylgja.model import clock
from bylgja.model.extraction import Item
from bylgja.model.fetching import NotModified
from bylgja.model.paths import field_of
from bylgja.model.records import DUE, Record


class RecordMaker:
    def __init__(self, identities: Identities) -> None:
        self._source = identities.source
        self._identities = identities

    def full(self, visit: Visit, key: str, item: Item) -> Record:
        known, entry, completion = visit.known, visit.entry, visit.completion
        now = read_at = completion.at if completion else clock.now()
        item = self._with_settled_dates(visit, self._with_retained_values(visit, item))
        validators = visit.page.validators if visit.page else UNCONDITIONAL
        if completion:
            item = _with_stored_values(item, known, completion.unread)
            if known and isinstance(visit.result, NotModified):
                validators, read_at = known.validators, last_read(known)
            validators = validators if completion.may_ask_if_changed else UNCONDITIONAL
        is_as_listed = isinstance(visit.result, AsListed)
        return Record(
            source=self._source.name,
            key=key,
            vertical=self._source.vertical,
            url=visit.link or self._identities.stored_url(entry.page_url),
            values=item.values,
            first_seen_at=known.first_seen_at if known else now,
            changed_at=known.changed_at if known else now,
            crawled_at=now,
            filled=item.filled,
            from_detail=item.from_detail,
            key_spec=self._identities.spec(visit.link),
            has_page=visit.link is not None and not entry.is_whole,
            is_public=entry.is_public,
            validators=validators,
            validators_url="" if is_as_listed else self._identities.target_of(visit),
            read_at=None if validators == UNCONDITIONAL else read_at,
            signal=DUE
            if completion and completion.unread and completion.stays_due
            else _signal(visit),
            fingerprint=self._identities.fingerprint,
            provenance=item.provenance,
            id=known.id if known else None,
        )

    def shallow(self, visit: Visit, key: str, listed: Item) -> Record:
        """Build a record from the listing alone. It keeps its page's values, and is not fresh."""
        if known := visit.known:
            record = _with_listing_values(known, self._with_settled_dates(visit, listed))
            # After a change, the stored signal no longer describes the stored values.
            has_changed = differences(known.values, record.values, self._source.volatile_names)
            return record._replace(signal="") if has_changed else record
        if not (self._source.listing_fields or visit.entry.is_whole):
            listed = replace(
                listed,
                values={**listed.values, "link_text": visit.entry.text or None},
                filled=listed.filled | ({"link_text"} if visit.entry.text else set()),
            )
        record = self.full(visit, key, listed)
        return record._replace(crawled_at=None, signal="", fingerprint="")

    def confirmed(self, visit: Visit, known: Record, listed: Item, at: datetime) -> Record:
        """Build the record after a 304: the page's stored values, with today's listing values."""
        listed = self._with_settled_dates(visit, self._with_retained_values(visit, listed))
        record = _with_listing_values(known, listed)
        return record._replace(crawled_at=at, read_at=last_read(known), signal=_signal(visit))

    def _with_settled_dates(self, visit: Visit, item: Item) -> Item:
        if not self._source.estimates_dates:
            return item
        values = with_settled_dates(item.values, visit.known, self._source.volatile_names)
        return replace(item, values=values)

    def _with_retained_values(self, visit: Visit, item: Item) -> Item:
        """If a page is both listed and in the library, keep the values that the other gave."""
        known, source = visit.known, self._source
        if known is None:
            return item
        if visit.entry.is_from_library:
            names = known.values.keys() & set(source.listing_names) - item.filled
        else:
            names = known.values.keys() - item.values.keys() - set(source.field_names)
            names = names if names and self._identities.is_in_library(known.url) else set()
        if not names:
            return item
        kept = {name: value for name, value in known.values.items() if name in names}
        return replace(
            item, values={**item.values, **kept}, filled=item.filled | known.filled & names
        )


def _with_stored_values(item: Item, known: Record | None, names: frozenset[str]) -> Item:
    """Put in the stored values of the fields whose further request has failed."""
    if not (known and (names := names.intersection(known.values, item.values))):
        return item
    values = {**item.values, **{name: known.values[name] for name in names}}
    return replace(item, values=values, filled=(item.filled - names) | (known.filled & names))


def _signal(visit: Visit) -> str:
    """A library run has not seen the listing, so it keeps the stored signal."""
    known, entry = visit.known, visit.entry
    return known.signal if known and entry.is_from_library and known.signal != DUE else entry.signal


def _with_listing_values(known: Record, listed: Item) -> Record:
    names = set(listed.values) - known.from_detail
    if not (names or known.times_unlisted):
        return known
    return known._replace(
        values={**known.values, **{n: v for n, v in listed.values.items() if n in names}},
        filled=(known.filled - names) | (listed.filled & names),
        provenance={
            name: text
            for name in {**known.provenance, **listed.provenance}
            if (text := (listed if field_of(name, names) else known).provenance.get(name))
        },
        times_unlisted=0,
        read_at=None if known.validators == UNCONDITIONAL else last_read(known),
    )
