"""A listing that loses its last part, although no page says so."""

import random

import pytest

from bylgja.crawl.tails import outline_of
from tests.support.shop import Shop, crawl_here, stored
from tests.support.site import Reply


def outline_after(*lists):
    outline = None
    for marks in lists:
        outline = outline_of(marks, outline)
    return outline


def growing(size):
    """Return four days of a list that gains an item at its head each day."""
    return [list(range(size + day, 0, -1)) for day in range(-3, 1)]


@pytest.mark.parametrize("seed", range(20))
def test_a_cut_is_told_from_scattered_losses(seed):
    dice = random.Random(seed)
    days = growing(dice.randrange(40, 2000))
    outline, whole = outline_after(*days), days[-1]
    kept = int(len(whole) * dice.uniform(0.2, 0.75))

    assert outline.is_cut_to([-1, *whole[:kept]])
    assert not outline.is_cut_to(sorted(dice.sample(whole, int(0.75 * len(whole))), reverse=True))
    assert not outline.is_cut_to(whole[:-3])


def test_a_list_whose_oldest_items_expire_is_not_judged():
    window = [list(range(100 + day, day, -1)) for day in range(10)]

    assert not outline_after(*window).is_cut_to(window[-1][:60])


def test_a_list_with_no_history_is_not_judged():
    whole = growing(100)[-1]

    assert not outline_after(*[whole] * 5).is_cut_to(whole[:60])


@pytest.fixture
def known_shop(site, home):
    shop = Shop(site, home, count=24, per_page=5)
    for number in (2, 3, 4, None):
        shop.crawl(mode="incremental")
        shop.items.pop(number, None)
    return shop


def test_lost_pages_are_an_error_until_the_owner_accepts_them(known_shop):
    shop = known_shop
    shop.unlisted = set(list(shop.items)[15:])

    runs = [shop.crawl(mode="incremental") for _ in range(2)]

    assert {(run.status, run.cause, run.complete) for run in runs} == {
        ("partial", "incomplete_listing", False)
    }
    assert "15 items, down from 21" in runs[0].detail
    assert runs[0].next_step.endswith("bylgja crawl --source shop --accept")
    assert shop.values() == shop.items
    shop.crawl(mode="incremental", accept=True)
    assert shop.crawl(mode="incremental").records_removed == 6


def test_an_accepted_end_stays_accepted_however_few_items_are_left(known_shop):
    known_shop.unlisted = set(list(known_shop.items)[5:])
    assert known_shop.crawl(mode="incremental").cause == "incomplete_listing"

    known_shop.crawl(mode="incremental", accept=True)

    assert known_shop.crawl(mode="incremental").cause != "incomplete_listing"


def test_a_listing_that_stops_within_a_page_has_only_become_shorter(known_shop):
    known_shop.unlisted = set(list(known_shop.items)[13:])

    assert known_shop.crawl(mode="incremental").complete


def test_a_file_that_is_cut_at_a_line_end_removes_nothing(site, home):
    fields = {"sku": {"path": "sku"}, "day": {"path": "day"}}
    home.config(
        "rows", {"sources": [{"url": site.url("/a.csv")}], "fields": fields, "key": ["sku"]}
    )
    for day, rows in enumerate([*growing(1200), *[growing(1200)[-1][:900]] * 2]):
        site.pages["/a.csv"] = Reply(
            "sku,day\n" + "".join(f"S{n},{n + day * (n % 9 == 0)}\n" for n in rows)
        )
        run = crawl_here(home, "rows")

    assert run.cause == "incomplete_listing"
    assert len(stored(home, "rows")) == 1200
