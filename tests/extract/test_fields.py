import pickle

import pytest

from bylgja.model.extraction import Entry
from tests.extract.pages import SITE, URL, extractor, item, listed, page, value

PAGE = """<html lang=de><h1>Lamp</h1><p class=empty> </p><p class=ref>Ref A-12, B-34</p>
<img alt=logo><img src=" /i/7.jpg"><div>a &lt; <b>b</b></div><i>1.299</i><i>ask</i><i>2</i>
<table><tr><th>Weight:<td>2 kg<tr><th>Colour<td>red<tr><td>no label</table>
<dl><dt>a<dd>1<dt>b<dd>2</dl>"""
ROWS = {"key_selector": "th", "value_selector": "td"}


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"selector": [".none", ".empty", "h1"]}, "Lamp"),
        ({"selector": "i"}, "1.299"),
        ({"selector": "i", "type": "number", "multiple": True}, [1299, 2]),
        ({"selector": "i", "type": "number", "language": "en"}, 1.299),
        ({"selector": "img", "retrieve": "attr", "attr": "src"}, " /i/7.jpg"),
        ({"selector": "img", "attr": "src", "type": "url"}, f"{SITE}/i/7.jpg"),
        ({"selector": "div", "retrieve": "html"}, "a &lt; <b>b</b>"),
        ({"selector": "p", "retrieve": "regexp", "pattern": r"[A-Z]-(\d+)"}, "12"),
        ({"selector": ".ref", "retrieve": "regexpall", "pattern": r"\w-\d+"}, ["A-12", "B-34"]),
        ({"selector": "img", "retrieve": "regexp", "attr": "src", "pattern": r"\d+"}, "7"),
        ({"retrieve": "regexp", "pattern": r"Ref (\S+),"}, "A-12"),
        ({"selector": "tr", **ROWS}, {"Weight:": "2 kg", "Colour": "red"}),
        ({"selector": "dl", "key_selector": "dt", "value_selector": "dd"}, {"a": "1", "b": "2"}),
        ({"selector": ".none", "multiple": True}, []),
        ({"selector": ".empty"}, None),
        ({"selector": ".none", "default": 0}, 0),
    ],
)
def test_a_field_retrieves_what_its_keys_say(field, expected):
    assert item(PAGE, {"title": {"selector": "h1"}, "it": field}).values["it"] == expected


def test_top_level_batch_fields_map_labels_loosely_and_drop_other_rows():
    batch = {"selector": "tr", **ROWS, "mapping": {"weight": "_weight", "Size": "size"}}
    fields = {"grams": {"expression": "int(_weight.split()[0]) * 1000"}}
    found = item(PAGE, fields, batch_fields=batch)
    assert (found.values, found.temporary) == ({"grams": 2000, "size": None}, {"_weight": "2 kg"})


def test_a_value_that_does_not_convert_is_null_and_names_the_key_to_set():
    found = item("<i>1.299</i>", {"price": {"selector": "i", "type": "number", "default": 0}})
    assert (found.values, found.filled) == ({"price": 0}, frozenset())
    (failure,) = found.unconverted
    assert failure.field == "price"
    assert "'1.299'" in failure.message
    assert "decimal_separator" in failure.message


def test_a_page_without_a_required_field_is_an_error_that_says_why():
    found = item("<i>ask</i>", {"price": {"selector": "i", "type": "number", "required": True}})
    assert found.kind == "required"
    assert "'price'" in found.message
    assert "'ask'" in found.message


def test_defaults_stages_and_counts_do_not_make_a_block_page_a_record():
    fields = {
        "title": {"selector": "h2", "default": "none"},
        "kind": {"expression": "'lamp'"},
        "photos": {"xpath": "count(//img)"},
    }
    assert item("<p>Go away", fields).kind == "no_fields"


@pytest.mark.parametrize(
    ("field", "expected"),
    [
        ({"path": "price"}, 19.5),
        ({"path": "price", "type": "text"}, "19.5"),
        ({"path": "tags"}, ["a", "b"]),
        ({"path": "price", "multiple": True}, [19.5]),
        ({"path": "sold", "retrieve": "json"}, False),
        ({"path": "ref", "pattern": r"\d+", "type": "integer"}, 12),
        ({"path": "join(',', missing)"}, None),
    ],
)
def test_a_json_page_is_read_by_path(field, expected):
    body = {"price": 19.5, "tags": ["a", "b"], "sold": False, "ref": "A-12"}
    assert value(body, **field) == expected


def test_json_that_no_database_takes_is_made_plain():
    body = r'{"a": [NaN, 1e999, "x\u0000\ud800", 18446744073709551616]}'
    assert value(body, path="a") == [None, None, "x\ufffd\ufffd", "18446744073709551616"]


@pytest.mark.parametrize("body", ["<h1>Blocked</h1>", '{"a": [1', "[" * 100_000, ""], ids=len)
def test_a_page_that_should_be_json_and_is_not_is_unreadable(body):
    assert item(body, {"a": {"path": "a"}}).kind == "parse"


@pytest.mark.parametrize(
    ("markup", "keys"),
    [
        ('<script>{"p": {"n": "a  b"}}</script>', {}),
        ('<script>var x = [1]; window.STATE = {"p": {"n": "a  b"},}; go();</script>', {}),
        (
            '<script data-s="{&quot;p&quot;: {&quot;n&quot;: &quot;a  b&quot;}}"></script>',
            {"attr": "data-s"},
        ),
    ],
)
def test_embedded_json_is_found(markup, keys):
    markup = "<script>function f() { return 1 }</script>" + markup
    assert value(markup, "script", retrieve="json", path="p.n", **keys) == "a  b"


class TestCombining:
    @pytest.fixture
    def reader(self):
        return extractor(
            sources=[{"url": URL, "meta": {"shop": "North"}}],
            listing={
                "item_selector": "li",
                "link_selector": "a",
                "fields": {"title": {"selector": "a"}, "price": {"selector": "i", "default": "?"}},
            },
            fields={
                "title": {"selector": "h1"},
                "price": {"selector": "i"},
                "label": {"expression": "f'{shop}: {title}'", "required": True},
            },
        )

    def entry(self, reader, box="<i>5</i>"):
        listing = page(f"<li><a href=/1>Short</a>{box}")
        return reader.read_listing(reader.first_steps()[0], listing).entries[0]

    def test_a_filled_detail_value_wins(self, reader):
        found = reader.combine(self.entry(reader), reader.read_detail(page("<h1>Long</h1>")))
        assert list(found.values.items()) == [
            ("shop", "North"),
            ("title", "Long"),
            ("price", "5"),
            ("label", "North: Long"),
        ]
        assert found.from_detail == {"title"}
        assert reader.detail_reads_listing

    def test_without_a_reading_only_the_listing_counts(self, reader):
        found = reader.combine(self.entry(reader, box=""), None)
        assert found.values == {"shop": "North", "title": "Short", "price": "?"}
        assert found.filled == {"shop", "title"}

    def test_meta_that_no_config_names_is_kept(self, reader):
        found = reader.combine(Entry(URL, URL, {"buyer": "Ann"}, is_whole=False), None)
        assert found.values["buyer"] == "Ann"

    def test_an_extractor_and_its_reading_cross_processes(self, reader):
        reading = pickle.loads(pickle.dumps(reader)).read_detail(page("<h1>Long</h1>"))
        assert pickle.loads(pickle.dumps(reading)) == reader.read_detail(page("<h1>Long</h1>"))


@pytest.mark.parametrize(
    ("markup", "rows", "keys", "values"),
    [
        ("<dl><dt>a<dd>1<dd>more<dt>b<dd>2</dl>", "dl", "dt", "dd"),
        ("<table><tr><th>Specs<tr><th>a<td>1<tr><th>b<td>2</table>", "table", "th", "td"),
        ("<table><tr><td>a<td>1<td>kg<tr><td>b<td>2</table>", "tr", "td", "td + td"),
        (
            "<div id=x><div>a</div><div>1</div></div><div id=y><div>b</div><div>2</div></div>",
            *("[id]", "div:first-child", "div:last-child"),
        ),
    ],
)
def test_each_label_gets_the_value_beside_it(markup, rows, keys, values):
    assert value(markup, rows, key_selector=keys, value_selector=values) == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<sup>$</sup>49<sup>99</sup>", 49.99),
        ("$1,299<sup>99</sup>", 1299.99),
        ("1.299<sup>99 €</sup>", 1299.99),
        ("1 299<sup>99</sup> zł", 1299.99),
        ("49,<sup>99</sup> €", 49.99),
        ("$49⁹⁹", 49.99),
        ("$49<sup>1</sup>", 49),
        ("$49.50<sup>12</sup>", 49.5),
        ("80 m<sup>2</sup>", 80),
    ],
)
def test_raised_digits_do_not_run_into_the_amount(markup, expected):
    assert value(f"<p>{markup}</p>", "p", type="number") == expected


@pytest.mark.parametrize(
    ("stage", "expected"),
    [("', '.join(value)", "a, b"), ("len(value)", 2), ("value[1:]", ["b"])],
)
def test_a_stage_has_the_last_word_on_what_multiple_read(stage, expected):
    assert value("<i>a</i><i>b</i>", "i", multiple=True, stage=f"return {stage}") == expected


@pytest.mark.parametrize(
    ("markup", "selector"),
    [
        ("<ul><li><span>a<li><span>b</ul>", "ul > li"),
        ("<ul><li><a href=1>a<li><a href=2>b</ul>", "a"),
        ("<dl><dd>a<dd>b</dl>", "dd"),
        ("<table><tr><td><div>a<tr><td>b</table>", "tr"),
        ("<table><td>a<td>b</table>", "tr > td"),
        ("<select><optgroup><option>a<optgroup><option>b</select>", "optgroup"),
    ],
)
def test_an_item_with_no_end_tag_does_not_swallow_the_next(markup, selector):
    assert value(markup, selector, multiple=True) == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("1.5万円", "number", 15_000),
        ("3,980万円", "integer", 39_800_000),
        ("₹2 lakh", "number", 200_000),
        ("1万2000円", "number", None),
        ("1億 2000万円", "number", None),
        ("July 4, 2027 10:00 ET", "datetime", "2027-07-04T14:00:00Z"),
        ("January 4, 2027 10:00 AM PT", "datetime", "2027-01-04T18:00:00Z"),
        ("4 July 2027 10:00 IST", "datetime", "2027-07-04T10:00:00"),
    ],
)
def test_a_multiple_or_a_zone_is_neither_dropped_nor_guessed(text, kind, expected):
    assert value(f"<p>{text}</p>", "p", type=kind) == expected


def test_a_page_that_exhausts_memory_is_unreadable(monkeypatch):
    def exhaust(*_, **__):
        raise MemoryError

    monkeypatch.setattr("bylgja.extract.document.HtmlTree", exhaust)
    assert "memory" in item("<h1>Lamp", {"title": {"selector": "h1"}}).message
    assert "memory" in listed("<h1>Lamp").message


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"selector": "b"}, "Lamp"),
        ({"selector": ["u", "b"], "retrieve": "plaintext"}, "Lamp"),
        ({"xpath": "//b/text()"}, "Lamp"),
        ({"selector": "a", "attr": "href", "type": "url"}, "https://shop.example/p/1"),
        ({"selector": "a", "type": "number"}, 35.49),
        ({"selector": "b", "pattern": "L(.)"}, "a"),
        ({"selector": "td", "path": "rows", "multiple": True}, ["1", "2", "3"]),
        ({"selector": "u"}, None),
    ],
)
def test_a_selector_reads_the_html_that_a_path_finds_in_a_json_reply(keys, expected):
    reply = {
        "card": "<i>New</i><b>Lamp</b><a href=/p/1>$35<sup>49</sup></a>",
        "rows": ["<tr><td>1<td>2", "<tr><td>3"],
    }
    assert value(reply, **{"path": "card", **keys}) == expected


@pytest.mark.parametrize("found", [5, "Lamp", {"a": "<b>1</b>"}])
def test_a_selector_on_json_that_is_not_html_is_null_and_counted(found):
    fields = {"id": {"path": "id"}, "it": {"selector": "b", "path": "it"}}
    read = item({"id": 1, "it": found}, fields)
    assert read.values == {"id": 1, "it": None}
    assert "remove the field's `selector`" in read.unconverted[0].message
