import pytest

from bylgja.model.fetching import Validators
from tests.fetch.support import get, redirect


def meta(content):
    return f'<meta http-equiv="refresh" content="{content}">'


@pytest.mark.parametrize(
    "page",
    [
        meta("0; url=/real"),
        meta("0;URL='real'"),
        meta("0.5, /real"),
        "<META CONTENT='1;url=/real' HTTP-EQUIV=Refresh>",
        meta("5; url=/real") + "<h1>This page has moved</h1>",
        meta("3; url=/real") + "<a href='/real'>Continue</a>",
    ],
)
def test_a_page_that_only_refreshes_is_a_redirect(mock_site, make_fetcher, page):
    mock_site["/a"], mock_site["/real"] = page, "real"
    found = get(make_fetcher(mock_site.base), mock_site.url("/a"))
    assert (found.url, found.body) == (mock_site.url("/real"), b"real")


@pytest.mark.parametrize(
    "page",
    [
        meta("0"),
        meta("0; url="),
        meta("0; url=/a#top"),
        meta("0; url=app://open"),
        meta("900; url=/real"),
        meta("5; url=/real") + "<h1>Lamp</h1>",
        meta("0; url=/real") + "<p>A long description. " * 50,
        f"<noscript>{meta('0; url=/real')}</noscript>",
        f"<!-- {meta('0; url=/real')} -->",
        """{"html": "<meta http-equiv='refresh' content='0; url=/real'>"}""",
    ],
)
def test_other_pages_are_read_as_they_are(mock_site, make_fetcher, page):
    mock_site["/a"] = page
    assert get(make_fetcher(mock_site.base), mock_site.url("/a")).body == page.encode()


def test_a_refresh_obeys_the_rules_of_any_redirect(mock_site, make_fetcher):
    mock_site["/a"], mock_site["/b"] = meta("0; url=/b"), meta("0; url=/a")
    mock_site["/out"] = meta("0; url=http://other.example/")
    mock_site["/in"] = meta("0; url=/private")
    mock_site["/robots.txt"] = "User-agent: *\nDisallow: /private"
    fetcher = make_fetcher(mock_site.base, robots=True)
    kinds = [get(fetcher, mock_site.url(path)).kind for path in ("/a", "/out", "/in")]
    assert kinds == ["redirect", "offsite", "robots"]


@pytest.mark.parametrize("giver", ["/a", "/a/", "/b"])
def test_validators_go_only_to_the_url_that_gave_them(mock_site, make_fetcher, giver):
    mock_site["/a"], mock_site["/a/"], mock_site["/b"] = redirect("/a/"), meta("0; url=/b"), "b"
    known = Validators('"v"', "Mon, 01 Jan 2024 00:00:00 GMT", mock_site.url(giver))
    get(make_fetcher(mock_site.base), mock_site.url("/a"), validators=known)
    for header in ("If-None-Match", "If-Modified-Since"):
        assert [visit.path for visit in mock_site.visits if visit.headers[header]] == [giver]
