import pytest

from tests.support.shop import FIELDS, Shop, StopAfter, events
from tests.support.site import Reply

BOXES = {
    "item_selector": ".box",
    "link_selector": "a.item",
    "fields": {"listed_price": {"selector": "b", "type": "number"}},
}


def test_a_second_full_run_confirms_every_record_by_304(crawled):
    before = crawled.records()

    run = crawled.crawl()

    assert (run.records_added, run.records_updated, run.records_changed) == (0, 10, 0)
    assert {visit.status for visit in crawled.site.visits if "/p/" in visit.path} == {304}
    for old, new in zip(before, crawled.records(), strict=True):
        assert new.crawled_at > old.crawled_at
        assert new.changed_at == old.changed_at


def test_a_304_still_stores_what_the_listing_says_today(shop):
    shop.configure(listing=BOXES)
    shop.crawl()
    shop.site["/p/1"] = shop.detail(1)
    shop.items[1]["price"] = 5

    run = shop.crawl()

    assert run.records_changed == 1
    assert (shop.values()[1]["listed_price"], shop.values()[1]["price"]) == (5, 11)


def test_a_field_computed_from_the_listing_follows_it_past_a_304(shop):
    saving = {"retrieve": "stage", "expression": "price - listed_price"}
    shop.configure(listing=BOXES, fields={**FIELDS, "saving": saving})
    shop.crawl()
    shop.site["/p/1"] = shop.detail(1)
    shop.items[1]["price"] = 5

    shop.crawl()

    assert shop.values()[1]["saving"] == 6


def test_an_incremental_run_asks_only_for_what_its_listing_shows_changed(site, home):
    shop = Shop(site, home, count=1200, per_page=120)
    shop.crawl()
    changed = list(range(24, 1201, 24))
    for number in changed:
        shop.items[number]["title"] += " II"

    run = shop.crawl(mode="incremental")

    listing = [f"/list?page={page}" for page in range(1, 12)]
    assert sorted(site.paths()) == sorted(["/robots.txt", *listing, *(f"/p/{n}" for n in changed)])
    assert (run.records_changed, run.records_skipped, run.complete) == (50, 1150, True)


@pytest.mark.parametrize("later", [{}, {"mode": "incremental", "max_age_days": 0}])
def test_a_change_on_a_page_alone_waits_for_a_full_run_or_the_age_limit(crawled, later):
    crawled.items[3]["colour"] = "blue"
    assert crawled.crawl(mode="incremental").status == "success"
    assert crawled.asked_for() == []

    assert crawled.crawl(**later).records_changed == 1
    assert crawled.values() == crawled.items


def test_an_edit_to_the_fields_makes_every_record_due_unconditionally(crawled):
    crawled.configure(fields={**FIELDS, "sku": {"selector": ".sku", "pattern": r"\d+"}})

    run = crawled.crawl(mode="incremental")

    assert (run.records_changed, crawled.values()[2]["sku"]) == (10, "2")


def test_an_edit_to_the_pace_makes_nothing_due(crawled):
    crawled.configure(request={"concurrency": 1}, description="Lamps")

    assert crawled.crawl(mode="incremental").records_skipped == 10


def test_a_cap_is_exact_in_listing_order_and_asks_for_nothing_more(shop):
    shop.site["/p/2"] = Reply("", 404)

    run = shop.crawl(max_items=4)

    assert (run.status, run.stopped_by, run.complete) == ("success", "max_items", False)
    assert sorted(shop.values()) == [1, 3, 4, 5]
    assert len(shop.site.visits) == 1 + 1 + 5


def test_a_shallow_run_stores_the_link_text_and_leaves_the_record_due(shop):
    run = shop.crawl(mode="shallow", max_items=7)

    assert (run.records_added, shop.asked_for()) == (7, [])
    assert shop.values()[7] == {"link_text": "Lamp 7"}
    assert shop.crawl(mode="incremental").records_processed == 10
    assert shop.values() == shop.items


def test_a_shallow_run_keeps_what_pages_gave_and_hides_no_change_from_the_next(shop):
    listing = {**BOXES, "fields": {**BOXES["fields"], "title": {"selector": "a"}}}
    shop.configure(listing=listing)
    shop.site["/p/1"] = shop.detail(1).replace("Lamp 1", "The long name")
    shop.crawl()
    before = shop.records()[0]
    shop.items[1]["price"] = 5

    shop.crawl(mode="shallow")

    assert shop.records()[0].values == {**before.values, "listed_price": 5}
    assert shop.records()[0].crawled_at == before.crawled_at
    shop.crawl(mode="incremental")
    assert shop.asked_for() == [1]


def test_a_retry_asks_only_for_what_failed(shop):
    shop.site["/p/2"] = shop.site["/p/9"] = Reply("", 500)
    assert shop.crawl().status == "partial"
    shop.site.pages.clear()

    run = shop.crawl(mode="retry")

    assert (run.status, run.complete) == ("success", False)
    assert sorted(shop.site.paths()) == ["/p/2", "/p/9", "/robots.txt"]
    assert shop.values() == shop.items
    assert (shop.crawl(mode="retry").status, shop.site.paths()) == ("success", [])


def test_a_retry_goes_on_from_a_listing_page_that_failed(shop):
    shop.site["/list?page=2"] = Reply("", 500)
    shop.crawl()
    shop.site.pages.clear()

    shop.crawl(mode="retry")

    assert sorted(shop.asked_for()) == [6, 7, 8, 9, 10]
    assert "/list?page=1" not in shop.site.paths()


def test_a_retry_knows_more_failures_than_a_run_record_shows(site, home):
    shop = Shop(site, home, count=450, per_page=50)
    site.pages.update({f"/p/{number}": "<p>soon</p>" for number in range(1, 451, 3)})
    run = shop.crawl()
    site.pages.clear()

    assert (run.error_count, len(run.errors)) == (150, 100)
    assert shop.crawl(mode="retry").records_added == 150


@pytest.mark.parametrize("per_page", [3, 100])
@pytest.mark.parametrize("is_known", [False, True])
def test_repeated_cuts_cover_the_site(site, home, per_page, is_known):
    shop = Shop(site, home, count=40, per_page=per_page)
    shop.configure(request={"concurrency": 1})
    if is_known:
        shop.crawl()
    for item in shop.items.values():
        item["colour"] = "blue"

    runs = []
    while shop.values() != shop.items and len(runs) < 9:
        runs.append(shop.crawl(StopAfter(site, visits=15)))

    assert shop.values() == shop.items
    assert (runs[0].status, runs[0].stopped_by, runs[0].cause) == ("partial", "timeout", "timeout")


def test_repeated_cuts_cover_a_long_listing_of_boxes(site, home):
    shop = Shop(site, home, count=40, per_page=2)
    shop.configure(listing={"item_selector": ".box"}, fields={"title": {"selector": "a"}})

    for _ in range(5):
        shop.crawl(StopAfter(site, visits=8))

    assert len(shop.records()) == 40


def test_the_run_after_a_cut_takes_the_unreached_first_and_is_complete(crawled):
    crawled.configure(request={"concurrency": 1})
    cut = crawled.crawl(StopAfter(crawled.site, visits=8))

    run = crawled.crawl()

    reached = cut.records_updated
    assert 0 < reached < 10
    assert crawled.asked_for() == [*range(reached + 1, 11), *range(1, reached + 1)]
    assert (run.status, run.complete, run.records_updated) == ("success", True, 10)
    crawled.crawl()
    assert crawled.asked_for() == list(range(1, 11))


def test_only_real_changes_are_events(crawled):
    crawled.site["/p/1"] = Reply("", 429, {"Retry-After": "0"})
    crawled.crawl()
    crawled.site.pages.clear()
    crawled.items = dict(reversed(crawled.items.items()))
    crawled.items[2]["price"] = "12.00"
    for colour in ("blue", "red"):
        crawled.items[3]["colour"] = colour
        crawled.crawl()

    assert [(event["kind"], event["fields"]) for event in events(crawled.home)[10:]] == [
        ("changed", {"colour": {"old": "red", "new": "blue"}}),
        ("changed", {"colour": {"old": "blue", "new": "red"}}),
    ]


def test_a_volatile_field_is_stored_but_is_no_change(shop):
    shop.configure(fields={**FIELDS, "colour": {"selector": ".colour", "volatile": True}})
    shop.crawl()
    shop.items[1]["colour"] = "blue"

    assert shop.crawl().records_changed == 0
    assert (shop.values()[1]["colour"], len(events(shop.home))) == ("blue", 10)


def test_a_value_from_a_shallow_run_does_not_outlive_the_listing_that_showed_it(shop):
    shop.configure(listing=BOXES)
    shop.crawl()
    shop.items[1]["price"] = 99
    shop.crawl(mode="shallow")
    shop.items[1]["price"] = 11

    shop.crawl(mode="incremental")

    assert shop.values()[1]["listed_price"] == 11


def test_a_retry_does_not_bring_back_an_old_listing_value(shop):
    shop.configure(listing=BOXES)
    shop.site["/p/1"] = Reply("", 500)
    shop.crawl()
    shop.site.pages.clear()
    shop.items[1]["price"] = 99
    shop.crawl(mode="shallow")

    assert shop.crawl(mode="retry").records_processed == 1
    assert shop.values()[1]["listed_price"] == 99


def test_a_capped_run_neither_takes_up_nor_loses_the_place_of_a_cut_one(shop):
    shop.configure(request={"concurrency": 1})
    reached = shop.crawl(StopAfter(shop.site, visits=10)).records_added

    shop.crawl(max_items=2)
    assert shop.asked_for() == [1, 2]

    shop.crawl()
    assert shop.asked_for()[0] == reached + 1


def test_a_resumed_run_lets_the_same_listing_win_as_an_undisturbed_one(shop):
    shop.site["/a"], shop.site["/b"] = shop.listing(1), shop.listing(2) + shop.listing(1)
    origins = [{"url": shop.site.url(f"/{name}"), "meta": {"aisle": name}} for name in "ab"]
    shop.configure(sources=origins, request={"concurrency": 1})
    assert shop.crawl(StopAfter(shop.site, visits=11)).stopped_by == "timeout"

    assert shop.crawl().records_changed == 0
    assert shop.values()[1]["aisle"] == "a"


def test_a_meta_key_that_is_dropped_leaves_the_records(shop):
    shop.configure(sources=[{"url_template": shop.site.url("/list?page={n}"), "meta": {"a": 1}}])
    shop.crawl()
    shop.configure()

    shop.crawl()

    assert shop.values() == shop.items
