import pytest

from bylgja.alerts.raising import after_runs
from bylgja.authoring.validate import validate
from tests.support.shop import crawl_here

PARTS = {"size": {"selector": "b"}, "price": {"selector": "i", "type": "number"}}
FIELDS = {
    "title": {"selector": "h1"},
    "variants": {"selector": "li", "multiple": True, "fields": PARTS},
}
FALL = {"on": "changed", "field": "variants.price", "by_percent": -10}


def configure(home, url, *rules):
    config = {"sources": [{"url": url}], "fields": FIELDS, "watch": list(rules)}
    return home.config("shop", config)


def test_a_rule_compares_each_variant_with_its_own_earlier_price(station, site, home):
    station.date(configure(home, site.url("/"), {**FALL, "where": "variants.price<50"}))

    def digests(**prices):
        rows = "".join(f"<li><b>{size}</b><i>{price}</i>" for size, price in prices.items())
        site["/"], known = f"<h1>Lamp</h1><ul>{rows}</ul>", len(station.alerts())
        after_runs(home.workspace, [crawl_here(home, "shop")])
        return [a.message.body for a in station.alerts()[known:] if a.message.kind == "watch"]

    assert digests(M=20, L=30) == digests(S=10, M=20, L=30) == digests(L=30, M=20, S=10) == []
    [body] = digests(XS=8, S=10, M=19, L=24)
    assert "changed: Lamp\n  variants[L].price: 30 → 24 (-20.0%)\n  variants[XS]: added" in body
    shown = home.cli("changes").stdout
    assert "variants: reordered\n" in shown and "variants[M].price: 20 → 19\n" in shown
    assert home.json("changes")[-1]["fields"]["variants"]["old"][0] == {"size": "L", "price": 30}


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({**FALL, "field": "variants.prise"}, "Did you mean 'variants.price'"),
        ({"on": "added", "where": "variants.sise=M"}, "Did you mean 'variants.size'"),
        ({**FALL, "field": "variants"}, "Name a number inside it"),
        ({**FALL, "field": "title.price"}, "holds no objects"),
    ],
)
def test_validate_refuses_a_path_that_no_record_can_have(home, rule, message):
    [verdict] = validate(home.workspace, [configure(home, "https://shop.example/", rule)])
    [problem] = verdict.problems
    assert message in problem.message
