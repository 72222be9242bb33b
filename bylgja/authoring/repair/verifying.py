"""Reads the sampled pages with the edited config, as a crawl would, and scores each proposal."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from bylgja.authoring.analysis.values import is_same
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.outcomes import SHARE_IF_NAMED_ALIKE, Proposal, Unresolved
from bylgja.authoring.repair.sampling import Case
from bylgja.config.source import Source
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, Values, is_filled


def verified(
    proposals: Sequence[Proposal],
    source: Source,
    listings: Sequence[tuple[Step, Page]],
    cases: Sequence[Case],
) -> Iterator[Proposal | Unresolved]:
    """Yield each proposal with its score, or a refusal in its place. `source` has them applied."""
    today = list(_values_today(source, listings, cases))
    for proposal in proposals:
        outcomes = [
            _reproduces(values.get(name), case.wanted[name])
            for case, values in zip(cases, today, strict=True)
            for name in proposal.names
            if is_filled(case.wanted.get(name))
        ]
        if outcomes and sum(outcomes) >= SHARE_IF_NAMED_ALIKE * len(outcomes):
            yield replace(proposal, reproduced=sum(outcomes), sampled=len(outcomes))
        else:
            reason = "the evidence is weak: the best selector fails on the sampled pages"
            yield Unresolved(proposal.where, f"{reason}. Set it by hand")


def _values_today(
    source: Source, listings: Sequence[tuple[Step, Page]], cases: Sequence[Case]
) -> Iterator[Values]:
    """Yield, for each case, the values that a crawl would read from its page or box."""
    extractor = Extractor(lenient(source))
    pages = (extractor.read_listing(step, page) for step, page in listings)
    entries = [entry for page in pages if isinstance(page, ListingPage) for entry in page.entries]
    for case in cases:
        if case.page:
            yield page_values(extractor, source, case.record, case.page)
        else:
            options = [e.values for e in entries if case.sample.box.link in (None, e.link)]
            yield max(options, key=lambda values: _agreement(values, case), default={})


def _agreement(values: Values, case: Case) -> int:
    return sum(is_same(values.get(name), value) for name, value in case.wanted.items())


def page_values(
    extractor: Extractor, source: Source, record: Record, page: Page, entry: Entry | None = None
) -> Values:
    """Return what a crawl would read for a record. Without its entry, the stored one stands in."""
    listed = {name: v for name, v in record.values.items() if name not in source.page_names}
    entry = entry or Entry(record.url, record.url, listed, is_whole=False)
    reading = extractor.read_detail(page)
    item = extractor.combine(entry, reading) if isinstance(reading, Reading) else None
    if not isinstance(item, Item):
        return {}
    return {**{name: item.values[name] for name in item.filled}, **item.temporary}


def _reproduces(value: Value, wanted: Value) -> bool:
    """Compare with a stored value. Most parts of a table or an object suffice: any may change."""
    if is_same(value, wanted):
        return True
    if isinstance(value, dict) and isinstance(wanted, dict):
        return 2 * sum(value.get(label) == cell for label, cell in wanted.items()) >= len(wanted)
    if isinstance(value, list) and isinstance(wanted, list):
        objects = [each for each in wanted if isinstance(each, dict)]
        found = sum(any(_reproduces(one, each) for one in value) for each in objects)
        return 2 * found > len(wanted)
    return False
