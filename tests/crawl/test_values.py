"""The guard holds values that are read from the wrong place, and lets honest changes in."""

import json
import random

import pytest

from bylgja.model.records import Write
from bylgja.store.store import open_store
from tests.support.shop import Shop
from tests.support.site import Reply

FIELDS = {
    "title": {"selector": "h1"},
    "price": {"selector": ".price", "type": "number"},
    "brand": {"selector": "table tr:nth-child(1) td"},
    "weight": {"selector": "table tr:nth-child(2) td", "type": "number"},
    "stock": {"selector": ".stock"},
    "views": {"selector": ".views", "type": "integer"},
    "about": {"selector": ".about"},
}
PARTS = {
    "top": '<header><a href="/">Lampland</a></header>',
    "title": "<h1>{title}</h1>",
    "price": '<span class="price">${price:.2f}</span>',
    "rows": "<tr><th>Brand</th><td>{brand}</td></tr><tr><th>Weight</th><td>{weight} kg</td></tr>",
    "stock": '<p class="stock">{stock}</p>',
    "end": "",
}
PAGE = (
    '{top}<main><div class="product">{title}<div class="buy">{price}<button>Buy</button></div>'
    '<table>{rows}</table>{stock}<p><b class="views">{{views}}</b> views</p>'
    '<div class="about">{{about}}</div></div>{end}</main>'
)
TEASER = '<div class="card"><a href="/p/99">Fan</a><span class="price">${other:.2f}</span></div>'
NAMES = ("Arc", "Birch", "Cove", "Dune", "Elm", "Fjord", "Glen")


def item(number):
    draw = random.Random(number)
    return {
        "title": f"{NAMES[number % 7]} lamp {number}",
        "price": 20 + 3 * number + draw.choice((0.49, 0.95, 0.99)),
        "brand": ("Acme", "Lumo", "Nordlys")[number % 3],
        "weight": round(1.1 + number / 7, 1),
        "stock": "In stock" if number % 5 else "Sold out",
        "views": 100 + 37 * number,
        "about": f"Model {number} is a {draw.choice(NAMES).lower()} lamp for reading.",
    }


class Lamps(Shop):
    """A shop whose pages a test builds from parts, differently for each item if it likes."""

    def __init__(self, site, home, count=24):
        super().__init__(site, home, count, per_page=50)
        self.items = {number: item(number) for number in self.items}
        self.parts = {}
        self.configure(fields=FIELDS)

    def redesign(self, numbers, **parts):
        self.parts.update(dict.fromkeys(numbers, parts))

    def detail(self, number):
        values = self.items[number]
        price = values["price"] or 0
        derived = {"was": price * 1.25, "sale": price * 0.8, "other": 500.5 + number}
        derived |= {"part": price / 4, "cents": price * 100, "grams": values["weight"] * 1000}
        derived |= {"first": item(number)["price"], "monthly": price / 12}
        derived["ounces"] = values["weight"] * 35.274
        page = PAGE.format(**PARTS | self.parts.get(number, {}))
        return page.format(**values, **derived)


@pytest.fixture
def lamps(site, home):
    lamps = Lamps(site, home)
    assert lamps.crawl().records_added == 24
    return lamps


PRICE = PARTS["price"]
FAULTS = {
    "a struck-out price first": (
        {"price": '<del><span class="price">${was:.2f}</span></del>' + PRICE},
        ("price", "struck_out"),
    ),
    "a former price first, known by its class": (
        {"price": '<span class="price price--old">${was:.2f}</span>' + PRICE},
        ("price", "struck_out"),
    ),
    "a hidden sale": (
        {"price": f"<s>{PRICE}</s> <em>${{sale:.2f}}</em>"},
        ("price", "struck_out"),
    ),
    "a hidden sale inside the match": (
        {"price": '<span class="price"><del>${price:.2f}</del> <ins>${sale:.2f}</ins></span>'},
        ("price", "struck_out"),
    ),
    "a hidden sale, struck out by the page's style": (
        {
            "top": "<style>.x .price{{text-decoration:line-through}}</style>",
            "price": f'<span class="x">{PRICE}</span><b>${{sale:.2f}}</b>',
        },
        ("price", "struck_out"),
    ),
    "a bare label before the stock": (
        {"stock": '<p class="stock">Availability</p><p class="stock">{stock}</p>'},
        ("stock", "wrong_element"),
    ),
    "a weight in ounces, with no unit": (
        {"rows": PARTS["rows"].replace("{weight} kg", "{ounces:.1f}")},
        ("weight", "scale"),
    ),
    "a teaser first": ({"top": TEASER}, ("price", "wrong_element")),
    "a teaser in place of the price": ({"price": "", "end": TEASER}, ("price", "wrong_element")),
    "a twin first": (
        {"price": '<span class="price">${part:.2f}</span>' + PRICE},
        ("price", "wrong_element"),
    ),
    "an instalment": (
        {"price": '<span class="price">${part:.2f}/month</span>'},
        ("price", "unit"),
    ),
    "the logo's heading": (
        {"top": "<header><h1>Lampland</h1></header>"},
        ("title", "wrong_element"),
    ),
    "a cookie banner": (
        {"top": '<div id="cookies"><p class="stock">We value your privacy</p></div>'},
        ("stock", "wrong_element"),
    ),
    "a new row above": (
        {"rows": "<tr><th>Colour</th><td>Red {views}</td></tr>" + PARTS["rows"]},
        ("brand", "wrong_element"),
    ),
    "two fields swapped": (
        {"title": "<h1>{stock}</h1>", "stock": '<p class="stock">{title}</p>'},
        ("title", "swapped"),
    ),
    "another currency": (
        {"price": '<span class="price">{sale:.2f} €</span>'},
        ("price", "currency"),
    ),
    "another unit": (
        {"rows": PARTS["rows"].replace("{weight} kg", "{grams:.0f} g")},
        ("weight", "unit"),
    ),
    "cents": ({"price": '<span class="price">${cents:.0f}</span>'}, ("price", "scale")),
    "one price for all": ({"price": '<span class="price">$0.00</span>'}, ("price", "shared_value")),
    "one title for all": ({"title": "<h1>Product details</h1>"}, ("title", "shared_value")),
    "a template that was not filled in": (
        {"stock": '<p class="stock">undefined</p>'},
        ("stock", "wrong_element"),
    ),
    "a twelfth": ({"price": '<span class="price">${monthly:.2f}</span>'}, ("price", "scale")),
    "a renamed class": ({"price": PRICE.replace("price", "cost", 1)}, ("price", "moved")),
}
SPREADS = {"all": range(1, 25), "a third": range(3, 25, 3), "three": (2, 13, 24)}


@pytest.mark.parametrize("spread", SPREADS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_held_and_named(lamps, fault, spread):
    (parts, suspect), numbers = FAULTS[fault], SPREADS[spread]
    before = lamps.values()
    lamps.redesign(numbers, **parts)
    lamps.items[1]["views"] += 1

    run = lamps.crawl()

    cause = "layout_changed" if suspect[1] == "moved" else "wrong_values"
    assert (run.cause, run.records_held) == (cause, len(numbers))
    assert suspect in [(each.field, each.kind) for each in run.suspects]
    before[1]["views"] += 1 not in numbers
    assert lamps.values() == before


@pytest.mark.parametrize("fault", sorted(FAULTS.keys() - {"a renamed class", "a twelfth"}))
def test_new_records_with_the_fault_are_held_even_if_they_come_first(lamps, fault):
    lamps.items = {40: item(40), 41: item(41), **lamps.items}
    lamps.redesign((40, *SPREADS["a third"]), **FAULTS[fault][0])

    run = lamps.crawl()

    assert (run.records_held, run.records_added) == (9, 1)
    assert lamps.values()[41] == lamps.items[41]


@pytest.mark.parametrize("fault", ["a teaser first", "a hidden sale", "cents", "another currency"])
def test_a_fault_is_held_on_a_page_whose_value_has_also_changed(lamps, fault):
    before = lamps.values()
    lamps.redesign(lamps.items, **FAULTS[fault][0])
    lamps.items[1]["price"] = lamps.items[24]["price"] = 77.7

    assert lamps.crawl().records_held == 24
    assert lamps.values() == before


def scaled(name, factor):
    return lambda values: {name: round(values[name] * factor, 2)}


OLD = "${was:.2f}"
RESTYLED = {
    "title": '<section class="top"><h1 class="name">{title}</h1></section>',
    "price": '<aside><div class="now"><span class="price big">USD {price:.2f}</span></div></aside>',
}
HONEST = {
    "a sale": (scaled("price", 0.8), {}),
    "a sale with the old price after it": (
        scaled("price", 0.8),
        {"price": f'<b class="price sale">${{price:.2f}}</b><del class="price">{OLD}</del>'},
    ),
    "a sale with the old price before it": (
        scaled("price", 0.8),
        {"price": f'<span class="was">Was {OLD}</span><p class="deal">{PRICE}</p>'},
    ),
    "a clearance at a tenth": (
        scaled("price", 0.1),
        {"price": "<s>${first:.2f}</s>" + PRICE},
    ),
    "a price rise": (scaled("price", 1.1), {}),
    "a restyle": (lambda values: {}, RESTYLED),
    "a restyle and a price rise": (scaled("price", 1.1), {"price": f"<div>{PRICE}</div>"}),
    "a price rise in a box at the side": (
        scaled("price", 1.1),
        {"price": "", "end": f"<aside>{PRICE}<button>Buy</button></aside>"},
    ),
    "a price rise and a restyle, where the old price is also a model's number": (
        scaled("price", 1.1),
        {"price": f"<i>Model {{first}}</i><div><div>{PRICE}</div></div>"},
    ),
    "a price rise beside a threshold that equals the old price": (
        scaled("price", 1.1),
        {"price": PRICE + "<i>Free delivery over ${first:.2f}</i>"},
    ),
    "a clearance with the lowest earlier price": (
        scaled("price", 0.3),
        {"price": PRICE + "<p>Lowest price in the last 30 days: ${first:.2f}</p>"},
    ),
    "selling out": (lambda values: {"stock": "Out of stock"}, {}),
    "a line more": (lambda values: {"about": f"{values['about']} Free delivery."}, {}),
    "counters moving": (lambda values: {"views": values["views"] + 37}, {}),
    "a renamed brand": (lambda values: {"brand": values["brand"].replace("Acme", "Apex")}, {}),
    "a teaser after the price": (scaled("price", 1.2), {"end": TEASER}),
    "a copy of the price in a bar": (scaled("views", 2), {"top": f"<nav>{PRICE}</nav>"}),
}


@pytest.mark.parametrize("spread", ["all", "a third"])
@pytest.mark.parametrize("change", HONEST)
def test_an_honest_change_is_stored(lamps, change, spread):
    edit, parts = HONEST[change]
    for number in SPREADS[spread]:
        lamps.items[number] |= edit(lamps.items[number])
    lamps.items[3]["price"] += 2
    lamps.redesign(SPREADS[spread], **parts)

    run = lamps.crawl()

    assert (run.status, run.records_held, run.suspects) == ("success", 0, ())
    assert lamps.values() == lamps.items


def test_evidence_on_one_page_does_not_hold_a_restyle_with_new_prices(lamps):
    for values in lamps.items.values():
        values |= scaled("price", 1.1)(values)
    restyled = f"<div><div>{PRICE}</div></div>"
    lamps.redesign(lamps.items, price=restyled)
    lamps.redesign([5], price=restyled + "<b>Shade: ${first:.2f}</b>")

    assert lamps.crawl().records_changed == 24


def test_evidence_on_one_page_holds_a_second_whose_value_has_also_changed(lamps):
    lamps.redesign((1, 2), price="", top="<div><b>${price:.2f}</b></div>")
    lamps.items[2]["price"] += 1

    assert lamps.crawl().records_held == 2


def test_a_price_that_has_moved_into_an_attribute_is_held(lamps):
    lamps.items = {number: values | {"stock": "In stock"} for number, values in lamps.items.items()}
    lamps.redesign(range(1, 9), price='<span class="price" data-price="{price}"></span>')

    run = lamps.crawl()

    assert (run.cause, run.records_held) == ("layout_changed", 8)


@pytest.fixture
def untyped(site, home):
    lamps = Lamps(site, home)
    selectors = {"title": "h1", "price": ".price", "views": "p:has(.views)"}
    lamps.configure(fields={name: {"selector": each} for name, each in selectors.items()})
    lamps.crawl()
    return lamps


def test_counters_and_prices_that_are_stored_as_text_may_change_their_words(untyped):
    for values in untyped.items.values():
        values["views"] += 37  # Each gets the text that the next record had.
    untyped.redesign(untyped.items, price='<span class="price">${price:.2f} incl. VAT</span>')

    assert untyped.crawl().records_changed == 24


def test_a_hidden_sale_is_held_in_a_price_that_is_stored_as_text(untyped):
    untyped.redesign(range(1, 9), **FAULTS["a hidden sale inside the match"][0])

    [suspect] = untyped.crawl().suspects

    assert (suspect.kind, suspect.count) == ("struck_out", 8)


def test_numbers_that_no_float_can_hold_do_not_stop_a_run(site, home):
    shop = Shop(site, home)
    fields = {name: {"path": name} for name in ("id", "price")}
    source = {"url": site.url("/api")}
    shop.configure(sources=[source], listing={"items_path": "@"}, fields=fields, key="id")
    for prices in ([1.5, 2.5, 3.5, 4.5], [10**400, 1e-320, 3.5, 4.5], [1.5, None, 3.5, 4.5]):
        items = [{"id": number, "price": price} for number, price in enumerate(prices)]
        site.pages["/api"] = Reply(json.dumps(items))
        run = shop.crawl()
        assert run.records_processed + run.records_held == 4


def test_a_dearer_range_and_a_tripled_price_are_stored(lamps):
    lamps.items |= {number: item(number) | {"price": 4999} for number in range(30, 42)}
    lamps.items[2]["price"] = 78.0

    assert lamps.crawl().records_added == 12
    assert lamps.values() == lamps.items


@pytest.mark.parametrize("key", [None, ["title"]])
def test_one_cached_page_for_many_changes_and_removes_nothing(site, home, key):
    lamps = Lamps(site, home)
    lamps.configure(fields=FIELDS, **({"key": key} if key else {}))
    lamps.crawl()
    before = lamps.records()
    site.pages.update({f"/p/{number}": lamps.detail(10) for number in SPREADS["a third"]})

    runs = [lamps.crawl() for _ in range(3)]

    assert {run.cause for run in runs} == {"wrong_values"}
    assert [(r.url, r.values) for r in lamps.records()] == [(r.url, r.values) for r in before]


def test_a_held_run_explains_itself_alerts_and_can_be_accepted(each_store, site, home):
    lamps = Lamps(site, home)
    lamps.configure(fields=FIELDS, watch=[{"on": "changed", "field": "price", "by_percent": -10}])
    home.json("crawl", "--source", "shop")
    lamps.redesign(range(1, 9), **FAULTS["another currency"][0])

    [run] = home.json("crawl", "--source", "shop", code=3)

    [suspect] = run["suspects"]
    price = lamps.items[1]["price"]
    example = {"url": site.url("/p/1"), "stored": price, "read": round(price * 0.8, 2)}
    assert suspect | {"examples": suspect["examples"][0]} == {
        "field": "price",
        "kind": "currency",
        "count": 8,
        "examples": example,
    }
    assert home.json("runs", run["run_id"])["suspects"] == run["suspects"]
    [health] = home.json("health", code=1)
    assert (health["state"], health["cause"]) == ("failing", "wrong_values")
    [alert] = home.json("alerts", "list")
    assert f"stored {price}, read {example['read']}" in alert["body"]
    assert list((home.workspace.data_dir / "pages" / "shop").glob("failed-*.html"))

    assert lamps.crawl(accept=True).records_changed == 8
    lamps.redesign(range(1, 9), **FAULTS["another currency"][0] | {"end": "<hr>"})
    assert lamps.crawl().status == "success"


@pytest.mark.parametrize(
    "config",
    [
        {"fields": FIELDS, "health": {"check_values": False}},
        {"fields": FIELDS | {"price": FIELDS["price"] | {"volatile": True}}},
    ],
)
def test_the_checks_can_be_turned_off(lamps, config):
    lamps.configure(**config)
    lamps.redesign(lamps.items, **FAULTS["cents"][0])

    assert lamps.crawl().records_held == 0
    assert lamps.values()[1]["price"] > 2000


def test_an_edited_field_may_read_other_values_while_the_rest_stay_guarded(lamps):
    lamps.configure(fields=FIELDS | {"price": FIELDS["price"] | {"stage": "return value * 100"}})
    lamps.redesign((1, 2, 3), **FAULTS["the logo's heading"][0])

    run = lamps.crawl()

    assert (run.records_changed, [each.field for each in run.suspects]) == (21, ["title"])


def test_records_without_provenance_raise_no_alarm_and_get_it_with_their_next_fetch(lamps):
    with open_store(lamps.home.workspace) as store:
        store.records.write([Write(r, r._replace(provenance={})) for r in lamps.records()])
    lamps.redesign(lamps.items, **RESTYLED)

    assert lamps.crawl().records_held == 0
    assert all(record.provenance.keys() == FIELDS.keys() for record in lamps.records())


def test_a_fault_in_the_boxes_of_a_listing_is_held(site, home):
    def listing(price):
        boxes = (
            f"<li><h2>{each['title']}</h2>{price.format(was=each['price'] * 2, **each)}"
            for each in map(item, range(1, 9))
        )
        site.pages["/all"] = f"<ul>{''.join(boxes)}</ul>"

    shop = Shop(site, home)
    fields = {"title": {"selector": "h2"}, "price": {"selector": ".price::text"}}
    shop.configure(
        sources=[{"url": site.url("/all")}],
        listing={"item_selector": "li"},
        fields=fields,
        key="title",
    )
    listing(PRICE)
    shop.crawl()
    listing('<i class="price">${was:.2f}</i>' + PRICE)

    run = shop.crawl()

    assert (run.cause, run.records_held) == ("wrong_values", 8)
    assert len(list((home.workspace.data_dir / "pages" / "shop").glob("failed-*.html"))) == 1


@pytest.mark.parametrize(
    ("edit", "kind"),
    [
        (lambda each: {"price": round(each["price"] * 100)}, "scale"),
        (lambda each: {"price": round(each["price"] * 0.13, 2), "currency": "GBP"}, "currency"),
        (lambda each: {"title": each["about"], "about": each["title"]}, "swapped"),
        (lambda each: {"about": None, "summary": each["about"]}, "moved"),
    ],
)
def test_a_fault_in_a_json_reply_is_held(site, home, edit, kind):
    items = [item(number) | {"id": number, "currency": "SEK"} for number in range(1, 13)]
    shop = Shop(site, home)
    fields = {name: {"path": name} for name in ("id", "title", "price", "about")}
    source = {"url": site.url("/api")}
    shop.configure(sources=[source], listing={"items_path": "@"}, fields=fields, key="id")
    site.pages["/api"] = Reply(json.dumps(items))
    shop.crawl()
    items[:4] = [each | edit(each) for each in items[:4]]
    site.pages["/api"] = Reply(json.dumps(items))

    run = shop.crawl()

    assert (run.records_held, run.records_changed, run.suspects[0].kind) == (4, 0, kind)


@pytest.mark.parametrize(
    ("name", "rule", "held"),
    [
        ("price", {"min": 25}, {1}),
        ("price", {"max": 90}, {24}),
        ("title", {"matches": "lamp 1?[0-9]$"}, {20, 21, 22, 23, 24}),
        ("brand", {"one_of": ["Acme", "Lumo"]}, set(range(2, 25, 3))),
    ],
)
def test_a_value_that_breaks_a_rule_holds_its_record_on_the_first_run(site, home, name, rule, held):
    lamps = Lamps(site, home)
    lamps.configure(fields=FIELDS | {name: FIELDS[name] | rule}, health={"check_values": False})

    run = lamps.crawl()

    assert (run.status, run.cause) == ("partial", "wrong_values")
    assert [(each.field, each.kind, each.count) for each in run.suspects] == [
        (name, *rule, len(held))
    ]
    assert lamps.items.keys() - lamps.values().keys() == held


def without_price(lamps, numbers):
    for number in numbers:
        lamps.items[number] |= {"title": f"Gone {number}", "price": None}
    lamps.redesign(numbers, price="")


def test_a_gradual_loss_is_counted_against_the_level_before_it_began(each_store, lamps):
    held = []
    for day in range(1, 7):
        without_price(lamps, range(1, 3 * day + 1))
        held.append(lamps.crawl().records_held)

    assert held == [0, 0, 0, 0, 3, 6]
    lamps.crawl(accept=True, mode="incremental")
    without_price(lamps, range(1, 22))
    assert lamps.crawl().records_held == 0
    lamps.home.json("db", "check")


def test_an_incremental_run_fetches_controls_before_it_holds_on_a_share(lamps):
    without_price(lamps, (1, 2, 3))

    run = lamps.crawl(mode="incremental")

    assert (run.status, run.records_changed, run.records_skipped) == ("success", 3, 16)
    assert len(lamps.asked_for()) == 8
    assert not lamps.crawl(mode="incremental").records_processed


def test_controls_that_lack_the_field_too_are_held_with_the_rest(lamps):
    without_price(lamps, (1, 2, 3))
    lamps.redesign(lamps.items, price="")

    run = lamps.crawl(mode="incremental")

    assert (run.cause, run.records_held) == ("layout_changed", 8)


def test_controls_judge_an_incremental_run_that_fetches_only_new_records(lamps):
    lamps.items[40] = item(40)
    lamps.redesign(lamps.items, **FAULTS["another currency"][0])

    run = lamps.crawl(mode="incremental")

    assert (run.cause, run.records_held, run.records_added) == ("wrong_values", 6, 0)


def test_the_first_run_warns_of_a_field_that_matches_on_no_page(site, home):
    lamps = Lamps(site, home)
    lamps.configure(fields=FIELDS | {"ean": {"selector": ".ean"}})

    run = lamps.crawl()

    assert run.status == "success"
    assert [warning.split(".")[0] for warning in run.warnings] == ["ean matched on no page"]


def test_a_swap_is_held_although_each_field_keeps_words_of_its_own(site, home):
    lamps = Lamps(site, home)
    rows = PARTS["rows"].replace("{brand}", "Made by {brand}")
    lamps.redesign(lamps.items, title="<h1>{title} in detail</h1>", rows=rows)
    lamps.crawl()
    lamps.redesign([3], title="<h1>{brand} in detail</h1>", rows=rows.replace("{brand}", "{title}"))
    run = lamps.crawl()
    assert (run.records_held, run.records_changed) == (1, 0)
    assert {each.kind for each in run.suspects} == {"swapped"}


def test_a_new_record_whose_value_is_a_label_is_held(lamps):
    lamps.items[50] = item(50) | {"stock": "Availability:"}
    run = lamps.crawl()
    assert (run.records_held, run.records_added) == (1, 0)


@pytest.mark.parametrize(("numbers", "held"), [([3], 0), ([3, 9], 2), ([3, 50], 2), ([50, 51], 0)])
def test_a_placeholder_price_is_held_once_a_known_record_shares_it(lamps, numbers, held):
    for number in numbers:
        lamps.items[number] = item(number) | {"price": 9999}
    run = lamps.crawl()
    assert (run.records_held, run.records_changed + run.records_added) == (
        held,
        len(numbers) - held,
    )
