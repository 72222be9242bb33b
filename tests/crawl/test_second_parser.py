import os
import random
import select
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from bylgja.crawl import second_parser
from bylgja.crawl.sources import checked_source
from bylgja.model.fetching import Page
from tests.support.processes import children_of
from tests.support.shop import Shop

pytestmark = [
    pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores"),
    pytest.mark.skipif(not hasattr(os, "memfd_create"), reason="needs os.memfd_create"),
]


@pytest.fixture
def poller():
    return select.poll()


@pytest.fixture
def parser(shop, poller, monkeypatch):
    monkeypatch.setattr(second_parser, "STARTS_FROM_LOAD", 0)
    monkeypatch.setattr(second_parser, "PATIENCE_SECONDS", 60)
    parser = second_parser.SecondParser(checked_source(shop.home.workspace, "shop"), poller)
    yield parser
    parser.close()


def page(number, padding=0):
    body = f"<!--{'x' * padding}--><h1>Lamp {number}</h1>"
    return Page(f"http://shop.test/p/{number}", body.encode())


def collect(parser, poller):
    return parser.collect({descriptor for descriptor, _ in poller.poll(10)})


def started(parser, poller):
    """Return the id of its process, which has read one page."""
    before = set(children_of(os.getpid()))
    while not parser.offer("first", page(1)):
        parser.collect({descriptor for descriptor, _ in poller.poll(1)})
    while not (answers := collect(parser, poller)):
        pass
    assert [reading.values["title"] for _, _, reading in answers] == ["Lamp 1"]
    [pid] = set(children_of(os.getpid())) - before
    return pid


@pytest.mark.parametrize(("pages", "load_needed"), [(10, 0), (1000, float("inf"))])
def test_a_small_or_a_paced_run_pays_for_no_process(parser, monkeypatch, pages, load_needed):
    monkeypatch.setattr(second_parser, "STARTS_FROM_LOAD", load_needed)
    before = children_of(os.getpid())

    assert not any(parser.offer(n, page(n)) or parser.collect(set()) for n in range(pages))
    assert children_of(os.getpid()) == before


def test_a_run_with_many_items_ahead_starts_it_after_a_few_pages(parser):
    before = children_of(os.getpid())

    assert not any(parser.offer(n, page(n)) or parser.collect(set(), 100) for n in range(10))
    assert len(children_of(os.getpid())) == len(before) + 1


def test_a_page_that_would_fill_its_memory_is_handed_back(parser, poller):
    started(parser, poller)
    unclosed = "".join(f"<b id={number}>" for number in range(3000))
    bomb = Page("http://shop.test/p/2", f"<p>{unclosed}{'<p>x' * 3000}".encode())

    assert parser.offer("bomb", bomb)
    while not (answers := collect(parser, poller)):
        pass

    assert answers == [("bomb", bomb, None)]


def test_a_python_without_shared_memory_files_parses_alone(monkeypatch, request):
    monkeypatch.delattr(os, "memfd_create")
    parser = request.getfixturevalue("parser")

    assert not any(parser.offer(n, page(n)) or parser.collect(set()) for n in range(100))


def test_each_page_gets_its_own_reading_whatever_its_size(parser, poller):
    started(parser, poller)

    def offer(number):
        padding = random.Random(number).choice((0, 0, 0, 50_000, 990_000))
        while not parser.offer(number, page(number, padding)):
            time.sleep(0.02)

    titles = {}
    with ThreadPoolExecutor(12) as threads:
        threads.map(offer, range(300))
        while len(titles) < 300:
            titles |= {tag: read.values["title"] for tag, _, read in collect(parser, poller)}

    assert titles == {number: f"Lamp {number}" for number in range(300)}


def test_a_crawl_stores_what_it_reads(site, home, monkeypatch):
    monkeypatch.setattr(second_parser, "STARTS_FROM_LOAD", 0)
    monkeypatch.setattr(second_parser, "PATIENCE_SECONDS", 60)
    shop, is_ready, readings = Shop(site, home, count=140, per_page=140), threading.Event(), []
    original = second_parser.SecondParser.collect

    def collect(parser, *args):
        answers = original(parser, *args)
        readings.extend(reading for _, _, reading in answers)
        if parser.pages_ahead:
            is_ready.set()
        return answers

    monkeypatch.setattr(second_parser.SecondParser, "collect", collect)
    for number in range(80, 141):
        site[f"/p/{number}"] = lambda _, number=number: is_ready.wait(60) and shop.detail(number)

    assert (shop.crawl().status, shop.values()) == ("success", shop.items)
    assert readings and None not in readings


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_page_is_handed_back_if_its_process_dies_or_hangs(parser, poller, monkeypatch, number):
    cores = os.sched_getaffinity(0)
    pid = started(parser, poller)
    monkeypatch.setattr(second_parser, "PATIENCE_SECONDS", 0.1)
    os.kill(pid, number)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)  # A signal takes a moment.

    assert parser.offer("second", page(2))
    while not (answers := collect(parser, poller)):
        pass

    assert answers == [("second", page(2), None)]
    assert not parser.offer("third", page(3))
    assert os.sched_getaffinity(0) == cores
