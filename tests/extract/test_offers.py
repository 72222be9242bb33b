"""Which of a product's JSON-LD offers and prices is read."""

import pytest

from tests.extract.pages import SITE, page, value
from tests.extract.test_jsonld import scripts

PRICE = "Product.offers.price"


def read(data, path=PRICE, at="/p", **keys):
    return value(page(scripts(data), SITE + at), retrieve="jsonld", path=path, **keys)


def product(offers, **keys):
    return {"@type": "Product", "offers": offers, **keys}


def offer(price=None, url=None, **keys):
    return {"@type": "Offer", "price": price, "url": url, **keys}


def spec(price, **keys):
    return {"@type": "UnitPriceSpecification", "price": price, **keys}


@pytest.mark.parametrize(
    "other",
    [
        {"priceType": "ListPrice"},
        {"priceType": "https://schema.org/StrikethroughPrice"},
        {"priceType": "http://schema.org/MSRP"},
        {"priceType": "schema:SRP"},
        {"priceType": {"@id": "https://schema.org/ListPrice"}},
        {"priceType": ["MinimumAdvertisedPrice"]},
        {"referenceQuantity": {"value": 1, "unitCode": "KGM"}},
        {"unitText": "month"},
        {"validForMemberTier": {"@id": "#gold"}},
        {"validForMemberTier": {"@id": "#gold"}, "priceType": "SalePrice"},
        {"eligibleQuantity": {"minValue": 10}},
        {"priceComponentType": "https://schema.org/Installment"},
        {"@type": "DeliveryChargeSpecification"},
    ],
)
def test_the_price_that_a_buyer_pays_wins(other):
    prices = [spec(80, **other), spec(60, referenceQuantity={"value": 1, "unitCode": "C62"})]
    one = offer(priceSpecification=prices)
    assert read(product(one)) == 60
    assert read(product(one), multiple=True) == [60]
    assert read(product(one), "Product.offers.priceSpecification.price") == 60
    assert read(product(one), "Product.offers.priceSpecification[0].price") == 80
    assert read(product({"priceSpecification": prices})) == 60
    assert read(product({"@type": "AggregateOffer", "offers": [one]})) == 60
    assert read(product(offer(60, priceSpecification=prices[0]))) == 60
    assert read(product([offer(priceSpecification=prices[0]), offer(60)])) == 60
    assert read(product([offer(80) | other, offer(60)])) == 60


def test_a_sale_price_wins_over_the_regular_one():
    sale = spec(60, priceType="https://schema.org/SalePrice")
    assert read(product(offer(priceSpecification=[spec(80), sale]))) == 60
    listed = spec(80, priceType="ListPrice")
    assert read(product(offer(80, priceSpecification=[listed, sale]))) == 60


@pytest.mark.parametrize(("kind", "price"), [("ListPrice", 80), ("StrikethroughPrice", None)])
def test_a_lone_price_is_taken_only_if_it_may_be_paid(kind, price):
    assert read(product(offer(priceSpecification=spec(80, priceType=kind)))) == price


def shapes(links):
    offers = [offer(10 * number, link) for number, link in enumerate(links, 1)]
    variants = [product(each) for each in offers]
    linked = [product(offer(each["price"]), url=each["url"]) for each in offers]
    total = {"@type": "AggregateOffer", "lowPrice": 10, "offers": offers}
    yield product(offers), PRICE
    yield product(offers), "Offer.price"
    yield product(total), PRICE
    yield product(total | {"price": 10}), PRICE
    yield product(total), "Product.offers.offers.price"
    yield variants, PRICE
    yield product(offer(10), hasVariant=variants), PRICE
    for each in (variants, linked):
        group = {"@type": "ProductGroup", "hasVariant": each}
        yield group, PRICE
        yield group, "ProductGroup.hasVariant.offers.price"
        yield group, "ProductGroup.offers.price"


@pytest.mark.parametrize(
    ("at", "links", "price"),
    [
        ("/p?variant=2", [f"{SITE}/p?variant={n}" for n in (1, 2, 3)], 20),
        ("/p?variant=2", ["?variant=22", "/p?variant=2"], 20),
        ("/p?variant=2", ["/p", "p?variant=2#offer"], 20),
        ("/p?utm_source=a&variant=2&ref=b", ["?variant=1", "?variant=2&amp;gclid=c"], 20),
        ("/p?variant=2", [f"http://www.shop.example/p/?variant={n}&cur=EUR" for n in (1, 2)], 20),
        ("/sale/products/p?variant=2", ["/products/p?variant=1", "/products/p?variant=2"], 20),
        (
            "/p?size=m&colour=dark+red",
            ["?colour=dark%20red&size=l", "?colour=dark%20red&size=m"],
            20,
        ),
        ("/p-blue?fbclid=x", ["/p-red", "/p-blue"], 20),
        ("/p", ["?variant=1", "?variant=2"], 10),
        ("/p?variant=9", ["?variant=1", "?variant=2"], 10),
        ("/p", [None, "/p"], 10),
        ("/p", ["http://[oops", "mailto:a", 7], 10),
    ],
)
def test_the_pages_url_chooses_the_variant(at, links, price):
    for data, path in shapes(links):
        assert read(data, path, at) == price, (data, path)


def test_all_of_a_records_values_come_from_its_own_variant():
    data = product([offer(10, "?v=1", sku="A"), offer(None, "?v=2", sku="B")])
    assert read(data, "Product.offers.sku", "/p?v=2") == "B"
    assert read(data, PRICE, "/p?v=2") is None


def test_an_index_or_multiple_sees_every_offer_in_the_pages_order():
    data = product([offer(10, "?v=1"), offer(20, "?v=2")])
    assert read(data, "Product.offers[0].price", "/p?v=2") == 10
    assert read(data, PRICE, "/p?v=2", multiple=True) == [10, 20]


def test_a_second_block_about_the_same_product_does_not_hide_the_first():
    blocks = [product([offer(10, "?v=1")]), {"@type": "Product", "url": "/p", "review": "Good"}]
    assert read(blocks) == 10
    blocks = [product(offer(10), url="/old-name"), {"@type": "Product", "url": "/p"}]
    assert read(blocks) == 10


def test_offers_that_refer_to_each_other_in_a_circle_end():
    assert read(product({"@type": "AggregateOffer", "@id": "#a", "offers": {"@id": "#a"}})) is None
