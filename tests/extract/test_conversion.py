import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.config.source import Field
from bylgja.extract.types.conversion import convert
from bylgja.model.terms import number_in
from tests.extract.pages import URL
from tests.support.needs import corpus


def converted(text, kind, **keys):
    result, failures = convert(text, Field("it", type=kind, **keys), URL)
    assert (result is None) == bool(failures)
    return result


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("0.125", 0.125),
        ("CHF 1’049.95", 1049.95),
        (",99 €", 0.99),
        ("-5,00 €", -5),
        ("−$5", -5),
        ("$-5.50", -5.5),
        ("SKU-12", 12),
        ("1.299 €", 1299),
        ("$1,299", 1299),
        ("1.899,-", 1899),
        ("1\u202f234,50", 1234.5),
        ("₹1,23,456.50", 123456.5),
        ("١٬٢٣٤٫٥", 1234.5),
        ("2 for $5", 5),
        ("2 $5", 5),
        ("Pack of 3: 14,85 EUR", 14.85),
        ("20% off, now 8", 8),
        ("-15%", -15),
        ("4.5 out of 5", 4.5),
        ("10-20 €", 10),
        ("Sizes 10, 12", 10),
        ("35€99", 35.99),
        ("$90k", 90000),
        ("$90-120k", 90000),
        ("€1.5 million", 1500000),
        ("5kg", 5),
        ("50 m²", 50),
        ("1.5e3", 1500),
        ("Rs.75", 75),
    ],
)
def test_a_number_is_the_amount_that_a_reader_would_take(text, number):
    assert converted(text, "number") == number


@pytest.mark.parametrize(
    "text",
    ["1.299", "1,299", "1.250 KWD", "Free", "15.08.2017", "40% off", "4K", "1½", "9" * 5000],
    ids=lambda text: text[:12],
)
def test_a_number_is_never_guessed(text):
    assert converted(text, "number") is None


@pytest.mark.parametrize(
    ("text", "keys", "number"),
    [
        ("1.299", {"language": "de"}, 1299),
        ("1.299", {"language": "de-CH"}, 1.299),
        ("1,299", {"language": "en_GB"}, 1299),
        ("19.99", {"language": "de"}, 19.99),
        ("$1.299", {"decimal_separator": "."}, 1.299),
        ("19.99", {"decimal_separator": ","}, None),
    ],
)
def test_keys_settle_an_ambiguous_number(text, keys, number):
    assert converted(text, "number", **keys) == number


@pytest.mark.parametrize("spellings", [(19.5, "19.50", "19,5 €"), (20, 20.0, "20.00")])
def test_one_amount_is_one_value_however_it_is_spelled(spellings):
    assert len({json.dumps(converted(each, "number")) for each in spellings}) == 1


def test_an_integer_is_never_rounded():
    assert [converted(text, "integer") for text in ("1,234 reviews", "4.5")] == [1234, None]


@given(
    st.integers(-(10**12), 10**12),
    st.sampled_from([",.", ".,", " ,", "'.", "\xa0,"]),
    st.sampled_from(["{}", "{} €", "Now: {} kr (was 9 kr)", "USD {}"]),
)
def test_any_amount_with_cents_reads_back(cents, marks, frame):
    written = f"{cents / 100:,.2f}".translate(str.maketrans(",.", marks))
    assert converted(frame.format(written), "number") == cents / 100


@given(
    st.sampled_from(["{}", "-{}", "${}", "R$ {}", "{} €", "Rp{}", "{} руб.", "KWD {}", "${}k"]),
    st.text("0129.,' ", min_size=1, max_size=9),
)
def test_search_reads_an_amount_as_a_typed_field_does(frame, digits):
    text = frame.format(digits)
    if (number := number_in(text)) is not None:
        assert number == converted(text, "number", language="en")
        # Among words it is found by other rules, which must agree.
        assert converted(f"Now {text} only", "number", language="en") in (number, None)


def test_search_agrees_with_typed_fields_on_the_corpus():
    texts = [case["text"].strip() for case in corpus("prices.jsonl") if case["text"]]
    numbers = {text: number for text in texts if (number := number_in(text)) is not None}
    assert len(numbers) > 0.7 * len(set(texts))
    assert numbers == {text: converted(text, "number", language="en") for text in numbers}


def test_no_price_of_the_corpus_is_wrong_and_few_are_refused():
    cases = [case for case in corpus("prices.jsonl") if not case["known_hard"]]
    field = Field("price", type="number")
    pairs = [(convert(case["text"], field, URL)[0], case["amount"]) for case in cases]
    misses = [got for got, amount in pairs if got != (None if amount is None else float(amount))]
    assert len(cases) == 979
    assert set(misses) <= {None}
    assert len(misses) <= 0.02 * len(cases)


@pytest.mark.parametrize(
    ("text", "keys", "day"),
    [
        ("2027-03-04T23:30:00-05:00", {}, "2027-03-04"),
        ("Posted on March 4th, 2027", {}, "2027-03-04"),
        ("4. März 2027", {"language": "de"}, "2027-03-04"),
        ("4 mars 2027", {"language": "en"}, "2027-03-04"),
        ("2027年3月4日", {"language": "ja"}, "2027-03-04"),
        ("13/04/2027", {}, "2027-04-13"),
        ("04/04/2027", {}, "2027-04-04"),
        ("03/04/2027", {}, None),
        ("03/04/2027", {"language": "en-US"}, "2027-03-04"),
        ("03/04/2027", {"language": "en-GB"}, "2027-04-03"),
        ("03.04.27", {"language": "de"}, "2027-04-03"),
        ("03/04/2027", {"date_order": "DMY", "language": "en"}, "2027-04-03"),
        ("13/04/2027", {"date_order": "MDY"}, None),
        ("03|04|27", {"date_format": "%d|%m|%y"}, "2027-04-03"),
        ("März 2027", {"date_format": "%B %Y", "language": "de"}, "2027-03-01"),
        ("03/04/2027", {"date_format": "%Y %d"}, None),
        *((text, {}, None) for text in ("3 days ago", "March 2027", "4 March", "2027-02-31")),
        *((text, {}, None) for text in ("3-5 March 2027", "2027-03-04 to 2027-03-09")),
    ],
)
def test_a_date_is_taken_only_when_it_is_certain(text, keys, day):
    assert converted(text, "date", **keys) == day


@pytest.mark.parametrize(
    ("text", "moment"),
    [
        ("2027-03-04T10:00:00+01:00", "2027-03-04T09:00:00Z"),
        ("Updated 2027-03-04T10:00:00-01:00", "2027-03-04T11:00:00Z"),
        ("Thu, 04 Mar 2027 10:00:00 GMT", "2027-03-04T10:00:00Z"),
        ("Thu, 04 Mar 27 10:00:00 GMT", "2027-03-04T10:00:00Z"),
        ("4 Mar 27 11:00 +0100", "2027-03-04T10:00:00Z"),
        ("Thursday, 04-Mar-27 05:00:00 EST", "2027-03-04T10:00:00Z"),
        ("thu,04 march 27 11:00:00 +01:00", "2027-03-04T10:00:00Z"),
        ("Thu, 04 Mar 27 11:00:00 CET", "2027-03-04T10:00:00Z"),
        ("Thu, 04 Mar 99 10:00:00 UT", "1999-03-04T10:00:00Z"),
        ("Thu, 04 Mar 27 10:00:00", "2027-03-04T10:00:00"),
        ("Thu, 04 Mar 27", "2027-03-04T00:00:00"),
        ("4 Mar 27", None),
        ("Thu, 31 Feb 27 10:00:00 GMT", None),
        ("13/04/2027 10:30 pm EST", "2027-04-14T03:30:00Z"),
        ("4 March 2027, 10:00-12:00", "2027-03-04T10:00:00"),
        (1804154400, "2027-03-04T10:00:00Z"),
        (1804154400000, "2027-03-04T10:00:00Z"),
        ("0001-01-01T00:00:00+05:00", None),
    ],
)
def test_a_time_is_in_utc_if_it_names_a_zone(text, moment):
    assert converted(text, "datetime") == moment


@pytest.mark.parametrize(
    ("text", "truth"),
    [
        ("Yes", True),
        (0, False),
        (True, True),
        ("https://schema.org/OutOfStock", False),
        ("2", None),
    ],
)
def test_a_boolean_is_one_of_the_known_words(text, truth):
    assert converted(text, "boolean") is truth
