"""Tells a value that the site has changed from one that a repaired field misreads."""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import islice

from bylgja.authoring.analysis.elements import ElementContext, is_boilerplate
from bylgja.authoring.analysis.values import find_matches, is_same, matched_elements, read
from bylgja.authoring.repair.sampling import Case
from bylgja.authoring.repair.traits import Decoys, traits_of
from bylgja.authoring.repair.trials import has_sale_ended, is_part_of
from bylgja.authoring.repair.ways import plain_ways
from bylgja.config.source import Field, Source
from bylgja.model.records import Value, is_filled
from bylgja.store.store import Store

_MOST_EVENTS, _MOST_RECORDS = 5_000, 1_000
# The bounds of the share of a field's values that is expected to change. The lower one serves a
# source with no history.
_LEAST_EXPECTED, _MOST_EXPECTED = 0.05, 0.4
_LARGEST_PRICE_FACTOR = 5
_OTHER_PAGES = 3


class Churn:
    """How many of a field's values are likely to have changed since they were last read."""

    def __init__(self, source: Source, store: Store) -> None:
        changes = store.changes.select([source.name], kind="changed", newest_first=True)
        events = list(islice(changes, _MOST_EVENTS))
        counts = Counter(name for each in events for name in each.fields)
        runs = [run for run in store.runs.recent(source.name) if run.status != "skipped"]
        # An incremental run skips most pages, so a record may be many runs old.
        records = islice(store.records.scan(source.name), _MOST_RECORDS)
        read_at = [each.crawled_at for each in records if each.crawled_at]
        missed = sum(run.started_at > at for run in runs for at in read_at) / max(1, len(read_at))
        # What has changed in the runs that skipped a record is not yet among the events.
        observed = max(1, len({each.run_id for each in events}) - max(0, missed - 1))
        readings = observed * store.records.tally(source.name).live
        self._shares = {name: max(1, missed) * n / max(1, readings) for name, n in counts.items()}
        # A change of a volatile field leaves no event to count.
        self._shares |= dict.fromkeys(source.volatile_names, _MOST_EXPECTED)

    def most_changed(self, name: str, compared: int) -> int:
        """Return how many of the compared values may differ, allowing for a busy day."""
        share = min(_MOST_EXPECTED, max(_LEAST_EXPECTED, self._shares.get(name, 0)))
        expected = share * compared
        return int(min(1.5 * expected + 2.5 * math.sqrt(expected), 0.75 * compared))


def looks_misread(
    rule: Field, old: Field, value: Value, case: Case, past: Sequence[Case], is_listed: bool = False
) -> bool:
    """Return whether a value that differs from the stored one is likely the rule's own fault.

    After a real change, the stored value is gone from the page, or stands there as a former one.
    `old` is the field before its repair. `is_listed` says that the listing shows the same change.
    """
    stored, sample, traits = case.wanted.get(rule.name), case.sample, traits_of(old, past)
    if is_part_of(value, stored) or is_part_of(stored, value):
        return isinstance(value, str)  # A list may gain or lose an item.
    if traits.is_price and isinstance(value, int | float) and isinstance(stored, int | float):
        low, high = sorted((value, stored))
        if high > _LARGEST_PRICE_FACTOR * low:
            return True
    if rule.fields or rule.within:
        return False
    context = ElementContext([sample.scope])
    decoys = Decoys(traits, context)
    if any(decoys.include(each, rule, sample) for each in matched_elements(rule, sample)[:1]):
        return True
    ways = plain_ways(rule, [case]) if is_filled(stored) and not is_listed else []
    if sample.scope.element is None:
        ways = [way for way in ways if not decoys.include(None, way, sample)]
        return any(is_same(read(way, sample), stored) for way in ways)
    matches = [match for way in ways for match in find_matches(way, stored, sample)]
    # A pattern finds digits in any class or link.
    matches = [m for m in matches if not m.field.pattern or m.field.attr == rule.attr]
    # What the pages of other records showed just as often, such as a year, is there by chance.
    others = [each.sample for each in past if each.wanted.get(rule.name) != stored][:_OTHER_PAGES]
    counts = (sum(len(find_matches(way, stored, each)) for way in ways) for each in others)
    if matches and len(others) == _OTHER_PAGES and min(counts) >= len(matches):
        return False
    return not has_sale_ended(traits, context, matches) and any(
        not (is_boilerplate(match.element) or decoys.include(match.element, match.field, sample))
        for match in matches
    )
