"""Logins to an API, whose token goes into a header."""

import json
import threading
from contextlib import closing

import pytest

from tests.support.shop import crawl_here, stored
from tests.support.site import Reply, Site


class Api:
    def __init__(self, site, home):
        self.site, self.home = site, home
        self.logins, self.token, self.count = 0, None, 12
        self.forbidden = set()
        self.before_answer = lambda number: None
        site["/login"], site.fallback = self._login, self._answer
        site["/robots.txt"] = ""
        home.env["API_PASSWORD"] = "open-sesame"
        self.configure()

    def configure(self, login=None, **request):
        login = login or {"json": {"user": "me", "password": "${API_PASSWORD}"}}
        config = {
            "request": {
                "rate_limit": 0,
                "login": {"url": self.site.url("/login"), "token_path": "data.token", **login},
                "headers": {"Authorization": "Bearer {token}"},
                **request,
            },
            "sources": [{"url": self.site.url("/items")}],
            "listing": {"items_path": "@", "link_path": "url"},
            "fields": {"name": {"path": "name"}, "echo": {"path": "echo"}},
        }
        self.home.config("api", config)

    def crawl(self):
        return crawl_here(self.home, "api")

    def _login(self, visit):
        assert "Authorization" not in visit.headers
        if b"open-sesame" not in visit.body:
            return Reply("{}", 401)
        self.logins += 1
        self.token = f"t0ken-numb3r-{self.logins}-end"
        return json.dumps({"data": {"token": self.token}})

    def _answer(self, visit):
        number = visit.path.removeprefix("/items/")
        self.before_answer(number)
        if visit.headers["Authorization"] != f"Bearer {self.token}" or number in self.forbidden:
            return Reply("{}", 401)
        if visit.path == "/items":
            return json.dumps([{"url": f"/items/{n}"} for n in range(self.count)])
        return json.dumps({"name": f"Item {number}", "echo": f"for {self.token}"})


@pytest.fixture
def api(site, home):
    return Api(site, home)


def test_the_token_is_sent_and_reaches_no_record_or_file(api, home):
    assert api.crawl().records_added == 12
    second = api.crawl()
    assert (second.status, second.records_changed, api.logins) == ("success", 0, 2)
    assert stored(home, "api")[0].values["echo"] == "for ${login.token}"
    files = [path for path in home.workspace.home.rglob("*") if path.is_file()]
    assert any("good-" in path.name for path in files)
    assert not [path for path in files if b"t0ken" in path.read_bytes()]


def test_a_form_can_ask_for_the_token(api):
    api.configure({"form": {"grant_type": "client_credentials", "secret": "${API_PASSWORD}"}})
    assert api.crawl().records_added == 12
    assert [visit.method for visit in api.site.visits if visit.path == "/login"] == ["POST"]


def test_eight_threads_that_get_a_401_log_in_once(api):
    api.configure(concurrency=8)
    api.count, together = 8, threading.Barrier(8, action=lambda: setattr(api, "token", None))
    api.before_answer = lambda n: n.isdigit() and api.logins == 1 and together.wait(10)
    run = api.crawl()
    assert (run.status, run.records_added, run.warnings, api.logins) == ("success", 8, (), 2)


def test_a_page_that_is_always_refused_does_not_end_the_renewals(api):
    def expire(number):
        if number == "8" and api.logins == 2:
            api.token = None

    api.configure(concurrency=1)
    api.forbidden, api.before_answer = {"2"}, expire
    run = api.crawl()
    assert (run.status, run.records_added, api.logins) == ("partial", 11, 3)


def test_a_token_that_never_works_ends_the_run(api):
    api.forbidden = {"/items"}
    run = api.crawl()
    assert (run.status, run.cause, api.logins) == ("failed", "login_failed", 2)


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (Reply("{}", 401), "HTTP 401"),
        ('{"jwt": "t0ken-elsewhere"}', "no text at 'data.token' (its keys: jwt)"),
        ("<p>t0ken", "is not JSON"),
        (json.dumps({"data": {"token": "t0ken\r\nX-More: 1"}}), "on one line"),
    ],
)
def test_a_login_without_a_usable_token_fails_the_run(api, site, reply, words):
    site["/login"] = reply
    run = api.crawl()
    assert (run.status, run.cause) == ("failed", "login_failed")
    assert words in run.detail
    assert "t0ken" not in run.detail
    assert "/items" not in site.paths()


def test_another_origin_gets_no_token(api, site):
    with closing(Site()) as other:
        other["/item"] = '{"name": "Elsewhere"}'
        site["/items/0"] = Reply("", 302, {"Location": other.url("/item")})
        api.crawl()
        assert "/item" in other.paths()
        assert not any("Authorization" in visit.headers for visit in other.visits)
