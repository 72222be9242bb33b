import pytest

from tests.extract.pages import item, value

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
