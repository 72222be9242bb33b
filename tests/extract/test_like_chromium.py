"""Awkward markup gives the tree and the matches that Chromium gives."""

import pytest

from bylgja.extract.document import Scope, parse_document
from bylgja.extract.html.tree import contents, from_lxml
from bylgja.extract.selectors import CssSelector
from tests.extract.pages import page
from tests.support.browser import chromium

SNIPPETS = [
    '<a href="/p/1"/>Lamp</a>',
    "<div/><p>a</p><span/>b",
    "<table><form><tr><td>a</td></tr></form></table>",
    "<table>stray<p>b</p><tr><td>a</table>",
    "<table><col><td>a<td>b<table><td>c</table>",
    "<b>a<p>b</b>c</p>d",
    "<p><b>a<i>b</b>c</i><p>d",
    "<a href=1>a<div><a href=2>b</a></div></a>",
    "<p>a<div>b</div></p>",
    "<ul><li>a<div></li><li>b<ul><li>c</ul></ul>",
    "<dl><dt>a<dd>b<dt>c</dl></body></html><p>d",
    "<head><div>a</div><meta name=b></head><body class=c>",
    "<select><option>a<optgroup><option selected>b</select><p>c",
    "<form><div>a</form>b<form>c</div>",
    "<svg viewBox='0 0 1 1'><clipPath/><title>a</title><p>b</svg>",
    "<pre>\n\na\r\nb</pre><textarea>\n<b>c</textarea>",
    "<p a=1 a=2 @b {{c}}=3>&notit; &#x80;&#1;<o:p>a</o:p><image src=data:,>",
    "<h1><h2>a</h1>b</br></p>",
    "<div><?php a ?><p>b</p><!-- c --><p></p></div>",
    "<iframe><p>a</p></iframe><wbr>b<embed>c",
]
SELECTORS = [
    *["a", "body > *", "table > tbody > tr", "p b", "ul > li", "dt + dd", "p ~ p", "[a='1']"],
    *["p:first-child", ":nth-child(2)", "p:empty", ":has(> b)", "body :not(p, div)", "b, i, b i"],
]
OUTLINE = """function outline(node) {
    const parts = [...node.childNodes].map(c => c.localName ? outline(c) : c.wholeText && c.data)
    const names = node.getAttributeNames().map(name => name.toLowerCase())
    return `<${[node.localName.toLowerCase(), ...names].join(" ")}>${parts.join("")}</>`
}"""


def outline(element):
    parts = (part if isinstance(part, str) else outline(part) for part in contents(element))
    return f"<{' '.join([element.tag, *element.attrib])}>{''.join(parts)}</>"


@pytest.fixture(scope="module")
def tab():
    with chromium() as browser:
        yield browser.new_page(offline=True)


@pytest.mark.parametrize("snippet", SNIPPETS)
def test_the_tree_and_the_matches_are_chromiums(tab, snippet):
    markup = f"<!doctype html>{snippet}"
    tab.set_content(markup)
    scope = Scope.of(parse_document(page(markup)))
    assert from_lxml(outline(scope.element)) == tab.eval_on_selector("html", OUTLINE)
    elements = list(scope.element.iter("*"))
    for css in SELECTORS:
        places = tab.evaluate(
            """css => [...document.querySelectorAll(css)]
                .map(found => [...document.querySelectorAll("*")].indexOf(found))""",
            css,
        )
        assert list(map(elements.index, CssSelector(css).elements(scope))) == places, css
