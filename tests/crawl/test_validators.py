"""Which requests are conditional."""

from datetime import timedelta

import pytest

from bylgja.model import clock
from bylgja.model.fetching import Validators
from bylgja.model.records import Write
from bylgja.store import records
from bylgja.store.store import open_store
from tests.support.site import Reply


def statuses(shop):
    return {visit.status for visit in shop.site.visits if visit.path.startswith("/p/")}


def rewrite(shop, chosen, **changes):
    with open_store(shop.home.workspace) as store:
        store.records.write([Write(each, each._replace(**changes)) for each in chosen])


@pytest.mark.usefixtures("runs_in_process")
def test_refetch_sends_no_validators(crawled):
    crawled.unlisted.add(1)
    crawled.site.visits.clear()
    crawled.home.crawl("shop", "--refetch")
    assert statuses(crawled) == {200}
    crawled.crawl()
    assert statuses(crawled) == {304}


@pytest.mark.parametrize("mode", ["full", "incremental"])
@pytest.mark.parametrize("is_from_1_0_0", [False, True])
def test_a_page_is_read_again_after_30_days_of_304s(crawled, monkeypatch, mode, is_from_1_0_0):
    if is_from_1_0_0:
        rewrite(crawled, crawled.records(), read_at=None, validators_url=None)
    now = clock.now
    for days, status in ((10, 304), (29, 304), (31, 200), (40, 304)):
        for name in ("clock", "runs"):
            monkeypatch.setattr(f"bylgja.model.{name}.now", lambda d=days: now() + timedelta(d))
        crawled.crawl(mode=mode if status == 200 else "full")
        assert statuses(crawled) == {status}


def test_a_plain_304_writes_only_the_time(crawled, monkeypatch):
    monkeypatch.delattr(records.Records, "_write_whole")
    assert crawled.crawl().records_updated == 10


def test_a_record_that_1_0_0_overwrote_with_the_home_page_heals(each_store, crawled):
    rewrite(
        crawled,
        crawled.records()[:3],
        values={"title": "Welcome", "price": 5, "sku": "X", "colour": "red"},
        validators=Validators(None, "Mon, 01 Jan 2035 00:00:00 GMT"),
        validators_url=None,
        read_at=None,
        provenance={},
    )
    for number in (1, 2, 3):
        crawled.site[f"/p/{number}"] = lambda visit, number=number: (
            Reply("", 304) if visit.headers["If-Modified-Since"] else crawled.detail(number)
        )
    assert (crawled.crawl().status, crawled.values()) == ("success", crawled.items)
