import pytest

from bylgja.model.fetching import NotModified, Validators
from tests.fetch.support import drip, get, redirect
from tests.support.site import Raw, Reply

POST = {"method": "POST", "body": "q=1", "content_type": "text/plain"}


def test_a_page_has_the_url_that_it_was_found_at(mock_site, make_fetcher):
    mock_site["/old"], mock_site["/new/list"] = redirect("new/list"), "list"
    fetcher = make_fetcher(mock_site.base)
    assert (get(fetcher, mock_site.url("/old")).url, fetcher.requests) == (
        mock_site.url("/new/list"),
        2,
    )


@pytest.mark.parametrize(
    ("location", "path"),
    [(b"/caf\xe9", "/caf%E9"), ("/café".encode(), "/caf%C3%A9"), (b"/a b ", "/a%20b")],
)
def test_raw_bytes_in_a_location_are_followed_as_they_came(site, make_fetcher, location, path):
    site["/"] = Raw([b"HTTP/1.1 302 Found\r\nLocation: " + location + b"\r\n\r\n"])
    site[path] = "found"
    assert get(make_fetcher(site.base), site.url("/")).body == b"found"


@pytest.mark.parametrize("reply", [redirect("http://[oops"), redirect(""), Reply("", 302)])
def test_a_redirect_to_nowhere_is_one_error(mock_site, make_fetcher, reply):
    mock_site["/"] = reply
    assert get(make_fetcher(mock_site.base, retries=3), mock_site.url("/")).kind == "redirect"
    assert len(mock_site.visits) == 1


def test_a_loop_and_an_endless_chain_each_cost_one_error(mock_site, make_fetcher):
    mock_site["/a"], mock_site["/b"] = redirect("/b"), redirect("/a")
    mock_site.fallback = lambda visit: redirect(visit.path + "x")
    fetcher = make_fetcher(mock_site.base, retries=3)
    loop = get(fetcher, mock_site.url("/a"))
    assert (loop.kind, loop.url, fetcher.requests) == ("redirect", mock_site.url("/a"), 4)
    assert "more than 10 redirects" in get(fetcher, mock_site.url("/x")).message


def test_a_site_may_redirect_to_the_same_page_to_try_a_cookie(mock_site, make_fetcher):
    mock_site["/"] = lambda visit: (
        "in" if visit.headers["Cookie"] == "seen=1" else redirect("/", **{"Set-Cookie": "seen=1"})
    )
    assert get(make_fetcher(mock_site.base), mock_site.url("/")).body == b"in"


def test_the_body_of_a_redirect_is_not_waited_for(site, make_fetcher):
    site["/"], site["/ok"] = drip(b"HTTP/1.1 302 Found\r\nLocation: /ok\r\n\r\n"), "ok"
    assert get(make_fetcher(site.base), site.url("/")).body == b"ok"


def test_all_hops_share_one_timeout(site, make_fetcher):
    site.fallback = lambda visit: Reply("", 302, {"Location": visit.path + "x"}, delay=0.2)
    assert get(make_fetcher(site.base, timeout_seconds=0.5), site.url("/x")).kind == "timeout"


@pytest.mark.parametrize(
    ("status", "method", "body"),
    [(302, "GET", b""), (303, "GET", b""), (307, "POST", b"q=1"), (308, "POST", b"q=1")],
)
def test_a_post_is_redirected_as_a_browser_would(mock_site, make_fetcher, status, method, body):
    mock_site["/"], mock_site["/next"] = redirect("/next", status), "ok"
    get(make_fetcher(mock_site.base), mock_site.url("/"), **POST)
    assert (mock_site.visits[1].method, mock_site.visits[1].body) == (method, body)


def test_a_posted_body_is_not_carried_to_a_host_that_may_not_see_secrets(
    make_mock_site, make_fetcher
):
    site, other = make_mock_site(), make_mock_site()
    site["/"] = redirect(other.base, 307)
    assert get(make_fetcher(site.base), site.url("/"), **POST).kind == "offsite"
    assert not other.visits


def test_a_date_is_not_used_to_confirm_a_different_page(mock_site, make_fetcher):
    mock_site["/a"], mock_site["/b"] = redirect("/a/"), redirect("/elsewhere")
    mock_site.fallback = lambda visit: (
        Reply("", 304) if visit.headers["If-Modified-Since"] else "new"
    )
    fetcher, known = make_fetcher(mock_site.base), Validators(None, "Mon, 01 Jan 2024 00:00:00 GMT")
    assert get(fetcher, mock_site.url("/a"), validators=known) == NotModified(mock_site.url("/a"))
    assert get(fetcher, mock_site.url("/b"), validators=known).body == b"new"
