import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.authoring.configtext import ConfigText
from bylgja.authoring.preview.command import preview
from bylgja.authoring.repair.command import repair
from bylgja.config.jsonedit import Edit, tidy_json
from bylgja.library.urls import add_urls
from bylgja.model.errors import BylgjaError
from tests.authoring.redesigns import play
from tests.support.home import Home
from tests.support.shop import BLOCK_PAGE, FIELDS, Shop, crawl_here


@pytest.fixture
def shop(site, home):
    shop = Shop(site, home, count=14, per_page=20)
    shop.crawl()
    site.visits.clear()
    return shop


def show(shop, **parts):
    """Give each detail page other markup for some of its fields."""
    plain = shop.detail

    def detail(number):
        page, item = plain(number), shop.items[number]
        for name, markup in parts.items():
            page = page.replace(f'<p class="{name}">{item[name]}</p>', markup(item[name], number))
        return page

    shop.detail = detail


def outcome(home, **options):
    result = repair(home.workspace, "shop", **options)
    return {m.where: m.new for m in result.proposals}, {d.where: d.reason for d in result.doubts}


def test_seeded_redesigns_are_repaired_and_none_wrongly(make_site, tmp_path):
    scores = [play(seed, make_site(), Home(tmp_path / str(seed))) for seed in (0, 1, 3)]
    assert [score.wrong for score in scores] == [set()] * len(scores)
    assert sum(len(s.restored) for s in scores) >= 0.9 * sum(len(s.broken) for s in scores) > 0


def test_a_healthy_source_costs_a_few_requests_and_needs_nothing(shop, site, home):
    assert outcome(home, apply=True) == ({}, {})
    assert len(site.visits) == 6
    assert [file.name for file in (home.path / "configs").iterdir()] == ["shop.json"]


@pytest.mark.parametrize("old", ["<del>{}</del>", "<i>{}</i>", '<p class="price-was">{}</p>'])
def test_a_sale_on_everything_is_no_reason_to_read_the_old_price(shop, home, old):
    show(shop, price=lambda v, _: old.format(v) + f'<p class="price">{v - 2}</p>')
    assert outcome(home) == ({}, {})
    plain = shop.detail
    shop.detail = lambda number: plain(number).replace('"price"', '"x"')
    proposals, doubts = outcome(home)
    assert proposals == {} and "former values" in doubts["fields.price"]


@pytest.mark.parametrize(
    ("markup", "off"),
    [
        (lambda v, _: f'<del class="price">{v + 9}</del> <b class="price">{v}</b>', 0),
        (lambda v, _: f'<del class="price">{v}</del> <b class="now">{v - 2}</b>', 2),
    ],
)
def test_prices_that_the_guard_held_as_struck_out_are_read_again(shop, home, markup, off):
    show(shop, price=markup)
    assert shop.crawl().cause == "wrong_values"
    assert bool(repair(home.workspace, "shop", apply=True).notes) == bool(off)
    assert shop.crawl().status == "success"
    assert shop.values() == {n: v | {"price": v["price"] - off} for n, v in shop.items.items()}


def test_values_that_really_changed_are_allowed_for(shop, home):
    shop.classes["price"] = "now"
    for number in (2, 5, 9):
        shop.items[number]["price"] += 100
    [proposal] = repair(home.workspace, "shop").proposals
    assert proposal.new == {"selector": ".now"} and 0.7 < proposal.reproduced / proposal.sampled < 1


@pytest.mark.parametrize(
    ("name", "markup", "reason"),
    [
        (
            "sku",
            lambda v, n: f"<p class=a>{v if n % 5 else n}<p class=b>{v if n % 6 else -n}",
            "tie",
        ),
        ("sku", lambda v, _: "", "nowhere"),
        ("sku", lambda v, n: f'<p class="x">{v if n % 4 == 0 else "other"}</p>', "weak"),
        ("sku", lambda v, _: f'<div class="related"><p>{v}</p></div>', "other items"),
        ("colour", lambda v, _: '<p class="theme">red</p>', "too much alike"),
    ],
)
def test_without_proof_nothing_is_proposed_or_written(shop, home, name, markup, reason):
    before = (home.path / "configs/shop.json").read_bytes()
    show(shop, **{name: markup})
    proposals, doubts = outcome(home, apply=True)
    assert proposals == {} and reason in doubts[f"fields.{name}"]
    assert (home.path / "configs/shop.json").read_bytes() == before


@pytest.mark.parametrize(
    ("name", "markup", "new"),
    [
        ("colour", lambda v, _: f'<p class="item-colour">{v}</p>', {"selector": ".item-colour"}),
        (
            "sku",
            lambda v, _: f'<p class="left-a">{v}<p class="right-b">{v}',
            {"selector": ".left-a"},
        ),
        (
            "price",
            lambda v, _: f'<p data-cost="{v}.00"></p>',
            {"selector": "[data-cost]", "retrieve": "attr", "attr": "data-cost"},
        ),
        (
            "price",
            lambda v, _: f'<p class="price old">{v + 5}</p><p class="price">{v}</p>',
            {"selector": ".price:not(.old)"},
        ),
        (
            "sku",
            lambda v, n: f'<p class="{"sku" if n % 2 else "code"}">{v}</p>',
            {"selector": [".sku", ".code"]},
        ),
    ],
)
def test_a_field_is_repaired(shop, home, name, markup, new):
    show(shop, **{name: markup})
    assert outcome(home, apply=True) == ({f"fields.{name}": new}, {})
    assert (shop.crawl().status, shop.values()) == ("success", shop.items)


def test_staged_and_temporary_fields_are_repaired(shop, home):
    fields = {
        "title": FIELDS["title"],
        "cents": {"selector": ".price", "type": "integer", "stage": "return value * 100"},
        "_code": {"selector": ".sku"},
        "code": {"expression": "_code.lower()"},
    }
    shop.configure(fields=fields)
    shop.crawl()
    shop.classes |= {"price": "a", "sku": "b"}
    wanted = {"fields.cents": {"selector": ".a"}, "fields._code": {"selector": ".b"}}
    assert outcome(home) == (wanted, {})


def test_a_reworded_label_is_mapped_anew(shop, home):
    rows = {"selector": "tr", "key_selector": "th", "value_selector": "td"}
    batch = {**rows, "mapping": {"SKU": "sku", "Cost": "cost"}}
    shop.configure(fields={"title": FIELDS["title"]}, batch_fields=batch)
    label = "SKU"
    show(shop, sku=lambda v, n: f"<table><tr><th>{label}<td>{v}<tr><th>Cost<td>{n}</table>")
    shop.crawl()
    label = "Article no."
    assert outcome(home) == ({"batch_fields.mapping.SKU": {"Article no.": "sku"}}, {})


def test_all_twenty_rows_are_found_under_a_new_class(site, home):
    def table(name):
        rows = "".join(f"<tr class={name}><td class=k>K{n}<td class=v>{n}" for n in range(20))
        site["/"] = f"<table><tr><td class=k>Key<td class=v>Value{rows}</table>"

    fields = {"k": {"selector": ".k"}, "v": {"selector": ".v"}}
    config = {"sources": [{"url": site.url("/")}], "listing": {"item_selector": ".row"}}
    home.config("shop", {**config, "fields": fields, "key": ["k"]})
    table("row")
    crawl_here(home, "shop")
    table("line")
    [proposal] = home.json("repair", "--source", "shop")["proposals"]
    assert (proposal["new"], proposal["reproduced"]) == ({"item_selector": ".line"}, 20)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_applying_changes_only_the_selector_and_keeps_a_copy(shop, site, home, encoding):
    file = home.path / "configs/shop.json"
    home.env["SHOP"] = site.base
    text = json.dumps(json.loads(file.read_text()), indent="\t").replace(site.base, "${SHOP}")
    text = text.replace("\n", "\r\n")
    file.write_bytes(text.encode(encoding))
    shop.classes["sku"] = "code"
    assert repair(home.workspace, "shop").backup is None
    assert repair(home.workspace, "shop", apply=True).backup.read_bytes() == text.encode(encoding)
    assert file.read_bytes() == text.replace('".sku"', '".code"').encode(encoding)


@pytest.mark.usefixtures("runs_in_process")
def test_a_config_with_only_routes_is_previewed_and_repaired(site, home):
    shop = Shop(site, home)
    home.config("shop", {"routes": ["*"], "fields": FIELDS})
    urls = [site.url(f"/p/{number}") for number in shop.items]
    add_urls(home.workspace, urls[1:])
    assert "allowed_domains" in preview(home.workspace, "shop", urls[0]).records[0].problem
    assert preview(home.workspace, "shop", urls[1]).is_working
    home.cli("crawl", "--library")
    shop.classes["sku"] = "code"
    assert outcome(home) == ({"fields.sku": {"selector": ".code"}}, {})


def test_what_cannot_be_repaired_says_what_to_do(site, home):
    shop = Shop(site, home)
    with pytest.raises(BylgjaError, match=r"no stored records.*bylgja preview --source shop"):
        outcome(home)
    shop.crawl()
    shop.detail = lambda _: '<div id="root"></div><script src="/app.js"></script>'
    assert '"render_mode": "playwright"' in outcome(home)[1]["fields.price"]
    shop.detail = lambda _: BLOCK_PAGE
    with pytest.raises(BylgjaError, match="block page"):
        outcome(home)


KEYS = st.sampled_from(["a", "b", "c", 'é"{'])
VALUES = st.one_of(st.text(max_size=4), st.lists(st.integers(), max_size=2))


@given(
    st.dictionaries(KEYS, VALUES, min_size=1),
    st.dictionaries(KEYS, st.none() | VALUES),
    st.sampled_from([json.dumps, tidy_json, lambda value: json.dumps(value, indent=3)]),
)
def test_an_edit_to_the_text_is_that_edit_to_the_value(old, changes, spell):
    config = ConfigText(None, spell({"x": [1, old], "y": "}"})).edited([Edit(("x", 1), changes)])
    new = {key: value for key, value in (old | changes).items() if value is not None}
    assert json.loads(config.text) == {"x": [1, new], "y": "}"}
