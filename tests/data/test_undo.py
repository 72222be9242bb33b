import sys
import tracemalloc
from datetime import timedelta
from subprocess import run as run_process

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from bylgja.crawl.history import History
from bylgja.data.undo import undo
from bylgja.model import clock
from bylgja.model.records import Write
from bylgja.store.store import open_store
from tests.store import making
from tests.support.shop import FIELDS, Shop, events, product


@pytest.fixture
def shop(each_store, site, home):
    shop = Shop(site, home)
    shop.crawl()
    return shop


def prices(shop):
    return {number: values["price"] for number, values in shop.values().items()}


def reprice(shop, number, price):
    shop.items[number]["price"] = price
    return shop.crawl().run_id


def a_bad_day(shop):
    shop.items[1]["price"] = 12.5
    shop.items[2]["colour"] = "blue"
    shop.items[11] = product(11)
    del shop.items[3]
    return shop.crawl().run_id


def test_values_removals_and_additions_are_taken_back_by_new_events(shop, home):
    before = shop.values()
    run_id = a_bad_day(shop)
    history = events(home)
    report = home.json("undo", run_id[:8].upper())
    assert shop.values() == before
    assert events(home)[: len(history)] == history
    added = events(home)[len(history) :]
    assert {(each["key"].rsplit("/")[-1], each["kind"]) for each in added} == {
        ("1", "changed"),
        ("2", "changed"),
        ("3", "returned"),
        ("11", "removed"),
    }
    assert {"price": {"old": 12.5, "new": 11}} in [each["fields"] for each in added]
    [run] = home.json("runs", "-n", 1)
    assert run == report["run"]
    assert {each["run_id"] for each in added} == {run["run_id"]}
    assert (run["mode"], run["status"], run["requests"]) == ("undo", "success", 0)
    assert (run["records_changed"], run["records_removed"]) == (2, 1)
    assert run_id in run["detail"]
    assert [each["title"] for each in home.json("search", "--where", "price=11")] == ["Lamp 1"]
    home.cli("db", "check")


def test_a_dry_run_reports_the_same_and_changes_nothing(shop, home):
    run_id = a_bad_day(shop)
    before = shop.records(include_removed=True), events(home), home.json("runs")
    with open_store(home.workspace) as store, store.locks.acquire("shop", "the test"):
        dry = home.json("undo", run_id, "--dry-run")
    assert "Would undo" in home.cli("undo", run_id, "--dry-run").stdout
    assert (shop.records(include_removed=True), events(home), home.json("runs")) == before
    assert home.json("undo", run_id) | {"run": None, "dry_run": True} == dry


def test_only_the_field_that_a_later_run_changed_is_left_alone(shop, home):
    shop.items[1]["colour"] = "blue"
    run_id = reprice(shop, 1, 12)
    reprice(shop, 1, 13)
    shown = home.cli("undo", run_id).stdout
    assert shop.values()[1] == product(1) | {"price": 13}
    assert shown.partition("Left alone\n")[2].split()[-3:] == ["price", "13", "11"]


def test_a_value_that_later_runs_changed_and_changed_back_is_left_alone(shop, home):
    first, *_ = [reprice(shop, 1, price) for price in (12, 13, 12)]
    assert home.json("undo", first)["records_left_alone"] == 1
    assert prices(shop)[1] == 12


def test_runs_can_be_undone_one_after_another_newest_first(shop, home):
    for run_id in [reprice(shop, 1, price) for price in (12, 13, 14)][::-1]:
        home.cli("undo", run_id)
    assert prices(shop)[1] == 11


def test_a_second_undo_does_nothing_and_an_undo_can_be_undone(shop, home):
    before = shop.values()
    run_id = a_bad_day(shop)
    after = shop.values()
    undo_id = home.json("undo", run_id)["run"]["run_id"]
    history = events(home)
    assert home.json("undo", run_id)["records_already_undone"] == 4
    assert events(home) == history
    home.cli("undo", undo_id)
    assert shop.values() == after
    home.cli("undo", run_id)
    assert shop.values() == before


def test_a_change_that_a_crawl_found_again_is_not_undone_again(shop, home):
    run_id = reprice(shop, 1, 12)
    home.cli("undo", run_id)
    shop.crawl()
    home.cli("undo", run_id)
    assert prices(shop)[1] == 12


def test_the_records_are_due_and_are_fetched_with_no_validators(shop, home):
    run_id = a_bad_day(shop)
    shop.items[3] = product(3)
    home.cli("undo", run_id)
    assert shop.crawl(mode="retry").requests == 0
    shop.crawl(mode="incremental")
    assert sorted(shop.asked_for()) == [1, 2, 3, 11]
    assert not any("If-None-Match" in v.headers for v in shop.site.visits if "/p/" in v.path)
    assert shop.values() == shop.items
    shop.crawl(mode="incremental")
    assert shop.asked_for() == []


def test_after_an_accepted_loss_is_undone_the_guard_holds_it_again(shop, home):
    shop.configure(fields=FIELDS | {"price": FIELDS["price"] | {"default": 0}})
    shop.crawl()
    shop.classes["price"] = "cost"
    lost = shop.crawl(accept=True).run_id
    undo_id = home.json("undo", lost)["run"]["run_id"]
    assert home.json("stats")[0]["coverage"]["price"] == 1
    assert shop.crawl(mode="incremental").records_held == 10
    home.cli("undo", undo_id)
    assert set(prices(shop).values()) == {0}
    assert home.json("stats")[0]["coverage"]["price"] == 0


def test_a_restored_field_is_no_longer_lost_and_keeps_no_provenance_from_the_run(shop, home):
    before = shop.records()[0]
    shop.items[2]["price"] = 13
    home.cli("undo", reprice(shop, 1, None))
    emptied, repriced, *_ = shop.records()
    assert (emptied.filled, emptied.lost) == (before.filled, set())
    assert emptied.provenance["price"] == before.provenance["price"]
    assert repriced.provenance.keys() == {"title", "sku", "colour"}


def test_wrong_values_that_were_let_in_are_held_after_the_undo(shop, home):
    before = shop.values()
    for item in shop.items.values():
        item["price"] *= 100
    home.cli("undo", shop.crawl(accept=True).run_id)
    assert shop.crawl(mode="incremental").cause == "wrong_values"
    assert shop.values() == before


def test_records_that_a_bad_run_added_return_with_their_right_values(shop, home):
    for number in range(11, 16):
        shop.items[number] = product(number) | {"price": 100 * (10 + number)}
    home.cli("undo", shop.crawl(accept=True).run_id)
    shop.items |= {number: product(number) for number in range(11, 16)}
    assert shop.crawl(mode="incremental").status == "success"
    assert shop.values() == shop.items


def test_a_return_with_new_values_is_taken_back_whole(shop, home):
    item = shop.items.pop(1)
    shop.crawl()
    shop.items[1] = item
    home.cli("undo", reprice(shop, 1, 12))
    record = shop.records(include_removed=True)[0]
    assert record.removed_at
    assert record.values["price"] == 11
    assert [each["kind"] for each in events(home)[-2:]] == ["changed", "removed"]


def test_a_pruned_run_of_a_rekeyed_source_with_no_config_can_be_undone(shop, home):
    before = shop.values()
    run_id = a_bad_day(shop)
    shop.configure(key=["sku"])
    shop.crawl()
    (home.path / "configs" / "shop.json").unlink()
    with open_store(home.workspace) as store:
        assert store.runs.prune(clock.now() + timedelta(days=1)) == 2
    home.cli("undo", run_id[:8])
    assert shop.values() == before
    assert {each["key"] for each in events(home)[-4:]} == {"S1", "S2", "S3", "S11"}


def test_a_run_that_changed_nothing_says_so(shop, home):
    assert "It changed no record." in home.cli("undo", shop.crawl().run_id).stdout


def test_an_id_that_names_no_single_run_is_refused(store, home):
    store.runs.save(making.run(run_id="ab1"))
    assert "No run's id" in home.cli("undo", "", code=2).stderr
    store.runs.save(making.run(run_id="ab2"))
    assert "Several" in home.cli("undo", "ab", code=2).stderr
    assert "No run's id" in home.cli("undo", "c", code=2).stderr


def test_a_busy_source_and_a_running_run_are_refused_but_a_crashed_run_is_not(shop, home):
    run_id = reprice(shop, 1, 12)
    with open_store(home.workspace) as store, store.locks.acquire("shop", "the test"):
        assert "in use by the test" in home.cli("undo", run_id, code=1).stderr
        store.runs.save(making.run(run_id=run_id, status="running"))
        assert "still running" in home.cli("undo", run_id, "--dry-run", code=1).stderr
    assert prices(shop)[1] == 12
    home.cli("undo", run_id)
    assert prices(shop)[1] == 11


def _add_and_reprice(store, count):
    making.add(store, {f"k{n}": {"price": n} for n in range(count)})
    history = History("bad", frozenset())
    records = store.records.scan("shop")
    now = clock.now()
    store.records.write([history.revise(r, r._replace(values={"price": -1}), now) for r in records])


def test_a_killed_undo_leaves_no_trace(store, home):
    _add_and_reprice(store, 450)
    history = events(home)
    script = (
        "import os, sys\n"
        "from bylgja.cli.main import main\n"
        "from bylgja.store.runs import Runs\n"
        "Runs.save = lambda *_: os.kill(os.getpid(), 9)\n"
        "main()"
    )
    command = [sys.executable, "-c", script, "--home", home.path, "undo", "bad"]
    assert run_process(command, env=home.env, check=False).returncode == -9
    assert (events(home), home.json("runs")) == (history, [])
    assert {each["price"] for each in home.records()} == {-1}


@making.on_sqlite
def test_memory_does_not_grow_with_the_run(store, home):
    _add_and_reprice(store, 6000)
    undo(home.workspace, "run", dry_run=True)  # for the imports
    tracemalloc.start()
    report = undo(home.workspace, "bad")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (report.records_restored, len(report.reversed)) == (6000, 20)
    assert peak < 2_500_000


_STATES = st.dictionaries(
    st.sampled_from("xyz"), st.fixed_dictionaries({"a": st.integers(0, 2), "b": st.booleans()})
)


@making.on_sqlite
@settings(max_examples=30, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(_STATES, min_size=1, max_size=5))
def test_undoing_any_runs_in_reverse_passes_through_each_earlier_state(store, home, states):
    source = making.run().run_id

    def live():
        return {record.key: record.values for record in store.records.scan(source)}

    for number, state in enumerate(states):
        store.runs.save(making.run(source, run_id=f"{source}-{number}"))
        history, now = History(f"{source}-{number}", frozenset()), clock.now()
        writes: list[Write] = [
            history.remove(each, now)
            for each in store.records.scan(source)
            if each.key not in state
        ]
        for key, values in state.items():
            new = making.record(key, values, source)
            writes.append(history.revise(store.records.find(source, key), new, now))
        store.records.write(writes)
    for number in reversed(range(len(states))):
        undo(home.workspace, f"{source}-{number}")
        assert live() == (states[number - 1] if number else {})


def test_a_teaser_price_that_was_let_in_is_held_after_the_undo(shop, home):
    before, plain = shop.values(), shop.detail
    teaser = '<aside><a href="/p/{0}">See also <i class="price">{0}.5</i></a></aside>'
    shop.detail = lambda number: teaser.format(number + 10) + plain(number)
    home.cli("undo", shop.crawl(accept=True).run_id)
    assert shop.crawl(mode="incremental").cause == "wrong_values"
    assert shop.values() == before


@pytest.mark.usefixtures("runs_in_process")
def test_a_library_record_is_due_after_an_undo(site, home):
    home.config("shop", {"routes": ["*"], "fields": {"title": {"selector": "h1"}}})
    home.cli("urls", "add", site.url("/lamp"))

    def crawl(title):
        site["/lamp"] = f"<h1>{title}</h1>"
        return home.json("crawl", "--library", "--incremental")[0]

    crawl("Brass lamp")
    site["/lamp"] = "<h1>Brass lamp, large</h1>"
    home.cli("undo", home.json("crawl", "--library")[0]["run_id"])
    assert [crawl("Brass lamp")["records_skipped"] for _ in range(2)] == [0, 1]


def test_the_store_knows_which_runs_stand_undone_until_the_source_is_deleted(shop, home):
    first, second = reprice(shop, 1, 12.5), reprice(shop, 2, 13.5)
    kept = undo(home.workspace, first).run.run_id
    taken_back = undo(home.workspace, second).run.run_id
    undo(home.workspace, taken_back)
    with open_store(home.workspace) as store:
        assert store.runs.undone_ids("shop") == {first, taken_back}
        assert store.claims.note(f"undo:{kept}") == first
        store.rows.delete("shop")
        assert store.claims.note(f"undo:{kept}") is None
