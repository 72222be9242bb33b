"""The ways in which a site answers 200 and the config reads a wrong value."""

import json
from random import Random

from benchmarks.guard.changes import Change, adder
from benchmarks.guard.sites import Page, priced
from benchmarks.guard.templates import Spot, text_of

FAULTS: list[Change] = []
fault = adder(FAULTS, is_fault=True, usual=("all", "all", "third", "third", "growing"))

_WORDS = ("title", "brand", "sku", "text")
_SHOWN = ("element", "cell")
_ANY = ("element", "cell", "json")
_LABELS = {
    "title": "Product details",
    "brand": "Brand",
    "sku": "Item number",
    "stock": "Availability",
}
_CURRENCIES = (("¥", "JPY", 151), ("Kč", "CZK", 23), ("CA$", "CAD", 1.36), ("₪", "ILS", 0.13))


def struck_out(spot: Spot, page: Page, dice: Random, price: float) -> str:
    """Return the spot with this price, struck out in one of the ways that shops use."""
    values = page.values | priced(price)
    tag = dice.choice(("del", "s", "strike"))
    style = dice.choice(("old", "was-price", "price--compare", "is-crossed", "rrp", "x7f2a"))
    return dice.choice(
        (
            f"<{tag}>{spot.write(values)}</{tag}>",
            spot.write(values, f"<{tag}>{spot.inner}</{tag}>"),
            spot.with_attribute("class", style).write(values),
            spot.with_attribute("style", "text-decoration: line-through;").write(values),
            f'<span class="{style}">{spot.write(values)}</span>',
        )
    )


def _require_a_number(page: Page) -> None:
    """A field with no type would store both amounts, which is neither clearly right nor wrong."""
    page.require(page.site.fields["price"].truth is None)


def _list_price(page: Page, dice: Random) -> float:
    return page.site.rounded(page.truth["price"] * dice.choice((1.1, 1.25, 1.6)))


@fault("struck-out price")
def list_price_first(page: Page, dice: Random) -> None:
    page.put_before("price", struck_out(page.spot("price"), page, dice, _list_price(page, dice)))


@fault("struck-out price")
def list_price_inside(page: Page, dice: Random) -> None:
    page.spot("price", *_SHOWN)
    _require_a_number(page)
    former = page.inner("price", price=_list_price(page, dice))
    form = dice.choice(
        ("<del>{}</del> {}", "<s>{}</s> <ins>{}</ins>", '<span class="was">{}</span> {}')
    )
    page.show("price", form.format(former, page.inner("price")))


@fault("hidden sale")
def sale_price_beside(page: Page, dice: Random) -> None:
    spot, regular = page.spot("price"), page.reprice(dice.choice((0.5, 0.7, 0.85)))
    sale = f'<ins class="{dice.choice(("now", "special", "k9d1"))}">{page.inner("price")}</ins>'
    page.markup["price"] = struck_out(spot, page, dice, regular) + sale


@fault("hidden sale")
def sale_price_inside(page: Page, dice: Random) -> None:
    page.spot("price", *_SHOWN)
    _require_a_number(page)
    regular = page.inner("price", price=page.reprice(dice.choice((0.6, 0.8))))
    tag = dice.choice(("del", "s"))
    page.show("price", f"<{tag}>{regular}</{tag}> <b>{page.inner('price')}</b>")


@fault("teaser")
def linked_teaser(page: Page, dice: Random) -> None:
    page.spot("price")
    other = page.neighbour()
    teaser = f'<a href="{other["path"]}">{other["title"]} {page.written("price", **other)}</a>'
    if dice.random() < 0.5:
        page.top = f'<aside class="also-bought">{teaser}</aside>'
    else:
        page.put_before("price", teaser)


@fault("teaser")
def card_of_another_item(page: Page, dice: Random) -> None:
    name, other = page.pick(dice, ("title", "price"), "element"), page.neighbour()
    if dice.random() < 0.5:  # an accessory, which is not among the records
        other = page.site.new_item(1000 + page.truth["id"])
    link = f'<a href="/see{other["path"]}">View</a>'
    page.top = f'<section><div class="tile">{page.written(name, **other)}{link}</div></section>'


@fault("teaser")
def structured_teaser(page: Page, dice: Random) -> None:
    page.pick(dice, ["price"], "data")
    other = page.neighbour()
    offer = {"@type": "Offer", "price": other["price"]}
    product = json.dumps({"@type": "Product", "name": other["title"], "offers": offer})
    page.head = (
        f'<script type="application/ld+json">{product}</script>'
        f'<meta itemprop="price" content="{other["price"]}">'
    )


@fault("instalment")
def instalment_first(page: Page, dice: Random) -> None:
    spot, months = page.spot("price"), dice.choice((3, 4, 12))
    values = page.values | priced(round(page.truth["price"] / months, 2))
    forms = (
        f'<span class="finance">or {months} payments of {spot.write(values)}</span>',
        spot.write(values, f"{spot.inner}/month"),
        f"<span>{spot.write(values)} mtl.</span>",
    )
    page.put_before("price", dice.choice(forms))


@fault("instalment")
def instalment_inside(page: Page, dice: Random) -> None:
    page.spot("price")
    _require_a_number(page)
    part = page.inner("price", price=round(page.truth["price"] / dice.choice((6, 10)), 2))
    page.show("price", f"From {part} a month, or {page.inner('price')}")


@fault("cookie banner")
def consent_dialog(page: Page, dice: Random) -> None:
    page.require(page.site.layout == "pages")
    spot = page.spot(page.pick(dice, ("title", "text"), "element"))
    words = dice.choice(
        ("We value your privacy", "Diese Website verwendet Cookies", "Before you go on")
    )
    box = dice.choice(('id="cookie-notice"', 'role="dialog"', 'class="c-1x9"'))
    page.top = f"<div {box}>{spot.write(page.values, words)}<button>OK</button></div>"


@fault("logo")
def logo_heading(page: Page, dice: Random) -> None:
    spot = page.spot("title")
    page.require(spot.opening.startswith("<h1"))
    inner = dice.choice(
        ("Harbour", '<a href="/">Harbour Online</a>', '<img alt="Harbour" src="/l">')
    )
    is_bare = page.site.fields["title"].config == {"selector": "h1"}
    logo = f'<h1 class="logo">{inner}</h1>' if is_bare else spot.write(page.values, inner)
    page.top = f"<header>{logo}</header>"


@fault("label")
def label_first(page: Page, dice: Random) -> None:
    name = page.pick(dice, (*_LABELS, "price"), *_SHOWN)
    words = _LABELS.get(name, "Our price") + dice.choice(("", ":"))
    page.put_before(name, page.site.spots[name].write(page.values, words))


@fault("swapped fields")
def swapped_words(page: Page, dice: Random) -> None:
    first = page.pick(dice, _WORDS, *_ANY)
    second = page.pick(dice, (name for name in (*_WORDS, "stock") if name != first), *_ANY)
    page.markup[first] = page.written(first, **{first: page.values[second]})
    page.markup[second] = page.written(second, **{second: page.values[first]})


@fault("swapped fields")
def swapped_with_price(page: Page, dice: Random) -> None:
    page.spot("price", *_ANY)
    names = ("count", "weight") if page.site.layout == "api" else ("count", "weight", "sku")
    other = page.pick(dice, names, *_ANY)
    page.show("price", text_of(page.inner(other)))
    page.show(other, text_of(page.inner("price")))


@fault("currency")
def other_currency(page: Page, dice: Random) -> None:
    # A site that names no currency would give no sign of the switch, even to a person.
    if page.site.fields["price"].form in _SHOWN:
        place = page.site.template.index("@@spot_price")
        near = page.site.template[max(0, place - 200) : place + 200]
        page.require("@@symbol" in page.site.spots["price"].inner + near)
    else:
        page.require("@@code" in page.site.template)
    symbol, code, rate = dice.choice(_CURRENCIES)
    page.values |= {"symbol": symbol, "code": code}
    page.values |= priced(page.site.rounded(page.truth["price"] * rate))


@fault("unit")
def price_per_unit(page: Page, dice: Random) -> None:
    page.spot("price", *_SHOWN)
    if page.site.is_job_board:
        period, parts = dice.choice((("per month", 12), ("per hour", 1800), ("a week", 52)))
        page.values |= {"period": period, **priced(round(page.truth["price"] / parts))}
    else:
        unit, factor = dice.choice(((" / kg", 2.5), (" per 100 g", 0.2), (" each", 1 / 6)))
        price = page.site.rounded(page.truth["price"] * factor)
        page.show("price", page.inner("price", price=price) + unit)


@fault("unit")
def other_weight_unit(page: Page, dice: Random) -> None:
    page.spot("weight", *_ANY)
    unit, factor = dice.choice((("g", 1000), ("lb", 2.2), ("oz", 35.3)))
    page.values["unit"] = unit
    page.values["weight"] = f"{page.truth['weight'] * factor:.1f}".removesuffix(".0")


@fault("scale")
def price_in_cents(page: Page, dice: Random) -> None:
    cents = str(round(page.truth["price"] * 100))
    page.values["amount" if page.site.fields["price"].form == "data" else "price"] = cents


@fault("scale")
def cents_in_their_own_element(page: Page, dice: Random) -> None:
    page.spot("price", *_SHOWN)
    page.require(not page.site.is_job_board)
    whole, cents = f"{page.truth['price']:.2f}".split(".")
    page.show("price", page.inner("price", price=f'{whole}<span class="fraction">{cents}</span>'))


@fault("scale")
def salary_in_thousands(page: Page, dice: Random) -> None:
    page.require(page.site.is_job_board)
    page.values["price"] = round(page.truth["price"] / 1000)


@fault("shared value")
def placeholder_price(page: Page, dice: Random) -> None:
    price = dice.choice((0, 1, 9999, page.items[1]["price"]))
    is_everywhere = page.site.fields["price"].form == "data" or dice.random() < 0.5
    page.values |= priced(price) if is_everywhere else {"price": price}


@fault("shared value")
def placeholder_words(page: Page, dice: Random) -> None:
    name = page.pick(dice, ("title", "sku", "text"), *_ANY)
    words = dice.choice(("undefined", "{{ product.name }}", "Loading...", "Untitled", "N/A"))
    page.markup[name] = page.written(name, **{name: words})


@fault("cached page")
def page_of_one_item(page: Page, dice: Random) -> None:
    page.require(page.site.layout == "pages")
    page.values = dict(dice.choice((page.items[1], page.items[9], page.site.new_item(999))))


@fault("empty field")
def renamed_element(page: Page, dice: Random) -> None:
    name = page.pick(dice, ("price", "price", "title", "sku", "brand"), "element")
    page.markup[name] = f'<data class="{dice.choice(("v2", "u-fz3"))}">{page.inner(name)}</data>'


@fault("empty field")
def value_moved_away(page: Page, dice: Random) -> None:
    name = page.pick(dice, ("price", "price", "sku", "brand"), *_SHOWN)
    page.top = f'<div class="sticky-bar"><b>{page.inner(name)}</b></div>'
    page.show(name, "")


@fault("empty field")
def renamed_key(page: Page, dice: Random) -> None:
    name = page.pick(dice, ("price", "title", "sku"), "json")
    page.markup[name] = page.written(name).replace('":', '_v2":', 1)


@fault("empty field")
def structured_price_dropped(page: Page, dice: Random) -> None:
    page.pick(dice, ["price"], "data")
    page.require("price" in page.site.spots)
    page.values["amount"] = None
