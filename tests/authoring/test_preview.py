import json
from dataclasses import asdict

import pytest

from bylgja.authoring.inputs import scope_of
from bylgja.authoring.preview.command import preview
from bylgja.authoring.preview.reasons import why_no_row
from bylgja.model.errors import BylgjaError
from tests.extract.pages import page, source
from tests.support.shop import BLOCK_PAGE, FIELDS, Shop

SHELL = '<div id="app"></div><script src="/app.js"></script>'


@pytest.fixture
def shop(site, home):
    return Shop(site, home)


def look(home, **options):
    return preview(home.workspace, "shop", **options)


def values(result, name):
    return [record.fields[name].value for record in result.records]


def test_it_shows_links_the_next_page_and_fields_and_stores_nothing(shop, site, home):
    shown = home.cli("preview", "--source", "shop").stdout
    assert "5 items" in shown and f"Next page: {site.url('/list?page=2')}" in shown
    assert ["price", "1", "11"] in [line.split() for line in shown.splitlines()]
    assert site.paths() == ["/robots.txt", "/list?page=1", "/p/1", "/p/2", "/p/3"]
    assert not list(home.path.glob("data/*.db*")) + list(home.path.glob("data/pages"))


@pytest.mark.parametrize(
    ("rule", "why"),
    [
        ({"selector": ".prize", "required": True}, "a near class exists: .price"),
        ({"selector": "main .sku"}, "'.sku' alone finds 1 element"),
        ({"selector": ".sku", "pattern": r"X(\d)"}, "is not in 'S1'"),
        ({"selector": ".colour", "type": "number"}, "'red' is no number"),
        ({"selector": ".sku", "attr": "href"}, "no attribute 'href'; its attributes are: class"),
        ({"retrieve": "jsonld", "path": "Product.name"}, "no JSON-LD"),
        ({"xpath": "//h5", "default": "x"}, "its default: the XPath matches nothing"),
    ],
)
def test_an_empty_field_says_why(shop, home, rule, why):
    shop.configure(fields={**FIELDS, "extra": rule})
    [record, *_] = look(home).records
    assert why in record.fields["extra"].why
    assert record.fields["title"].value == "Lamp 1"
    assert bool(record.problem) == ("required" in rule)


@pytest.mark.parametrize(("page", "advice"), [(SHELL, '"playwright"'), (BLOCK_PAGE, "block page")])
def test_a_script_built_or_blocked_page_is_named(shop, site, home, page, advice):
    site["/p/1"] = page.replace("h1", "h2")
    assert advice in look(home).records[0].problem
    site["/list?page=1"] = page
    assert advice in home.json("preview", "--source", "shop", code=1)["listings"][0]["problem"]


def test_a_url_may_be_a_detail_page_or_a_listing(shop, site, home):
    assert values(look(home, url=site.url("/p/9")), "sku") == ["S9"]
    second = look(home, url=site.url("/list?page=2"))
    assert values(second, "sku") == ["S6", "S7", "S8"]
    assert second.listings[0].next == site.url("/list?page=3")


def test_every_kind_of_source_is_previewed(shop, site, home):
    link = site.url("/p/2")
    site["/map"] = f"<urlset><url><loc>{link}</loc></url></urlset>"
    site["/feed"] = f"<rss><channel><item><link>{link}</link></item></channel></rss>"
    site["/index"] = '<a href="/list?page=2">Lamps</a>'
    site["/api"] = '{"items": [{"name": "Lamp 4"}]}'
    follow = {"url": site.url("/index"), "follow": [{"link_selector": "a"}]}
    kinds = [
        ({"sitemap": site.url("/map")}, None, {"selector": "h1"}, "Lamp 2"),
        ({"feed": site.url("/feed")}, None, {"selector": "h1"}, "Lamp 2"),
        ({"url": link}, None, {"selector": "h1"}, "Lamp 2"),
        (follow, {"link_selector": "a"}, {"selector": "h1"}, "Lamp 6"),
        ({"url": site.url("/list?page=1")}, {"item_selector": ".box"}, {"selector": "a"}, "Lamp 1"),
        ({"url": site.url("/api")}, {"items_path": "items"}, {"path": "name"}, "Lamp 4"),
    ]
    for origin, listing, rule, title in kinds:
        config = {"sources": [origin], "fields": {"title": rule}}
        home.config("shop", config | ({"listing": listing} if listing else {}))
        field = look(home).records[0].fields["title"]
        assert (field.value, field.matches) == (title, 1), origin


def test_secrets_are_masked(shop, site, home):
    home.env["API_KEY"] = "s3cret-value"
    shop.configure(sources=[{"url_template": site.url("/list?page={n}&key=${API_KEY}")}])
    shop.items[1]["colour"] = "s3cret-value"
    assert "s3cret" not in json.dumps(asdict(look(home)))


def test_saved_pages_show_how_an_edit_would_change_the_records(shop, site, home):
    with pytest.raises(BylgjaError, match="bylgja crawl --source shop"):
        look(home, from_saved=True)
    shop.crawl()
    shop.crawl()  # all 304
    site.visits.clear()
    assert {repr(each.differences) for each in look(home, from_saved=True).records} == {"{}"}
    shop.configure(fields={**FIELDS, "colour": {"selector": ".sku"}})
    first = min(look(home, from_saved=True).records, key=lambda each: each.url)
    assert first.differences == {"colour": {"old": "red", "new": "S1"}}
    assert site.visits == []


def test_a_row_label_is_compared_as_a_crawl_compares_it():
    rows = {"selector": "tr", "key_selector": "th", "value_selector": "td"}
    config = source(batch_fields={**rows, "mapping": {"Net\N{NO-BREAK SPACE}weight": "weight"}})
    table = page("<table><tr><th>Net weight:<td></table>")
    assert "has no value" in why_no_row(config.batch_fields, "weight", scope_of(table, config))
