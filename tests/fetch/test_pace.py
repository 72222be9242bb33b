import subprocess
import sys
import time

import pytest

from bylgja.fetch.pace import MAX_HOLD_SECONDS, Pace
from tests.fetch.support import get, get_all, in_turn, redirect
from tests.support.home import ROOT
from tests.support.site import Reply

CRAWLER = """
import sys
from pathlib import Path
from bylgja.config.source import Origin, RequestOptions, Source
from bylgja.config.workspace import Workspace
from bylgja.fetch.fetcher import Fetcher
from bylgja.model.fetching import Request
from bylgja.store.store import open_store

workspace, url = Workspace(Path(sys.argv[1]), {}), sys.argv[2]
source = Source("s", Path("s"), (Origin("url", url),), request=RequestOptions(rate_limit=10))
with open_store(workspace) as store, Fetcher(source, workspace, store.pace, None) as fetcher:
    print(flush=True)
    sys.stdin.read()
    for _ in range(4):
        fetcher.fetch(Request(url)).body
"""


def assert_paced(site, since, gap_seconds):
    """Load can only delay a request, so the nth is never seen before n gaps have passed."""
    for number, at in enumerate(sorted(visit.at for visit in site.visits)):
        assert at - since >= number * gap_seconds - 0.005


def test_threads_hops_retries_and_robots_txt_all_keep_the_pace(site, make_fetcher):
    site["/a"], site["/b"], site["/c"] = redirect("/c"), in_turn(Reply("", 500), "b"), "c"
    fetcher, since = (
        make_fetcher(site.base, rate_limit=20, retries=1, robots=True),
        time.monotonic(),
    )
    get_all(fetcher, [site.url(path) for path in ("/a", "/b", "/c", "/c")])
    assert len(site.visits) == 7
    assert_paced(site, since, 0.05)


def test_five_processes_together_keep_one_hosts_rate(site, tmp_path):
    site["/"] = "ok"
    command = [sys.executable, "-c", CRAWLER, str(tmp_path), site.url("/")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "cwd": ROOT}
    processes = [subprocess.Popen(command, **pipes) for _ in range(5)]
    for process in processes:
        process.stdout.readline()
    since = time.monotonic()
    for process in processes:
        process.stdin.close()
    assert [process.wait() for process in processes] == [0] * 5
    assert len(site.visits) == 25
    assert_paced(site, since, 0.1)


def test_waiting_threads_book_no_turns_that_a_kill_would_leave_behind(site, make_fetcher, book):
    ahead = []

    def look(visit):
        ahead.extend(figures["next_at"] - time.time() for figures in book.hosts.values())
        return "ok"

    site.fallback = look
    get_all(make_fetcher(site.base, rate_limit=20), [site.url("/")] * 8, threads=8)
    assert len(ahead) == 8 and max(ahead) <= 0.051


def test_each_server_has_a_pace_of_its_own(make_site, make_fetcher):
    sites = [make_site(), make_site(), make_site("127.0.0.2")]
    fetcher = make_fetcher(*(site.base for site in sites), rate_limit=0.001)
    assert [get(fetcher, site.url("/")).status for site in sites] == [404] * 3


def test_with_no_limit_the_book_is_hardly_opened(site, make_fetcher, book, monkeypatch):
    monkeypatch.setattr("bylgja.fetch.pace._RECHECK_SECONDS", 100)
    fetcher = make_fetcher(site.base)
    for _ in range(20):
        get(fetcher, site.url("/"))
    assert book.updates == 1


def test_crawl_delay_holds_from_the_first_page_and_into_the_next_run(site, make_fetcher):
    site["/robots.txt"] = "User-agent: *\nCrawl-delay: 0.15"
    since = time.monotonic()
    for _ in range(2):
        get_all(make_fetcher(site.base, robots=True), [site.url("/")] * 2)
    assert len(site.visits) == 6
    assert_paced(site, since, 0.15)


def test_a_crawl_delay_that_no_run_could_keep_leaves_the_host(site, make_fetcher):
    site["/robots.txt"] = "User-agent: *\nCrawl-delay: 86400"
    failure = get(make_fetcher(site.base, robots=True), site.url("/"))
    assert (failure.kind, site.paths()) == ("rate_limited", ["/robots.txt"])
    assert "1d between requests (Crawl-delay)" in failure.message


@pytest.mark.parametrize("status", [429, 503])
def test_retry_after_is_waited_for(site, make_fetcher, status):
    site["/"] = in_turn(Reply("", status, {"Retry-After": "0.5"}), "ok")
    fetcher = make_fetcher(site.base, retries=1)
    assert get(fetcher, site.url("/")).body == b"ok"
    assert site.visits[1].at - site.visits[0].at >= 0.5
    assert fetcher.warnings[0].startswith("slowed down for 127.0.0.1")


def test_a_malformed_retry_after_gets_the_usual_back_off(site, make_fetcher, book):
    site["/"] = in_turn(Reply("", 429, {"Retry-After": "2m"}), "ok")
    assert get(make_fetcher(site.base, retries=1), site.url("/")).body == b"ok"
    assert all(figures["held_until"] <= time.time() for figures in book.hosts.values())


@pytest.mark.parametrize("value", ["9999999999", "9" * 400, "Fri, 31 Dec 9999 23:59:59 GMT"])
def test_a_huge_retry_after_leaves_the_host_and_is_remembered(site, make_fetcher, book, value):
    site.fallback = Reply("", 429, {"Retry-After": value})
    fetcher = make_fetcher(site.base, retries=3)
    first, second = get(fetcher, site.url("/a")), get(fetcher, site.url("/b"))
    assert "for this run" in first.message and "Retry-After of over 1h" in fetcher.warnings[0]
    assert (first.kind, second.kind, second.host_given_up) == ("rate_limited", "rate_limited", True)
    assert "asked earlier to be left alone" in get(make_fetcher(site.base), site.url("/c")).message
    assert site.paths() == ["/a"]
    [figures] = book.hosts.values()
    assert figures["held_until"] <= time.time() + MAX_HOLD_SECONDS


def test_a_429_slows_the_next_run_too_and_answers_speed_it_up(site, make_fetcher, book):
    site["/"] = in_turn(Reply("", 429), "ok")
    get(make_fetcher(site.base), site.url("/"))
    [server] = book.hosts
    slow = book.hosts[server]["slow_gap_seconds"]
    get_all(make_fetcher(site.base), [site.url("/")] * 2)
    assert site.visits[2].at - site.visits[0].at >= 1.8 * slow > 0
    assert 0.5 * slow < book.hosts[server]["slow_gap_seconds"] < 0.9 * slow


def test_complaints_double_the_gap_up_to_a_ceiling():
    pace, seen = Pace(), []
    for now in range(1, 10):
        pace = pace.slowed(now, now, 0.5, 429, None)
        seen.append(round(pace.slow_gap_seconds))
    assert seen == [1, 2, 4, 8, 16, 30, 30, 30, 30]


def test_requests_that_were_in_flight_together_are_one_complaint():
    pace = Pace().slowed(10, 9, 0.5, 429, None).slowed(10, 9.5, 0.5, 429, None)
    assert pace.slow_gap_seconds == 1


def test_a_slowed_host_is_forgiven_with_time():
    pace = Pace(slowed_at=1000, slow_gap_seconds=8)
    assert (pace.slow_gap_at(2800), pace.slow_gap_at(90_000)) == (4, 0)


def test_a_clock_that_is_set_back_makes_no_wait_longer():
    assert Pace(asked_at=90_000, next_at=90_002).on_clock(1000).next_at == 1002
