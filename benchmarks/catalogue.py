"""Writes the generated shop: pages of about 57 KB and 900 elements."""

import os
import random
from collections.abc import Collection, Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import Any

PER_LISTING = 50
CONNECTIONS = 16
CONFIG = {
    "sources": [
        {
            "url": "${SITE}/list/0.html",
            "pagination": {"next_selector": "a.onward", "max_pages": 2000},
        }
    ],
    "request": {"rate_limit": 0, "concurrency": CONNECTIONS},
    "listing": {"link_selector": ".listed a.tile-link"},
    "fields": {
        "title": {"selector": "h1.item-name"},
        "price": {"selector": ".offer .amount"},
        "code": {"selector": "[itemprop=mpn]"},
        "maker": {"selector": "a.maker"},
        "supply": {"selector": ".supply"},
        "score": {"selector": "div.score", "attr": "data-score"},
        "aisle": {"selector": ".trail li.here a"},
        "photo": {"selector": "#photo", "attr": "src"},
        "summary": {"selector": "#about > p"},
        "height": {"selector": "table.facts td.height"},
    },
}
ROBOTS = "User-agent: *\nDisallow: /basket\nDisallow: /*?sort=\nAllow: /\n"


class WrongRecords(Exception):
    pass


def one_for_each(
    records: Iterable[Mapping[str, Any]], address: str, size: int
) -> Iterator[tuple[int, Mapping[str, Any]]]:
    """Yield each record with its item's number. Raise WrongRecords unless they pair off."""
    awaited = {f"{address}/item/{number}.html": number for number in range(size)}
    for record in records:
        if (url := record.get("_url")) not in awaited:
            raise WrongRecords(f"{url} is no item of the shop, or has two records")
        yield awaited.pop(url), record
    if awaited:
        raise WrongRecords(f"{len(awaited)} record(s) missing, such as {next(iter(awaited))}")


class Catalogue:
    """Menus come first in a page, the fields after some 350 elements, and a script last."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._chance = chance = random.Random(7)
        sounds = [first + second for first in "bdghklmnrstv" for second in "aeiou"]
        self._words = [
            "".join(chance.choices(sounds, k=chance.randint(2, 4))) + chance.choice("nrs")
            for _ in range(2000)
        ] + ["smjör", "crème"]
        self._head = "".join(f'<meta name="n{n}" content="{self._text(3)}">' for n in range(15))
        self._style = "".join(f".gap-{n}{{padding:{n}px;opacity:.{n}}}" for n in range(60))
        self._menu = "".join(self._column("flyout", 15) for _ in range(10))
        self._foot = "".join(self._column("bottom", 10) for _ in range(6))
        self._script = "".join(
            f"on('e{n}', (x, y) => x < y ? log('<b>' + x + '</b>') : send('{self._text(4)}'));\n"
            for n in range(141)
        )
        # Pages draw their padding from these, so that a large shop is written quickly.
        self._opinions = [self._opinion() for _ in range(500)]
        self._alike = [self._tile(chance.randrange(size), "alike", "€9.99") for _ in range(500)]
        self._right = [self._values(number) for number in range(size)]

    @property
    def listings(self) -> int:
        return -(-self.size // PER_LISTING)

    def write(self, folder: Path) -> None:
        for name in ("item", "list"):
            (folder / name).mkdir(parents=True)
        (folder / "robots.txt").write_text(ROBOTS)
        self._write(folder, range(self.size))

    def reprice(self, folder: Path, count: int) -> None:
        """Changes the price of `count` items, on their pages and on their listings."""
        numbers = self._chance.sample(range(self.size), count)
        for number in numbers:
            self._right[number]["price"] = f"€{float(self._right[number]['price'][1:]) + 1:.2f}"
        self._write(folder, numbers)

    def check(
        self, records: Iterable[Mapping[str, Any]], address: str, fields: Collection[str]
    ) -> None:
        """Raise WrongRecords unless each item has one record, with all these fields right."""
        for number, record in one_for_each(records, address, self.size):
            for name in fields:
                if (found := record.get(name)) != (right := self._right[number][name]):
                    raise WrongRecords(f"{record['_url']}: {name} is {found!r}, not {right!r}")

    def _write(self, folder: Path, numbers: Iterable[int]) -> None:
        listings = set()
        for number in numbers:
            _replace(folder / f"item/{number}.html", self._detail(self._right[number]))
            listings.add(number // PER_LISTING)
        for page in listings:
            _replace(folder / f"list/{page}.html", self._listing(page))

    def _values(self, number: int) -> dict[str, str]:
        chance = self._chance
        return {
            "title": f"{self._text(4)} & sons",
            "price": f"€{chance.uniform(1, 900):.2f}",
            "code": f"M{number:07}",
            "maker": self._text(1),
            "supply": chance.choice(["On the shelf", "To order"]),
            "score": f"{chance.uniform(1, 5):.1f}",
            "aisle": self._text(2),
            "photo": f"/photos/{number}.jpg",
            "summary": self._text(40),
            "height": f"{chance.randint(1, 200)} cm",
            "batch": f"B{chance.randrange(10_000)}",
        }

    def _listing(self, page: int) -> str:
        numbers = range(page * PER_LISTING, min((page + 1) * PER_LISTING, self.size))
        main = "".join(self._tile(n, "listed", self._right[n]["price"]) for n in numbers)
        if numbers.stop < self.size:
            main += f'<a class="onward" href="{page + 1}.html">More</a>'
        return self._page(main)

    def _detail(self, values: dict[str, str]) -> str:
        text, draw = self._text, self._chance.sample
        item = (
            '<ol class="trail"><li><a href="/">Start</a></li><li class="step here"><a href="/a">'
            '{aisle}</a></li></ol><div class="item split"><img id="photo" src="{photo}"><h1 class="'
            'item-name big">{title}</h1><a class="maker quiet" href="/m">{maker}</a><div class="'
            'offer"><b class="amount bold">{price}</b></div><i itemprop="mpn">{code}</i><p class="'
            'supply tag">{supply}</p><div class="score row" data-score="{score}"></div></div>'
            '<section id="about"><h2>About it</h2><p>{summary}</p>'
        ).format_map({name: escape(value) for name, value in values.items()})
        facts = "".join(f"\n<tr><th>{text(1)}</th><td>{text(2)}</td></tr>" for _ in range(19))
        return self._page(
            f"{item}{''.join(f'<p>{text(45)}</p>' for _ in range(3))}</section>"
            f'<table class="facts grid">{facts}<tr><th>Height</th><td class="height">'
            f"{values['height']}</td></tr></table>"
            + "".join(draw(self._opinions, 20) + draw(self._alike, 30)),
            f'<small class="batch">{values["batch"]}</small>',
        )

    def _opinion(self) -> str:
        return (
            f'\n<article class="opinion gap"><div class="opinion-top row"><b class="opinion-by">'
            f'{self._text(2)}</b><time>May</time><i class="opinion-mark">★★★★</i></div><h4 class="'
            f'opinion-head">{self._text(3)}</h4><p class="opinion-text">{self._text(36)}</p>'
            "</article>"
        )

    def _tile(self, number: int, kind: str, price: str) -> str:
        title = random.Random(number).choices(self._words, k=3)
        return (
            f'\n<div class="tile {kind} raised"><a class="tile-link" href="/item/{number}.html">'
            f'<img class="tile-photo" src="/small/{number}.jpg" alt="{title[0]} {title[1]}"></a>'
            f'<div class="tile-text"><h3 class="tile-name">{" ".join(title)}</h3><span class="'
            f'tile-amount">{price}</span><button class="key small">Buy</button></div></div>'
        )

    def _page(self, main: str, last: str = "") -> str:
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Shop</title>'
            f'{self._head}<style>{self._style}</style></head><body class="shop"><header class="top"'
            f'><nav class="bar">{self._menu}</nav></header><main class="middle">{main}</main>'
            f'<footer class="end">{self._foot}{last}</footer><script>{self._script}</script>'
            "</body></html>"
        )

    def _column(self, kind: str, links: int) -> str:
        rows = "".join(
            f'\n<li class="{kind}-row"><a class="{kind}-a" href="/a/{n}">{self._text(2)}</a></li>'
            for n in range(links)
        )
        return f'<div class="column narrow"><ul class="{kind}">{rows}</ul></div>'

    def _text(self, words: int) -> str:
        return " ".join(self._chance.choices(self._words, k=words))


def _replace(file: Path, text: str) -> None:
    """A server's validators count whole seconds, so a page that changes gets a later one."""
    before = file.stat().st_mtime if file.exists() else 0
    file.write_text(text, encoding="utf-8")
    if file.stat().st_mtime < before + 1:
        os.utime(file, (before + 1, before + 1))
