"""`new` on JSON APIs, scripts' data, tables, files, feeds and other XML."""

import json
from urllib.parse import urlsplit

import pytest

from bylgja.authoring.new.command import propose
from bylgja.model.errors import BylgjaError
from tests.authoring.making import new
from tests.support.shop import crawl_here, stored
from tests.support.site import Reply

pytestmark = pytest.mark.usefixtures("unpaced")

ITEMS = [{"id": n, "name": f"Lamp {n}", "price": {"amount": 10.5 + n}} for n in range(25)]
RECORDS = [{"id": n, "name": f"Lamp {n}", "price": 10.5 + n} for n in range(25)]


def reply(body, content_type="application/json", **headers):
    text = body if isinstance(body, str) else json.dumps(body)
    return Reply(text, headers={"Content-Type": content_type, **headers})


def crawled(home, url, *examples):
    made = new(home.workspace, "made", url, examples)
    assert crawl_here(home, "made").status == "success"
    return made, [dict(each.values) for each in stored(home, "made")]


def by_id(records):
    return sorted(records, key=lambda each: each["id"])


def by_next(at, more):
    return reply({"results": ITEMS[at : at + 10], "links": {"next": more and f"?at={at + 10}"}})


def by_header(at, more):
    return reply(ITEMS[at : at + 10], **({"Link": f'<?at={at + 10}>; rel="next"'} if more else {}))


def by_cursor(at, more):
    edges = [{"node": each} for each in ITEMS[at : at + 10]]
    return reply({"data": {"edges": edges, "pageInfo": {"endCursor": more and f"c{at + 10}"}}})


def by_count(at, more):
    facets = [{"name": "colour", "count": n} for n in range(30)]
    return reply({"facets": facets, "items": ITEMS[at : at + 10], "total": 25})


@pytest.mark.parametrize(
    ("start", "later", "answer"),
    [
        ("/api", "/api?at={at}", by_next),
        ("/api", "/api?at={at}", by_header),
        ("/api", "/api?after=c{at}", by_cursor),
        ("/api", "/api?page={page}", by_count),
        ("/api?skip=0", "/api?skip={at}", by_count),
    ],
)
def test_a_json_api_is_read_to_its_end(home, site, start, later, answer):
    site[start] = site["/api?after="] = answer(0, True)
    for at in (0, 10, 20, 30):
        site[later.format(at=at, page=at // 10 + 1)] = answer(at, at < 20 or None)
    made, records = crawled(home, site.url(start))
    assert (by_id(records), made.doubts) == (RECORDS, ())


def test_an_api_that_refuses_an_empty_cursor_is_read_to_its_end(home, site):
    site["/api?n=10&after="] = Reply("invalid cursor", 400)
    for at in (0, 10, 20):
        site["/api?n=10" + f"&after=c{at}" * bool(at)] = by_cursor(at, at < 20 or None)
    assert by_id(crawled(home, site.url("/api?n=10"))[1]) == RECORDS


def test_an_api_whose_paging_is_unknown_gets_a_doubt(home, site):
    site["/api"] = by_count(0, True)
    [doubt] = propose(home.workspace, "made", site.url("/api")).doubts
    assert doubt.part == "paging"
    assert "25" in doubt.reason


def test_examples_name_the_fields_of_an_api_and_of_its_items_pages(home, site):
    site["/api"] = reply([{**each, "url": f"/api/{each['id']}"} for each in ITEMS[:3]])
    for n in range(3):
        site[f"/api/{n}"] = reply({"specs": {"kg": 7 + n}})
    _, records = crawled(home, site.url("/api"), "cost=11.50", "weight=8")
    assert sorted(map(tuple, map(dict.values, records))) == [(10.5, 7), (11.5, 8), (12.5, 9)]
    with pytest.raises(BylgjaError, match="cost='99' is not in the first items"):
        propose(home.workspace, "other", site.url("/api"), ["cost=99"])


def test_one_json_object_is_one_record_with_its_nested_list(home, site):
    thing = {"sku": "A1", "variants": [{"size": "S"}, {"size": "M"}], "tags": ["x"]}
    site["/api"] = reply(thing)
    assert crawled(home, site.url("/api"))[1] == [thing]


@pytest.mark.parametrize(
    "script",
    [
        '<script id="__NEXT_DATA__" type="application/json">{}</script>',
        "<script>window.S = {};</script>",
    ],
)
def test_a_page_that_a_script_builds_is_read_from_its_data(home, site, script):
    for page in (1, 2, 3, 4):
        props = {"items": ITEMS[10 * page - 10 : 10 * page], "page": page, "totalPages": 3}
        props["menu"] = [{"name": f"M{n}", "href": f"/{n}"} for n in range(30)]
        data = script.format(json.dumps({"props": {"pageProps": props}}))
        site[f"/list?page={page}"] = f'<div id="__next"></div>{data}<script src="/a.js"></script>'
    site["/list"] = site.pages["/list?page=1"]
    made, records = crawled(home, site.url("/list"))
    assert (by_id(records), json.loads(made.text)["key"]) == (RECORDS, ["id"])


def test_html_in_a_json_reply_is_the_listing(home, site):
    links = "".join(f'<li><a href="/p/{n}">Lamp {n}</a></li>' for n in range(3))
    site["/more"] = reply({"ok": True, "html": links})
    for n in range(3):
        site[f"/p/{n}"] = f"<h1>Lamp {n}</h1>"
    records = crawled(home, site.url("/more"))[1]
    assert sorted(each["title"] for each in records) == ["Lamp 0", "Lamp 1", "Lamp 2"]


def test_a_sitemap_of_several_kinds_of_page_is_narrowed_to_the_commonest(home, site):
    paths = ["/", "/about", "/terms", *(f"/lamps/{n}" for n in range(5))]
    for path in paths:
        site[path] = f"<h1>Page {path}</h1>"
    urls = "".join(f"<url><loc>{site.url(path)}</loc></url>" for path in paths)
    site["/map"] = f"<urlset>{urls}</urlset>"
    made, records = crawled(home, site.url("/map"))
    assert (len(records), [each.part for each in made.doubts]) == (5, ["items"])


def test_a_table_is_read_by_its_headings(home, site):
    site["/list"] = (
        "<table><tr><th>Shop<th>Day<th>Unit price (EUR)<tr><td rowspan=2>Pier<td>Mon<td>1.50"
        "<tr><td>Tue<td>2.50<tr><td>Hill<td>Mon<td>3.50<tr><td>Bay<td>Tue<td>4.50</table>"
    )
    made, records = crawled(home, site.url("/list"))
    assert {"shop": "Pier", "day": "Tue", "unit_price_eur": 2.5} in records
    assert (len(records), json.loads(made.text)["key"]) == (4, ["shop", "day"])


@pytest.mark.parametrize(("path", "kind"), [("/a.csv", "text/csv"), ("/export", "text/plain")])
def test_a_csv_file_gives_its_rows(home, site, path, kind):
    site[path] = reply("\ufeffSKU;Name;Unit price\r\n007;Ash;1,50\r\n008;Elm;2,75\r\n", kind)
    _, records = crawled(home, site.url(path))
    assert sorted(records, key=str) == [
        {"sku": "007", "name": "Ash", "unit_price": 1.5},
        {"sku": "008", "name": "Elm", "unit_price": 2.75},
    ]


def test_a_feed_that_links_to_other_sites_is_read_by_itself(home, site):
    date = "<pubDate>Thu, 04 Mar 2027 10:00:00 GMT</pubDate>"
    other = site.url("/").replace("127.0.0.1", "localhost")
    items = "".join(
        f"<item><title>T{n}</title><link>{other}{n}</link>{date}</item>" for n in (1, 2)
    )
    site["/feed"] = reply(f"<rss><channel>{items}</channel></rss>", "application/rss+xml")
    _, records = crawled(home, site.url("/feed"))
    assert sorted(each["title"] for each in records) == ["T1", "T2"]
    assert records[0]["published"].startswith("2027-03-04T10:00")
    assert {urlsplit(each).path for each in site.paths()} == {"/robots.txt", "/feed"}


def test_other_xml_gives_its_repeated_element(home, site):
    rows = "".join(f"<book><id>{n}</id><title>T{n}</title></book>" for n in range(3))
    site["/x"] = reply(f"<books>{rows}</books>", "application/xml")
    records = crawled(home, site.url("/x"))[1]
    assert by_id(records) == [{"id": str(n), "title": f"T{n}"} for n in range(3)]
