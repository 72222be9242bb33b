"""The ways in which a site really changes, and the config still reads the truth."""

import json
import re
from random import Random

from benchmarks.guard.changes import Change, adder
from benchmarks.guard.sites import Page

HONEST: list[Change] = []
honest = adder(HONEST, is_fault=False, usual=("all",))

_CLASSES = re.compile(r'(?<= class=")[^"]*')


def _discount(page: Page, dice: Random) -> float:
    """Lower the price by the site's one rate or by a rate of its own, and return the one before."""
    rates = dice.choice(((0.8,), (0.5,), (0.9, 0.75, 0.6, 0.3)))
    return page.reprice(rates[page.truth["id"] % len(rates)])


@honest("sale")
@honest("sale ending", "ending")
def lower_prices(page: Page, dice: Random) -> None:
    _discount(page, dice)


@honest("sale with new markup", "all", "all", "third")
@honest("sale ending", "ending")
def old_price_beside(page: Page, dice: Random) -> None:
    spot = page.spot("price")
    former = page.inner("price", price=_discount(page, dice))
    struck = dice.choice(
        (
            f"<del>{former}</del>",
            f'<s class="u-muted">Was {former}</s>',
            f'<span class="compare-at">{former}</span>',
            f'<span style="text-decoration:line-through">{former}</span>',
        )
    )
    now = dice.choice(
        (
            spot.write(page.values),
            spot.with_attribute("class", "is-reduced").write(page.values),
            f"<ins>{spot.write(page.values)}</ins>",
        )
    )
    form = dice.choice(("{0} {1}", "{1} {0}", '<span class="deal">{0} {1} <em>Sale</em></span>'))
    page.markup["price"] = form.format(struck, now)


@honest("sale with new markup", "all", "all", "third")
@honest("sale ending", "ending")
def old_element_struck_out_after(page: Page, dice: Random) -> None:
    spot, regular = page.spot("price"), _discount(page, dice)
    former = page.written("price", price=regular, amount=regular)
    now = spot.with_attribute("class", dice.choice(("sale", "t-red"))).write(page.values)
    page.markup["price"] = f"{now} <del>{former}</del>"


@honest("sale with new markup", "all", "all", "third")
def old_price_inside(page: Page, dice: Random) -> None:
    page.spot("price", "element", "cell")
    page.require(page.site.fields["price"].truth is None)
    former = page.inner("price", price=_discount(page, dice))
    form = dice.choice(("<ins>{}</ins> <del>{}</del>", "Now {} <s>{}</s>"))
    page.show("price", form.format(page.inner("price"), former))


@honest("price rise")
def higher_prices(page: Page, dice: Random) -> None:
    page.reprice(dice.choice((1.03, 1.1, 1.25, 2)))


@honest("one price tripling", "one")
def tripled_price(page: Page, dice: Random) -> None:
    page.reprice(3)


@honest("dearer range", "new")
def dearer_items(page: Page, dice: Random) -> None:
    page.reprice(dice.choice((4, 10, 30)))
    page.change(brand="Aurum Atelier", title=f"Signature {page.truth['title']}")


@honest("selling out", "half")
def sold_out(page: Page, dice: Random) -> None:
    page.require("stock" in page.site.fields)
    page.change(**page.site.stocked(is_available=False))


@honest("selling out, with no price", "half")
def price_withdrawn(page: Page, dice: Random) -> None:
    page.change(price=None, amount=None, **page.site.stocked(is_available=False))
    if page.site.layout != "api" and "price" in page.site.spots:
        notice = '<em class="unavailable">Currently unavailable</em>'
        emptied = page.site.spots["price"].write(page.values, "")
        page.markup["price"] = dice.choice((notice, emptied + notice))


@honest("selling out, with no price", "half")
def price_left_in_the_metadata(page: Page, dice: Random) -> None:
    page.spot("price")
    page.require("@@amount" in page.site.template)
    amount = page.values["amount"]
    price_withdrawn(page, dice)
    page.values["amount"] = amount


@honest("restyle", "all", "all", "third")
def new_wrappers(page: Page, dice: Random) -> None:
    page.spot("title")
    for name, field in page.site.fields.items():
        if field.form == "element":
            styled = page.site.spots[name].with_attribute("class", f"tw-{dice.randrange(99)}")
            page.markup[name] = f'<span class="cell">{styled.write(page.values)}</span>'
    page.top = '<div class="ribbon">Welcome to our new look</div>'


@honest("restyle", "all", "all", "third")
def new_class_names(page: Page, dice: Random) -> None:
    page.require(page.site.layout != "api")
    configs = [page.site.config, *(field.config for field in page.site.fields.values())]
    kept = {"entry", "more", *re.findall(r"[\w-]+", json.dumps(configs))}

    def renamed(classes: re.Match[str]) -> str:
        return " ".join(name if name in kept else f"n-{name[::-1]}" for name in classes[0].split())

    page.finish = lambda markup: _CLASSES.sub(renamed, markup)


@honest("restyle", "all", "all", "third")
def sticky_bar(page: Page, dice: Random) -> None:
    page.spot("price")
    page.top = f'<div class="buy-bar">{page.written("title")}{page.written("price")}</div>'


@honest("restyle", "all", "all", "third")
def new_price_style(page: Page, dice: Random) -> None:
    page.spot("price", "element", "cell")
    page.require(page.site.fields["price"].truth is None)
    forms = ("<bdi>{}</bdi>", "{} <small>incl. VAT</small>", "Only {}")
    page.show("price", dice.choice(forms).format(page.inner("price")))


@honest("text gaining a line")
def added_line(page: Page, dice: Random) -> None:
    name = "text" if "text" in page.site.fields else "title"
    line = dice.choice(("Free returns within 30 days.", "New for 2027!", "Now with free delivery."))
    form = dice.choice(("{0} {1}", "{0} {1}", "{1} {0}"))
    page.change(**{name: form.format(page.truth[name], line)})


@honest("counters moving")
def moved_counter(page: Page, dice: Random) -> None:
    page.require("count" in page.site.fields)
    count, own = page.truth["count"], page.truth["id"] % 7 + 1
    page.change(count=dice.choice((count + 1, count + own, count * 2 + own)))


@honest("renamed brand")
def renamed_brand(page: Page, dice: Random) -> None:
    page.require("brand" in page.site.fields)
    if (old := page.truth["brand"]) == page.items[1]["brand"]:
        page.change(brand=dice.choice((f"{old} Group", "Veltra", old.upper())))
