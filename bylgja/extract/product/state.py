"""Finds the product in the data that a page holds for its own scripts.

Such data can run to megabytes and names many products. So it is searched for the product's name,
and only the object that has this name is parsed.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from urllib.parse import parse_qs, urlsplit

from selectolax.lexbor import LexborNode

from bylgja.extract.document import Document
from bylgja.extract.errors import ParseError
from bylgja.extract.formats.scripts import script_values
from bylgja.extract.jsondata import first_of
from bylgja.extract.product.declared import (
    Claim,
    amount_in,
    amounts_among,
    stock_among,
    text_in,
    texts_among,
)
from bylgja.extract.product.layout import likeness
from bylgja.model.records import Value

_Object = dict[str, Value]

STATE = "embedded state"

_MOST_OBJECTS = 5
_MOST_MENTIONS = 40
_BEFORE, _AFTER = 6_000, 60_000  # characters around the name in which its object must lie
_LONGEST_SCRIPT_OBJECT = 8_000
_LONGEST_NUXT_DATA = 400_000

_HOLDERS = ("data-product", "data-product-json", "data-gtm-product", "data-product-info")
_NAME_KEY = re.compile(
    r"""\b(?:(?:product|item|display|content)_?)?(?:name|title)(\\?)["']?\s*:\s*\[?\\?["'][^"]*$""",
    re.I,
)
_PLAIN_RUN = re.compile(r"[^\W_](?:[^\W_]| )+")
_BRACE = re.compile("[{}]")
# Keys are compared in lower case, without underscores and without a leading `product` or `item`.
_KEY_NOISE = re.compile(r"^(?:product|item)(?=.)|[_-]")
_NAME_KEYS = ("name", "title", "displayname", "contentname")
_PRICE_KEYS = (
    *("finalprice", "saleprice", "salesprice", "specialprice", "currentprice", "sellingprice"),
    *("priceamount", "price", "prices", "pricerange", "priceinfo", "pricing", "unitprice"),
)
_AMOUNT_KEYS = (
    *("final", "current", "sale", "sales", "now", "gross", "withtax", "minimumprice"),
    *("minvariantprice", *_PRICE_KEYS[:7], "value", "amount", "centamount", "withouttax"),
)
_REGULAR_KEYS = ("compareatprice", "regularprice", "oldprice", "originalprice", "listprice")
_STOCK_KEYS = (
    *("available", "availableforsale", "instock", "isinstock", "isavailable"),
    *("availability", "stockstatus"),
)
_CURRENCY_KEYS = ("currency", "currencycode", "pricecurrency")


def state_claim(document: Document, root: LexborNode, name: str) -> Claim | None:
    """Return what the page's scripts say about the product of this name."""
    claims = [
        _claim(_keyed(each), document) for each in islice(_objects(root, name), _MOST_OBJECTS)
    ]
    claims.sort(key=lambda each: (not each.prices, not each.is_scale_known))
    for other in claims[1:]:
        for key in ("currency", "in_stock", "skus", "gtin", "brand"):
            if getattr(claims[0], key) in (None, []):
                setattr(claims[0], key, getattr(other, key))
    return claims[0] if claims else None


def _objects(root: LexborNode, name: str) -> Iterator[_Object]:
    probe = max(_PLAIN_RUN.findall(name), key=len, default="").strip()[:30]
    if len(probe) < 3:
        return
    for node in root.css("script:not([src]), " + ", ".join(f"[{each}]" for each in _HOLDERS))[:300]:
        attributes = node.attributes
        if "ld+json" in (attributes.get("type") or ""):
            continue
        text = next(filter(None, map(attributes.get, _HOLDERS)), None)
        text = text or (node.text() if node.tag == "script" else "")
        is_nuxt = attributes.get("id") == "__NUXT_DATA__"
        for found in _nuxt_objects(text, probe) if is_nuxt else _objects_naming(text, probe):
            keyed = _keyed(found)
            own = text_in(map(keyed.get, _NAME_KEYS)) or ""
            is_offered = any(key in keyed for key in (*_PRICE_KEYS, "variants", "sku"))
            if is_offered and likeness(own, name) >= 0.8:
                yield found


def _objects_naming(text: str, probe: str) -> Iterator[_Object]:
    parsed = 0
    for spelling in dict.fromkeys((probe, json.dumps(probe)[1:-1])):
        at = -1
        for _ in range(_MOST_MENTIONS):
            if parsed == _MOST_OBJECTS or (at := text.find(spelling, at + 1)) < 0:
                break
            if key := _NAME_KEY.search(text, max(0, at - 150), at):
                parsed += 1
                if found := _object_around(text, key.start(), is_quoted=bool(key[1])):
                    yield found


def _object_around(text: str, at: int, is_quoted: bool) -> _Object | None:
    """`is_quoted` means that the JSON stands inside a string, as Next.js streams it."""
    depth = 0
    for brace in _BRACE.finditer(text[max(0, at - _BEFORE) : at][::-1]):
        depth += 1 if brace[0] == "}" else -1
        if depth < 0:
            source = text[at - brace.end() : at + _AFTER]
            found = _parsed(re.sub(r'\\(["\\])', r"\1", source) if is_quoted else source)
            return found if isinstance(found, dict) else None
    return None


def _parsed(source: str) -> object:
    try:
        return json.JSONDecoder(strict=False).raw_decode(source)[0]
    except RecursionError:
        return None
    except ValueError:
        with suppress(ParseError, RecursionError):
            return next(script_values(source[:_LONGEST_SCRIPT_OBJECT]), None)
        return None


def _nuxt_objects(text: str, probe: str) -> Iterator[_Object]:
    """Nuxt writes its state as one list, in which an object's values are indexes of that list."""
    table = _parsed(text.strip()) if len(text) <= _LONGEST_NUXT_DATA else None
    if not isinstance(table, list):
        return

    def value_at(index: Value, depth: int) -> Value:
        value: Value = table[index] if isinstance(index, int) and 0 <= index < len(table) else None
        if isinstance(value, dict):
            pairs = islice(value.items(), 60 if depth else 0)
            return {key: value_at(each, depth - 1) for key, each in pairs}
        return None if isinstance(value, list) else value

    named = (
        index
        for index, each in enumerate(table)
        if isinstance(each, dict) and probe in str(value_at(each.get("name", each.get("title")), 0))
    )
    for index in islice(named, _MOST_OBJECTS):
        if isinstance(found := value_at(index, 2), dict):
            yield found


def _keyed(value: Value) -> _Object:
    pairs = value.items() if isinstance(value, dict) else ()
    return {_KEY_NOISE.sub("", key.lower()): each for key, each in pairs}


def _claim(product: _Object, document: Document) -> Claim:
    listed = product.get("variants")
    variants = [_keyed(each) for each in listed[:100]] if isinstance(listed, list) else []
    wanted = parse_qs(urlsplit(document.url).query).get("variant", [])
    named = [each for each in variants if str(each.get("id")) in wanted]
    holders = named or [product, *variants]

    def of(*keys: str) -> list[Value]:
        return [each[key] for each in holders for key in keys if each.get(key) is not None]

    # Shopify writes whole cents, and is known by these keys.
    is_in_cents = bool(product.keys() & {"handle", "publictitle", "compareatprice", "pricemin"})
    stated = [_amount(value, is_in_cents, 3) for value in of(*_PRICE_KEYS)]
    stated = [each for each in stated if each[0]]
    former = (_amount(value, is_in_cents, 3)[0] for value in of(*_REGULAR_KEYS))
    inner = [_keyed(value).get(key) for value in of(*_PRICE_KEYS) for key in _CURRENCY_KEYS]
    return Claim(
        STATE,
        name=text_in(map(product.get, _NAME_KEYS)),
        prices=amounts_among((amount for amount, _ in stated), None),
        regular_price=amount_in(former, None),
        is_scale_known=bool(stated) and stated[0][1],
        currency=text_in(of(*_CURRENCY_KEYS) + inner),
        in_stock=stock_among(each for each in of(*_STOCK_KEYS) if isinstance(each, str | bool)),
        skus=texts_among(of("sku", "reference", "articlenumber")),
        gtin=text_in(of("gtin", "gtin13", "ean", "ean13", "upc", "barcode")),
        brand=text_in(map(product.get, ("brand", "brandname", "vendor", "manufacturer"))),
    )


def _amount(value: Value, is_in_cents: bool, depth: int) -> tuple[Value, bool]:
    """Return the amount that a value is or holds, and whether it is known not to be in cents."""
    value = first_of(value)
    if isinstance(value, dict):
        keyed = _keyed(value) if depth else {}
        held = (
            _amount(keyed[key], key == "centamount" or "currencyminorunit" in keyed, depth - 1)
            for key in _AMOUNT_KEYS
            if key in keyed
        )
        return next((each for each in held if each[0]), (None, False))
    if isinstance(value, bool) or not (text := str(value)).isdecimal() or len(text) > 14:
        return value, True
    return (float(Decimal(text) / 100), True) if is_in_cents else (value, int(text) < 100)
