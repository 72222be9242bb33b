from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.extract.pages import extractor, item, page, value

STRAY = "</i>"


@pytest.mark.parametrize(
    "before",
    [
        "<div>" * 300,
        "<div>" * 3000,
        "<p>" + "a<wbr>" * 3000,
        "<script>" + "x" * 11_000_000 + "</script>",
        "<html><body><p>a</p></body></html>",
        "<html><body><p>a</p></body>",
        '<?xml version="1.0" encoding="utf-8"?><html xmlns="http://www.w3.org/1999/xhtml">',
        '<head><script src="a.js"/></head>' + STRAY,
        "<title>No body tag</title><main>",
        "<p>a\x00b</p>",
        "<script>'<h1>not this'</script><!-- <h1>nor this -->" + STRAY,
    ],
    ids=lambda markup: f"{markup[:20]!r}-{len(markup)}",
)
def test_a_heading_is_found_after_what_stops_other_parsers(before):
    assert value(before + "<h1>Found</h1>", "body h1") == "Found"


@pytest.mark.parametrize(
    ("markup", "selector", "texts"),
    [
        ("<ul><li>A<div></li><li>B</li></ul>", "ul > li", ["A", "B"]),
        ("<ul><li><b>A<li>B</ul><p>C", "ul > li", ["A", "B"]),
        ("<ul><li>A<ul><li>B</ul><li>C</ul>" + STRAY, "body > ul > li", ["A B", "C"]),
        ("<dl><dt>a<dd>1<div></dd><dt>b<dd>2</dl>", "dl > dd", ["1", "2"]),
        ("<section><div>a</section><section>b</section>", "body > section", ["a", "b"]),
        ("<a href=x><b>a</b><table><tr><td>b</table></a>", "a", ["a b"]),
        ("<h1><p>a</p></h1>", "h1", ["a"]),
        ("<h2>a</h3><p>b", "h2", ["a"]),
        ("<p>a<section>b</section>", "p", ["a"]),
        ("<p>a</br>b", "p", ["a b"]),
        ("<b><p>a</b>b</p>c", "b", ["a"]),
        ("<form><div>a</form>b</div>c", "div", ["ab"]),
        ("<a name=x><div><a href=y>a</a> b</div>" + STRAY, "div", ["a b"]),
        ("<picture><source><source><img></picture><i>a</i>", "picture:has(> img) + i", ["a"]),
        ("<div><table><tr><td>a</div><td>b</table></div>", "div td", ["a", "b"]),
        ("<head><div>x</div></head><body class=shop><p>a", "body.shop p", ["a"]),
        ("<table><td>a<td>b</table>" + STRAY, "tr", ["a b"]),
    ],
)
def test_sloppy_tags_nest_as_in_a_browser(markup, selector, texts):
    assert value(markup, selector, multiple=True) == texts


@pytest.mark.parametrize("body", ["<tr><td>a<tr><td>b", "<tbody><tr><td>a<tr><td>b</tbody>"])
@pytest.mark.parametrize(
    "place",
    [
        {"selector": "table > tbody > tr"},
        {"selector": "table > tr"},
        {"selector": "#t > tr > td"},
        {"xpath": "//table/tbody/tr"},
        {"xpath": "//table[@id='t']/tr/td"},
    ],
)
def test_rows_are_found_with_and_without_tbody_on_either_side(body, place):
    assert value(f"<table id=t>{body}</table>", **place, multiple=True) == ["a", "b"]


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("<p>red</p><p>hat</p>", "red hat"),
        ("red<br>hat", "red hat"),
        ("<b>r</b>e<!-- x -->d <i>hat</i>", "red hat"),
        ("<table><tr><td>red<td>hat</table>", "red hat"),
        ("\n red&nbsp;\t h&shy;at ", "red hat"),
        ("red <script>a</script><style>b</style><noscript>c</noscript>hat", "red hat"),
        ("red <b hidden>a</b><b style='color:red; display: none'>b</b>hat", "red hat"),
        ("a  b<pre>\nif x:\n  <b>y</b><br>z\n</pre>c", "a b if x:\n  y\nz c"),
    ],
)
def test_plaintext_is_what_a_reader_sees(markup, text):
    assert value(f"<div>{markup}</div>", "div") == text


def test_code_inside_pre_keeps_its_white_space():
    assert value("<pre><code>a\n  b</code></pre>", "code") == "a\n  b"


@pytest.mark.parametrize("body", ["", "  ", "<!-- nothing -->", "\x00", "%PDF-1.4"])
def test_an_empty_page_has_no_fields(body):
    assert item(body, {"title": {"selector": "h1"}}).kind == "no_fields"


def test_a_page_of_too_many_tags_is_refused_by_name():
    assert "1,000,000 tags" in item("<b>" * 1_000_001, {"b": {"selector": "b"}}).message


@pytest.mark.parametrize(
    ("markup", "place", "found"),
    [
        ("<p><noscript><img src=a></noscript>", {"selector": "p img::attr(src)"}, "a"),
        ("<head><noscript><img></noscript><title>a</title>", {"selector": "head > title"}, "a"),
        ("<noscript><p>a</noscript><i>b</i>", {"selector": "body"}, "b"),
        ("<template><tr><td><template><b>a", {"selector": "td b"}, "a"),
        ("<template><b>a</b></template>", {"xpath": "//template/b"}, "a"),
        ("<input disabled>", {"selector": "input::attr(disabled)"}, "disabled"),
        ("<select><option selected>a", {"selector": "[selected=selected]"}, "a"),
        ("<p class=Price>a<p class=price>b", {"selector": ".price"}, "b"),
        ("<svg viewBox=1><clipPath/></svg>", {"xpath": "//*[clippath]/@viewbox"}, "1"),
        ("<p>a\x03b</p>", {"xpath": "//p/text()"}, "a\x03b"),
        ('<x"y @a=1 {{b}}=2 {c}d=3><o:p>a</o:p>', {"xpath": "//*[count(@*)=3]/*"}, "a"),
        ("<p><!-- a--b- --></p>", {"xpath": "//p/comment()"}, "a--b-"),
        (
            "<p><a href='/a b' download>x&nbsp;&lt;</a><br/><input checked>",
            {"selector": "p", "retrieve": "html"},
            '<a href="/a%20b" download>x\xa0&lt;</a><br><input checked>',
        ),
    ],
)
def test_what_the_first_release_read_is_read_the_same(markup, place, found):
    assert value(markup, **place) == found


@pytest.mark.parametrize(
    "place",
    [
        {"selector": "form td"},
        {"selector": "table > form > tr > td"},
        {"selector": "#buy td:not(:contains(z))"},
        {"xpath": "//form//td"},
    ],
)
def test_a_selector_written_from_the_source_finds_the_rows_of_a_form(place):
    markup = "<table><form id=buy><tr><td>a<tr><td>b</tr></form></table>"
    fields = {"cells": {**place, "multiple": True}, "after": {"selector": "form:empty + tbody"}}
    assert item(markup, fields).values == {"cells": ["a", "b"], "after": "a b"}


def test_each_form_in_a_table_holds_its_own_rows():
    markup = "<table><form id=a><tr><td>1</tr></form><form id=b><tr><td>2</tr></form></table>"
    assert [value(markup, css, multiple=True) for css in ("#a td", "#b td")] == [["1"], ["2"]]


def test_only_xhtml_has_tags_that_close_themselves():
    markup = "<html><body><p><a id='x'/>Lamp<br/>shade</p></body></html>"
    assert value(page(markup, content_type="text/html"), "a") == "Lamp shade"
    assert value(page(markup, content_type="application/xhtml+xml"), "p:has(> a:empty)")


def test_threads_share_an_extractor():
    reader = extractor(
        fields={
            "css": {"selector": "th:contains(No) + td", "type": "integer"},
            "xpath": {"xpath": "//td", "type": "integer"},
            "day": {"selector": "p", "type": "date"},
        }
    )
    days = [number % 28 + 1 for number in range(200)]
    pages = [page(f"<table><th>No<td>{day}</table><p>{day} March 2027") for day in days]
    with ThreadPoolExecutor(8) as pool:
        found = [reading.values for reading in pool.map(reader.read_detail, pages)]
    assert found == [{"css": day, "xpath": day, "day": f"2027-03-{day:02}"} for day in days]


@pytest.mark.parametrize(
    ("field", "may_run_long"),
    [
        ({"selector": "p"}, False),
        ({"xpath": "//p"}, False),
        ({"selector": "p", "retrieve": "regexp", "pattern": "a"}, True),
        ({"xpath": "//p[re:test(., 'a')]"}, True),
    ],
)
def test_an_extractor_says_whether_it_runs_a_users_pattern(field, may_run_long):
    assert extractor(fields={"it": field}).may_run_long is may_run_long
