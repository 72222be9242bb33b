import json

import pytest

from tests.extract.pages import SITE, URL, extractor, links, listed, page

HTML = {"link_selector": "a.item"}
JSON = {"items_path": "items"}


def after(body, origin, listing=HTML):
    return listed(body, sources=[origin], listing=listing).next


def test_a_template_counts_from_start_by_step_and_promises_nothing():
    origin = {"url_template": URL + "?from={n}", "pagination": {"start": 0, "step": 20}}
    step = after(page("", is_public=True), origin)
    assert (step.request.url, step.number, step.is_promised) == (URL + "?from=20", 1, False)
    assert step.request.from_public


def test_a_plain_url_has_no_next_page():
    assert after("<a class=item href=/1>", {"url": URL}) is None


@pytest.mark.parametrize(
    ("markup", "url"),
    [
        ("<a class=next href='?p=2'>", URL + "?p=2"),
        ("<li class=next><a href='?p=2'>", URL + "?p=2"),
        (f"<a class=next href='{URL}'>", URL),
        ("<a class=next href='#'>", None),
        ("<span class=next>", None),
        ("<p>", None),
    ],
)
def test_a_next_link_is_followed_if_it_leads_somewhere(markup, url):
    step = after(markup, {"url": URL, "pagination": {"next_selector": ".next"}})
    assert (step and (step.request.url, step.is_promised)) == (url and (url, True))


def test_a_next_button_without_a_link_lets_a_template_count_on():
    origin = {"url_template": URL + "{n}", "pagination": {"next_selector": "button"}}
    assert after("<button>", origin).request.url == URL + "2"
    assert after("<button disabled>", origin) is None


def test_the_last_page_text_ends_a_listing_but_keeps_its_items():
    paging = {"stop_condition": "last_page_text", "last_page_text": "No more"}
    origin = {"url_template": URL + "{n}", "pagination": paging}
    found = listed("<a class=item href=/1></a>no\n<b>more</b>", sources=[origin], listing=HTML)
    assert (links(found), found.next) == (["/1"], None)
    assert after("<script>'No more'</script><p hidden>No more", origin) is not None


def test_a_reply_or_its_header_may_name_the_next_url():
    by_path = {"url": URL, "pagination": {"next_path": "next"}}
    by_header = {"url": URL, "pagination": {"next_header": True}}
    assert after({"items": [], "next": "/2"}, by_path, JSON).request.url == f"{SITE}/2"
    assert after({"items": [], "next": None}, by_path, JSON) is None
    linked = after(page({"items": []}, next_link="?p=2"), by_header, JSON).request
    assert (linked.url, linked.purpose) == (URL + "?p=2", "file")
    assert after({"items": []}, by_header, JSON) is None


@pytest.mark.parametrize(("target", "method"), [("?p=2", "POST"), ("/scroll/7", "GET")])
def test_a_next_url_is_posted_to_only_if_it_is_the_same_endpoint(target, method):
    origin = {"url": URL, "json": {"q": "x"}, "pagination": {"next_path": "next"}}
    assert after({"items": [], "next": target}, origin, JSON).request.method == method


def test_a_cursor_is_escaped_in_a_url_and_ends_when_it_is_empty():
    origin = {"url_template": URL + "?c={cursor}", "pagination": {"cursor_path": "c"}}
    assert extractor(sources=[origin], listing=JSON).first_steps()[0].request.url == URL + "?c="
    assert after({"items": [], "c": "a+b=&"}, origin, JSON).request.url == URL + "?c=a%2Bb%3D%26"
    assert [after({"items": [], "c": c}, origin, JSON) for c in (None, "", False)] == [None] * 3


def test_a_json_body_sends_a_lone_blank_with_its_type():
    body = {"page": "{n}", "vars": [{"after": "{cursor}", "tag": "p{n}"}]}
    origin = {"url": URL, "json": body, "pagination": {"cursor_path": "c"}}
    first = extractor(sources=[origin], listing=JSON).first_steps()[0].request
    second = after({"items": [], "c": 'x"{n}'}, origin, JSON).request
    assert (first.method, first.content_type) == ("POST", "application/json")
    assert json.loads(first.body) == {"page": 1, "vars": [{"after": None, "tag": "p1"}]}
    assert json.loads(second.body) == {"page": 2, "vars": [{"after": 'x"{n}', "tag": "p2"}]}


def test_a_form_body_is_paged():
    origin = {"url": URL, "form": {"page": "{n}", "tag": ["a b", "c"]}}
    assert after("", origin).request.body == "page=2&tag=a+b&tag=c"


def test_follow_walks_index_pages_and_gathers_their_fields():
    levels = [
        {"link_selector": "a.down", "fields": {"country": {}}},
        {"link_selector": "a.down", "fields": {"city": {}, "size": {"type": "integer"}}},
    ]
    origin = {"url_template": URL + "{n}", "follow": levels, "meta": {"kind": "hotel"}}
    reader = extractor(sources=[origin | {"pagination": {"next_selector": ".next"}}], listing=HTML)

    def read(step, name):
        markup = f"<a class=down href=/{name}>{name}</a><a class='item next' href=/more></a>"
        return reader.read_listing(step, page(markup))

    top = read(reader.first_steps()[0], "Greece")
    country = read(top.branches[0], "Athens")
    city = read(country.branches[0], "unused")
    assert (top.entries, top.next.request.url, country.next) == ((), URL + "2", None)
    assert (city.branches, city.next.request.url, city.next.depth) == ((), f"{SITE}/more", 2)
    assert country.branches[0].is_promised
    (entry,) = city.entries
    assert entry.values == {"kind": "hotel", "country": "Greece", "city": "Athens", "size": None}
    assert [each.field for each in entry.unconverted] == ["size"]
