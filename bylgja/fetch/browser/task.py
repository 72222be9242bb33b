"""What the browser is asked to render, and which elements it should wait for."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from bylgja.config.source import Field, Listing, RequestOptions, Source, Within
from bylgja.fetch.credentials import Jar
from bylgja.model.fetching import Page, Purpose
from bylgja.model.secrets import Secrets

_JSON_LD = 'script[type="application/ld+json"]'
_IN_BOX = re.compile(r"^\s*(?::scope|(?=>))")


@dataclass(frozen=True, slots=True)
class ExpectedElement:
    """An element that the config reads. A match for any one of the selectors is enough."""

    selectors: tuple[str, ...]
    xpath: str | None = None
    needs_text: bool = False  # an empty placeholder does not count
    is_required: bool = False
    # If only the first match is read: the selector of the boxes in which it is looked for.
    first_in: str | None = None


@dataclass(frozen=True, slots=True)
class RenderTask:
    shell: Page  # the page as the server sent it
    session: Jar | None
    options: RequestOptions
    user_agent: str
    cookies: Mapping[str, str]  # those that scripts may read
    store_cookies: Callable[[Mapping[str, str]], None]  # receives the cookies at the end
    expected: tuple[ExpectedElement, ...]
    expands: Listing | None  # a listing to expand by scrolling or clicking
    max_expansions: int
    read: tuple[ExpectedElement, ...]  # all that the config reads, on any page
    next_selector: str | None  # if the page may have a Next button to click
    withheld: Secrets  # those that must not be typed into this page


@dataclass(frozen=True, slots=True)
class Rendered:
    url: str
    body: bytes
    unfinished: str | None = None  # why the list was not expanded to its end


def expected_elements(source: Source, purpose: Purpose) -> tuple[ExpectedElement, ...]:
    """Return what the config reads on such a page. `auto` mode renders a page that lacks it."""
    listing = source.listing
    if purpose != "listing" or listing is None or not (listing.has_items or listing.probe_selector):
        rows = [ExpectedElement((source.batch_fields.selector,))] if source.batch_fields else []
        fields = (each for each in map(_element_of, source.fields) if each.selectors or each.xpath)
        return (*fields, *rows)
    if listing.probe_selector:
        return (ExpectedElement((listing.probe_selector,), is_required=True),)
    # The page could also be one of the indexes that lead to the listing.
    indexes = [css for each in source.origins for level in each.follow for css in level.selectors]
    if listing.within:
        piece = _piece_of(listing.within[0], is_required=True)
        return (
            (replace(piece, selectors=(*piece.selectors, *indexes)),)
            if piece.selectors or piece.xpath
            else ()
        )
    # A link such as `a` means something only in its box, and a box may be an empty placeholder.
    selectors = filter(None, (listing.item_selector, listing.link_selector))
    of_page = [each for each in selectors if not each.lstrip().startswith((">", ":scope"))]
    return tuple(ExpectedElement((each, *indexes), is_required=True) for each in of_page)


def elements_read(source: Source) -> tuple[ExpectedElement, ...]:
    """Return the selectors that must keep their matches when shadow roots are opened."""
    listing, rows = source.listing or Listing(), source.batch_fields
    others = (listing.item_selector, listing.link_selector, rows.selector if rows else None)
    fields = (
        replace(_element_of(each), first_in=listing.item_selector or "html")
        if _takes_first(each)
        else _element_of(each)
        for each in (*source.listing_fields, *source.fields)
    )
    # A selector such as `> h2` starts at a box, which may be a shadow host.
    box = listing.item_selector or "*"
    return tuple(
        replace(each, selectors=tuple(_IN_BOX.sub(lambda _: box, css) for css in each.selectors))
        for each in (*fields, ExpectedElement(tuple(filter(None, others))))
    )


def is_html(page: Page) -> bool:
    """Whether to render it. A browser would wrap JSON or XML in a viewer's markup."""
    start = page.body[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start or start.startswith((b"{", b"[")):
        return False
    return "html" in page.content_type.lower() or (not page.content_type and start[:1] == b"<")


def _takes_first(field: Field) -> bool:
    return not field.multiple and field.retrieve in ("plaintext", "attr", "html", "regexp")


def _piece_of(step: Within, is_required: bool) -> ExpectedElement:
    needs_text = step.format in ("table", "lines") and not step.attr
    return ExpectedElement(step.selectors, step.xpath, needs_text, is_required)


def _element_of(field: Field) -> ExpectedElement:
    if field.within:
        return _piece_of(field.within[0], field.required)
    selectors = field.selectors or ((_JSON_LD,) if field.retrieve == "jsonld" else ())
    needs_text = all(each.attr is None for each in (field, *field.fields))
    return ExpectedElement(selectors, field.xpath, needs_text, field.required)
