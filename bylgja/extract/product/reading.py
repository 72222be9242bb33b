"""Weighs what a page declares against what it shows, and gives one value for each field."""

import math
import re
from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

from selectolax.lexbor import LexborNode

from bylgja.extract.document import Document
from bylgja.extract.html.tree import HtmlTree
from bylgja.extract.html.visible import visible_text
from bylgja.extract.jsondata import storable
from bylgja.extract.product.codes import (
    ScoredCode,
    best_brand,
    best_gtin,
    best_sku,
    labelled_values,
    sku_in_url,
)
from bylgja.extract.product.declared import Claim, Metadata
from bylgja.extract.product.layout import ASIDE, HIDDEN, Layout, find_heading, likeness
from bylgja.extract.product.prices import ShownPrice, shown_prices, weigh
from bylgja.extract.product.state import STATE, state_claim
from bylgja.extract.product.stock import Signs, availability, signs_in
from bylgja.extract.product.values import LEAST_CONFIDENCE, SHOWN, Found, Product
from bylgja.extract.types.currencies import currency_named, is_other_currency
from bylgja.model import urls

_AGREEMENT = 3.5  # what a shown price gains if the page declares it too
_DECLARED_ALONE = 3.8  # the score that a shown price needs to overrule a declared one
_LEAST_PRICE_SCORE = 0.5
_DESCRIPTION_NAME = re.compile(r"description|beschreibung|descripcion|descrizione")


class _Price(NamedTuple):
    amount: Decimal
    origin: str
    shown: ShownPrice | None = None


def read_product(document: Document, root: LexborNode) -> Product:
    metadata = Metadata(document, root)
    heading = find_heading(root, [*metadata.titles, *metadata.names[:1]])
    title = visible_text(heading) if heading else ""
    claims = metadata.claims(title)
    name = _name(title, claims, metadata)
    if name and (state := state_claim(document, root, str(name.value))):
        claims.append(state)
    rivals = max(claim.rivals for claim in claims)
    claims = [claim for claim in claims if claim.rivals < 2]
    layout = Layout(root, heading)
    prices, teasers = shown_prices(layout, document.language)
    signs = signs_in(layout)
    weigh(layout, prices, signs.buttons + signs.dead_buttons)
    price = _price(prices, claims)
    labelled = labelled_values(layout)
    sku = best_sku(layout, labelled, claims, metadata.urls)
    evidence = _evidence(claims, prices, teasers, price, signs, sku)
    evidence -= 1.5 * (metadata.has_other_subject + (rivals > 1))
    evidence -= 1.5 * (heading is None and not any(claim.prices for claim in claims))
    confidence = round(1 / (1 + math.exp(-evidence)), 2)
    if confidence < LEAST_CONFIDENCE:
        return Product(confidence)
    stock = availability(layout, signs, claims, price is not None)
    found = {
        "name": name,
        "price": price and Found(_number(price.amount), price.origin),
        "regular_price": price and _regular_price(price, prices, claims),
        "currency": price and _currency(price, claims),
        "availability": stock and Found("InStock" if stock[0] else "OutOfStock", stock[1]),
        "sku": _found(sku or sku_in_url(root, claims, metadata.urls)),
        "gtin": _found(best_gtin(labelled, claims)),
        "brand": _found(best_brand(layout, labelled, claims)),
        "image": next(_images(document, root, claims, title), None),
        "description": next(_descriptions(layout, claims), None),
    }
    kept = {path: Found(storable(e.value), e.origin) for path, e in found.items() if e and e.value}
    return Product(confidence, kept)


def _evidence(
    claims: Sequence[Claim],
    prices: Sequence[ShownPrice],
    teasers: int,
    price: _Price | None,
    signs: Signs,
    sku: ScoredCode | None,
) -> float:
    """Return the log of the odds that the page is one product's own.

    `teasers` is the number of amounts that belong to other products.
    """
    offers = [claim for claim in claims if claim.prices or claim.in_stock is not None]
    own = {each.amount for each in prices if each.score > 1.5}
    shown = price.shown.score if price and price.shown else 0
    is_declared = any(claim.is_product for claim in claims)
    has_own_part = shown > 1.5 or sku or signs.buttons or signs.sold_out
    return (
        -3.0
        # A category may declare itself a product, to get its range of prices into search results.
        - 3.0 * (teasers >= 4 and not has_own_part)
        + 2.0 * is_declared
        + 2.2 * bool(offers)
        + 1.2 * any(claim.prices and claim.origin == STATE for claim in claims)
        + min(3.4, max(0, 0.7 * shown))
        + 1.8 * bool(signs.buttons or signs.dead_buttons or signs.is_notice_alone)
        + 1.3 * bool(signs.in_stock or signs.sold_out)
        + (0 if sku is None else 1.9 if sku.score >= 5 else 1.2)
        # A listing whose items were not recognised as teasers has many prices that look right.
        - (0 if is_declared else min(5, 0.9 * max(0, len(own) - 2)))
        - (0 if is_declared else 2.0 * (len(signs.buttons) > 4))
    )


def _price(prices: Sequence[ShownPrice], claims: Sequence[Claim]) -> _Price | None:
    """Return the price that a buyer sees, or the declared one if the page shows none plainly."""

    def backer(price: ShownPrice) -> Claim | None:
        for claim in claims:
            scales = (1,) if claim.is_scale_known else (1, 100)
            if any(price.amount * scale in claim.prices for scale in scales):
                return claim
        return None

    def score(price: ShownPrice) -> float:
        claim = backer(price)
        if claim is None:
            return price.score
        is_first = next(each for each in claims if each.prices) is claim
        gain = _AGREEMENT - 0.5 * (price.amount != claim.prices[0])
        gain -= 1.5 if claim.origin == STATE else 0 if is_first else 1
        is_hidden = price.element.marks & HIDDEN
        return min(price.score + gain, _DECLARED_ALONE) if is_hidden else price.score + gain

    best = max(prices, key=score, default=None)
    stated = next((claim for claim in claims if claim.prices and claim.is_scale_known), None)
    if best and (claim := backer(best)) and score(best) > _LEAST_PRICE_SCORE:
        is_seen = not best.element.marks & HIDDEN
        return _Price(best.amount, f"{claim.origin} and {SHOWN}" if is_seen else claim.origin, best)
    least = _LEAST_PRICE_SCORE
    if stated:
        is_former = any(each.is_former and each.amount == stated.prices[0] for each in prices)
        # Data often leaves out the tax, or has lost its decimal mark.
        ratio = float(best.amount / stated.prices[0]) if best else 1
        is_explained = is_former or 1.04 < ratio < 1.28 or ratio in (0.001, 0.01, 100, 1000)
        least = 2 if is_explained else _DECLARED_ALONE
    if best and best.score > least:
        return _Price(best.amount, SHOWN, best)
    return _Price(stated.prices[0], stated.origin) if stated else None


def _regular_price(
    price: _Price, prices: Sequence[ShownPrice], claims: Sequence[Claim]
) -> Found | None:
    """Return the higher price that the product is reduced from, if there is one."""
    places = [each.index for each in prices if each.amount == price.amount and each.score > 0]
    for each in prices:
        is_own = (each.is_former or each.is_above_another) and not each.element.marks & HIDDEN
        is_beside = any(abs(each.index - index) <= 8 for index in places)
        if is_own and is_beside and price.amount < each.amount <= 20 * price.amount:
            return Found(_number(each.amount), SHOWN)
    for claim in claims:
        regular = claim.regular_price
        if regular and regular > price.amount and claim.prices[:1] == [price.amount]:
            return Found(_number(regular), claim.origin)
    return None


def _currency(price: _Price, claims: Sequence[Claim]) -> Found | None:
    """Return an ISO 4217 code. The data says which dollar or crown a sign stands for."""
    sign = price.shown.sign if price.shown else None
    shown = currency_named(sign) or currency_named((sign or "").replace(" ", ""))
    shown = shown or (sign if sign and re.fullmatch("[A-Z]{3}", sign) else None)
    for claim in claims:
        code = (claim.currency or "").upper()
        code = currency_named(claim.currency) or (code if re.fullmatch("[A-Z]{3}", code) else "")
        is_known = currency_named(shown) and currency_named(code)
        is_other = is_known and is_other_currency(shown or "", code, has_changed=sign == shown)
        if code and (price.origin != SHOWN or not is_other):
            return Found(code, claim.origin)
    return Found(shown, SHOWN) if shown else None


def _name(title: str, claims: Sequence[Claim], metadata: Metadata) -> Found | None:
    """Return the heading, unless it holds more than the declared name or has nothing of it."""
    named = (c for c in claims if c.name and c.origin != "Open Graph" and c.rivals < 2)
    if claim := next(named, None):
        name = claim.name or ""
        if name in title or likeness(name, title) < 0.3:
            return Found(name, claim.origin)
    if title:
        return Found(title, SHOWN)
    titles = (re.split(r" [|–—-] ", each)[0] for each in metadata.titles)
    return next((Found(each, "the page's title") for each in titles), None)


def _images(
    document: Document, root: LexborNode, claims: Sequence[Claim], title: str
) -> Iterator[Found]:
    def links() -> Iterator[tuple[str | None, str]]:
        yield from ((claim.image, claim.origin) for claim in claims)
        for image in root.css("img[alt]")[:60]:
            get = image.attributes.get
            if likeness(get("alt") or "", title) >= 0.8:
                yield get("data-src") or get("src"), SHOWN

    for link, origin in links():
        if link and (url := urls.resolve(link, document.base_url)) and urls.is_web(url):
            yield Found(url, origin)


def _descriptions(layout: Layout, claims: Sequence[Claim]) -> Iterator[Found]:
    """Yield the product's own description first: that of the page is often the shop's slogan."""
    described = [claim for claim in claims if claim.description]
    yield from (_plain(claim) for claim in described if claim.origin != "Open Graph")
    for element in layout.elements:
        if not element.marks & ASIDE and _DESCRIPTION_NAME.search(element.names):
            texts = layout.texts[element.start : element.end]
            is_prose = len(texts) < 150 and any(len(text.words) > 40 for text in texts)
            if (
                is_prose
                and element.start >= layout.heading_end
                and not texts[0].element.marks & ASIDE
            ):
                yield Found(visible_text(element.node), SHOWN)
    yield from map(_plain, described)


def _plain(claim: Claim) -> Found:
    text = claim.description or ""
    if "</" in text or "<br" in text:
        text = visible_text(HtmlTree(text[:20_000].encode(errors="replace")).root)
    return Found(text, claim.origin)


def _found(candidate: ScoredCode | None) -> Found | None:
    return candidate and Found(candidate.value, candidate.origin)


def _number(amount: Decimal) -> int | float:
    return int(amount) if amount == amount.to_integral_value() else float(amount)
