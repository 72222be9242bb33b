"""URLs that are pasted into the library or a schedule. The shop is on a private address."""

import pytest

from bylgja.config.schedule.loader import load_timetable
from bylgja.library.urls import add_urls
from bylgja.schedule.events import ping
from tests.support.ports import furnish
from tests.support.shop import FIELDS
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("runs_in_process")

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
        [run] = home.json("crawl", "--library", *options, code=1)
        assert (run["records_added"], run["cause"]) == (0, "unreachable")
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
    sent = {"pingUrl": shop.site.url("/ping")}
    assert "private" in api.refusal("PATCH /schedules/prices", sent)
    assert "private" in api.refusal("POST /schedules", {"name": "x", "every": 60, **sent})
    app.config["ALLOW_PRIVATE"] = True
    assert api("PATCH /schedules/prices", sent)["hasPingUrl"]
    app.config["ALLOW_PRIVATE"] = False
    assert api("PATCH /schedules/prices", sent | {"retries": 1})["retries"] == 1


def test_a_ping_that_was_set_on_the_web_is_checked_after_dns_and_redirects(
    api, home, site, monkeypatch
):
    addresses = {"ping.example": ["127.0.0.1"], "inner.example": ["127.0.0.2"]}
    monkeypatch.setattr("bylgja.fetch.connect._look_up", lambda host, *_: addresses[host])
    origin = site.url("").replace("127.0.0.1", "ping.example")
    api("PATCH /schedules/prices", {"pingUrl": origin.replace("//", "//me:pw@") + "/s3cret?a=1"})
    url = load_timetable(home.workspace).find("prices").ping_url
    assert "private address" in ping(home.workspace, url, "start")
    assert not site.visits

    monkeypatch.setattr("bylgja.fetch.connect.is_public", "127.0.0.1".__eq__)
    inner = origin.replace("ping.example", "inner.example")
    site["/s3cret/start?a=1"] = Reply("", 302, {"Location": "/moved"})
    site["/moved"] = "OK"
    site["/s3cret?a=1"] = "OK (not found)"
    site["/s3cret/fail?a=1"] = Reply("", 302, {"Location": f"{inner}/admin"})
    assert ping(home.workspace, url, "start") is None
    assert site.visits[0].headers["Authorization"] == "Basic bWU6cHc="
    assert "ignored it" in ping(home.workspace, url, "success")
    assert "private address" in ping(home.workspace, url, "fail")
    site["/moved"] = Reply("", 302, {"Location": "/moved"})
    assert ping(home.workspace, url, "start") == "too many redirects"
