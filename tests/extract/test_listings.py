from pathlib import Path

import pytest

from bylgja.extract.document import Document
from bylgja.extract.links import resolve_link
from tests.extract.pages import SITE, URL, extractor, links, listed, page
from tests.support.needs import corpus, need

LINKS = {"link_selector": "a"}
BOXES = {"item_selector": "li", "link_selector": "a"}


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        (f"<!-- {'x' * 5000} --><base target=_top><base href='/shop/'><a href=a>", ["/shop/a"]),
        ("<base href='http://[oops'><a href=a>", ["/list/a"]),
        ("<a href=' /p/1 '></a><a href='/p/\n2'>", ["/p/1", "/p/2"]),
        ("<a href='#'></a><a href=''></a><a></a><a href='JavaScript:go()'>", []),
        ("<a href='/p?a=1&amp;copy=2#x'>", ["/p?a=1&copy=2#x"]),
        ("<a href='..\\café'>", ["/caf%C3%A9"]),
        (b"<meta charset=latin1><a href='/\xe9?q=\xe9'>", ["/%C3%A9?q=%E9"]),
    ],
    ids=lambda each: str(each)[-25:],
)
def test_links_resolve_as_in_a_browser(markup, expected):
    found = listed(markup, listing=LINKS)
    assert (links(found), found.bad_links) == (expected, ())


def test_links_start_from_where_a_redirect_ended():
    assert links(listed(page("<a href=a>", f"{SITE}/new/list"), listing=LINKS)) == ["/new/a"]


def test_a_malformed_link_is_reported_and_costs_no_other():
    markup = "".join(f"<a href='{h}'>x</a>" for h in ("/a", "http://[oops", "mailto:x", "/b"))
    found = listed(markup, listing=LINKS)
    assert (links(found), found.bad_links) == (["/a", "/b"], ("http://[oops",))


def test_every_url_of_the_corpus_resolves():
    cases = corpus("urls.jsonl")
    found = [
        resolve_link(case["href"], Document(case["base"], "html", case["base"])) for case in cases
    ]
    assert found == [case["expected"] for case in cases]
    assert len(cases) == 231


def test_a_prefix_takes_links_that_are_not_absolute():
    markup = f"<a href=/a></a><a href=b></a><a href={SITE}/c></a><a href=//shop.example/d></a>"
    found = listed(markup, listing={**LINKS, "link_prefix": f"{SITE}/en/"})
    assert links(found) == ["/en/a", "/en/b", "/c", "/d"]


@pytest.mark.parametrize("selector", ["h3", "b", "h3::attr(data-url)"])
def test_a_link_selector_may_name_what_is_around_or_inside_the_link(selector):
    markup = "<h3 data-url=/1><a href=/1><b>One</b></a></h3>"
    assert links(listed(markup, listing={"link_selector": selector})) == ["/1"]


def test_an_image_and_a_title_that_link_alike_are_one_entry_with_the_fields_of_both():
    fields = {"name": {}, "photo": {"selector": "img", "attr": "src"}}
    found = listed(
        "<a href=/1><img src=i></a><a href=/1>One</a>", listing={**LINKS, "fields": fields}
    )
    assert [(e.text, e.values) for e in found.entries] == [("One", {"name": "One", "photo": "i"})]


def test_listing_fields_are_read_in_the_box_and_an_xpath_may_leave_it():
    fields = {
        "id": {"selector": "li", "attr": "id"},
        "own": {"selector": "> i"},
        "group": {"xpath": "../preceding-sibling::h2[1]"},
        "site": {"xpath": "//h1"},
    }
    markup = "<h1>S</h1><h2>G</h2><ul><li id=1><a href=/1><i>no</i></a><i>yes</i><li id=2>No link"
    (entry,) = listed(markup, listing={**BOXES, "fields": fields}).entries
    assert entry.values == {"id": "1", "own": "yes", "group": "G", "site": "S"}
    assert not entry.is_whole


def test_boxes_without_links_are_records_but_a_header_row_is_not():
    reader = extractor(
        listing={"item_selector": "tr"},
        fields={"n": {"selector": "td", "type": "integer"}, "double": {"expression": "n * 2"}},
    )
    table = page("<table><tr><th>N<tr><td>1<tr><td>2</table>")
    entries = reader.read_listing(reader.first_steps()[0], table).entries
    assert [(e.link, e.is_whole) for e in entries] == [(None, True)] * 2
    assert reader.combine(entries[1], None).values == {"n": 2, "double": 4}


def test_without_follow_links_a_box_is_whole_and_keeps_its_link():
    found = listed("<li><a href=/1><h1>One</h1></a>", listing={**BOXES, "follow_links": False})
    (entry,) = found.entries
    assert (entry.link, entry.is_whole, entry.values) == (f"{SITE}/1", True, {"title": "One"})


def test_with_no_listing_the_page_is_the_record():
    (entry,) = listed(page("<h1>One</h1>", f"{SITE}/moved")).entries
    assert (entry.link, entry.is_whole, entry.values) == (URL, True, {"title": "One"})
    assert listed("<h1>One</h1>", sources=[{"url": URL, "form": {"a": 1}}]).entries[0].link is None
    assert listed("<p>Nothing").entries == ()


def test_the_signal_follows_steady_listing_fields_or_else_the_boxs_text():
    def signal(price, views, **listing):
        markup = f"<li><a href=/1>One</a><i>{price}</i><b>{views}</b>"
        origins = [{"url": URL, "meta": {"shop": "North"}}]
        return listed(markup, sources=origins, listing={**BOXES, **listing}).entries[0].signal

    fields = {"price": {"selector": "i"}, "views": {"selector": "b", "volatile": True}}
    assert signal(5, 1, fields=fields) == signal(5, 2, fields=fields) != signal(6, 1, fields=fields)
    assert signal(5, 1) == signal(5, 1) != signal(5, 2)


class TestJson:
    def test_a_template_keeps_slashes_and_escapes_the_rest(self):
        listing = {"items_path": "items", "link_template": "/p/{item-id}/{meta.slug}"}
        items = [{"item-id": 7, "meta": {"slug": "a/b c?#"}}, {"item-id": 8}, None]
        assert links(listed({"items": items}, listing=listing)) == ["/p/7/a/b%20c%3F%23"]

    def test_items_without_a_link_path_are_records(self):
        found = listed(
            [{"n": 1}, {"x": 0}], listing={"items_path": "@"}, fields={"n": {"path": "n"}}
        )
        assert [entry.values for entry in found.entries] == [{"n": 1}]

    @pytest.mark.parametrize("body", [{"error": "slow down"}, {"items": "none"}, "<h1>Blocked"])
    def test_a_first_page_without_the_items_is_unreadable(self, body):
        assert listed(body, listing={"items_path": "items", "link_path": "url"}).kind == "parse"

    @pytest.mark.parametrize("items", [[], None])
    def test_a_first_page_may_say_that_it_has_none(self, items):
        assert listed({"items": items}, listing={"items_path": "items"}).entries == ()

    def test_a_later_page_without_the_items_is_empty(self):
        reader = extractor(sources=[{"url_template": URL + "{n}"}], listing={"items_path": "items"})
        second = reader.read_listing(reader.first_steps()[0], page({"items": []})).next
        assert reader.read_listing(second, page({})).entries == ()

    def test_json_in_place_of_an_html_listing_is_unreadable(self):
        assert listed({"error": "slow down"}, listing=LINKS).kind == "parse"


def test_an_xml_reply_is_read_with_selectors():
    body = "<?xml version='1.0'?><r><Row><link>/1</link><Name><![CDATA[A & B]]></Name></Row></r>"
    listing = {
        "item_selector": "Row",
        "link_selector": "link",
        "fields": {"n": {"selector": "Name"}},
    }
    (entry,) = listed(body, listing=listing).entries
    assert (entry.link, entry.values) == (f"{SITE}/1", {"n": "A & B"})


def test_pythons_module_index_lists_each_module_once():
    index = Path("/usr/share/doc/python3.11/html/py-modindex.html")
    need(index.exists(), "the package python3.11-doc")
    listing = {
        "item_selector": "table.modindextable > tbody > tr",
        "link_selector": "a[href*='#module-']",
        "fields": {"module": {"selector": "code"}},
    }
    entries = listed(index.read_bytes(), listing=listing).entries
    assert len(entries) == index.read_text(encoding="utf-8").count("#module-") > 300
    assert all(entry.link.endswith(f"#module-{entry.values['module']}") for entry in entries)
