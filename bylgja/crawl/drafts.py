"""The record that a visit would store, before the guard has its say."""

from dataclasses import dataclass, replace
from datetime import datetime

from bylgja.config.source import Source
from bylgja.crawl.history import differences
from bylgja.crawl.identity import Identities
from bylgja.crawl.visits import Visit
from bylgja.model.extraction import Item
from bylgja.model.fetching import Validators
from bylgja.model.records import Record


@dataclass(frozen=True, slots=True)
class Drafts:
    source: Source
    identities: Identities
    fingerprint: str

    def crawled(
        self, visit: Visit, key: str, item: Item, validators: Validators, at: datetime
    ) -> Record:
        """From a detail page, or from a box that is the whole record."""
        known, entry = visit.known, visit.entry
        item = self._with_other_way_in(visit, item)
        return Record(
            source=self.source.name,
            key=key,
            vertical=self.source.vertical,
            url=visit.link or self.identities.stored_url(entry.page_url),
            values=item.values,
            first_seen_at=known.first_seen_at if known else at,
            changed_at=known.changed_at if known else at,
            crawled_at=at,
            filled=item.filled,
            from_detail=item.from_detail,
            key_spec=self.identities.spec(visit.link),
            has_page=visit.link is not None and not entry.is_whole,
            is_public=entry.is_public,
            validators=validators,
            signal=_signal(visit),
            fingerprint=self.fingerprint,
            id=known.id if known else None,
        )

    def shallow(self, visit: Visit, key: str, listed: Item, at: datetime) -> Record:
        """From the listing alone. It is not fresh, and keeps all that its page gave."""
        if visit.known:
            record = _with_listing(visit.known, listed)
            # The stored signal no longer describes the stored values, whatever the site does next.
            is_same = not differences(visit.known.values, record.values, self.source.volatile_names)
            return record if is_same else record._replace(signal="")
        if not self.source.listing_fields:
            listed = replace(
                listed,
                values={**listed.values, "link_text": visit.entry.text or None},
                filled=listed.filled | ({"link_text"} if visit.entry.text else set()),
            )
        record = self.crawled(visit, key, listed, Validators(), at)
        return record._replace(crawled_at=None, signal="", fingerprint="")

    def confirmed(self, visit: Visit, known: Record, listed: Item, at: datetime) -> Record:
        """After a 304: the page's values stand, under today's listing values."""
        listed = self._with_other_way_in(visit, listed)
        return _with_listing(known, listed)._replace(crawled_at=at, signal=_signal(visit))

    def _with_other_way_in(self, visit: Visit, item: Item) -> Item:
        """A page that is both listed and in the library keeps the values that the other gave."""
        known = visit.known
        if known is None:
            return item
        if visit.entry.is_from_library:
            names = known.values.keys() & set(self.source.listing_names) - item.filled
        else:
            names = known.values.keys() - item.values.keys() - set(self.source.field_names)
            names = names if names and self.identities.is_in_library(known.url) else set()
        if not names:
            return item
        kept = {name: value for name, value in known.values.items() if name in names}
        return replace(
            item, values={**item.values, **kept}, filled=item.filled | known.filled & names
        )


def _signal(visit: Visit) -> str:
    """A library run has not seen the listing, so it leaves that as it was."""
    return visit.known.signal if visit.known and visit.entry.is_from_library else visit.entry.signal


def _with_listing(known: Record, listed: Item) -> Record:
    names = set(listed.values) - known.from_detail
    if not (names or known.times_unlisted):
        return known
    return known._replace(
        values={**known.values, **{n: v for n, v in listed.values.items() if n in names}},
        filled=(known.filled - names) | (listed.filled & names),
        times_unlisted=0,
    )
