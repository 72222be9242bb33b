"""Repairs a JSON listing whose keys were renamed or moved: its items, links and paging."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import words
from bylgja.authoring.analysis.jsonpaths import json_paths
from bylgja.authoring.analysis.values import Sample, read
from bylgja.authoring.inputs import PageError, SiteClient, StoredRecords, scope_of
from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.outcomes import (
    SHARE,
    Proposal,
    Unresolved,
    paging_proposal,
    within_keys,
)
from bylgja.authoring.repair.sampling import RecordMatcher, item_scopes, json_items
from bylgja.authoring.repair.structured import content_of, relocated
from bylgja.config.jsonedit import Edit
from bylgja.config.source import Listing, Source, Within
from bylgja.extract.document import Scope
from bylgja.extract.errors import RuleError
from bylgja.extract.extractor import Extractor
from bylgja.extract.jsondata import JsonPath, as_text
from bylgja.extract.links import link_text
from bylgja.extract.listing.boxes import JsonBoxes
from bylgja.extract.wordset import word_set
from bylgja.model.extraction import ListingPage, Step
from bylgja.model.fetching import Page
from bylgja.model.records import Record, Value, is_filled

_KEYS = ("items_path", "link_path", "link_template")
_ONWARD_WORDS = word_set("next cursor after continuation continue token")
_BACKWARD_WORDS = word_set("prev previous before start first has")
_OTHER_LINK_WORDS = word_set("self current last")
_TOTAL_WORDS = word_set("total count hit found")
_MOST_TRIED = 3


def repair_listing_within(
    source: Source, page: Page, stored: StoredRecords
) -> Proposal | Unresolved | None:
    """Lead `listing.within` to the part of the page that now holds the stored records."""
    old, scope = source.listing or Listing(), scope_of(page, source)
    if not (old.within and scope) or item_scopes(source, page):
        return None
    content = page.body.decode(errors="replace")
    known = (text for by_text in RecordMatcher(source, stored).by_text for text in by_text)
    shown = list(islice((text for text in known if len(text) > 3 and text in content), 20))

    def count(steps: tuple[Within, ...]) -> int:
        pieces = item_scopes(replace(source, listing=replace(old, within=steps)), page)
        return sum(any(text in content_of(piece) for piece in pieces) for text in shown)

    best = max(relocated(old.within, scope, shown), key=count, default=None)
    if best is None or count(best) < SHARE * len(shown):
        step = old.within[0]
        return Unresolved(
            "listing.within", f"it finds no {step.format} {step.place}. Set it by hand"
        )
    before, after = ({"within": within_keys(steps)} for steps in (old.within, best))
    edits = (Edit(("listing",), after),)
    return Proposal("listing.within", before, after, edits, (), count(best), len(shown))


def repair_json_items(
    source: Source, scopes: Sequence[Scope], stored: StoredRecords
) -> Proposal | Unresolved | None:
    """Repair `items_path`, `link_path` and `link_template`. Return None if they work."""
    old, matcher = source.listing or Listing(), RecordMatcher(source, stored)

    def known(listing: Listing) -> int:
        return len(_records(listing, scopes, matcher))

    def merit(listing: Listing) -> tuple[int, int]:
        boxes = [box for scope in scopes for box in json_items(_unlinked(listing), scope)][:3]
        rules = (*listing.fields, *source.fields)
        working = sum(is_filled(read(rule, Sample(box))) for rule in rules for box in boxes)
        return known(listing), working

    paths = (p for scope in scopes for p, v in _with_root(scope.data) if _holds_items(v))
    options = [old, *(replace(old, items_path=path) for path in dict.fromkeys(paths))]
    new = max(options, key=merit)
    if not known(new):
        if any(json_items(old, scope) for scope in scopes):
            return None  # All of its items may be new.
        return Unresolved("listing", "the reply has none of the stored records. Check its URL")
    if 2 * known(old) > known(new):
        new = old
    elif "[?" in (old.items_path or ""):
        reason = "the filter in `items_path` no longer finds the stored records. Set it by hand"
        return Unresolved("listing", reason)
    if old.has_links and not _has_stored_links(new, scopes, stored, known(new)):
        linked = (e for e in _link_options(new, scopes, matcher) if _is_valid(e))
        found = next((e for e in linked if _has_stored_links(e, scopes, stored, known(new))), None)
        if found is None:
            return Unresolved(
                "listing", "no key of its items gives the stored URLs. Set it by hand"
            )
        new = found
    changed = {key: getattr(new, key) for key in _KEYS if getattr(new, key) != getattr(old, key)}
    before = {key: getattr(old, key) for key in changed if getattr(old, key)}
    after = {key: value for key, value in changed.items() if value}
    total = max(known(new), sum(len(json_items(new, scope)) for scope in scopes))
    edits = (Edit(("listing",), changed),)
    return Proposal("listing", before, after, edits, (), known(new), total) if changed else None


def repair_json_paging(
    source: Source, step: Step, page: Page, stored: StoredRecords, client: SiteClient
) -> Iterator[Proposal | Unresolved]:
    """Repair `next_path` or `cursor_path`, and `total_path`."""
    rules, listing = source.origins[step.origin].pagination, source.listing or Listing()
    scopes, matcher = item_scopes(source, page), RecordMatcher(source, stored)
    here = _records(listing, scopes, matcher)
    outside = [(p, v) for scope in scopes for p, v in json_paths(scope.data) if "[" not in p]

    def is_lost(path: str | None) -> bool:
        return bool(path) and all(JsonPath(path or "").search(s.data) is None for s in scopes)

    key = "next_path" if rules.next_path else "cursor_path"
    where = f"sources[{step.origin}].pagination"
    if is_lost(getattr(rules, key)) and 0 < len(here) < len(stored.records):
        for path in islice(_onward_paths(outside), _MOST_TRIED):
            second = _next_page(source, step, page, client, {key: path})
            there = _records(listing, item_scopes(source, second), matcher) if second else {}
            if there.keys() - here.keys():
                yield paging_proposal(source, step, key, path, len(there), len(there))
                break
        else:
            if len(source.origins) == 1 and 1.5 * len(here) < len(stored.records):
                reason = "no key of the reply leads to the other stored records. Set it by hand"
                yield Unresolved(f"{where}.{key}", reason)
    if is_lost(rules.total_path) and not listing.within:
        count = len(stored.records)
        totals = [
            path
            for path, value in outside
            if words(path) & _TOTAL_WORDS and "page" not in words(path.rpartition(".")[2])
            if isinstance(value, int) and abs(value - count) <= count / 4
        ]
        if totals:
            yield paging_proposal(source, step, "total_path", totals[0], 1, 1)
        else:
            reason = "no key of the reply is near the number of stored records. Set it by hand"
            yield Unresolved(f"{where}.total_path", reason)


def _with_root(data: Value) -> Iterator[tuple[str, Value]]:
    yield "@", data
    yield from json_paths(data)


def _holds_items(value: Value) -> bool:
    items = list(value.values()) if isinstance(value, dict) else value
    return isinstance(items, list) and bool(items) and all(isinstance(e, dict) for e in items)


def _unlinked(listing: Listing) -> Listing:
    return replace(listing, link_path=None, link_template=None)


def _records(
    listing: Listing, scopes: Sequence[Scope], matcher: RecordMatcher
) -> dict[str, tuple[Record, Scope]]:
    """Return the stored records among the items, by key, each with its item."""
    items = (box.scope for scope in scopes for box in json_items(_unlinked(listing), scope))
    return {record.key: (record, item) for item in items if (record := matcher.in_data(item))}


def _has_stored_links(
    listing: Listing, scopes: Sequence[Scope], stored: StoredRecords, known: int
) -> bool:
    links = {box.link for scope in scopes for box in json_items(listing, scope) if box.link}
    return sum(map(stored.has, links)) >= SHARE * known


def _link_options(
    listing: Listing, scopes: Sequence[Scope], matcher: RecordMatcher
) -> Iterator[Listing]:
    record, item = next(iter(_records(listing, scopes, matcher).values()))
    parts = [(p, text) for p, v in json_paths(item.data) if (text := link_text(v))]
    bare, template = _unlinked(listing), listing.link_template or ""
    for path, _ in parts:
        for name in re.findall(r"\{[^{}]+\}", template):
            yield replace(listing, link_template=template.replace(name, f"{{{path}}}"))
    yield from (replace(bare, link_path=path) for path, _ in parts)
    url = urlsplit(record.url)
    start = f"{url.scheme}://{url.netloc}"
    rest, is_same_host = record.url.removeprefix(start), item.document.url.startswith(f"{start}/")
    for path, text in parts:
        before, found, after = rest.rpartition(text)
        if found:
            host = "" if is_same_host and not listing.link_prefix else start
            yield replace(bare, link_template=f"{host}{before}{{{path}}}{after}")


def _is_valid(listing: Listing) -> bool:
    with suppress(RuleError):
        return bool(JsonBoxes(listing))
    return False


def _onward_paths(outside: Sequence[tuple[str, Value]]) -> list[str]:
    """Return the keys named like a next page or a cursor, and then any others that hold a URL."""
    said = {path: words(path) for path, value in outside if link_text(value)}
    named = [path for path in said if said[path] & _ONWARD_WORDS]
    links = [path for path, value in outside if as_text(value).startswith(("http", "/", "?"))]
    links = [path for path in links if not words(path) & _OTHER_LINK_WORDS]
    ranked = dict.fromkeys([*sorted(named, key=lambda path: "next" not in said[path]), *links])
    return [path for path in ranked if not words(path) & _BACKWARD_WORDS]


def _next_page(
    source: Source, step: Step, page: Page, client: SiteClient, keys: dict[str, str]
) -> Page | None:
    """Fetch the page that a crawl would ask for next, if its paging had these keys."""
    origins = list(source.origins)
    origin = origins[step.origin]
    origins[step.origin] = replace(origin, pagination=replace(origin.pagination, **keys))  # type: ignore[arg-type]
    listed = Extractor(lenient(replace(source, origins=tuple(origins)))).read_listing(step, page)
    if not (isinstance(listed, ListingPage) and listed.next):
        return None
    second = client.get(listed.next.request)
    return None if isinstance(second, PageError) else second
