"""Requests the pages of unlisted records, to learn whether they are gone or have moved.

A new link may be the new URL of a stored record, so its visit waits here until that is known. The
request that tells is the one that the check for removals needs anyway, and it is made only once.
"""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from bylgja.crawl.conditions import Conditions
from bylgja.crawl.guard.likeness import Words
from bylgja.crawl.guard.redirects import Redirect, Redirects
from bylgja.crawl.guard.targets import is_respelling
from bylgja.crawl.identity import Identities
from bylgja.crawl.job import Job
from bylgja.crawl.parsing import Parser
from bylgja.crawl.visits import BodyBudget, Fetched, ListingVisit, Visit
from bylgja.crawl.writer import Writer
from bylgja.extract.gone import Gone
from bylgja.model.extraction import Item, Reading
from bylgja.model.fetching import Failed, NotModified, Outcome, Page, Request
from bylgja.model.records import Record, Write
from bylgja.store.store import Store

_MOST_WAITING = 1000
_MANY_NEW_LINKS = 20
_QUICKLY_SCANNED = 20_000  # The titles of more records are read only for many new links.


@dataclass(eq=False, slots=True)
class UnlistedCheck:
    """The request for an unlisted record's page, and what it has shown."""

    record: Record
    is_answered: bool = False
    is_gone: bool = False
    redirect: Redirect | None = None


class Unlisted:
    def __init__(
        self,
        job: Job,
        store: Store,
        parser: Parser,
        identities: Identities,
        redirects: Redirects,
        writer: Writer,
    ) -> None:
        self._source, self._records = job.source, store.records
        self._parser, self._identities = parser, identities
        self._redirects, self._writer = redirects, writer
        self._likeness = redirects.likeness
        self._conditions = Conditions(job, identities.fingerprint)
        self._live = self._unseen = store.records.tally(job.source.name).live
        # With a `key`, a record is found at any URL. A library URL replaces no other.
        self._finds_moves = not (job.source.key or job.is_library)
        # Other runs do not learn which records are unlisted, and can only go by titles.
        self._awaits_listing = (
            job.run_request.mode in ("full", "incremental")
            and job.source.track_removals
            and not writer.checkpoint.resume_point
        )
        self._checks: dict[int | None, UnlistedCheck] = {}
        self._unsent: deque[UnlistedCheck] = deque()
        self._unanswered = 0
        self._led_to: dict[str, list[Record]] = {}
        self._waiting: deque[Visit] = deque()
        self._unmatched: list[Visit] = []  # The waiting visits whose titles were not looked up.
        self._bodies = BodyBudget()
        self._new_links = 0
        self._has_asked_all = False
        self._taken: set[str] = set()  # New links whose record was read through its old link.
        self._added: set[str] = set()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def is_asking(self) -> bool:
        return self._unanswered > 0

    # Requests

    def check_of(self, record: Record) -> UnlistedCheck:
        return self._checks.setdefault(record.id, UnlistedCheck(record))

    def next_check(self) -> UnlistedCheck | None:
        return self._unsent.popleft() if self._unsent else None

    def request(self, check: UnlistedCheck) -> Request:
        record = check.record

        def is_known_page(url: str) -> bool:
            target = self._identities.stored_url(url)
            suspicion = self._redirects.targets.suspicion(record.url, target)
            return target in self._identities.listed or bool(suspicion and suspicion.is_certain)

        return Request(
            self._writer.checkpoint.unmasked(record.url),
            "detail" if self._source.gone_when else "file",  # A script may write the notice.
            validators=self._conditions.validators(record),
            from_public=record.is_public,
            stop_at=is_known_page,
        )

    def receive(self, check: UnlistedCheck, outcome: Outcome) -> None:
        record, read, url = check.record, None, None
        if isinstance(outcome, Page):
            url = self._identities.stored_url(outcome.url)
            if outcome.body and (self._source.gone_when or url != record.url):
                read = self._parser.detail(outcome)
        elif isinstance(outcome, NotModified):
            url = record.validators_url
        if url and url != record.url:
            self._led_to.setdefault(url, []).append(record)
        reading = read if isinstance(read, Reading) else None
        check.redirect = self._redirects.of_unlisted(record, outcome, reading)
        check.is_gone = isinstance(read, Gone) or (isinstance(outcome, Failed) and outcome.is_gone)
        check.is_answered = True
        self._unanswered = max(0, self._unanswered - 1)

    def is_gone(self, check: UnlistedCheck) -> bool:
        return check.is_gone or bool(check.redirect and self._redirects.leads_away(check.redirect))

    def _ask(self, record: Record) -> None:
        if record.id not in self._checks:
            self._unsent.append(self.check_of(record))
            self._unanswered += 1

    # New links

    def keeps(self, visit: Visit) -> bool:
        """Keep the visit waiting if its link is new, and return whether it is."""
        if not (self._finds_moves and self._live and visit.link) or visit.entry.is_whole:
            return False
        if visit.known:
            self._unseen -= not visit.known.removed_at
            return False
        self._new_links += 1
        self._waiting.append(self._bodies.fit(visit))
        self._unmatched.append(visit)
        return True

    def unfinished_listings(self) -> Iterator[ListingVisit | None]:
        return (visit.listing for visit in self._waiting)

    def advance(self, is_whole: bool, must_decide: bool) -> Iterator[Visit]:
        """Queue the requests that the waiting visits need, and yield those that may go on.

        `is_whole` says that every link is known, and `must_decide` that no more visits will come.
        """
        if is_whole and self._awaits_listing and not self._has_asked_all and self._unseen > 0:
            self._has_asked_all = True
            for record in self._records.unlisted(self._source.name, self._writer.listed_ids):
                if self._may_have_moved(record):
                    self._ask(record)
        # Until the last page is in, an old link may still turn out to redirect to a new one.
        is_open = self._awaits_listing and self._unseen > 0 and not must_decide
        if self._has_asked_all or self._unseen <= 0:
            self._unmatched = []
        elif not is_open or len(self._unmatched) >= _MANY_NEW_LINKS:
            for record in filter(None, map(self._namesake, self._unmatched)):
                self._ask(record)
            self._unmatched = []
        most = _MANY_NEW_LINKS if self._has_asked_all else _MOST_WAITING
        while self._waiting and not self.is_asking:
            has_moved = self._waiting[0].link in self._led_to
            if is_open and not has_moved and len(self._waiting) <= most:
                return
            yield from self._release_oldest()

    def abandon(self) -> Iterator[Visit]:
        """When the run must stop, yield the waiting visits, but leave likely moves to the next."""
        while self._waiting:
            visit = self._waiting[0]
            namesake = None if visit.link in self._led_to else self._namesake(visit)
            if namesake and not self.check_of(namesake).is_answered:
                self._writer.checkpoint.add_failure(self._waiting.popleft())
            else:
                yield from self._release_oldest()

    def follow(self, visit: Visit) -> None:
        """Give a record its new URL, if its old link is still listed and redirects to that URL."""
        known = visit.known
        if not (self._finds_moves and known and visit.link):
            return
        target = self._identities.target_of(visit)
        if target is None or target == visit.link:
            return
        if target == known.url:
            visit.link = target
        elif target in self._identities.listed and not (
            target in self._taken or target in self._added or self._identities.linked(target)
        ):
            self._taken.add(target)
            visit.link = target
            self._move(visit, known)

    def _release_oldest(self) -> Iterator[Visit]:
        visit = self._waiting.popleft()
        self._bodies.free(visit)
        assert visit.link
        if visit.link in self._taken:
            return
        self._added.add(visit.link)
        if record := self._predecessor(visit):
            self._move(visit, record)
        yield visit

    def _predecessor(self, visit: Visit) -> Record | None:
        """Return the record whose URL redirects here. Of several, it must have the title."""
        assert visit.link
        records = self._led_to.get(visit.link, [])
        is_clear = len(records) == 1
        if not records and (target := self._identities.target_of(visit)):
            # Both links may redirect to the item's page, but also both to the home page.
            records = self._led_to.get(target, [])
            is_clear = len(records) == 1 and is_respelling(visit.link, target)
        if records and not is_clear:
            titles = self._titles(visit)
            records = [each for each in records if self._title_of(each) in titles]
        return next(filter(self._may_have_moved, records), None)

    def _move(self, visit: Visit, record: Record) -> None:
        assert visit.link
        visit.key = record.key
        visit.known = record._replace(
            url=visit.link, times_unlisted=0, validators_url=record.validators_url or record.url
        )
        self._writer.write(Write(record, visit.known))

    def _may_have_moved(self, record: Record) -> bool:
        listed = self._identities.listed
        if not record.has_page or record.url in listed or record.key in listed:
            return False
        return not (self._writer.is_listed(record) or self._identities.is_in_library(record.url))

    def _namesake(self, visit: Visit) -> Record | None:
        """Return the stored record that alone has the visit's title, unless it is still listed."""
        if self._live > _QUICKLY_SCANNED and self._new_links < _MANY_NEW_LINKS:
            return None
        keys = filter(None, (self._keys_by_title.get(hash(each)) for each in self._titles(visit)))
        records = (self._records.find(self._source.name, key) for key in keys)
        return next((each for each in records if each and self._may_have_moved(each)), None)

    @cached_property
    def _keys_by_title(self) -> dict[int, str | None]:
        keys: dict[int, str | None] = {}
        for record in self._records.unlisted(self._source.name, self._writer.listed_ids):
            title = hash(self._title_of(record))
            keys[title] = None if title in keys else record.key
        return keys

    def _title_of(self, record: Record) -> Words:
        return self._likeness.title(record.values) or self._likeness.label(record.values)

    def _titles(self, visit: Visit) -> list[Words]:
        titles = self._likeness.labels(visit.entry)
        if isinstance(visit.result, Fetched) and isinstance(visit.result.reading, Reading):
            item = self._parser.item(visit.entry, visit.result.reading)
            titles.insert(0, self._likeness.title(item.values if isinstance(item, Item) else {}))
        return [title for title in titles if title]
