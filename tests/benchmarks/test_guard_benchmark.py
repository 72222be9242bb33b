import json
import lzma
from dataclasses import replace
from random import Random

import pytest

from benchmarks.guard import faults, generated, honest
from benchmarks.guard.__main__ import main, trial_of
from benchmarks.guard.changes import Change
from benchmarks.guard.real import real_site
from benchmarks.guard.sites import Page
from benchmarks.guard.trials import Scenario

ROW = {
    "id": "a1",
    "path": "/lamps/copper",
    "truth": {"price": ["1249.50"], "sku": ["CU-7781"], "brand": ["Lumen"]},
    "html": """<html><head><title>Copper lamp | Shop</title>
        <link rel="canonical" href="/lamps/copper"></head><body class="w-1249">
        <h1>Copper lamp</h1><p class="code">CU-7781</p><a class="maker">Lumen</a>
        <div class="price">1.249,50 €</div><p>Only <b>1.249<sup>50</sup></b></p>
        <script>track({"price": 1249.5, "name": "Copper lamp"})</script></body></html>""",
}


def scenario(edit, reach="all", mode="full"):
    change = next(each for each in faults.FAULTS + honest.HONEST if each.edit is edit)
    return Scenario(edit.__name__, change, reach, mode)


def results_of(site, *scenarios):
    with trial_of(site) as trial:
        ordinary, *results = trial.run(scenarios)
    assert ordinary.failures == []
    return results


@pytest.mark.parametrize(
    ("make", "fault", "change"),
    [
        (generated.shop, faults.sale_price_inside, honest.old_price_beside),
        (generated.boxes, faults.linked_teaser, honest.new_wrappers),
        (generated.jobs, faults.swapped_words, honest.higher_prices),
        (generated.api, faults.price_in_cents, honest.moved_counter),
    ],
)
def test_the_guard_holds_a_fault_and_stores_an_honest_change(make, fault, change):
    site = make(f"1/{make.__name__}1")
    held, stored = results_of(site, scenario(fault, "third"), scenario(change, mode="incremental"))
    assert (held.counts, held.failures) == (True, [])
    assert held.last.run.cause == "wrong_values"
    assert (stored.counts, stored.failures) == (True, [])


def test_a_crawl_without_the_checks_fails_in_every_way():
    site = replace(generated.api("1/api1"), config={"health": {"check_values": False}})
    [result] = results_of(site, scenario(faults.price_in_cents))
    assert [line.split(": ")[1] for line in result.failures] == ["damaged", "watch", "silent"]


def test_an_alarm_on_an_honest_change_is_a_failure():
    site = generated.api("1/api1")
    count = site.fields["count"]
    fields = site.fields | {"count": replace(count, config=count.config | {"max": 1000})}
    popular = Change("popular", lambda page, _: page.change(count=2000), False, ())
    [result] = results_of(replace(site, fields=fields), Scenario("x", popular, "all", "full"))
    assert [line.split(": ")[1] for line in result.failures] == ["held", "not stored", "alert"]


def test_a_harmless_fault_and_a_misleading_honest_change_do_not_count():
    harmless = Change("harmless", honest.lower_prices, True, ())
    misleading = Change("misleading", faults.price_in_cents, False, ())
    scenarios = [Scenario(each.kind, each, "all", "full") for each in (harmless, misleading)]
    results = results_of(generated.api("1/api1"), *scenarios)
    assert [each.counts for each in results] == [False, False]


def test_a_real_page_shows_each_item_wherever_it_showed_the_original():
    site = real_site("shop", ROW, Random(1))
    item = site.new_item(1) | {"price": 2310.75, "amount": 2310.75}
    html = Page(site, item, {}).write()
    assert set(site.fields) == {"title", "price", "sku", "brand"}
    assert html.count(item["title"]) == 3
    for part in ("2.310,75 €", "2.310<sup>75</sup>", '"price": 2310.75', '"/p/1"', "w-1249"):
        assert part in html
    assert not any(old in html for old in ("Copper", "CU-7781", "Lumen", "1.249"))


def test_one_scenario_can_be_rerun_and_its_pages_kept(tmp_path, capsys):
    (tmp_path / "rows.jsonl.xz").write_bytes(lzma.compress(json.dumps(ROW).encode()))
    main(["--folder", str(tmp_path), "--only", "4/real-a1", "--keep", str(tmp_path / "kept"), "-v"])
    assert "4/real-a1/ordinary (ordinary days): passed" in capsys.readouterr().out
    assert len(list(tmp_path.glob("kept/4/real-a1/*/day-1/listing.html"))) >= 5
