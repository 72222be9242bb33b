"""Listings that stop before their last item, and those that only look as if they did."""

import json

import pytest

from bylgja.crawl.listings import is_clearly_fewer
from bylgja.model.extraction import Total
from tests.support.shop import Shop, StopAfter, crawl_here
from tests.support.site import Reply

BUTTON = "<button>Next</button>"
TOTAL = {"total_selector": ".count"}


def count(text):
    return f'<p class="count">{text}</p>'


def link(path):
    return f'<a class="next" href="{path}">Next</a>'


def numbered(shop, *pages, **pagination):
    shop.site.pages.update({f"/list?page={n}": page for n, page in enumerate(pages, 1)})
    template = shop.site.url("/list?page={n}")
    shop.configure(sources=[{"url_template": template, "pagination": pagination}])


def linked(shop, *pages, **pagination):
    shop.site.pages.update(zip(("/1", "/2", "/3"), pages, strict=False))
    rules = {"next_selector": "a.next", **pagination}
    shop.configure(sources=[{"url": shop.site.url("/1"), "pagination": rules}])


def outcome(run):
    return run.status, run.complete, len(run.warnings)


@pytest.mark.parametrize("chosen_store", ["sqlite", "postgres"], indirect=True)
def test_a_link_that_became_a_button_removes_nothing(crawled):
    linked(crawled, crawled.listing(1) + BUTTON)

    runs = [crawled.crawl() for _ in range(3)]

    assert {outcome(run) for run in runs} == {("success", False, 1)}
    assert "url_template" in runs[0].warnings[0]
    assert crawled.values() == crawled.items


def test_a_renamed_next_link_is_named(shop):
    linked(shop, shop.listing(1) + '<a href="/2">Next</a>')

    run = shop.crawl()

    assert not run.complete
    assert f"{shop.site.url('/2')}. Make pagination.next_selector" in run.warnings[0]


@pytest.mark.parametrize(
    ("per_page", "control", "is_end"),
    [(5, BUTTON, False), (6, BUTTON, True), (5, link("javascript:void(0)"), True)],
)
def test_a_short_page_or_a_placeholder_ends_a_chain_of_links(shop, per_page, control, is_end):
    shop.per_page = per_page
    linked(shop, shop.listing(1) + link("/2"), shop.listing(2) + control)

    assert outcome(shop.crawl()) == ("success", is_end, not is_end)


def test_max_pages_says_that_the_first_page_is_all_that_is_wanted(shop):
    linked(shop, shop.listing(1) + BUTTON, max_pages=1)

    run = shop.crawl()

    assert (*outcome(run), run.stopped_by) == ("success", False, 0, "max_pages")


@pytest.mark.parametrize(("control", "is_end"), [("", True), (BUTTON, False), (link("/2"), False)])
def test_an_ignored_page_number_is_an_end_unless_the_page_has_a_next(shop, control, is_end):
    numbered(shop, *[shop.listing(1) + control] * 2)

    assert outcome(shop.crawl()) == ("success", is_end, not is_end)


def test_a_button_does_not_matter_where_page_numbers_work(shop):
    numbered(shop, shop.listing(1) + BUTTON, shop.listing(2) + BUTTON, shop.listing(2) + BUTTON)

    assert outcome(shop.crawl()) == ("success", True, 0)


@pytest.mark.parametrize("way", ["same", "redirect", "link", "changed"])
def test_page_one_after_a_full_page_is_a_cap(site, home, way):
    shop = Shop(site, home, count=15)
    shop.crawl()
    first, second = shop.listing(1), shop.listing(2)
    if way == "link":
        linked(shop, first + link("/2"), second + link("/1"))
    else:
        again = {
            "same": first,
            "redirect": Reply("", 302, headers={"Location": "/list?page=1"}),
            "changed": first.replace("/p/5", "/p/15"),
        }[way]
        numbered(shop, first, second, again, again)

    runs = [shop.crawl() for _ in range(2)]

    assert {(run.status, run.complete) for run in runs} == {("success", False)}
    assert "pagination.total_selector" in runs[0].warnings[-1]
    assert len(shop.records()) == 15


@pytest.mark.parametrize("rules", [{}, TOTAL])
@pytest.mark.parametrize(("total", "is_end"), [("10", True), ("11", False), ("10+", False)])
def test_the_sites_count_tells_a_cap_from_an_end(shop, rules, total, is_end):
    first = shop.listing(1) + count(f"1-5 of {total}")
    numbered(shop, first, shop.listing(2), first, **rules)

    assert outcome(shop.crawl()) == ("success", is_end, not is_end)


@pytest.mark.parametrize("chosen_store", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("end", ["", Reply("", 404), count("0 results")])
def test_clearly_fewer_items_than_the_site_counts_make_a_run_partial(crawled, end):
    numbered(crawled, crawled.listing(1) + count("Showing 1-5 of 10 results"), end, **TOTAL)

    runs = [crawled.crawl() for _ in range(2)]

    assert {(r.status, r.cause, r.complete) for r in runs} == {
        ("partial", "incomplete_listing", False)
    }
    assert "gave 5 items, but the site counts 10" in runs[0].detail
    assert crawled.values() == crawled.items


@pytest.mark.parametrize("totals", [(10, 10), (10, 19), (16, 10), (12, 12)])
def test_a_list_may_change_while_it_is_read(shop, totals):
    numbered(shop, *(shop.listing(n) + count(t) for n, t in enumerate(totals, 1)), **TOTAL)

    assert outcome(shop.crawl()) == ("success", True, 0)


@pytest.mark.parametrize(
    ("found", "total", "is_fewer"),
    [
        (34, Total(36), False),
        (33, Total(36), True),
        (1, Total(3), True),
        (985, Total(1000), False),
        (980, Total(1000), True),
        (99_100, Total(100_000), False),
        (1000, Total(1200, "about"), False),
        (600, Total(1200, "about"), True),
        (500, Total(1000, "at least"), True),
    ],
)
def test_what_is_clearly_fewer(found, total, is_fewer):
    assert is_clearly_fewer(found, total, page_size=20) == is_fewer


@pytest.mark.parametrize(("rules", "limits"), [({"max_pages": 1}, {}), ({}, {"max_items": 3})])
def test_a_limit_explains_a_shortfall(shop, rules, limits):
    numbered(shop, shop.listing(1) + count(10), **TOTAL, **rules)

    assert outcome(shop.crawl(**limits)) == ("success", False, 0)


@pytest.mark.parametrize(("total", "status"), [(40, "success"), (60, "partial")])
def test_a_resumed_run_is_judged_by_the_whole_listing(site, home, total, status):
    shop = Shop(site, home, count=40)
    numbered(shop, *(shop.listing(n) + count(total) for n in range(1, 9)), **TOTAL)
    stopped = shop.crawl(StopAfter(site, 8))
    assert (stopped.cause, stopped.error_count) == ("timeout", 0)

    run = shop.crawl()

    assert (run.status, run.complete) == (status, status == "success")


def test_each_branch_has_its_own_total(site, home):
    shop = Shop(site, home, count=25)
    site["/"] = "".join(f'<a href="/{name}">x</a>' for name in ("a2", "a", "b", "c"))
    site["/a"] = shop.listing(1) + count(10) + link("/a2")
    site["/a2"] = shop.listing(2) + count(10)
    site["/b"] = shop.listing(3) + count(20)
    site["/c"] = shop.listing(4)
    rules = {"next_selector": ".next", **TOTAL}
    origin = {"url": site.url("/"), "follow": [{"link_selector": "a"}], "pagination": rules}
    shop.configure(sources=[origin])

    run = shop.crawl()

    assert ([error.url for error in run.errors], run.warnings) == ([site.url("/b")], ())


@pytest.mark.parametrize(
    ("shown", "words"), [("", "finds nothing"), (count(2), "reads 2 for 10 items")]
)
def test_a_total_that_checks_nothing_is_a_warning(shop, shown, words):
    numbered(shop, shop.listing(1) + shown, **TOTAL)

    run = shop.crawl()

    assert outcome(run) == ("success", True, 1)
    assert f"pagination.total_selector {words}" in run.warnings[0]


def test_json_items_without_a_link_are_counted_and_do_not_end_the_listing(site, home):
    pages = [[{"url": "/a"}, {"id": 2}], [{"id": 3}, {"url": None}], [{"url": "/b"}], []]
    for number, items in enumerate(pages, 1):
        site[f"/?p={number}"] = json.dumps({"items": items, "total": 5})
    site["/a"] = site["/b"] = "<h1>Lamp</h1>"
    config = {
        "sources": [{"url_template": site.url("/?p={n}"), "pagination": {"total_path": "total"}}],
        "listing": {"items_path": "items", "link_path": "url"},
        "fields": {"title": {"selector": "h1"}},
    }
    home.config("api", config)

    run = crawl_here(home, "api")

    assert (*outcome(run), run.records_added) == ("success", True, 1, 2)
    assert run.warnings[0].startswith("3 items with no link")


@pytest.mark.parametrize("chosen_store", ["sqlite", "postgres"], indirect=True)
@pytest.mark.parametrize("way", ["repeat", "placeholder"])
def test_a_listing_that_loses_pages_and_ends_in_a_new_way_removes_nothing(site, home, way):
    shop = Shop(site, home, count=13)
    first, second, third = map(shop.listing, (1, 2, 3))
    if way == "repeat":
        numbered(shop, first, second, third)
        shop.crawl()
        numbered(shop, first, first)
    else:
        linked(shop, first + link("/2"), second + link("/3"), third)
        shop.crawl()
        linked(shop, first + link("/2"), second + link("javascript:void(0)"))

    runs = [shop.crawl() for _ in range(2)]

    assert {outcome(run) for run in runs} == {("success", False, 1)}
    assert "It had 3 pages" in runs[1].warnings[0]
    assert shop.values() == shop.items
    assert shop.crawl(accept=True).complete
    assert shop.crawl().complete


def test_a_listing_may_shrink_to_a_full_page_and_end_as_it_always_did(site, home):
    shop = Shop(site, home, count=6)
    numbered(shop, shop.listing(1), shop.listing(2), shop.listing(2))
    shop.crawl()
    del shop.items[6]
    numbered(shop, shop.listing(1), shop.listing(1))

    run = shop.crawl()

    assert (*outcome(run), run.records_removed) == ("success", True, 0, 1)
