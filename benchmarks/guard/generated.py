"""Generates shops, listings of boxes, job boards and JSON APIs, with seeded markup and configs."""

import random
from typing import Any

from benchmarks.guard.sites import Field, Form, Site
from benchmarks.guard.templates import Spot, money_slot, slot

# Each has a language, a currency's symbol and code, the number's marks, and the symbol's place.
_LOCALES = (
    ("en", "$", "USD", ",", ".", "{symbol}{price}"),
    ("en", "£", "GBP", ",", ".", "{symbol}{price}"),
    ("de", "€", "EUR", ".", ",", "{price} {symbol}"),
    ("sv", "kr", "SEK", " ", ",", "{price} {symbol}"),
    ("en", "$", "USD", ",", ".", "<small>{symbol}</small>{price}"),
    ("en", "€", "EUR", ",", ".", "Price: {symbol}{price}"),
)
_CLASS_WORDS = {
    "title": ("title", "name", "heading"),
    "price": ("price", "amount", "cost"),
    "sku": ("sku", "code", "ref"),
    "brand": ("brand", "maker", "vendor"),
    "stock": ("stock", "availability", "status"),
    "text": ("description", "summary", "copy"),
    "count": ("reviews", "votes", "rating-count"),
    "weight": ("weight", "mass", "spec"),
}
_JOB_LABELS = {"price": "Salary", "brand": "Company", "sku": "Reference", "stock": "Status"}


class _Builder:
    """Collects one site's spots and fields."""

    def __init__(self, name: str) -> None:
        self.dice = dice = random.Random(name)
        self.language, symbol, code, group, self.mark, order = dice.choice(_LOCALES)
        self.symbol, self.code = slot("symbol", symbol), slot("code", code)
        self.has_cents = dice.random() < 0.8 and "jobs" not in name
        price = money_slot("price", group, self.mark, 2 * self.has_cents)
        self.price = order.format(symbol=self.symbol, price=price)
        self._naming = dice.choice(("{}", "product-{}", "pdp__{}", "js-{}", "hashed"))
        self.spots: dict[str, Spot] = {}
        self.fields: dict[str, Field] = {}

    def class_for(self, word: str) -> str:
        if self._naming == "hashed":
            return f"css-{self.dice.getrandbits(24):06x}"
        return self._naming.format(word)

    def content(self, name: str) -> tuple[str, dict[str, Any], str | None]:
        """Return what a field's spot shows, the keys that convert it, and its true text."""
        if name == "price" and self.dice.random() < 0.75:
            return self.price, {"type": "number", "decimal_separator": self.mark}, None
        if name == "price":
            return self.price, {}, self.price
        if name == "count":
            keys = self.dice.choice(({}, {"pattern": r"(\d+)"}))
            return f"{slot(name)} reviews", keys | {"type": "integer"}, None
        if name == "weight":
            shown = f"{slot(name)} {slot('unit', 'kg')}"
            number = {"type": "number", "decimal_separator": "."}
            return self.dice.choice(((shown, number, None), (shown, {}, shown)))
        if name == "sku" and self.dice.random() < 0.4:
            return f"Ref: {slot(name)}", {"pattern": r"Ref: (.+)"}, slot(name)
        return slot(name), {}, slot(name)

    def add(self, name: str, spot: Spot, field: Field) -> str:
        self.spots[name], self.fields[name] = spot, field
        return slot(f"spot_{name}")

    def element(self, name: str, tag: str = "") -> str:
        tag = tag or self.dice.choice(("span", "div", "p", "strong"))
        style = self.class_for(self.dice.choice(_CLASS_WORDS[name]))
        inner, keys, truth = self.content(name)
        finders = [
            {"selector": f".{style}"},
            {"selector": f"{tag}.{style}"},
            {"xpath": f".//{tag}[contains(@class, '{style}')]"},
        ]
        finder = self.dice.choice(finders + [{"selector": tag}] * 4 * (tag in ("h1", "h3")))
        spot = Spot(f'<{tag} class="{style}">', inner, f"</{tag}>")
        markup = self.add(name, spot, Field(finder | keys, "element", truth))
        if self.dice.random() < 0.5:
            return markup
        return f'<div class="{self.class_for(self.dice.choice(("row", "block")))}">{markup}</div>'

    def elements(self, *optional: str) -> str:
        names = ["price", "stock", *self.dice.sample(optional, len(optional) - 1)]
        self.dice.shuffle(names)
        return "\n".join(map(self.element, names))

    def document(self, body: str, head: str = "") -> str:
        return (
            f'<!doctype html><html lang="{self.language}"><head>{slot("head")}'
            f"<title>{slot('title')} | Harbour</title>{head}</head><body>{slot('top')}"
            '<header><a href="/">Harbour</a><nav><a href="/help">Help</a></nav></header>'
            f'<main class="{self.class_for("main")}">{body}</main>'
            "<footer><p>Harbour Ltd, since 1998. Call 555 0100.</p></footer></body></html>"
        )

    def site(self, name: str, template: str, **more: Any) -> Site:
        more.setdefault("usual_price", self.dice.choice((40, 90, 300, 1200)))
        more |= {"has_cents": self.has_cents, "has_etags": self.dice.random() < 0.5}
        return Site(name, template, self.spots, self.fields, **more)


def shop(name: str) -> Site:
    build = _Builder(name)
    body = build.element("title", "h1") + build.elements("sku", "brand", "text", "count", "weight")
    body += "<form><button>Add to basket</button></form>"
    head = build.dice.choice(("", f'<link rel="canonical" href="{slot("path")}">'))
    if build.dice.random() < 0.5:
        head += (
            f'<script type="application/ld+json">{{"@type": "Product", "name": "{slot("title")}", '
            f'"offers": {{"@type": "Offer", "price": "{money_slot("amount")}", '
            f'"priceCurrency": "{build.code}", "availability": "{slot("schema")}"}}}}</script>'
        )
    return build.site(name, build.document(body, head), has_offers=build.dice.random() < 0.4)


def boxes(name: str) -> Site:
    build = _Builder(name)
    body = build.element("title", "h3") + build.elements("sku", "brand", "text", "count")
    box = (
        f'<li class="entry">{slot("top")}{body}<a class="more" href="{slot("path")}">More</a></li>'
    )
    return build.site(name, box, layout="boxes", has_offers=build.dice.random() < 0.4)


def jobs(name: str) -> Site:
    build = _Builder(name)
    table, row, label, cell = build.dice.choice(
        (("table", "tr", "th", "td"), ("dl", "div", "dt", "dd"))
    )
    way, rows, config = build.dice.choice(("labels", "xpath", "position")), "", {}
    for place, (field, words) in enumerate(_JOB_LABELS.items(), 1):
        inner, keys, truth = build.content(field)
        if field == "price":
            inner = f"{inner.removeprefix('Price: ')} {slot('period', 'per year')}"
            truth = truth and inner
        finder = {"selector": f".facts {row}:nth-child({place}) {cell}"}
        if way == "xpath":
            finder = {"xpath": f"//{label}[.='{words}']/following-sibling::{cell}"}
        read: dict[str, Any] | None = finder | keys
        if way == "labels" and field != "price":
            read, truth = None, inner
        markup = build.add(
            field, Spot(f"<{cell}>", inner, f"</{cell}>"), Field(read, "cell", truth)
        )
        rows += f"<{row}><{label}>{words}</{label}>{markup}</{row}>"
    if way == "labels":
        mapping = {words: field for field, words in _JOB_LABELS.items() if field != "price"}
        selectors = {"selector": f".facts {row}", "key_selector": label, "value_selector": cell}
        config = {"batch_fields": selectors | {"mapping": mapping}}
    body = f'{build.element("title", "h1")}<{table} class="facts">{rows}</{table}>'
    body += build.element("text") + build.element("count")
    more = {"config": config, "usual_price": 55_000, "is_job_board": True}
    return build.site(name, build.document(body), **more)


def api(name: str) -> Site:
    build = _Builder(name)
    members = [f'"id": {slot("id")}', f'"url": "{slot("path")}"']
    form: Form = "json"
    for field, words in _CLASS_WORDS.items():
        key = build.dice.choice(words).replace("-", "_")
        if field in ("price", "count", "weight"):
            inner = money_slot("price", none="null") if field == "price" else slot(field)
            keys = build.dice.choice(({}, {"type": "number"}))
            spot, read = Spot(f'"{key}": ', inner, ""), Field({"path": key} | keys, form, None)
        else:
            spot, read = (
                Spot(f'"{key}": "', slot(field), '"'),
                Field({"path": key}, form, slot(field)),
            )
        members.append(build.add(field, spot, read))
    members += (f'"currency": "{build.code}"', f'"weight_unit": "{slot("unit", "kg")}"')
    return build.site(name, f"{{{', '.join(members)}}}", layout="api")
