"""What a source with further pages or a filter remembers, so as to ask its site for less."""

import json
import sqlite3
import zlib
from contextlib import closing

import pytest

from tests.support.shop import BLOCK_PAGE, FIELDS, events
from tests.support.site import Reply

LEFT = {"left": {"page": "stock", "path": "left"}}


def with_stock(shop, page=(), **keys):
    for number in shop.items:
        shop.site[f"/stock/S{number}"] = json.dumps({"left": number, "depot": "north"})
    pages = {"stock": {"url": "/stock/{sku}", **dict(page)}}
    request = {"retries": 0, "rate_limit": 0}
    shop.configure(**{"pages": pages, "fields": FIELDS | LEFT, "request": request, **keys})
    assert shop.crawl().status == "success"


def statuses(shop):
    return sorted(visit.status for visit in shop.site.visits if "/stock/" in visit.path)


def cache_file(shop):
    return shop.home.workspace.data_dir / "cache" / "shop.db"


def test_a_304_for_a_further_page_reads_its_copy_also_after_an_edit_and_an_outage(shop):
    with_stock(shop)
    shop.site["/stock/S2"], shop.site["/stock/S3"] = '{"left": 0}', Reply("", 500)
    run = shop.crawl()
    assert (run.records_changed, statuses(shop)) == (1, [200, *[304] * 8, 500])
    assert events(shop.home)[-1]["fields"] == {"left": {"old": 2, "new": 0}}
    with_stock(shop, fields=FIELDS | LEFT | {"depot": {"page": "stock", "path": "depot"}})
    assert statuses(shop) == [200, *[304] * 9]
    assert {values["depot"] for values in shop.values().values()} == {"north"}
    shop.crawl(refetch=True)
    assert statuses(shop) == [200] * 10


def test_a_page_whose_next_link_is_a_header_is_read_in_full(shop):
    with_stock(shop, {"pagination": {"next_header": True}})
    shop.crawl()
    assert statuses(shop) == [200] * 10


def test_no_copy_is_kept_of_a_page_that_shows_a_secret_or_cannot_be_read(shop):
    with_stock(shop, request={"rate_limit": 0, "headers": {"X-Api-Key": "k3y-9f8e7d6c"}})
    shop.site["/stock/S1"] = '{"left": 1, "key": "k3y-9f8e7d6c"}'
    shop.site["/stock/S2"] = '{"left": '
    shop.crawl()
    shop.crawl()
    assert statuses(shop) == [200, 200, *[304] * 8]


def test_a_damaged_cache_costs_only_requests(shop):
    with_stock(shop)
    cache_file(shop).write_bytes(zlib.compress(b"not a database") * 100)
    run = shop.crawl()
    assert (run.status, run.records_changed, statuses(shop)) == ("success", 0, [200] * 10)
    assert "shop.db cannot be used" in run.warnings[0]
    assert shop.crawl().warnings == ()


def test_a_slash_in_a_value_is_named_as_the_likely_cause_of_a_404(shop):
    fields = FIELDS | LEFT | {"_path": {"expression": "'a/' + sku"}}
    shop.configure(pages={"stock": {"url": "/stock/{_path}"}}, fields=fields)
    assert sum("became %2F" in warning for warning in shop.crawl().warnings) == 1


@pytest.mark.parametrize("rule", ["price < 14", "left < 4"])
def test_an_incremental_run_requests_nothing_for_what_was_left_out(shop, rule):
    with_stock(shop, filter=rule)
    run = shop.crawl(mode="incremental")
    assert (run.status, run.records_skipped, run.records_filtered) == ("success", 3, 7)
    assert (list(shop.asked_for()), statuses(shop)) == ([], [])
    shop.crawl(mode="incremental", max_age_days=0)
    assert len(shop.asked_for()) == 10


def test_a_left_out_item_is_due_when_its_listing_or_the_filter_changes(shop):
    shop.configure(filter="price < 14")
    shop.crawl()
    shop.items[9] |= {"price": 5, "title": "Renamed"}
    run = shop.crawl(mode="incremental")
    assert (run.records_added, list(shop.asked_for())) == (1, [9])
    shop.configure(filter="price < 15")
    assert shop.crawl(mode="incremental").records_added == 1


def test_a_note_from_a_clock_that_ran_ahead_keeps_no_item_fresh(shop):
    shop.configure(filter="price < 14")
    shop.crawl()
    with closing(sqlite3.connect(cache_file(shop))) as db, db:
        db.execute("UPDATE kept SET at = at + 365 * 86400")
    shop.crawl(mode="incremental")
    assert len(shop.asked_for()) == 7


def test_neither_a_block_page_nor_a_broken_field_is_remembered(shop):
    shop.configure(filter="price < 14")
    shop.classes["price"] = "amount"
    assert shop.crawl().status == shop.crawl(mode="incremental").status == "failed"
    shop.configure(filter="'Item' in title", fields={"title": {"selector": "h1, title"}})
    shop.site["/p/1"] = BLOCK_PAGE
    shop.crawl()
    shop.crawl(mode="incremental")
    assert list(shop.asked_for()) == [1]


def test_a_value_that_did_not_convert_is_named_when_the_filter_drops_its_item(shop):
    shop.items[1]["colour"] = "956.306"
    shop.items[2]["colour"] = "7"
    tons = {"selector": FIELDS["colour"]["selector"], "type": "number"}
    shop.configure(fields=FIELDS | {"tons": tons}, filter="tons > 1")
    warnings = " ".join(shop.crawl().warnings)
    assert "tons: 9 values did not convert" in warnings
    assert "optional" not in warnings
