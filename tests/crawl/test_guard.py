import pytest

from tests.support.shop import BLOCK_PAGE, FIELDS, Shop, StopAfter, events
from tests.support.site import Reply


def block(shop, numbers):
    shop.site.pages.update({f"/p/{number}": BLOCK_PAGE for number in numbers})


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (Reply("", 500), "unreachable"),
        (Reply("", 403), "blocked"),
        (Reply("", 404), "unreachable"),
        (Reply(BLOCK_PAGE), "blocked"),
        (Reply("<h2>Lamps</h2>"), "zero_items"),
    ],
)
def test_a_site_that_is_down_fails_the_run_and_alters_nothing(crawled, answer, cause):
    before = crawled.records()
    crawled.site.fallback = answer

    runs = [crawled.crawl() for _ in range(2)]

    assert {(run.status, run.cause, run.complete) for run in runs} == {("failed", cause, False)}
    assert crawled.records() == before


@pytest.mark.parametrize(("blocked", "status"), [(10, "failed"), (3, "partial")])
def test_block_pages_are_held(crawled, blocked, status):
    before = crawled.records()
    block(crawled, range(1, blocked + 1))

    run = crawled.crawl()

    assert (run.status, run.cause, run.records_held) == (status, "blocked", blocked)
    assert crawled.records()[:blocked] == before[:blocked]


@pytest.mark.parametrize(
    ("names", "page"), [(["title", "price"], "<h1>Un instant</h1>"), (["title"], BLOCK_PAGE)]
)
def test_a_block_page_that_fills_half_or_all_of_the_fields_is_held(shop, names, page):
    shop.configure(fields={name: FIELDS[name] for name in names})
    shop.crawl()
    shop.site.pages.update({f"/p/{number}": page for number in (1, 2, 3)})

    assert shop.crawl().records_held == 3


def test_listing_fields_do_not_hide_a_block_page(shop):
    meta = {"shop": "A", "land": "B", "aisle": "C"}
    shop.configure(sources=[{"url_template": shop.site.url("/list?page={n}"), "meta": meta}])
    shop.crawl()
    block(shop, [1, 2, 3])

    assert shop.crawl().records_held == 3


def test_one_held_record_in_a_larger_source_is_only_counted_and_stays_due(crawled):
    block(crawled, [4])

    run = crawled.crawl()

    assert (run.status, run.cause, run.records_held) == ("success", None, 1)
    crawled.crawl(mode="incremental")
    assert crawled.asked_for() == [4]


def test_a_renamed_class_is_held_on_every_run_until_the_config_is_mended(crawled):
    before = crawled.records()
    crawled.classes["price"] = "cost"
    crawled.items[1]["price"] = 99

    for order in ({}, {"mode": "incremental"}, {}, {"max_items": 3}):
        run = crawled.crawl(**order)
        assert (run.status, run.cause) == ("failed", "layout_changed")
        assert crawled.records() == before

    assert run.records_held == len(crawled.asked_for()) == 3
    assert "price" in run.detail
    assert "selectors" in run.next_step
    assert "--accept" in run.next_step
    crawled.configure(fields={**FIELDS, "price": {"selector": ".cost", "type": "number"}})
    assert crawled.crawl(mode="incremental").status == "success"
    assert crawled.values() == crawled.items


def test_a_default_does_not_hide_a_loss(shop):
    shop.configure(fields={**FIELDS, "colour": {"selector": ".colour", "default": "none"}})
    shop.crawl()
    shop.classes["colour"] = "shade"

    assert shop.crawl().records_held == 10


def test_accepting_a_loss_stores_it_and_makes_it_usual(crawled):
    crawled.classes["colour"] = "shade"

    run = crawled.crawl(accept=True)

    assert (run.status, run.records_changed, run.accepted) == ("success", 10, True)
    crawled.items[11] = crawled.items[1]
    assert (crawled.crawl().records_added, crawled.values()[11]["colour"]) == (1, None)


def test_a_field_that_a_few_pages_lose_is_stored_as_lost(crawled):
    for number in (1, 2, 3):
        crawled.items[number]["colour"] = None

    run = crawled.crawl()

    assert (run.status, run.records_changed, run.records_held) == ("success", 3, 0)
    assert crawled.values() == crawled.items


def test_an_optional_field_may_vanish(shop):
    shop.configure(fields={**FIELDS, "colour": {"selector": ".colour", "optional": True}})
    shop.crawl()
    shop.classes["colour"] = "shade"

    assert shop.crawl().records_changed == 10


def test_a_listing_field_is_guarded_when_the_pages_answer_304(shop):
    listing = {"item_selector": ".box", "link_selector": "a", "fields": {"was": {"selector": "b"}}}
    shop.configure(listing=listing)
    shop.crawl()
    before = shop.records()
    for page in (1, 2):
        shop.site[f"/list?page={page}"] = shop.listing(page).replace("b>", "i>")

    assert [shop.crawl(mode=mode).records_held for mode in ("full", "shallow")] == [10, 10]
    assert shop.records() == before


@pytest.mark.parametrize("is_listed", [True, False])
def test_a_page_that_answers_404_is_removed_at_once_and_may_return(crawled, is_listed):
    crawled.site["/p/3"] = Reply("", 404)
    crawled.unlisted = set() if is_listed else {3}

    run = crawled.crawl()

    assert (run.status, run.records_removed, 3 in crawled.values()) == ("success", 1, False)
    assert crawled.crawl().records_removed == 0
    crawled.site.pages.clear()
    crawled.unlisted.clear()
    assert crawled.crawl(mode="incremental").records_updated == 1
    assert crawled.values() == crawled.items
    assert [event["kind"] for event in events(crawled.home)[10:]] == ["removed", "returned"]


def test_an_unlisted_page_that_answers_is_asked_for_once_and_goes_with_the_second_run(crawled):
    crawled.unlisted = {3}

    assert crawled.crawl(mode="incremental").records_removed == 0
    assert crawled.asked_for() == [3]
    assert crawled.crawl(mode="incremental").records_removed == 1
    assert crawled.asked_for() == []


@pytest.mark.parametrize("between", [{}, {"mode": "incremental"}, {"mode": "shallow"}])
def test_being_listed_again_starts_the_count_anew(crawled, between):
    for unlisted, order in (({3}, {}), (set(), between), ({3}, {})):
        crawled.unlisted = unlisted
        assert crawled.crawl(**order).records_removed == 0


def test_a_page_that_fails_is_still_listed(crawled):
    crawled.site["/p/3"] = Reply("", 500)

    assert [crawled.crawl().records_removed for _ in range(3)] == [0, 0, 0]


def test_a_run_that_is_capped_cut_or_shallow_misses_nothing(crawled):
    crawled.unlisted = {10}

    for _ in range(2):
        crawled.crawl(max_items=3)
        crawled.crawl(mode="shallow")
        crawled.crawl(StopAfter(crawled.site, visits=4))

    assert len(crawled.values()) == 10


def test_an_empty_page_in_the_middle_removes_nothing_however_long_it_stays(site, home):
    shop = Shop(site, home, count=25)
    shop.crawl()
    site["/list?page=4"] = "<h2>Lamps</h2>"

    runs = [shop.crawl() for _ in range(3)]

    assert shop.values() == shop.items
    assert (runs[-1].status, runs[-1].errors[0].kind) == ("partial", "empty_page")


def test_removing_most_of_a_source_is_held_until_it_is_accepted(crawled):
    for number in range(1, 7):
        del crawled.items[number]

    for _ in range(2):
        run = crawled.crawl()
        assert (run.status, run.records_held, run.records_removed) == ("partial", 6, 0)

    assert crawled.crawl(accept=True).records_removed == 6
    assert crawled.crawl().status == "success"
    assert len(crawled.records(include_removed=True)) == 10


def test_a_list_of_the_latest_items_removes_nothing(shop):
    shop.configure(track_removals=False)
    shop.crawl()
    del shop.items[1]

    assert [shop.crawl().records_removed for _ in range(2)] == [0, 0]
    assert 1 not in shop.asked_for()


def test_a_block_page_never_replaces_a_record_through_the_key_that_it_fills(shop):
    shop.configure(key=["title"])
    shop.crawl()
    block(shop, [1, 2, 3, 4])

    assert [shop.crawl().records_held for _ in range(3)] == [4, 4, 4]
    assert shop.values() == shop.items


def test_block_pages_are_no_records_even_on_a_first_crawl(shop):
    block(shop, shop.items)

    run = shop.crawl()

    assert (run.status, run.cause, shop.records()) == ("failed", "blocked", [])


def test_a_capped_run_replaces_held_pages_but_gives_up_on_a_blocked_site(site, home):
    shop = Shop(site, home, count=40)
    shop.crawl()
    block(shop, [2])
    assert shop.crawl(max_items=5).records_processed == 5

    block(shop, shop.items)
    assert shop.crawl(max_items=5).records_held == len(shop.asked_for()) == 15


@pytest.mark.parametrize("rule", [{"key": ["was"]}, {}])
def test_a_box_that_cannot_be_read_keeps_the_record_of_its_link(shop, rule):
    fields = {"was": {"selector": "b", "required": not rule}}
    shop.configure(
        listing={"item_selector": ".box", "link_selector": "a", "fields": fields}, **rule
    )
    shop.crawl()
    shop.site["/list?page=1"] = shop.listing(1).replace("b>", "i>", 4)

    assert [(run.error_count, run.records_removed) for run in (shop.crawl(), shop.crawl())] == [
        (2, 0),
        (2, 0),
    ]


@pytest.mark.parametrize(
    "pages", [{4: Reply("", 404)}, {4: "", 5: Reply("", 403)}], ids=["missing", "unconfirmed"]
)
def test_an_end_that_the_next_page_does_not_confirm_removes_nothing(site, home, pages):
    shop = Shop(site, home, count=25)
    shop.crawl()
    site.pages.update({f"/list?page={number}": page for number, page in pages.items()})

    assert [shop.crawl().status for _ in range(2)] == ["success", "partial"]
    assert shop.values() == shop.items


@pytest.mark.parametrize("has_two_origins", [False, True])
def test_a_first_or_promised_page_that_turns_empty_holds_its_records(shop, has_two_origins):
    a, b = ({"url": shop.site.url(path)} for path in ("/a", "/b"))
    linked = [{**a, "pagination": {"next_selector": ".next"}}]
    shop.configure(sources=[a, b] if has_two_origins else linked)
    shop.site["/a"] = shop.listing(1) + '<a class="next" href="/b">next</a>'
    shop.site["/b"] = shop.listing(2)
    shop.crawl()
    shop.site["/b"] = "<h2>Lamps</h2>"

    runs = [shop.crawl(), shop.crawl()]
    assert [(run.records_held, run.records_removed) for run in runs] == [(0, 0), (5, 0)]
    assert shop.site.url("/b") in runs[0].warnings[0]
    assert shop.crawl(accept=True).records_removed == 5


def test_a_listing_that_always_ends_at_an_empty_promised_page_still_removes(shop):
    shop.configure(sources=[{"url": shop.site.url("/a"), "pagination": {"next_selector": ".next"}}])
    shop.site["/a"] = lambda _: shop.listing(1) + '<a class="next" href="/b">next</a>'
    shop.site["/b"] = "<h2>Lamps</h2>"
    shop.crawl()
    shop.unlisted = {1, 2}

    assert [shop.crawl().records_removed for _ in range(2)] == [0, 2]


def test_accept_removes_nothing_in_a_run_that_failed(crawled):
    crawled.configure(listing={"link_selector": "a.gone"})

    assert [crawled.crawl(accept=True).records_removed for _ in range(2)] == [0, 0]


def test_a_held_removal_stays_due(crawled):
    crawled.site.pages.update({f"/p/{number}": Reply("", 404) for number in range(1, 8)})
    assert crawled.crawl().records_held == 7

    assert crawled.crawl(mode="incremental", accept=True).records_removed == 7
    assert crawled.crawl(mode="retry").requests == 0


def test_new_records_may_lack_a_field_if_the_controls_still_have_it(shop):
    shop.items[1]["colour"] = None
    shop.crawl()
    shop.items |= {number: shop.items[2] | {"colour": None} for number in (11, 12, 13)}

    assert shop.crawl(mode="incremental").records_added == 3


def test_the_pages_that_an_incremental_run_skips_do_not_outvote_those_it_fetches(crawled):
    crawled.items |= dict.fromkeys((11, 12, 13), crawled.items[2])
    crawled.classes["colour"] = "shade"

    run = crawled.crawl(mode="incremental")

    assert (run.records_held, run.records_added, run.records_skipped) == (8, 0, 5)


def test_when_every_page_is_gone_the_removal_is_held_until_it_is_accepted(crawled):
    crawled.site.pages.update({f"/p/{number}": Reply("", 404) for number in crawled.items})
    run = crawled.crawl()
    assert (run.status, run.cause, run.records_held) == ("failed", "layout_changed", 10)

    assert crawled.crawl(accept=True).records_removed == 10


def test_a_run_in_which_every_page_is_gone_removes_no_minority_either(crawled):
    crawled.items = dict(list(crawled.items.items())[:4])
    crawled.site.pages.update({f"/p/{number}": Reply("", 404) for number in crawled.items})

    run = crawled.crawl()

    assert (run.status, run.records_held, run.records_removed) == ("failed", 4, 0)


@pytest.mark.parametrize(("other", "removed"), [(410, 2), (503, 0)])
def test_a_run_that_stores_nothing_believes_a_404_only_if_nothing_else_is_wrong(
    site, home, other, removed
):
    shop = Shop(site, home, count=2)
    shop.crawl()
    site.pages.update({"/p/1": Reply("", 404), "/p/2": Reply("", other)})

    assert shop.crawl().records_removed == removed
