"""The shortcuts that make indexing fast must give what the plain rules give."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from bylgja.model.terms import TERM_BYTES, fold, indexed_term, separate_tokens, term_of, tokens_of
from bylgja.store.search.indexing import refill_terms
from tests.store.making import add, change, keys, on_sqlite, sql

AWKWARD = "aZ9_ -’—™é\u0301\u00adßÞя東京ターกั้한कि।½ﬁ\u00a0\ud800😀"
TEXTS = st.text() | st.lists(st.sampled_from(AWKWARD), max_size=40).map("".join)


@given(TEXTS)
@example(AWKWARD)
def test_separated_text_splits_into_the_same_tokens(text):
    as_fts5_splits = re.findall(r"[a-z0-9\x80-\U0010ffff]+", separate_tokens(fold(text)))
    assert as_fts5_splits == tokens_of(fold(text))


@given(st.lists(st.tuples(TEXTS, st.integers(1, 300)), max_size=3))
@example([("\u00ad", 299), ("lamp", 100)])
@example([(" ", 299), ("19.90", 1)])
def test_an_indexed_term_is_the_start_of_the_whole_term(parts):
    text = "".join(part * times for part, times in parts)
    assert indexed_term(text) == term_of(text)[:TERM_BYTES]


def test_emptied_terms_are_filled_again_with_their_counts(store):
    add(store, {"a": {"prices": ["$1.299", "1299"], "tags": ["x", "y"]}, "b": {"prices": ["$5"]}})
    db = store._engine.db
    with db.transaction():
        db.execute("DELETE FROM record_terms")
        db.execute("UPDATE record_counts SET records = 7 WHERE kind = 'several'")
        refill_terms(db)
    assert store.checker.faults() == []
    change(store, "a", {"prices": ["$2.499"]})
    assert (keys(store, where="prices=1299"), keys(store, where="prices=2499")) == ([], ["a"])
    assert store.checker.faults() == []


@on_sqlite
def test_a_damaged_record_does_not_stop_the_terms_from_being_filled(store, home):
    add(store, {"a": {"price": "$1.299"}, "b": {"price": "$5"}})
    sql(home, "UPDATE records SET data = '[]' WHERE key = 'b'")
    sql(home, "DELETE FROM record_terms")
    with store.transaction():
        refill_terms(store._engine.db)
    assert keys(store, where="price=1299") == ["a"]
