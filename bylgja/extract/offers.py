"""Chooses among JSON-LD offers: the variant that a page shows, and the price that a buyer pays."""

import re
from collections.abc import Iterable, Mapping
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from bylgja.extract.wordset import word_set
from bylgja.model import urls
from bylgja.model.records import Value


class PriceKind(IntEnum):
    """The kinds of price, the likeliest to be what any buyer pays first."""

    SALE = 0
    PLAIN = 1
    LIST = 2  # it is paid if there is no other
    PER_UNIT = 3  # likewise, for goods that are sold by weight
    NOT_PAID = 4  # struck out, recommended, for members or for bulk, or only a part of the price


_PRICE_TYPES = {
    "saleprice": PriceKind.SALE,
    **dict.fromkeys(("listprice", "list", "regularprice", "regular"), PriceKind.LIST),
    **dict.fromkeys(
        word_set(
            "strikethroughprice strikethrough msrp srp rrp uvp minimumadvertisedprice invoiceprice "
            "originalprice wasprice compareatprice suggestedretailprice memberprice"
        ),
        PriceKind.NOT_PAID,
    ),
    "unitprice": PriceKind.PER_UNIT,
}
_CHARGES = word_set(
    "deliverychargespecification paymentchargespecification installment downpayment activationfee "
    "cleaningfee distancefee"
)
_PIECES = word_set("c62 h87 ea each item piece pc pcs unit")


def names_in(value: Value) -> set[str]:
    """Return the bare names in a type or a list of them: `https://schema.org/MSRP` gives `msrp`."""
    parts = value if isinstance(value, list) else [value]
    names = (part.get("@id") if isinstance(part, dict) else part for part in parts)
    return {_bare(name) for name in names if isinstance(name, str)}


@lru_cache(maxsize=256)
def _bare(name: str) -> str:
    return re.split("[/:#]", name.rstrip("/"))[-1].lower().replace(" ", "")


def price_kind(offer: Value) -> PriceKind:
    """Return the kind of an offer's or a price specification's own price."""
    if not isinstance(offer, dict):
        return PriceKind.PLAIN
    is_charge = _CHARGES & (
        names_in(offer.get("@type")) | names_in(offer.get("priceComponentType"))
    )
    if is_charge or offer.get("validForMemberTier") or _is_for_bulk(offer.get("eligibleQuantity")):
        return PriceKind.NOT_PAID
    types = names_in(offer.get("priceType"))
    kind = max((_PRICE_TYPES.get(name, PriceKind.PLAIN) for name in types), default=PriceKind.PLAIN)
    quantity = offer.get("referenceQuantity")
    is_per_unit = _is_measure(offer) or (isinstance(quantity, dict) and _is_measure(quantity))
    return max(kind, PriceKind.PER_UNIT) if is_per_unit else kind


def _is_for_bulk(quantity: Value) -> bool:
    least = quantity.get("minValue") if isinstance(quantity, dict) else None
    return str(least).removesuffix(".0").isdecimal() and str(least) not in ("0", "1", "0.0", "1.0")


def _is_measure(quantity: Mapping[str, Value]) -> bool:
    unit = quantity.get("unitCode") or quantity.get("unitText")
    return bool(unit) and str(unit).lower() not in _PIECES


class Fit(NamedTuple):
    """How well a URL names the page that is being read. A greater fit is a better one."""

    parameters: int  # how many of the page's it has
    has_same_path: bool
    has_no_others: bool  # it has no parameter that the page lacks


class PageUrl:
    """A page's URL, without its tracking parameters.

    Hosts are not compared, since a shop's data may name its main host on a page of another.
    """

    def __init__(self, url: str, base_url: str) -> None:
        self._base_url = base_url
        self._parts = self._split(url)
        self._fit_of = cache(self._fit)  # A variant and its offer often have the same URL.

    def fit(self, links: Iterable[str]) -> Fit | None:
        """Return the best fit of these links, or None if each leads to another page or variant."""
        return max(filter(None, map(self._fit_of, links)), default=None)

    def _fit(self, link: str) -> Fit | None:
        if not (self._parts and (parts := self._split(link))):
            return None
        (path, query), (own_path, own_query) = parts, self._parts
        shared = query.keys() & own_query.keys()
        if any(query[name] != own_query[name] for name in shared):
            return None
        # A shop may serve one product under several folders, as in `/collections/sale/products/`.
        if path != own_path and not (shared and path[-1:] == own_path[-1:]):
            return None
        return Fit(len(shared), path == own_path, len(shared) == len(query))

    def _split(self, link: str) -> tuple[list[str], dict[str, str]] | None:
        url = urls.resolve(link.replace("&amp;", "&"), self._base_url or None)
        if url is None or not urls.is_web(url):
            return None
        path, _, query = urls.canonical(url).split("/", 3)[3].partition("?")
        return unquote(path).strip("/").split("/"), dict(parse_qsl(query))
