import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from bylgja.crawl import second_parser
from bylgja.crawl.sources import checked_source
from bylgja.model.fetching import Page
from tests.support.processes import children_of

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture
def parser(shop, monkeypatch):
    monkeypatch.setattr(second_parser, "STARTS_FROM_LOAD", 0)
    monkeypatch.setattr(second_parser, "PATIENCE_SECONDS", 60)
    parser = second_parser.SecondParser(checked_source(shop.home.workspace, "shop"))
    yield parser
    parser.close()


def page(number):
    return Page(f"http://shop.test/p/{number}", f"<h1>Lamp {number}</h1>".encode())


def started(parser):
    """Return the id of its process, which has read one page."""
    before = set(children_of(os.getpid()))
    readings = [parser.read(page(1)) for _ in range(second_parser.STARTS_AFTER_PAGES)]
    assert readings[-1].values["title"] == "Lamp 1"
    [pid] = set(children_of(os.getpid())) - before
    return pid


@pytest.mark.parametrize(("pages", "load_needed"), [(10, 0), (1000, float("inf"))])
def test_a_small_or_a_paced_run_pays_for_no_process(parser, monkeypatch, pages, load_needed):
    monkeypatch.setattr(second_parser, "STARTS_FROM_LOAD", load_needed)
    before = children_of(os.getpid())

    assert not any(parser.read(page(1)) for _ in range(pages))
    assert children_of(os.getpid()) == before


def test_each_thread_gets_the_reading_of_its_own_page(parser):
    started(parser)

    with ThreadPoolExecutor(12) as threads:
        titles = list(threads.map(lambda n: parser.read(page(n)).values["title"], range(500)))

    assert titles == [f"Lamp {number}" for number in range(500)]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_page_is_handed_back_if_its_process_dies_or_hangs(parser, monkeypatch, number):
    pid = started(parser)
    monkeypatch.setattr(second_parser, "PATIENCE_SECONDS", 0.1)
    os.kill(pid, number)
    os.waitid(os.P_PID, pid, os.WEXITED | os.WSTOPPED | os.WNOWAIT)  # A signal takes a moment.

    assert (parser.read(page(2)), parser.read(page(3))) == (None, None)
