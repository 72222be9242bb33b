"""Scores `"retrieve": "product"` on annotated product pages, and measures its CPU time.

Run it with: python -m benchmarks.products DIR

DIR holds products.jsonl.xz. Each line is a page's `html` and `path`, its `truth` with the accepted
values of each field, and perhaps `peers` with the answers of other extractors.
"""

import argparse
import json
import lzma
import re
import statistics
import sys
import time
from collections.abc import Mapping, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any

from bylgja.extract.document import Document, parse_document
from bylgja.extract.product import product_of
from bylgja.model.fetching import Page

FIELDS = ("price", "sku", "availability")
ROUNDS = 7

Row = Mapping[str, Any]

_DATA = re.compile(
    r"""<script\b.*?</script> | <meta[^>]*(?:og:|product:)[^>]*>
      | \s(?:itemprop|itemtype|typeof)=(?:"[^"]*"|[^\s>]+)""",
    re.I | re.S | re.X,
)


def parsed(row: Row, has_data: bool = True) -> Document:
    """Without `has_data`, the page loses its scripts, microdata and Open Graph."""
    html = row["html"] if has_data else _DATA.sub("", row["html"])
    page = Page(f"http://own.example{row['path']}", html.encode(errors="replace"))
    return parse_document(page, "utf-8")


def answers(rows: Sequence[Row], has_data: bool = True) -> list[Row]:
    products = (product_of(parsed(row, has_data)) for row in rows)
    return [{name: product.value(name) for name in FIELDS} for product in products]


def f1_scores(rows: Sequence[Row], given: Sequence[Row]) -> dict[str, float]:
    """An answer is right if it equals one of the accepted values. No answer costs only recall."""
    scores = {}
    for name in FIELDS:
        truths = [{_comparable(name, each) for each in row["truth"][name]} for row in rows]
        values = [_comparable(name, each.get(name)) for each in given]
        right = sum(value in truth for value, truth in zip(values, truths, strict=True))
        answered = sum(value is not None for value in values)
        scores[name] = 2 * right / max(1, answered + sum(map(bool, truths)))
    return scores


def _comparable(name: str, value: object) -> object:
    if value in (None, ""):
        return None
    return Decimal(str(value)) if name == "price" else value


def cpu_milliseconds(rows: Sequence[Row]) -> list[float]:
    """Return each page's least time over the rounds, as the first page of its shop would take."""
    caches = [
        each
        for name, module in sys.modules.items()
        if name.startswith("bylgja.extract.product")
        for each in vars(module).values()
        if hasattr(each, "cache_clear")
    ]

    def once(row: Row) -> float:
        document = parsed(row)
        for cache in caches:
            cache.cache_clear()
        start = time.thread_time()
        product_of(document)
        return 1000 * (time.thread_time() - start)

    rounds = [[once(row) for row in rows] for _ in range(ROUNDS)]
    return [min(times) for times in zip(*rounds, strict=True)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, metavar="DIR", help="holds products.jsonl.xz")
    file = parser.parse_args().folder / "products.jsonl.xz"
    if not file.is_file():
        parser.error(f"{file} does not exist.")
    with lzma.open(file) as lines:
        rows = [json.loads(line) for line in lines if line.strip()]
    table = {"bylgja": answers(rows), "bylgja, visible page alone": answers(rows, has_data=False)}
    for peer in rows[0].get("peers", ()):
        table[peer] = [row["peers"][peer] for row in rows]
    print(f"| F1 on {len(rows)} pages | Price | SKU | Availability |\n|---|---|---|---|")
    for name, given in table.items():
        print(f"| {name} |", *(f"{score:.3f} |" for score in f1_scores(rows, given).values()))
    times = cpu_milliseconds(rows)
    print(
        f"\nCPU time a page: {statistics.mean(times):.1f} ms on average, {max(times):.1f} at most"
    )


if __name__ == "__main__":
    main()
