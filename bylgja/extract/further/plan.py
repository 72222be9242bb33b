"""Divides a config's fields into those of the main page and those that wait for further pages.

The main page is the record's detail page or, if it has none, its box in the listing.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from graphlib import CycleError, TopologicalSorter

from bylgja.config.source import Field, FurtherPage, Source
from bylgja.config.source.further import fields_used_by
from bylgja.extract.document import Scope
from bylgja.extract.errors import RuleError
from bylgja.extract.fields.fieldset import RAW, RAW_LANGUAGE, FieldSet, Stage, is_computed
from bylgja.extract.jsondata import JsonPath
from bylgja.extract.links import Links, link_text
from bylgja.extract.selectors import CssSelector
from bylgja.model.extraction import Reading
from bylgja.model.records import Values


@dataclass(frozen=True, slots=True)
class FurtherPlan:
    main: Source  # without the fields that wait for a further page
    steps: tuple[FurtherPage | Field, ...] = ()  # each after those that it needs
    late_names: frozenset[str] = frozenset()  # the names of the fields among the steps
    inputs: frozenset[str] = frozenset()  # the values of the main page that the steps need


def further_plan(source: Source) -> FurtherPlan:
    """Raises RuleError if pages and fields need each other in a circle."""
    main = source
    if source.transform:  # Where a value stood on the page is no evidence for what is made of it.
        main = replace(main, health=replace(main.health, check_values=False))
    if not source.pages:
        return FurtherPlan(main)
    in_box = _waiting(source.listing.fields if source.listing else (), ())
    on_page = _waiting(source.fields, in_box)
    main = replace(main, fields=_as_read(source.fields, on_page))
    if listing := source.listing:
        main = replace(main, listing=replace(listing, fields=_as_read(listing.fields, in_box)))
    late = in_box | on_page
    steps: dict[str, FurtherPage | Field] = {f"field {name}": each for name, each in late.items()}
    steps |= {f"page {page.name}": page for page in source.pages}
    needs = {label: needs_of(step, source) for label, step in steps.items()}
    graph = {
        label: [f"field {name}" for name in sorted(needs[label] & late.keys())] for label in steps
    }
    for name, field in late.items():
        graph[f"field {name}"] += [f"page {field.page}"] if f"page {field.page}" in steps else []
    try:
        ordered = tuple(steps[label] for label in TopologicalSorter(graph).static_order())
    except CycleError as error:
        circle = " -> ".join(reversed(error.args[1]))
        raise RuleError(f"These need each other in a circle: {circle}.") from None
    inputs = frozenset[str]().union(*needs.values()).difference(late)
    return FurtherPlan(main, ordered, frozenset(late), inputs)


def as_stored_on_main_page(source: Source) -> Source:
    """Return the source with only the fields that store a value which the main page shows."""

    def shown(fields: Sequence[Field]) -> tuple[Field, ...]:
        return tuple(f for f in fields if not (f.has_download or f.name.startswith(RAW)))

    main = further_plan(source).main
    listing = main.listing and replace(main.listing, fields=shown(main.listing.fields))
    return replace(source, fields=shown(main.fields), listing=listing)


def needs_of(step: FurtherPage | Field, source: Source) -> frozenset[str]:
    """Return the names of the values that a page's request or a field's expressions use."""
    if isinstance(step, Field):
        return _inputs_of(step).union([RAW + step.name] if _is_read_first(step) else [])
    return frozenset(fields_used_by(step, source)).union([] if step.url else [link_name(step)])


def link_name(page: FurtherPage) -> str:
    """Return the name of the temporary value that holds the link to a further page."""
    return f"_pages.{page.name}"


def _is_read_first(late: Field) -> bool:
    """Return whether a field that waits for a further page takes its value from the main page."""
    return not late.page and Stage(late).reads_page


def _as_read(fields: Sequence[Field], late: Collection[str]) -> tuple[Field, ...]:
    """Return the fields that are read on the main page."""
    return tuple(
        replace(each, name=RAW + each.name, required=False, default=None)
        if each.name in late
        else each
        for each in fields
        if each.name not in late or _is_read_first(each)
    )


def _inputs_of(field: Field) -> frozenset[str]:
    return Stage(field).needs - {field.name} if is_computed(field) else frozenset()


def _waiting(fields: Sequence[Field], late: Collection[str]) -> dict[str, Field]:
    """Return the fields that are read on a further page, or computed from one that is."""
    needs = {each.name: _inputs_of(each) for each in fields}
    found: dict[str, Field] = {}
    while more := {
        each.name: each
        for each in fields
        if each.name not in found and (each.page or needs[each.name] & {*found, *late})
    }:
        found |= more
    return found


class MainFields(FieldSet):
    """The top-level fields of the main page, and its links to further pages. Raises RuleError."""

    def __init__(self, main: Source, defaults: Values) -> None:
        super().__init__(main.fields, defaults, main.batch_fields, main.health.check_values)
        self._links: dict[str, CssSelector | JsonPath] = {}
        for page in main.pages:
            if page.link_selector:
                self._links[link_name(page)] = CssSelector(page.link_selector)
            elif page.link_path:
                self._links[link_name(page)] = JsonPath(page.link_path)
        self.extra_names = (*self._links, *([RAW_LANGUAGE] if self.has_raw else []))
        self.is_empty &= not self._links
        self.reads_page |= bool(self._links)

    def read(self, scope: Scope) -> tuple[Reading, bool]:
        reading, has_match = super().read(scope)
        if not self._links:
            return reading, has_match
        found = {name: _link(rule, scope) for name, rule in self._links.items()}
        has_match = has_match or any(found.values())
        return replace(reading, values={**reading.values, **found}), has_match


def _link(rule: CssSelector | JsonPath, scope: Scope) -> str | None:
    links = Links(scope.document)
    if isinstance(rule, JsonPath):
        return links.to_page(link_text(rule.search(scope.data)))
    return next((url for url, _ in links.found_by(rule, scope)), None)
