import os
import random
import signal
import threading
import time
from itertools import product

import pytest

from bylgja.crawl.endings import settle_crashes
from bylgja.store.store import open_store
from tests.support.home import wait_until
from tests.support.processes import children_of, is_alive
from tests.support.shop import Shop

# Seconds after the run's first request, past its first two commits. None is while it is starting.
MOMENTS = (None, 0, 0.2, 0.4, 0.5, 0.9)


@pytest.mark.long
def test_kill_9_of_either_process_at_any_moment_loses_and_leaves_nothing(site, home):
    chance = random.Random(9)
    shop = Shop(site, home, count=120, per_page=10)
    shop.delay = 0.04
    may_end = threading.Event()  # However late a kill comes, the run is still under way.
    site["/p/120"] = lambda _: may_end.wait(600) and shop.detail(120)
    crashes = 0

    for turn, (moment, kills_parent) in enumerate(product(MOMENTS, (True, False))):
        shop.items[chance.choice(list(shop.items))]["price"] = 1000 + turn
        site.visits.clear()
        parent = home.start("crawl", "--source", "shop")
        [child] = wait_until(lambda: children_of(parent.pid))  # noqa: B023
        if moment is not None:
            wait_until(lambda: site.visits)
        time.sleep(chance.uniform(0, 0.6) if moment is None else moment)
        os.kill(parent.pid if kills_parent else child, signal.SIGKILL)
        assert "Traceback" not in parent.communicate()[1]
        wait_until(lambda: not is_alive(child))  # noqa: B023
        with open_store(home.workspace) as store:
            wait_until(lambda: not store.locks.is_held("shop"))
            settle_crashes(home.workspace, store)
            runs = store.runs.recent("shop", limit=100)
            assert store.records.tally("shop").live == sum(run.records_added for run in runs)
        assert {(run.status, run.stopped_by) for run in runs} <= {("failed", "crash")}
        earlier, crashes = crashes, sum(run.cause == "crash" for run in runs)
        assert crashes == earlier + 1 or moment is None

    may_end.set()
    shop.delay = 0
    assert (home.path / "logs/shop.log").read_text().count(" cause=crash ") == crashes
    home.cli("db", "check")
    assert (shop.crawl().status, shop.values()) == ("success", shop.items)
    assert sum(event["kind"] == "added" for event in home.json("changes")) == 120


def test_five_crawls_an_export_and_a_backup_at_once_lose_nothing(site, home):
    """The store's own tests have twenty writers, which need no program to be started."""
    Shop(site, home, count=30, per_page=15)
    config = (home.path / "configs/shop.json").read_text()
    for number in range(5):
        (home.path / f"configs/s{number}.json").write_text(config)

    processes = [home.start("crawl", "--source", f"s{number}") for number in range(5)]
    wait_until(lambda: site.visits, seconds=120)
    processes += [home.start("export"), home.start("db", "backup")]

    for process in processes:
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
    assert len(home.records()) == 5 * 30
    home.cli("db", "check")
