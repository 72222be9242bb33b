"""The `repair` command: finds new selectors after a redesign, verifies them, and writes them."""

import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from pathlib import Path

from bylgja.authoring.analysis.candidates import matches
from bylgja.authoring.analysis.matches import is_same, read
from bylgja.authoring.client import BLOCKED, Miss, Visitor, obstacle, scope_of, site_visitor
from bylgja.authoring.configtext import ConfigText, checked_text
from bylgja.authoring.jsontext import Edit
from bylgja.authoring.preview.pages import Viewer, lenient
from bylgja.authoring.repair.evidence import SHARE_IF_NAMED_ALIKE, Doubt, Mend
from bylgja.authoring.repair.fields import (
    batch_values,
    mend_batch,
    mend_field,
    mend_table,
    tally_of,
)
from bylgja.authoring.repair.listing import mend_items, mend_next
from bylgja.authoring.repair.sampling import (
    MOST_PAGES,
    Case,
    PageSampler,
    box_cases,
    past_cases,
    with_unstored,
)
from bylgja.authoring.stored import Stored, stored_records
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import Field, Source
from bylgja.config.source.field_rules import boxes_are_records
from bylgja.config.workspace import Workspace
from bylgja.crawl.sources import checked_source
from bylgja.extract.extractor import Extractor
from bylgja.model import clock
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import Entry, Item, ListingPage, Reading, Step
from bylgja.model.fetching import Page
from bylgja.model.health import USUAL_SHARE
from bylgja.model.records import Value, Values, is_filled
from bylgja.store.pages import Pages
from bylgja.system.files import replacing

FIRST_LOOK_PAGES = 4


@dataclass(slots=True)
class Findings:
    mends: list[Mend] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def edits(self) -> list[Edit]:
        return [edit for mend in self.mends for edit in mend.edits]


@dataclass(frozen=True, slots=True)
class Repair:
    source: str
    file: Path
    mends: tuple[Mend, ...]
    doubts: tuple[Doubt, ...]
    notes: tuple[str, ...]
    diff: str
    requests: int
    backup: Path | None  # the old config's copy, once the new one is written


def repair(workspace: Workspace, name: str, apply: bool = False) -> Repair:
    """Raises BylgjaError if there are no stored records, or no pages to look for them in."""
    source = checked_source(workspace, name)
    old, stored = ConfigText.read(source.file), stored_records(workspace, source)
    if not stored.records:
        raise BylgjaError(
            f"{name} has no stored records, so there are no values to look for. See what its "
            f"config finds with `bylgja preview --source {name}`, or write it anew with "
            "`bylgja new`; then crawl it."
        )
    with site_visitor(workspace, source, [each.url for each in stored.records]) as visitor:
        found = Repairer(workspace, old, stored, visitor).run()
    new = old.edited(found.edits)
    mask = source.secrets.mask
    return Repair(
        name,
        source.file,
        tuple(found.mends),
        tuple(Doubt(each.where, mask(each.reason)) for each in found.doubts),
        tuple(map(mask, found.notes)),
        mask(_diff(old, new)),
        visitor.fetcher.requests,
        _write(workspace, old, new) if apply and found.mends else None,
    )


def _diff(old: ConfigText, new: ConfigText) -> str:
    name = f"configs/{old.file.name}"
    before, after = (each.text.lstrip("\ufeff").splitlines() for each in (old, new))
    return "\n".join(unified_diff(before, after, name, name, n=1, lineterm=""))


def _write(workspace: Workspace, old: ConfigText, new: ConfigText) -> Path:
    checked_text(workspace, new)
    if old.file.read_bytes() != old.encoded():
        raise BylgjaError(f"{old.file} was edited meanwhile, and is left alone. Run repair again.")
    stamp = clock.now().strftime("%Y%m%dT%H%M%S%f")[:-3]
    backup = old.file.with_name(f"{old.file.name}.{stamp}.bak")
    # It may hold secrets, so it is no easier to read than the config.
    with replacing(backup, stat.S_IMODE(old.file.stat().st_mode)) as copy:
        copy.write(old.encoded())
    with replacing(old.file) as file:
        file.write(new.encoded())
    return backup


@dataclass(frozen=True, slots=True)
class _Listing:
    step: Step
    page: Page


class Repairer:
    def __init__(
        self, workspace: Workspace, config: ConfigText, stored: Stored, visitor: Visitor
    ) -> None:
        self._workspace = workspace
        self._config = config
        self._source = config.source(workspace)
        self._stored = stored
        self._visitor = visitor
        self._pages = Pages(workspace, self._source.name)
        self._found = Findings()

    def run(self) -> Findings:
        """Raises BylgjaError if the site gives no page to work from."""
        past_boxes, past_pages = past_cases(self._source, self._pages, self._stored)
        if listing := self._first_listing():
            self._mend_listing(listing, past_boxes)
        if _reads_pages(self._source):
            self._mend_pages(past_pages)
        return self._found

    def _mended(self) -> Source:
        return self._config.edited(self._found.edits).source(self._workspace)

    def _add(self, finding: Mend | Doubt | None, blame: str | None = None) -> None:
        if isinstance(finding, Mend):
            self._found.mends.append(finding)
        elif finding:
            self._found.doubts.append(replace(finding, reason=blame or finding.reason))

    def _first_listing(self) -> _Listing | None:
        viewer = Viewer(self._source)
        if not (self._source.listing and self._source.origins):
            return None
        step = viewer.extractor.first_steps()[0]
        while True:
            page = self._visitor.get(step.request)
            if isinstance(page, Miss):
                raise BylgjaError(f"The listing cannot be fetched. {page}")
            view, read, listed = viewer.listing(step, page)
            if view.problem == BLOCKED:
                raise BylgjaError(f"Nothing can be repaired now. {Miss(view.url, BLOCKED)}")
            if listed or not read.branches:
                break
            step = read.branches[0]
        if step.depth < len(self._source.origins[0].follow):
            where = f"sources[0].follow[{step.depth}].link_selector"
            self._add(Doubt(where, f"{view.problem}. Index pages are not stored: set it by hand"))
            return None
        rules = self._source.listing
        if view.problem and not (rules.item_selector or rules.link_selector):
            self._add(Doubt("listing", f"{view.problem}. Set it by hand"))
        return _Listing(step, page)

    def _mend_listing(self, listing: _Listing, past: Sequence[Case]) -> None:
        source, step, page = self._source, listing.step, listing.page
        rules, scope = source.listing, scope_of(page, source)
        assert rules
        blame = obstacle(page, scope)
        if scope and (rules.item_selector or rules.link_selector):
            finding = mend_items(source, scope, self._stored)
            self._add(finding, blame)
            if isinstance(finding, Doubt):
                return
        source = self._mended()
        self._add(mend_next(source, step, page, self._stored, self._visitor))
        groups: list[tuple[KeyPath, tuple[Field, ...]]] = [(("listing", "fields"), rules.fields)]
        if not _reads_pages(source):
            groups.append((("fields",), source.fields))
        all_rules = [rule for _, fields in groups for rule in fields]
        shown = [(listing, self._box_cases(listing, past, all_rules))]
        # What the first page happens to lack, such as a sale, may mislead a new selector.
        is_broken = any(tally_of(rule, shown[0][1]).is_broken for rule in all_rules)
        if is_broken and (second := self._listing_after(listing)):
            shown.append((second, self._box_cases(second, past, all_rules)))
        cases = [case for _, its_cases in shown for case in its_cases]
        start = len(self._found.mends)
        for path, fields in groups:
            self._mend_group(fields, path, cases, past, blame)
        if source.batch_fields and not _reads_pages(source):
            self._mend_batch(cases, blame)
        self._prove(
            start, cases, [values for each in shown for values in self._listed_values(*each)]
        )

    def _box_cases(
        self, listing: _Listing, past: Sequence[Case], rules: Sequence[Field]
    ) -> list[Case]:
        cases = box_cases(self._mended(), listing.step, listing.page, self._stored)
        return with_unstored(cases, past, rules)

    def _listing_after(self, listing: _Listing) -> _Listing | None:
        read = Extractor(lenient(self._mended())).read_listing(listing.step, listing.page)
        if not (isinstance(read, ListingPage) and read.next):
            return None
        page = self._visitor.get(read.next.request)
        return None if isinstance(page, Miss) else _Listing(read.next, page)

    def _mend_pages(self, past: Sequence[Case]) -> None:
        source = self._source
        sampler = PageSampler(source, self._visitor, self._stored, self._pages)
        sampler.fill(FIRST_LOOK_PAGES)
        if not sampler.cases and sampler.misses:
            reason = f"No stored record's page can be read. {sampler.misses[-1]}"
            if not (self._found.mends or self._found.doubts):
                raise BylgjaError(reason)
            self._add(Doubt("fields", reason.removesuffix(".")))
        if not (sampler.cases or sampler.misses):
            self._add(
                Doubt("fields", "no detail page is stored yet. Crawl without --no-deep-crawl")
            )
        if not _all_as_stored(source, with_unstored(sampler.cases, past, source.fields)):
            sampler.fill(MOST_PAGES)
        cases = with_unstored(sampler.cases, past, source.fields)
        blames = {obstacle(case.page, case.sample.scope) for case in cases if case.page}
        blame = blames.pop() if len(blames) == 1 else None
        start = len(self._found.mends)
        self._mend_group(source.fields, ("fields",), cases, past, blame)
        self._mend_batch(cases, blame)
        extractor = Extractor(lenient(self._mended()))
        self._prove(start, cases, [_page_values(extractor, source, case) for case in cases])

    def _mend_batch(self, cases: Sequence[Case], blame: str | None) -> None:
        if self._source.batch_fields:
            for finding in mend_batch(self._source.batch_fields, cases):
                self._add(finding, blame)

    def _mend_group(
        self,
        fields: Sequence[Field],
        group: KeyPath,
        cases: Sequence[Case],
        past: Sequence[Case],
        blame: str | None,
    ) -> None:
        for rule in fields:
            path = (*group, rule.name)
            if not cases or not (rule.selectors or rule.xpath or rule.path):
                continue
            tally = tally_of(rule, cases)
            if not tally.total:
                if not rule.optional and not any(is_filled(read(rule, c.sample)) for c in cases):
                    note = "is empty, and there is no earlier value to look for. Try `preview`."
                    self._found.notes.append(f"{spell(path)} {note}")
                continue
            if rule.retrieve == "batch_fields":
                finding = mend_table(rule, path, cases) if tally.is_broken else None
            else:
                finding = mend_field(rule, path, cases, past)
            if isinstance(finding, Doubt) and self._comes_and_goes(
                rule, len(tally.same), tally.total
            ):
                self._found.notes.append(f"{finding.where} comes and goes; {finding.reason}.")
            else:
                self._add(finding, blame)

    def _comes_and_goes(self, rule: Field, kept: int, total: int) -> bool:
        records = self._stored.records
        is_usual = sum(rule.name in each.filled for each in records) >= USUAL_SHARE * len(records)
        return rule.optional or not (is_usual or rule.is_temporary or (total > 2 and not kept))

    def _listed_values(self, listing: _Listing, cases: Sequence[Case]) -> Iterator[Values]:
        """For each case, the entry that the extractor makes of its box."""
        source = lenient(self._mended())
        read = Extractor(source).read_listing(listing.step, listing.page)
        entries = read.entries if isinstance(read, ListingPage) else ()
        for case in cases:
            link = case.sample.box.link
            options = [entry.values for entry in entries if link in (None, entry.link)]
            yield max(options, key=lambda values: _agreement(values, case), default={})

    def _prove(self, start: int, cases: Sequence[Case], today: Sequence[Values]) -> None:
        """Count what the mends from `start` on reproduce when a crawl reads the edited file."""
        mends = self._found.mends[start:]
        del self._found.mends[start:]
        for mend in mends:
            outcomes = [
                _reproduces(values.get(name), case.wanted[name])
                for case, values in zip(cases, today, strict=True)
                for name in mend.names
                if is_filled(case.wanted.get(name))
            ]
            if outcomes and sum(outcomes) >= SHARE_IF_NAMED_ALIKE * len(outcomes):
                self._add(replace(mend, reproduced=sum(outcomes), sampled=len(outcomes)))
            else:
                reason = "the evidence is weak: the likeliest selector failed its proof"
                self._add(Doubt(mend.where, f"{reason}. Set it by hand"))


def _reads_pages(source: Source) -> bool:
    follows_links = not source.listing or source.listing.follow_links
    return bool(source.page_names) and follows_links and not boxes_are_records(source)


def _all_as_stored(source: Source, cases: Sequence[Case]) -> bool:
    """Whether a first look shows nothing lost, and no field that mostly differs."""
    for rule in (each for each in source.fields if each.retrieve != "stage"):
        tally = tally_of(rule, cases)
        if tally.lost or (2 * len(tally.different) > tally.total and not rule.volatile):
            return False
        if not rule.multiple and any(len(matches(rule, c.sample)) > 1 for c in tally.different):
            return False
    batch = source.batch_fields
    return batch is None or all(
        name in batch_values(batch, case.sample.scope)
        for case in cases
        for name in batch.mapping.values()
        if is_filled(case.wanted.get(name))
    )


def _page_values(extractor: Extractor, source: Source, case: Case) -> Values:
    reading = extractor.read_detail(case.page) if case.page else None
    listed = {n: v for n, v in case.record.values.items() if n not in source.page_names}
    entry = Entry(case.record.url, case.record.url, listed, is_whole=False)
    item = extractor.combine(entry, reading) if isinstance(reading, Reading) else None
    if not isinstance(item, Item):
        return {}
    return {**{name: item.values[name] for name in item.filled}, **item.temporary}


def _agreement(values: Values, case: Case) -> int:
    return sum(is_same(values.get(name), value) for name, value in case.wanted.items())


def _reproduces(value: Value, wanted: Value) -> bool:
    """Of a table, most rows will do, since any one of them may have changed."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return 2 * sum(value.get(label) == cell for label, cell in wanted.items()) > len(wanted)
    return is_same(value, wanted)
