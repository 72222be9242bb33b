import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from bylgja.extract.cuts import Cut
from bylgja.extract.document import Scope, parse_document
from bylgja.extract.errors import NeedsWholePageError
from bylgja.extract.fields.fieldset import FieldSet
from bylgja.extract.openings import Openings
from tests.extract.pages import extractor, page, source

START = "<html><head></head><body>"
FOOTER = "<footer>" + "<p>Small print</p>" * 2000 + "</footer>"
PIECES = [
    *(f"<{tag} class={name}>" for tag in ("div", "span") for name in "xy"),
    *["</div>", "</span>", "<p class=x>é</p>", "<p></p>", "<a class=y href=one>a</a>", "<a>b</a>"],
    *["<h1>Big <p>title</p><p>here</p></h1>", "<h1>Lamp</h1>", "<ul><li>1<li class=x>2</ul>"],
    *["<table><tr><td class=y>3</td></tr><tr><td>4</td></tr></table>", "<!-- <p class=x>5 -->"],
    *["<script>'<p class=x>6'</script>", "<i title='<p class=x>'>7</i>", "<base href=/b/>", "8"],
    *["<p class=x><font>one<p>two</p></font></p>", "<p class=x><b>In<div>more</div></b></p>"],
    *["<ul><li><b class=x><p>42</p></li></ul>", "<script>'<h1></h1>'</script>", "</>", "<?a </b>"],
    *[
        "<dt class=x><dl><dt>w</dt>",
        "<svg><path/><use></use></svg>",
        "<a class=x><b><a>9</a></b></a>",
    ],
]
MENUS = [f"<{tag}>{' ' * 1000}{{}}</{tag}>" for tag in ("header", "nav")]
pieces = st.sampled_from(PIECES)
menus = st.builds(str.format, st.sampled_from(MENUS), pieces)
FIELDS = [
    *({"selector": css} for css in (".x", "div.y", "h1", "h1 + p", ".y .x", "li", "table > tr")),
    *({"selector": css} for css in ("p:last-child", "div:has(a)", "p:not(:only-child)", "a, p")),
    {"selector": "table > tbody"},
    {"selector": [".y > p", "h1"]},
    {"selector": "a::attr(href)", "type": "url"},
    {"selector": "p", "multiple": True},
    {"selector": "td", "retrieve": "regexp", "pattern": "4"},
    {"selector": "div", "retrieve": "html"},
    {"xpath": "//p[last()]"},
    {"retrieve": "regexp", "pattern": "(.)$"},
]
READERS = [FieldSet(source(fields={"it": field}).fields, {}) for field in FIELDS]


@settings(max_examples=20)
@example(["<table><tr><td>3</td></tr><tr><td>4</td></tr></table>"])
@example(["<script><!-- w('<script></script>') --></script><h1>Lamp</h1><hr></span>"])
@example(["<a href=one>a</a><p></p><base href=/b/>"])
@example(["<script>'<h1></h1>'</script><h1>Big <p>title</p><p>here</p></h1>"])
@example(["<p class=x><font>one<p>two</p></font></p><hr></span>"])
@example(["<ul><li><b class=x><p>42</p></li></ul><hr></span>"])
@given(st.lists(pieces | menus, min_size=3, max_size=10))
def test_an_opening_gives_what_the_whole_page_does_or_nothing(parts):
    markup = page(START + "".join(parts) + "</body></html>")
    whole = [reader.read(Scope.of(parse_document(markup))) for reader in READERS]
    for end in (at + 1 for at, byte in enumerate(markup.body) if byte == ord("<")):
        for reader, right in zip(READERS, whole, strict=True):
            try:
                found = reader.read(Scope.of(parse_document(markup, cut=Cut(end, True))))
            except NeedsWholePageError:
                continue
            assert found == right


@pytest.mark.parametrize("before", ["", "<svg><path/><use></use></svg><br/>", "<p>Sloppy</span>"])
def test_an_opening_is_enough_for_a_first_match_that_has_ended(before):
    markup = f"{before}<h1>Lamp</h1>"
    document = parse_document(page(START + markup + FOOTER), cut=Cut(150, True))
    assert READERS[2].read(Scope.of(document))[0].values == {"it": "Lamp"}
    assert len(list(document.root.iter("p"))) < 10


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "windows-1252"])
def test_a_page_unlike_those_before_it_is_read_whole(encoding):
    reader = extractor(fields={"price": {"selector": ".price"}}, request={"encoding": encoding})
    price = "<p class=price>€5</p>"
    for markup in [price + FOOTER] * 30 + [FOOTER + price]:
        assert reader.read_detail(page((START + markup).encode(encoding))).values == {"price": "€5"}


def test_a_menu_in_which_no_field_can_be_is_not_parsed():
    markup = START + MENUS[0].format("<a href=/>Home</a>") + "<h1>Lamp</h1>" + FOOTER
    document = parse_document(page(markup), cut=Cut(1500, True))
    assert READERS[2].read(Scope.of(document))[0].values == {"it": "Lamp"}
    assert document.root.find(".//a") is None


@pytest.mark.parametrize("selector", ["b", ".x", ".y b", "i, b", "nav > *"])
def test_a_first_match_in_the_menu_is_not_missed(selector):
    reader = extractor(fields={"it": {"selector": selector}})
    for inside, right in [("", "Page")] * 25 + [("<b class=x>Menu</b>", "Menu")]:
        menu = MENUS[1].format(inside)
        markup = f"{START}<div class=y>{menu}<nav><b class=x>Page</b></nav></div>{FOOTER}"
        assert reader.read_detail(page(markup)).values == {"it": right}


def sizes_asked(read_first, pages=300):
    asked, openings = [], Openings()
    found = {
        openings.read(100_000, lambda cut: asked.append(cut) or read_first(cut and cut.most_bytes))
        for _ in range(pages)
    }
    assert found == {"right"}
    return [cut.most_bytes for cut in asked if cut]


@pytest.mark.parametrize(("needed", "tries"), [(30_000, range(280, 281)), (10**9, range(15))])
def test_it_learns_how_much_to_parse_or_stops_trying(needed, tries):
    def read_first(size):
        if size and size < needed:
            raise NeedsWholePageError
        return "right"

    sizes = sizes_asked(read_first)
    assert len(sizes) in tries
    assert max(sizes) < 1.25 * needed


def test_one_difference_from_the_whole_page_ends_the_use_of_openings():
    assert len(sizes_asked(lambda size: "wrong" if size else "right")) == 1
