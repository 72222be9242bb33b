import pytest

from bylgja.alerts.raising import after_runs
from bylgja.crawl.sources import checked_draft
from tests.health.support import CONFIG
from tests.support.shop import Shop, product

ADDED = {"on": "added"}


@pytest.fixture
def shop(station, site, home):
    shop = Shop(site, home, count=6, per_page=50)

    def watch(*rules, **keys):
        shop.configure(watch=list(rules), **keys)
        station.date(home.path / "configs" / "shop.json")

    def digests(**order):
        """The digests of one more run."""
        known = len(station.alerts())
        after_runs(home.workspace, [shop.crawl(**order)])
        return [a.message for a in station.alerts()[known:] if a.message.kind == "watch"]

    shop.watch, shop.digests = watch, digests
    return shop


def test_a_run_makes_one_digest_of_what_its_rules_match(each_store, shop):
    shop.watch(
        {"on": "added", "where": "price>100"},
        {"on": "changed", "field": "price", "by_percent": -10},
        {"on": "removed", "where": ["colour=red", "price<16"]},
    )
    assert shop.digests() == []
    shop.items |= {7: product(7), 200: product(200)}
    shop.items[1]["price"], shop.items[2]["price"], shop.items[3]["price"] = 9.9, 11, 99
    del shop.items[5], shop.items[6]
    [digest] = shop.digests()
    assert digest.title == "bylgja: shop: 1 changed, 1 added, 1 removed"
    assert "changed: Lamp 1\n  price: 11 → 9.9 (-10.0%)\n  http://" in digest.body
    assert "added: Lamp 200\n  price: 210\n" in digest.body
    assert "removed: Lamp 5" in digest.body
    assert shop.digests() == []


def test_an_addition_is_reported_however_many_runs_came_before_its_digest(shop, monkeypatch):
    monkeypatch.setattr("bylgja.alerts.watch._RUNS_SEARCHED", 2)
    shop.watch(ADDED)
    assert shop.digests() == []
    shop.items[7] = product(7)
    shop.crawl()
    [digest] = shop.digests()
    assert "added: Lamp 7" in digest.body


def test_filling_a_source_after_a_try_is_still_its_first_run(shop):
    shop.watch(ADDED)
    assert shop.digests(max_items=2) == shop.digests() == []


def test_a_record_that_a_shallow_run_added_is_judged_once_its_page_is_read(each_store, shop):
    shop.watch({"on": "added", "where": "price>100"}, {"on": "changed"})
    shop.items[150] = product(150)
    assert shop.digests(mode="shallow") == shop.digests() == []
    shop.items |= {7: product(7), 200: product(200)}
    assert shop.digests(mode="shallow") == []
    assert [digest.title for digest in shop.digests()] == ["bylgja: shop: 1 added"]


def test_a_record_that_a_shallow_run_added_is_told_of_once(shop):
    shop.watch(ADDED)
    shop.digests()
    shop.items[7] = product(7)
    assert (len(shop.digests(mode="shallow")), len(shop.digests())) == (1, 0)


def test_a_new_rule_does_not_tell_of_the_past(shop, station):
    shop.digests()
    shop.items[7] = product(7)
    shop.digests()
    shop.watch(ADDED)
    station.watchdog()
    shop.items[8] = product(8)
    shop.digests()
    assert [alert.message.body.split("\n")[0] for alert in station.alerts()] == ["added: Lamp 8"]


def test_runs_that_were_killed_before_their_digests_get_them_from_the_watchdog(shop, station):
    shop.watch(ADDED)
    shop.digests()
    for number in (7, 8):
        shop.items[number] = product(number)
        shop.crawl()
    station.watchdog()
    station.wait(hours=2)
    station.watchdog()
    assert [alert.message.title for alert in station.alerts()] == ["bylgja: shop: 1 added"] * 2


def test_a_long_digest_is_cut_and_holds_no_secret(shop, home):
    home.env["SHOP_TOKEN"] = "s3cr3t"
    shop.watch(ADDED, request={"headers": {"X-Token": "${SHOP_TOKEN}"}})
    shop.digests()
    shop.items |= {n: product(n) | {"title": "s3cr3t " * 99} for n in range(10, 35)}
    [digest] = shop.digests()
    assert digest.body.endswith("And 5 more. See: bylgja changes --source shop")
    assert digest.body.count("added: ${SHOP_TOKEN}") == 20
    assert "s3c" not in digest.body


@pytest.mark.parametrize(
    ("rule", "key", "words"),
    [
        ({"on": "added", "where": "prise>1"}, "where", "Did you mean 'price'?"),
        ({"on": "added", "where": "price"}, "where", "Cannot read the condition"),
        ({"on": "added", "field": "price"}, "field", "does nothing"),
        ({"on": "changed", "field": "prise"}, "field", "Did you mean 'price'?"),
        ({"on": "changed", "field": "views"}, "field", "volatile"),
        ({"on": "changed", "by_percent": 5}, "by_percent", 'needs "field"'),
        ({"on": "changed", "field": "price", "by_percent": 0}, "by_percent", "is 0"),
        ({"on": "changed", "field": "day", "by_percent": 5}, "by_percent", "not one number"),
        ({"on": "removed"}, "on", "track_removals"),
    ],
)
def test_a_rule_that_could_never_match_is_refused(home, rule, key, words):
    more = {"views": {"selector": "i", "volatile": True}, "day": {"selector": "b", "type": "date"}}
    keys = {"fields": CONFIG["fields"] | more, "track_removals": False, "watch": [ADDED, rule]}
    [problem] = checked_draft(home.workspace, home.config("shop", CONFIG | keys)).problems
    assert problem.where == f"watch[1].{key}"
    assert words in problem.message


def test_an_undo_sends_no_digest(station, home, shop):
    shop.watch(ADDED, {"on": "removed"}, {"on": "changed", "field": "price", "by_percent": 10})
    shop.digests()
    shop.items[1]["price"] = 9
    assert shop.digests() == []
    home.cli("undo", home.json("runs")[0]["run_id"])
    station.watchdog()
    shop.items[1]["price"] = 11
    assert shop.digests() == station.alerts() == []
