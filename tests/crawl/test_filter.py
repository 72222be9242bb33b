import json

import pytest

from bylgja.authoring.preview.command import preview
from tests.support.shop import BLOCK_PAGE, FIELDS, crawl_here, events, stored

LISTING = {
    "item_selector": ".box",
    "link_selector": "a",
    "fields": {"listed": {"selector": "b", "type": "number"}},
}


def state(shop, code=0):
    return shop.home.json("health", code=code)[0]["state"]


def test_a_filter_on_listing_fields_fetches_no_page_for_what_it_leaves_out(shop):
    shop.configure(listing=LISTING, filter="listed > 17")
    run = shop.crawl()
    assert (run.status, run.records_added, run.records_filtered) == ("success", 3, 7)
    assert (sorted(shop.asked_for()), run.warnings) == ([8, 9, 10], ())
    assert shop.home.json("runs")[0]["records_filtered"] == 7
    assert "7 filtered out" in shop.home.cli("runs", run.run_id).stdout
    shown = preview(shop.home.workspace, "shop").records
    assert [each.left_out for each in shown] == ["it fails the filter"] * 3


def test_an_edit_that_filters_out_everything_is_a_success_and_healthy(crawled):
    crawled.configure(filter="price > 100")
    run = crawled.crawl(mode="incremental")
    assert (run.status, run.records_filtered, run.records_removed) == ("success", 10, 10)
    assert (crawled.crawl().status, state(crawled)) == ("success", "ok")


@pytest.mark.parametrize("name", ["price", "listed"])
def test_a_record_that_comes_to_fail_is_removed_and_can_return(shop, name):
    shop.configure(listing=LISTING, filter=f"{name} < 14")
    shop.crawl()
    for number in (1, 2, 3):
        shop.items[number]["price"] += 5
    assert shop.crawl(max_items=1, mode="shallow").records_removed == 0
    run = shop.crawl()
    assert (run.status, run.records_removed, shop.records()) == ("success", 3, [])
    shop.items[1]["price"] = 12
    shop.crawl(mode="incremental")
    assert events(shop.home)[-1]["kind"] == "returned"


def test_the_guard_holds_it_if_most_of_a_site_comes_to_fail(shop):
    shop.configure(filter="price < 100")
    shop.crawl()
    for item in shop.items.values():
        item["price"] *= 100
    assert (shop.crawl().records_held, len(shop.records())) == (10, 10)
    assert shop.crawl(accept=True).records_removed == 10


@pytest.mark.parametrize("rule", ["price < 14", "price == 11", "price and price < 14"])
def test_a_broken_field_is_no_quiet_success_and_removes_nothing(shop, rule):
    shop.configure(filter=rule)
    count = shop.crawl().records_added
    shop.classes["price"] = "amount"
    for _ in range(3):
        run = shop.crawl()
    assert (run.status, run.cause, len(shop.records())) == ("failed", "layout_changed", count)
    assert "because price is empty" in run.detail
    assert state(shop, code=1) == "failing"


def test_a_field_that_never_worked_fails_the_run_unless_it_may_be_empty(shop):
    fields = FIELDS | {"sale": {"selector": ".sale", "type": "number"}}
    shop.configure(fields=fields, filter="sale > 10")
    assert shop.crawl().status == "failed"
    for rule in ("sale and sale > 10", "colour == 'blue' and sale > 10"):
        shop.configure(fields=fields, filter=rule)
        assert shop.crawl().status == "success"
    fields["sale"]["optional"] = True
    shop.configure(fields=fields, filter="sale > 10")
    assert shop.crawl().warnings == ()


def test_a_block_page_is_not_filtered_out_and_a_wrong_filter_is_an_error(crawled):
    crawled.configure(filter="'Lamp' in title")
    crawled.site["/p/1"] = BLOCK_PAGE
    run = crawled.crawl()
    assert (run.cause, run.records_filtered, run.records_removed) == ("blocked", 0, 0)
    crawled.configure(filter="sku > 3")
    run = crawled.crawl()
    assert (run.status, run.cause, len(crawled.records())) == ("failed", "config", 10)


def test_a_row_that_is_left_out_hides_no_later_row_and_needs_no_required_field(site, home):
    fields = {name: {"path": name, "required": True} for name in ("id", "year", "value")}
    config = {"sources": [{"url": site.url("/rows")}], "listing": {"items_path": "@"}}
    home.config("rows", config | {"key": "id", "fields": fields, "filter": "year == 2"})
    rows = [{"id": 1, "year": 1, "value": 5}, {"id": 1, "year": 2, "value": 6}, {"year": 3}]
    site["/rows"] = json.dumps(rows)
    for _ in range(2):
        run = crawl_here(home, "rows")
        assert (run.status, run.records_filtered, run.warnings) == ("success", 2, ())
    assert [each.values for each in stored(home, "rows")] == [rows[1]]


def test_a_filter_on_a_further_page_leaves_undecided_records_as_they_are(shop):
    fields = FIELDS | {"left": {"page": "stock", "path": "left"}}
    shop.items = {number: shop.items[number] for number in (1, 2, 3)}
    shop.configure(pages={"stock": {"url": "/s/{sku}"}}, fields=fields, filter="left > 0")
    shop.site["/s/S1"], shop.site["/s/S2"], shop.site["/s/S3"] = '{"left": 1}', '{"left": 0}', "?"
    assert (shop.crawl().records_filtered, list(shop.values())) == (1, [1])
    shop.site["/s/S1"] = "?"
    assert (shop.crawl().status, shop.values()[1]["left"]) == ("partial", 1)
