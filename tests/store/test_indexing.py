"""The shortcuts that make indexing fast must give what the plain rules give."""

import re

from hypothesis import example, given
from hypothesis import strategies as st

from bylgja.model.terms import TERM_BYTES, fold, indexed_term, separate_tokens, term_of, tokens_of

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
