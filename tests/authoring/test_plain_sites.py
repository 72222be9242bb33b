"""Small sites with next to no classes, on which an item looks like all else."""

import pytest

from bylgja.authoring.repair.command import repair
from bylgja.model.errors import BylgjaError
from tests.authoring.making import new
from tests.support.shop import crawl_here, stored

pytestmark = pytest.mark.usefixtures("unpaced")

ITEMS = [
    {"title": "Blue Kettle", "price": 19.99, "maker": "Ann Lee", "stock": "In stock"},
    {"title": "Oak Stool", "price": 45.25, "maker": "Bo Kim", "stock": "In stock"},
    {"title": "Wool Rug", "price": 120.75, "maker": "Cy Fox", "stock": "Sold out"},
    {"title": "Tin Mug", "price": 4.25, "maker": "Di Roy", "stock": "In stock"},
    {"title": "Desk Fan", "price": 33.15, "maker": "Ed Orr", "stock": "In stock"},
]
LINK = '<li><a class="item" href="{href}">{title}</a></li>'
BARE_LINK = '<p><a href="{href}">{title}</a></p>'
DETAIL = "<h1>{title}</h1><p class=price>${price}</p><p class=by>{maker}</p><p class=s>{stock}</p>"
HOME = '<p><a href="/">Home</a></p><p><a href="/about">About</a></p>'
FIELDS = {
    "title": {"selector": "h1"},
    "price": {"selector": ".price", "type": "number"},
    "maker": {"selector": ".by"},
    "stock": {"selector": ".s"},
}


def serve(site, row=LINK, detail=DETAIL, around="<ul>{}</ul>", per_page=5, folder="/item/"):
    rows = [row.format(href=f"{folder}{n}", **item) for n, item in enumerate(ITEMS)]
    for page, start in enumerate(range(0, len(rows), per_page), 1):
        onward = f'<p><a href="/list{page + 1}">Next</a></p>' * (start + per_page < len(rows))
        site[f"/list{page}"] = around.format("".join(rows[start : start + per_page])) + onward
    for n, item in enumerate(ITEMS):
        site[f"{folder}{n}"] = detail.format(**item)


def assert_all_right(home, names):
    assert crawl_here(home, "plain").status == "success"
    found = [[record.values[name] for name in names] for record in stored(home, "plain")]
    assert sorted(found) == sorted([item[name] for name in names] for item in ITEMS)


def write(home, site, names):
    examples = [f"{name}={ITEMS[0][name]}" for name in names]
    return new(home.workspace, "plain", site.url("/list1"), examples)


@pytest.mark.parametrize(
    "design",
    [
        {"row": BARE_LINK, "around": "{}", "per_page": 3},
        {"row": BARE_LINK, "around": "{}", "per_page": 3, "folder": "/"},
        {"row": BARE_LINK, "around": HOME + "{}"},
        {"detail": "<h1>{title}</h1><p>{maker}<br>Kiel<br>${price}</p>"},
        {"detail": "<h1>{title}</h1>Maker: {maker}<br>Price: ${price}<br>{stock}"},
        {"detail": "<h1>{title}</h1><p><b>Price:</b> ${price}<br><b>By:</b> {maker}<br>{stock}"},
        {"row": "<li><b>{title}</b> by {maker}, ${price}</li>"},
        {
            "row": "<tr><td>{title}<td>{price}<td>{maker}",
            "around": "<table><tr><td>Name<td>Price<td>Maker{}</table>",
        },
    ],
)
def test_new_gets_every_record_right(home, site, design):
    serve(site, **design)
    write(home, site, ["title", "price", "maker"])
    assert_all_right(home, ["title", "price", "maker"])


def test_new_says_so_when_it_takes_the_page_for_one_record(home, site):
    serve(site, row="<h2>{title}</h2><p class=price>${price}</p>", around="{}")
    assert "one record" in write(home, site, ["title", "price"]).preview.notes[-1]
    with pytest.raises(BylgjaError, match="no list of two or more"):
        new(home.workspace, "other", site.url("/list1"), ["maker=Ann Lee"])


def test_a_small_page_with_a_script_is_not_taken_for_one_that_a_script_builds(home, site):
    serve(site, around='<script src="/count.js"></script><ul>{}</ul>')
    write(home, site, [])
    assert_all_right(home, ["title"])


def test_new_checks_the_rare_rows_that_have_a_part_more(home, site):
    notes = {37: ("<em>(Unix)</em>", ""), 41: ("", "<b>Old:</b> ")}
    rows = (
        "<tr><td><code>m{0}</code>{1}<td>{2}<em>Does {0}</em>".format(n, *notes.get(n, ("", "")))
        for n in range(100)
    )
    site["/list"] = f"<table>{''.join(rows)}</table>"
    new(home.workspace, "plain", site.url("/list"), ["name=m0", "about=Does 0"])
    crawl_here(home, "plain")
    found = {each.values["name"]: each.values["about"] for each in stored(home, "plain")}
    assert found == {f"m{n}": f"Does {n}" for n in range(100)}


def crawled(home, site, **config):
    config = {"listing": {"link_selector": "a.item"}, "fields": FIELDS} | config
    home.config("plain", {"sources": [{"url": site.url("/list1")}], **config})
    assert crawl_here(home, "plain").status == "success"


@pytest.mark.parametrize(
    "design",
    [{"row": BARE_LINK, "around": HOME + "{}"}, {"detail": DETAIL.replace("class=", "class=x")}],
)
def test_repair_restores_all_and_takes_in_nothing_else(home, site, design):
    serve(site)
    crawled(home, site)
    serve(site, **design)
    result = repair(home.workspace, "plain", apply=True)
    assert {(each.reproduced, each.sampled) for each in result.proposals} == {(5, 5)}
    assert_all_right(home, list(FIELDS))


def test_repair_keeps_the_text_beside_an_element_in_its_box(home, site):
    serve(site, row="<li class=row><h1>{title}</h1><p class=price>${price}</p></li>")
    fields = {name: FIELDS[name] for name in ("title", "price")}
    crawled(home, site, listing={"item_selector": ".row"}, fields=fields, key=["title"])
    serve(site, row="<li><strong>{title}</strong> ${price}</li>")
    repair(home.workspace, "plain", apply=True)
    assert_all_right(home, list(fields))


def test_repair_cuts_a_value_out_of_the_words_that_it_has_gained(home, site):
    serve(site)
    crawled(home, site)
    serve(site, detail=DETAIL.replace("class=by>", "class=who>Made by "))
    repair(home.workspace, "plain", apply=True)
    assert_all_right(home, list(FIELDS))


def test_repair_sees_an_old_price_that_only_the_second_listing_page_has(home, site):
    row = "<li><h1>{title}</h1><p class=price>${price}</p></li>"
    serve(site, row=row, per_page=3)
    origin = {"url": site.url("/list1"), "pagination": {"next_selector": "p a"}}
    fields = {name: FIELDS[name] for name in ("title", "price")}
    listing = {"item_selector": "li"}
    crawled(home, site, sources=[origin], listing=listing, fields=fields, key=["title"])
    serve(site, row=row.replace("=price", "=cost"), per_page=3)
    site["/list2"] = site.pages["/list2"].replace("</h1>", '</h1><p class="cost old">$99</p>', 1)
    repair(home.workspace, "plain", apply=True)
    assert_all_right(home, list(fields))
