"""A record whose old URL redirects to its newly listed URL."""

from collections import Counter

import pytest

from tests.support.shop import StopAfter, events, product
from tests.support.site import Reply


def move(shop, numbers, form="/item/{}"):
    """Serve and list these items at new URLs, and redirect their old ones."""
    listing = shop.listing

    def relisted(page):
        text = listing(page)
        for number in numbers:
            for old in (f"/p/{number}", f"/item/{number}"):
                text = text.replace(f'"{old}"', f'"{form.format(number)}"')
        return text

    shop.listing = relisted
    for number in numbers:
        for old in (f"/p/{number}", f"/item/{number}"):
            shop.site[old] = Reply("", 301, {"Location": form.format(number)})
        shop.site[form.format(number)] = lambda _, number=number: shop.detail(number)


def kinds(shop, after=10):
    return Counter(event["kind"] for event in events(shop.home)[after:])


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_a_record_keeps_its_key_and_history(each_store, crawled, mode):
    crawled.items[3] |= {"title": "Desk light", "price": 14}
    move(crawled, [3])
    for _ in range(3):
        run = crawled.crawl(mode=mode)
        assert (run.status, run.warnings, run.records_added) == ("success", (), 0)
        record = crawled.records(include_removed=True)[2]
        assert (record.key, record.url) == (crawled.site.url("/p/3"), crawled.site.url("/item/3"))
        assert (crawled.values(), kinds(crawled)) == (crawled.items, {"changed": 1})
    assert "/p/3" not in crawled.site.paths()


@pytest.mark.parametrize("count", [10, 300])
def test_a_whole_site_moves_for_one_more_request_a_record(shop, count):
    shop.items, shop.per_page = {n: product(n) for n in range(1, count + 1)}, 50
    usual = shop.crawl().requests
    for form in ("/item/{}", "/v3/{}"):
        move(shop, shop.items, form)
        run = shop.crawl()
        assert (run.status, run.records_updated, run.requests) == ("success", count, usual + count)
    assert (shop.crawl().requests, kinds(shop, count)) == (usual, {})
    assert all("/v3/" in record.url and "/p/" in record.key for record in shop.records())


@pytest.mark.parametrize("options", [{"max_items": 4}, {"mode": "shallow"}, {"visits": 7}])
def test_a_run_that_sees_only_a_part_adds_no_copy(crawled, options):
    move(crawled, crawled.items)
    if "visits" in options:
        crawled.crawl(StopAfter(crawled.site, options["visits"]))
    else:
        crawled.crawl(**options)
    assert crawled.crawl().status == "success"
    assert (len(crawled.records()), kinds(crawled)) == (10, {})


def test_a_source_that_removes_nothing_finds_moves_without_asking_for_all_its_records(crawled):
    crawled.configure(track_removals=False)
    crawled.unlisted |= {1, 2}
    move(crawled, [3])
    crawled.crawl()
    assert (kinds(crawled), {1, 2} & set(crawled.asked_for())) == ({}, set())


def test_a_record_that_was_missed_once_can_still_move(crawled):
    crawled.unlisted.add(3)
    crawled.crawl()
    crawled.unlisted.clear()
    move(crawled, [3])
    crawled.crawl()
    assert kinds(crawled) == {}


def test_a_new_item_and_a_gone_one_cost_no_more_than_before(crawled):
    del crawled.items[3]
    crawled.items[11] = product(11)
    crawled.crawl()
    assert (kinds(crawled), crawled.asked_for().count(3)) == ({"added": 1, "removed": 1}, 1)


def test_records_that_lead_to_one_new_item_are_not_that_item(crawled):
    crawled.items[11] = product(11)
    crawled.unlisted |= {1, 2}
    crawled.site["/p/1"] = crawled.site["/p/2"] = Reply("", 301, {"Location": "/p/11"})
    crawled.crawl()
    assert kinds(crawled) == {"added": 1, "removed": 2}


def test_a_move_is_kept_though_the_new_page_fails(crawled):
    move(crawled, [3])
    page, crawled.site["/item/3"] = crawled.site.pages["/item/3"], Reply("", 400)
    assert crawled.crawl().error_count == 1
    crawled.site["/item/3"] = page
    assert (crawled.crawl(mode="retry").records_updated, kinds(crawled)) == (1, {})
    assert crawled.crawl(mode="retry").records_updated == 0


@pytest.mark.parametrize("is_new_first", [False, True])
def test_the_old_and_the_new_link_may_both_be_listed_for_a_while(crawled, is_new_first):
    move(crawled, [3])
    old, page = '<a class="item" href="/p/3">Lamp 3</a>', crawled.listing(1)
    crawled.site["/list?page=1"] = page + old if is_new_first else old + page
    for _ in range(2):
        assert crawled.crawl().warnings == ()
        assert crawled.records()[2].url == crawled.site.url("/item/3")
    del crawled.site["/list?page=1"]
    crawled.crawl()
    assert kinds(crawled) == {}


def test_a_record_can_move_back(crawled):
    listing = crawled.listing
    move(crawled, [3])
    crawled.crawl()
    crawled.listing = listing
    crawled.site.pages.clear()
    crawled.crawl()
    assert (crawled.records()[2].url, kinds(crawled)) == (crawled.site.url("/p/3"), {})
