"""The guard, history and incremental runs, with nested fields and estimated dates."""

from datetime import timedelta

import pytest

from bylgja.model import clock
from tests.support.shop import BLOCK_PAGE, crawl_here, events, stored

INNER = {"size": {"selector": ".size"}, "price": {"selector": ".price", "type": "number"}}


def variant(size, price, css="price", sign="$", more=""):
    cost = f"<b class={css}>{sign}{price}</b>" if price is not None else ""
    return f"<li class=variant><i class=size>{size}</i> {cost}{more}</li>"


def variants(number, factor=1, add=0, **look):
    prices = {"S": 10.25 + 7 * number, "L": 14.75 + 7 * number}
    return "".join(variant(s, round(p * factor + add, 2), **look) for s, p in prices.items())


class Store:
    def __init__(self, site, home):
        self.site, self.home = site, home
        self.list()
        self.configure()

    def list(self, changed=()):
        links = (f"<a href=/p/{n}>Lamp {n}{'!' * (n in changed)}</a>" for n in range(10))
        self.site["/list"] = "".join(links)

    def configure(self, inner=INNER, title=True, **keys):
        fields = {"variants": {"selector": ".variant", "multiple": True, "fields": inner, **keys}}
        fields |= {"title": {"selector": "h1"}} if title else {}
        origins = [{"url": self.site.url("/list")}]
        self.home.config(
            "shop", {"sources": origins, "listing": {"link_selector": "a"}, "fields": fields}
        )

    def crawl(self, markup=variants, **options):
        for number in range(10):
            self.site[f"/p/{number}"] = f"<h1>Lamp {number}</h1><ul>{markup(number)}</ul>"
        return crawl_here(self.home, "shop", **options)

    def values(self):
        return {int(r.url[-1]): r.values["variants"] for r in stored(self.home, "shop")}


@pytest.fixture
def store(site, home):
    return Store(site, home)


@pytest.mark.parametrize(
    ("redesign", "field"),
    [
        (lambda n: variants(n, css="cost"), "variants.price"),
        (lambda n: variants(n, factor=100), "variants.price"),
        (lambda n: variants(n, factor=0), "variants.price"),
        (lambda n: variants(n, factor=0.9, sign="€"), "variants.price"),
        (lambda n: variants(n).replace("=variant", "=option"), "variants"),
    ],
)
def test_a_redesign_of_every_variant_is_held_until_it_is_accepted(store, redesign, field):
    store.crawl()
    before = store.values()
    run = store.crawl(redesign)
    assert (run.status, run.records_held) == ("failed", 10)
    assert field in run.detail
    assert store.values() == before
    assert store.crawl(redesign, accept=True).records_changed == 10
    assert store.crawl(redesign).status == "success"


@pytest.mark.parametrize(
    "change",
    [
        lambda n: variants(n, add=1.5),
        lambda n: variants(n, factor=0.5),
        lambda n: variants(n) + variant("XL", None),
        lambda n: variant("S", None) + variant("L", 14.75 + 7 * n),
        lambda n: variant("L", 14.75 + 7 * n) + variant("S", 10.25 + 7 * n),
        lambda n: variants(n, css="price" if n > 1 else "sold"),
        lambda n: variants(n) if n > 2 else "",
    ],
)
def test_an_honest_change_is_stored(store, change):
    store.crawl()
    run = store.crawl(change)
    assert (run.status, run.records_held) == ("success", 0)
    assert run.records_changed


def test_prices_are_guarded_where_few_records_have_variants_or_a_default_hides_the_loss(store):
    store.configure(INNER | {"price": INNER["price"] | {"default": 0}}, optional=True)
    store.crawl(lambda n: variants(n) * (n < 3))
    assert store.crawl(lambda n: variants(n, css="cost") * (n < 3)).records_held == 3


def test_an_incremental_run_checks_other_pages_before_it_judges_a_lost_price(store):
    store.crawl()
    store.list(changed=[1])
    run = store.crawl(lambda n: variants(n, css="cost" if n == 1 else "price"), mode="incremental")
    assert (run.records_changed, run.records_held) == (1, 0)
    store.list(changed=[1, 2])
    run = store.crawl(lambda n: variants(n, css="cost"), mode="incremental")
    assert (run.records_changed, run.cause) == (0, "layout_changed")


def test_a_record_whose_only_list_is_empty_is_stored_but_a_block_page_is_not(store):
    store.configure(title=False)
    assert store.crawl(lambda n: variants(n) * (n != 0)).records_added == 10
    assert store.crawl(lambda n: variants(n) * (n > 1)).status == "success"
    assert store.values()[0] == store.values()[1] == []
    store.site["/p/2"] = BLOCK_PAGE
    assert crawl_here(store.home, "shop").errors[0].kind == "blocked"
    assert len(store.values()[2]) == 2


def test_a_rule_inside_holds_the_record(store):
    store.configure(INNER | {"price": INNER["price"] | {"max": 75}})
    run = store.crawl()
    assert [(each.field, each.kind, each.count) for each in run.suspects] == [
        ("variants.price", "max", 1)
    ]
    assert 9 not in store.values()


def test_a_volatile_field_inside_is_stored_and_is_no_change(store):
    store.configure(INNER | {"left": {"selector": "u", "volatile": True}})
    store.crawl(lambda n: variants(n, more=f"<u>{n}</u>"))
    assert store.crawl(lambda n: variants(n, more="<u>many</u>")).records_changed == 0
    assert store.values()[3][0]["left"] == "many"
    assert store.crawl(lambda n: variants(n, add=1, more="<u>1</u>")).records_changed == 10


def test_an_edit_inside_makes_the_records_due(store):
    store.crawl()
    assert store.crawl(mode="incremental").records_skipped == 10
    store.configure(INNER | {"size": {"selector": ".size", "stage": "return value.lower()"}})
    assert store.crawl(mode="incremental").records_changed == 10


@pytest.fixture
def travel(monkeypatch):
    start = clock.parse_time("2027-03-10T12:00:00")
    return lambda days: monkeypatch.setattr(clock, "now", lambda: start + timedelta(days=days))


@pytest.mark.parametrize("kind", ["date", "datetime"])
@pytest.mark.parametrize(
    ("prefer", "texts", "changes"),
    [
        ("past", {0: "2 weeks ago", 3: "2 weeks ago", 8: "3 weeks ago", 30: "1 month ago"}, 0),
        ("past", {0: "5 hours ago", 1: "yesterday", 3.3: "3 days ago", 400: "a year ago"}, 0),
        ("past", {0: "30+ days ago", 20: "30+ days ago"}, 0),
        ("past", {0: "4 March", 370: "4 March"}, 0),
        ("future", {0: "12 March", 9: "12 March"}, 0),
        ("future", {0: "in 2 weeks", 10: "in 9 days"}, 0),
        ("past", {0: "2 weeks ago", 1: "2 days ago"}, 1),
        ("past", {0: "2 weeks ago", 0.01: "1 week ago"}, 1),
        ("past", {0: "3 days ago", 1: "2 months ago"}, 1),
        ("past", {0: "4 March", 1: "5 March"}, 1),
        ("future", {0: "in 3 days", 1: "in 6 days"}, 1),
    ],
)
def test_an_ageing_date_is_no_change_and_an_edit_is(
    site, home, travel, kind, prefer, texts, changes
):
    posted = {"selector": "time", "type": kind, "date_prefer": prefer}
    listing = {"item_selector": "li", "link_selector": "a", "fields": {"posted": posted}}
    config = {"sources": [{"url": site.url("/")}], "listing": listing}
    home.config("jobs", config | {"fields": {"title": {"selector": "h1"}}})
    site["/1"] = "<h1>Cook</h1>"
    runs = []
    for days, text in texts.items():
        travel(days)
        site["/"] = f"<li><a href=/1>Cook</a> <time>{text}</time>"
        runs.append(crawl_here(home, "jobs", mode="incremental", max_age_days=25))
    assert sum(run.records_changed for run in runs) == changes
    assert site.paths().count("/1") > 1 or not changes


def test_ageing_dates_in_a_list_and_in_a_record_with_no_key_are_no_change(site, home, travel):
    when = {"selector": "time", "type": "date", "date_prefer": "past"}
    notes = {"selector": "p", "multiple": True, "fields": {"by": {"selector": "b"}, "on": when}}
    config = {"sources": [{"url": site.url("/")}]}
    home.config("page", config | {"fields": {"notes": notes}})
    home.config("rows", config | {"listing": {"item_selector": "p"}, "fields": notes["fields"]})
    ann = "<p><b>Ann</b><time>2 weeks ago</time>"
    for days, markup in {0: ann, 2: ann, 4: f"<p><b>Bo</b><time>today</time>{ann}"}.items():
        travel(days)
        site["/"] = markup
        assert crawl_here(home, "page").status == crawl_here(home, "rows").status == "success"
    wanted = [{"by": "Bo", "on": "2027-03-14"}, {"by": "Ann", "on": "2027-02-24"}]
    assert stored(home, "page")[0].values == {"notes": wanted}
    assert [each.values for each in stored(home, "rows")] == wanted[::-1]
    assert sorted(each["kind"] for each in events(home)) == ["added"] * 3 + ["changed"]
