import json
import random
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.config.workspace import Workspace
from bylgja.model.terms import term_of
from bylgja.store import search
from bylgja.store.store import open_store
from tests.store.making import add, change, day, keys, query, remove

TITLES = {
    "cable": "USB-C cable for men's C++ fans",
    "cafe": "Café Þórsmörk, Straße in Łódź",
    "tokyo": "東京タワーの夜景ツアー iPhone15",
    "kyoto": "京都の東山、東京都庁ではない",
    "greek": "ΟΔΟΣ Αθήνας",
    "hindi": "किताब की दुकान",
    "logic": "near AND not OR title",
}


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("usb-c", "cable"),
        ("men's", "cable"),
        ("c++", "cable"),
        ('"', ""),
        ("cable cafe", ""),
        ("cab", ""),
        ("CAB*", "cable"),
        ("cafe thorsmork STRASSE lodz", "cafe"),
        ("cafe\u0301", "cafe"),
        ("東京", "kyoto tokyo"),
        ("タワー", "tokyo"),
        ("ﾀﾜｰ", "tokyo"),
        ("景", "tokyo"),
        ("京都の東京", ""),
        ("ｉｐｈｏｎｅ15 夜景*", "tokyo"),
        ("οδος αθηνας", "greek"),
        ("किताब", "hindi"),
        ("कातिब", ""),
        ("NEAR(not) OR title: AND", "logic"),
        ("'; DROP TABLE records; -- \x00\ud800", ""),
    ],
)
def test_words_are_found_in_any_case_accent_or_script(store, text, found):
    add(store, {key: {"title": title} for key, title in TITLES.items()})
    assert sorted(keys(store, text)) == found.split()


def test_no_text_finds_everything_and_a_title_outranks_a_mention(store):
    add(store, {"title": {"a": "Brass lamp"}, "mention": {"a": "A table that suits any lamp"}})
    assert keys(store, "") == keys(store, "lamp") == ["title", "mention"]


GOODS = {
    "a": {"price": "1,999.00", "to": ["South Korea", "North Africa"], "on": "2027-01-31"},
    "b": {"price": 99.5, "to": ["South Africa"], "on": "2027-01-31T23:00:00Z", "new": True},
    "c": {"price": "-5,00 €", "to": [], "on": "2027-01-31T23:00:00-05:00", "new": False},
    "d": {"price": "Call us", "sizes": [1, 9], "zip": "01234", "specs": {"Colour": "Dark red"}},
    "e": {"price": None, "sizes": [5], "zip": "1234", "specs": {"Lining": "red"}},
}


@pytest.mark.parametrize(
    ("where", "found"),
    [
        ("price<100", "bc"),
        ("price >= 1,999", "a"),
        ("price==1999", "a"),
        ("price<0", "c"),
        ("price!=99.5", "acd"),
        ("price=call US", "d"),
        ("price=null", "e"),
        ("to!=null", "ab"),
        ("to~south africa", "b"),
        ("to~afr*", "ab"),
        ("to=North Africa", "a"),
        ("to!=South Africa", "a"),
        (["sizes>6", "sizes<2"], "d"),
        (["price>0", "price<100"], "b"),
        ("on=2027-01-31", "ab"),
        ("on<=2027-01-31", "ab"),
        ("on>2027-01-31", "c"),
        ("on>2027-01-31T22:00:00Z", "bc"),
        ("new=true", "b"),
        ("new=False", "c"),
        ("zip=01234", "d"),
        ('zip="1234"', "e"),
        ("specs.Colour~red", "d"),
        ("specs~red", "de"),
        ("_key=b", "b"),
        ("_key=B", ""),
        ("_url~shop c", "c"),
        ("_source!=shop", ""),
        ("_changed_at=2026-01-01", "abcde"),
        ("_changed_at>2026-01-01T12:00:00Z", ""),
        ("_crawled_at!=null", "abcde"),
    ],
)
def test_conditions(store, where, found):
    add(store, GOODS)
    assert "".join(keys(store, where=where)) == found


@pytest.mark.parametrize(
    ("sort", "order"),
    [("price", "cbade"), ("-price", "abcde"), ("sizes", "deabc"), ("-sizes", "deabc")],
)
def test_numbers_sort_before_text_and_no_value_comes_last(store, sort, order):
    add(store, GOODS)
    assert "".join(keys(store, sort=sort)) == order


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,999.00", 1999),
        ("1.299 €", 1299),
        ("1.299", 1.299),
        ("$1.299", 1.299),
        ("1.234.567,8", 1234567.8),
        ("CHF 1’049.95", 1049.95),
        ("1 299,50 kr", 1299.5),
        ("1,23,456", 123456),
        (",99 €", 0.99),
        ("0,125", 0.125),
        ("-$5", -5),
        ("20%", 20),
    ],
)
def test_an_amount_in_text_counts_as_its_number(text, number):
    assert term_of(text) == term_of(number)


@given(st.floats(allow_nan=False, allow_infinity=False), st.floats(-1e9, 1e9))
def test_terms_order_as_their_numbers_do(one, other):
    assert (term_of(one) < term_of(other)) == (one < other)


def test_removed_records_are_left_out_unless_asked_for(store):
    add(store, {"same": {"n": 1}, "changed": {"n": 1}, "gone": {"n": 1}})
    change(store, "changed", {"n": 2}, at=day(5))
    remove(store, "gone", at=day(5))
    assert keys(store) == ["same", "changed"]
    assert keys(store, since=day(5)) == ["changed"]
    assert keys(store, since=day(5), include_removed=True) == ["changed", "gone"]
    assert keys(store, where="_removed_at!=null") == ["gone"]


WORDS = ["red", "rod", "blue", "Émile", "東京都", "京都", "x" * 130, "x" * 130 + "y"]
OPERANDS = [*WORDS, "r*", "red blue", "null", "0", "2", '"2"', "2026-01-02", "true"]
FIELDS = ["one", "many", "rare", "specs", "specs.a", "_key", "_source", "_vertical"]


@pytest.fixture(scope="module")
def mixed():
    """A store with every kind of value, and all its records."""
    chance = random.Random(5)

    def value():
        words = " ".join(chance.sample(WORDS, chance.randint(1, 2)))
        others = [None, "", True, -1.5, 0, 2, "2.0", "2026-01-02", "2026-01-03T01:00:00Z"]
        return chance.choice([words, chance.choice(others)])

    with tempfile.TemporaryDirectory() as folder, open_store(Workspace(Path(folder), {})) as store:
        for number in range(90):
            source = chance.choice("abc")
            values = {"one": value(), "many": [value() for _ in range(chance.randint(0, 4))]}
            values |= (
                {"rare": value(), "specs": {"a": value(), "b": value()}} if source == "a" else {}
            )
            key, vertical = str(number), {"a": "v", "b": "v"}.get(source)
            add(store, {key: values}, source=source, vertical=vertical, at=day(number % 3 + 1))
            if chance.random() < 0.3:
                change(store, key, {"one": value()}, source, day(3))
            if chance.random() < 0.2:
                remove(store, key, source, day(4))
        everything = list(store.search.find(query(include_removed=True)))
        assert len(everything) == 90
        assert store.checker.faults() == []
        yield store, everything


def conditions(fields, operators, operands):
    return st.tuples(*map(st.sampled_from, (fields, operators, operands))).map("".join)


COMPARISONS = ["=", "!=", "<", "<=", ">", ">="]
TIMES = ["2026-01-02", "2026-01-02T12:00:00Z", "2026-01-04"]
QUERIES = st.builds(
    query,
    text=st.sampled_from(["", "", "", "red", "r* blue", "東京都", "emile"]),
    where=st.lists(
        conditions(FIELDS, [*COMPARISONS, "~", "~"], OPERANDS)
        | conditions(["one", "many"], [*COMPARISONS, "~"], OPERANDS)
        | conditions(["_changed_at", "_removed_at"], COMPARISONS, TIMES),
        max_size=2,
    ),
    sort=st.sampled_from(
        [
            None,
            *(
                w + f
                for w in ("", "-")
                for f in ("one", "many", "rare", "_vertical", "_changed_at")
            ),
        ]
    ),
    sources=st.sampled_from([(), (), ("a",), ("b", "c")]),
    since=st.sampled_from([None, None, day(3)]),
    include_removed=st.booleans(),
)


@settings(max_examples=150)
@given(QUERIES)
def test_every_way_through_the_indexes_finds_what_reading_everything_does(mixed, asked):
    store, everything = mixed
    expected = [
        each["_key"]
        for each in everything
        if asked.covers(each["_source"], each["_vertical"]) and asked.matches(each)
    ]
    directly = [each["_key"] for each in store.search.find(asked)]
    assert sorted(directly) == sorted(expected)
    for most_misses in (0, 3, 1000):
        with pytest.MonkeyPatch.context() as patch:
            limits = {"_FEW": -1, "_FIRST_PAGE": 3, "_LOADED_TOGETHER": 2}
            for name, limit in {**limits, "_MOST_MISSES": most_misses}.items():
                patch.setattr(search, name, limit)
            assert [each["_key"] for each in store.search.find(asked)] == directly


def test_fields_that_share_a_column_of_the_index_are_told_apart(store):
    wide = {f"f{number}": "grey" for number in range(40)}
    add(store, {"a": wide | {"f0": ["dark", "red"], "f32": "dark red"}})
    assert (keys(store, where="f32~dark red"), keys(store, where="f0~dark red")) == (["a"], [])


def test_the_command_prints_flat_records_a_page_at_a_time(store, cli):
    add(store, {f"k{n}": {"name": f"Tours {n}", "destinations": ["Greece"]} for n in range(25)})
    add(store, {"one": {"name": "Hellas", "destination": "Northern Greece"}}, source="other")
    first = json.loads(cli("search", "--destination", "greece", "--json").stdout)
    assert len(first) == 20
    assert first[0] == {
        "name": "Tours 0",
        "destinations": ["Greece"],
        "_source": "shop",
        "_vertical": "retail",
        "_key": "k0",
        "_url": "https://shop.example/k0",
        "_first_seen_at": "2026-01-01T12:00:00.000Z",
        "_crawled_at": "2026-01-01T12:00:00.000Z",
        "_changed_at": "2026-01-01T12:00:00.000Z",
        "_removed_at": None,
    }
    last = cli("search", "--destination", "Greece", "--offset", 25, "--fields", "name", "--json")
    assert json.loads(last.stdout) == [{"name": "Hellas"}]
    table = cli("search", "tours", "-n", 2)
    assert table.stdout.split("\n")[0].split() == ["name", "destinations", "_url"]
    assert "--offset 2" in table.stderr
    assert "none has a field service" in cli("search", "--service", "Yachts").stderr


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["--where", "price"], "as in 'price<100'"),
        (["--where", "price=>5"], "=> is not one of"),
        (["--where", "price<"], "no value"),
        (["--where", "price>5 and price<9"], "repeat --where"),
        (["--where", "_changed_at>yesterday"], "with a date"),
        (["--where", "on>2027"], "No value of the field 'on' is a number"),
        (["--where", "prise<5"], "Did you mean 'price'?"),
        (["--sort", "-Price"], "Did you mean 'price'?"),
        (["--fields", "price,_uri"], "Did you mean '_url'?"),
        (["--source", "shopp"], "Did you mean 'shop'?"),
        (["--vertical", "x"], "The verticals are: retail."),
    ],
)
def test_a_wrong_question_is_refused_with_the_way_to_ask_it(store, cli, args, message):
    add(store, GOODS)
    result = cli("search", *args, "--json", code=2)
    assert message in result.stderr
    assert result.stdout == ""
