"""A watch rule's `message` and `lowest`."""

import json

import pytest

from bylgja.alerts.raising import after_runs
from bylgja.crawl.sources import checked_draft
from bylgja.data.undo import undo
from tests.health.support import CONFIG
from tests.support.shop import crawl_here
from tests.support.site import Reply

LOWEST = {"on": "changed", "field": "price", "lowest": True, "message": "{new}"}


@pytest.fixture
def lamp(station, site, home):
    class Lamp:
        def watch(self, *rules):
            config = {
                "sources": [{"url": site.url("/api")}],
                "listing": {"items_path": "items", "follow_links": False},
                "key": "id",
                "health": {"check_values": False, "max_loss": 1},
                "watch": list(rules),
            }
            names = ("id", "title", "price", "variants")
            config["listing"]["fields"] = {n: {"path": n, "optional": n != "id"} for n in names}
            station.date(home.config("shop", config))

        def show(self, **values):
            """Crawl the lamp with these values, and return the lines of the digest."""
            body = json.dumps({"items": [{"id": "a", "title": "Lamp"} | values]})
            site.fallback = lambda _: Reply(body, headers={"Content-Type": "application/json"})
            known, self.run = len(station.alerts()), crawl_here(home, "shop")
            assert self.run.status == "success", self.run.detail
            after_runs(home.workspace, [self.run])
            new = [a.message for a in station.alerts()[known:] if a.message.kind == "watch"]
            return [line for message in new for line in message.body.split("\n")]

        def prices(self, *prices):
            return [line for price in prices for line in self.show(price=price)]

    return Lamp()


@pytest.mark.parametrize(
    ("more", "prices", "told"),
    [
        ({}, [100, 120, 110, 100, 99, 130, 99, 98], ["99", "98"]),
        ({}, ["$1,200.00", "$950.00", "ask us", "$960.00", None, "$90.00"], ["$950.00", "$90.00"]),
        ({}, [None, 100, 90], ["90"]),
        ({"by_percent": -10}, [100, 95, 200, 150, 90], ["90"]),
        ({"where": "price<80"}, [100, 90, 70, 75], ["70"]),
    ],
)
def test_lowest_fires_only_below_every_earlier_value(lamp, more, prices, told):
    lamp.watch(LOWEST | more)
    assert lamp.prices(*prices) == told


def test_lowest_knows_the_history_from_before_the_rule(each_store, lamp):
    lamp.watch()
    lamp.prices(50, 100)
    lamp.watch({"on": "changed", "field": "price", "lowest": True})
    assert lamp.prices(60, 30)[1] == "  price: 60 → 30 (-50.0%), the lowest so far"


@pytest.mark.parametrize("later", [[], [100]])
def test_a_value_that_was_undone_is_not_a_low(each_store, lamp, home, later):
    lamp.watch(LOWEST)
    lamp.prices(95, 100, 10)
    wrong = lamp.run
    lamp.prices(*later)
    undo(home.workspace, wrong.run_id)
    assert lamp.prices(96, 90) == ["90"]


def test_a_value_counts_again_when_its_undo_is_undone(lamp, home):
    lamp.watch(LOWEST)
    lamp.prices(100, 10)
    undo(home.workspace, undo(home.workspace, lamp.run.run_id).run.run_id)
    assert lamp.prices(100, 90, 9) == ["9"]


def test_each_variant_has_its_own_low_and_its_own_line(lamp):
    def show(**prices):
        return lamp.show(variants=[{"size": s, "price": p} for s, p in prices.items()])

    message = "{field} {old} → {new} ({percent}) of {variants.size}"
    lamp.watch(LOWEST | {"field": "variants.price", "message": message})
    assert show(S=10, M=50, L=40) == show(S=20, M=50) == show(S=20, M=50, L=90) == []
    assert show(M=25, S=15, L=45) == ["variants[M].price 50 → 25 (-50.0%) of M, S, L"]


def test_site_text_in_a_message_is_one_line_and_fills_nothing(lamp, site):
    lamp.watch(
        {"on": "changed", "field": "price", "message": "{{{title}}} ${new} {variants} {_url}"}
    )
    lamp.show(price=10, title="{old}\nNext: x")
    [line] = lamp.show(price=9, title="{old}\nNext: x")
    assert line.startswith("{{old}") and line.endswith(f"x}} $9 - {site.url('/api')}")


@pytest.mark.parametrize(
    ("rule", "key", "advice"),
    [
        (LOWEST | {"message": "{titel}"}, "message", "Did you mean 'title'"),
        (LOWEST | {"message": "{title.__class__}"}, "message", "holds no objects"),
        (LOWEST | {"message": "{price:.2f}"}, "message", "price:.2f"),
        (LOWEST | {"message": "{}"}, "message", "in {}"),
        (LOWEST | {"message": "{title"}, "message", "write {{"),
        (LOWEST | {"message": "a\nb"}, "message", "one line"),
        ({"on": "added", "message": "{old}"}, "message", 'needs "on": "changed"'),
        ({"on": "added", "lowest": True}, "lowest", "does nothing"),
        ({"on": "changed", "lowest": True}, "lowest", 'needs "field"'),
        (LOWEST | {"by_percent": 5}, "by_percent", "negative"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(home, rule, key, advice):
    file = home.config("shop", CONFIG | {"watch": [rule]})
    [problem] = checked_draft(home.workspace, file).problems
    assert problem.where == f"watch[0].{key}" and advice in problem.message
