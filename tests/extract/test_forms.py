"""Amounts, currencies and units are recognised in any spelling, and no value makes that raise."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bylgja.extract.fields.provenance.forms import (
    Unit,
    amount_of,
    is_money_name,
    spelling_of,
    unit_in,
)
from bylgja.extract.types.currencies import currency_named, is_other_currency

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)
cents = st.integers(1, 10**9)
PIECES = [*"0159.,-/|# $€%x²٣", "kr", "Rs.", "US $", " per ", "kg", "month", "e99", "999999999"]
texts = st.lists(st.sampled_from(PIECES), max_size=10).map("".join)


@seeded
@given(cents, st.sampled_from([("${}", "USD"), ("{} €", "EUR"), ("From £{}", "GBP")]))
def test_a_price_gives_its_amount_and_currency(count, form):
    text = form[0].format(f"{count / 100:,.2f}")

    assert (amount_of(text), unit_in(text)) == (count / 100, Unit(form[1]))


@seeded
@given(cents, st.sampled_from([",.", ".,", " ,", "'."]))
def test_an_amount_is_found_with_any_separators_but_not_inside_another(count, separators):
    text = f"{count / 100:,.2f}".translate(str.maketrans(",.", separators))
    pattern = spelling_of(count / 100)

    assert pattern.search(f"Now ${text}!")
    assert not pattern.search(f"${text}7")


@seeded
@given(texts)
def test_any_text_has_a_unit_that_can_be_stored(text):
    unit = unit_in(text)

    assert Unit.parse(str(unit)) == unit
    assert "|" not in str(unit)
    assert not is_other_currency(unit.currency, unit.currency, has_changed=False)
    assert currency_named(text) in (None, unit_in(f"{text} 1").currency)


@seeded
@given(texts | st.floats() | st.integers() | st.sampled_from([10**400, True, None, [1], {}]))
def test_an_amount_is_always_a_finite_number(value):
    amount = amount_of(value)

    assert amount is None or (math.isfinite(amount) and spelling_of(amount))


@pytest.mark.parametrize("name", ["price", "unitPrice", "listprice", "monthly_rent", "fees"])
def test_a_name_that_speaks_of_money(name):
    assert is_money_name(name)


@pytest.mark.parametrize("name", ["square_feet", "parent_id", "current_bids", "totalReviews"])
def test_a_name_that_only_looks_like_money(name):
    assert not is_money_name(name)
