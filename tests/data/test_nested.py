"""Reading objects and lists of objects: search, sort, changes, watch rules and --explode."""

import csv
import io
import json
import random

import pytest
from openpyxl import load_workbook

from bylgja.config.workspace import Workspace
from bylgja.data.export import export
from bylgja.data.search import misspelt_parts, search
from bylgja.model.differences import differences
from bylgja.model.errors import UsageError
from bylgja.model.query import Sort
from bylgja.store.search import finder
from bylgja.store.store import open_store
from tests.store.making import add, change, day, keys, query


def variant(size, price, **more):
    return {"size": size, "price": price, **more}


S, M, L = variant("S", 9.5), variant("M", 12), variant("L", 20)
OFFERS = [{"by": {"name": "Þórs Búð"}, "cost": 3}, {"by": {"name": "Acme"}, "cost": 4}]
GOODS = {
    "lamp": {"title": "Lamp", "variants": [S, variant("M", 12, offers=OFFERS)], "tags": ["a", "b"]},
    "stool": {"title": "Stool", "variants": [], "tags": []},
    "bench": {"title": "Bench", "variants": [{"size": "S"}, variant("L", 11, left=1)], "tags": []},
}


@pytest.fixture
def goods(store):
    add(store, GOODS, at=day(1))
    return store


def test_words_conditions_order_and_the_past_reach_any_depth(goods):
    assert keys(goods, "thors") == keys(goods, where="variants.offers.by.name~acme") == ["lamp"]
    assert keys(goods, where="variants.price<10") == ["lamp"]
    assert keys(goods, where="variants.price=null") == ["stool"]
    assert keys(goods, sort="variants.price") == ["lamp", "bench", "stool"]
    change(goods, "bench", {"variants": [variant("L", 2)]}, at=day(5))
    assert keys(goods, sort="variants.price") == ["bench", "lamp", "stool"]
    assert keys(goods, sort="variants.price", as_of=day(2)) == ["lamp", "bench", "stool"]
    assert keys(goods, where="variants.price<10", as_of=day(2)) == ["lamp"]


def test_the_index_sorts_by_a_path_as_reading_every_record_does(store, monkeypatch):
    chance = random.Random(3)

    def element():
        return {key: chance.choice([None, "x", *range(9)]) for key in chance.sample("abc", 2)}

    add(store, {str(n): {"v": [element() for _ in range(n % 4)]} for n in range(150)})
    everything = list(store.search.find(query()))
    monkeypatch.setattr(finder, "_FEW", 0)
    for text in ("v.a", "-v.b"):
        sort = Sort.parse(text)
        expected = sort.ordered((sort.term(each), each["_key"]) for each in everything)
        assert keys(store, sort=text) == expected


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([S, M], [L, variant("M", 10), S], ["v[L] added", "v[M].price changed"]),
        ([S, M], [M, S], ["v reordered"]),
        (
            [S, M],
            [variant("M", 9.5), variant("S", 12)],
            ["v[M].price changed", "v[S].price changed"],
        ),
        ([S, M], [variant("XS", 9.5), M], ["v[XS] added", "v[S] removed"]),
        (
            [variant(41, 5), variant(42, 6)],
            [variant(42, 5)],
            ["v[42].price changed", "v[41] removed"],
        ),
        ([{"id": 1, "name": "a"}], [{"id": 1, "name": "b"}], ["v[1].name changed"]),
        (
            [variant("S", 1, hue="red"), variant("S", 2, hue="ink"), variant("M", 3, hue="red")],
            [variant("M", 3, hue="red"), variant("S", 1, hue="ink"), variant("S", 1, hue="red")],
            ["v[S, ink].price changed"],
        ),
        ([{"price": 1}, {"price": 2}], [{"price": 1}, {"price": 3}], ["v[#2].price changed"]),
        (None, [S], ["v[S] added"]),
        ({"a": {"b": [S]}}, {"a": {"b": [variant("S", 0)]}}, ["v.a.b[S].price changed"]),
        (["a"], ["a", "b"], ["v changed"]),
        (0, {"a": 1}, ["v changed"]),
        (None, [], ["v changed"]),
    ],
)
def test_the_changed_parts_are_named(old, new, expected):
    assert [f"{part.label} {part.kind}" for part in differences("v", old, new)] == expected


def test_one_changed_price_is_found_however_the_list_is_shuffled():
    chance = random.Random(1)
    for _ in range(100):
        old = [variant(s, chance.randint(1, 3), hue=h) for s in "SML" for h in ("red", "ink")]
        new = [{**old[0], "price": 99}, *old[1:], variant("XL", 1, hue="red")]
        chance.shuffle(old), chance.shuffle(new)
        found = {part.label: part.kind for part in differences("v", old, new)}
        assert found == {"v[S, red].price": "changed", "v[XL, red]": "added"}


@pytest.fixture
def workspace(tmp_path):
    workspace = Workspace(tmp_path, {})
    with open_store(workspace) as store:
        add(store, GOODS)
    return workspace


def exploded(workspace, path, format_name="jsonl", **keys):
    file = io.BytesIO()
    export(workspace, query(**keys), file, format_name, explode=path)
    if format_name == "xlsx":
        return [list(row) for row in load_workbook(file).active.values]
    text = file.getvalue().decode()
    if format_name == "csv":
        return list(csv.reader(io.StringIO(text)))
    rows = json.loads(text) if format_name == "json" else list(map(json.loads, text.splitlines()))
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def test_fields_keep_a_lists_elements_in_line_and_a_misspelt_part_is_named(workspace):
    found = search(workspace, query(fields=("variants.price",))).records
    assert [each["variants.price"] for each in found] == [[9.5, 12], [], [None, 11]]
    with pytest.raises(UsageError, match=r"Did you mean 'variants\.price'"):
        search(workspace, query(sort="variants.prise"))
    assert "variants.price" in misspelt_parts(workspace, query(where="variants.prise<3"))[0]
    assert misspelt_parts(workspace, query(where="variants.price<3")) == []


@pytest.mark.parametrize("format_name", ["json", "jsonl", "csv", "xlsx"])
def test_explode_gives_a_row_for_each_element_and_for_an_empty_list(workspace, format_name):
    header, *rows = exploded(workspace, "variants", format_name, fields=("title", "variants"))
    assert header == ["title", *(f"variants.{key}" for key in ("size", "price", "offers", "left"))]
    assert [[str(cell or "") for cell in row[:3]] for row in rows] == [
        ["Lamp", "S", "9.5"],
        ["Lamp", "M", "12"],
        ["Stool", "", ""],
        ["Bench", "S", ""],
        ["Bench", "L", "11"],
    ]


def test_explode_takes_plain_lists_deeper_lists_and_conditions_on_one_element(workspace):
    def rows(path, *fields, **keys):
        return exploded(workspace, path, fields=fields, **keys)[1:]

    assert rows("tags", "tags") == [["a"], ["b"], [None], [None]]
    deep = rows("variants.offers", "variants.size", "variants.offers", where="variants.size=M")
    assert deep == [["M", "Þórs Búð", 3], ["M", "Acme", 4]]
    assert rows("variants", "title", "variants.size", where="variants.price=null") == [
        ["Stool", None],
        ["Bench", "S"],
    ]


@pytest.mark.parametrize(
    ("path", "fields", "message"),
    [
        ("variant", (), "Did you mean 'variants'"),
        ("variants.ofers", (), "Did you mean 'variants.offers'"),
        ("title", (), "holds single values"),
        ("variants", ("title",), "--fields leaves out 'variants'"),
    ],
)
def test_explode_refuses_what_is_no_list(workspace, path, fields, message):
    with pytest.raises(UsageError, match=message):
        exploded(workspace, path, fields=fields)
