import os
import signal

import pytest

from bylgja.crawl.second_parser import SecondParser
from bylgja.crawl.sources import checked_source
from bylgja.model.fetching import Page
from tests.support.home import wait_until
from tests.support.processes import children_of

pytestmark = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two cores")


@pytest.fixture
def parser(shop):
    parser = SecondParser(checked_source(shop.home.workspace, "shop"))
    yield parser
    parser.close()


def page(shop, number):
    return Page(shop.site.url(f"/p/{number}"), shop.detail(number).encode())


def started(parser, shop):
    """Its process id, once it has taken page 1."""
    before = set(children_of(os.getpid()))
    for _ in range(50):
        parser.count_parsing(1)
    wait_until(lambda: not list(parser.results()) and parser.take(1, page(shop, 1)))
    [pid] = set(children_of(os.getpid())) - before
    return pid


@pytest.mark.parametrize(("pages", "seconds_each"), [(10, 1), (1000, 0)])
def test_a_small_or_a_paced_run_pays_for_no_process(parser, shop, pages, seconds_each):
    before = children_of(os.getpid())

    for _ in range(pages):
        parser.count_parsing(seconds_each)

    assert not parser.take(1, page(shop, 1))
    assert children_of(os.getpid()) == before


def test_it_reads_pages_as_the_run_would(parser, shop):
    started(parser, shop)

    [(ticket, _, reading)] = wait_until(lambda: list(parser.results()))

    assert (ticket, reading.values["title"]) == (1, "Lamp 1")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_page_is_handed_back_if_its_process_dies_or_hangs(parser, shop, number):
    pid = started(parser, shop)
    wait_until(lambda: list(parser.results()))
    os.kill(pid, number)

    assert parser.take(2, page(shop, 2))

    assert wait_until(lambda: list(parser.results())) == [(2, page(shop, 2), None)]
    assert not parser.take(3, page(shop, 3))
