"""Properties of the small pure rules."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.crawl.history import differences
from bylgja.crawl.keys import KeyRule, rule_from
from bylgja.model.clock import format_duration, now, parse_duration, parse_since
from bylgja.model.secrets import Secrets
from bylgja.model.urls import canonical, resolve
from bylgja.queue.rules import starting_order
from bylgja.system.log import log_line

WORDS = st.text(alphabet='ab", |', min_size=1, max_size=4).filter(str.strip)
VALUES = st.dictionaries(st.sampled_from("abc"), st.none() | st.booleans() | st.integers(0, 2))


@given(st.tuples(WORDS, WORDS), st.tuples(WORDS, WORDS))
def test_different_values_never_share_a_key(one, other):
    rule = rule_from(KeyRule("fields", ("a", "b")).spec)

    keys = [rule.key(None, {"a": a, "b": b}) for a, b in (one, other)]

    assert (keys[0] == keys[1]) == (one == other)


@given(VALUES, VALUES)
def test_differences_lead_from_the_old_values_to_the_new(old, new):
    replayed = old | {name: pair[1] for name, pair in differences(old, new).items()}

    assert [repr(replayed.get(name)) for name in "abc"] == [repr(new.get(name)) for name in "abc"]


@given(st.text())
def test_a_canonical_url_is_its_own_and_ignores_tracking(path):
    url = resolve(f"http://shop.example/{path}").partition("#")[0]
    tracked = f"{url}{'&' if '?' in url else '?'}utm_source=x#top"

    assert canonical(tracked) == canonical(url) == canonical(canonical(url))


@given(st.text())
def test_site_text_cannot_start_a_log_line(text):
    line = log_line("error", {"message": text})

    assert line.splitlines() == [line]
    assert "\x1b" not in line


@given(st.text(st.characters(min_codepoint=32, max_codepoint=255), min_size=8))
def test_a_secret_is_masked_however_a_url_spells_it(middle):
    secret = f"zq{middle}qz"
    url = resolve(f"http://shop.example/?key={secret}")

    assert "zq" not in Secrets({"KEY": secret}).mask(f"{url} refused {secret}")


@given(st.integers(1, 59), st.sampled_from("sm"))
def test_a_duration_reads_back(number, unit):
    assert format_duration(parse_duration(f"{number}{unit}")) == f"{number}{unit}"


@given(st.lists(st.tuples(st.sampled_from(["high", "normal", "low"]), st.sampled_from("xy"))))
def test_no_org_gets_two_turns_ahead_of_one_that_waits(waiting):
    started = [waiting[position] for position in starting_order(waiting)]

    assert sorted(started) == sorted(waiting)
    assert started == sorted(started, key=lambda each: ["high", "normal", "low"].index(each[0]))
    for position, (priority, org) in enumerate(started):
        rival = (priority, "y" if org == "x" else "x")
        if rival in started[position:]:
            assert started[:position].count((priority, org)) <= started[:position].count(rival)


def test_a_bare_year_is_not_taken_for_seconds():
    with pytest.raises(ValueError, match="2027-01-31"):
        parse_since("2026", now())
