"""Writes the shop that crawl speed is measured on: pages of about 57 KB and 1,200 elements."""

import random
from html import escape
from pathlib import Path

PER_LISTING = 50
CONFIG = {
    "sources": [
        {
            "url": "${SITE}/list/0.html",
            "pagination": {"next_selector": "a.onward", "max_pages": 2000},
        }
    ],
    "request": {"rate_limit": 0, "concurrency": 16},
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


class Catalogue:
    def __init__(self, size: int) -> None:
        self._size = size
        self._chance = chance = random.Random(7)
        self._words = ["".join(chance.choices("aeioulmnrstkþé", k=6)) for _ in range(3000)]
        self._head = "".join(f'<meta name="n{n}" content="{self._text(3)}">' for n in range(15))
        self._menu = "".join(f"<ul class='flyout'>{self._links(15)}</ul>" for _ in range(12))
        self._foot = "".join(f"<ul class='column wide'>{self._links(10)}</ul>" for _ in range(6))
        self._script = "".join(
            f"on('e{n}', (x, y) => x < y ? log('<b>' + x + '</b>') : send('{self._text(4)}'));\n"
            for n in range(112)
        )

    def write(self, folder: Path) -> dict[str, dict[str, str]]:
        """Returns the right values of each page, by its path."""
        for name in ("item", "list"):
            (folder / name).mkdir(parents=True)
        right = {f"/item/{number}.html": self._values(number) for number in range(self._size)}
        for path, values in right.items():
            (folder / path[1:]).write_text(self._detail(values), encoding="utf-8")
        for page, first in enumerate(range(0, self._size, PER_LISTING)):
            numbers = range(first, min(first + PER_LISTING, self._size))
            main = "".join(self._tile(number, "listed") for number in numbers)
            if numbers.stop < self._size:
                main += f'<a class="onward" href="{page + 1}.html">More</a>'
            (folder / f"list/{page}.html").write_text(self._page(main), encoding="utf-8")
        return right

    def _values(self, number: int) -> dict[str, str]:
        chance = self._chance
        return {
            "title": f"{self._text(3)} & sons",
            "price": f"€{chance.uniform(1, 900):.2f}",
            "code": f"M{number:07}",
            "maker": self._text(1),
            "supply": chance.choice(["On the shelf", "To order"]),
            "score": f"{chance.uniform(1, 5):.1f}",
            "aisle": self._text(2),
            "photo": f"/photos/{number}.jpg",
            "summary": self._text(40),
            "height": f"{chance.randint(1, 200)} cm",
        }

    def _detail(self, values: dict[str, str]) -> str:
        text = self._text
        item = (
            '<ol class="trail"><li><a href="/">Start</a></li><li class="step here"><a href="/a">'
            '{aisle}</a></li></ol><img id="photo" src="{photo}"><h1 class="item-name big">{title}'
            '</h1><a class="maker quiet" href="/m">{maker}</a><div class="offer"><b class="amount '
            'bold">{price}</b></div><i itemprop="mpn">{code}</i><p class="supply tag">{supply}</p>'
            '<div class="score row" data-score="{score}"></div><section id="about"><p>{summary}</p>'
        ).format_map({name: escape(value) for name, value in values.items()})
        facts = "".join(f"<tr><th>{text(1)}</th><td>{text(2)}</td></tr>" for _ in range(19))
        opinions = "".join(
            f'<article class="opinion gap"><div class="opinion-top row"><b class="opinion-by">'
            f'{text(2)}</b><time>May</time><i class="opinion-mark">★★★</i></div><h4 class="'
            f'opinion-head">{text(3)}</h4><p class="opinion-text">{text(28)}</p></article>'
            for _ in range(20)
        )
        return self._page(
            f"{item}{''.join(f'<p>{text(45)}</p>' for _ in range(3))}</section>"
            f'<table class="facts grid">{facts}<tr><th>Height</th><td class="height">'
            f"{values['height']}</td></tr></table>{opinions}"
            + "".join(self._tile(self._chance.randrange(self._size), "alike") for _ in range(30))
        )

    def _tile(self, number: int, kind: str) -> str:
        return (
            f'<div class="tile {kind} raised"><a class="tile-link" href="/item/{number}.html"><img '
            f'class="tile-photo" src="/small/{number}.jpg" alt="{self._text(2)}"></a><div class="'
            f'tile-text"><h3 class="tile-name">{self._text(3)}</h3><span class="tile-amount">€'
            f'{self._chance.randint(1, 900)}</span><button class="key small">Buy</button>'
            "</div></div>"
        )

    def _page(self, main: str) -> str:
        return (
            f'<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Shop</title>'
            f"{self._head}</head><body><nav>{self._menu}</nav><main>{main}</main>"
            f"<footer>{self._foot}</footer><script>{self._script}</script></body></html>"
        )

    def _links(self, count: int) -> str:
        return "".join(
            f'\n<li class="flyout-row"><a class="flyout-link" href="/a/{n}">'
            f"<span>{self._text(2)}</span></a></li>"
            for n in range(count)
        )

    def _text(self, words: int) -> str:
        return " ".join(self._chance.choices(self._words, k=words))
