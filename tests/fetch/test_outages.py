import pytest

from bylgja.fetch import client
from bylgja.model.fetching import Page
from tests.fetch.support import OK, closed_port, get, get_all, in_turn
from tests.support.site import Raw, Reply


def many(site, count):
    return [site.url(f"/{number}") for number in range(count)]


@pytest.mark.parametrize(
    "trouble",
    [
        Reply("", 500),
        Reply("", 502),
        Reply("", 408),
        Raw([]),
        Raw([OK + b"Content-Length: 9\r\n\r\n"]),
    ],
)
def test_passing_trouble_is_retried(site, make_fetcher, trouble):
    site["/"] = in_turn(trouble, trouble, "ok")
    assert get(make_fetcher(site.base, retries=2), site.url("/")).body == b"ok"


@pytest.mark.parametrize(
    ("status", "kind", "attempts"),
    [
        (404, "http_error", 1),
        (410, "http_error", 1),
        (400, "http_error", 1),
        (403, "blocked", 1),
        (500, "unreachable", 4),
        (522, "unreachable", 4),
        (999, "http_error", 1),
    ],
)
def test_a_status_has_its_kind_and_its_attempts(mock_site, make_fetcher, status, kind, attempts):
    mock_site["/"] = Reply("", status)
    failure = get(make_fetcher(mock_site.base, retries=3), mock_site.url("/"))
    assert (failure.kind, failure.status, len(mock_site.visits)) == (kind, status, attempts)
    assert failure.message.startswith(f"HTTP {status}") and f"{attempts} attempt" in failure.message


def test_the_back_off_doubles_up_to_half_a_minute(monkeypatch):
    monkeypatch.undo()
    assert [client.back_off_seconds(n) for n in (1, 2, 3, 5000)] == [0.5, 1, 2, 30]


def test_a_host_that_refuses_connections_is_left(make_fetcher):
    with closed_port() as sock:
        url = f"http://127.0.0.1:{sock.getsockname()[1]}/"
        fetcher = make_fetcher(url, retries=3)
        failures = [get(fetcher, f"{url}{number}") for number in range(50)]
    assert [failure.host_given_up for failure in failures] == [False] * 5 + [True] * 45
    assert "connection refused" in failures[-1].message and fetcher.warnings


@pytest.mark.parametrize(
    ("reply", "kind"),
    [(Reply("", 502), "unreachable"), (Reply("", 403), "blocked"), (Reply(delay=5), "timeout")],
)
def test_a_host_that_goes_down_mid_run_is_left(site, make_fetcher, reply, kind):
    site.fallback = in_turn("up", reply)
    fetcher = make_fetcher(site.base, retries=3, timeout_seconds=0.4)
    get(fetcher, site.url("/list"))
    failures = get_all(fetcher, many(site, 200))
    assert {failure.kind for failure in failures} == {kind}
    assert failures[-1].host_given_up and len(site.visits) < 40


def test_a_long_stretch_of_bad_pages_does_not_lose_the_good_ones_after_it(mock_site, make_fetcher):
    mock_site.fallback = lambda visit: Reply("", 500) if 1 <= int(visit.path[1:]) <= 50 else "ok"
    fetcher = make_fetcher(mock_site.base, retries=3)
    outcomes = [get(fetcher, url) for url in many(mock_site, 60)]
    assert sum(isinstance(outcome, Page) for outcome in outcomes) == 10
    assert len(mock_site.visits) < 90 and not fetcher.warnings


def test_pages_that_are_gone_say_nothing_against_their_host(mock_site, make_fetcher):
    assert all(
        failure.is_gone for failure in get_all(make_fetcher(mock_site.base), many(mock_site, 50))
    )


def test_a_host_that_only_says_429_is_left(mock_site, make_fetcher, monkeypatch):
    monkeypatch.setattr("bylgja.fetch.pace._FIRST_SLOW_GAP_SECONDS", 0)
    mock_site.fallback = Reply("", 429)
    fetcher = make_fetcher(mock_site.base)
    assert [get(fetcher, url) for url in many(mock_site, 30)][-1].kind == "rate_limited"
    assert len(mock_site.visits) == 5


def test_a_host_that_has_never_answered_is_waited_for_only_twice(site, make_fetcher):
    site.fallback = Reply(delay=5)
    failure = get(make_fetcher(site.base, retries=3, timeout_seconds=0.2), site.url("/"))
    assert failure.message.endswith("after 2 attempts")


def test_one_dead_host_does_not_stop_another(make_site, make_fetcher):
    dead, alive = make_site(), make_site()
    dead.fallback, alive.fallback = Raw([]), "ok"
    fetcher = make_fetcher(dead.base, alive.base)
    assert get_all(fetcher, many(dead, 20))[-1].host_given_up
    assert get(fetcher, alive.url("/")).body == b"ok"
