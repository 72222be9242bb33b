"""Invents a site from a seed, crawls it, redesigns it, and scores what `repair` makes of that.

The generator knows every true value, so a proposal is judged on all the items, sampled or not.
"""

import json
from dataclasses import dataclass, field
from datetime import date, timedelta
from html import escape
from random import Random

from bylgja.authoring.preview.pages import lenient
from bylgja.authoring.repair.command import repair
from bylgja.crawl.sources import checked_source
from bylgja.extract.extractor import Extractor
from bylgja.model.extraction import Reading, Step
from bylgja.model.fetching import Page, Request
from tests.support.shop import crawl_here
from tests.support.site import Reply

WORDS = [
    a + b for a in ("Am", "Bre", "Cor", "Dun", "El", "Fen") for b in ("ber", "wick", "ly", "ton")
]
CHOICES = {
    "stock": ["In stock", "In stock", "Sold out", "Ships next week"],
    "city": ["Oslo", "Porto", "Graz", "Lyon", "Turku", "Gdańsk"],
    "material": ["Oak", "Steel", "Linen", "Glass", "Cork"],
    "currency": ["EUR"],
}
THEMES = [
    ["title", "price", "stock", "description", "tags", "image", "rating", "currency"],
    ["title", "company", "city", "salary", "posted", "tags", "email"],
    ["title", "price", "company", "posted", "description", "city", "rating"],
]
FACTS = {"sku": "Code", "material": "Material", "weight": "Weight"}
OPTIONS = {
    "price": {"type": "number"},
    "salary": {"type": "integer"},
    "posted": {"type": "date", "date_order": "DMY"},
    "rating": {"pattern": r"([\d.]+) of 5", "type": "number"},
    "email": {"attr": "href", "pattern": "mailto:(.+)"},
    "image": {"attr": "src"},
    "tags": {"multiple": True},
}
PER_PAGE, PAGES = 10, 3


def invent(rng, number):
    words = rng.sample(WORDS, 6)
    return {
        "title": f"{words[0]} {words[1]} {number}",
        "price": rng.randrange(500, 190_000) / 100,
        "salary": rng.randrange(30, 120) * 1000,
        "company": f"{words[2]} & Co",
        "description": f"Made in {words[3]} since {1900 + number}, and sold from {words[4]}.",
        "tags": [word.lower() for word in words[: rng.randint(1, 4)]],
        "image": f"/img/{number}-{words[0].lower()}.jpg",
        "rating": rng.randrange(10, 50) / 10,
        "posted": (date(2026, 1, 1) + timedelta(rng.randrange(300))).isoformat(),
        "email": f"{words[5].lower()}{number}@example.org",
        "sku": f"K-{1000 + number * 7}",
        "weight": f"{rng.randint(1, 40)} kg" if rng.random() < 0.85 else None,
        **{name: rng.choice(values) for name, values in CHOICES.items()},
    }


@dataclass
class Design:
    """How a site spells its pages. The default one is what its config was written for."""

    rng: Random
    naming: str = "kept"
    share_renamed: float = 0
    tags: dict = field(default_factory=dict)
    wrapped: set = field(default_factory=set)
    order: list | None = None
    facts: str = "table"
    in_attribute: str | None = None
    gone: str | None = None
    old_price: str | None = None
    has_related: bool = False
    has_crumbs: bool = False
    next_text: str = "Next"
    names: dict = field(default_factory=dict)

    def css(self, name):
        if name not in self.names:
            noise = "".join(self.rng.choices("abcdefghkmnpqxyzABCDXYZ0123456789", k=6))
            self.names[name] = name
            if self.rng.random() < self.share_renamed:
                self.names[name] = {
                    "prefixed": f"ui-{name}-view",
                    "renamed": f"{self.rng.choice(WORDS)}-{WORDS[len(self.names) % 24]}".lower(),
                    "hashed": f"css-{noise}",
                    "modules": f"Page_{name}__{noise}",
                }[self.naming]
        return self.names[name]

    def element(self, name, tag, inner, attributes=""):
        tag = self.tags.get(name, tag)
        markup = f'<{tag} class="{self.css(name)}"{attributes}>{inner}</{tag}>'
        return (
            f'<div class="{self.css("block")}">{markup}</div>' if name in self.wrapped else markup
        )


def redesign(rng, names):
    def some(share):
        return [name for name in names if rng.random() < share]

    movable = [n for n in names if n in ("price", "company", "city", "posted", "stock", "salary")]
    plain = [name for name in some(0.4) if name not in ("email", "image", "tags")]
    return Design(
        Random(rng.random()),
        naming=rng.choice(["prefixed", "renamed", "hashed", "modules"]),
        share_renamed=rng.choice([0.5, 1, 1]),
        tags={
            n: rng.choice(["h1", "h2", "div"] if n == "title" else ["div", "span", "b"])
            for n in plain
        },
        wrapped={*some(0.4), *(["card"] if rng.random() < 0.4 else [])},
        order=rng.sample(names, len(names)) if rng.random() < 0.6 else None,
        facts=rng.choice(["table", "dl", "ul", "divs", "inline"]),
        in_attribute=rng.choice(movable) if rng.random() < 0.35 else None,
        gone=rng.choice(names[1:]) if rng.random() < 0.35 else None,
        old_price=rng.choice([None, "del", "class", "unmarked", "always"]),
        has_related=rng.random() < 0.7,
        has_crumbs=rng.random() < 0.5,
        next_text=rng.choice(["Next", "›", "Older posts", "Next page »"]),
    )


class World:
    def __init__(self, seed, site):
        self.rng = rng = Random(seed)
        self.site = site
        self.shape = rng.choice(["links", "links", "cards", "cards", "boxes", "table"])
        self.names = list(rng.choice(THEMES))
        if self.shape == "table":
            self.names = [name for name in self.names if name not in ("tags", "description")]
        self.has_pages = self.shape in ("links", "cards")
        self.facts_by = rng.choice(["batch", "xpath"]) if self.has_pages else None
        self.listed = self.names[1:3] if self.shape == "cards" else []
        self.has_json_ld = rng.random() < 0.25
        self.is_german = rng.random() < 0.3
        self.items = {number: invent(rng, number) for number in range(PER_PAGE * PAGES)}
        self.was = {}
        self.design = Design(rng)
        site.fallback = lambda visit: self.answer(visit.path)

    def config(self):
        def rule(name):
            css = "h1" if name == "title" and self.has_pages else f".{name}"
            return {"selector": css + " li" * (name == "tags"), **OPTIONS.get(name, {})}

        origin = {"url": self.site.url("/list/1"), "pagination": {"next_selector": "a.forward"}}
        fields = {name: rule(name) for name in self.names if name not in self.listed}
        config = {"sources": [origin], "listing": {"item_selector": ".card"}, "fields": fields}
        if self.shape == "links":
            config["listing"] = {"link_selector": ".card a.open"}
        elif self.shape == "cards":
            listed = {name: rule(name) for name in self.listed}
            config["listing"] |= {"link_selector": "a.open", "fields": listed}
        else:
            config["key"] = ["title"]
        if self.facts_by == "batch":
            rows = {"selector": "table.facts tr", "key_selector": "th", "value_selector": "td"}
            config["batch_fields"] = {**rows, "mapping": {v: k for k, v in FACTS.items()}}
        elif self.facts_by == "xpath":
            fields |= {
                n: {"xpath": f"//th[.='{v}']/following-sibling::td"} for n, v in FACTS.items()
            }
        return config

    def move_on(self):
        """A new design, some new values, and two new items."""
        rng = self.rng
        self.design = redesign(rng, self.names)
        share = rng.choice([0, 0.1, 0.25])
        for number, item in self.items.items():
            fresh = invent(rng, number)
            item |= {n: fresh[n] for n in ("stock", "rating", "salary") if rng.random() < share}
            if rng.random() < share:  # a sale: the stored price is now the old one
                self.was[number] = item["price"]
                item["price"] = round(item["price"] * 0.8, 2)
            elif rng.random() < 0.3:
                self.was[number] = round(item["price"] * 1.25, 2)
        self.items = {n: invent(rng, n) for n in (100, 101)} | self.items

    def truth(self, number, name):
        return None if name == self.design.gone else self.items[number][name]

    def numbers(self, page):
        return list(self.items)[(page - 1) * PER_PAGE : page * PER_PAGE]

    def answer(self, path):
        kind, _, number = path[1:].partition("/")
        if kind not in ("list", "item"):
            return Reply("not found", 404)
        content = self.listing(int(number)) if kind == "list" else self.detail(int(number))
        menu = '<nav><a href="/">Home</a> <a href="/about">About</a></nav>'
        footer = "<footer><p>All prices in <b>EUR</b>.</p><span>In stock</span></footer>"
        language = "de" if self.is_german else "en"
        return f'<html lang="{language}"><title>Site</title><body>{menu}{content}{footer}'

    def money(self, amount):
        if self.is_german:
            return f"{amount:,.2f} €".translate(str.maketrans(",.", ".,"))
        return f"€{amount:,.2f}"

    def part(self, number, name, tag="p"):
        design, value = self.design, self.items[number][name]
        if name == design.gone:
            return self.old_price(number, "span") if name == "price" else ""
        if name == design.in_attribute:
            return design.element(name, "div", "", f' data-value="{escape(str(value))}"')
        if name == "tags":
            return design.element(name, "ul", "".join(f"<li>{each}</li>" for each in value))
        if name == "image":
            return f'<img class="{design.css(name)}" src="{value}">'
        if name == "email":
            return design.element(name, "a", "Write to us", f' href="mailto:{value}"')
        if name == "price":
            now = design.element(name, "span", self.money(value))
            return f"<div>{self.old_price(number, design.tags.get(name, 'span'))} {now}</div>"
        spell = {
            "salary": lambda: self.money(value) + " a year",
            "posted": lambda: date.fromisoformat(value).strftime("%d.%m.%Y"),
            "rating": lambda: f"Rated {value} of 5",
        }.get(name, lambda: escape(value))
        return design.element(name, tag, spell())

    def old_price(self, number, tag):
        kind, design = self.design.old_price, self.design
        # Alone on a page, a list price that equals the price would be the price to any reader.
        is_always = kind == "always" and design.gone != "price"
        amount = self.was.get(number, self.items[number]["price"] if is_always else None)
        if not (kind and amount):
            return ""
        if kind == "del":
            return f"<del>{self.money(amount)}</del>"
        css = f"{design.css('price')} is-old" if kind == "class" else design.css("figure")
        return f'<{tag} class="{css}">{self.money(amount)}</{tag}>'

    def ordered(self, names):
        return [name for name in self.design.order or names if name in names]

    def card(self, number):
        design = self.design
        if self.shape == "table" and design.facts == "table":
            cells = "".join(
                f"<td>{self.part(number, name)}</td>" for name in self.ordered(self.names)
            )
            return f'<tr class="{design.css("card")}">{cells}</tr>'
        if not self.has_pages:
            parts = (self.part(number, name) for name in self.ordered(self.names))
            return design.element("card", "div", "".join(parts))
        title, href = self.items[number]["title"], f' href="/item/{number}"'
        link = f'<a{href}><img src="/t.png"></a><h3>{design.element("open", "a", title, href)}</h3>'
        brand = f'<a href="/brand/{number % 4}">Brand</a>'
        parts = (self.part(number, name) for name in self.ordered(self.listed))
        return design.element("card", "div", link + "".join(parts) + brand)

    def listing(self, page):
        design, cards = self.design, "".join(map(self.card, self.numbers(page)))
        if cards.startswith("<tr"):
            cards = f"<table><tr><th>Item</th><th>Facts</th></tr>{cards}</table>"
        pager = design.element("back", "a", "Back", f' href="/list/{page - 1}"') if page > 1 else ""
        if self.numbers(page + 1):
            pager += design.element("forward", "a", design.next_text, f' href="/list/{page + 1}"')
        side = self.related(page) if self.has_pages else ""
        results = f'<div class="{design.css("results")}">{cards}</div>'
        return f"<main><h1>All items</h1>{side}{results}<div>{pager}</div></main>"

    def related(self, number):
        """Teasers that use the very classes of the item's own values."""
        if not self.design.has_related:
            return ""
        others = Random(number).sample([each for each in self.items if each != number], 3)
        teasers = "".join(
            f'<div class="{self.design.css("teaser")}"><a href="/item/{each}">'
            f"{self.items[each]['title']}</a>"
            + "".join(self.part(each, name) for name in self.names[1:4] if name != "description")
            + "</div>"
            for each in others
        )
        return f'<section class="{self.design.css("more")}">{teasers}</section>'

    def facts(self, number):
        design = self.design
        outer, row = {
            "table": ("table", "<tr><th>{}</th><td>{}</td></tr>"),
            "dl": ("dl", "<dt>{}</dt><dd>{}</dd>"),
            "ul": ("ul", "<li><span>{}</span><span>{}</span></li>"),
            "inline": ("ul", "<li><b>{}:</b> {}</li>"),
            "divs": ("div", f'<div><div class="{design.css("k")}">{{}}</div><div>{{}}</div></div>'),
        }[design.facts]
        names = list(FACTS)[:: -1 if design.order else 1]
        item = self.items[number]
        rows = "".join(row.format(FACTS[name], item[name]) for name in names if item[name])
        return design.element("facts", outer, rows)

    def detail(self, number):
        design, item = self.design, self.items[number]
        names = self.ordered([name for name in self.names if name not in self.listed])
        parts = "".join(self.part(number, n, "h1" if n == "title" else "p") for n in names)
        article = design.element("item", "article", parts + self.facts(number))
        crumbs = f"<nav><a href='/'>Home</a><span>{item['title']}</span></nav>" * design.has_crumbs
        linked = json.dumps({"@type": "Thing", "name": item["title"], "sku": item["sku"]})
        script = f'<script type="application/ld+json">{linked}</script>' * self.has_json_ld
        blocks = [article, self.related(number)][:: -1 if design.order else 1]
        return f"{crumbs}<main>{''.join(blocks)}</main>{script}"


@dataclass
class Score:
    broken: set  # the selectors that the redesign broke, but for a field that is gone
    restored: set
    wrong: set
    reasons: dict


def faults(world, source):
    """The parts of a config that do not give the truth for all of today's site."""
    extractor, found = Extractor(lenient(source)), set()
    names = [*world.names, *(FACTS if world.has_pages else ())]

    def page(path):
        return Page(world.site.url(path), world.answer(path).encode(), "text/html; charset=utf-8")

    def check(number, values, among):
        found.update(n for n in among if (values.get(n) or None) != world.truth(number, n))

    on_pages = [name for name in names if world.has_pages and name not in world.listed]
    for turn in range(1, PAGES + 2):
        numbers, step = world.numbers(turn), Step(0, Request(world.site.url(f"/list/{turn}")))
        read = extractor.read_listing(step, page(f"/list/{turn}"))
        onward = world.site.url(f"/list/{turn + 1}") if world.numbers(turn + 1) else None
        found.update(["next"] * ((read.next and read.next.request.url) != onward))
        links = [world.site.url(f"/item/{n}") if world.has_pages else None for n in numbers]
        if [entry.link for entry in read.entries] != links:
            found.update(["listing", *(name for name in names if name not in on_pages)])
        else:
            for number, entry in zip(numbers, read.entries, strict=True):
                check(number, entry.values, set(names) - set(on_pages))
    for number in world.items if world.has_pages else ():
        reading = extractor.read_detail(page(f"/item/{number}"))
        check(number, reading.values if isinstance(reading, Reading) else {}, on_pages)
    return found


def play(seed, site, home):
    world = World(seed, site)
    home.config("site", world.config())
    assert not faults(world, checked_source(home.workspace, "site"))
    assert crawl_here(home, "site").status == "success"
    world.move_on()
    before = faults(world, checked_source(home.workspace, "site"))
    result = repair(home.workspace, "site", apply=True)
    after = faults(world, checked_source(home.workspace, "site"))
    touched = {
        name
        for proposal in result.proposals
        for name in proposal.names or ["listing" if proposal.where == "listing" else "next"]
    }
    gone = {world.design.gone}
    # A field of the boxes whose own selector still works is not counted with theirs.
    hidden = set(world.listed if world.has_pages else world.names) if "listing" in before else set()
    broken = before - gone - (hidden - touched - after)
    wrong = (touched & (after | gone)) | (after - before)
    return Score(broken, broken - after, wrong, {each.where: each.reason for each in result.doubts})
