"""Decides whether the page that a link redirects to is still the record's own page.

The target's URL decides some cases, and the page's values others. In the rest, the visit waits
until the end of the run, when it is known whether other records lead to the same page.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from bylgja.crawl.checkpoint import Checkpoint
from bylgja.crawl.guard.likeness import Likeness, are_alike
from bylgja.crawl.guard.rules import Guard
from bylgja.crawl.guard.targets import (
    Address,
    Targets,
    dropped_words,
    is_respelling,
    share_a_name,
)
from bylgja.crawl.identity import Identities
from bylgja.crawl.parsing import Parser
from bylgja.crawl.visits import BodyBudget, Fetched, Misdirected, TargetKind, Visit, all_values
from bylgja.extract.further.plan import further_plan
from bylgja.extract.gone import Gone
from bylgja.model.extraction import Entry, Item, Reading, Step
from bylgja.model.fetching import Outcome, Page, Refused
from bylgja.model.health import USUAL_SHARE
from bylgja.model.records import Record, Values, is_filled
from bylgja.model.urls import resolve

_MOST_WAITING = 1000
_PAGES_SAMPLED = 20
_MOST_URLS_OF_ONE_ITEM = 5


@dataclass(slots=True)
class Redirect:
    """A link that has led to another URL than it did before."""

    link: str
    target: str
    known: Record | None
    entry: Entry | None  # None for a record that is no longer listed
    values: Values | None = None  # None if the page gave no record
    is_refused: bool = False  # The target was not requested, as it is off-site or forbidden.


class _Arrival(NamedTuple):
    """What is remembered of each link that leads to a target."""

    has_title: bool = False  # Its stored record has the title that the page shows.
    stored: int = 0  # A hash of that record's values.


class Redirects:
    """With no guard, as under `--accept`, only the target's URL can speak against a page."""

    def __init__(
        self, parser: Parser, identities: Identities, guard: Guard | None, checkpoint: Checkpoint
    ) -> None:
        self._parser, self._identities = parser, identities
        self._guard, self._checkpoint = guard, checkpoint
        self.targets = Targets(identities.source)
        self.likeness = Likeness(further_plan(identities.source).main)
        self._arrivals: defaultdict[Hashable, dict[str, _Arrival]] = defaultdict(dict)
        self._shared_before = checkpoint.shared_targets()
        self._waiting: deque[tuple[Visit, Redirect]] = deque()
        self._bodies = BodyBudget()
        # What the first pages that needed no redirect were like.
        self._sampled = self._labelled = 0
        self._filled: Counter[str] = Counter()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def add_listing(self, step: Step) -> None:
        source = self._identities.source
        has_items = source.listing or step.depth < len(source.origins[step.origin].follow)
        if has_items and (url := resolve(step.request.url)):
            self.targets.add_listing(source.stored_url(url))

    # Listed records

    def screen(self, visit: Visit) -> Iterator[Visit]:
        """Yield the visits that may go on. A misdirected one has that as its result."""
        redirect = self._redirect_of(visit)
        if redirect is None:
            yield visit
        elif (kind := self._fault(redirect)) or self._is_settled(visit, redirect):
            yield self._judged(visit, redirect, kind)
        else:
            self._checkpoint.add_failure(visit)  # It stays due if the run is killed.
            self._waiting.append((self._bodies.fit(visit), redirect))
            if len(self._waiting) > _MOST_WAITING:
                yield self._release_oldest()

    def release(self) -> Iterator[Visit]:
        while self._waiting:
            yield self._release_oldest()

    def _release_oldest(self) -> Visit:
        visit, redirect = self._waiting.popleft()
        self._bodies.free(visit)
        kind = self._fault(redirect)
        if kind is None and not visit.is_named and self._is_unrelated(redirect):
            kind = "unrelated"
        return self._judged(visit, redirect, kind)

    def _judged(self, visit: Visit, redirect: Redirect, kind: TargetKind | None) -> Visit:
        is_gone = isinstance(visit.result, Fetched) and isinstance(visit.result.reading, Gone)
        # A listing may well show the words of `gone_when`, about another item.
        if kind and not (is_gone and kind not in ("home", "listing")):
            visit.result = Misdirected(kind, redirect.target, visit.page)
            if kind == "shared":
                self._checkpoint.add_shared_target(redirect.target)
        return visit

    def _redirect_of(self, visit: Visit) -> Redirect | None:
        """Return the visit's redirect, unless there is none that could be wrong."""
        link, known, result = visit.link, visit.known, visit.result
        target = self._identities.target_of(visit)
        if link is None or not target:  # It is "" for a record that only its box gave.
            return None
        if is_respelling(link, target):
            if self._sampled < _PAGES_SAMPLED:
                self._sample(visit)
            if link != target:
                self._arrivals[target][link] = _Arrival()
            return None
        redirect = Redirect(
            link, target, known, visit.entry, is_refused=isinstance(result, Refused)
        )
        is_usual = known is not None and target in (known.validators_url, known.url)
        if isinstance(result, Fetched) and isinstance(result.reading, Reading) and not is_usual:
            redirect.values = self._values(visit.entry, result.reading)
        self._note(redirect)
        return redirect if isinstance(result, Fetched | Refused) and not is_usual else None

    def _is_settled(self, visit: Visit, redirect: Redirect) -> bool:
        """Whether no later page of the run could speak against this one."""
        known, values = redirect.known, redirect.values
        if self._guard is None or not isinstance(visit.result, Fetched):
            return True
        if values is None:
            return isinstance(visit.result.reading, Gone)
        if known and known.crawled_at:
            return self._is_unchanged(known, values)
        return self.likeness.is_labelled(visit.entry, values)

    def _sample(self, visit: Visit) -> None:
        if isinstance(visit.result, Fetched) and isinstance(visit.result.reading, Reading):
            values = visit.result.reading.values
            self._sampled += 1
            self._labelled += self.likeness.is_labelled(visit.entry, values)
            self._filled.update(name for name, value in values.items() if is_filled(value))

    # Records that are no longer listed

    def of_unlisted(
        self, record: Record, outcome: Outcome, read: Reading | None
    ) -> Redirect | None:
        """Note where an unlisted record's URL led. Return that redirect, if it is a new one."""
        url = outcome.url if isinstance(outcome, Page) else None
        url = outcome.target if isinstance(outcome, Refused) else url
        target = url and self._identities.stored_url(url)
        if not target or target == record.validators_url or is_respelling(record.url, target):
            return None
        entry = Entry(record.url, record.url, {}, is_whole=False)
        values = self._values(entry, read) if read else None
        redirect = Redirect(record.url, target, record, None, values)
        self._note(redirect)
        return redirect

    def leads_away(self, redirect: Redirect) -> bool:
        """Whether an unlisted record counts as gone. Ask once all such records are noted."""
        others = self._identities.linked(redirect.target)
        if any(not each.removed_at for each in others) or self._fault(redirect):
            return True
        return self._is_unrelated(redirect)

    # The evidence

    def _values(self, entry: Entry, reading: Reading) -> Values | None:
        item = self._parser.item(entry, reading)
        if not isinstance(item, Item):
            return None
        # A default, or a value of the listing, is nothing that the page shows.
        listed = entry.values.keys() - item.from_detail
        return {
            name: value
            for name, value in all_values(item).items()
            if name in item.filled and name not in listed
        }

    def _note(self, redirect: Redirect) -> None:
        known, values, arrival = redirect.known, redirect.values, _Arrival()
        if known and values and self.likeness.has_same_title(known.values, values):
            arrival = _Arrival(True, self.likeness.page_hash(known.values))
        for name in self._names_of(redirect):
            self._arrivals[name][redirect.link] = arrival

    def _names_of(self, redirect: Redirect) -> Iterator[Hashable]:
        """One page can have a URL for each visitor, as in `/sorry?from=12`."""
        yield redirect.target
        if redirect.values and "?" in redirect.target:
            yield redirect.target.partition("?")[0], self.likeness.page_hash(redirect.values)

    def _fault(self, redirect: Redirect) -> TargetKind | None:
        """Return what is known so far against the redirect's target."""
        suspicion = self.targets.suspicion(redirect.link, redirect.target)
        if suspicion and (suspicion.is_certain or not self._shows_item(redirect)):
            return suspicion.kind
        if self._guard is None or (redirect.is_refused and redirect.entry):
            return None
        return "shared" if self._is_shared(redirect) else None

    def _shows_item(self, redirect: Redirect) -> bool:
        known, values, likeness = redirect.known, redirect.values, self.likeness
        if values is None:
            return False
        is_labelled = redirect.entry and likeness.is_labelled(redirect.entry, values)
        if is_labelled and not self._is_misnamed(redirect):
            return True
        if known and known.crawled_at:
            is_alike = likeness.has_same_title(known.values, values)
            return is_alike or likeness.has_same_details(known.values, values)
        # As from /p/12/overview or /p/12/desk-lamp to /p/12.
        dropped = dropped_words(redirect.link, redirect.target)
        return dropped is not None and (not dropped or are_alike(dropped, likeness.title(values)))

    def _is_misnamed(self, redirect: Redirect) -> bool:
        """A category or a similar item may have a part of the item's name as its title."""
        known, entry, values = redirect.known, redirect.entry, redirect.values
        if not (known and entry and values and known.fingerprint == self._identities.fingerprint):
            return False
        return self.likeness.is_misnamed(entry, known.values, values)

    def _is_shared(self, redirect: Redirect) -> bool:
        """Whether other records lead to the page too, and it is not plainly this record's."""
        known, values, identities = redirect.known, redirect.values, self._identities
        arrivals = max((self._arrivals[name] for name in self._names_of(redirect)), key=len)
        has_owner = (redirect.entry is not None and redirect.target in identities.listed) or any(
            not (each.removed_at or (known and each.id == known.id))
            for each in identities.linked(redirect.target)
        )
        if not (has_owner or len(arrivals) > 1 or redirect.target in self._shared_before):
            return False
        if redirect.entry is None:
            return not self._shows_item(redirect)
        if values is None:
            return True
        if not (known and known.crawled_at):
            return not self._may_be_another_url(redirect.entry, values, len(arrivals))
        if self._is_unchanged(known, values):
            return False
        if not self.likeness.has_same_title(known.values, values):
            # A renamed item keeps its details, and its new URL is no stored record's.
            is_alone = len(arrivals) == 1 and not identities.linked(redirect.target)
            return not (is_alone and self._shows_item(redirect))
        # Variants with one title may have been merged. Two URLs of one item had the same values.
        is_anothers = known.validators_url and identities.linked(redirect.target)
        return bool(is_anothers) or len({e.stored for e in arrivals.values() if e.has_title}) > 1

    def _may_be_another_url(self, entry: Entry, values: Values, links: int) -> bool:
        """Whether a new link may be one of several URLs of the item that the page shows."""
        if self.likeness.is_labelled(entry, values):
            return True
        is_few = links <= _MOST_URLS_OF_ONE_ITEM
        return is_few and self._is_whole(values) and not self._should_be_labelled(entry)

    def _should_be_labelled(self, entry: Entry) -> bool:
        """Whether the entry has a label, on a site where labels are the titles of their pages."""
        return bool(self.likeness.labels(entry)) and 2 * self._labelled >= self._sampled

    def _is_whole(self, values: Values) -> bool:
        """Whether the page has the fields that the source's pages usually have."""
        names = set(self.likeness.page_names)
        usual = {name for name in names if self._filled[name] >= USUAL_SHARE * (self._sampled or 1)}
        usual |= names & self._guard.usual if self._guard else set()
        return usual <= values.keys() if usual else 2 * len(names & values.keys()) > len(names)

    def _is_unchanged(self, known: Record, values: Values) -> bool:
        names = [name for name in self.likeness.page_names if name in values]
        lost = known.filled.intersection(self.likeness.page_names).difference(names)
        if not names or lost.difference(self._identities.source.listing_names):
            return False
        return all(known.values.get(name) == values[name] for name in names)

    def _is_unrelated(self, redirect: Redirect) -> bool:
        """Whether neither the target's URL nor its page names the record's item."""
        known, entry, values = redirect.known, redirect.entry, redirect.values
        if not values or self._shows_item(redirect):
            return False
        if share_a_name(redirect.link, redirect.target):
            return False
        if not (known and known.crawled_at):
            is_mislabelled = entry and self._sampled and self._should_be_labelled(entry)
            return bool(is_mislabelled) and not self._is_whole(values)
        if known.fingerprint != self._identities.fingerprint:
            return False
        before = known.validators_url
        is_pointer = before and not is_respelling(redirect.link, before)
        if before and is_pointer and _folder(before) == _folder(redirect.target):
            return False  # As from /latest, first to /issues/7 and then to /issues/8.
        if self._is_misnamed(redirect):
            return True
        stored, read = self.likeness.title(known.values), self.likeness.title(values)
        return bool(stored) and 2 * len(stored & read) < min(len(stored), len(read) or 1)


def _folder(url: str) -> tuple[str, ...]:
    return Address.of(url).path[:-1]
