"""The `headers` of a `follow` level and of a further page."""

import json

import pytest

from tests.support.shop import crawl_here, stored
from tests.support.site import Reply, Site

CSRF = {"_csrf": {"selector": "meta", "attr": "content"}}
HEADERS = {"X-CSRF-Token": "{_csrf}"}


def configure(site, home, headers=HEADERS, token="t1", **keys):
    def guarded(reply):
        return lambda visit: reply if visit.headers["X-CSRF-Token"] == "t1" else Reply("", 403)

    site["/start"] = f'<meta content="{token}"><p>Search</p>'
    site["/api"] = guarded('{"items": [{"id": 1}], "next": "/more"}')
    site["/more"] = guarded('{"items": [{"id": 2}]}')
    site["/stock"] = guarded('{"left": 5}')
    level = {"fields": CSRF, "link_template": "/api", "headers": headers}
    origin = {"url": site.url("/start"), "follow": [level], "pagination": {"next_path": "next"}}
    config = {
        "sources": [origin],
        "listing": {"items_path": "items"},
        "pages": {"stock": {"url": "/stock", "headers": HEADERS}},
        "fields": {"id": {"path": "id"}, "left": {"page": "stock", "path": "left"}},
        "key": ["id"],
        "request": {"rate_limit": 0, "retries": 0},
    }
    home.config("api", config | keys)


def test_a_token_fills_the_header_of_a_listing_its_next_page_and_a_further_page(site, home):
    configure(site, home)
    run = crawl_here(home, "api")
    assert (run.status, run.warnings) == ("success", ())
    assert [dict(each.values) for each in stored(home, "api")] == [
        {"id": 1, "left": 5},
        {"id": 2, "left": 5},
    ]


def test_requests_that_differ_only_in_a_header_are_all_made_and_retried(site, home):
    down = {"b"}
    site["/lands"] = '[{"land": "a"}, {"land": "b"}]'
    site["/api"] = lambda visit: (
        Reply("", 500)
        if visit.headers["X-Land"] in down
        else json.dumps([{"id": visit.headers["X-Land"], "key": len(visit.headers["X-Api-Key"])}])
    )
    site["/tax"] = lambda visit: json.dumps({"of": visit.headers["X-Id"]})
    headers = {"X-Land": "{land}", "X-Api-Key": "k3y-9f8e7d6c"}
    level = {"fields": {"land": {"path": "land"}}, "link_template": "/api", "headers": headers}
    config = {
        "sources": [{"url": site.url("/lands"), "follow": [level]}],
        "listing": {"items_path": "@"},
        "pages": {"tax": {"url": "/tax", "headers": {"X-Id": "{id}"}}},
        "fields": {"id": {"path": "id"}, "n": {"path": "key"}, "of": {"page": "tax", "path": "of"}},
        "request": {"rate_limit": 0, "retries": 0},
    }
    home.config("api", config)
    assert crawl_here(home, "api").status == "partial"
    files = [file for file in home.workspace.data_dir.rglob("*") if file.is_file()]
    assert not any(b"k3y-9f8e7d6c" in file.read_bytes() for file in files)
    down.clear()
    assert crawl_here(home, "api", mode="retry").records_added == 1
    assert crawl_here(home, "api").records_changed == 0
    assert [(r.values["of"], r.values["n"]) for r in stored(home, "api")] == [("a", 12), ("b", 12)]


def test_another_host_gets_no_such_header(site, home):
    other = Site("127.0.0.2")
    try:
        other["/stock"] = '{"left": 1}'
        configure(site, home, pages={"stock": {"url": other.url("/stock"), "headers": HEADERS}})
        crawl_here(home, "api")
        assert [v.headers["X-CSRF-Token"] for v in other.visits if v.path == "/stock"] == [None]
    finally:
        other.close()


def test_a_value_with_a_line_break_is_not_sent(site, home):
    configure(site, home, token="t1&#10;X-Other: 1")
    run = crawl_here(home, "api")
    assert (run.status, "/api" in site.paths()) == ("failed", False)
    assert "the header X-CSRF-Token would hold a control character" in run.detail


@pytest.mark.parametrize(
    ("keys", "code", "words"),
    [
        (
            {"headers": {"X-Token": "{_crsf}"}},
            2,
            "{_crsf} is never filled in. Did you mean '_csrf'",
        ),
        ({"headers": {"Cookie": "a={_csrf}"}}, 2, "headers.Cookie: cannot be set for one request"),
        ({"request": {"headers": HEADERS}}, 0, 'move the header to the "headers" of its follow'),
    ],
)
def test_validate_says_what_is_wrong_with_a_header(site, home, keys, code, words):
    configure(site, home, **keys)
    assert words in home.cli("validate", code=code).stdout
