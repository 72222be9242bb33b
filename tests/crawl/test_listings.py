import pytest

from tests.support.shop import FIELDS, crawl_here, stored
from tests.support.site import Reply


def by_next_link(shop, **pagination):
    shop.configure(
        sources=[
            {"url": shop.site.url("/a"), "pagination": {"next_selector": ".next", **pagination}}
        ]
    )


def test_a_crawl_stores_every_item_in_listing_order(shop):
    run = shop.crawl()

    assert (run.status, run.complete, run.stopped_by, run.cause) == ("success", True, None, None)
    assert list(shop.values().items()) == list(shop.items.items())
    assert run.requests == len(shop.site.visits) == 1 + 3 + 10
    assert run.coverage == dict.fromkeys(FIELDS, 1)
    assert run.uniform_fields == ("colour",)


@pytest.mark.parametrize("status", [400, 404])
def test_a_refusal_after_the_first_page_ends_a_numbered_listing(shop, status):
    shop.site["/list?page=3"] = Reply("", status)

    run = shop.crawl()

    assert (run.status, run.complete, run.records_added) == ("success", True, 10)


def test_a_missing_first_page_is_a_failure(shop):
    shop.site["/list?page=1"] = Reply("", 404)

    run = shop.crawl()

    assert (run.status, run.complete, run.error_count) == ("failed", False, 1)
    assert "404" in run.detail


@pytest.mark.parametrize("repeated", [1, 2])
def test_a_page_that_repeats_an_earlier_one_ends_the_listing(shop, repeated):
    shop.per_page = 6  # After a full page, page 1 again would be a cap on results.
    shop.site["/list?page=3"] = shop.listing(repeated)

    run = shop.crawl()

    assert (run.complete, run.records_added, run.warnings) == (True, 10, ())
    assert "/list?page=4" not in shop.site.paths()


@pytest.mark.parametrize("target", ["/a", "/b", "/b#top"])
def test_a_next_link_that_leads_back_ends_the_listing(shop, target):
    shop.per_page = 6
    shop.site["/a"] = shop.listing(1) + '<a class="next" href="/b">next</a>'
    shop.site["/b"] = shop.listing(2) + f'<a class="next" href="{target}">next</a>'
    by_next_link(shop)

    run = shop.crawl()

    assert (run.status, run.complete, run.records_added) == ("success", True, 10)
    assert sorted(shop.site.paths()) == sorted(set(shop.site.paths()))


def test_a_promised_page_that_fails_is_an_error(shop):
    shop.site["/a"] = shop.listing(1) + '<a class="next" href="/b">next</a>'
    by_next_link(shop)

    run = shop.crawl()

    assert (run.status, run.complete, run.records_added) == ("partial", False, 5)
    assert run.errors[0].url == shop.site.url("/b")


def test_max_pages_is_a_success_but_not_an_end(shop):
    template = shop.site.url("/list?page={n}")
    shop.configure(sources=[{"url_template": template, "pagination": {"max_pages": 1}}])

    run = shop.crawl()

    assert (run.status, run.stopped_by, run.complete) == ("success", "max_pages", False)
    assert run.records_added == 5


def test_zero_items_fail_unless_the_config_allows_none(shop):
    shop.items.clear()
    assert (shop.crawl().status, shop.crawl().cause) == ("failed", "zero_items")

    shop.configure(health={"min_items": 0})
    assert shop.crawl().status == "success"


def test_links_that_cannot_be_followed_are_reported_and_the_rest_stored(shop):
    links = ["/p/1", "http://[oops", "mailto:x", "http://localhost:9/p/3", "/p/99", "/p/4", "/p/2"]
    shop.site["/list?page=1"] = "".join(f'<a class="item" href="{link}">x</a>' for link in links)
    shop.site["/list?page=2"] = ""
    shop.site["/robots.txt"] = "User-agent: *\nDisallow: /p/4"

    run = shop.crawl()

    assert (run.status, list(shop.values())) == ("success", [1, 2])
    for evidence in ("http://[oops", "allowed_domains", "answered 404", "robots.txt"):
        assert sum(evidence in warning for warning in run.warnings) == 1


def test_a_site_that_robots_txt_forbids_fails_by_that_cause(shop):
    shop.site["/robots.txt"] = "User-agent: *\nDisallow: /"

    run = shop.crawl()

    assert (run.status, run.cause, shop.site.paths()) == ("failed", "robots", ["/robots.txt"])


def test_a_value_that_does_not_convert_is_counted_and_named(shop):
    shop.items[1]["price"] = shop.items[2]["price"] = "on request"

    run = shop.crawl()

    assert (run.status, shop.values()[1]["price"]) == ("success", None)
    assert run.warnings[0].startswith("price: 2 values did not convert")


def test_a_sitemap_that_includes_itself_is_read_once(shop):
    url = shop.site.url
    index = "".join(f"<sitemap><loc>{url(p)}</loc></sitemap>" for p in ("/s.xml", "/items.xml"))
    shop.site["/s.xml"] = f"<sitemapindex>{index}</sitemapindex>"
    shop.site["/items.xml"] = f"<urlset><url><loc>{url('/p/1')}</loc></url></urlset>"
    shop.home.config("shop", {"sources": [{"sitemap": url("/s.xml")}], "fields": FIELDS})

    run = shop.crawl()

    assert (run.records_added, shop.site.paths().count("/s.xml")) == (1, 1)


def test_a_page_that_is_itself_the_record_is_always_asked_for_but_conditionally(shop):
    shop.home.config("shop", {"sources": [{"url": shop.site.url("/p/1")}], "fields": FIELDS})
    assert shop.crawl(mode="shallow").records_added == 1

    run = shop.crawl(mode="incremental")

    assert (run.records_updated, shop.site.visits[-1].status) == (1, 304)
    assert shop.values() == {1: shop.items[1]}


def test_numbered_pages_without_a_listing_are_each_a_record(shop):
    template = shop.site.url("/p/{n}")
    shop.home.config("shop", {"sources": [{"url_template": template}], "fields": FIELDS})

    assert shop.crawl().complete
    assert shop.values() == shop.items


def test_secrets_reach_the_site_but_nothing_that_is_kept(home, site):
    home.env["SHOP_TOKEN"] = token = "s3cret/token+1"
    site.fallback = lambda visit: (
        Reply("", 500) if "page=2" in visit.path else f"<li><b>{token}</b><i>1</i></li>"
    )
    template = site.url("/?page={n}&token=${SHOP_TOKEN}")
    fields = {"echo": {"selector": "b"}, "id": {"selector": "i"}}
    config = {"sources": [{"url_template": template}], "listing": {"item_selector": "li"}}
    home.config("api", {**config, "fields": fields, "key": ["id"]})

    run = crawl_here(home, "api")
    failed_path = site.paths()[-1]
    crawl_here(home, "api", mode="retry")

    assert (run.status, stored(home, "api")[0].values["echo"]) == ("partial", "${SHOP_TOKEN}")
    assert "s3cret" in failed_path
    assert site.paths()[-1].replace("%2B", "+") == failed_path.replace("%2B", "+")
    assert not [f for f in home.path.rglob("*") if f.is_file() and b"s3cret" in f.read_bytes()]


def test_a_repeated_page_is_known_whatever_its_links_track(shop):
    shop.site["/robots.txt"] = ""
    shop.site["/p/1"] = shop.detail(1)
    shop.site.fallback = lambda visit: (
        shop.detail(1)
        if visit.path.startswith("/p/")
        else f'<a class="item" href="/p/1?utm_id={len(shop.site.visits)}">Lamp</a>'
    )

    run = shop.crawl()

    assert (run.complete, run.requests) == (True, 4)
