import json
from decimal import Decimal

import pytest

from tests.extract.pages import item, value
from tests.support.needs import corpus

PRODUCT = '{"@type": "Product", "name": "Salt & Pepper"}'


def scripts(*blocks):
    texts = (block if isinstance(block, str) else json.dumps(block) for block in blocks)
    return "".join(f'<script type="application/ld+json">{text}</script>' for text in texts)


def linked(path, *blocks, **keys):
    return value(scripts(*blocks), retrieve="jsonld", path=path, **keys)


@pytest.mark.parametrize(
    "block",
    [
        PRODUCT + ";",
        f"//<![CDATA[\n{PRODUCT}\n//]]>",
        f"/*<![CDATA[*/ {PRODUCT} /*]]>*/",
        f"<![CDATA[{PRODUCT}]]>",
        f"<!-- {PRODUCT} -->",
        f'{{"@type": "WebSite"}}\n{PRODUCT}',
        f'{{"@graph": [{{"@type": "WebSite"}}, {PRODUCT}]}}',
        f'{{"@type": "WebPage", "mainEntity": {PRODUCT}}}',
        PRODUCT.replace("&", "&amp;"),
        PRODUCT.replace("}", ', "text": "one\ntwo"}'),
        PRODUCT.replace("}", ', "text": "it\\\'s \\d", // note\n}'),
        PRODUCT.replace('"Product"', '["Thing", "https://schema.org/Product"]'),
        PRODUCT.replace('"Salt & Pepper"', '{"@value": "Salt & Pepper"}'),
    ],
)
def test_a_block_is_read_however_it_is_wrapped(block):
    assert linked("Product.name", "{broken", block) == "Salt & Pepper"


def test_a_path_steps_into_lists_and_follows_references():
    offers = [{"price": 5}, {"@id": "#sale"}]
    graph = {"@graph": [{"@type": "Product", "offers": offers}, {"@id": "#sale", "price": 4}]}
    assert linked("Product.offers.price", graph) == 5
    assert linked("Product.offers[1].price", graph) == 4
    assert linked("Product.offers.price", graph, multiple=True) == [5, 4]


def test_a_related_product_does_not_lend_its_price():
    related = {"@type": "Product", "offers": {"price": 9}}
    assert linked("Product.offers.price", {"@type": "Product", "isRelatedTo": related}) is None


def test_a_query_in_a_url_is_not_taken_for_an_entity():
    assert linked("Product.url", {"@type": "Product", "url": "/?a&copy=2"}) == "/?a&copy=2"


def test_every_product_of_the_corpus_is_read():
    paths = {"name": "name", "price": "offers.price", "currency": "offers.priceCurrency"}
    fields = {
        name: {"retrieve": "jsonld", "path": f"Product.{path}"}
        for name, path in (paths | {"sku": "sku", "type": "@type"}).items()
    }
    fields["price"]["type"] = "number"
    cases = corpus("jsonld.jsonl")
    assert len(cases) == 7
    for case in cases:
        expected = case["expected"] | {"price": float(Decimal(case["expected"]["price"]))}
        assert item(scripts(*case["blocks"]), fields).values == expected
