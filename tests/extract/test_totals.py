import random

import pytest

from bylgja.extract.listing.totals import parse_total
from bylgja.model.extraction import Total
from tests.extract.pages import URL, listed


@pytest.mark.parametrize(
    "text",
    [
        "1234",
        "(1,234)",
        "1,234 results",
        "Showing 1\u201312 of 1,234 results",
        "Showing 1 to 12 of 1,234 entries (filtered from 9,000 total entries)",
        "Showing 12 of 1234",
        "Showing all 1234 results",
        "You've viewed 24 out of 1234 products",
        "12 products of 1234",
        "12/1234",
        "Items 1-12 of 1234 total",
        "1-12 von 1.234",
        "1 à 12 sur 1\u202f234 résultats",
        "1\u201312 von 1'234",
        "Mostrando 1 a 9 de 1234 (138 páginas)",
        "Showing 1 to 15 of 1234 (83 Pages)",
        "Новости 1 - 20 из 1 234",
        "1234件中 1\uff5e20件を表示",
        "共 1234 条 第 1 页",
        "Page 1 of 103 (1,234 items)",
        "Page 1 of 103 1234 items",
        "Seite 1 von 103, 1.234 Treffer",
        "1234 results, page 2 of 103",
        "1234 lamps, page 2",
        "Page 2: 1234 lamps",
        "1234 results (12 per page)",
        "5000 items per page, 1234 items",
        'Search for "2000 of 3000": 1234 hits',
        "1234 results for rtx 4090",
        "1234 lamps under $5000",
        "Results: 1234 (0.42 seconds)",
        "1234 lamps, showing 1-12",
        "Showing 1-12 (1234)",
        "Total: 1234",
    ],
)
def test_a_count_is_found_among_other_numbers(text):
    assert parse_total(text) == Total(1234)


@pytest.mark.parametrize(
    ("text", "total"),
    [
        ("About 1,200 results (0.31 seconds)", Total(1200, "about")),
        ("1-10 von ca. 1.200", Total(1200, "about")),
        ("1.2k jobs", Total(1200, "about")),
        ("1000+", Total(1000, "at least")),
        ("1-48 of over 1,000 results", Total(1000, "at least")),
        ("1,23,456 results", Total(123456)),
        ("0 results", Total(0)),
        ("Page 1 of 3", None),
        ("Showing 1-12", None),
        ("Sorted by name", None),
        ("9" * 5000, None),
    ],
)
def test_a_count_may_be_rough_or_missing(text, total):
    assert parse_total(text) == total


def test_any_count_is_read_with_any_separator():
    chance = random.Random(3)
    for _ in range(500):
        count = chance.randrange(1, 10 ** chance.randrange(1, 9))
        number = f"{count:,}".replace(",", chance.choice(["", ",", ".", " ", "\xa0", "'"]))
        form = chance.choice(["{}", "1-1 of {} results", "Page 2 of 9 ({} items)", "{} Treffer"])
        assert parse_total(form.format(number)) == Total(count)


@pytest.mark.parametrize(
    ("body", "rule", "expected"),
    [
        ({"n": 36}, {"total_path": "n"}, Total(36)),
        ({"n": "36"}, {"total_path": "n"}, Total(36)),
        ({"n": -1}, {"total_path": "n"}, "finds no count in '-1'"),
        ({"n": True}, {"total_path": "n"}, "finds no count in 'true'"),
        ({}, {"total_path": "n"}, "total_path finds nothing"),
        ({}, {"total_selector": "b"}, "use total_path"),
        ("<b>Lamps</b><b>36</b>", {"total_selector": "b"}, Total(36)),
        ("<b data-n=36>", {"total_selector": "b::attr(data-n)"}, Total(36)),
        ("<p>", {"total_selector": "b"}, "total_selector finds nothing"),
        ("<p>", {"total_path": "n"}, "use total_selector"),
    ],
)
def test_a_key_gives_the_count_or_the_reason_for_none(body, rule, expected):
    is_html = isinstance(body, str)
    total = listed(
        body if is_html else {"items": [], **body},
        sources=[{"url": URL, "pagination": rule}],
        listing={"link_selector": "a"} if is_html else {"items_path": "items"},
    ).total
    assert total == expected if isinstance(expected, Total) else expected in total
