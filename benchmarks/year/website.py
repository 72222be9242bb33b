"""A site that changes from day to day, knows its own truth, and notes what it is asked for."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from benchmarks.guard.sites import Items, Page, priced
from benchmarks.year.designs import Design
from benchmarks.year.serving import Reply, Server

NOT_FOUND = Reply(404, "<title>Not found</title><h1>Not found</h1>")
HOME = "<title>Harbour</title><h1>Welcome to Harbour</h1><p>See <a href='/list'>all we have</a>."
_OTHER_PAGES = {
    "/": HOME,
    "/robots.txt": "User-agent: *\nDisallow: /basket\n",
    "/login": "<title>Sign in</title><h1>Sign in</h1><form><input type=password></form>",
}
_SIZES = {"api": 120, "csv": 200, "library": 24}
_USUAL_SIZE = 40


class Asked(NamedTuple):
    path: str
    item: int | None  # if it is an item's page
    page: int | None  # if it is a listing page


@dataclass
class Event:
    """Something that happens to a site. It lasts for as many days as it has shares."""

    kind: str
    variant: str
    is_fault: bool
    shares: tuple[float, ...]  # of the items that it reaches, on each day
    seed: float
    edit: Callable[[Page, Random], None] | None = None
    # Takes the request and the true reply, and may return another.
    answer: Callable[["Website", Asked, Reply], Reply | None] | None = None
    design: Design | None = None  # It stays, and the fault lasts until the config reads it.
    refuses_all: bool = False
    age: int = field(default=0, init=False)

    @property
    def share(self) -> float:
        return self.shares[min(self.age, len(self.shares) - 1)]

    def reaches(self, item: int) -> bool:
        return Random(f"{self.seed} {item}").random() < self.share


class Website:
    def __init__(self, name: str, host: str, design: Design, dice: Random) -> None:
        self.name, self.design, self._dice = name, design, dice
        self._size = _SIZES.get(design.layout, _USUAL_SIZE)
        self.items: Items = {}  # all that there have been
        self.live: list[int] = []  # newest first
        self.add_items(self._size)
        self.event: Event | None = None
        self.restyle: Event | None = None  # the last one, which stays
        # What an item's page does once the item has left: it is gone, redirects, or stays.
        self._leftover = dice.choice(("gone", "gone", "redirect", "stays"))
        self.requests: list[tuple[Asked, bool]] = []  # each with whether its reply was faulty
        self.on_request: Callable[[], None] = lambda: None
        self.server = Server(host, self._answer, design.item.has_etags)

    def add_items(self, count: int, price_factor: float = 1) -> None:
        for number in range(len(self.items) + 1, len(self.items) + count + 1):
            item = self.design.item.new_item(number)
            usual = self.design.item.rounded(item["price"] * price_factor)
            self.items[number] = {**item, **priced(usual), "usual_price": usual}
            self.live.insert(0, number)

    def remove_items(self, count: int) -> None:
        for number in self._dice.sample(self.live, count):
            self.live.remove(number)

    def update(self, number: int, **values: Any) -> None:
        self.items[number] = {**self.items[number], **values}

    def churn(self) -> None:
        """Change a few prices, stocks and review counts, and let a few items come and go."""
        dice, kind, scale = self._dice, self.design.item, max(self._size // _USUAL_SIZE, 1)
        for number in dice.sample(self.live, dice.randint(1, 5) * scale):
            factor = dice.choice((0.8, 0.9, 0.95, 1, 1.05, 1.1, 1.2))
            self.update(number, **priced(kind.rounded(self.items[number]["usual_price"] * factor)))
        for number in dice.sample(self.live, dice.randint(0, 3) * scale):
            self.update(number, **kind.stocked(dice.random() > 0.25))
        for number in dice.sample(self.live, 2 * scale):  # The listing does not show this.
            self.update(number, count=self.items[number]["count"] + dice.randint(1, 3))
        if self.design.layout == "library":  # Nobody adds URLs, so few items may leave.
            self.remove_items(dice.random() < 0.03 and len(self.live) > self._size / 2)
            return
        is_large = len(self.live) > self._size
        self.remove_items(dice.choice((0, 1, 1, 2) if is_large else (0, 0, 1)) * scale)
        self.add_items(dice.choice((0, 0, 1) if is_large else (0, 1, 1, 2)) * scale)

    @property
    def listed(self) -> list[int]:
        """The items that a crawl can find."""
        return self.live[: self.design.page_size] if self.design.layout == "feed" else self.live

    @property
    def listing_pages(self) -> int:
        return (self.design.layout != "library") * -(-len(self.listed) // self.design.page_size)

    def page(self, number: int, *, with_event: bool = True) -> Page:
        event = self.event if with_event and self.event and self.event.reaches(number) else None
        design = (event and event.design) or self.design
        page = Page(design.item, self.items[number], self.items)
        for each in (None if event and event.design else self.restyle, event):
            if each and each.edit:
                each.edit(page, Random(each.seed))
        return page

    def untrue_fields(self, number: int, values: dict[str, Any]) -> list[str]:
        """Return the fields, of those in `values`, that are not the item's truth today."""
        kind, truth = self.design.item, self.page(number).truth
        names = (name for name in kind.fields if name in values)
        return [name for name in names if not kind.is_true(name, values[name], truth)]

    def listing(self, page: int, numbers: list[int] | None = None, *, ends: bool = False) -> Reply:
        """Return a listing page. A fault may give it other items, or end the listing at it."""
        event, size = self.event, self.design.page_size
        design = event.design if event and event.design and event.share == 1 else self.design
        numbers = self.listed[(page - 1) * size : page * size] if numbers is None else numbers
        entries = [design.entry(self.page(number)) for number in numbers]
        next_path = None if ends or page >= self.listing_pages else f"/list?page={page + 1}"
        kind, text = design.listing(entries, next_path, len(self.listed))
        usual = (self.design.entry(self.page(number, with_event=False)) for number in numbers)
        is_faulty = bool(event and event.is_fault) and (
            design.words != self.design.words
            or (design is not self.design and design.layout == "csv")
            or (not design.has_item_pages and entries != list(usual))
        )
        return Reply(200, text, {"Content-Type": f"{kind}; charset=utf-8"}, is_faulty)

    def _answer(self, path: str, _body: bytes) -> Reply:
        self.on_request()
        listing = re.fullmatch(r"/list(?:\?page=(\d+))?", path)
        asked = Asked(path, item_in(path), int(listing[1] or 1) if listing else None)
        reply = self._true_reply(asked)
        if self.event and self.event.answer and (other := self.event.answer(self, asked, reply)):
            reply = other._replace(is_faulty=True)
        self.requests.append((asked, reply.is_faulty))
        return reply

    def _true_reply(self, asked: Asked) -> Reply:
        if asked.page:
            return self.listing(asked.page) if asked.page <= self.listing_pages else NOT_FOUND
        if asked.item not in self.items:
            return Reply(200, _OTHER_PAGES[asked.path]) if asked.path in _OTHER_PAGES else NOT_FOUND
        if asked.item not in self.live:
            if self._leftover == "gone" or self.design.layout == "library":
                return NOT_FOUND
            if self._leftover == "redirect":
                return Reply(302, "", {"Location": "/list"})
        if asked.path != self.items[asked.item]["path"]:
            return Reply(301, "", {"Location": self.items[asked.item]["path"]})
        text = self.page(asked.item).write()
        is_faulty = bool(self.event and self.event.is_fault and self.event.reaches(asked.item))
        is_faulty = is_faulty and text != self.page(asked.item, with_event=False).write()
        return Reply(200, text, is_faulty=is_faulty)


def item_in(url: str) -> int | None:
    match = re.search(r"/p/(\d+)", url)
    return int(match[1]) if match else None
