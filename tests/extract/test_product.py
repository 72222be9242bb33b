"""`"retrieve": "product"`, on pages in the manner of the common shop platforms."""

import json
import random

import pytest

from bylgja.extract.checks import problems
from bylgja.extract.document import parse_document
from bylgja.extract.product import product_of
from bylgja.extract.product.values import PRODUCT_PATHS
from tests.extract.pages import item, page, source

URL = "https://shop.example/products/oak-lamp"
NAME = "Oak Desk Lamp"
BUY = "<button>Add to cart</button>"


def read(html, url=URL):
    return product_of(parse_document(page(html, url)))


def shop(body, head="", language="en"):
    header = '<header><p>Free shipping over $50</p><a href="/cart">Cart: $0.00</a></header>'
    main = f"<main><div><h1>{NAME}</h1>{body}</div></main>"
    return f'<html lang="{language}"><title>{NAME} | Shop</title>{head}<body>{header}{main}'


def linked(**offer):
    data = {"@type": "Product", "name": NAME, "offers": {"@type": "Offer", **offer}}
    return script(data)


def script(data):
    return f'<script type="application/ld+json">{json.dumps(data)}</script>'


def teasers(count=4):
    card = (
        '<div class="tile"><a href="/p/{0}"><img src="{0}.jpg">Chair {0}</a>'
        '<span class="price">${0}9.00</span><p>SKU: CH-00{0}</p><button>Add to cart</button></div>'
    )
    return f'<div class="row">{"".join(map(card.format, range(1, count + 1)))}</div>'


@pytest.mark.parametrize(
    ("markup", "price", "regular", "currency"),
    [
        (
            '<p class="price"><del><bdi><span>£</span>30.00</bdi></del> '
            "<ins><bdi><span>£</span>24.00</bdi></ins></p>",
            *(24, 30, "GBP"),
        ),
        ('<p class="price"><span>$10.00</span> – <span>$18.00</span></p>', 10, None, "USD"),
        ('<div class="price"><span>Regular price</span><span>$20.00</span></div>', 20, None, "USD"),
        (
            '<div class="price-box"><span class="old-price"><span>Regular Price</span>'
            '<span class="price">$59.00</span></span><span class="special-price">'
            '<span>Special Price</span><span class="price">$47.20</span></span></div>',
            *(47.2, 59, "USD"),
        ),
        (
            '<div class="product-prices"><span class="regular-price">28,68 €</span>'
            '<div class="current-price"><span>22,94 €</span><span>Économisez 5,74 €</span></div>',
            *(22.94, 28.68, "EUR"),
        ),
        ("<ul><li><h2>$122.00</h2></li><li>Ex Tax: $100.00</li></ul>", 122, None, "USD"),
        (
            '<p class="price">£100.00 ex VAT</p><p class="price">£120.00 inc VAT</p>',
            120,
            None,
            "GBP",
        ),
        ('<p class="price">83,19 € HT <b>99,83 € TTC</b></p>', 99.83, None, "EUR"),
        ('<p class="price">1.299,<sup>95</sup> €</p>', 1299.95, None, "EUR"),
        ('<p class="price"><i>$</i><b>35</b><sup>49</sup></p>', 35.49, None, "USD"),
        ('<div class="price"><div>12</div><div>99</div><div>zł</div></div>', 12.99, None, "PLN"),
        ('<p class="price">35<sup>€99</sup></p>', 35.99, None, "EUR"),
        ('<p class="price">1 299:-</p>', 1299, None, None),
        ('<p class="price">CHF 1’049.–</p>', 1049, None, "CHF"),
        ("<p>12 990 руб.</p>", 12990, None, "RUB"),
        ("<p>¥3,980（税込）</p>", 3980, None, "JPY"),
        ("<p>Rs. 1,23,456</p>", 123456, None, "INR"),
        ('<p class="price">KWD 1.250</p>', 1.25, None, "KWD"),
        ('<p class="price">(9,98 € / kg)</p><p class="price">4,99 €</p>', 4.99, None, "EUR"),
        ("<p>$25/month</p><p>$600</p><p>or 4 payments of $150</p>", 600, None, "USD"),
        ("<p>10x de R$ 29,90</p><p>De: R$ 399,00</p><p>Por: R$ 299,00</p>", 299, 399, "BRL"),
        ("<p>Was £50.00 Now £35.00 Save £15.00</p>", 35, 50, "GBP"),
        (
            '<p class="price" hidden>$1.00</p><p class="price d-none d-md-block">$7</p>',
            7,
            None,
            "USD",
        ),
        (
            "<style>.a1{text-decoration:line-through}</style>"
            '<p class="a1">$90</p><p>Today</p><p class="b2">$70</p>',
            *(70, 90, "USD"),
        ),
        (teasers() + '<p class="price">$42.00</p>', 42, None, "USD"),
    ],
)
def test_the_shown_price_is_what_a_buyer_pays(markup, price, regular, currency):
    product = read(shop(markup + BUY))
    values = [product.value(path) for path in ("price", "regular_price", "currency")]
    assert values == [price, regular, currency]


@pytest.mark.parametrize(
    ("declared", "markup", "price", "origin"),
    [
        (30, '<p class="price"><s>$30</s> $24</p>', 24, "the visible page"),
        (100, "<p>$120.00</p>", 120, "the visible page"),
        (2400, "<p>$24.00</p>", 24, "the visible page"),
        (19, '<p class="price">$24</p><p hidden>$19</p>', 24, "the visible page"),
        (24, "<p>$24 <b>$21 with our card</b></p>", 24, "JSON-LD and the visible page"),
        (24, "<p>Delivery: $5</p>" + teasers(), 24, "JSON-LD"),
    ],
)
def test_a_declared_price_is_weighed_against_the_shown_one(declared, markup, price, origin):
    assert read(shop(markup + BUY, linked(price=declared))).found["price"] == (price, origin)


def test_the_data_says_which_dollar_it_is_and_a_price_of_zero_is_none():
    head = linked(price="24.00", priceCurrency="CAD")
    assert read(shop("<p>$24.00</p>", head)).value("currency") == "CAD"
    assert read(shop("<p>Call us</p>" + BUY, linked(price="0"))).value("price") is None


def test_the_url_chooses_among_variants_and_otherwise_any_in_stock_will_do():
    offers = [
        {"@type": "Offer", "url": f"{URL}?variant={n}", "price": 10 * n, "sku": f"L-{n}"}
        | {"availability": f"https://schema.org/{state}"}
        for n, state in ((1, "OutOfStock"), (2, "InStock"), (3, "SoldOut"))
    ]
    html = shop("", script({"@type": "Product", "name": NAME, "sku": "L-1", "offers": offers}))
    paths = ("price", "sku", "availability")
    assert [*map(read(html).value, paths)] == [10, "L-1", "InStock"]
    assert [*map(read(html, f"{URL}?variant=3").value, paths)] == [30, "L-3", "OutOfStock"]


def test_microdata_of_teasers_and_reviews_is_not_the_product_s():
    def scope(kind, inner):
        return f'<div itemscope itemtype="https://schema.org/{kind}">{inner}</div>'

    def product(name, price, more=""):
        offer = scope("Offer", f'<meta itemprop="price" content="{price}">')
        return scope("Product", f'{more}<b itemprop="name">{name}</b>{offer}')

    review = scope("Review", '<b itemprop="name">Lovely</b>')
    found = read(shop(product("Pine Chair", 5) + product(NAME, "24.50", review)))
    assert (found.value("name"), found.found["price"]) == (NAME, (24.5, "microdata"))


def test_a_page_that_a_script_has_yet_to_build_gives_its_open_graph():
    tags = {"og:type": "product", "og:title": NAME, "og:image": "/l.jpg", "og:description": "Warm."}
    tags |= {"product:price:amount": "24,50", "product:availability": "oos"}
    found = read("".join(f'<meta property="{key}" content="{text}">' for key, text in tags.items()))
    paths = ("name", "price", "availability", "image", "description")
    expected = [NAME, 24.5, "OutOfStock", "https://shop.example/l.jpg", "Warm."]
    assert [*map(found.value, paths)] == expected


OTHER = {"name": "Pine Chair", "price": 5.5, "sku": "CH-1"}
OWN = {"name": NAME, "sku": "L-100", "price": {"value": 24.5, "currency": "EUR"}}


@pytest.mark.parametrize(
    "state",
    [
        f'<script id="__NEXT_DATA__">{json.dumps({"related": [OTHER], "product": OWN})}</script>',
        f"<script>self.__next_f.push([1,{json.dumps('5:' + json.dumps([OTHER, OWN]))}])</script>",
        "<script>dataLayer.push({ecommerce: {items: [{item_name: 'Oak Desk Lamp', "
        "price: '24.50', sku: 'L-100',}]}})</script>",
        '<script>var p = {"title": "Oak Desk Lamp", "handle": "oak", "price": 2450, '
        '"variants": [{"id": 1, "sku": "L-100", "price": 2450}]};</script>',
        '<script id="__NUXT_DATA__">[{"name":1,"price":2,"sku":3},"Oak Desk Lamp",24.5,"L-100"]'
        "</script>",
        f"<div data-product='{json.dumps(OWN)}'></div>",
    ],
    ids=["Next.js", "streamed", "data layer", "Shopify", "Nuxt", "attribute"],
)
def test_embedded_state_gives_the_product_that_the_page_names(state):
    found = read(f"<title>{NAME} | Shop</title><div id=app></div>{state}").found
    assert (found["price"], found["sku"].value) == ((24.5, "embedded state"), "L-100")


@pytest.mark.parametrize(
    ("markup", "sku"),
    [
        ('<span>SKU: <span class="sku">woo-lamp</span></span>', "woo-lamp"),
        ('<span>SKU: <span class="sku">N/A</span></span>', None),
        ('<div class="sku"><strong>SKU</strong><div>24-MB01</div></div>', "24-MB01"),
        ("<dl><dt>Artikel-Nr.:</dt><dd>SW10178</dd></dl>", "SW10178"),
        ("<table><tr><th>Référence</th><td>demo_1</td></tr></table>", "demo_1"),
        ("<p>Model: XK-200 | Item #48213 | UPC: 036000291452</p>", "48213"),
        ("<p>Артикул: 000123 </p>", "000123"),
        ("<p>商品コード：AB-1234</p>", "AB-1234"),
        ("<p>Item 2 of 12. Reference design from 1950.</p>" + teasers(), None),
        ('<form data-product-sku="L-77"></form>', "L-77"),
    ],
)
def test_the_sku_is_found_by_its_label(markup, sku):
    assert read(shop(f'<p class="price">$24</p>{BUY}{markup}')).value("sku") == sku


def test_a_number_in_the_url_is_the_sku_only_if_the_order_form_has_it_too():
    url, html = "https://shop.example/lamp-481516.html", shop(f"<p>$24</p>{BUY}")
    assert read(html, url).value("sku") is None
    assert read(html + '<input name="id" value="481516">', url).value("sku") == "481516"


def test_a_code_at_the_end_of_a_very_long_page_is_found():
    facts = "<table><tr><th>Item number</th><td>48213</td></tr></table>"
    assert read(shop(f"<p>$24</p>{BUY}{'<p>Nice</p>' * 3000}{facts}")).value("sku") == "48213"


def test_the_code_that_buyers_see_wins_over_a_declared_one():
    head = script({"@type": "Product", "name": NAME, "sku": "9f31", "offers": {"price": 24}})
    assert read(shop("<p>Product code: 141</p>", head)).value("sku") == "141"
    assert read(shop("<p>Model: XK-200</p>", head)).value("sku") == "9f31"


@pytest.mark.parametrize(("code", "gtin"), [("4006381333931",) * 2, ("4006381333932", None)])
def test_a_gtin_needs_its_check_digit(code, gtin):
    found = read(shop(f"<p>$24</p>{BUY}<p>EAN: {code}</p><p>Brand: <a href=/ash>Ash</a></p>"))
    assert (found.value("gtin"), found.value("brand")) == (gtin, "Ash")


@pytest.mark.parametrize(
    ("declared", "markup", "is_in_stock"),
    [
        (None, BUY, True),
        (None, "", True),
        (None, "<button disabled>Sold out</button>", False),
        (None, "<p>Derzeit nicht verfügbar</p>", False),
        (None, "<p>Нет в наличии</p>", False),
        (None, f"<p>Availability: Out Of Stock</p>{BUY}", False),
        (
            None,
            '<p class="outofstock">Ni ar gael</p><button class="add-to-basket">Hysbysu</button>',
            False,
        ),
        (None, f'<p style="display: none">Sold out</p>{BUY}', True),
        (None, f"<ul><li><b>S</b><i>Sold out</i></li><li><b>M</b></li></ul>{BUY}", True),
        (None, "<p>Not available in stores</p>", True),
        (None, "<button disabled>Add to cart</button>", True),  # until a size is chosen
        ("InStock", f'<span class="badge-sold-out">Sold out</span>{BUY}', True),
        ("InStock", "<button disabled>Sold out</button>", False),
        ("OutOfStock", BUY, False),
        ("OutOfStock", f"<p>In stock</p>{BUY}", True),
        ("PreOrder", "", True),
        ("InStock", "<p>Sold out</p>", False),
        (None, "<p>Back in stock soon</p>", False),
        (None, "<p>0 in stock</p>", False),
        (None, "<p>No hay existencias</p>", False),
        (None, "<button>Notify me</button>", False),
        (None, f"{BUY}<button>Notify me</button>", True),
        (None, "<p><b>120</b> <span>sold</span></p>", True),
        (None, "<p>Sold out! Want to know when it returns?</p>", False),
        (None, "<p>Out of stock online</p><p>In stock at 3 stores</p>", False),
    ],
)
def test_availability(declared, markup, is_in_stock):
    head = linked(price=24, availability=f"https://schema.org/{declared}") if declared else ""
    found = read(shop(f'<p class="price">$24</p>{markup}', head))
    assert found.value("availability") == ("InStock" if is_in_stock else "OutOfStock")


def test_a_sold_out_page_that_no_longer_shows_a_price_is_still_a_product():
    found = read(shop("<p>Currently unavailable.</p>" + teasers()))
    assert [*map(found.value, ("name", "price", "availability"))] == [NAME, None, "OutOfStock"]


@pytest.mark.parametrize(
    "html",
    [
        shop(teasers(12)),
        shop(teasers(12), linked(lowPrice=19, highPrice=129)),
        shop("".join(f'<p>Chair {n} <b class="price">${n}9</b>{BUY}</p>' for n in range(1, 12))),
        shop("<p>We tried it for a month, and think that $24 is a fair sum for what you get.</p>"),
        shop("<p>$90,000</p><button>Apply</button>", script({"@type": "JobPosting"})),
        "<h1>Access denied</h1><p>Reference #18.2d351ab8</p>",
        '{"name": "Oak Desk Lamp", "price": 24}',
        "",
    ],
    ids=["listing", "category", "price list", "article", "job", "block page", "JSON", "empty"],
)
def test_a_page_that_is_no_product_gives_nothing(html):
    product = read(html)
    assert product.confidence < 0.5
    assert not product.found


def test_fields_take_types_and_stages():
    fields = {
        "price": {"retrieve": "product", "path": "price", "type": "text"},
        "name": {"retrieve": "product", "path": "name", "stage": "return value.upper()"},
    }
    record = item(shop(f"<p>24,50 €</p>{BUY}"), fields)
    assert record.values == {"price": "24.5", "name": NAME.upper()}
    assert "one product's page" in item(shop(teasers()), fields).message


def test_a_wrong_path_is_refused_with_the_right_one():
    [problem] = problems(source(fields={"it": {"retrieve": "product", "path": "prize"}}))
    assert "'price'" in problem.message or "price?" in problem.message


def test_validate_refuses_a_selector_and_a_box(home):
    field = {"retrieve": "product", "path": "price"}
    config = {"sources": [{"url": URL}], "fields": {"price": field}}
    home.cli("validate", home.config("one", config))
    config["listing"] = {"item_selector": "li", "link_selector": "a", "fields": {"cost": field}}
    config["fields"] = {"price": field | {"selector": "b"}}
    result = home.cli("validate", home.config("one", config), code=None)
    assert "fields.price.selector" in result.output
    assert "listing.fields.cost.retrieve" in result.output


def test_no_mixture_of_odd_parts_makes_it_raise():
    chance = random.Random(5)
    odd = [None, True, -1, 1e308, 10**30, "", "NaN", "²", "٣٫٥", "\ud800", [], {}, [[{}]], "1.2.3"]
    keys = ("name", "price", "sku", "gtin", "image", "brand", "availability", "priceCurrency")
    parts = ["<div class=price>", "</div>", "<h1>", "</h1>", "<s>", "<a href=/x>", "<img>", "<li>"]
    parts += [
        "$",
        "€",
        "9" * 50,
        "1",
        ",",
        "99",
        "<sup>",
        "SKU:",
        "EAN: ²²",
        BUY,
        NAME,
        "<td>",
        " ",
    ]
    for _ in range(300):
        offer = {key: chance.choice(odd) for key in keys}
        data = {"@type": "Product", "offers": chance.choice([offer, *odd]), **offer}
        state = json.dumps({**offer, "name": NAME, "variants": chance.choice([[offer], *odd])})
        body = "".join(chance.choices(parts, k=30))
        found = read(shop(body, f"{script(data)}<script>x = {state}</script>")).found
        assert found.keys() <= set(PRODUCT_PATHS)
        json.dumps(found, allow_nan=False, ensure_ascii=False).encode()
