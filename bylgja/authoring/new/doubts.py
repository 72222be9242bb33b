"""Checks a drafted config against the other evidence on its pages, and says what is doubtful."""

import re
from collections.abc import Iterator, Sequence

from bylgja.authoring.analysis.elements import is_in_teaser
from bylgja.authoring.analysis.listings import links_of, page_links
from bylgja.authoring.analysis.locators import counts_elements
from bylgja.authoring.analysis.pagers import is_in_pager, next_link_score
from bylgja.authoring.analysis.paging import following_numbers, next_links
from bylgja.authoring.analysis.values import Sample, count_distinct, matched_elements, read, texts
from bylgja.authoring.new.evidence import declared_links
from bylgja.authoring.new.featured import left_out
from bylgja.authoring.new.fields import is_menu_entry
from bylgja.authoring.new.plans import ConfigDoubt
from bylgja.authoring.new.ranking import ItemList, PageLists
from bylgja.config.source import Field
from bylgja.extract.document import Scope
from bylgja.extract.listing.boxes import Box
from bylgja.extract.listing.totals import guess_total
from bylgja.extract.product import product_of
from bylgja.extract.product.values import SHOWN
from bylgja.model.records import is_filled
from bylgja.model.text import count_of, shorten

_CLOSE_RIVAL = 0.6
_MOST_MISSING = 0.1
_SPAN = re.compile(
    r"(?<![\d.,])1 ?(?:[-\u2013]|to|bis|à) ?(\d{1,3}) (?:of|von|sur|de|van|di|из) \d"
)
_DECLARED_PRICE = Field("price", retrieve="jsonld", path="Product.offers.price", type="number")


def list_doubts(
    lists: PageLists,
    chosen: ItemList,
    rivals: Sequence[ItemList],
    boxes: Sequence[Box],
    second: Scope | None,
) -> Iterator[ConfigDoubt]:
    """`boxes` are what the config finds on the first page, and `second` is the next page."""
    scope, found, count = lists.scope, set(links_of(boxes)), len(boxes)
    repeated = set(page_links(second).values()) if second else set()

    def doubt(reason: str) -> ConfigDoubt:
        return ConfigDoubt("items", reason)

    if chosen.weight < 1 and not chosen.is_paged:
        yield doubt("The list stands in what looks like a menu, a sidebar or a widget.")
    for rival in rivals:
        is_apart = not _overlap(chosen, rival) and not rival.urls & found
        if is_apart and rival.score > _CLOSE_RIVAL * chosen.score and not chosen.examples:
            first = shorten(texts(scope)[rival.boxes[0]], 50)
            yield doubt(
                f"Another list, of {count_of(rival.count, 'item')}, fits about as well. It starts "
                f"with {first!r}. To choose it, name one of its values with --example."
            )
            break
    if chosen.has_links:
        if others := sorted(found - chosen.urls):
            yield doubt(f"The selector also finds links outside the list, such as {others[0]}.")
        missed = [*sorted(chosen.urls - found), *left_out(lists, chosen, found | repeated)]
        if len(missed) > _MOST_MISSING * count or (missed and count < 10):
            yield doubt(f"Some links that look like items are left out, such as {missed[0]}.")
        declared = declared_links(scope)
        if len(lacking := declared - found) > _MOST_MISSING * len(declared):
            yield doubt(
                f"The page's structured data lists {count_of(len(declared), 'item')}, and the "
                f"config misses {len(lacking)} of them, such as {min(lacking)}."
            )
    assert scope.element is not None
    span = _SPAN.search(" ".join(" ".join(map(str, scope.element.itertext())).split()))
    if span and abs(int(span[1]) - count) > _MOST_MISSING * int(span[1]):
        yield doubt(f"The page says that it shows {span[1]} items, but the config finds {count}.")


def _overlap(one: ItemList, other: ItemList) -> bool:
    """Return whether two lists describe the same boxes."""

    def is_within(inner: ItemList, outer: ItemList) -> bool:
        middle = inner.boxes[len(inner.boxes) // 2]
        return not set(outer.boxes).isdisjoint((middle, *middle.iterancestors()))

    is_interleaved = one.boxes[0].getparent() is other.boxes[0].getparent()
    return is_interleaved or is_within(one, other) or is_within(other, one)


def unpaged_doubts(scope: Scope, count: int, found: set[str]) -> Iterator[ConfigDoubt]:
    """Look for signs of further pages, if the config has no paging. `found` has its links."""
    onward = [url for url, links in next_links(scope).items() if next_link_score(links[0]) > 1.5]
    onward += (url for url, links in following_numbers(scope).items() if is_in_pager(links[0]))
    onward = [url for url in onward if url not in found]
    total = guess_total(scope)
    if onward:
        reason = f"{onward[0]} looks like the next page, but no way to page by it was confirmed."
    elif total and total.count > count * (1 + _MOST_MISSING):
        reason = f"The page speaks of {total.count:,} items, but only {count:,} were found."
    else:
        return
    yield ConfigDoubt("paging", f"{reason} The config reads only the first page.")


def field_doubts(fields: Sequence[Field], samples: Sequence[Sample]) -> Iterator[ConfigDoubt]:
    for rule in fields if samples else ():
        if reason := next(_field_reasons(rule, samples), None):
            yield ConfigDoubt(f"fields.{rule.name}", reason)


def _field_reasons(rule: Field, samples: Sequence[Sample]) -> Iterator[str]:
    values = [read(rule, sample) for sample in samples]
    filled = [value for value in values if is_filled(value)]
    if not filled and rule.retrieve == "product":
        yield "No value was found on the pages that were tried. If they show one, use --example."
    elif 2 * len(filled) < len(values) and not rule.optional:
        yield f"It has a value on only {len(filled)} of the {len(values)} items that were tried."
    if rule.retrieve == "product":
        yield from _product_reasons(rule, samples)
        return
    placed = ((each, matched_elements(rule, each)) for each in samples if not each.scope.is_box)
    for sample, elements in placed:
        if elements and not rule.attr and is_in_teaser(elements[0], sample.scope):
            yield "It is read from what looks like a teaser for another item."
    if reads_menu(rule, samples):
        yield f"It is read from a menu, and is {shorten(str(filled[0]), 40)!r} on every page."
    if len(filled) > 2 and count_distinct(filled) == 1 and rule.name in ("title", "name", "sku"):
        yield f"It is {shorten(str(filled[0]), 40)!r} on every item that was tried."
    if rule.name == "price" and rule.type == "number":
        for sample, value in zip(samples, values, strict=True):
            document = sample.scope.document
            other = None if sample.scope.is_box else product_of(document).value("price")
            if is_filled(value) and other is not None and other != value:
                yield f"It is {value} on {document.url}, whose price looks like {other}."
    is_in_row = all(e.scope.element is not None and e.scope.element.tag == "tr" for e in samples)
    if not is_in_row and any(map(counts_elements, rule.selectors)):
        yield "Its selector counts elements, so one more block on a page gives a wrong value."


def _product_reasons(rule: Field, samples: Sequence[Sample]) -> Iterator[str]:
    for sample in samples:
        document = sample.scope.document
        found = product_of(document).found.get(rule.path or "")
        if found and rule.path == "price":
            declared = read(_DECLARED_PRICE, sample)
            if declared and declared != found.value and found.origin == SHOWN:
                yield f"{document.url} shows {found.value}, but its data says {declared}."
            elif SHOWN not in found.origin:
                yield f"{document.url} has {found.value} in {found.origin}, but does not show it."
    values = [read(rule, sample) for sample in samples]
    if rule.path == "sku" and len(values) > 2 and values[0] and count_distinct(values) == 1:
        yield f"It is {values[0]!r} on every item that was tried."


def reads_menu(rule: Field, samples: Sequence[Sample]) -> bool:
    """Return whether the field gives the same menu entry on every page."""
    if len(samples) < 2 or samples[0].scope.is_box or not (rule.selectors or rule.xpath):
        return False
    elements = matched_elements(rule, samples[0])
    is_constant = count_distinct(read(rule, sample) for sample in samples) == 1
    return is_constant and bool(elements) and is_menu_entry(elements[0])
