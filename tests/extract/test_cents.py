"""Prices whose cents stand in an element of their own."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bylgja.extract.document import Scope, parse_document
from bylgja.extract.html.visible import amount_text, visible_text
from tests.extract.pages import item, page, value
from tests.support.needs import corpus


def price(markup, **keys):
    return value(f"<div id=p>{markup}</div>", "#p", type="number", **keys)


@pytest.mark.parametrize("space", ["", " ", "&nbsp;", "\n  "])
@pytest.mark.parametrize(
    "cents",
    ["<span class=cents>49</span>", "<sup>49</sup>", "<small>49</small>", "<i class=x7>49</i>"],
)
@pytest.mark.parametrize("frame", ["$35{}", "35{} €", "Now: <b>USD</b> 35{} each", "35{}<b>zł</b>"])
def test_cents_are_joined_to_their_amount(frame, cents, space):
    assert price(frame.format(space + cents)) == 35.49


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("35<span>49</span>", 35.49),
        ("<b>$35</b>49", 35.49),
        ("<span>$</span><span>35</span><span>49</span>", 35.49),
        ("<div class=price-whole>35</div><div class=priceFraction>49</div>", 35.49),
        ("<b class=old-a>35</b><b class=old-b>49</b>", 35.49),
        ("<b>35<i>.</i></b><b>49</b>", 35.49),
        ("<b>35</b> <b>,49</b> €", 35.49),
        ("<b>35</b> <b>,</b> <b>49</b> €", 35.49),
        ("<b>35,</b> <sup>49</sup>", 35.49),
        ("$35. <span>49</span> each", 35.49),
        ("35<i hidden>.</i><i>49</i>", 35.49),
        ("35<span>€</span><span>49</span>", 35.49),
        ("35<sup>€49</sup> TTC", 35.49),
        ("35 <b>$</b> <sup>49</sup>", 35.49),
        ("35<b>zł</b><span class=dec>49</span>", 35.49),
        ("35 <span class=cents>49 €</span>", 35.49),
        ("$35<span>49</span> <del>$45<span>99</span></del>", 35.49),
        ("$35<sup>49</sup><sup>12</sup>", 35.49),
        ("$35<span>49</span> - $45<span>99</span>", 35.49),
        ("$35<span class=cents>5</span>", 35.5),
        ("-$35<span>49</span>", -35.49),
        ("$1,299 <span>49</span>", 1299.49),
        ("1.299<span>49</span> €", 1299.49),
        ("1 299 <small>49</small> Kč", 1299.49),
        ("CHF 1’299<span>49</span>", 1299.49),
        ("<span>1</span> <span>299</span><sup>49</sup> zł", 1299.49),
        ("<span>1</span><span>299</span> €", 1299),
    ],
)
def test_other_spellings_of_one_price(markup, expected):
    assert price(markup) == expected


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("$35 <span class=reviews>49</span>", 35),
        ("$35 <span>49</span> reviews", 35),
        ("$35 <span>120</span> sold", 35),
        ("$35<span>49 sold</span>", 35),
        ("$35<span>20%</span>", 35),
        ("$35 <small>20% off</small>", 35),
        ("$35<sup><a href=#n>12</a></sup>", 35),
        ("$35 <del>49</del>", 35),
        ("35 € <del>49</del>", 35),
        ("<del>49</del><ins>35</ins> €", 35),
        ("<del>120</del> <ins>100</ins> €", 100),
        ("<span class=old>49</span> <span>35</span> €", 35),
        ("<b>$35</b><b>$49</b>", 35),
        ("<b>$</b>35 <b>$</b><sup>49</sup>", 35),
        ("<b>35 €</b><b>49 €</b>", 35),
        ("<span class=qty>2</span> <span>35 €</span>", 35),
        ("Pack of 2 $<span>35</span>", 35),
        ("<span>£35.00</span><span>0 bids</span>", 35),
        ("<span>4.5</span><span>12</span>", 4.5),
        ("<span>10</span>, <span>12</span>", 10),
        ("<span>10</span> - <span>20</span> €", 10),
    ],
)
def test_two_numbers_that_are_not_one_price_stay_apart(markup, expected):
    assert price(markup) == expected


@pytest.mark.parametrize(
    "markup",
    ["<b>35</b> <b>49</b> €", "<b>$35</b> <b>49</b>", "$35 49", "35 49 €", "35 $ 49", "35 49"],
)
def test_digits_that_may_or_may_not_be_cents_are_null_and_counted(markup):
    found = item(f"<p>{markup}</p>", {"price": {"selector": "p", "type": "number"}})
    assert found.values == {"price": None}
    assert "cents" in found.unconverted[0].message


def test_every_way_of_reading_a_number_sees_the_cents():
    markup = "<dl><dt>Price<dd>Now $35<span>49</span> each</dl>"
    assert value(markup, xpath="//dd", type="number") == 35.49
    assert value(markup, "dd", type="number", multiple=True) == [35.49]
    assert value(markup, "dd", type="number", pattern=r"Now \$([\d.]+)") == 35.49
    assert value(markup, "dd", type="number", decimal_separator=",") == 35.49
    rows = {"key_selector": "dt", "value_selector": "dd"}
    assert value(markup, "dl", type="number", **rows) == {"Price": 35.49}


def test_a_stage_that_joins_the_cents_itself_still_works():
    assert price("$35<span>49</span>", stage="return value / 100") == 35.49


TAGS = ["<sup>", "</sup>", "<b>", "</b>", "<del>", "<p>", "<pre>", "<i class=cents>"]
TEXTS = ["1", "35", "299", "٣٥", " ", ".", ",", "€", "USD", "%", "x", "\n", "\U0010fff0"]


@given(st.lists(st.sampled_from(TAGS + TEXTS), max_size=14))
def test_any_markup_gives_a_number_or_null(parts):
    assert isinstance(price("".join(parts)), int | float | None)


def test_real_pages_with_raised_cents_give_their_price():
    pages = [each for each in corpus("pages/products.jsonl.xz") if str(each["shop"]) == "32"]
    assert pages
    for each in pages:
        root = Scope.of(parse_document(page(each["html"]))).node
        assert amount_text(node := root.css_first(".product-new-price")) != visible_text(node)
        found = value(each["html"], ".product-new-price", type="number")
        assert found == float(each["truth"]["price"][0])
