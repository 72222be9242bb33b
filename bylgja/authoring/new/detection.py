"""Chooses the fields of a new config from what its pages declare, if the user names none."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

from bylgja.authoring.analysis.candidates import jsonld_paths
from bylgja.authoring.analysis.elements import (
    children,
    classes,
    elements_in,
    is_generated,
    is_in_teaser,
    is_layout,
    slug,
    words,
)
from bylgja.authoring.analysis.locators import quoted
from bylgja.authoring.analysis.values import (
    Sample,
    count_distinct,
    count_filled,
    from_attribute,
    read,
    texts,
)
from bylgja.authoring.new.fields import choices, with_refined_type
from bylgja.config.source import Field, FieldType
from bylgja.extract.document import Scope
from bylgja.extract.html.tree import Element
from bylgja.extract.html.visible import visible_text
from bylgja.extract.product import product_of
from bylgja.extract.wordset import word_set
from bylgja.model.records import is_filled
from bylgja.model.urls import domain_of

_MOST_FIELDS = 16
_OF_EVERY_SHOP = ("price", "sku", "availability")
_OF_SOME_SHOPS = ("currency", "regular_price", "brand", "gtin", "image", "description")
# What the product reader has already weighed, under the names that structured data gives it.
_OF_AN_OFFER = re.compile(r"(?:low_|high_)?price\w*|name|gtin\d+|offer_count|seller")
_ABOUT_THE_SITE = word_set(
    "BreadcrumbList WebSite SearchAction ItemList SiteNavigationElement ImageObject"
)
_LEFT_OUT = word_set(
    "url mainEntityOfPage potentialAction publisher review itemListElement position"
)
_META = {
    "description": ("meta[name='description']", "meta[property='og:description']"),
    "image": ("meta[property='og:image']",),
    "price": ("meta[property='product:price:amount']", "meta[property='og:price:amount']"),
    "author": ("meta[name='author']",),
    "date_published": ("meta[property='article:published_time']",),
}
_TYPES: dict[str, FieldType] = {
    **dict.fromkeys(("price", "rating", "salary"), "number"),
    "count": "integer",
    "date": "date",
    **dict.fromkeys(("image", "logo"), "url"),
}
_VALUE_ATTRIBUTES = {"meta": "content", "img": "src", "link": "href", "time": "datetime"}


def detect_page_fields(samples: Sequence[Sample]) -> list[Field]:
    """Return fields from the product, the heading, JSON-LD, microdata and meta tags."""
    if not samples:
        return []
    chosen = {rule.name: rule for rule in _product_fields(samples)}
    is_shop = bool(chosen)
    seen = [[read(rule, sample) for sample in samples] for rule in chosen.values()]
    heading = () if "title" in chosen else _heading(samples)
    for rule in chain(heading, _jsonld_fields(samples[0]), _microdata(samples[0]), _meta()):
        if is_shop and _OF_AN_OFFER.fullmatch(rule.name):
            continue
        values = [read(rule, sample) for sample in samples]
        filled = [value for value in values if is_filled(value)]
        is_flat = len(filled) > 2 and count_distinct(filled) == 1
        is_declared = rule.retrieve == "jsonld" or "itemprop" in "".join(rule.selectors)
        is_of_site = is_flat and not is_declared
        is_copy = values in seen and rule.name not in _OF_EVERY_SHOP
        if rule.name in chosen or is_copy or is_of_site or 2 * len(filled) < len(samples):
            continue
        seen.append(values)
        chosen[rule.name] = _typed(rule, samples, len(filled))
    first = [chosen.pop(name) for name in ("title", *_OF_EVERY_SHOP) if name in chosen]
    return [*first, *chosen.values()][:_MOST_FIELDS]


def _product_fields(samples: Sequence[Sample]) -> Iterator[Field]:
    """Yield nothing unless a third of the pages are those of products."""
    products = [each for sample in samples if (each := product_of(sample.scope.document)).found]
    if 3 * len(products) < len(samples):
        return
    for path in ("name", *_OF_EVERY_SHOP, *_OF_SOME_SHOPS):
        count = sum(path in each.found for each in products)
        if path == "name":
            if count == len(samples):
                yield Field("title", retrieve="product", path=path)
        elif count or path in _OF_EVERY_SHOP:
            # A reduction ends, and the guard must not take that for a loss.
            is_optional = path == "regular_price" or (path != "price" and count < len(products))
            yield Field(path, retrieve="product", path=path, optional=is_optional)


def has_headers(box: Scope) -> bool:
    """Return whether the box is a row of a table with a heading for each of its columns."""
    row = box.element
    return row is not None and row.tag == "tr" and len(_headers(row)) == len(children(row)) > 1


def detect_box_fields(samples: Sequence[Sample], is_followed: bool) -> list[Field]:
    """Return a field for each column of a table, or for each part of a box that has a class."""
    chosen: dict[str, Field] = {}
    is_row = any(each.tag == "tr" for each in elements_in(samples[0].scope)[:1])
    for name, text in _parts(samples[len(samples) // 2]):
        if name and text and name not in chosen and len(chosen) < _MOST_FIELDS:
            # Cells that happen to hold the same text are no list.
            found = choices(name, [text], samples)
            for choice in [each for each in found if not (is_row and each.field.multiple)][:1]:
                chosen[name] = with_refined_type(choice, samples)
    # Results that link to other sites are not followed, so the link is a field.
    link = Field("url", ("a[href]",), retrieve="attr", attr="href", type="url")
    urls = [read(link, sample) for sample in samples]
    site = domain_of(samples[0].scope.document.url)
    elsewhere = sum(isinstance(url, str) and domain_of(url) != site for url in urls)
    if not is_followed and 2 * elsewhere > len(urls):
        chosen = {"url": link, "title": Field("title", link.selectors), **chosen}
    return list(chosen.values())


def _heading(samples: Sequence[Sample]) -> Iterator[Field]:
    """Yield a field for the first heading that names the item and not the site."""
    for tag in ("h1", "h2", "title"):
        first, last = (
            [text for element, text in texts(sample.scope).items() if element.tag == tag and text]
            for sample in (samples[0], samples[-1])
        )
        text = next((each for each in first if each not in last or len(samples) == 1), None)
        if text and (found := choices("title", [text.removesuffix("¶").strip()], samples)):
            yield found[0].field
            return


def _jsonld_fields(sample: Sample) -> Iterator[Field]:
    paths = [p for p in jsonld_paths(sample.scope) if p.partition(".")[0] not in _ABOUT_THE_SITE]
    kinds = [path.partition(".")[0] for path in paths]
    main = max(
        kinds, key=lambda k: (k not in ("WebPage", "Organization"), kinds.count(k)), default=""
    )
    for path in paths:
        kind, *keys = path.split(".")
        if kind == main and not _LEFT_OUT.intersection(keys):
            is_vague = len(keys) > 1 and keys[-1] in ("name", "value")
            rule = Field(slug(keys[0 if is_vague else -1]), retrieve="jsonld", path=path)
            values = read(replace(rule, multiple=True), sample)
            is_list = isinstance(values, list) and len(values) > 1 and "offers" not in keys
            yield replace(rule, multiple=is_list)


def _microdata(sample: Sample) -> Iterator[Field]:
    for element in texts(sample.scope):
        name = element.get("itemprop", "")
        if not name.isalnum() or name in _LEFT_OUT or element.get("itemscope") is not None:
            continue
        owners = [owner for each in element.iterancestors() if (owner := each.get("itemprop"))]
        if _LEFT_OUT.intersection(owners) or is_in_teaser(element, sample.scope):
            continue
        css = f"[itemprop={quoted(name)}]"
        if name == "name" and owners and owners[0].isalnum():
            name, css = owners[0], f"[itemprop={quoted(owners[0])}] {css}"
        rule = Field(slug(name), (css,))
        held = "content" if element.get("content") else _VALUE_ATTRIBUTES.get(str(element.tag), "")
        yield from_attribute(rule, held) if element.get(held or "content") else rule


def _meta() -> Iterator[Field]:
    yield Field("title", ("meta[property='og:title']",), retrieve="attr", attr="content")
    for name, selectors in _META.items():
        yield from (Field(name, (css,), retrieve="attr", attr="content") for css in selectors)


def _typed(rule: Field, samples: Sequence[Sample], filled: int) -> Field:
    """Return the field with the type that its name suggests, if all its values convert."""
    said = words(rule.name)
    for word, kind in _TYPES.items():
        typed = replace(rule, type=kind)
        if word in said and count_filled(typed, samples) == filled:
            return typed
    return rule


def _parts(sample: Sample) -> Iterator[tuple[str, str]]:
    box = sample.scope.element
    if box is not None and box.tag == "tr":
        headers = _headers(box)
        for place, cell in enumerate(children(box)):
            header = slug(headers[place]) if place < len(headers) else ""
            yield header or _name_of(cell) or f"column_{place + 1}", visible_text(cell)
        return
    for element, text in texts(sample.scope).items():
        is_leaf = not any(_name_of(each) for each in element.iterdescendants("*"))
        if is_leaf and element is not box:
            is_heading = element.tag in ("h2", "h3", "h4")
            yield _name_of(element) or ("title" if is_heading else ""), text


def _headers(row: Element) -> list[str]:
    table = next(row.iterancestors("table"), row)
    heads = (each for each in table.iter("tr") if all(c.tag == "th" for c in children(each)))
    return next(([visible_text(cell) for cell in children(head)] for head in heads), [])


def _name_of(element: Element) -> str:
    stable = (n for n in classes(element) if not is_generated(n) and not is_layout(n))
    return slug(element.get("itemprop") or next(stable, "").removeprefix("col-"))
