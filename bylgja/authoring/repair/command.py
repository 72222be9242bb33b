"""The `repair` command: finds new selectors after a redesign, verifies them, and writes them."""

import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import unified_diff
from pathlib import Path

from bylgja.authoring.analysis.candidates import is_same, matched_elements, read
from bylgja.authoring.configtext import ConfigText, validated_source
from bylgja.authoring.inputs import (
    BLOCKED,
    PageError,
    SiteClient,
    StoredRecords,
    find_obstacle,
    open_client,
    scope_of,
)
from bylgja.authoring.preview.pages import Previewer, lenient
from bylgja.authoring.repair.evidence import SHARE_IF_NAMED_ALIKE, Proposal, Unresolved
from bylgja.authoring.repair.fields import (
    FieldCheck,
    check_field,
    has_stored_rows,
    repair_batch,
    repair_field,
    repair_table,
)
from bylgja.authoring.repair.listing import repair_items, repair_next
from bylgja.authoring.repair.sampling import (
    MOST_PAGES,
    Case,
    PageSampler,
    box_cases,
    past_cases,
    with_temporary_values,
)
from bylgja.config.keypath import KeyPath, spell
from bylgja.config.source import Field, Source
from bylgja.config.source.rules import boxes_are_records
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

_FIRST_LOOK_PAGES = 4


@dataclass(frozen=True, slots=True)
class Repair:
    source: str
    file: Path
    proposals: tuple[Proposal, ...]
    doubts: tuple[Unresolved, ...]
    notes: tuple[str, ...]
    diff: str
    requests: int
    backup: Path | None  # the old config's copy, once the new one is written


def repair(workspace: Workspace, name: str, apply: bool = False) -> Repair:
    """Propose repairs. Raise BylgjaError if there are no stored records or no usable pages."""
    source = checked_source(workspace, name)
    old, stored = ConfigText.read(source.file), StoredRecords(workspace, source)
    if not stored.records:
        raise BylgjaError(
            f"{name} has no stored records, so there are no values to look for. See what its "
            f"config finds with `bylgja preview --source {name}`, or write it again with "
            "`bylgja new`; then crawl it."
        )
    with open_client(workspace, source, [each.url for each in stored.records]) as client:
        repairer = Repairer(workspace, old, stored, client)
        repairer.run()
    new, mask = repairer.repaired_config(), source.secrets.mask
    return Repair(
        name,
        source.file,
        tuple(repairer.proposals),
        tuple(Unresolved(each.where, mask(each.reason)) for each in repairer.unresolved),
        tuple(map(mask, repairer.notes)),
        mask(_diff(old, new)),
        client.fetcher.requests,
        _write(workspace, old, new) if apply and repairer.proposals else None,
    )


def _diff(old: ConfigText, new: ConfigText) -> str:
    name = f"configs/{old.file.name}"
    before, after = (each.text.lstrip("\ufeff").splitlines() for each in (old, new))
    return "\n".join(unified_diff(before, after, name, name, n=1, lineterm=""))


def _write(workspace: Workspace, old: ConfigText, new: ConfigText) -> Path:
    validated_source(workspace, new)
    if old.file.read_bytes() != old.encoded():
        raise BylgjaError(
            f"{old.file} changed during the repair, and is left alone. Run repair again."
        )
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
        self, workspace: Workspace, config: ConfigText, stored: StoredRecords, client: SiteClient
    ) -> None:
        self._workspace = workspace
        self._config = config
        self._source = config.source(workspace)
        self._stored = stored
        self._client = client
        self._pages = Pages(workspace, self._source.name)
        self.proposals: list[Proposal] = []
        self.unresolved: list[Unresolved] = []
        self.notes: list[str] = []

    def run(self) -> None:
        """Check the listing, then the detail pages. Raise BylgjaError if no page is usable."""
        past_boxes, past_pages = past_cases(self._source, self._pages, self._stored)
        if listing := self._first_listing():
            self._repair_listing(listing, past_boxes)
        if _reads_pages(self._source):
            self._repair_pages(past_pages)

    def repaired_config(self) -> ConfigText:
        return self._config.edited(edit for each in self.proposals for edit in each.edits)

    def _repaired_source(self) -> Source:
        return self.repaired_config().source(self._workspace)

    def _add(self, outcome: Proposal | Unresolved | None, obstacle: str | None = None) -> None:
        if isinstance(outcome, Proposal):
            self.proposals.append(outcome)
        elif outcome:
            self.unresolved.append(replace(outcome, reason=obstacle or outcome.reason))

    def _first_listing(self) -> _Listing | None:
        previewer = Previewer(self._source)
        if not (self._source.listing and self._source.origins):
            return None
        step = previewer.extractor.first_steps()[0]
        while True:
            page = self._client.get(step.request)
            if isinstance(page, PageError):
                raise BylgjaError(f"The listing cannot be fetched. {page}")
            view, read, listed = previewer.listing(step, page)
            if view.problem == BLOCKED:
                raise BylgjaError(f"Nothing can be repaired now. {PageError(view.url, BLOCKED)}")
            if listed or not read.branches:
                break
            step = read.branches[0]
        if step.depth < len(self._source.origins[0].follow):
            where = f"sources[0].follow[{step.depth}].link_selector"
            reason = f"{view.problem}. Index pages are not stored: set it by hand"
            self._add(Unresolved(where, reason))
            return None
        rules = self._source.listing
        if view.problem and not (rules.item_selector or rules.link_selector):
            self._add(Unresolved("listing", f"{view.problem}. Set it by hand"))
        return _Listing(step, page)

    def _repair_listing(self, listing: _Listing, past: Sequence[Case]) -> None:
        source, step, page = self._source, listing.step, listing.page
        rules, scope = source.listing, scope_of(page, source)
        assert rules
        obstacle = find_obstacle(page, scope)
        if scope and (rules.item_selector or rules.link_selector):
            outcome = repair_items(source, scope, self._stored)
            self._add(outcome, obstacle)
            if isinstance(outcome, Unresolved):
                return
        source = self._repaired_source()
        self._add(repair_next(source, step, page, self._stored, self._client))
        groups: list[tuple[KeyPath, tuple[Field, ...]]] = [(("listing", "fields"), rules.fields)]
        if not _reads_pages(source):
            groups.append((("fields",), source.fields))
        all_rules = [rule for _, fields in groups for rule in fields]
        shown = [(listing, self._box_cases(listing, past, all_rules))]
        # Sample a second page too: the first may lack a variation, such as an item on sale.
        is_broken = any(check_field(rule, shown[0][1]).is_broken for rule in all_rules)
        if is_broken and (second := self._listing_after(listing)):
            shown.append((second, self._box_cases(second, past, all_rules)))
        cases = [case for _, its_cases in shown for case in its_cases]
        start = len(self.proposals)
        for path, fields in groups:
            self._repair_group(fields, path, cases, past, obstacle)
        if source.batch_fields and not _reads_pages(source):
            self._repair_batch(cases, obstacle)
        today = [values for each in shown for values in self._listed_values(*each)]
        self._verify(start, cases, today)

    def _box_cases(
        self, listing: _Listing, past: Sequence[Case], rules: Sequence[Field]
    ) -> list[Case]:
        cases = box_cases(self._repaired_source(), listing.step, listing.page, self._stored)
        return with_temporary_values(cases, past, rules)

    def _listing_after(self, listing: _Listing) -> _Listing | None:
        read = Extractor(lenient(self._repaired_source())).read_listing(listing.step, listing.page)
        if not (isinstance(read, ListingPage) and read.next):
            return None
        page = self._client.get(read.next.request)
        return None if isinstance(page, PageError) else _Listing(read.next, page)

    def _repair_pages(self, past: Sequence[Case]) -> None:
        source = self._source
        sampler = PageSampler(source, self._client, self._stored, self._pages)
        sampler.fill(_FIRST_LOOK_PAGES)
        if not sampler.cases and sampler.errors:
            reason = f"No stored record's page can be read. {sampler.errors[-1]}"
            if not (self.proposals or self.unresolved):
                raise BylgjaError(reason)
            self._add(Unresolved("fields", reason.removesuffix(".")))
        if not (sampler.cases or sampler.errors):
            reason = "no detail page is stored yet. Crawl without --no-deep-crawl"
            self._add(Unresolved("fields", reason))
        if not _all_as_stored(source, with_temporary_values(sampler.cases, past, source.fields)):
            sampler.fill(MOST_PAGES)
        cases = with_temporary_values(sampler.cases, past, source.fields)
        obstacles = {find_obstacle(case.page, case.sample.scope) for case in cases if case.page}
        obstacle = obstacles.pop() if len(obstacles) == 1 else None
        start = len(self.proposals)
        self._repair_group(source.fields, ("fields",), cases, past, obstacle)
        self._repair_batch(cases, obstacle)
        extractor = Extractor(lenient(self._repaired_source()))
        self._verify(start, cases, [_page_values(extractor, source, case) for case in cases])

    def _repair_batch(self, cases: Sequence[Case], obstacle: str | None) -> None:
        if self._source.batch_fields:
            for outcome in repair_batch(self._source.batch_fields, cases):
                self._add(outcome, obstacle)

    def _repair_group(
        self,
        fields: Sequence[Field],
        group: KeyPath,
        cases: Sequence[Case],
        past: Sequence[Case],
        obstacle: str | None,
    ) -> None:
        for rule in fields:
            path = (*group, rule.name)
            if not cases or not (rule.selectors or rule.xpath or rule.path):
                continue
            check = check_field(rule, cases)
            if not check.total:
                if not rule.optional and not any(is_filled(read(rule, c.sample)) for c in cases):
                    note = "is empty, and there is no earlier value to look for. Try `preview`."
                    self.notes.append(f"{spell(path)} {note}")
                continue
            if rule.retrieve == "batch_fields":
                outcome = repair_table(rule, path, cases) if check.is_broken else None
            else:
                outcome = repair_field(rule, path, cases, past)
            if isinstance(outcome, Unresolved) and self._is_often_empty(rule, check):
                self.notes.append(f"{outcome.where} is often empty; {outcome.reason}.")
            else:
                self._add(outcome, obstacle)

    def _is_often_empty(self, rule: Field, check: FieldCheck) -> bool:
        records = self._stored.records
        is_usual = sum(rule.name in each.filled for each in records) >= USUAL_SHARE * len(records)
        is_lost = check.total > 2 and not check.same
        return rule.optional or not (is_usual or rule.is_temporary or is_lost)

    def _listed_values(self, listing: _Listing, cases: Sequence[Case]) -> Iterator[Values]:
        """Yield, for each case, the values that the extractor reads from its box."""
        source = lenient(self._repaired_source())
        read = Extractor(source).read_listing(listing.step, listing.page)
        entries = read.entries if isinstance(read, ListingPage) else ()
        for case in cases:
            link = case.sample.box.link
            options = [entry.values for entry in entries if link in (None, entry.link)]
            yield max(options, key=lambda values: _agreement(values, case), default={})

    def _verify(self, start: int, cases: Sequence[Case], today: Sequence[Values]) -> None:
        """Verify the proposals from index `start` on, against a read with the edited config."""
        proposals = self.proposals[start:]
        del self.proposals[start:]
        for proposal in proposals:
            outcomes = [
                _reproduces(values.get(name), case.wanted[name])
                for case, values in zip(cases, today, strict=True)
                for name in proposal.names
                if is_filled(case.wanted.get(name))
            ]
            if outcomes and sum(outcomes) >= SHARE_IF_NAMED_ALIKE * len(outcomes):
                self._add(replace(proposal, reproduced=sum(outcomes), sampled=len(outcomes)))
            else:
                reason = "the evidence is weak: the best selector fails on the sampled pages"
                self._add(Unresolved(proposal.where, f"{reason}. Set it by hand"))


def _reads_pages(source: Source) -> bool:
    follows_links = not source.listing or source.listing.follow_links
    return bool(source.page_names) and follows_links and not boxes_are_records(source)


def _all_as_stored(source: Source, cases: Sequence[Case]) -> bool:
    """Return whether no value is lost and no field differs on most of the pages."""
    for rule in (each for each in source.fields if each.retrieve != "stage"):
        check = check_field(rule, cases)
        if check.lost or (2 * len(check.different) > check.total and not rule.volatile):
            return False
        is_ambiguous = any(len(matched_elements(rule, c.sample)) > 1 for c in check.different)
        if is_ambiguous and not rule.multiple:
            return False
    batch = source.batch_fields
    return batch is None or all(has_stored_rows(batch, case) for case in cases)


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
    """Compare with a stored value. For a table, most rows suffice, since any may have changed."""
    if isinstance(value, dict) and isinstance(wanted, dict):
        return 2 * sum(value.get(label) == cell for label, cell in wanted.items()) > len(wanted)
    return is_same(value, wanted)
