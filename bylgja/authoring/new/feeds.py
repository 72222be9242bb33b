"""Plans a config for XML: a sitemap, an RSS or Atom feed, or any list of alike elements."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from os.path import commonprefix
from urllib.parse import urlsplit

from bylgja.authoring.analysis.elements import children, elements_in, is_plain, slug
from bylgja.authoring.analysis.values import Sample, read
from bylgja.authoring.new.doubts import field_doubts
from bylgja.authoring.new.guesses import normalized, typed_guesses
from bylgja.authoring.new.listing import FIRST_ITEMS, ConfigDraft, draft_pages, key_of, spread
from bylgja.authoring.new.plans import (
    ConfigDoubt,
    Examples,
    Plan,
    SitePages,
    error_text,
    field_keys,
    without_blanks,
)
from bylgja.authoring.new.ranking import url_shape
from bylgja.authoring.preview.command import descend
from bylgja.authoring.preview.pages import Previewer
from bylgja.config.source import Field, Listing
from bylgja.extract.document import Scope
from bylgja.extract.listing.boxes import Box
from bylgja.model.records import Value, is_filled
from bylgja.model.urls import domain_of

_FEED_FIELDS = {
    "title": ("title",),
    "published": ("pubDate", "published", "date", "updated"),
    "author": ("author > name", "creator", "author"),
    "summary": ("description", "summary"),
}


def plan_xml(site: SitePages, scope: Scope, examples: Examples) -> Plan | ConfigDraft:
    """Return the plan, or else the draft that says which examples are missing."""
    assert scope.element is not None
    root = scope.element.tag
    if root not in ("urlset", "sitemapindex", "rss", "RDF", "feed"):
        return _from_elements(site, scope, examples)
    origin = site.source.origins[0]
    origin = replace(origin, kind="sitemap" if root in ("urlset", "sitemapindex") else "feed")
    previewer = Previewer(
        replace(site.source, origins=(origin,), fields=(Field("title", ("h1",)),))
    )
    _, listed = descend(previewer, site.client, previewer.extractor.first_steps()[0])
    links = [each.entry.link for each in listed if each.entry.link]
    boxes = [Sample(Box(each.box)) for each in listed[:20] if each.box and origin.kind == "feed"]
    own = _bound(_feed_fields(boxes), boxes, examples)
    rest = {name: values for name, values in examples.items() if name not in field_keys(own)}
    # A feed may link to other sites, whose pages have nothing in common.
    near = [url for url in links if domain_of(url) == domain_of(scope.document.url)]
    is_wanted = (rest or not examples) and (not own or 2 * len(near) > len(links))
    usual = _usual(near or links)
    chosen = [
        *(near[:FIRST_ITEMS] if examples else ()),
        *(usual[i] for i in spread(len(usual), [], 3, 3)),
    ]
    scopes = filter(None, map(site.detail, dict.fromkeys(chosen) if is_wanted else ()))
    samples = [Sample(Box(each)) for each in scopes if each.document.format == "html"]
    draft = draft_pages(samples, rest) if rest or not examples else ConfigDraft(None)
    if draft.missing or not (links and (own or draft.fields)):
        return draft
    fields = [each for each in draft.fields if each.name not in field_keys(own)]
    doubts = list(field_doubts(fields, samples))
    start: dict[str, Value] = {origin.kind: site.url}
    fitting = (e for e in samples if all(is_filled(read(rule, e)) for rule in fields))
    if examples and (shown := next(fitting, None)):
        usual = [url for url in links if url_shape(url) == url_shape(shown.scope.document.url)]
    is_mixed = len(usual) < 0.8 * len(links) or not set(usual).intersection(links[:3])
    if origin.kind == "sitemap" and usual and is_mixed:
        reason = f"The sitemap lists several kinds of page, and the fields fit such as {usual[0]}."
        advice = "Set `match` to leave out the others."
        if folder := _shared_folder(usual):
            start["match"] = re.escape(folder).replace("\\-", "-")
            advice = f"Only those under {folder} are read; edit `match` to change that."
        doubts.append(ConfigDoubt("items", f"{reason} {advice}"))
    if site.errors:
        doubts.append(
            ConfigDoubt("items", f"Some pages failed, such as {error_text(site.errors[0])}")
        )
    document: dict[str, Value] = {
        "sources": [start],
        "listing": without_blanks({"fields": field_keys(own)}),
        "fields": field_keys(fields),
    }
    return Plan(without_blanks(document), tuple(doubts))


def _usual(links: list[str]) -> list[str]:
    """Return the links of the commonest kind. A sitemap starts with the home page and the like."""
    shapes = Counter(map(url_shape, links)).most_common(1)
    return [url for url in links if url_shape(url) == shapes[0][0]]


def _shared_folder(urls: list[str]) -> str | None:
    """Return the folder that holds all the URLs, short of any year or other number."""
    start = commonprefix([urlsplit(url).path for url in urls])  # noqa: RUF071 (not file paths)
    folder = re.split(r"\d", start)[0].rpartition("/")[0]
    return f"{folder}/" if folder else None


def _feed_fields(boxes: Sequence[Sample]) -> list[Field]:
    fields = []
    for name, selectors in _FEED_FIELDS.items():
        rules = (
            Field(name, (css,), type="datetime" if name == "published" else None)
            for css in selectors
        )
        filled = (rule for rule in rules if any(is_filled(read(rule, box)) for box in boxes))
        fields += list(filled)[:1]
    return fields


def _bound(fields: list[Field], boxes: Sequence[Sample], examples: Examples) -> list[Field]:
    """Return the fields that give an example, under its name, or all if there is no example."""
    if not (examples and boxes):
        return fields
    bound = []
    for name, values in examples.items():
        typed = [each.rule.type for each in typed_guesses(name, values, boxes[0].scope.document)]
        for rule in fields:
            shown = {normalized(str(read(replace(rule, type=None), box))) for box in boxes}
            if normalized(values[0]) in shown:
                bound.append(replace(rule, name=name, type=rule.type or next(iter(typed), None)))
                break
    return bound


def _from_elements(site: SitePages, scope: Scope, examples: Examples) -> Plan | ConfigDraft:
    holders = [e for e in elements_in(scope)[:20_000] if len(e) > 1 and is_plain(str(e.tag))]
    counts = Counter((each.getparent(), each.tag) for each in holders).most_common(1)
    items = [each for each in holders if (each.getparent(), each.tag) == counts[0][0]]
    if len(items) < 2:
        return ConfigDraft(None)
    boxes = [Sample(Box(scope.box(each))) for each in items[:20]]
    tags = dict.fromkeys(str(e.tag) for item in items[:20] for e in children(item) if not len(e))
    fields = [Field(slug(tag), (tag,)) for tag in tags if is_plain(tag) and slug(tag)[:1].isalpha()]
    fields = _bound(fields, boxes, examples)
    if missing := tuple(name for name in examples if name not in field_keys(fields)):
        return ConfigDraft(None, missing=missing)
    listing = Listing(item_selector=str(items[0].tag), fields=tuple(fields))
    document: dict[str, Value] = {
        "sources": [site.origin()],
        "listing": {"item_selector": listing.item_selector},
        "fields": field_keys(fields),
        "key": list(key_of(listing, scope)),
    }
    return Plan(without_blanks(document)) if fields else ConfigDraft(None)
