import pytest

from benchmarks.products import answers, f1_scores, parsed
from bylgja.extract.product import product_of
from tests.support.needs import corpus


def test_a_wrong_answer_costs_more_than_none():
    rows = [{"truth": {"price": ["5.00"], "sku": ["A"], "availability": ["InStock"]}}] * 2
    right = {"price": 5, "sku": "A", "availability": "InStock"}
    scores = f1_scores(rows, [right, right | {"price": 6, "sku": None}])
    assert scores == {"price": 0.5, "sku": 2 / 3, "availability": 1}


@pytest.mark.parametrize(("has_data", "floor"), [(True, 0.93), (False, 0.87)])
def test_real_product_pages_score_above_a_floor(has_data, floor):
    rows = corpus("pages/products.jsonl.xz")
    scores = f1_scores(rows, answers(rows, has_data))
    assert min(scores.values()) >= floor, scores


def test_no_real_listing_is_taken_for_a_product():
    rows = corpus("pages/listings.jsonl.xz")
    assert [row["id"] for row in rows if product_of(parsed(row)).found] == []
