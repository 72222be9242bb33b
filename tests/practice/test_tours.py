"""What a newcomer types, against the shipped sources."""

import json
import os
import shlex
import subprocess
import sys
from collections import Counter

import pytest

from tests.support.home import ROOT
from tests.support.ports import furnish, is_listening
from tests.support.shop import crawl_practice


def test_the_first_six_commands_work_as_typed(home):
    port = furnish(home)

    def crawler(line):
        command = [sys.executable, ROOT / "crawler.py", *shlex.split(line)]
        return subprocess.check_output(command, cwd=home.path, env=os.environ | home.env, text=True)

    crawler("crawl --source inside_travel -n 5 --no-deep-crawl")
    assert len(home.records()) == 5
    assert home.json("search", "--destination", "Greece")
    crawler("crawl --source all")
    assert "Greece" in crawler('search --destination "Greece"')
    assert crawler('search --service "Luxury Travel" -n 20').count("Luxury Travel") == 20
    assert "inside_travel" in crawler("stats")
    crawler("export -o output/dmc_data.json")

    records = json.loads((home.path / "output/dmc_data.json").read_text())
    sources = Counter(record["_source"] for record in records)
    assert sources == {"inside_travel": 48, "shop": 36, "jobs": 24}
    assert sum("Luxury Travel" in record.get("services", ()) for record in records) >= 25
    assert all(value for r in records for name, value in r.items() if not name.startswith("_"))
    assert not is_listening(port)


def test_a_day_later_prices_have_moved_and_products_have_come_and_gone(home):
    furnish(home)
    crawl_practice(home, "shop")
    home.cli("demo", "--day", 2, "--no-serve")
    run = crawl_practice(home, "shop")
    assert (run.records_added, run.records_changed, run.records_removed) == (2, 7, 2)


@pytest.mark.parametrize("source", ["inside_travel", "jobs", "shop"])
def test_the_redesign_breaks_every_source_until_it_is_undone(home, source):
    furnish(home)
    crawl_practice(home, source)
    home.cli("demo", "--redesign", "--no-serve")
    broken = crawl_practice(home, source)
    home.cli("demo", "--reset", "--no-serve")
    healed = crawl_practice(home, source)
    assert (broken.status, broken.cause) == ("failed", "layout_changed")
    assert (healed.status, healed.records_changed) == ("success", 0)


def test_the_practice_site_is_reached_past_the_environment_s_proxy(home, site):
    furnish(home)
    home.env["http_proxy"] = site.base
    assert home.crawl("jobs", "-n", 1)["records_added"] == 1
    assert not site.visits
