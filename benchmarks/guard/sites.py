"""A site under test: its items, their daily churn, its pages, and the config that reads them."""

import random
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from benchmarks.guard.templates import Spot, Values, fill, text_of

# Where the config reads a field. `data` is JSON-LD or a meta tag, and `json` is an API's member.
Form = Literal["element", "cell", "data", "json"]
Items = dict[int, Values]

SIZE = 20
_ADJECTIVES = "Compact Classic Nordic Rugged Deluxe Folding Vintage Slim Modular Quiet".split()  # noqa: SIM905
_NOUNS = "Lamp Kettle Backpack Chair Speaker Blender Jacket Drill Monitor Tent Clock".split()  # noqa: SIM905
_JOBS = "Engineer Analyst Nurse Designer Accountant Chef Planner Technician".split()  # noqa: SIM905
_GRADES = "Senior Junior Lead Principal Trainee Regional".split()  # noqa: SIM905
_TEAMS = "Logistics Payments Research Retail Energy Support Marine Media".split()  # noqa: SIM905
_BRANDS = ("Norvik", "Halden Works", "Ostara", "Brightwell", "Kestrel", "Tamarind Home")
_SENTENCES = (
    "Made to last for years of daily use.",
    "It suits small spaces as well as large ones.",
    "Thousands of people have chosen it.",
    "Ask us if you need more details.",
    "Everything that you need is included.",
    "We updated it this spring.",
)


class DoesNotApply(Exception):
    """The site has nothing that this change could alter."""


@dataclass(frozen=True)
class Field:
    config: dict[str, Any] | None  # None if `batch_fields` reads it
    form: Form
    truth: str | None  # a template of the true text, or None if the config reads a number


@dataclass(frozen=True)
class Site:
    name: str
    template: str  # of one item; the slot `spot_NAME` holds a field's spot, and `top` a banner
    spots: dict[str, Spot]
    fields: dict[str, Field]
    layout: Literal["pages", "boxes", "api"] = "pages"
    config: dict[str, Any] = field(default_factory=dict)  # any further keys
    usual_price: float = 60
    has_cents: bool = True
    has_etags: bool = True
    has_offers: bool = False  # a few items show a struck-out former price on ordinary days too
    is_job_board: bool = False
    is_real: bool = False

    def rounded(self, price: float) -> float:
        if self.has_cents:
            return round(price, 2)
        return round(price, -2 if price > 10_000 else 0)

    def is_true(self, name: str, stored: Any, truth: Values) -> bool:
        template = self.fields[name].truth
        if truth[name] is None or stored is None:
            return truth[name] is None and stored is None
        if template is None:
            return isinstance(stored, int | float) and abs(stored - truth[name]) < 0.001
        return "".join(str(stored).split()) == "".join(text_of(fill(template, truth)).split())

    def new_item(self, number: int) -> Values:
        dice = random.Random(f"{self.name} {number}")
        if self.is_job_board:
            title = f"{dice.choice(_GRADES)} {dice.choice(_JOBS)}, {dice.choice(_TEAMS)}"
        else:
            model = f"{dice.choice('AKMRX')}{dice.randrange(10, 900)}"
            title = f"{dice.choice(_ADJECTIVES)} {dice.choice(_NOUNS)} {model}"
        price = self.usual_price * dice.uniform(0.5, 2)
        price = int(price) + dice.choice((0.99, 0.95, 0.5, 0)) if self.has_cents else price
        return {
            "id": number,
            "path": f"/p/{number}",
            "title": title,
            "sku": f"{dice.choice(('TK', 'BR', 'LX'))}-{dice.randrange(10_000, 99_999)}",
            "brand": dice.choice(_BRANDS),
            "text": f"{title}. {' '.join(dice.sample(_SENTENCES, 2))}",
            "count": dice.randrange(3, 400),
            "weight": dice.randrange(3, 120) / 10,
            **priced(self.rounded(price)),
            **self.stocked(dice.random() > 0.1),
        }

    def stocked(self, is_available: bool) -> Values:
        words = ("Closed", "Open") if self.is_job_board else ("Sold out", "In stock")
        return {"stock": words[is_available], "schema": ("OutOfStock", "InStock")[is_available]}

    def first_items(self) -> Items:
        return {number: self.new_item(number) for number in range(1, SIZE + 1)}

    def next_day(self, items: Items, dice: random.Random, new: int) -> Items:
        """Return the items after three changes of price, one of stock, and `new` arrivals."""
        items = dict(items)
        *repriced, restocked = dice.sample(sorted(items), 4)
        for number in repriced:
            price = items[number]["price"] * dice.choice((0.8, 0.9, 0.95, 1.05, 1.1, 1.2))
            items[number] = {**items[number], **priced(self.rounded(price))}
        was_out = items[restocked]["schema"] == "OutOfStock"
        items[restocked] = {**items[restocked], **self.stocked(was_out)}
        first = max(items) + 1
        return items | {number: self.new_item(number) for number in range(first, first + new)}


def priced(price: float | None) -> Values:
    return {"price": price, "amount": price}


class Page:
    """One item's page, box or JSON object on one day, which a change edits before it is written."""

    def __init__(self, site: Site, item: Values, items: Items) -> None:
        self.site = site
        self.items = items
        self.truth = dict(item)
        self.values = dict(item)  # what the page shows, wherever it shows it
        self.markup: dict[str, str] = {}  # what stands in place of a field's spot
        self.top = self.head = ""
        self.finish: Callable[[str], str] = str

    def change(self, **values: Any) -> None:
        """Change the truth, and with it everything that the page shows."""
        self.truth |= values
        self.values |= values

    def reprice(self, factor: float) -> float:
        """Change the true price, and return the one before."""
        before = self.truth["price"]
        self.change(**priced(self.site.rounded(before * factor)))
        return before

    def pick(self, dice: random.Random, names: Iterable[str], *forms: Form) -> str:
        """Return one of the named fields that the config reads in one of these forms."""
        fields = self.site.fields
        if found := [name for name in names if name in fields and fields[name].form in forms]:
            return dice.choice(found)
        raise DoesNotApply

    def spot(self, name: str, *forms: Form) -> Spot:
        """Return a field's spot, if the config reads it in one of these forms or as an element."""
        if name not in self.site.fields or self.site.fields[name].form not in (
            forms or ["element"]
        ):
            raise DoesNotApply
        return self.site.spots[name]

    def require(self, condition: object) -> None:
        if not condition:
            raise DoesNotApply

    def written(self, name: str, **values: Any) -> str:
        """Return a field's spot as it would be with these values."""
        return self.site.spots[name].write(self.values | values)

    def inner(self, name: str, **values: Any) -> str:
        return fill(self.site.spots[name].inner, self.values | values)

    def show(self, name: str, inner: str) -> None:
        """Put other content in a field's spot, and leave the rest of the page alone."""
        self.markup[name] = self.site.spots[name].write(self.values, inner)

    def put_before(self, name: str, markup: str) -> None:
        self.markup[name] = markup + self.written(name)

    def neighbour(self) -> Values:
        """Return the item that the site recommends on this page."""
        return self.items[(self.truth["id"] + 6) % SIZE + 1]

    def write(self) -> str:
        spots = {name: self.written(name) for name in self.site.spots}
        if self.site.has_offers and self.values["id"] % 6 == 0 and self.values["price"]:
            former = self.site.rounded(self.site.new_item(self.values["id"])["price"] * 2)
            spots["price"] += f' <s class="former">{self.inner("price", price=former)}</s>'
        parts = {f"spot_{name}": markup for name, markup in (spots | self.markup).items()}
        parts |= {"top": self.top, "head": self.head}
        return self.finish(fill(self.site.template, self.values | parts))


def publish(site: Site, pages: Sequence[Page]) -> dict[str, str]:
    """Return the site's documents by path. The listing is at `/`."""
    if site.layout == "api":
        return {"/": f'{{"results": [{", ".join(page.write() for page in pages)}]}}'}
    if site.layout == "boxes":
        return {"/": _listing(page.write() for page in pages)}
    entry = '<li class="entry"><a href="{path}">{title}</a> {price} {stock}</li>'
    listing = _listing(entry.format_map(page.truth) for page in pages)
    return {"/": listing} | {page.truth["path"]: page.write() for page in pages}


def _listing(entries: Iterable[str]) -> str:
    return (
        f'<!doctype html><html lang="en"><title>All</title><h1>All</h1><ul>{"".join(entries)}</ul>'
    )


def config_for(site: Site, url: str, *, check_values: bool) -> dict[str, Any]:
    boxes = {"item_selector": "li.entry", "link_selector": "a"}
    listings = {
        "pages": boxes,
        "boxes": boxes | {"link_selector": "a.more", "follow_links": False},
        "api": {"items_path": "results", "link_path": "url", "follow_links": False},
    }
    return {
        "sources": [{"url": url}],
        "request": {"rate_limit": 0, "retries": 0},
        "listing": listings[site.layout],
        "fields": {name: each.config for name, each in site.fields.items() if each.config},
        "watch": [{"on": "changed", "field": "price"}, {"on": "added"}],
        "health": {"check_values": check_values},
        **site.config,
    }
