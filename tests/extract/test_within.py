"""`within` on a field and on a listing, and the formats that it reads."""

import json
from random import Random

import pytest

from bylgja.model.extraction import Total, Unreadable
from tests.extract.pages import SITE, URL, extractor, item, links, listed, value

SCRIPT = {"selector": "script", "as": "json"}
TABLE = {"selector": "table", "as": "table"}


@pytest.mark.parametrize(
    "script",
    [
        '{"a": {"b": "it\'s"}}',
        "window.x = {a: {b: 'it\\'s',},};",
        "var o = {z: 1}; /* x = {a: {b: 1}} */ window['x'] = {a: {b: `it's`}}; run()",
        """x = JSON.parse('{"a": {"b": "it\\'s"}}')""",
        r"""x = JSON.parse("{\x22a\x22:{\u0022b\u0022:\"it's\"}}")""",
        """x = {a: JSON.parse('{"b": "it\\'s"}')}""",
        'x = JSON.parse(decodeURIComponent("%7B%22a%22:%7B%22b%22:%22it\'s%22%7D%7D"))',
        """(function () { if (/['"]/.test(y)) { go("k", {f: /}/g, a: {b: "it's"}}) } })()""",
        """x = {größe: 0x1F, f: function () { return 1 }, a: {b: "it's"}}""",
    ],
)
def test_json_is_found_however_a_script_writes_it(script):
    body = f"<script>var other = [1];</script><script>{script}</script>"
    assert value(body, within=SCRIPT, path="a.b") == "it's"


def test_a_minifier_s_words_are_values():
    body = "<script>x={a:!0,b:!1,c:void 0,d:undefined,e:'!0'}</script>"
    assert value(body, within=SCRIPT) == {"a": True, "b": False, "c": None, "d": None, "e": "!0"}


def test_any_data_survives_being_written_as_javascript():
    dice = Random(16)

    def data(depth):
        if depth and dice.random() < 0.7:
            values = [data(depth - 1) for _ in range(dice.randrange(4))]
            return dice.choice([values, {f"k{n}": each for n, each in enumerate(values)}])
        text = "".join(dice.choices("a'\"`\\/*{}[],:\né😀 !0", k=dice.randrange(9)))
        return dice.choice([text, text, dice.randrange(-99, 99), 1.5, None, True])

    def written(part):
        if isinstance(part, dict):
            return "{" + "".join(f"{key}: {written(each)}," for key, each in part.items()) + "}"
        if isinstance(part, list):
            return f"[{', '.join(map(written, part))}]"
        return repr(part) if isinstance(part, str) else json.dumps(part)

    for _ in range(100):
        wanted = {"it": data(3)}
        for code in (written(wanted), f"JSON.parse({json.dumps(wanted)!r})"):
            assert value(f"<script>x = {code};</script>", within=SCRIPT) == wanted


@pytest.mark.parametrize("pattern", ["var b =", "var b", r"var b = (.*)", r"(?s)var b = (\{.*?\})"])
def test_a_pattern_need_only_find_where_the_value_starts(pattern):
    body = "<script>var a = {n: 1};\nvar b = {m: {},\nn: 2};\nvar c = {n: 3}</script>"
    assert value(body, within=SCRIPT | {"pattern": pattern}, path="n") == 2


def test_a_pattern_does_not_reach_on_to_the_next_value():
    body = "<script>var b = null; var c = {n: 3}</script>"
    assert value(body, within=SCRIPT | {"pattern": "var b ="}, path="n") is None


def test_a_whole_script_file_is_read_with_the_markup_in_its_strings():
    assert value("load({a: '<b>x</b> &amp;'})", within={"as": "json"}, path="a") == "<b>x</b> &amp;"


def test_a_piece_that_is_cut_short_costs_only_its_field_and_is_counted():
    fields = {"title": {"selector": "h1"}, "it": {"within": SCRIPT, "path": "b"}}
    found = item('<h1>Lamp</h1><script>x = {"a": {"b": 1}, "c": [</script>', fields)
    assert found.values == {"title": "Lamp", "it": None}
    assert "cut short" in found.unconverted[0].message


def test_steps_chain_and_keep_the_page_s_base_and_language():
    data = json.dumps({"body": "<a href=x>1.299</a>"})
    body = f"<html lang=de><base href=/b/><p data-props='{data}'>"
    steps = [{"selector": "p", "attr": "data-props", "as": "json"}, {"path": "body", "as": "html"}]
    assert value(body, "a", within=steps, type="number") == 1299
    assert value(body, "a", within=steps, attr="href", type="url") == f"{SITE}/b/x"


@pytest.mark.parametrize(
    ("body", "place"),
    [
        ("<script type=text/template><b>x</b></script>", {"selector": "script"}),
        ("<p><!-- <b>x</b> -->", {"xpath": "//comment()"}),
        ("<b>no</b><div><b>x</b></div>", {"selector": "div"}),
        ("<?xml version='1.0'?><a><c><![CDATA[<b>x</b>]]></c></a>", {"selector": "c"}),
        ({"a": ["<i>no</i>", "<b>x</b>"]}, {"path": "a"}),
    ],
)
def test_html_is_read_wherever_it_is_held(body, place):
    assert value(body, "b", within=place | {"as": "html"}, multiple=True) == ["x"]


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ("<tr><td>A<td>B<tr><td>1<td><tr><td><td>", [{"A": "1", "B": None}]),
        (
            "<tr><th>A<th>B<th>C<tr><td>1<td rowspan=0 colspan=2>x<tr><td>2",
            [{"A": "1", "B": "x", "C": "x"}, {"A": "2", "B": "x", "C": "x"}],
        ),
        (
            "<tr><th rowspan=2>A<th colspan=2>Price<tr><th>Net<th>Gross<tr><th>1<td>2<td>3",
            [{"A": "1", "Price Net": "2", "Price Gross": "3"}],
        ),
        (
            "<tr><th colspan=3>Title<tr><td><th>A<th>A<tr><td>1<td>2<td>3<tr><td><th>A<th>A",
            [{"column_1": "1", "A": "2", "A_3": "3"}],
        ),
        (
            "<thead><tr><td>A<tfoot><tr><td>sum<tbody><tr><td><table><tr><td>in</table>",
            [{"A": "in"}, {"A": "sum"}],
        ),
        (
            "<tr><th>Colour<td><tr><th>Size<td>L",
            [{"column_1": "Colour", "column_2": None}, {"column_1": "Size", "column_2": "L"}],
        ),
        ("<tr><th>A<th>B", []),
    ],
)
def test_a_table_gives_objects_by_heading(rows, wanted):
    fields = {"h": {"selector": "h1"}, "it": {"within": TABLE, "multiple": True}}
    assert item(f"<h1>T</h1><table>{rows}</table>", fields).values["it"] == wanted


def test_a_cell_keeps_its_cents_and_loses_what_is_excluded():
    body = "<table><tr><th>Price<i>1</i><tr><td>$35<sup>49</sup></table>"
    assert value(body, within=TABLE, path="[0].Price", type="number", exclude="i") == 35.49


def test_a_table_that_spans_too_many_cells_is_refused():
    wide = "<td colspan=1000 rowspan=0>x" * 3000
    found = listed(f"<table><tr>{wide}</table>", listing={"within": TABLE})
    assert "more than 2,000,000 cells" in found.message


@pytest.mark.parametrize(
    ("body", "place"),
    [
        (
            "<address>1 <b>Main</b>\nSt<br><br>Town<p>Land</address><address>X",
            {"selector": "address"},
        ),
        ("<pre>1 Main St\r\nTown\n\nLand</pre>", {"selector": "pre"}),
        ({"a": "1 Main St\nTown\nLand"}, {"path": "a"}),
        ({"a": "1 Main St<br/>Town<br>Land"}, {"path": "a"}),
        ("1 Main St\nTown\nLand\n", {}),
    ],
)
def test_lines_are_split_as_a_reader_sees_them(body, place):
    assert value(body, within=place | {"as": "lines"}) == ["1 Main St", "Town", "Land"]


def test_csv_reads_as_people_save_it():
    body = {"data": '\ufeffName;Note\r\nLamp;"a;b"\r\n'}
    assert value(body, within={"path": "data", "as": "csv"}) == [{"Name": "Lamp", "Note": "a;b"}]


def state_page(**paging):
    body = """<script>var map = {zoom: 3}</script>
    <p class=n>40 results</p><a rel=next href=/2>Next</a>
    <script>S = {items: [{id: 1}, {id: 2}], next: '/p2', after: 'c9', total: 30}</script>"""
    url = URL + ("?c={cursor}" if "cursor_path" in paging else "")
    return listed(
        body,
        sources=[{"url_template": url, "pagination": paging}],
        listing={"within": SCRIPT, "items_path": "items", "link_template": "/p/{id}"},
    )


def test_a_listing_pages_by_selectors_on_the_page_and_by_paths_in_the_piece():
    found = state_page(next_selector="a[rel=next]", total_path="total")
    assert links(found) == ["/p/1", "/p/2"]
    assert (found.next.request.url, found.total) == (f"{SITE}/2", Total(30))
    found = state_page(next_path="next", total_selector=".n")
    assert (found.next.request.url, found.total) == (f"{SITE}/p2", Total(40))
    assert state_page(cursor_path="after").next.request.url == f"{URL}?c=c9"


@pytest.mark.parametrize("paging", [{"next_path": "next"}, {"next_selector": ".more"}])
def test_a_listing_of_html_in_json_pages_by_either(paging):
    found = listed(
        {"html": "<li><a href=/p/1>A</a></li><a class=more href=/2>More</a>", "next": "/2"},
        sources=[{"url": URL, "pagination": paging}],
        listing={"within": {"path": "html", "as": "html"}, "link_selector": "li a"},
    )
    assert (links(found), found.next.request.url) == (["/p/1"], f"{SITE}/2")


def test_a_listing_takes_the_rows_of_every_table():
    body = "<table><tr><th>A<tr><td>1</table><table><tr><th>A<tr><td>2</table>"
    found = listed(body, listing={"within": TABLE}, fields={"a": {"path": "A"}})
    assert [entry.values for entry in found.entries] == [{"a": "1"}, {"a": "2"}]


def test_a_listing_without_its_piece_is_an_error():
    found = listed("<h1>Shop</h1>", listing={"within": SCRIPT})
    assert found == Unreadable("parse", "listing.within finds no json at 'script'")


@pytest.mark.parametrize(
    "field",
    [
        {"within": SCRIPT | {"pattern": "a"}},
        {"selector": "p", "fields": {"a": {"pattern": "a"}}},
        {"selector": "p", "stage": "return re_sub('a', '', value)"},
    ],
)
def test_a_regular_expression_anywhere_is_run_where_the_deadline_can_end_it(field):
    assert extractor(fields={"it": field}).may_run_long
    assert not extractor(fields={"it": {"within": SCRIPT}}).may_run_long
