"""The `new` command: builds a config from a URL, checks it with a preview, and writes it."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path

from bylgja.authoring.analysis.listings import (
    Numbering,
    find_boxes,
    next_links,
    next_selector,
    numberings,
)
from bylgja.authoring.analysis.matches import Sample, texts
from bylgja.authoring.client import (
    BLOCKED,
    SCRIPT_BUILT,
    Miss,
    Visitor,
    obstacle,
    scope_of,
    site_visitor,
)
from bylgja.authoring.configtext import ConfigText, checked_text, place_keys
from bylgja.authoring.jsontext import tidy_json
from bylgja.authoring.new.listing import (
    FIRST_ITEMS,
    Examples,
    Plan,
    layouts,
    plan_listing,
    plan_pages,
)
from bylgja.authoring.preview.command import descend, preview_live
from bylgja.authoring.preview.pages import Preview, Viewer
from bylgja.config.catalog import config_file, name_fault
from bylgja.config.source import Field, Listing, Source
from bylgja.config.workspace import Workspace
from bylgja.extract.document import Scope
from bylgja.extract.extractor import Extractor
from bylgja.extract.listing.boxes import Box
from bylgja.model.errors import BylgjaError, ConfigError, UsageError
from bylgja.model.fetching import Page
from bylgja.model.records import Value
from bylgja.model.text import shorten
from bylgja.model.urls import without_fragment
from bylgja.system.files import open_shared

_LONGEST_EXAMPLE = 5000
_ONE_RECORD = (
    "No list of items was found, so this config gives one record. If the page is a list, set "
    "listing.item_selector by hand, and try it with `bylgja preview`."
)

_USE_BROWSER = "a script builds this page. Run the command again with --browser"
_IS_JSON = (
    "it answers with JSON, which has no selectors to find. Write the config by hand, with "
    "`items_path` and a `path` for each field, and try it with `bylgja preview`"
)
_LISTING_KEYS = ("item_selector", "link_selector")

_GUESSES_TRIED = 2


@dataclass(frozen=True, slots=True)
class Written:
    file: Path
    text: str
    preview: Preview


def new(
    workspace: Workspace,
    name: str,
    url: str,
    examples: Sequence[str] = (),
    with_browser: bool = False,
) -> Written:
    """`examples` read FIELD=VALUE. Raises BylgjaError, and then has written nothing."""
    name, url = name.removesuffix(".json"), url.strip()
    if fault := name_fault(name):
        raise UsageError(fault.replace("Rename the file", "Choose another name"))
    file = config_file(workspace, name)
    if os.path.lexists(file):
        raise _exists(file)
    wanted = _parsed(examples)
    head: dict[str, Value] = {
        "name": name,
        **({"render_mode": "playwright"} if with_browser else {}),
    }
    start = _start(workspace, file, head, url)
    with site_visitor(workspace, start) as visitor:
        document = {**head, **Scaffolder(start, url, wanted, visitor).run()}
        config = ConfigText(file, tidy_json(document) + "\n")
        preview = preview_live(checked_text(workspace, config), visitor)
    if not preview.is_working:
        raise BylgjaError(
            f"The config that was worked out for {url} gives no record, so it is not written. "
            "Name a value of the first item with --example FIELD=VALUE."
        )
    if "listing" not in document and len(preview.records) == 1:
        preview = replace(preview, notes=(*preview.notes, _ONE_RECORD))
    _create(config)
    return Written(file, config.text, preview)


def _parsed(examples: Sequence[str]) -> dict[str, list[str]]:
    wanted: dict[str, list[str]] = {}
    for example in examples:
        name, _, value = (part.strip() for part in example.partition("="))
        if not (re.fullmatch(r"[^\W\d_][\w-]*", name) and value) or len(value) > _LONGEST_EXAMPLE:
            raise UsageError(
                f"--example {example[:80]!r} should be a field's name, '=' and a value of up to "
                f"{_LONGEST_EXAMPLE:,} characters, as in --example 'price=19.99'."
            )
        wanted.setdefault(name, []).append(value)
    return wanted


def _start(workspace: Workspace, file: Path, head: dict[str, Value], url: str) -> Source:
    """A source that only knows where it begins."""
    origin = {"url_template" if "{n}" in url else "url": url}
    text = tidy_json({**head, "sources": [origin], "fields": {"title": {"selector": "title"}}})
    try:
        return replace(checked_text(workspace, ConfigText(file, text)), fields=())
    except ConfigError as error:
        raise UsageError(f"URL: {error.problems[0].message}") from None


def _create(config: ConfigText) -> None:
    """Linking a finished file is the one way to appear whole and yet never to replace one."""
    draft = config.file.with_name(f".{config.file.name}.{os.urandom(4).hex()}.tmp")
    try:
        with os.fdopen(open_shared(draft, os.O_WRONLY), "wb") as file:
            file.write(config.encoded())
        config.file.hardlink_to(draft)
    except FileExistsError:
        raise _exists(config.file) from None
    finally:
        draft.unlink(missing_ok=True)


def _exists(file: Path) -> UsageError:
    return UsageError(f"{file} exists, and is left alone. Choose another name, or move it away.")


class Scaffolder:
    """`source` has the URL as its one origin; `url` is that as the user wrote it."""

    def __init__(self, source: Source, url: str, examples: Examples, visitor: Visitor) -> None:
        self._source = source
        self._url = url
        self._examples = examples
        self._visitor = visitor
        self._is_public = False
        self._troubles: list[Miss] = []

    def run(self) -> dict[str, Value]:
        """The keys that say what to crawl. Raises BylgjaError, which says what to do."""
        page = self._visitor.get(Extractor(self._source).first_steps()[0].request)
        if isinstance(page, Miss):
            raise BylgjaError(f"The listing cannot be fetched. {page}")
        self._is_public = page.is_public
        scope = scope_of(page, self._source)
        if scope is None or scope.element is None:
            why = _IS_JSON if scope else "the page cannot be parsed. Check that it is a listing"
            raise BylgjaError(str(Miss(self._url, why)))
        if scope.document.format == "xml":
            return self._from_feed(scope)
        blame = obstacle(page, scope)
        failed: list[Plan] = []
        for plan in self._plans(scope, blame):
            if plan.is_whole:
                origins: list[Value] = [{"url": self._url}]
                if plan.listing:
                    origins = find_origins(self._url, scope, plan.listing, self._listing_page)
                return _document(origins, plan)
            failed.append(plan)
        raise self._failure(failed, blame)

    def _plans(self, scope: Scope, blame: str | None) -> Iterator[Plan]:
        examples = [values[0] for values in self._examples.values()]
        if blame and not examples:
            return  # its few links are not the listing
        has_list = False
        for layout in layouts(scope, examples):
            has_list = True
            yield plan_listing(layout, scope, self._examples, self._detail_page)
        # Last, the page may itself be the record.
        if self._examples or not has_list:
            plan = plan_pages([Sample(Box(scope))], self._examples)
            if self._examples or len(plan.fields) > 1:
                yield plan

    def _from_feed(self, scope: Scope) -> dict[str, Value]:
        assert scope.element is not None
        origin = self._source.origins[0]
        is_sitemap = scope.element.tag in ("urlset", "sitemapindex")
        origin = replace(origin, kind="sitemap" if is_sitemap else "feed")
        viewer = Viewer(replace(self._source, origins=(origin,), fields=(Field("title", ("h1",)),)))
        _, listed = descend(viewer, self._visitor, viewer.extractor.first_steps()[0])
        links = [each.entry.link for each in listed[:FIRST_ITEMS] if each.entry.link]
        scopes = filter(None, map(self._detail_page, links))
        plan = plan_pages([Sample(Box(each)) for each in scopes], self._examples)
        if not (links and plan.is_whole):
            raise self._failure([plan], None)
        return _document([{origin.kind: self._url}], plan)

    def _detail_page(self, url: str) -> Scope | None:
        if any(each.is_hopeless for each in self._troubles):
            return None
        page = self._visitor.detail(url, self._is_public)
        scope = self._parsed(page)
        if isinstance(page, Page) and (blame := obstacle(page, scope)):
            self._troubles.append(Miss(self._source.secrets.mask_url(url), blame))
            return None if blame == BLOCKED else scope
        if isinstance(page, Miss):
            self._troubles.append(page)
        return scope

    def _listing_page(self, url: str) -> Scope | None:
        return self._parsed(self._visitor.listing(url, self._is_public))

    def _parsed(self, page: Page | Miss) -> Scope | None:
        return None if isinstance(page, Miss) else scope_of(page, self._source)

    def _failure(self, plans: list[Plan], blame: str | None) -> BylgjaError:
        if blame:
            return BylgjaError(_worded(Miss(self._url, blame)))
        reasons = ["No list of items with fields was found on the page."]
        advice = (
            "Give a listing's URL, and name a value of its first item with --example FIELD=VALUE."
        )
        if self._examples and plans:
            nearest = min(plans, key=lambda plan: len(plan.missing))
            reasons = [self._not_found(name, plans) for name in nearest.missing]
            advice = (
                f"Copy each value whole, as the listing or one of its first {FIRST_ITEMS} items "
                "shows it. If a script adds it to the page, add --browser."
            )
            if not any(plan.listing for plan in plans):
                reasons.append("Only this page was searched: it has no list of two or more items.")
        if self._troubles:
            reasons.append(
                f"Some items' pages were of no use, such as {_worded(self._troubles[0])}"
            )
        return BylgjaError("\n".join((*reasons, advice)))

    def _not_found(self, name: str, plans: list[Plan]) -> str:
        example = self._examples[name][0]
        samples = chain.from_iterable(plan.searched for plan in plans)
        shown = {t for each in samples for t in texts(each.scope).values() if len(t) < 300}
        near = get_close_matches(example[:300], sorted(shown - {example}), n=1)
        hint = f" The nearest text is {shorten(near[0], 100)!r}." if near else ""
        return f"The example {name}={shorten(example, 100)!r} is not on the first items.{hint}"


def _worded(miss: Miss) -> str:
    """There is no config yet in which to change anything."""
    return str(replace(miss, message=_USE_BROWSER) if miss.message == SCRIPT_BUILT else miss)


def _document(origins: list[Value], plan: Plan) -> dict[str, Value]:
    document: dict[str, Value] = {"sources": origins}
    fields = plan.fields
    if listing := plan.listing:
        keys: dict[str, Value] = {key: getattr(listing, key) for key in _LISTING_KEYS}
        if listing.link_selector:
            keys["fields"] = _fields(listing.fields)
        else:
            fields = listing.fields
        document["listing"] = _without_blanks(keys)
    return _without_blanks({**document, "fields": _fields(fields), "key": list(plan.key)})


def _fields(fields: tuple[Field, ...]) -> dict[str, Value]:
    options = ("multiple", "type", "decimal_separator", "date_order")
    return {
        rule.name: _without_blanks({**place_keys(rule), **{k: getattr(rule, k) for k in options}})
        for rule in fields
    }


def _without_blanks(keys: dict[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in keys.items() if value}


def find_origins(
    url: str, scope: Scope, listing: Listing, fetch: Callable[[str], Scope | None]
) -> list[Value]:
    """`url` is as the user wrote it, and `scope` is its page."""
    if "{n}" in url:
        return [{"url_template": url}]
    first = _items(listing, scope)

    def with_new_items(other: str) -> Scope | None:
        second = None if other in first else fetch(other)
        found = _items(listing, second) if second else set()
        return second if 2 * len(found - first) > len(found) else None

    for target, links in islice(next_links(scope).items(), _GUESSES_TRIED):
        second = with_new_items(target)
        if second and (css := next_selector(links, scope, second)):
            return [{"url": url, "pagination": {"next_selector": css}}]
    for numbering in islice(dict.fromkeys(numberings(scope, len(first))), _GUESSES_TRIED):
        if with_new_items(numbering.url(1)) or with_new_items(numbering.url(2)):
            start = fetch(numbering.url(0))
            if start and _items(listing, start):
                return [_counted(numbering, 0)]
            # Many sites have a page-2.html, but no page-1.html.
            return [{"url": url}, _counted(numbering, 1)]
    return [{"url": url}]


def _counted(numbering: Numbering, pages_before: int) -> Value:
    numbers = {"start": numbering.start + pages_before * numbering.step, "step": numbering.step}
    pagination: dict[str, Value] = {key: value for key, value in numbers.items() if value != 1}
    return {
        "url_template": numbering.template,
        **({"pagination": pagination} if pagination else {}),
    }


def _items(listing: Listing, scope: Scope) -> set[str]:
    if scope.element is None:
        return set()
    return {without_fragment(box.link or "") or box.summary() for box in find_boxes(listing, scope)}
