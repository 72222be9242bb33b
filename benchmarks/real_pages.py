"""Builds a site out of saved real pages, and checks the records that a crawler took from it."""

import json
import lzma
import math
import random
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

import lxml.etree
import lxml.html

from benchmarks.catalogue import CONNECTIONS, PER_LISTING, WrongRecords, one_for_each

# Common things from the top to the bottom of a page. Most pages lack some of them.
FIELDS = {
    "page_title": {"selector": "title"},
    "heading": {"selector": "h1"},
    "subheading": {"selector": "h2"},
    "price": {"selector": "[itemprop=price]"},
    "crumb": {"selector": ".breadcrumb a"},
    "summary": {"selector": "meta[name=description]", "attr": "content"},
    "canonical": {"selector": "link[rel=canonical]", "attr": "href"},
    "image": {"selector": "meta[property='og:image']", "attr": "content"},
    "button": {"selector": "form button"},
    "legal": {"selector": "footer a"},
}
CONFIG = {
    "sources": [
        {"url": "${SITE}/list/0.html", "pagination": {"next_selector": "a.next", "max_pages": 2000}}
    ],
    "request": {"rate_limit": 0, "concurrency": CONNECTIONS},
    "listing": {"link_selector": "a.go"},
    "fields": FIELDS,
}
# Parsers build different trees from broken markup, so some values may differ from lxml's.
TOLERATED_SHARE = 0.1


class RealSite:
    """`size` item pages, which repeat the folder's pages in turn, behind plain listings."""

    def __init__(self, folder: Path, size: int) -> None:
        self.size = size
        self.pages: list[bytes] = []
        self._readings: list[dict[str, set[str]]] = []
        pages = [page.encode(errors="replace") for page in _read_pages(folder)]
        random.Random(7).shuffle(pages)  # so that a small site is a fair sample
        for page in pages:
            readings = _readings(page)
            # A page with no field at all is an error to bylgja, and an empty record to Scrapy.
            if any("" not in values for values in readings.values()):
                self.pages.append(page)
                self._readings.append(readings)
            if len(self.pages) == size:
                break
        if not self.pages:
            sys.exit(f"{folder} has no usable page. Name a folder of .html or .jsonl.xz files.")

    def write(self, folder: Path) -> None:
        for name in ("saved", "item", "list"):
            (folder / name).mkdir(parents=True)
        for number, page in enumerate(self.pages):
            (folder / f"saved/{number}.html").write_bytes(page)
        for number in range(self.size):
            (folder / f"item/{number}.html").symlink_to(f"../saved/{number % len(self.pages)}.html")
        for page, first in enumerate(range(0, self.size, PER_LISTING)):
            numbers = range(first, min(first + PER_LISTING, self.size))
            links = "".join(
                f'<li><a class="go" href="/item/{n}.html">Item {n}</a></li>' for n in numbers
            )
            more = f'<a class="next" href="{page + 1}.html">Next</a>' * (numbers.stop < self.size)
            (folder / f"list/{page}.html").write_text(f"<!DOCTYPE html><ul>{links}</ul>{more}")

    def check(
        self, records: Iterable[Mapping[str, Any]], address: str, fields: Collection[str]
    ) -> None:
        """Raise WrongRecords unless each item has one record, and nearly all values are right."""
        wrong = defaultdict(dict)  # for each field, a complaint for each saved page
        for number, record in one_for_each(records, address, self.size):
            page, url = number % len(self.pages), record["_url"]
            for name in fields:
                found, right = _without_spaces(record.get(name)), self._readings[page][name]
                if found not in right and found not in (urljoin(url, it) for it in right if it):
                    wrong[name][page] = f"{url}: {name} is {found!r}, not one of {sorted(right)}"
        present = Counter(name for page in self._readings for name in fields if any(page[name]))
        are_many = sum(map(len, wrong.values())) > TOLERATED_SHARE * present.total()
        for name, complaints in wrong.items():
            if are_many or len(complaints) > math.ceil(TOLERATED_SHARE * (present[name] or 1)):
                example = next(iter(complaints.values()))
                raise WrongRecords(f"{name} differs on {len(complaints)} page(s), as in {example}")


def _read_pages(folder: Path) -> Iterator[str]:
    for file in sorted(filter(Path.is_file, folder.rglob("*"))):
        if file.suffix.lower() in (".html", ".htm"):
            yield file.read_bytes().decode(errors="replace")
        elif file.name.endswith(".jsonl.xz"):
            with lzma.open(file) as lines:
                for row in map(json.loads, filter(bytes.strip, lines)):
                    yield from (row[key] for key in ("html", "next_html") if row.get(key))


def _readings(page: bytes) -> dict[str, set[str]]:
    """Return the values that each field may have according to lxml, with "" for no value.

    For text there are two: bylgja reads all the text of the first match, and the peers read the
    first text node of any match.
    """
    root = lxml.etree.fromstring(page, lxml.html.HTMLParser(encoding="utf-8")) if page else None
    readings = {}
    for name, field in FIELDS.items():
        matches = [] if root is None else root.cssselect(field["selector"])
        if attribute := field.get("attr"):
            values = [match.get(attribute) for match in matches if attribute in match.attrib]
            values = values[:1] + [value for value in values if value.strip()][:1]
        else:
            values = [_shown_text(match) for match in matches[:1]]
            values += [text for match in matches for text in match.xpath("text()")][:1] or [""]
        readings[name] = set(map(_without_spaces, values or [""]))
    return readings


def _shown_text(element: lxml.html.HtmlElement) -> str:
    return "".join(element.xpath(".//text()[not(parent::script or parent::style)]"))


def _without_spaces(value: str | None) -> str:
    return "".join((value or "").split())
