import json
import random
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.config.workspace import Workspace
from bylgja.model.terms import TEXT, term_of
from bylgja.store.search import finder as search
from bylgja.store.store import open_store
from tests.store.making import add, change, day, keys, on_sqlite, query, remove

KINDS = ["sqlite", "postgres"]
TITLES = {
    "cable": "USB-C cable for men's C++ fans",
    "cafe": "Café Þórsmörk, Straße in Łódź",
    "tokyo": "東京タワーの夜景ツアー iPhone15",
    "kyoto": "京都の東山、東京都庁ではない",
    "greek": "ΟΔΟΣ Αθήνας",
    "hindi": "किताब की दुकान",
    "logic": "near AND not OR title",
}


@contextmanager
def new_store(kind, request):
    """For a fixture that many tests read, which cannot use `store`."""
    with ExitStack() as stack:
        folder, variables = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        if kind == "postgres":
            database = request.getfixturevalue("postgres").database()
            variables["BYLGJA_DB"] = stack.enter_context(database)
        yield stack.enter_context(open_store(Workspace(folder, variables)))


@pytest.fixture(scope="module", params=KINDS)
def titles(request):
    with new_store(request.param, request) as store:
        add(store, {key: {"title": title} for key, title in TITLES.items()})
        yield store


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
def test_words_are_found_in_any_case_accent_or_script(titles, text, found):
    assert sorted(keys(titles, text)) == found.split()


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


@pytest.fixture(scope="module", params=KINDS)
def goods(request):
    with new_store(request.param, request) as store:
        add(store, GOODS)
        yield store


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
def test_conditions(goods, where, found):
    assert "".join(keys(goods, where=where)) == found


@pytest.mark.parametrize(
    ("sort", "order"),
    [("price", "cbade"), ("-price", "abcde"), ("sizes", "deabc"), ("-sizes", "deabc")],
)
def test_numbers_sort_before_text_and_no_value_comes_last(goods, sort, order):
    assert "".join(keys(goods, sort=sort)) == order


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("$1,999.00", 1999),
        ("1.299 €", 1299),
        ("1.299", 1.299),
        ("$1.299", 1299),
        ("1.234.567,8", 1234567.8),
        ("CHF 1’049.95", 1049.95),
        ("1 299,50 kr", 1299.5),
        ("1,23,456", 123456),
        (",99 €", 0.99),
        ("0,125", 0.125),
        ("-$5", -5),
        ("20%", 20),
        ("R$ 1.299", 1299),
        ("£1.299", 1299),
        ("Rp15.000", 15000),
        ("1.299 руб.", 1299),
        ("1.250 KWD", 1.25),
        ("$90k", 90000),
        ("€1.5 million", 1500000),
        ("35€99", 35.99),
        ("$49⁹⁹", 49.99),
        ("١٢٣", 123),
    ],
)
def test_an_amount_in_text_counts_as_its_number(text, number):
    assert term_of(text) == term_of(number)


@pytest.mark.parametrize("text", ["iPhone 15", "SKU-12", "AMD64", "4K", "5m", "1.2.3", "$5 - $9"])
def test_other_text_with_digits_stays_text(text):
    assert term_of(text).startswith(TEXT)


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


def fill_with_every_kind_of_value(store):
    chance = random.Random(5)

    def value():
        words = " ".join(chance.sample(WORDS, chance.randint(1, 2)))
        others = [None, "", True, -1.5, 0, 2, "2.0", "2026-01-02", "2026-01-03T01:00:00Z"]
        return chance.choice([words, chance.choice(others)])

    for number in range(90):
        source = chance.choice("abcd")
        values = {"one": value(), "many": [value() for _ in range(chance.randint(0, 4))]}
        values |= {"rare": value(), "specs": {"a": value(), "b": value()}} if source == "a" else {}
        values |= {"rare": value()} if source == "b" and number % 2 else {}
        key = f"{('a', 'Red ', '_', 'Émile ')[number % 4]}{number}"
        vertical = {"a": "v", "b": "u", "d": "v"}.get(source)
        add(store, {key: values}, source=source, vertical=vertical, at=day(number % 3 + 1))
        if chance.random() < 0.3:
            change(store, key, {"one": value()}, source, day(3))
        if chance.random() < 0.2:
            remove(store, key, source, day(4))
    assert store.checker.faults() == []


@pytest.fixture(scope="module")
def mixed(request):
    """A store with every kind of value, and all its records."""
    with new_store("sqlite", request) as store:
        fill_with_every_kind_of_value(store)
        everything = list(store.search.find(query(include_removed=True)))
        assert len(everything) == 90
        yield store, everything


@pytest.fixture(scope="module")
def mixed_on_postgres(request):
    with new_store("postgres", request) as store:
        fill_with_every_kind_of_value(store)
        yield store


def conditions(fields, operators, operands):
    return st.tuples(*map(st.sampled_from, (fields, operators, operands))).map("".join)


COMPARISONS = ["=", "!=", "<", "<=", ">", ">="]
TIMES = ["2026-01-02", "2026-01-02T12:00:00Z", "2026-01-04"]
QUERIES = st.builds(
    query,
    text=st.sampled_from(["", "", "", "red", "r* blue", "bl*", "東京都", "emile"]),
    where=st.lists(
        conditions(FIELDS, [*COMPARISONS, "~", "~"], OPERANDS)
        | conditions(["one", "many"], [*COMPARISONS, "~"], OPERANDS)
        | conditions(["one", "many", "rare", "specs.a"], ["="], ["null"])
        | conditions(["_key", "_url"], ["~"], ["red", "emile", "e* 1*"])
        | conditions(["_changed_at", "_removed_at"], COMPARISONS, TIMES),
        max_size=2,
    ),
    sort=st.sampled_from(
        [
            None,
            *(
                w + f
                for w in ("", "-")
                for f in ("one", "many", "rare", "_vertical", "_key", "_changed_at")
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
    for offset in (7, 90):
        assert [each["_key"] for each in store.search.find(asked, offset)] == directly[offset:]
    for most_misses in (0, 3, 1000):
        assert [each["_key"] for each in in_small_steps(store, asked, most_misses, 3)] == directly


@settings(max_examples=80)
@given(QUERIES, st.sampled_from([0, 3, 1000]))
def test_both_stores_find_the_same_records_in_the_same_order(
    mixed, mixed_on_postgres, asked, most_misses
):
    expected = list(mixed[0].search.find(asked))
    assert list(mixed_on_postgres.search.find(asked)) == expected
    assert in_small_steps(mixed_on_postgres, asked, most_misses, 9) == expected


def test_verticals_sort_as_text_and_a_page_starts_at_its_offset(store):
    for key, source in enumerate("abcdabcd"):
        add(
            store,
            {str(key): {}},
            source=source,
            vertical={"a": "v", "b": "u", "d": "v"}.get(source),
        )
    remove(store, "0", "a")
    assert "".join(keys(store, sort="_vertical")) == "1534726"
    assert "".join(keys(store, sort="-_vertical")) == "7435126"
    later = store.search.find(query(sources=("a", "b")), offset=1)
    assert [each["_key"] for each in later] == ["4", "5"]


def in_small_steps(store, asked, most_misses, page):
    """Searches as it would among a great many records."""
    limits = {"_FEW": -1, "_FIRST_PAGE": page, "_LOADED_TOGETHER": page - 1}
    with pytest.MonkeyPatch.context() as patch, store.snapshot():
        for name, limit in {**limits, "_MOST_MISSES": most_misses}.items():
            patch.setattr(search, name, limit)
        return list(store.search.find(asked))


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


@on_sqlite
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
        (["--sort", "price.net"], "'price' holds no objects"),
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
