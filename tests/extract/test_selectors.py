import cssselect
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import etree

from bylgja.extract.document import Scope, parse_document
from bylgja.extract.selectors import CssSelector, text_of
from tests.extract.pages import page, value

PAGE = """<h1>Lamp <small>new</small> shade</h1><a class="a">A</a><a class="b" href="/b">B</a>
<a class="c" href="/c" title="x, y">C</a><svg viewBox="0 0 1 1"></svg><!-- note -->"""


@pytest.mark.parametrize(
    ("selector", "found"),
    [
        ("a:not(.a, .b)", ["C"]),
        ("a:not([title='x, y'], :nth-of-type(1)), small", ["new", "B"]),
        ("[class]:nth-of-type(2), .a:only-of-type, .c:last-of-type", ["B", "C"]),
        ("h1::text", ["Lamp shade"]),
        ("h1 ::text", ["Lamp new shade"]),
        ("a::attr(href)", ["/b", "/c"]),
        ("svg::attr(viewBox)", ["0 0 1 1"]),
        ("A:contains('B') ~ a", ["C"]),
    ],
)
def test_selectors_from_browsers_and_scrapy_work(selector, found):
    assert value(PAGE, selector, multiple=True) == found
    assert value(PAGE, selector) == found[0]


@pytest.mark.parametrize(
    "selector", ["p.--sale", "#--a", "[--x]", "[title=--y]", "[title='--y']", ".price---now"]
)
def test_a_name_may_start_with_two_hyphens(selector):
    markup = "<p class=sale>A<p class='--sale price---now' id=--a --x title=--y>B"
    assert value(markup, selector, multiple=True) == ["B"]


@pytest.mark.parametrize(
    ("xpath", "found"),
    [
        ("//h1/text()", "Lamp"),
        ("//a/@href", "/b"),
        ("//a[2]", "B"),
        ("count(//a)", 3),
        ("boolean(//a)", True),
        ("normalize-space(//small)", "new"),
        ("//comment()", "note"),
        ("//a[re:test(@class, '^c')]", "C"),
        ("number(//h1)", None),
    ],
)
def test_an_xpath_gives_plain_values(xpath, found):
    result = value(PAGE, xpath=xpath)
    assert (result, type(result)) == (found, type(found))


TAGS = ["div", "p", "a"]
trees = st.recursive(
    st.sampled_from(["", "", "<!-- note -->", "<?php ?>"]),
    lambda inner: st.lists(
        st.builds(
            "<{0} class='{1}' {2}>{1}{3}</{0}>".format,
            st.sampled_from(TAGS),
            st.sampled_from(["", "x", "y", "x y", "xy", "y  x"]),
            st.sampled_from(["", "", "id='x'", "id='y'", "title='X'", "title='x y'"]),
            inner,
        ),
        min_size=1,
        max_size=4,
    ).map("".join),
    max_leaves=25,
)
FILTERS = [
    *["", "", "", "", ".x", ".y", ".x.y", "[class^=x]", ":not(.x)", ":not(div > p)", ":has(+ a)"],
    *[":first-child", ":last-child", ":only-child", ":nth-child(2)", ":nth-child(odd)", ":empty"],
    *[":nth-child(n+2)", ":nth-child(-n+2)", ":nth-last-child(2)", ":nth-child(0)", ":is(a, .x)"],
]
FILTERS += ["#x", "#y.x", "[title]", "[title='x y']", "[title~=y]", "[title=x i]", "[id!=x]"]
FILTERS += [":contains(xy)", ":has(a)", ":has(> .x, ~ p)", ":has(div > a)", ":not(:has(.y))"]
FILTERS += [":where(#x)", ":not(:first-child)", "[class*=' ']", "[class!='']", "[class|=x]"]
OF_TYPE = [
    ":first-of-type",
    ":last-of-type",
    ":nth-of-type(2)",
    ":nth-of-type(even)",
    ":only-of-type",
    ":nth-last-of-type(-n+1)",
]
compounds = st.sampled_from(
    [*TAGS * 20, *(tag + rest for tag in [*TAGS, "*"] for rest in FILTERS)]
    + [tag + rest for tag in TAGS for rest in OF_TYPE]
)
chains = st.builds(
    lambda first, rest: first + "".join(joint + compound for joint, compound in rest),
    st.one_of(compounds, compounds, compounds, st.just(":scope")),
    st.lists(st.tuples(st.sampled_from([" ", " ", " > ", " + ", " ~ "]), compounds), max_size=3),
)


@settings(max_examples=150)
@given(st.lists(trees, min_size=3, max_size=3), st.lists(chains, min_size=1, max_size=2))
def test_lexbor_agrees_with_plain_cssselect(parts, group):
    markup = "<!doctype html><div><?php ?><p class='x'>{}</p>{}<a>{}</a></div>".format(*parts)
    scope = Scope.of(parse_document(page(markup)))
    root, css = scope.element, ", ".join(group)
    plain, ours = etree.XPath(cssselect.HTMLTranslator().css_to_xpath(css)), CssSelector(css)
    assert ours.elements(scope) == plain(root)
    first = ours.first(scope)
    assert (first and scope.document.element_of(first)) is next(iter(plain(root)), None)
    for box in root.iterfind("body/div/*"):
        inside = [each for each in plain(box) if each is not box]
        assert ours.elements(scope.box(box)) == (inside or plain(box))


@pytest.mark.parametrize("before", ["<i class=price-old></i>" * 20, "<i></i>" * 25_000], ids="ab")
@pytest.mark.parametrize("selector", [".price", ".price b", ".price > i + b"])
def test_a_class_is_found_past_many_lookalikes_and_far_down_a_long_page(before, selector):
    assert value(f"{before}<p class=price><i></i><b>found</b></p>", selector) == "found"


def test_a_further_ancestor_may_start_the_match():
    markup = "<main><div><section><div><b>found</b></div></section></div></main>"
    assert value(markup, "main > div b") == "found"


def test_a_further_sibling_may_start_the_match():
    markup = "<h2></h2><p></p><hr><p></p><b id=b>found</b>"
    assert value(markup, "body > h2 + p ~ #b") == "found"


BOXES = """<div class=list><dl><dt>A <b>1</b></dt><dd><a>a</a></dd><dt>B</dt><dd>b</dd></dl>
<p><a>outer</a><span class=list><a>inner</a></span></p></div>"""


@pytest.mark.parametrize(
    ("box", "selector", "found"),
    [
        ("dt", "+ dd", ["a", "b"]),
        ("dt", "dt ~ dd:last-child", ["b", "b"]),
        ("dt", "> b, + dd > a", ["1"]),
        ("p", ".list a", ["inner"]),
        ("p", ":scope > a", ["outer"]),
        ("dd", "dd", ["a", "b"]),
    ],
)
def test_a_selector_in_a_box_starts_at_the_box(box, selector, found):
    scope = Scope.of(parse_document(page(BOXES)))
    firsts = (CssSelector(selector).first(scope.box(n)) for n in CssSelector(box).nodes(scope))
    assert [text_of(each) for each in firsts if each] == found


@pytest.mark.parametrize(
    ("selector", "found"),
    [
        ("li:has(b:contains('2'))", ["two 2"]),
        ("li:not(:contains(one))", ["two 2"]),
        (":lang(is) > .n:nth-of-type(1):not(li > li)", ["one"]),
        ("li:has(:checked)", ["one"]),
        (r"use[xlink\:href]::attr(xlink\:href)", ["#i"]),
        ("html:first-child li[data-x!=y]", ["two 2"]),
    ],
)
def test_forms_that_lexbor_lacks_work(selector, found):
    markup = """<!doctype html><ul lang=is><li class=n data-x=y>one<input type=radio checked>
    <li class=n>two <b>2</b></ul><svg><use xlink:href="#i"/></svg>"""
    assert value(markup, selector, multiple=True) == found


def test_css_on_xml_keeps_the_case_of_names():
    markup = "<?xml version='1.0'?><a><pubDate k='1'>x</pubDate><b/><pubDate k='2'>y</pubDate></a>"
    assert value(markup, "pubDate", multiple=True) == ["x", "y"]
    assert value(markup, "[k]:nth-of-type(2)") == "y"
    assert value(markup, "pubdate") is None


def test_common_selectors_need_no_lxml_tree(monkeypatch):
    monkeypatch.delattr("bylgja.extract.html.tree.LxmlCopy")
    markup = "<table><tr><th><b>Weight</b><td>2 kg</table>"
    for selector in ("th:contains('Weight') + td", "> body table > tr td", "tr:has(> th) > td"):
        assert value(markup, selector) == "2 kg"
