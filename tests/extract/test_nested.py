"""Fields inside fields, `exclude`, the functions that reshape values, and `date_prefer`."""

import pickle

import pytest

from bylgja.authoring.preview.pages import ListedEntry, Previewer
from bylgja.authoring.validate import validate
from bylgja.extract.errors import ConversionError, RuleError
from bylgja.extract.fields.expressions import Expression
from bylgja.model import clock
from bylgja.model.extraction import Entry
from tests.extract.pages import URL, item, listed, page, source, value

BY_CSS = {"size": {"selector": "i"}, "price": {"selector": "b", "type": "number"}}
BY_PATH = {"size": {"path": "s"}, "price": {"path": "p", "type": "number"}}
ROWS = "<li><i>S</i><b>$5</b></li><li>heading</li><li><i>M</i></li><li><i>L</i><b>7</b></li>"
DATA = [{"s": "S", "p": "$5"}, None, {"s": "M"}, {"s": "L", "p": 7}]
WANTED = [{"size": "S", "price": 5}, {"size": "M", "price": None}, {"size": "L", "price": 7}]


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        (f"{ROWS}<template><li><i>{{{{s}}}}</i></template>", {"selector": ["dd", "li"]}),
        (ROWS, {"xpath": "//li"}),
        (f"<?xml version='1.0'?><all>{ROWS}</all>", {"selector": "li"}),
        ({"h": ROWS}, {"path": "h", "selector": "li"}),
        ({"v": DATA}, {"path": "v", "fields": BY_PATH}),
        (dict(enumerate(filter(None, DATA))), {"path": "@", "fields": BY_PATH}),
        (
            '<script>{"v": [{"s": "S", "p": 5}, {"s": "M"}, {"s": "L", "p": 7}]}</script>',
            {"selector": "script", "path": "v", "fields": BY_PATH},
        ),
        (
            "<pre>s,p\nS,5\nM,\nL,7</pre>",
            {"within": {"selector": "pre", "as": "csv"}, "fields": BY_PATH},
        ),
    ],
)
def test_objects_stay_in_line_when_one_lacks_a_value(body, keys):
    keys = {"fields": BY_CSS} | keys
    assert value(body, multiple=True, **keys) == WANTED
    if keys.get("path") != "@":
        assert value(body, **keys) == WANTED[0]


def test_fields_inside_have_stages_defaults_temporary_names_and_fields_of_their_own():
    inner = {
        "_n": {"selector": "b", "type": "integer", "default": 1},
        "code": {"expression": "f'{sku}-{_n * _factor}'"},
        "note": {"selector": "u", "default": "none"},
        "tags": {
            "selector": "a",
            "multiple": True,
            "fields": {"name": {}, "sku": {"expression": "sku"}},
        },
    }
    fields = {
        "parts": {"selector": "li", "multiple": True, "fields": inner},
        "_factor": {"expression": "len(sku)"},
        "sku": {"selector": "h1"},
        "count": {"expression": "len(parts)"},
    }
    assert item("<h1>AB</h1><li><b>4</b><li><a>x</a>", fields).values == {
        "parts": [
            {"code": "AB-8", "note": "none", "tags": []},
            {"code": "AB-2", "note": "none", "tags": [{"name": "x", "sku": "AB"}]},
        ],
        "sku": "AB",
        "count": 2,
    }


def test_an_object_without_a_required_field_is_left_out_and_counted():
    inner = BY_CSS | {"price": BY_CSS["price"] | {"required": True}}
    found = item(ROWS, {"it": {"selector": "li", "multiple": True, "fields": inner}})
    assert found.values["it"] == [WANTED[0], WANTED[2]]
    assert [each.field for each in found.unconverted] == ["it.price"]


def test_a_field_with_no_place_groups_values_and_a_list_of_lines_is_read_whole():
    assert value(ROWS, fields=BY_CSS) == WANTED[0]
    inner = {"street": {"path": "[0]"}, "town": {"path": "[-1]"}}
    found = value("<p>A<br>B", within={"selector": "p", "as": "lines"}, fields=inner)
    assert found == {"street": "A", "town": "B"}


def test_follow_and_listing_fields_nest():
    link = {"place": {"fields": {"name": {}, "id": {"attr": "id", "type": "integer"}}}}
    origin = {"url": URL, "follow": [{"link_selector": "a", "fields": link}]}
    [branch] = listed("<a id=7 href=/x>Oslo</a>", sources=[origin]).branches
    assert branch.meta == {"place": {"name": "Oslo", "id": 7}}
    fields = {"all": {"selector": "li", "multiple": True, "fields": BY_CSS}}
    listing = {"item_selector": "ul", "link_selector": "a", "fields": fields}
    found = listed(f"<ul><a href=/1>1</a>{ROWS}</ul><ul><a href=/2>2</a></ul>", listing=listing)
    assert [entry.values["all"] for entry in found.entries] == [WANTED, []]


@pytest.mark.parametrize("head", ["", "<?xml version='1.0'?>"])
@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        ({}, "Now $5 each"),
        ({"type": "number"}, 5),
        ({"pattern": r"\d"}, "5"),
        ({"retrieve": "html"}, "Now $5each"),
        ({"fields": {"a": {"selector": "div"}}}, {"a": "Now $5 each"}),
    ],
)
def test_exclude_leaves_parts_out_of_one_field_only(head, keys, wanted):
    body = f"{head}<div>Now <del>$9</del>$5<p>Advert</p>each</div>"
    fields = {
        "it": {"selector": "div", "exclude": ["del", "p"], **keys},
        "old": {"selector": "del"},
    }
    assert item(body, fields).values == {"it": wanted, "old": "$9"}


@pytest.mark.parametrize(
    ("code", "wanted"),
    [
        (r"re_find(r'(\d+) kg', text)", "12"),
        ("[re_find('x', text), re_find('x', none), re_findall('x', none)]", [None, None, []]),
        (r"re_findall(r'\d+', text)", ["12", "3"]),
        (r"dict(re_findall(r'(\d+) (\w+)', text))", {"12": "kg", "3": "m"}),
        (r"re_sub(r'(\d+) ', r'\1', text)", "12kg, 3m"),
        ("[f'{a}{b}' for a, b in zip(zip, 'xyz')]", ["1x", "2y"]),
        ("unique([2, 1, 2, {'a': 1}, {'a': 1}, True])", [2, 1, {"a": 1}, True]),
        ("urljoin('https://a.example/b/c', '../d e')", "https://a.example/d%20e"),
        ("[cities[7]['name'], cities[7.0]['name'], cities.get(7)['name']]", ["Oslo"] * 3),
        ("[dict(zip(zip, 'xy'))['2'], zip['1'], 7 in cities, 8 in cities]", ["y", 2, True, False]),
    ],
)
def test_functions_and_look_ups(code, wanted):
    values = {"text": "12 kg, 3 m", "none": None, "zip": [1, 2], "cities": {"7": {"name": "Oslo"}}}
    assert Expression(code).evaluate(values) == wanted


@pytest.mark.parametrize("code", ["re_sub('', a, a)", "re_findall('(?=(.*))', a)"])
def test_a_pattern_cannot_fill_the_memory(code):
    with pytest.raises(ConversionError, match="more work or memory"):
        Expression(code).evaluate({"a": "x" * 100_000})


@pytest.mark.parametrize("code", ["re_find('(', a)", "re_find(a)", r"re_sub('(a)', '\1', a)"])
def test_a_wrong_call_is_refused_before_it_runs(code):
    with pytest.raises(RuleError):
        Expression(code)


@pytest.mark.parametrize(
    ("text", "keys", "wanted"),
    [
        ("Posted 3 days ago", {}, "2027-03-07"),
        ("3 days ago", {"date_prefer": "future"}, "2027-03-07"),
        ("a month ago", {}, "2027-02-10"),
        ("2w", {}, "2027-02-24"),
        ("vor 2 Wochen", {}, "2027-02-24"),
        ("3日前", {"language": "ja"}, "2027-03-07"),
        ("tomorrow", {}, "2027-03-11"),
        ("2 hours ago", {"type": "datetime"}, "2027-03-10T10:00:00Z"),
        ("Yesterday at 9:30 pm", {"type": "datetime"}, "2027-03-09T21:30:00"),
        ("4 March", {}, "2027-03-04"),
        ("4 March", {"date_prefer": "future"}, "2028-03-04"),
        ("Mon, Dec 7th, 6:30 pm", {"type": "datetime"}, "2026-12-07T18:30:00"),
        ("29 February", {}, "2024-02-29"),
        ("3 ago", {"language": "es"}, "2026-08-03"),
        ("3月4日", {}, "2027-03-04"),
        ("04.03.", {"date_order": "DMY"}, "2027-03-04"),
        ("04|03", {"date_format": "%d|%m"}, "2027-03-04"),
        ("4 March 2020", {}, "2020-03-04"),
        *((text, {}, None) for text in ("3-5 March", "04/03", "March 2027", "soon", "12")),
    ],
)
def test_date_prefer_reads_relative_dates_and_those_with_no_year(monkeypatch, text, keys, wanted):
    monkeypatch.setattr(clock, "now", lambda: clock.parse_time("2027-03-10T12:00:00"))
    found = value(f"<p>{text}", "p", **{"type": "date", "date_prefer": "past"} | keys)
    assert found == wanted
    if hasattr(found, "unit_seconds"):  # It must cross from a second parser's process.
        assert vars(pickle.loads(pickle.dumps(found))) == vars(found)


JSON = {"selector": "script", "as": "json"}


@pytest.mark.parametrize(
    ("field", "key", "words"),
    [
        ({"within": {"selector": "p"}, "selector": "b"}, "within.as", "is missing"),
        ({"within": JSON | {"as": "jsno"}}, "within.as", "Did you mean 'json'"),
        ({"within": "script"}, "within", "must be an object or a list"),
        ({"within": [JSON, 5]}, "within[1]", "must be an object"),
        ({"within": [JSON, JSON]}, "within[1]", 'read with "path"'),
        ({"within": JSON | {"pattern": "("}}, "within.pattern", "regular expression"),
        ({"within": JSON | {"path": "a"}}, "within.path", "two steps"),
        ({"within": JSON, "selector": "b"}, "selector", 'Use "path"'),
        ({"selector": "p", "fields": {"a": {"selecter": "b"}}}, "fields.a.selecter", "'selector'"),
        ({"selector": "p", "fields": {"a": {"selector": "["}}}, "fields.a.selector", "CSS"),
        (
            {"selector": "p", "fields": {"a": {"expression": "b"}}},
            "fields.a.expression",
            "No field",
        ),
        ({"selector": "p", "fields": {"_a": {}}}, "fields", "no field to store"),
        ({"selector": "p", "fields": {}}, "fields", "is empty"),
        ({"selector": "p", "fields": {"a": {}}, "type": "number"}, "type", "Move it"),
        ({"fields": {"a": {}}}, "fields.a", "where its value is"),
        ({"selector": "p", "attr": "id", "exclude": "b"}, "exclude", "Remove it"),
        ({"selector": "p", "date_prefer": "past"}, "date_prefer", "Set the type"),
    ],
)
def test_validate_names_a_wrong_key_once(home, field, key, words):
    config = {"sources": [{"url": URL}], "fields": {"it": field}}
    [verdict] = validate(home.workspace, [home.config("shop", config)])
    assert [(each.where, words in each.message) for each in verdict.problems] == [
        (f"fields.it.{key}", True)
    ]


@pytest.mark.parametrize(
    ("field", "words"),
    [
        ({"within": JSON | {"selector": "#data"}, "path": "a"}, "finds no json at '#data'"),
        ({"within": JSON, "path": "b"}, "in the json, the path 'b' finds nothing; the keys are: a"),
        ({"selector": "li", "fields": {"a": {"selector": "u"}}}, "for a, 'u' matches nothing"),
        (
            {"selector": "li", "fields": BY_CSS | {"a": {"selector": "u", "default": []}}},
            "a is empty: 'u'",
        ),
        ({"selector": "li", "fields": {"a": {"selector": "i", "type": "number"}}}, "a: 'S' is no"),
    ],
)
def test_preview_says_why_a_value_inside_is_empty(field, words):
    previewer = Previewer(source(fields={"it": field, "other": {"selector": "li"}}))
    entry = ListedEntry(Entry(URL, URL, {}, is_whole=False))
    view = previewer.record(entry, page(f"<script>x = {{a: 1}}</script><h1>Lamp</h1>{ROWS}"))
    assert words in view.fields["it"].why
