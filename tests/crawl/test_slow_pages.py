"""A page that is slow to arrive or to parse costs neither the other records nor all the memory."""

import signal
import threading

import pytest

from bylgja.crawl import frontier
from bylgja.crawl.stopping import Stopper
from bylgja.extract.extractor import Extractor
from tests.support.home import wait_until
from tests.support.shop import FIELDS, Shop
from tests.support.site import Reply

RUNAWAY = {"selector": ".colour", "retrieve": "regexp", "pattern": "^(?:red|(a+)+b)"}


class StopWhen(Stopper):
    def __init__(self, condition):
        super().__init__()
        self._condition = condition

    @property
    def reason(self):
        return "timeout" if self._condition() else None


def test_records_are_committed_while_a_pattern_is_stuck(site, home):
    shop = Shop(site, home, count=2)
    shop.configure(fields={**FIELDS, "colour": RUNAWAY}, request={"concurrency": 1})
    shop.items[2]["colour"] = "a" * 64
    # Page 1 is then processed by itself, and usually just before page 2 and the first commit.
    site["/p/2"] = Reply(shop.detail(2), delay=0.1)

    process = home.start("crawl", "--source", "shop", "--json")

    wait_until(lambda: "/p/2" in site.paths() and shop.records(), pause=0.1)
    assert (list(shop.values()), process.poll()) == ([1], None)
    process.send_signal(signal.SIGTERM)
    assert '"kind": "stuck"' in process.communicate()[0]


def test_a_page_that_a_thread_is_stuck_parsing_is_named_and_stays_due(shop, monkeypatch):
    read_detail, is_stuck, release = Extractor.read_detail, threading.Event(), threading.Event()

    def read(extractor, page):
        assert threading.current_thread() is not threading.main_thread()
        if page.url.endswith("/p/4") and not release.wait(1):
            is_stuck.set()
            release.wait(60)
        return read_detail(extractor, page)

    monkeypatch.setattr(Extractor, "read_detail", read)

    run = shop.crawl(StopWhen(lambda: is_stuck.is_set() and len(shop.records()) == 9))
    release.set()

    assert (run.status, run.stopped_by, run.records_added) == ("partial", "timeout", 9)
    assert run.detail.endswith(f"stuck reading {shop.site.url('/p/4')}.")
    assert (shop.crawl(mode="retry").records_added, shop.asked_for()) == (1, [4])


@pytest.mark.parametrize("markup", ["<div>" * 100_000, "[" * 100_000], ids=["html", "json"])
def test_a_deeply_nested_page_is_an_error_and_not_a_crash_of_its_thread(shop, home, markup):
    content_type = "application/json" if markup[0] == "[" else "text/html"
    shop.site["/p/4"] = Reply(markup, headers={"Content-Type": content_type})

    run = home.crawl("shop", code=3)

    assert (run["records_added"], run["error_count"]) == (9, 1)


def test_pages_do_not_pile_up_behind_a_slow_one(site, home, monkeypatch):
    shop = Shop(site, home, count=100, per_page=100)
    shop.configure(key=["sku"])  # No page may overtake another.
    monkeypatch.setattr(frontier, "MOST_OPEN_BYTES", 5 * len(shop.detail(2)))
    asked_meanwhile = []

    def slow_page(visit):
        threading.Event().wait(1.5)
        asked_meanwhile.extend(shop.asked_for())
        return shop.detail(1)

    site["/p/1"] = slow_page

    assert shop.crawl().records_added == 100
    assert len(asked_meanwhile) <= 5 + 2 * 4
