"""The config that `init` ships, on library URLs of several shops."""

import json

import pytest

from tests.support.home import ROOT
from tests.support.site import Reply, Site

pytestmark = pytest.mark.usefixtures("runs_in_process")

NAMES = ("Oak Desk Lamp", "Copper Kettle", "Wool Blanket")


def declared(name, price, currency="EUR"):
    offer = {"@type": "Offer", "price": price, "priceCurrency": currency}
    data = {"@type": "Product", "name": name, "sku": f"A-{len(name)}", "brand": "Ash"}
    script = json.dumps({**data, "offers": offer})
    return f'<script type="application/ld+json">{script}</script><h1>{name}</h1>'


def shown(name, price, currency="£", button="<button>Add to basket</button>"):
    amount = f'<p class="price">{currency}{price}</p>' if price else ""
    return f"<main><h1>{name}</h1><p>Product code: B-10{len(name)}</p>{amount}{button}</main>"


def in_dollars(name, price):
    return f'<h1>{name}</h1><div class="price">${price}</div><button>Add to cart</button>'


@pytest.fixture
def shops(home):
    """Three shops that sell the same three products, and a fourth with one, all crawled once."""
    sites = [Site() for _ in range(4)]
    home.config("products", json.loads((ROOT / "configs/products.json").read_text()))
    for number, (site, page) in enumerate(zip(sites, (declared, shown, in_dollars), strict=False)):
        for index, name in enumerate(NAMES):
            site[f"/p/{index}"] = page(name, 19.95 + 30 * index + 20 * number)
    sites[3]["/p/0"] = shown(NAMES[0], 24.99)
    home.cli("urls", "add", *(site.url(path) for site in sites for path in site.pages))
    run = home.crawl("products")
    assert (run["status"], run["records_added"], run["warnings"]) == ("success", 10, [])
    yield sites
    for site in sites:
        site.close()


def stored(home, site):
    return next(each for each in home.records() if each["_url"] == site.url("/p/0"))


def test_a_matched_price_a_sale_and_a_new_theme_raise_no_alarm(home, shops):
    for site, page in zip(shops, (declared, shown, in_dollars, shown), strict=True):
        site["/p/0"] = page(NAMES[0], 17.5)
    shops[1]["/p/1"] = shown(NAMES[1], "49.95 <del>£69.95</del>")
    shops[1]["/p/2"] = declared(NAMES[2], 99.95, "GBP")
    run = home.crawl("products")
    assert (run["status"], run["records_changed"], run["warnings"]) == ("success", 6, [])
    assert [each["state"] for each in home.json("health")] == ["ok"]


def test_a_product_that_sells_out_may_lose_its_price(home, shops):
    shops[3]["/p/0"] = shown(NAMES[0], None, button='<p class="stock">Sold out</p>')
    assert home.crawl("products")["records_held"] == 0
    record = stored(home, shops[3])
    assert (record["price"], record["availability"]) == (None, "OutOfStock")


@pytest.mark.parametrize(
    "page",
    [
        shown(NAMES[0], 31.2, "$"),  # a currency that is usual in another shop
        shown(NAMES[0], 2499),
        shown(NAMES[0], None),
        "<h1>Just a moment</h1><p>Checking your browser.</p>",
        Reply("", 503),
    ],
    ids=["currency", "cents", "no price", "block page", "error"],
)
def test_a_fault_of_one_small_shop_is_reported_and_damages_nothing(home, shops, page):
    shops[3]["/p/0"] = page
    shops[0]["/p/0"] = declared(NAMES[0], 18.95)
    run = home.crawl("products", code=None)
    assert run["status"] == "partial" or any("Held 1 record" in each for each in run["warnings"])
    assert stored(home, shops[3])["price"] == 24.99
    assert stored(home, shops[0])["price"] == 18.95


def test_preview_says_where_each_value_came_from(home, shops):
    shown_ = home.cli("preview", "--source", "products", "--url", shops[0].url("/p/0")).stdout
    assert "price: from JSON-LD" in shown_
    assert "gtin: the page gives none" in shown_
