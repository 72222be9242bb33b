"""`new` on pages that are marked up as forums, blogs and shops commonly are."""

import json

import pytest

from bylgja.authoring.new.command import propose
from bylgja.model.errors import BylgjaError, UsageError
from tests.authoring.making import new
from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("unpaced")

TEXT = "Some words about it that go on for a line or two, as the summary of an item does."
MENU = "".join(f'<li><a href="/c/{n}">Department number {n}</a></li>' for n in range(40))
RECENT = "".join(
    f'<div class="e"><img src="/{n}.jpg">'
    f'<h4><a href="/p/{n}">A piece that is much read {n}</a></h4>'
    f"{TEXT}</div>"
    for n in range(100, 112)
)
LOGIN = '<form method="post"><input name="user"><input type="password" name="pw"></form>'


def card(n, names="card"):
    return (
        f'<div class="{names}"><h2><a href="/p/{n}">The item called {n}</a></h2><p>{TEXT}</p></div>'
    )


def cards(numbers):
    return "".join(map(card, numbers))


def topic(n, names="row"):
    pages = "".join(f'<a href="/p/{n}?page={p}">{p}</a> ' for p in range(2, 6) if n % 3 == 0)
    return (
        f'<tr class="{names}"><td><a href="/p/{n}">A question about thing {n}</a> {pages}</td>'
        f'<td><a href="/member.php?u={n}">user{n}</a></td><td>{n}</td>'
        f'<td>1 May 2026 <a href="/p/{n}?post={n}#last"><img src="/go.gif"></a></td></tr>'
    )


def serve(site, body, pager=lambda page: "", second="/list?page=2"):
    """Serve two pages of six items. `body` gives the markup for some of their numbers."""
    for n in (*range(13), *range(100, 112)):
        site[f"/p/{n}"] = f"<ul>{MENU}</ul><h1>The item called {n}</h1><p>{TEXT}</p>"
    site["/list"] = body(range(6)) + pager(1)
    site[second] = body(range(6, 12)) + pager(2)


def crawled(home, site, *examples):
    made = new(home.workspace, "made", site.url("/list"), examples)
    assert crawl_here(home, "made").status == "success"
    assert ":not([href" not in made.text
    return made, sorted(int(each.url.rpartition("/")[2]) for each in stored(home, "made"))


def next_link(page):
    return '<a href="/list?page=2">Next</a>' if page == 1 else ""


@pytest.mark.parametrize(
    "body",
    [
        lambda ns: f"<ul>{MENU}</ul><div>{cards(ns)}</div>",
        lambda ns: f"<div id=a>{RECENT}</div><div id=b>{cards(ns)}</div>",
        lambda ns: f"<div class='wrap sidebar-left'><div>{cards(ns)}</div></div><ul>{MENU}</ul>",
        lambda ns: "<div>" + "".join(card(n, f"row{n % 2}") for n in ns) + "</div>",
        lambda ns: f"<div class=lead>{card(ns[0], 'big')}</div><section>{cards(ns[1:])}</section>",
        lambda ns: f"<div>{card(ns[0], 'post sticky')}{cards(ns[1:])}</div>",
        lambda ns: (
            f"<div><div class=featured><a href='/p/{ns[0]}'>The one that is featured</a></div>"
            f"<div>{cards(ns[1:])}</div></div><div class=sidebar>{RECENT}</div>"
        ),
        lambda ns: f"{LOGIN}<table>{topic(ns[0], 'sticky')}{''.join(map(topic, ns[1:]))}</table>",
        lambda ns: "".join(
            f"<div class=g><a href='/cart?add={n}'>Add this to the basket</a>"
            f"<a href='/p/{n}'><img src=/{n}.jpg></a><b>$1{n}.00</b></div>"
            for n in ns
        ),
        lambda ns: (
            f"<ul>{MENU}</ul><table>"
            + "".join(
                f"{'<tr>' * (n % 3 == 0)}<td><a href='/p/{n}'>Lamp {n}</a><br>$1{n}.00" for n in ns
            )
            + "</table>"
        ),
        lambda ns: "".join(
            f"<p><a href='/people/{n}'>Ann {n}</a> <a href='/p/{n}'>A question about thing {n}</a> "
            f"<a href='/people/{n + 50}'>Bob</a> <a href='/x'>Report</a> 1 May 2026</p>"
            for n in ns
        ).replace("<a href='/x'>Report</a>", ""),
        lambda ns: (
            f"<div>{cards(ns)}</div>"
            if 0 in ns
            else "<ol>"
            + "".join(f"<li><a class=old href='/p/{n}'>The item called {n}</a> {TEXT}" for n in ns)
            + "</ol><div class=pager><a href='/list'>1</a> <a href='/list?page=3'>3</a></div>"
        ),
    ],
    ids=[
        "menu",
        "sidebar",
        "wrapper",
        "stripes",
        "lead",
        "pinned",
        "featured",
        "forum",
        "images",
        "grid",
        "lines",
        "archive",
    ],
)
def test_the_main_list_wins_and_keeps_all_its_items(home, site, body):
    serve(site, body, next_link)
    made, found = crawled(home, site)
    assert found == list(range(12))
    assert [each for each in made.doubts if each.part != "fields.title"] == []


@pytest.mark.parametrize(
    ("link", "second"),
    [
        ('<a href="{}"><i class="fa fa-angle-right"></i></a>', "/list?after=x"),
        ('<a href="{}"><img src="/img/arrow_right.gif"></a>', "/list?after=x"),
        ('<a href="{}"><svg><use href="#chevron-right"></use></svg></a>', "/list?after=x"),
        ('<a href="{}"><svg><path d="M1 2"></path></svg></a>', "/list?page=2"),
        ('<a href="{}"><img src="/b.gif" alt="Següent"></a>', "/list?after=x"),
        ('<a href="{}">Következő oldal</a>', "/list?after=x"),
        ('<a href="{}">« Previous entries</a>', "/list/page/2"),
        ('<b>1</b> <a href="{}">[2]</a>', "/list?from=6"),
        ('<b>1</b> <a href="{}">2</a>', "/list?after=x"),
    ],
)
def test_the_next_page_is_found_by_an_icon_a_word_or_a_number(home, site, link, second):
    def pager(page):
        return f"<div class=turn>{link.format(second) if page == 1 else '<b>2</b>'}</div>"

    serve(site, lambda ns: f"<div>{cards(ns)}</div>", pager, second)
    assert crawled(home, site)[1] == list(range(12))


def test_an_item_with_an_odd_name_or_address_is_kept(home, site):
    serve(site, lambda ns: f"<div>{cards(ns)}</div>")
    site["/list"] = site.pages["/list"].replace("The item called 1", "Next").replace("/p/2", "/2")
    site["/2"] = site.pages["/p/2"]
    assert crawled(home, site)[1] == list(range(6))


def test_a_class_that_names_the_column_beats_one_that_names_its_type(home, site):
    rows = (
        f'<tr><td class="col-name type-str">N{n}<td class="col-age type-int">4{n}' for n in range(5)
    )
    site["/list"] = f"<table>{''.join(rows)}</table>"
    made = propose(home.workspace, "made", site.url("/list"), ["who=N1"])
    assert json.loads(made.text)["fields"] == {"who": {"selector": ".col-name"}}


def test_an_example_binds_to_its_own_item_and_not_to_a_menu_or_a_teaser(home, site):
    site["/list"] = f"<ul class=top>{MENU}</ul><div>{cards(range(6))}</div>"
    for n in range(6):
        other = (n + 1) % 6
        site[f"/p/{n}"] = (
            f"<ul class=department>{MENU}</ul><h1>The item called {n}</h1>"
            f"<p><i>Department number {n}</i></p><p><u>{20 + n}</u></p>"
            f"<a href='/p/{other}'><b class=weight>{20 + other}</b></a>"
        )
    new(home.workspace, "made", site.url("/list"), ["department=Department number 2", "weight=22"])
    crawl_here(home, "made")
    assert sorted(tuple(each.values.values()) for each in stored(home, "made")) == [
        (f"Department number {n}", 20 + n) for n in range(6)
    ]


@pytest.mark.parametrize(
    ("extra", "part", "words"),
    [
        ("<p>240 results</p>", "paging", "240"),
        ('<a rel="next" href="/gone">Next</a>', "paging", "/gone"),
        ("<button>Load more</button>", "paging", "Load more"),
        ("<p>Showing 1-9 of 9</p>", "items", "shows 9"),
        (
            '<script type="application/ld+json">{"@type": "ItemList", "itemListElement": '
            '[{"url": "/p/0"}, {"url": "/p/77"}]}</script>',
            "items",
            "/p/77",
        ),
    ],
)
def test_evidence_against_the_config_is_a_doubt(home, site, extra, part, words):
    serve(site, lambda ns: f"<div>{cards(ns)}</div>{extra}")
    doubts = propose(home.workspace, "made", site.url("/list")).doubts
    assert [each for each in doubts if each.part == part and words in each.reason]
    assert list((home.path / "configs").iterdir()) == []


def test_a_login_page_that_first_asks_for_the_name_is_refused(home, site):
    site["/list"] = f"<h1>Sign in</h1><form><input type=email></form><ul>{MENU}</ul>"
    with pytest.raises(BylgjaError, match="login page"):
        propose(home.workspace, "made", site.url("/list"))


@pytest.mark.parametrize("is_redirected", [True, False])
def test_a_login_page_is_refused(home, site, is_redirected):
    serve(site, cards)
    help_links = "".join(f'<li><a href="/p/{n}">Help {n}</a></li>' for n in range(4))
    site["/list"] = site["/users/sign_in"] = f"<h1>Welcome</h1>{LOGIN}<ul>{help_links}</ul>"
    if is_redirected:
        site["/list"] = Reply(status=302, headers={"Location": "/users/sign_in"})
    with pytest.raises(BylgjaError, match="login page"):
        new(home.workspace, "made", site.url("/list"))


@pytest.fixture
def product(site):
    serve(site, cards)
    site["/lamp"] = (
        "<h1>Desk Lamp</h1><p class=price><del>$30.00</del> $24.50</p><p>SKU: DL-417</p>"
        f"<button>Add to cart</button><h2>More</h2><div class=related>{cards(range(6))}</div>"
    )
    return site.url("/lamp")


def test_a_products_own_url_gives_a_scheduled_and_watched_config_for_it(home, product):
    result = home.json("new", "made", product, "--schedule", "daily", "--watch", "price")
    assert result["config"]["schedule"] == {"frequency": "daily", "enabled": True}
    assert result["config"]["watch"] == [{"on": "changed", "field": "price"}]
    assert result["doubts"] == []
    crawl_here(home, "made")
    [record] = stored(home, "made")
    values = [record.values[name] for name in ("price", "sku", "availability")]
    assert values == [24.5, "DL-417", "InStock"]


def test_the_user_can_overrule_the_kind_of_page(home, site, product):
    assert "listing" in json.loads(propose(home.workspace, "a", product, kind="listing").text)
    as_page = propose(home.workspace, "a", site.url("/list"), kind="page")
    assert "listing" not in json.loads(as_page.text)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"schedule": "dayly"}, "Did you mean 'daily'"),
        ({"schedule": "61 * * * *"}, "--schedule: .*61"),
        ({"watch": ["prize"]}, "Did you mean 'price'"),
    ],
)
def test_a_bad_schedule_or_watched_field_is_refused(home, product, options, words):
    with pytest.raises(UsageError, match=words):
        new(home.workspace, "made", product, **options)
    assert list((home.path / "configs").iterdir()) == []
