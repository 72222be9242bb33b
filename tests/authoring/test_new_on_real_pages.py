"""A floor for `new` on a part of the real pages. benchmarks/new.py scores them all."""

from benchmarks.new import listing, rows, scores, single
from tests.support.needs import corpus_file


def test_most_real_listings_get_their_items_and_their_paging():
    outcomes = [listing(row) for row in rows(corpus_file("pages/listings.jsonl.xz"))[::2]]
    assert sum(each.is_right for each in outcomes) >= 7


def test_a_real_products_url_gives_its_own_values():
    pages = rows(corpus_file("pages/products.jsonl.xz"))[::8]
    outcomes = list(map(single, pages))
    assert not any('"listing"' in each.config for each in outcomes)
    assert min(scores(pages, outcomes).values()) >= 0.8
