import gzip
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

import pytest

from bylgja.config.source import Source
from bylgja.crawl.samples import FAILED_A_RUN, Samples
from bylgja.model import clock
from bylgja.model.extraction import Entry, Step
from bylgja.model.fetching import Page, Request
from bylgja.model.secrets import Secrets
from bylgja.store.pages import MOST_BYTES, MOST_KEPT, Pages, prune

SOURCE = Source("shop", Path("shop.json"))
STEP = Step(0, Request("http://shop.test/list"), meta={"department": "Lamps"})


def page(number, body=None):
    return Page(f"http://shop.test/p/{number}", body or b"<h1>%d</h1>" % number, "text/html")


def entry(number):
    return Entry(page(number).url, STEP.request.url, {"rank": number}, is_whole=False)


def saved(home, role):
    return list(Pages(home.workspace, "shop").load(role).values())


def test_a_saved_page_comes_back_with_what_led_to_it(home):
    samples = Samples(home.workspace, SOURCE, "run")
    samples.listing(STEP, page(0))
    samples.good(entry(1), "one", page(1))
    path = samples.failed(entry(2), page(2))
    assert [(s.page, s.about) for s in saved(home, "listing")] == [(page(0), STEP)]
    assert [(s.page, s.about, s.key) for s in saved(home, "good")] == [(page(1), entry(1), "one")]
    assert Path(path).read_bytes() == b"<h1>2</h1>"


def test_the_folder_stays_bounded_and_failing_runs_leave_the_good_sample(home):
    for run in range(2):
        samples = Samples(home.workspace, SOURCE, f"good {run}")
        for number in range(run * 50, run * 50 + 50):
            samples.good(entry(number), str(number), page(number))
    for run in range(6):
        samples = Samples(home.workspace, SOURCE, f"bad {run}")
        paths = [samples.failed(entry(number), page(number)) for number in range(9)]
        assert sum(map(bool, paths)) == FAILED_A_RUN
    assert len(saved(home, "good")) == MOST_KEPT["good"]
    files = list(Pages(home.workspace, "shop").folder.iterdir())
    assert len(files) == 2 * (MOST_KEPT["good"] + MOST_KEPT["failed"])


def test_a_huge_page_is_cut_if_it_failed_and_left_out_if_it_is_good(home):
    samples, huge = Samples(home.workspace, SOURCE, "run"), page(1, b"x" * (MOST_BYTES + 1))
    samples.good(entry(1), "one", huge)
    assert Path(samples.failed(entry(1), huge)).stat().st_size == MOST_BYTES
    assert saved(home, "good") == []
    assert saved(home, "failed")[0].is_cut


@pytest.mark.parametrize(
    "pack", [str.encode, lambda text: text.encode("utf-16"), lambda t: gzip.compress(t.encode())]
)
def test_no_secret_reaches_a_saved_file(home, pack):
    source = replace(SOURCE, secrets=Secrets({"KEY": "hunter2&sons"}))
    url = "http://shop.test/list?key=hunter2%26sons"
    leaky = Page(url, pack("<p>þ hunter2&sons hunter2&amp;sons</p>"), next_link=url)
    samples = Samples(home.workspace, source, "run")
    samples.listing(Step(0, Request(url, body="hunter2&sons")), leaky)
    samples.good(Entry(url, url, {"echo": "hunter2&sons"}, is_whole=False), "one", leaky)
    for file in Pages(home.workspace, "shop").folder.iterdir():
        assert b"hunter2" not in file.read_bytes()
    assert saved(home, "good")[0].page.body.decode("utf-8-sig") == "<p>þ ${KEY} ${KEY}</p>"


def test_a_folder_that_cannot_be_written_fails_nothing(home):
    (home.path / "data").write_text("in the way")
    samples = Samples(home.workspace, SOURCE, "run")
    samples.good(entry(1), "one", page(1))
    assert samples.failed(STEP, page(1)) is None


def test_pruning_keeps_only_the_good_pages_of_sources_that_exist(home):
    home.config("shop", {})
    for source in (SOURCE, replace(SOURCE, name="deleted")):
        samples = Samples(home.workspace, source, "run")
        samples.good(entry(1), "one", page(1))
        samples.failed(entry(2), page(2))
    assert prune(home.workspace, clock.now() - timedelta(days=1)) == 0
    assert prune(home.workspace, clock.now() + timedelta(days=1)) == 3
    assert (len(saved(home, "good")), saved(home, "failed")) == (1, [])
    assert not Pages(home.workspace, "deleted").folder.exists()
