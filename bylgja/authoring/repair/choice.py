"""Chooses the records that a search looks at, from what the latest runs failed to read."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from itertools import chain, tee, zip_longest

from bylgja.authoring.inputs import StoredRecords
from bylgja.config.source import Source
from bylgja.model.extraction import Entry
from bylgja.model.records import Record
from bylgja.model.runs import Run
from bylgja.store.pages import Pages

_POOL = 300


@dataclass(frozen=True, slots=True)
class Failures:
    """The stored pages that recent runs held or could not read, as far as that is known."""

    urls: Set[str]
    stale_urls: Set[str]  # An incremental run asked for these, so their values may have changed.
    is_partial: bool  # The last run could still read, or skip, some of the pages.

    @classmethod
    def of(cls, runs: Sequence[Run], pages: Pages, stored: StoredRecords) -> "Failures":
        """`runs` are the source's latest finished ones, newest first."""
        saved = pages.load("failed").values()
        urls, stale = set(), set()
        for run in runs:
            abouts = (each.about for each in saved if each.run_id == run.run_id)
            links = [each.link for each in abouts if isinstance(each, Entry)]
            links += (each.url for each in run.errors)
            links += (each.url for suspect in run.suspects for each in suspect.examples)
            for record in filter(None, map(stored.at, filter(None, links))):
                if run is runs[0] or not record.crawled_at or record.crawled_at < run.started_at:
                    urls.add(record.url)
                    stale |= {record.url} if run.mode == "incremental" else set()
        return cls(urls, stale, bool(runs) and runs[0].status == "partial")


@dataclass(frozen=True, slots=True)
class SampleChoice:
    """Which records a search looks at."""

    failures: Failures
    withheld_keys: Set[str]  # It must not see the values of these records.
    first: Sequence[Record]  # An earlier search went wrong on these.

    def ordered(self, records: Iterable[Record]) -> Iterator[Record]:
        left_out = {*self.withheld_keys, *(record.key for record in self.first)}
        others = (record for record in records if record.key not in left_out)
        return chain(self.first, alternating(others, self.failures.urls))


def alternating(records: Iterable[Record], failed: Set[str]) -> Iterator[Record]:
    """Yield a record that failed and one that did not in turn, to meet both of two designs."""
    one, other = tee(records)
    pairs = zip_longest(
        (r for r in one if r.url in failed), (r for r in other if r.url not in failed)
    )
    return filter(None, chain.from_iterable(pairs))


def most_informative(
    source: Source, stored: StoredRecords, pages: Pages, failed: Set[str]
) -> Iterator[Record]:
    """Yield the records that failed, then the others, each time the one with most unseen values."""
    is_fetched_by_get = not source.listing and all(each.method == "GET" for each in source.origins)
    records = [r for r in stored.records if r.crawled_at and (r.has_page or is_fetched_by_get)]
    saved = {each.key for each in pages.load("good").values()}
    spread = records[:: max(1, len(records) // _POOL)]
    pool = {r.url: r for r in (*spread, *(r for r in records if r.key in saved or r.url in failed))}
    has_temporary = any(name.startswith("_") for name in source.page_names)
    seen: Counter[tuple[str, str]] = Counter()

    def values(record: Record) -> list[tuple[str, str]]:
        return [(name, repr(record.values.get(name))) for name in source.field_names]

    def merit(record: Record) -> tuple[bool, bool, float]:
        novelty = sum(1 / (1 + seen[pair]) for pair in values(record))
        return record.url in failed, has_temporary and record.key in saved, novelty

    while pool:
        record = pool.pop(max(pool.values(), key=merit).url)
        seen.update(values(record))
        yield record
