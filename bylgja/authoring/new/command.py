"""The `new` command: builds a config from a URL, checks it with a preview, and writes it."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches
from itertools import chain, islice
from pathlib import Path

from bylgja.authoring.analysis.candidates import Sample, texts
from bylgja.authoring.analysis.listings import (
    Numbering,
    find_boxes,
    next_links,
    next_selector,
    numberings,
)
from bylgja.authoring.configtext import ConfigText, location_keys, validated_source
from bylgja.authoring.inputs import (
    BLOCKED,
    SCRIPT_BUILT,
    PageError,
    SiteClient,
    find_obstacle,
    open_client,
    scope_of,
)
from bylgja.authoring.new.listing import (
    FIRST_ITEMS,
    ConfigDraft,
    Examples,
    draft_listing,
    draft_pages,
    layouts,
)
from bylgja.authoring.preview.command import descend, preview_live
from bylgja.authoring.preview.pages import Preview, Previewer
from bylgja.config.catalog import config_file, name_fault
from bylgja.config.jsonedit import tidy_json
from bylgja.config.source import Field, Listing, Source
from bylgja.config.variables import fill_variables
from bylgja.config.workspace import Workspace
from bylgja.extract.document import Scope
from bylgja.extract.extractor import Extractor
from bylgja.extract.listing.boxes import Box
from bylgja.model.errors import BylgjaError, ConfigError, UsageError
from bylgja.model.records import Value
from bylgja.model.text import shorten
from bylgja.model.urls import without_fragment
from bylgja.system.files import replacing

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
_GUESSES_TRIED = 2


@dataclass(frozen=True, slots=True)
class NewConfig:
    file: Path
    text: str
    preview: Preview


def new(
    workspace: Workspace,
    name: str,
    url: str,
    examples: Sequence[str] = (),
    with_browser: bool = False,
) -> NewConfig:
    """Write a config. Each example is FIELD=VALUE. On BylgjaError, nothing has been written."""
    name, url = name.removesuffix(".json"), url.strip()
    if fault := name_fault(name):
        raise UsageError(fault.replace("Rename the file", "Choose another name"))
    file = config_file(workspace, name)
    if os.path.lexists(file):
        raise _exists(file)
    wanted = _parse_examples(examples)
    head = _without_blanks({"name": name, "render_mode": "playwright" if with_browser else None})
    start = _start(workspace, file, head, url)
    with open_client(workspace, start) as client:
        document = {**head, **ConfigBuilder(start, url, wanted, client).run()}
        config = ConfigText(file, tidy_json(document) + "\n")
        preview = preview_live(validated_source(workspace, config), client)
    if not preview.is_working:
        raise BylgjaError(
            f"The config that was generated for {url} gives no record, so it is not written. "
            "Name a value of the first item with --example FIELD=VALUE."
        )
    if "listing" not in document and len(preview.records) == 1:
        preview = replace(preview, notes=(*preview.notes, _ONE_RECORD))
    try:
        with replacing(file, is_new=True) as written:
            written.write(config.encoded())
    except FileExistsError:
        raise _exists(file) from None
    return NewConfig(file, config.text, preview)


def expanded_url(workspace: Workspace, url: str) -> str:
    """Return the URL with its variables filled in. Unset ones are left for `new` to report."""
    filled = fill_variables({"sources": [{"url": url}]}, workspace.variables)
    return str(filled.document["sources"][0]["url"])


def _parse_examples(examples: Sequence[str]) -> dict[str, list[str]]:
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
    """Return a source that has the start URL and no fields."""
    origin = {"url_template" if "{n}" in url else "url": url}
    text = tidy_json({**head, "sources": [origin], "fields": {"title": {"selector": "title"}}})
    try:
        return replace(validated_source(workspace, ConfigText(file, text)), fields=())
    except ConfigError as error:
        raise UsageError(f"URL: {error.problems[0].message}") from None


def _exists(file: Path) -> UsageError:
    return UsageError(f"{file} exists, and is left alone. Choose another name, or move it away.")


class ConfigBuilder:
    """Builds a config for `url`, as the user typed it. `source` starts at that URL."""

    def __init__(self, source: Source, url: str, examples: Examples, client: SiteClient) -> None:
        self._source = source
        self._url = url
        self._examples = examples
        self._client = client
        self._is_public = False
        self._errors: list[PageError] = []

    def run(self) -> dict[str, Value]:
        """Return the config keys that say what to crawl. Raise BylgjaError with advice."""
        page = self._client.get(Extractor(self._source).first_steps()[0].request)
        if isinstance(page, PageError):
            raise BylgjaError(f"The listing cannot be fetched. {page}")
        self._is_public = page.is_public
        scope = scope_of(page, self._source)
        if scope is None or scope.element is None:
            why = _IS_JSON if scope else "the page cannot be parsed. Check that it is a listing"
            raise BylgjaError(str(PageError(self._url, why)))
        if scope.document.format == "xml":
            return self._from_feed(scope)
        obstacle = find_obstacle(page, scope)
        failed: list[ConfigDraft] = []
        for draft in self._drafts(scope, obstacle):
            if draft.is_whole:
                return _document(self._origins(scope, draft.listing), draft)
            failed.append(draft)
        raise self._failure(failed, obstacle)

    def _drafts(self, scope: Scope, obstacle: str | None) -> Iterator[ConfigDraft]:
        examples = [values[0] for values in self._examples.values()]
        if obstacle and not examples:
            return  # its few links are not the listing
        has_list = False
        for layout in layouts(scope, examples):
            has_list = True
            yield draft_listing(layout, scope, self._examples, self._detail_page)
        # Last, the page may itself be the record.
        if self._examples or not has_list:
            draft = draft_pages([Sample(Box(scope))], self._examples)
            if self._examples or len(draft.fields) > 1:
                yield draft

    def _origins(self, scope: Scope, listing: Listing | None) -> list[Value]:
        """Return the config's `sources`, with pagination if a second page shows new items."""
        url = self._url
        if listing is None:
            return [{"url": url}]
        if "{n}" in url:
            return [{"url_template": url}]
        first = _items(listing, scope)

        def with_new_items(other: str) -> Scope | None:
            second = None if other in first else self._client.listing_scope(other, self._is_public)
            found = _items(listing, second)
            return second if 2 * len(found - first) > len(found) else None

        for target, links in islice(next_links(scope).items(), _GUESSES_TRIED):
            second = with_new_items(target)
            if second and (css := next_selector(links, scope, second)):
                return [{"url": url, "pagination": {"next_selector": css}}]
        for numbering in islice(dict.fromkeys(numberings(scope, len(first))), _GUESSES_TRIED):
            if with_new_items(numbering.url(1)) or with_new_items(numbering.url(2)):
                if _items(listing, self._client.listing_scope(numbering.url(0), self._is_public)):
                    return [_numbered_origin(numbering, 0)]
                # Many sites have a page-2.html, but no page-1.html.
                return [{"url": url}, _numbered_origin(numbering, 1)]
        return [{"url": url}]

    def _from_feed(self, scope: Scope) -> dict[str, Value]:
        assert scope.element is not None
        origin = self._source.origins[0]
        is_sitemap = scope.element.tag in ("urlset", "sitemapindex")
        origin = replace(origin, kind="sitemap" if is_sitemap else "feed")
        previewer = Previewer(
            replace(self._source, origins=(origin,), fields=(Field("title", ("h1",)),))
        )
        _, listed = descend(previewer, self._client, previewer.extractor.first_steps()[0])
        links = [each.entry.link for each in listed[:FIRST_ITEMS] if each.entry.link]
        scopes = filter(None, map(self._detail_page, links))
        draft = draft_pages([Sample(Box(each)) for each in scopes], self._examples)
        if not (links and draft.is_whole):
            raise self._failure([draft], None)
        return _document([{origin.kind: self._url}], draft)

    def _detail_page(self, url: str) -> Scope | None:
        if any(each.is_fatal for each in self._errors):
            return None
        page = self._client.detail(url, self._is_public)
        if isinstance(page, PageError):
            self._errors.append(page)
            return None
        scope = scope_of(page, self._source)
        if obstacle := find_obstacle(page, scope):
            self._errors.append(PageError(self._source.secrets.mask_url(url), obstacle))
        return None if obstacle == BLOCKED else scope

    def _failure(self, drafts: list[ConfigDraft], obstacle: str | None) -> BylgjaError:
        if obstacle:
            return BylgjaError(_error_text(PageError(self._url, obstacle)))
        reasons = ["No list of items with fields was found on the page."]
        advice = (
            "Give a listing's URL, and name a value of its first item with --example FIELD=VALUE."
        )
        if self._examples and drafts:
            nearest = min(drafts, key=lambda draft: len(draft.missing))
            reasons = [self._not_found(name, drafts) for name in nearest.missing]
            advice = (
                f"Copy each value whole, as the listing or one of its first {FIRST_ITEMS} items "
                "shows it. If a script adds it to the page, add --browser."
            )
            if not any(draft.listing for draft in drafts):
                reasons.append("Only this page was searched: it has no list of two or more items.")
        if self._errors:
            reasons.append(
                f"Some detail pages could not be used, such as {_error_text(self._errors[0])}"
            )
        return BylgjaError("\n".join((*reasons, advice)))

    def _not_found(self, name: str, drafts: list[ConfigDraft]) -> str:
        example = self._examples[name][0]
        samples = chain.from_iterable(draft.searched for draft in drafts)
        shown = {t for each in samples for t in texts(each.scope).values() if len(t) < 300}
        near = get_close_matches(example[:300], sorted(shown - {example}), n=1)
        hint = f" The nearest text is {shorten(near[0], 100)!r}." if near else ""
        return f"The example {name}={shorten(example, 100)!r} is not on the first items.{hint}"


def _error_text(error: PageError) -> str:
    """Describe the error. There is no config to edit yet, so the advice names --browser."""
    return str(replace(error, message=_USE_BROWSER) if error.message == SCRIPT_BUILT else error)


def _document(origins: list[Value], draft: ConfigDraft) -> dict[str, Value]:
    document: dict[str, Value] = {"sources": origins}
    fields = draft.fields
    if listing := draft.listing:
        keys: dict[str, Value] = {"item_selector": listing.item_selector}
        if listing.link_selector:
            keys |= {"link_selector": listing.link_selector, "fields": _fields(listing.fields)}
        else:
            fields = listing.fields
        document["listing"] = _without_blanks(keys)
    return _without_blanks({**document, "fields": _fields(fields), "key": list(draft.key)})


def _fields(fields: tuple[Field, ...]) -> dict[str, Value]:
    options = ("multiple", "type", "decimal_separator", "date_order")
    return {
        rule.name: _without_blanks(
            {**location_keys(rule), **{k: getattr(rule, k) for k in options}}
        )
        for rule in fields
    }


def _without_blanks(keys: dict[str, Value]) -> dict[str, Value]:
    return {key: value for key, value in keys.items() if value}


def _numbered_origin(numbering: Numbering, pages_before: int) -> Value:
    numbers = {"start": numbering.start + pages_before * numbering.step, "step": numbering.step}
    pagination: dict[str, Value] = {key: value for key, value in numbers.items() if value != 1}
    return _without_blanks({"url_template": numbering.template, "pagination": pagination})


def _items(listing: Listing, scope: Scope | None) -> set[str]:
    if scope is None or scope.element is None:
        return set()
    return {without_fragment(box.link or "") or box.summary() for box in find_boxes(listing, scope)}
