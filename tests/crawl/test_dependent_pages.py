"""Listings that are reached with what an earlier page gave: a token, an id or a form's state."""

import json
from itertools import count
from urllib.parse import parse_qsl

import pytest

from bylgja.store.store import open_store
from tests.support.shop import StopAfter, crawl_here, stored
from tests.support.site import Reply


def links(*numbers):
    return "".join(f'<p class="item"><a href="/p/{n}">Item {n}</a></p>' for n in numbers)


def configure(home, site, **origin):
    site.fallback = lambda visit: f"<h1>{visit.path}</h1>"
    config = {
        "sources": [{"url": site.url("/start"), **origin}],
        "listing": {"item_selector": ".item", "link_selector": "a"},
        "fields": {"title": {"selector": "h1"}},
    }
    home.config("shop", config)


def sent(visit):
    return dict(parse_qsl(visit.body.decode(), keep_blank_values=True))


class TokenSearch:
    """Each visit to the form gives a new token, and ends the one before it."""

    def __init__(self, site, home, **origin):
        self.tokens, self.token, self.broken = count(), None, None
        site["/start"] = self._answer
        level = {
            "fields": {"_token": {"selector": "[name=csrf]", "attr": "value"}},
            "form": {"csrf": "{_token}", "page": "{n}", "q": "{q}" if origin else "a"},
        }
        configure(home, site, follow=[level], **origin)

    def _answer(self, visit):
        if visit.method == "GET":
            self.token = f"a+b/{next(self.tokens)}="
            return f'<form><input type="hidden" name="csrf" value="{self.token}"></form>'
        form = sent(visit)
        if (
            form["csrf"] != self.token
            or form["page"] == self.broken
            or not visit.headers["Referer"]
        ):
            return Reply("", 403)
        return links(form["q"] + form["page"]) if int(form["page"]) <= 3 else "<p>No more</p>"


def test_a_token_from_the_first_page_serves_every_page_and_makes_nothing_due(site, home):
    TokenSearch(site, home)
    run = crawl_here(home, "shop")
    assert (run.status, run.complete, run.records_added, run.warnings) == ("success", True, 3, ())
    assert crawl_here(home, "shop", mode="incremental").records_skipped == 3


def test_combinations_that_start_at_one_page_are_all_read(site, home):
    TokenSearch(site, home, each={"q": ["a", "b"]})
    assert crawl_here(home, "shop").status == "success"
    assert [record.values["q"] for record in stored(home, "shop")] == [*"aaabbb"]


def test_a_retry_gets_a_new_token(site, home):
    search = TokenSearch(site, home)
    search.broken = "2"
    assert crawl_here(home, "shop").status == "partial"
    search.broken = search.token = None
    run = crawl_here(home, "shop", mode="retry")
    assert (run.status, run.records_added) == ("success", 2)
    assert crawl_here(home, "shop", mode="retry").requests == 0


def test_a_run_resumes_though_its_token_has_expired(site, home):
    search = TokenSearch(site, home)
    assert crawl_here(home, "shop", StopAfter(site, 3)).stopped_by == "timeout"
    search.token = None
    run = crawl_here(home, "shop")
    assert (run.status, run.complete, len(stored(home, "shop"))) == ("success", True, 3)


def test_a_missing_token_is_an_error(site, home):
    TokenSearch(site, home)
    site["/start"] = "<p>Redesigned</p>"
    run = crawl_here(home, "shop")
    assert run.status == "failed"
    assert "the field '_token', which the next request needs, is empty" in run.detail


def test_json_levels_pass_on_their_fields_and_page_by_cursor(site, home):
    def stores(visit):
        body = json.loads(visit.body)
        assert (body["key"], body["query"]) == ("k1", "{ stores {name} }")
        page = {"items": [{"name": f"{body['city']} {body['after']}"}]}
        return json.dumps(page | ({} if body["after"] else {"next": 5}))

    site["/start"] = '{"auth": {"key": "k1"}, "links": {"lands": "/lands"}}'
    site["/lands"] = '{"lands": [{"slug": "de/by", "name": "Bayern"}, {"name": "No slug"}]}'
    site["/land/de/by"] = '[{"id": 7}, {"id": 8}]'
    site["/stores"] = stores
    body = {"city": "{id}", "key": "{_key}", "after": "{cursor}", "query": "{ stores {name} }"}
    follow = [
        {"link_path": "links.lands", "fields": {"_key": {"path": "auth.key"}}},
        {
            "items_path": "lands",
            "link_template": "/land/{slug}",
            "fields": {"land": {"path": "name"}},
        },
        {"link_template": "/stores", "json": body},
    ]
    origin = {"url": site.url("/start"), "follow": follow, "pagination": {"cursor_path": "next"}}
    listing, fields = {"items_path": "items"}, {"name": {"path": "name"}}
    home.config("shop", {"sources": [origin], "listing": listing, "fields": fields, "key": "name"})
    run = crawl_here(home, "shop")
    assert [dict(record.values) for record in stored(home, "shop")] == [
        {"land": "Bayern", "name": name} for name in ("7 None", "7 5", "8 None", "8 5")
    ]
    [warning] = run.warnings
    assert "1 item with no link" in warning
    assert "sources[0].follow[1].link_template" in warning


def test_the_options_of_a_list_lead_to_listings(site, home):
    site["/start"] = (
        '<select><option value="">Choose<option value="a b">A<option value=c>C</select>'
    )
    site["/in?city=a%20b"], site["/in?city=c"] = links(1), links(2)
    fields = {"city": {"attr": "value"}}
    level = {"item_selector": "option", "link_template": "/in?city={city}", "fields": fields}
    configure(home, site, follow=[level])
    assert crawl_here(home, "shop").warnings == ()
    assert [record.values["city"] for record in stored(home, "shop")] == ["a b", "c"]


class WebForm:
    """Four pages, with a view state that is new every time."""

    def __init__(self, site, home, padding=0):
        self.serial, self.padding, self.ends_with_next = count(), "x" * padding, False
        site["/start"] = self._answer
        configure(home, site, pagination={"next_selector": "#next"})

    def _answer(self, visit):
        form, page = sent(visit), 1
        if form:
            assert (form["__EVENTTARGET"], form["__EVENTARGUMENT"]) == ("ctl00$grid", "Page$Next")
            assert "search" not in form
            page = min(int(form["__VIEWSTATE"][0]) + 1, 4)
        call = "javascript:__doPostBack(&#39;ctl00$grid&#39;,&#39;Page$Next&#39;)"
        link = f'href="{call}"' if page < 4 or self.ends_with_next else 'disabled="disabled"'
        return f"""<form method="post" action="./start">
            <input type="hidden" name="__EVENTTARGET"><input type="submit" name="search">
            <input type=hidden name="__VIEWSTATE" value="{page}/{next(self.serial)}{self.padding}">
            <div>{links(page, page + 10)}</div><a id="next" {link}>Next</a></form>"""


@pytest.mark.parametrize("ends_with_next", [False, True])
def test_postbacks_are_followed_to_the_last_page(site, home, ends_with_next):
    WebForm(site, home).ends_with_next = ends_with_next
    run = crawl_here(home, "shop")
    assert (run.status, run.complete, run.records_added, run.warnings) == ("success", True, 8, ())
    assert site.paths().count("/start") == 4 + ends_with_next


@pytest.mark.parametrize("padding", [0, 200_000])
def test_a_run_resumes_and_stores_no_large_view_state(site, home, padding):
    WebForm(site, home, padding)
    assert crawl_here(home, "shop", StopAfter(site, 4)).stopped_by == "timeout"
    with open_store(home.workspace) as store:
        assert 0 < len(repr(store.checkpoints.of("shop"))) < 10_000
    assert crawl_here(home, "shop").complete
    assert len(stored(home, "shop")) == 8


def test_a_form_that_is_the_same_on_every_page_is_followed(site, home):
    pages = count(1)
    button = '<form method="post"><button name="go" value="next">Next</button></form>'
    site["/start"] = lambda _: links(page := next(pages)) + (button if page < 4 else "")
    configure(home, site, pagination={"next_selector": "button"})
    run = crawl_here(home, "shop")
    assert (run.complete, run.records_added, run.warnings) == (True, 4, ())


def test_a_button_whose_form_gives_the_same_page_is_reported(site, home):
    button = '<form method="post"><button onclick="turnPage(2)">Next</button></form>'
    site["/start"] = f"<div>{links(1, 2)}</div>{button}"
    configure(home, site, pagination={"next_selector": "button"})
    run = crawl_here(home, "shop")
    assert not run.complete
    assert "needs a script" in run.warnings[0]


def test_a_postback_that_the_selector_misses_is_reported_with_its_remedy(site, home):
    WebForm(site, home)
    configure(home, site, pagination={"next_selector": "a.next"})
    [warning] = crawl_here(home, "shop").warnings
    assert "that submits a form. Make pagination.next_selector match it." in warning
