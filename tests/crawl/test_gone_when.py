import json

import pytest

from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

NOTICE = '<div class="closed">This position\n has been <b>FILLED</b></div>'
TEXT = {"text": "this position has been filled"}


@pytest.mark.parametrize("rule", [TEXT, {"selector": ".closed"}, [{"text": "Sold"}, TEXT]])
def test_a_matching_page_counts_as_a_404(shop, rule):
    shop.configure(gone_when=rule)
    shop.site["/p/4"] = NOTICE
    assert shop.crawl().records_added == 9
    shop.site["/p/1"], shop.site["/p/2"] = NOTICE, shop.detail(2) + NOTICE
    shop.site["/p/3"] = NOTICE
    shop.unlisted.add(3)
    run = shop.crawl()
    assert (run.status, run.records_removed) == ("success", 3)
    assert "3 pages matched gone_when" in run.warnings[0]
    shop.site.pages.clear()
    shop.unlisted.clear()
    shop.crawl()
    assert shop.values() == shop.items


def test_only_visible_text_counts(shop):
    shop.configure(gone_when=TEXT)
    shop.site["/p/1"] = shop.detail(1) + f"<script>{NOTICE}</script><div hidden>{NOTICE}</div>"
    shop.site["/list?page=1"] = shop.listing(1) + NOTICE
    assert shop.crawl().records_added == 10


@pytest.mark.parametrize("mode", ["full", "incremental"])
def test_adding_the_key_takes_effect_on_pages_that_have_not_changed(shop, mode):
    shop.site["/p/1"], shop.site["/p/2"] = shop.detail(1) + NOTICE, shop.detail(2) + NOTICE
    shop.crawl()
    shop.unlisted.add(2)
    shop.configure(gone_when=TEXT)
    assert shop.crawl(mode=mode).records_removed == 2


def test_a_redirect_to_the_notice_is_gone_but_one_to_a_listing_is_held(crawled):
    crawled.configure(gone_when=TEXT)
    crawled.site["/closed"] = crawled.site["/"] = NOTICE
    crawled.site["/p/1"] = crawled.site["/p/2"] = Reply("", 302, {"Location": "/closed"})
    crawled.site["/p/3"] = Reply("", 302, {"Location": "/"})
    run = crawled.crawl()
    assert (run.records_removed, run.records_held) == (2, 1)


@pytest.mark.parametrize("reply", ['{"error": ["This position has been fill\\u0065d"]}', NOTICE])
def test_an_api_may_say_it_in_json_or_in_html(site, home, reply):
    sources = [{"url": site.url(f"/{number}")} for number in (1, 2)]
    home.config("api", {"sources": sources, "fields": {"n": {"path": "n"}}, "gone_when": TEXT})
    site["/1"], site["/2"] = json.dumps({"n": 1}), json.dumps({"n": 2})
    crawl_here(home, "api")
    site["/2"] = reply
    assert (crawl_here(home, "api").records_removed, len(stored(home, "api"))) == (1, 1)


def test_preview_says_which_rule_matched(shop):
    shop.configure(gone_when=TEXT)
    shop.site["/p/1"] = NOTICE
    problems = [
        each["problem"] for each in shop.home.json("preview", "--source", "shop")["records"]
    ]
    assert "gone_when finds the text" in problems[0]
    assert problems[1:] == [None, None]


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ({}, "needs either"),
        ({"text": "a", "selector": "b"}, "needs either"),
        ([TEXT, {"selector": "p["}], "gone_when[1].selector"),
        ({"text": " "}, "blank"),
        ({"txt": "a"}, "Did you mean 'text'"),
        (["filled"], "gone_when[0]"),
        ("filled", "must be an object or a list"),
    ],
)
def test_validate_refuses_a_rule_that_could_not_work(shop, rule, words):
    shop.configure(gone_when=rule)
    assert words in shop.home.cli("validate", code=2).output
