"""The guard holds values that are read from the wrong place, and lets honest changes in."""

import json
import shutil
from contextlib import closing

import pytest

from bylgja.model.records import Write
from bylgja.store.store import open_store
from tests.crawl.lamps import FAULTS, FIELDS, PARTS, PRICE, TEASER, Lamps, item
from tests.support.home import Home
from tests.support.shop import Shop
from tests.support.site import Reply, Site

SPREADS = {"all": range(1, 25), "a third": range(3, 25, 3), "three": (2, 13, 24)}


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    with closing(Site()) as site:
        lamps = Lamps(site, Home(tmp_path_factory.mktemp("lamps")))
        assert lamps.crawl().records_added == 24
        yield lamps


@pytest.fixture
def lamps(first_run, home):
    """The shop, with a copy of what its first run stored in SQLite."""
    shutil.copytree(first_run.home.workspace.data_dir, home.workspace.data_dir)
    first_run.site.pages.clear()
    return Lamps(first_run.site, home)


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


@pytest.mark.parametrize(("is_listed_anew", "held"), [(False, 1), (True, 0)])
def test_one_page_that_shows_an_item_which_the_listing_does_not_name(
    site, home, is_listed_anew, held
):
    shop = Shop(site, home)
    shop.crawl()
    before, shop.items[3] = shop.items[3], {"title": "Oak table", "price": 77, "sku": "T1"}
    site.pages["/p/3"] = shop.detail(3) + '<p class="colour">red</p>'
    if not is_listed_anew:
        shop.items[3] = before

    assert shop.crawl().records_held == held


def test_one_new_record_with_a_placeholder_after_its_label_is_held(site, home):
    shop = Shop(site, home)
    shop.crawl()
    shop.items[11] = shop.items[10] | {"title": "Lamp 11", "sku": "Ref: Loading..."}

    assert [(each.field, each.count) for each in shop.crawl().suspects] == [("sku", 1)]


def test_a_swap_on_most_pages_holds_the_one_whose_values_have_also_changed(site, home):
    shop = Shop(site, home)
    shop.configure(fields={name: {"selector": f".{name}", "type": "number"} for name in "ab"})
    page = '<p class="a">{}</p><p class="b">{}</p>'
    site.pages.update({f"/p/{n}": page.format(100 + 7 * n, 120 + 9 * n) for n in shop.items})
    shop.crawl()
    site.pages.update({f"/p/{n}": page.format(120 + 9 * n, 100 + 7 * n) for n in shop.items})
    site.pages["/p/4"] = page.format(157, 131)

    assert shop.crawl().records_held == 10


def test_prices_in_thousands_are_held_although_each_has_also_changed(site, home):
    shop = Shop(site, home)
    for number, values in shop.items.items():
        values["price"] = 40_000 + 1_700 * number
    shop.crawl()
    for number in (2, 5, 7):
        shop.items[number]["price"] = round(shop.items[number]["price"] * 0.0009)

    assert [(each.kind, each.count) for each in shop.crawl().suspects] == [("scale", 3)]


def test_a_currency_that_a_blank_element_parts_from_its_number(site, home):
    shop = Shop(site, home)
    page = '<h1>Lamp {0}</h1><p><b class="price">{1}</b><span>&nbsp;</span><span>{2}</span></p>'
    for rate, sign in ((1, "₽"), (0.13, "₪")):
        site.pages.update({f"/p/{n}": page.format(n, rate * n * 700, sign) for n in shop.items})
        run = shop.crawl()

    assert [(each.kind, each.count) for each in run.suspects] == [("currency", 10)]


def test_records_held_for_two_reasons_are_counted_once(lamps):
    lamps.redesign(range(1, 9), **FAULTS["cents"][0])
    lamps.redesign(range(9, 25), price="", rows="", stock="")

    detail = lamps.crawl().detail

    assert detail.startswith("Held 24 records") and detail.count("Held ") == 1
    assert "For 16 of the held records, usual fields are missing" in detail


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


@pytest.mark.usefixtures("runs_in_process")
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


def test_a_gradual_loss_is_counted_against_the_level_before_it_began(each_store, site, home):
    lamps = Lamps(site, home)
    assert lamps.crawl().records_added == 24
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
