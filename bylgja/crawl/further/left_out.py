"""Remembers the items that were left out only after a request, since they have no record."""

from collections.abc import Set
from datetime import datetime

from bylgja.crawl.job import Job
from bylgja.crawl.keys import digest
from bylgja.crawl.parsing import Parser
from bylgja.crawl.visits import Visit
from bylgja.model.clock import is_ahead
from bylgja.store.cache import SourceCache
from bylgja.store.scratch import ScratchList


class LeftOutItems:
    """Such an item stays fresh as a record would: until its listing or the config changes."""

    def __init__(self, job: Job, fingerprint: str, cache: SourceCache, parser: Parser) -> None:
        self._has_pages = bool(job.source.pages)
        self._is_trusted = not (job.run_request.refetch or job.run_request.accept)
        self._fingerprint, self._cache, self._parser = fingerprint, cache, parser
        self._new = ScratchList[tuple[str, datetime, frozenset[str]]]()
        self.unread = 0  # The items that this run has left out without reading them again.

    def is_fresh(self, visit: Visit, since: datetime) -> bool:
        """Whether the item was left out after that time. If so, it is counted as unread."""
        known = visit.known
        # Only today's page may be the reason to remove a record.
        is_live = known and not known.removed_at
        if is_live or self._cache.is_empty or not (self._is_trusted and self._costs(visit)):
            return False
        found = self._cache.get(self._name(visit))
        if found is None or found[0] <= since or is_ahead(found[0]):
            return False
        if known and known.crawled_at and known.crawled_at > found[0]:  # It has passed since then.
            return False
        self.unread += 1
        return True

    def add(self, visit: Visit, empty: frozenset[str]) -> None:
        """Note an item that this run has left out, with the empty fields for which it failed."""
        page, completion = visit.page, visit.completion
        if completion and self._costs(visit) and not (page and self._parser.looks_blocked(page)):
            self._new.append((self._name(visit), completion.at, empty))

    def save(self, broken: Set[str]) -> None:
        """Store the notes, but for the items that failed for want of one of these fields."""
        if self._new:
            self._cache.put((name, at, b"") for name, at, empty in self._new if not empty & broken)

    def _costs(self, visit: Visit) -> bool:
        return (self._has_pages or not visit.entry.is_whole) and not visit.is_named

    def _name(self, visit: Visit) -> str:
        entry = visit.entry
        shown = dict(entry.values) if entry.is_from_library else entry.signal
        return digest(["left out", self._fingerprint, visit.link, visit.key, shown])
