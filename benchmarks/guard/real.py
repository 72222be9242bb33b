"""Turns a saved product page into the template of a shop, and writes a config for it."""

import json
import lzma
import random
import re
from collections.abc import Iterator
from html import escape
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

import lxml.html
from lxml.html import HtmlElement

from benchmarks.guard.sites import Field, Site
from benchmarks.guard.templates import CENTS_ONLY, WHOLE_ONLY, Spot, fill, money_slot, slot, text_of

_NUMBER = re.compile(
    r"(?<![\w.,])(\d{1,3}(?:([ .,\xa0\u202f\u2009'’])\d{3})+|\d+)(?:([.,])(\d{1,2}))?(?![.,]?\d)"
)
_PRICE_KEY = re.compile(r"(price|amount|value)\w*\\?[\"']?\s*[:=]\s*\\?[\"']?$", re.I)
_SYMBOL = re.compile(
    r"R\$|US ?\$|[$€£₽₹원]|б\.р\.|\b(?:zł|[Ll]ei|[Kk]n|Rs|CHF|EUR|NZD|ARS|GBP|руб)\b"
)
_CURRENCY_CODE = re.compile(r'(?i:(currency\w*"\s*:\s*"))([A-Z]{3})(?=")')
_IN_STOCK = re.compile(
    r"\s*(in stock|auf lager|(sofort )?lieferbar|en stock|[îi]n stoc|в наличии|op voorraad"
    r"|disponible|disponibile|dostępny)\W*",
    re.I,
)
_PLAIN_NAME = re.compile(r"[A-Za-z_][\w-]*", re.A)
_NOT_SHOWN = ("script", "style", "noscript", "template", "head", "svg", "select", "textarea")
_PRICE_METAS = ("meta[itemprop=price]", "meta[property$='price:amount']")


def read_rows(folder: Path) -> list[dict[str, Any]]:
    """Return the labelled pages: the rows of `*.jsonl.xz` files that have `html` and a price."""
    rows = []
    for file in sorted(folder.rglob("*.jsonl.xz")):
        with lzma.open(file, "rt", encoding="utf-8") as lines:
            rows += [row for row in map(json.loads, lines) if row.get("truth", {}).get("price")]
    return rows


def real_site(name: str, row: dict[str, Any], dice: random.Random) -> Site | None:
    """Return a shop made from the page, or None if its title or its price cannot be found."""
    root = lxml.html.document_fromstring(
        row["html"].encode(errors="replace"), lxml.html.HTMLParser(encoding="utf-8")
    )
    headings = _headings(root)
    if not headings or root.find("head") is None or root.find("body") is None:
        return None
    label = row["truth"]["price"][0]
    price = float(label.replace(".", "") if re.fullmatch(r"\d+\.\d{3}", label) else label)
    words = {max(map(str.strip, headings[0].itertext()), key=len): "title", row["path"]: "path"}
    words |= {word.strip(): key for key in ("sku", "brand") for word in row["truth"].get(key, ())}
    slots = _Slots(price, {word: key for word, key in words.items() if len(word) > 3})
    slots.put_into(root)

    found = _find_elements(root, headings[0], dice)
    spots = {key: _spot_of(element) for key, (element, _) in found.items()}
    fields = {
        key: Field({"selector": selector}, "element", spots[key].inner)
        for key, (_, selector) in found.items()
    }
    prices = list(_price_fields(root, fields.get("price")))
    if "title" not in fields or not prices:
        return None
    fields["price"] = dice.choice(prices)
    for key, (element, _) in found.items():
        element.tail = slot(f"spot_{key}") + (element.tail or "")
        element.clear(keep_tail=True)
        element.drop_tree()
    for part, key in ((root.find("head"), "head"), (root.find("body"), "top")):
        part.text = slot(key) + (part.text or "")
    return Site(
        name,
        lxml.html.tostring(root, encoding="unicode", doctype="<!doctype html>"),
        spots,
        fields,
        usual_price=max(price, 10 if price % 1 else 60),
        has_cents=bool(price % 1),
        has_etags=dice.random() < 0.5,
        is_real=True,
    )


class _Slots:
    """Puts a slot wherever the page shows one of the original product's values."""

    def __init__(self, price: float, words: dict[str, str]) -> None:
        self._price = price
        self._digits = str(int(price))[-3:]
        self._words = words | {"InStock": "schema"}
        longest_first = sorted(self._words, key=len, reverse=True)
        self._word = re.compile("|".join(map(re.escape, longest_first)))

    def put_into(self, root: HtmlElement) -> None:
        self._in_split_prices(root)
        for element in root.iter():
            if element.tail:
                element.tail = self._in_text(element.tail)
            if not isinstance(element.tag, str) or element.tag == "style":
                continue
            if element.text:
                rewrite = self._in_script if element.tag == "script" else self._in_text
                element.text = rewrite(element.text)
            for key, value in element.items():
                if (new := self._in_attribute(element, key, value)) != value:
                    element.set(key, new)

    def _in_split_prices(self, root: HtmlElement) -> None:
        """Handle prices such as `19<sup>99</sup>`, whose cents are in the next piece of text."""
        whole, cents = f"{self._price:.2f}".split(".")
        pieces = root.xpath("//body//text()[normalize-space()][not(parent::script)]")
        pieces = [each for each in pieces if each.strip() not in (".", ",")]
        for first, second in pairwise(pieces):
            if len(first.strip()) > 12 or not re.fullmatch(rf"\s*[.,]?{cents}\D{{0,5}}\s*", second):
                continue
            number = _NUMBER.search(first)
            if number and re.sub(r"\D", "", first) == whole:
                part = money_slot("price", number[2] or "", places=WHOLE_ONLY)
                _set_text(first, first.replace(number[0], part))
                _set_text(second, second.replace(cents, money_slot("price", places=CENTS_ONLY)))

    def _named(self, text: str) -> str:
        return self._word.sub(lambda match: slot(self._words[match[0]]), text)

    def _is_price(self, number: re.Match[str]) -> bool:
        return float(re.sub(r"\D", "", number[1]) + "." + (number[4] or "0")) == self._price

    def _in_text(self, text: str) -> str:
        if text.isspace():
            return text
        if _IN_STOCK.fullmatch(text):
            return slot("stock")

        def visible(number: re.Match[str]) -> str:
            is_clear = number[3] or len(text.strip()) < 12 or _SYMBOL.search(text)
            if not (is_clear and self._is_price(number)):
                return number[0]
            mark = number[3] or ("," if number[2] == "." else ".")
            return money_slot("price", number[2] or "", mark, len(number[4] or ""))

        new = self._named(text)
        new = _NUMBER.sub(visible, new) if self._digits in new else new
        if "@@price" in new or _SYMBOL.fullmatch(new.strip()):
            new = _SYMBOL.sub(lambda symbol: slot("symbol", symbol[0]), new)
        return text if new == text else _without_controls(new)

    def _in_script(self, text: str) -> str:
        def amount(number: re.Match[str]) -> str:
            before = number.string[max(0, number.start() - 30) : number.start()]
            if not (self._digits in number[0] and self._is_price(number)):
                return number[0]
            if not _PRICE_KEY.search(before):
                return number[0]
            return _amount_slot(number, "" if before[-1] in "\"'" else "null")

        new = _NUMBER.sub(amount, self._named(text))
        return _without_controls(_CURRENCY_CODE.sub(lambda m: m[1] + slot("code", m[2]), new))

    def _in_attribute(self, element: HtmlElement, key: str, value: str) -> str:
        if key in ("class", "id", "style") or not _PLAIN_NAME.fullmatch(key):
            return value
        number = _NUMBER.fullmatch(value)
        if number and (key in ("content", "value") or "price" in key) and self._is_price(number):
            return _amount_slot(number, "")
        is_code = key == "content" and re.fullmatch("[A-Z]{3}", value)
        if is_code and "currency" in " ".join(element.values()).lower():
            return slot("code", value)
        return _without_controls(self._named(value))


def _set_text(piece: Any, text: str) -> None:
    setattr(piece.getparent(), "tail" if piece.is_tail else "text", text)


def _headings(root: HtmlElement) -> list[HtmlElement]:
    """Return the `h1` elements or, failing those, the ones whose text is in the page's title."""
    title = root.findtext(".//title") or ""
    named = (
        each
        for each in root.iter("h2", "h3", "span", "div", "p")
        if len(text := (each.text or "").strip()) > 12 and text in title
    )
    return [h1 for h1 in root.iter("h1") if len(h1.text_content().strip()) > 5] or list(named)


def _amount_slot(number: re.Match[str], none: str) -> str:
    return money_slot("amount", number[2] or "", number[3] or ".", len(number[4] or ""), none)


def _without_controls(text: str) -> str:
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", " ", text)  # lxml refuses to set them


def _find_elements(
    root: HtmlElement, heading: HtmlElement, dice: random.Random
) -> dict[str, tuple[HtmlElement, str]]:
    """Return each visible field's element and selector. No element lies within another."""
    found: dict[str, tuple[HtmlElement, str]] = {}
    for key in ("title", "price", "sku", "brand", "stock"):
        for element in [heading] if key == "title" else islice(_showing(root, key), 4):
            is_nested = any(
                other is element
                or other in element.iterancestors()
                or element in other.iterancestors()
                for other, _ in found.values()
            )
            if not is_nested and (selector := _selector_for(root, element, dice)):
                found[key] = element, selector
                break
    return found


def _showing(root: HtmlElement, key: str) -> list[HtmlElement]:
    """Return the small visible elements that show a value, with those named after it first."""
    elements = []
    for element in root.xpath("//body//*[text()[contains(., $slot)]]", slot=f"@@{key}."):
        if key == "price":
            element = _around_whole_price(element)
        line = [element, *element.iterancestors()]
        text = " ".join(re.sub(r"@@.*?@@", "#", element.text_content()).split())
        is_hidden = any(
            each.tag in _NOT_SHOWN
            or each.get("hidden") is not None
            or "display:none" in each.get("style", "").replace(" ", "")
            for each in line
        )
        is_one_price = key != "price" or not re.search(r"\d", text)
        if len(text) < 30 and is_one_price and not is_hidden:
            names = " ".join(value for each in line[:2] for value in each.values()).lower()
            elements.append((key not in names, element))
    return [element for _, element in sorted(elements, key=lambda pair: pair[0])]


def _around_whole_price(element: HtmlElement) -> HtmlElement:
    """Return the nearest element that has both parts of a split price, or else this one."""
    parts = [part.encode().hex() for part in (WHOLE_ONLY, CENTS_ONLY)]
    line = (element, *element.iterancestors())
    return next(e for e in line if len({part in e.text_content() for part in parts}) == 1)


def _selector_for(root: HtmlElement, element: HtmlElement, dice: random.Random) -> str | None:
    """Return a short selector whose first match is the element."""
    own = _simple_selectors(element)
    dice.shuffle(own)
    if element.tag == "h1":
        own.insert(dice.choice((0, 0, len(own))), "h1")
    outer = [
        name for each in islice(element.iterancestors(), 3) for name in _simple_selectors(each)
    ]
    nested = [f"{name} {own[0] if own else element.tag}" for name in outer]
    path, placed = "", []
    for each in islice((element, *element.iterancestors()), 4):
        place = 1 + sum(isinstance(other.tag, str) for other in each.itersiblings(preceding=True))
        placed += [name + path for name in _simple_selectors(each)[:1] if path]
        path = f" > {each.tag}:nth-child({place}){path}"
        if not _PLAIN_NAME.fullmatch(each.tag):
            break
    choices = own[:4] + nested[:5] + placed
    return next((each for each in choices if root.cssselect(each)[:1] == [element]), None)


def _simple_selectors(element: HtmlElement) -> list[str]:
    classes = [name for name in element.get("class", "").split() if _PLAIN_NAME.fullmatch(name)]
    selectors = [f".{name}" for name in classes[:2]]
    if classes and _PLAIN_NAME.fullmatch(element.tag):
        selectors.append(".".join([element.tag, *classes[:3]]))
    for key, form in (("id", "#{}"), ("itemprop", "[itemprop={}]")):
        if _PLAIN_NAME.fullmatch(element.get(key, "")):
            selectors.append(form.format(element.get(key)))
    return selectors


def _spot_of(element: HtmlElement) -> Spot:
    attributes = "".join(f' {key}="{escape(value)}"' for key, value in element.items())
    children = "".join(lxml.html.tostring(child, encoding="unicode") for child in element)
    inner = escape(element.text or "") + children
    return Spot(f"<{element.tag}{attributes}>", inner, f"</{element.tag}>")


def _price_fields(root: HtmlElement, visible: Field | None) -> Iterator[Field]:
    """Yield the ways in which a user might read the price, the likelier ones several times."""
    if visible and visible.config:
        shown = text_of(fill(visible.truth or "", {"price": 1000.25}))
        mark = "," if ",25" in "".join(shown.split()) or "1.000" in shown else "."
        number = visible.config | {"type": "number", "decimal_separator": mark}
        yield from [Field(number, "element", None)] * 4
        yield visible
    blocks = root.xpath("//script[@type='application/ld+json']/text()")
    if any("@@amount" in block and '"Product"' in block for block in blocks):
        config = {"retrieve": "jsonld", "path": "Product.offers.price", "type": "number"}
        yield Field(config, "data", None)
    for selector in _PRICE_METAS:
        if any("@@amount" in meta.get("content", "") for meta in root.cssselect(selector)[:1]):
            yield Field({"selector": selector, "attr": "content", "type": "number"}, "data", None)
