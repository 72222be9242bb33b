"""Whether a record's page must be asked for, and whether conditionally."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from bylgja.crawl.visits import Visit
from bylgja.model.fetching import Validators
from bylgja.model.records import Record


@dataclass(frozen=True, slots=True)
class Freshness:
    fingerprint: str
    detail_reads_listing: bool
    fresh_since: datetime | None  # None in a run that skips nothing
    failed_at: Callable[[Visit], datetime | None]  # a page that failed or was held stays due

    def may_skip(self, visit: Visit) -> bool:
        known = visit.known
        return bool(
            self.fresh_since
            and known
            and not visit.is_named
            and self._is_comparable(visit)
            and known.removed_at is None
            and _is_listed_alike(visit, known)
            and known.crawled_at
            and known.crawled_at > self.fresh_since
            and not self.failed_at(visit)
        )

    def validators(self, visit: Visit) -> Validators:
        """Empty unless a 304 would prove that the stored values still hold."""
        if not (visit.known and self._is_comparable(visit)):
            return Validators()
        if self.detail_reads_listing and not _is_listed_alike(visit, visit.known):
            return Validators()
        return visit.known.validators

    def _is_comparable(self, visit: Visit) -> bool:
        """The stored values were read from this same page, by this same config."""
        known = visit.known
        return bool(
            known and known.fingerprint == self.fingerprint and visit.link in (None, known.url)
        )


def _is_listed_alike(visit: Visit, known: Record) -> bool:
    """The signal is the listing's, so a library URL is compared by its `meta`."""
    entry = visit.entry
    if entry.is_from_library:
        return all(known.values.get(name) == value for name, value in entry.values.items())
    return known.signal == entry.signal
