"""Whatever happens to a site and its runs, two good runs set the records right."""

import os
import signal
import tempfile
from pathlib import Path

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from tests.support.home import Home, wait_until
from tests.support.scratch import in_memory
from tests.support.shop import BLOCK_PAGE, FIELDS, Shop, StopAfter, events, product
from tests.support.site import Reply, Site

ORDERS = st.sampled_from(
    [{}, {"mode": "incremental"}, {"mode": "shallow"}, {"mode": "retry"}, {"max_items": 4}]
)
NUMBERS = st.integers(1, 24)
FAULTS = st.sampled_from([Reply("", 500), Reply(BLOCK_PAGE), Reply("<p>Back soon</p>")])


class ChangingSite(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.folder = tempfile.TemporaryDirectory(dir=in_memory())
        self.home = Home(Path(self.folder.name))
        self.shop = Shop(Site(), self.home, count=20, per_page=6)
        self.ever_left = set()

    @initialize(key=st.sampled_from([{}, {"key": ["sku"]}, {"key": ["title"]}]))
    def first_run(self, key):
        self.shop.configure(**key)
        self.shop.crawl()
        self.may_rename = key != {"key": ["title"]}

    @rule(number=NUMBERS, price=st.integers(1, 99), is_renamed=st.booleans())
    def an_item_changes_or_arrives(self, number, price, is_renamed):
        title = {"title": f"Lamp {number} at {price}"} if is_renamed and self.may_rename else {}
        self.shop.items[number] = product(number) | {"price": price} | title
        self.shop.unlisted.discard(number)

    @precondition(lambda self: len(self.ever_left) < 8)  # more would rightly be held
    @rule(number=NUMBERS, keeps_page=st.booleans())
    def an_item_leaves(self, number, keeps_page):
        self.ever_left.add(number)
        self.shop.unlisted.add(number)
        if not keeps_page:
            self.shop.items.pop(number, None)

    @rule(order=ORDERS)
    def a_run(self, order):
        self.shop.crawl(**order)

    @rule(order=ORDERS, fault=FAULTS, numbers=st.sets(NUMBERS), page=st.integers(0, 4))
    def a_run_meets_faults(self, order, fault, numbers, page):
        paths = [f"/list?page={page}", *(f"/p/{number}" for number in numbers)]
        self.shop.site.pages.update(dict.fromkeys(paths, fault))
        self.shop.crawl(**order)
        self.shop.site.pages.clear()

    @rule(order=ORDERS)
    def a_run_meets_a_redesign(self, order):
        self.shop.classes["price"] = "cost"
        self.shop.crawl(**order)
        self.shop.classes.clear()

    @rule(visits=st.integers(1, 20))
    def a_run_times_out(self, visits):
        self.shop.crawl(StopAfter(self.shop.site, visits))

    @rule(visits=st.integers(1, 14))
    def a_run_is_killed(self, visits):
        self.shop.site.visits.clear()
        self.shop.delay = 0.15
        process = self.home.start("crawl", "--source", "shop")
        wait_until(lambda: len(self.shop.site.visits) >= visits or process.poll() is not None)
        if process.poll() is None:
            os.kill(process.pid, signal.SIGKILL)
        process.communicate()
        self.shop.delay = 0
        self.shop.crawl(mode="shallow", max_items=1, wait=True)

    @invariant()
    def no_crawled_record_is_ever_damaged(self):
        for record in self.shop.records(include_removed=True):
            assert not record.crawled_at or record.filled == set(FIELDS)

    @invariant()
    def only_what_left_the_listing_is_ever_removed(self):
        for record in self.shop.records(include_removed=True):
            number = int(record.url.rsplit("/", 1)[1])
            assert not record.removed_at or number in self.ever_left

    def teardown(self):
        try:
            self.check_after_two_good_runs()
        finally:
            self.home.close()
            self.shop.site.close()
            self.folder.cleanup()

    def check_after_two_good_runs(self):
        shop = self.shop
        assert [shop.crawl().status for _ in range(2)] == ["success", "success"]
        assert shop.values() == {n: v for n, v in shop.items.items() if n not in shop.unlisted}

        replayed, removed = {}, set()
        for event in events(self.home):
            values = replayed.setdefault(event["key"], {})
            for name, change in event["fields"].items():
                assert values.get(name) == change["old"]
                values[name] = change["new"]
            (removed.add if event["kind"] == "removed" else removed.discard)(event["key"])
        assert {
            key: {name: value for name, value in values.items() if value is not None}
            for key, values in replayed.items()
            if key not in removed
        } == {record.key: record.values for record in shop.records()}


TestChangingSite = ChangingSite.TestCase
# Shrinking would take many minutes, and twenty steps can be read as they are.
TestChangingSite.settings = settings(
    max_examples=6, stateful_step_count=20, phases=[Phase.generate]
)
