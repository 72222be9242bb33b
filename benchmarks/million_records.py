"""Fills a workspace with realistic records, their history and their runs, through the store."""

import json
import random
import uuid
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import accumulate, product
from pathlib import Path

from bylgja.config.workspace import Workspace
from bylgja.crawl.history import History
from bylgja.model import clock
from bylgja.model.fetching import Validators
from bylgja.model.records import Record, Value, Write, is_filled
from bylgja.model.runs import Run
from bylgja.store.store import Store, open_store

DAYS = 100
COMMON_WORD, RARE_WORD, RARE_WORD_RECORDS = "the", "zeppelin", 10

# Each source's share of the records, in percent: a few are large and most are small.
_SHARES = {
    "retail": (30, 10, 5, 2, 1, 1, 1, 1, 1, 1, 1, 1),
    "dmc": (15, 5, 1, 1, 1, 1, 1),
    "jobs": (12, 4, 1, 1, 1, 1),
}
SOURCES = {
    f"{vertical}{number}": (vertical, share)
    for vertical, shares in _SHARES.items()
    for number, share in enumerate(shares, start=1)
}
_SYLLABLES = ("ka", "lo", "mi", "ra", "ten", "sur", "vel", "dor", "an", "is", "ber", "qua", "nix")
_PLACES = ("Greece", "Italy", "South Africa", "South Korea", "North Macedonia", "México", "日本")
_SERVICES = ("Luxury Travel", "Group Travel", "Events", "Luxury Cruises", "Transfers", "Weddings")
_JAPANESE = ("東京タワーの夜景", "京都の手作りランプ", "大阪城を巡る旅", "北海道の温泉")
_REVISED_A_DAY = 0.0005  # this share of the records changes each day, and as many are removed


class _Author:
    """Writes values. Words follow Zipf's law, as those of a language do."""

    def __init__(self) -> None:
        self.random = random.Random(1)
        made_up = ["".join(parts) for parts in product(_SYLLABLES, repeat=4)]
        self.random.shuffle(made_up)
        vocabulary = [COMMON_WORD, "and", "with", "lamp", "café", "engineer", "brass", *made_up]
        weights = list(accumulate(1 / rank for rank in range(1, len(vocabulary) + 1)))
        self._text = self.random.choices(vocabulary, cum_weights=weights, k=2_000_000)
        self.by_vertical: dict[str, Callable[[int], dict[str, Value]]] = {
            "retail": self._product,
            "dmc": self._agency,
            "jobs": self._job,
        }

    def _words(self, count: int) -> str:
        start = self.random.randrange(len(self._text) - count)
        return " ".join(self._text[start : start + count])

    def _product(self, number: int) -> dict[str, Value]:
        pick = self.random
        return {
            "title": pick.choice(_JAPANESE) if number % 50 == 0 else self._words(4).title(),
            "price": f"{pick.uniform(1, 3000):,.2f}",
            "sku": f"SKU-{number:07}",
            "brand": self._words(1),
            "in_stock": pick.random() < 0.8,
            "rating": round(pick.uniform(1, 5), 1) if pick.random() < 0.999 else None,
            "specs": {"Colour": pick.choice(("red", "green", "blue")), "Size": pick.randrange(50)},
            "description": self._words(30),
        }

    def _agency(self, number: int) -> dict[str, Value]:
        pick = self.random
        return {
            "name": self._words(3).title(),
            "destinations": [*pick.sample(_PLACES, pick.randint(1, 3))],
            "services": [*pick.sample(_SERVICES, pick.randint(0, 3))],
            "email": f"office{number}@agency.example",
            "description": self._words(30),
        }

    def _job(self, _number: int) -> dict[str, Value]:
        pick = self.random
        return {
            "title": self._words(3),
            "company": self._words(2).title(),
            "salary": pick.randrange(30, 200) * 1000 if pick.random() < 0.7 else None,
            "posted": f"2026-{pick.randint(1, 12):02}-{pick.randint(1, 28):02}",
            "description": self._words(30),
        }


def fill(home: Path, total: int) -> None:
    """`total` records, which arrived evenly over the last `DAYS` days, by one run a day."""
    author, today = _Author(), clock.now()
    (home / "configs").mkdir(parents=True)
    with open_store(Workspace(home, {})) as store:
        for source, (vertical, _) in SOURCES.items():
            names = list(author.by_vertical[vertical](1))
            (home / "configs" / f"{source}.json").write_text(_config(source, vertical, names))
            store.records.describe(source, vertical, names)
        for day in range(DAYS):
            at = today - timedelta(days=DAYS - day - 0.5)
            with store.transaction():
                for source in SOURCES:
                    _run(store, author, source, day, at, total)


def _config(source: str, vertical: str, names: list[str]) -> str:
    config = {
        "vertical": vertical,
        "schedule": {"cron": "0 6 * * *", "enabled": True},
        "sources": [{"url": f"https://{source}.example/"}],
        "listing": {"link_selector": "a"},
        "fields": {name: {"selector": f".{name}"} for name in names},
    }
    return json.dumps(config, indent=2)


def _run(store: Store, author: _Author, source: str, day: int, at: datetime, total: int) -> None:
    vertical, share = SOURCES[source]
    a_day = total * share // 100 // DAYS
    history = History(str(uuid.uuid4()), frozenset())
    writes = []
    for number in range(day * a_day, (day + 1) * a_day):
        values = author.by_vertical[vertical](number)
        if source == "retail1" and number % (a_day * DAYS // RARE_WORD_RECORDS) == 0:
            values["description"] = f"{values['description']} {RARE_WORD}"
        writes.append(history.revise(None, _record(source, number, values, at), at))
    revisions = list(_revisions(store, author, history, source, day * a_day, at))
    store.records.write([*writes, *revisions])
    removed = sum(bool(write.new.removed_at) for write in revisions)
    run = Run(
        history.run_id,
        source,
        "full",
        started_at=at,
        finished_at=at + timedelta(minutes=10),
        vertical=vertical,
        schedule=source,
        status="success",
        complete=True,
        records_added=a_day,
        records_updated=day * a_day - removed,
        records_changed=len(revisions) - removed,
        records_removed=removed,
        coverage=dict.fromkeys(writes[0].new.values, 1.0),
    )
    store.runs.save(run)


def _revisions(
    store: Store, author: _Author, history: History, source: str, stored: int, at: datetime
) -> Iterator[Write]:
    chosen = author.random.sample(range(stored), 2 * int(stored * _REVISED_A_DAY))
    for turn, number in enumerate(chosen):
        old = store.records.find(source, _url(source, number))
        if old is None or old.removed_at or RARE_WORD in str(old.values):
            continue
        values = author.by_vertical[SOURCES[source][0]](number)
        new = _record(source, number, values, at)._replace(first_seen_at=old.first_seen_at)
        yield history.revise(old, new, at) if turn % 2 else history.remove(old, at)


def _record(source: str, number: int, values: dict[str, Value], at: datetime) -> Record:
    url = _url(source, number)
    return Record(
        source,
        url,
        SOURCES[source][0],
        url,
        values,
        first_seen_at=at,
        changed_at=at,
        crawled_at=at,
        filled=frozenset(name for name, value in values.items() if is_filled(value)),
        has_page=True,
        validators=Validators(f'"{number:016x}"', None),
    )


def _url(source: str, number: int) -> str:
    return f"https://{source}.example/items/{number}"
