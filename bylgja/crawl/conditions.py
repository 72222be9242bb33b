"""Decides which validators a request for a record's page may carry."""

from datetime import datetime, timedelta
from email.utils import parsedate_to_datetime

from bylgja.crawl.job import Job
from bylgja.model import clock
from bylgja.model.clock import is_ahead
from bylgja.model.fetching import Validators
from bylgja.model.records import Record

UNCONDITIONAL = Validators()
LONGEST_UNREAD = timedelta(days=30)


class Conditions:
    def __init__(self, job: Job, fingerprint: str) -> None:
        self._refetches = job.run_request.refetch
        self._fingerprint = fingerprint
        self._oldest_read = job.run.started_at - LONGEST_UNREAD

    def validators(self, record: Record) -> Validators:
        """Return the stored validators if a 304 would prove that the page is as it was read."""
        if self._refetches or record.fingerprint != self._fingerprint:
            return UNCONDITIONAL
        etag, last_modified = record.validators.etag, record.validators.last_modified
        if record.validators_url is None:
            # Release 1.0.0 kept the date of whatever page a redirect led to. The record's own page
            # may be older, and would then answer 304 for ever. Another page's ETag matches nothing.
            last_modified = None
        read_at = last_read(record)
        if not (etag or last_modified) or read_at <= self._oldest_read or is_ahead(read_at):
            return UNCONDITIONAL
        return Validators(etag, last_modified, record.validators_url)

    def is_overdue(self, record: Record) -> bool:
        """Whether only 304s have confirmed the record for so long that it must be read in full."""
        read_at, crawled_at = record.read_at, record.crawled_at
        return bool(
            read_at and crawled_at and read_at < crawled_at and read_at <= self._oldest_read
        )


def can_vouch(validators: Validators) -> bool:
    """A date cannot tell two versions of the same second apart, so it must be in the past."""
    if validators.etag or not validators.last_modified:
        return bool(validators.etag)
    try:
        modified = parsedate_to_datetime(validators.last_modified).timestamp()
    except (ValueError, OverflowError):
        return False
    return clock.now().timestamp() - modified > 1


def last_read(record: Record) -> datetime:
    """Return when the page was last read in full. For a record of 1.0.0, that is a lower bound."""
    return record.read_at or record.changed_at
