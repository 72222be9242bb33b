"""Decides whether a stored record may be skipped, and whether a 304 would confirm it."""

from datetime import datetime, timedelta
from typing import TYPE_CHECKING

from bylgja.crawl.ageing import has_edited_date
from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.conditions import UNCONDITIONAL, Conditions
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.visits import Visit
from bylgja.model.clock import is_ahead
from bylgja.model.extraction import Item
from bylgja.model.fetching import Validators
from bylgja.model.records import DUE, Record

if TYPE_CHECKING:
    from bylgja.crawl.further.left_out import LeftOutItems


class Freshness:
    def __init__(
        self,
        job: Job,
        parser: Parser,
        identities: Identities,
        checkpoint: Checkpoint,
        left_out: "LeftOutItems | None",
    ) -> None:
        self._source, self._fingerprint = job.source, identities.fingerprint
        self._parser = parser
        self._checkpoint, self._left_out = checkpoint, left_out
        self._has_transform = job.source.transform is not None
        self._conditions = Conditions(job, identities.fingerprint)
        self._fresh_since: datetime | None = None  # None in a run that skips nothing.
        if job.run_request.mode in ("incremental", "retry"):
            self._fresh_since = job.run.started_at - timedelta(job.run_request.max_age_days)

    def is_stored_as_listed(self, visit: Visit) -> bool:
        known = visit.known
        if not known or known.removed_at or not isinstance(visit.listed, Item):
            return False
        return self._is_comparable(visit, known) and self._is_listed_alike(visit, known)

    def is_fresh(self, visit: Visit) -> bool:
        known = visit.known
        return bool(
            self._fresh_since
            and known
            and not visit.is_named
            and self._is_comparable(visit, known)
            and known.removed_at is None
            and self._is_listed_alike(visit, known)
            and known.crawled_at
            and known.crawled_at > self._fresh_since
            and not is_ahead(known.crawled_at)
            and not self._conditions.is_overdue(known)
            and not self._checkpoint.failed_at(visit)  # A page that failed or was held stays due.
        )

    def is_still_left_out(self, visit: Visit) -> bool:
        left_out, since = self._left_out, self._fresh_since
        if not (left_out and since) or self._checkpoint.failed_at(visit):
            return False
        return left_out.is_fresh(visit, since)

    def validators(self, visit: Visit) -> Validators:
        """Return the stored validators if a 304 would prove that the stored values still hold."""
        known = visit.known
        if not (known and self._is_comparable(visit, known)):
            return UNCONDITIONAL
        if self._parser.detail_reads_listing and not self._is_listed_alike(visit, known):
            return UNCONDITIONAL
        if self._has_transform and self._checkpoint.failed_at(visit):
            return UNCONDITIONAL  # Of the page's records, one may have been held.
        return self._conditions.validators(known)

    def _is_comparable(self, visit: Visit, known: Record) -> bool:
        """Whether the stored values were read from this same page, by this same config."""
        return known.fingerprint == self._fingerprint and visit.link in (None, known.url)

    def _is_listed_alike(self, visit: Visit, known: Record) -> bool:
        """Whether the entry is as it was. A library URL has no signal, so compare its `meta`."""
        entry, source = visit.entry, self._source
        if entry.is_from_library and known.signal != DUE:
            return all(known.values.get(name) == value for name, value in entry.values.items())
        # The signal leaves out a date such as "2 weeks ago", which gives another value every day.
        if source.estimates_dates and has_edited_date(entry.values, known, source.volatile_names):
            return False
        # A box can show the same values in another way, as when its price has been struck out.
        has_moved = entry.is_whole and known.provenance and known.provenance != entry.provenance
        return known.signal == entry.signal and not has_moved
