"""The crawlers that are compared, and one checked, measured crawl of any of them."""

import json
import subprocess
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.catalogue import Catalogue, WrongRecords
from benchmarks.meter import VARIABLES, Cost, measure
from benchmarks.nginx import Server, Traffic
from benchmarks.real_pages import RealSite

PEERS = Path(__file__).resolve().with_name("peers")
PEERS_PYTHON = PEERS / ".venv/bin/python"
# A home holds these, whoever crawls in it.
CONFIG_FILE = "configs/shop.json"
RECORDS_FILE = "records.jsonl"

_BYLGJA = (sys.executable, "-m", "bylgja", "--home", ".")


@dataclass(frozen=True)
class Contender:
    name: str
    crawl: Sequence[str | Path]
    export: Sequence[str] = ()  # writes RECORDS_FILE, if the crawl does not
    remembering: Sequence[str] = ()  # the flags with which it keeps what a refresh needs


BYLGJA = Contender(
    "bylgja",
    crawl=(*_BYLGJA, "crawl", "--source", "shop"),
    export=(*_BYLGJA, "export", "-o", RECORDS_FILE),
)
_SCRAPY = (PEERS_PYTHON, PEERS / "with_scrapy.py", CONFIG_FILE, RECORDS_FILE)
CONTENDERS = {
    "bylgja": BYLGJA,
    "parsel": Contender("Scrapy, parsel", _SCRAPY, remembering=["--cache"]),
    "frostwork": Contender("Scrapy, frostwork", (*_SCRAPY, "--frostwork"), remembering=["--cache"]),
    "crawlee": Contender(
        "Crawlee", (PEERS_PYTHON, PEERS / "with_crawlee.py", CONFIG_FILE, RECORDS_FILE)
    ),
}


@dataclass(frozen=True)
class Shop:
    catalogue: Catalogue | RealSite
    server: Server


@dataclass(frozen=True)
class Crawl:
    pages: int  # detail pages: listings and robots.txt are not counted
    cost: Cost
    traffic: Traffic

    @property
    def pages_a_second(self) -> float:
        return self.pages / self.cost.seconds

    @property
    def cpu_milliseconds_a_page(self) -> float:
        return 1000 * self.cost.cpu_seconds / self.pages


def furnish(home: Path, shop: Shop, config: Mapping[str, Any]) -> None:
    (home / CONFIG_FILE).parent.mkdir()
    (home / CONFIG_FILE).write_text(json.dumps(config).replace("${SITE}", shop.server.address))


def crawl(contender: Contender, shop: Shop, home: Path, flags: Sequence[str] = ()) -> Crawl:
    """A wrong, missing or doubled record ends the benchmark."""
    (home / RECORDS_FILE).unlink(missing_ok=True)
    cost = measure([*contender.crawl, *flags], home)
    if contender.export:
        subprocess.run(contender.export, cwd=home, env=VARIABLES, capture_output=True, check=True)
    fields = json.loads((home / CONFIG_FILE).read_text())["fields"]
    with (home / RECORDS_FILE).open(encoding="utf-8") as lines:
        try:
            shop.catalogue.check(map(json.loads, lines), shop.server.address, fields)
        except WrongRecords as wrong:
            sys.exit(f"{contender.name} got it wrong: {wrong}")
    done = Crawl(shop.catalogue.size, cost, shop.server.take_traffic())
    print(
        f"  {contender.name:<20} {done.pages:6} pages {cost.seconds:6.2f} s "
        f"{done.cpu_milliseconds_a_page:6.2f} ms of CPU a page",
        file=sys.stderr,
    )
    return done
