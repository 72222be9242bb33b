"""Goes through a config from its listing to its detail pages, and repairs each part in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from bylgja.authoring.configtext import ConfigText
from bylgja.authoring.inputs import (
    BLOCKED,
    SCRIPT_BUILT,
    PageError,
    SiteClient,
    StoredRecords,
    find_obstacle,
)
from bylgja.authoring.preview.pages import Previewer, lenient
from bylgja.authoring.repair import moves
from bylgja.authoring.repair.api import repair_json_items, repair_json_paging, repair_listing_within
from bylgja.authoring.repair.choice import SampleChoice, most_informative
from bylgja.authoring.repair.designs import seek_new_design, with_designs
from bylgja.authoring.repair.evidence import NOWHERE
from bylgja.authoring.repair.examiner import FieldExaminer
from bylgja.authoring.repair.fields import mend_elsewhere
from bylgja.authoring.repair.files import has_unlisted_rows, listing_page, with_rows_listed
from bylgja.authoring.repair.items import listing_for, listing_proposal, repair_items
from bylgja.authoring.repair.outcomes import Proposal, Unresolved
from bylgja.authoring.repair.paging import repair_next, repair_total
from bylgja.authoring.repair.sampling import (
    MOST_PAGES,
    Case,
    PageSampler,
    box_cases,
    item_scopes,
    obstacle_on,
    past_cases,
    with_temporary_values,
)
from bylgja.authoring.repair.shown import shown_items
from bylgja.authoring.repair.tables import has_stored_rows, repair_batch
from bylgja.authoring.repair.verifying import verified
from bylgja.config.keypath import KeyPath
from bylgja.config.source import Field, Listing, Source
from bylgja.config.workspace import Workspace
from bylgja.extract.document import Scope
from bylgja.extract.extractor import Extractor
from bylgja.extract.further.plan import as_stored_on_main_page
from bylgja.model.errors import BylgjaError
from bylgja.model.extraction import ListingPage, Step
from bylgja.model.fetching import Page
from bylgja.model.runs import Run
from bylgja.store.pages import Pages

_FIRST_LOOK_PAGES = 4
_ON_OWN_PAGES = (
    "its stored values are no longer in the listing. If the items' own pages show them, give the "
    "listing a `link_selector` and read the field there"
)


@dataclass(frozen=True, slots=True)
class _Listing:
    step: Step
    page: Page


class Repairer:
    def __init__(
        self,
        workspace: Workspace,
        config: ConfigText,
        stored: StoredRecords,
        client: SiteClient,
        last_run: Run | None,
        choice: SampleChoice,
    ) -> None:
        self._workspace = workspace
        self._config = config
        whole = config.source(workspace)
        self._has_rows = has_unlisted_rows(as_stored_on_main_page(whole), stored, client)
        self._source = source = self._as_searched(whole)
        self._further_names = [n for n in whole.field_names if n not in source.field_names]
        self._stored = stored
        self._client = client
        self._examiner = FieldExaminer(source, stored, last_run)
        self._choice = choice
        self._pages = Pages(workspace, source.name)
        self.past = past_cases(source, self._pages, stored)
        self._listings: list[_Listing] = []  # the first page, and the second once it is needed
        self._lost: dict[str, tuple[Field, bool]] = {}  # by place; whether it was read in a box
        self.proposals: list[Proposal] = []
        self.unresolved: list[Unresolved] = []
        self.notes = self._examiner.notes

    def run(self) -> None:
        """Check the listing, then the detail pages. Raise BylgjaError if no page is usable."""
        past_boxes, past_pages = self.past
        if listing := self._first_listing():
            self._listings = [listing]
            if self._repair_items(listing, past_boxes):
                self._repair_boxes(past_boxes)
        failed_urls = self._choice.failures.urls
        records = most_informative(self._source, self._stored, self._pages, failed_urls)
        if not _reads_pages(self._source):
            records = (case.record for case in self._box_cases() if case.sample.box.link)
        sampler = PageSampler(self._source, self._client, self._choice.ordered(records))
        if _reads_pages(self._source):
            self._repair_pages(sampler, past_pages)
        self._follow_moved_fields(sampler)
        self.unresolved += self._examiner.report_further(self._further_names)

    def repaired_config(self) -> ConfigText:
        return self._config.edited(edit for each in self.proposals for edit in each.edits)

    def repaired_source(self) -> Source:
        return self._as_searched(self.repaired_config().source(self._workspace))

    def _as_searched(self, whole: Source) -> Source:
        source = as_stored_on_main_page(whole)
        return with_rows_listed(source) if self._has_rows else source

    def _add(self, outcome: Proposal | Unresolved | None, obstacle: str | None = None) -> None:
        if isinstance(outcome, Proposal):
            self.proposals.append(outcome)
        elif outcome:
            self.unresolved.append(replace(outcome, reason=obstacle or outcome.reason))

    # The listing

    def _first_listing(self) -> _Listing | None:
        previewer = Previewer(self._source)
        if not (self._source.listing and self._source.origins):
            return None
        step = previewer.extractor.first_steps()[0]
        while True:
            page = listing_page(self._source, step, self._client)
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
        if view.problem and not (
            (rules.has_items and item_scopes(self._source, page)) or rules.within
        ):
            self._add(Unresolved("listing", f"{view.problem}. Set it by hand"))
            return None
        return _Listing(step, page)

    def _repair_items(self, listing: _Listing, past: Sequence[Case]) -> bool:
        """Repair what finds the items and the next page. Return whether the items are found."""
        step, page, stored = listing.step, listing.page, self._stored
        obstacle = obstacle_on(page, self._source, stored)
        self._add(repair_listing_within(self._source, page, stored), obstacle)
        source = self.repaired_source()
        rules, scopes = source.listing or Listing(), item_scopes(source, page)
        if not scopes:
            return False
        outcome = None
        if rules.item_selector or rules.link_selector:
            self._add(repair_next(source, step, page, stored, self._client))
            if len(shown_items(source, scopes[:1], stored)[0].records) < len(stored.records):
                self._add_second_listing()
            scopes = self._item_scopes(source)
            outcome = repair_items(source, scopes, stored, {case.record.key for case in past})
            self._add(outcome, obstacle)
            self._add(repair_total(self.repaired_source(), step, scopes, stored))
        elif rules.has_items and scopes[0].element is None:
            self._add(outcome := repair_json_items(source, scopes, stored), obstacle)
            source = self.repaired_source()
            for each in repair_json_paging(source, step, page, stored, self._client):
                self._add(each)
        return not isinstance(outcome, Unresolved)

    def _add_second_listing(self) -> None:
        """One page may lack a variation, such as a sale, and cannot tell a list from a sidebar."""
        if len(self._listings) == 1:
            first, source = self._listings[0], lenient(self.repaired_source())
            read = Extractor(source).read_listing(first.step, first.page)
            step = read.next if isinstance(read, ListingPage) else None
            if step and isinstance(page := listing_page(source, step, self._client), Page):
                self._listings.append(_Listing(step, page))

    def _item_scopes(self, source: Source) -> list[Scope]:
        return [scope for each in self._listings for scope in item_scopes(source, each.page)[:1]]

    def _box_cases(self, source: Source | None = None) -> list[Case]:
        source = source or self.repaired_source()
        cases = (c for e in self._listings for c in box_cases(source, e.step, e.page, self._stored))
        return [case for case in cases if case.record.key not in self._choice.withheld_keys]

    def _repair_boxes(self, past: Sequence[Case]) -> None:
        source, page = self._source, self._listings[0].page
        assert source.listing
        groups: dict[KeyPath, Sequence[Field]] = {("listing", "fields"): source.listing.fields}
        if not _reads_pages(source):
            groups["fields",] = source.fields
        rules = [rule for fields in groups.values() for rule in fields]
        cases = with_temporary_values(self._box_cases(), past, rules)
        if not self._examiner.are_as_stored(rules, cases):
            self._add_second_listing()
            cases = with_temporary_values(self._box_cases(), past, rules)
        start = len(self.proposals)
        obstacle = None if cases else obstacle_on(page, source, self._stored)
        cases = self._examiner.with_sales(rules, cases)
        for path, fields in groups.items():
            self._repair_group(fields, path, cases, past, obstacle)
        if not _reads_pages(source):
            self._repair_batch(cases, obstacle)
        self._verify(start, cases)

    # The detail pages

    def _repair_pages(self, sampler: PageSampler, past: Sequence[Case]) -> None:
        source = self._source
        sampler.fill(_FIRST_LOOK_PAGES)
        if not sampler.cases and sampler.errors:
            reason = f"No stored record's page can be read. {sampler.errors[-1]}"
            if not (self.proposals or self.unresolved):
                raise BylgjaError(reason)
            self._add(Unresolved("fields", reason.removesuffix(".")))
        if not (sampler.cases or sampler.errors):
            reason = "no detail page is stored yet. Crawl without --no-deep-crawl"
            self._add(Unresolved("fields", reason))
        cases = with_temporary_values(sampler.cases, past, source.fields)
        batch = source.batch_fields
        has_rows = batch is None or all(has_stored_rows(batch, case) for case in cases)
        if self.proposals or not (has_rows and self._examiner.are_as_stored(source.fields, cases)):
            sampler.fill(MOST_PAGES)
            seek_new_design(source, sampler, self._choice.failures)
            cases = with_temporary_values(sampler.cases, past, source.fields)
            cases = with_designs(source, cases, self._choice.failures)
        obstacles = {find_obstacle(case.page, case.sample.scope) for case in cases if case.page}
        obstacle = obstacles.pop() if len(obstacles) == 1 else None
        if obstacle == SCRIPT_BUILT and sampler.has_own_pages:
            obstacle = None
        start = len(self.proposals)
        cases = self._examiner.with_sales(source.fields, cases)
        self._repair_group(source.fields, ("fields",), cases, past, obstacle)
        self._repair_batch(cases, obstacle)
        self._verify(start, cases)

    # The fields, in boxes or on detail pages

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
            outcome = self._examiner.examine(rule, (*group, rule.name), cases, past)
            self._add(outcome, obstacle)
            is_lost = isinstance(outcome, Unresolved) and cases and obstacle != BLOCKED
            if outcome and is_lost and moves.may_have_left(rule, cases):
                self._lost[outcome.where] = rule, cases[0].page is None

    def _follow_moved_fields(self, sampler: PageSampler) -> None:
        """Look for each lost field in the other place: on the item's page, or in its box."""
        listing = self._source.listing
        for unresolved in [each for each in self.unresolved if each.where in self._lost]:
            rule, was_in_box = self._lost[unresolved.where]
            if not (listing and self._listings and moves.can_move(rule, self._source)):
                continue
            if rule.type in ("number", "integer") and unresolved.reason != NOWHERE:
                continue  # Its stored amounts are here as old ones, and may be stale elsewhere.
            if not (was_in_box or sampler.has_own_pages):
                continue  # Its value is in the listing too, but that does not mend these pages.
            start, place = len(self.proposals), self.unresolved.index(unresolved)
            if was_in_box and not listing.has_links:
                if unresolved.reason == NOWHERE and listing.item_selector:
                    self.unresolved[place] = replace(unresolved, reason=_ON_OWN_PAGES)
                continue
            cases = self._move_to_page(rule, sampler) if was_in_box else self._move_to_box(rule)
            if cases:
                del self.unresolved[place]
                self._verify(start, cases)

    def _move_to_page(self, rule: Field, sampler: PageSampler) -> Sequence[Case]:
        source = self.repaired_source()
        if source.batch_fields and not _reads_pages(source):
            return ()
        sampler.fill(_FIRST_LOOK_PAGES)
        if not moves.may_have_come(rule, sampler.cases):
            return ()
        sampler.fill(MOST_PAGES)
        if not (found := mend_elsewhere(rule, sampler.cases)):
            return ()
        self._add(
            moves.to_page(rule, found, self.repaired_config().document(), _reads_pages(source))
        )
        return sampler.cases

    def _move_to_box(self, rule: Field) -> Sequence[Case]:
        source = self.repaired_source()
        old = new = source.listing or Listing()
        pages = []
        if old.link_selector and not (old.item_selector or old.fields):
            scopes = self._item_scopes(source)
            pages = [page for page in shown_items(source, scopes, self._stored) if page.records]
            new = (listing_for(old, pages, with_boxes=True) if pages else None) or old
        cases = self._box_cases(replace(source, listing=new))
        if not (found := mend_elsewhere(rule, cases)):
            return ()
        move = moves.to_box(rule, found, self.repaired_config().document())
        if boxes := listing_proposal(old, new, pages) if new != old else None:
            move = replace(move, new={**boxes.new, **move.new}, edits=(*boxes.edits, *move.edits))
        self._add(move)
        return cases

    def _verify(self, start: int, cases: Sequence[Case]) -> None:
        """Verify the proposals from index `start` on, against a read with the edited config."""
        if proposals := self.proposals[start:]:
            listings = [(each.step, each.page) for each in self._listings]
            outcomes = list(verified(proposals, self.repaired_source(), listings, cases))
            del self.proposals[start:]
            for outcome in outcomes:
                self._add(outcome)


def _reads_pages(source: Source) -> bool:
    follows_links = not source.listing or source.listing.follow_links
    return bool(source.page_names) and follows_links and not source.boxes_are_records
