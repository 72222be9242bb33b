"""URLs that are pasted into the library or a schedule. The shop is on a private address."""

import pytest

from bylgja.library.urls import add_urls
from tests.support.ports import furnish
from tests.support.shop import FIELDS

ANY_PAGE = {"routes": ["*"], "fields": {"title": FIELDS["title"]}}


def added_by_crawl(home, *options, code=0):
    [run] = home.json("crawl", "--library", *options, code=code)
    return run["records_added"]


def test_a_pasted_url_is_not_fetched_until_its_owner_adds_it(
    each_store, api, dashboard, home, shop
):
    urls = [shop.site.url("/p/1"), shop.site.url("/p/2")]
    home.config("pages", ANY_PAGE)
    assert api("POST /urls", {"urls": urls[:1]})["added"] == 1
    dashboard.submit("/urls", {"urls": urls[1]})
    for options in ((), ("--workflow", "pages"), ("--retry-failed",)):
        assert added_by_crawl(home, *options, code=2) == 0
    assert not shop.site.visits
    assert "--allow-private" in api("GET /urls")["items"][0]["last_message"]
    add_urls(home.workspace, urls[:1])
    api("POST /urls", {"urls": urls})
    assert added_by_crawl(home, code=3) == 1


@pytest.mark.parametrize("allowed_by", ["flag", "route", "sources", "practice"])
def test_a_pasted_url_may_lead_where_the_owner_allows(app, api, home, shop, allowed_by):
    url, options = shop.site.url("/p/1"), ("--workflow", "pages")
    home.config("pages", ANY_PAGE)
    if allowed_by == "flag":
        app.config["ALLOW_PRIVATE"] = True
    elif allowed_by == "route":
        home.config("pages", ANY_PAGE | {"routes": ["domain:127.0.0.1"]})
    elif allowed_by == "sources":
        home.config("pages", ANY_PAGE | {"sources": [{"url": shop.site.url("/")}]})
    else:
        url = f"http://127.0.0.1:{furnish(home)}/"
    api("POST /urls", {"urls": [url]})
    assert added_by_crawl(home, *options) == 1


def test_a_new_ping_url_may_not_name_a_private_address(app, api, shop):
    ping = {"pingUrl": shop.site.url("/ping")}
    assert "private" in api.refusal("PATCH /schedules/prices", ping)
    assert "private" in api.refusal("POST /schedules", {"name": "x", "every": 60, **ping})
    app.config["ALLOW_PRIVATE"] = True
    assert api("PATCH /schedules/prices", ping)["hasPingUrl"]
    app.config["ALLOW_PRIVATE"] = False
    assert api("PATCH /schedules/prices", ping | {"retries": 1})["retries"] == 1
