"""`each`, dates, `follow` levels and token logins, as a config is read."""

from datetime import UTC, datetime

import pytest

from bylgja.config.source.dates import RunTimes, date_value
from bylgja.crawl.sources import checked_draft

URL = "https://shop.example/find"
LOGIN = {"url": URL, "json": {"user": "me"}, "token_path": "token"}


def read(home, origin, **more):
    config = {
        "sources": [{"url": URL + "?q={q}" if "each" in origin else URL, **origin}],
        "listing": {"link_selector": "a"},
        "fields": {"title": {"selector": "h1"}},
    }
    return checked_draft(home.workspace, home.config("shop", config | more))


@pytest.mark.parametrize(
    ("name", "zone", "value"),
    [
        ("today", "UTC", "2027-03-30"),
        ("today", "Europe/Berlin", "2027-03-31"),
        ("today-7d:%d.%m.%Y", "UTC", "23.03.2027"),
        ("today-1mo", "Europe/Berlin", "2027-02-28"),
        ("today+1y:%Y", "UTC", "2028"),
        ("now", "UTC", "2027-03-30T23:30:05Z"),
        ("now-3d", "Europe/Berlin", "2027-03-28T01:30:05+01:00"),
        ("now-72h", "Europe/Berlin", "2027-03-28T00:30:05+01:00"),
        ("now:%s", "Asia/Tokyo", 1806449405),
        ("now:%H:%M %%s", "UTC", "23:30 %s"),
        ("last_success-1h", "UTC", "1970-01-01T00:00:00Z"),
    ],
)
def test_a_date_is_moved_and_formatted(name, zone, value):
    assert date_value(name, RunTimes(datetime(2027, 3, 30, 23, 30, 5, 9, UTC)), zone) == value


@pytest.mark.parametrize(
    ("content", "more"),
    [
        (b"\xef\xbb\xbf01067\r\n\r\n K\xc3\xb6ln, Ost \r\n01067", {}),
        ("01067\nKöln, Ost\n".encode("utf-16"), {}),
        ("Our list\n\nid; Place\n1;01067\n;\n2;Köln, Ost\n".encode(), {"column": "place"}),
        ('place\n01067\n"Köln, Ost"\n'.encode(), {"column": "place"}),
    ],
)
def test_a_file_is_read_as_people_save_it(home, content, more):
    (home.workspace.home / "terms.txt").write_bytes(content)
    source = read(home, {"each": {"q": {"file": "terms.txt", **more}}}).finished()
    assert source.origins[0].each[0].values == ("01067", "Köln, Ost")


@pytest.mark.parametrize(
    ("origin", "where", "words"),
    [
        ({"each": {"q": {"from": 5, "to": 1}}}, "each.q", 'set "step": -1'),
        ({"each": {"q": {"from": 1, "to": 10**30}}}, "each.q", "the limit is 50,000"),
        ({"each": {"q": {"from": 1}}}, "each.q", "neither a whole range nor a file"),
        ({"each": {"q": {"file": "none.txt"}}}, "each.q", "cannot be read"),
        ({"each": {"q": {"file": ".env"}}}, "each.q", "hidden or outside"),
        ({"each": {"q": {"file": "../terms.txt"}}}, "each.q", "hidden or outside"),
        ({"each": {"q": {"file": "terms.csv"}}}, "each.q", 'Add "column"'),
        ({"each": {"q": [1], "zip": [1]}}, "each.zip", "is not used"),
        ({"each": {"q": [1], "n": [1]}}, "each.n", "already has a meaning"),
        ({"each": {"q": [1]}, "url": URL + "/{q}/{qq}"}, "url", "{qq} is never filled in"),
        ({"each": {"q": ["a b"]}, "url": "https://{q}.example/"}, "each.q", "not a valid host"),
        (
            {"each": {k: {"from": 1, "to": 300} for k in "qr"}, "form": {"r": "{r}"}},
            "each",
            "90,000 combinations",
        ),
        ({"url": URL + "/{today-7}"}, "url", "is not a date"),
        ({"url": URL + "/{today-1m}"}, "url", "less than a day"),
        ({"url": URL + "/{today+9999y}"}, "url", "100 years"),
        ({"form": {"a": "{now:%Q}"}}, "form", "unknown code %Q"),
        ({"url": URL + "/{now}", "timezone": "Europe"}, "timezone", "not a time zone"),
        ({"timezone": "Europe/Berlin"}, "timezone", "does nothing"),
        ({"follow": [{"items_path": "a"}]}, "follow[0].link_selector", "leads nowhere"),
        ({"follow": [{"link_path": "a", "link_template": "/"}]}, "follow[0].link_template", "one"),
        ({"follow": [{"link_selector": "a", "form": {"a": "{x}"}}]}, "follow[0].form", "never"),
        ({"follow": [{"link_path": "$.a"}]}, "follow[0].link_path", "not valid JMESPath"),
    ],
)
def test_a_fault_is_named_with_its_place(home, origin, where, words):
    [problem] = read(home, origin).problems
    assert (problem.where, problem.is_warning) == (f"sources[0].{where}", False)
    assert words in problem.message


@pytest.mark.parametrize(
    ("request_keys", "where"),
    [
        ({"login": LOGIN}, "login.token_path"),
        ({"login": {"url": URL}}, "login.form"),
        ({"login": {"url": URL, "form": {"a": 1}, "json": {"a": 1}}}, "login.form"),
        ({"headers": {"X-Auth": "{token}"}}, "headers.X-Auth"),
        ({"proxy": "socks6://proxy.example:1080"}, "proxy"),
    ],
)
def test_a_fault_of_a_login_or_proxy_is_named(home, request_keys, where):
    assert [each.where for each in read(home, {}, request=request_keys).problems] == [
        f"request.{where}"
    ]


def test_a_placeholder_is_no_secret_but_a_key_beside_it_is(home):
    body = {"token": "{_token}", "api_key": "k3y-0f-the-shop"}
    level = {"fields": {"_token": {"selector": "i"}}, "json": body}
    request = {"login": LOGIN, "headers": {"Authorization": "Bearer {token}"}}
    source = read(home, {"follow": [level]}, request=request).finished()
    assert list(source.secrets.values.values()) == ["k3y-0f-the-shop"]
